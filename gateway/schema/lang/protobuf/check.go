package protobuf

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/gateway/schema/lang"
)

// Checker holds payloads against one message. It allocates nothing for one that matches.
type Checker struct {
	dense    []*field // by number
	sparse   map[protowire.Number]*field
	required []*field
}

// field is what the wire format needs of a descriptor, looked up once.
type field struct {
	protoreflect.FieldDescriptor
	wire     protowire.Type
	packable bool
	utf8     bool
	closed   protoreflect.EnumValueDescriptors // nil unless other values are refused
	message  *Checker
	bit      int // its place among the required, or -1
}

// NewChecker prepares to check a message that this package has parsed.
func NewChecker(message protoreflect.MessageDescriptor) *Checker { return checkers{}.of(message) }

type checkers map[protoreflect.FullName]*Checker

func (all checkers) withAll(messages protoreflect.MessageDescriptors) checkers {
	for m := range each(messages) {
		all.of(m)
		all.withAll(m.Messages())
	}
	return all
}

func (all checkers) of(root protoreflect.MessageDescriptor) *Checker {
	var pending []protoreflect.MessageDescriptor
	need := func(m protoreflect.MessageDescriptor) *Checker {
		if all[m.FullName()] == nil {
			all[m.FullName()], pending = &Checker{}, append(pending, m)
		}
		return all[m.FullName()]
	}
	result := need(root)
	for i := 0; i < len(pending); i++ {
		c, fields := all[pending[i].FullName()], pending[i].Fields()
		c.dense = make([]*field, 2*fields.Len()+1)
		for d := range each(fields) {
			f := newField(d)
			if d.Message() != nil {
				f.message = need(d.Message())
			}
			c.add(f)
		}
	}
	return result
}

func newField(d protoreflect.FieldDescriptor) *field {
	f := &field{FieldDescriptor: d, wire: wireType(d.Kind()), bit: -1}
	f.packable = d.IsList() && f.wire != protowire.BytesType && f.wire != protowire.StartGroupType
	if text, ok := d.(interface{ EnforceUTF8() bool }); ok && d.Kind() == protoreflect.StringKind {
		f.utf8 = text.EnforceUTF8()
	}
	if d.Enum() != nil && d.Enum().IsClosed() {
		f.closed = d.Enum().Values()
	}
	return f
}

func (c *Checker) add(f *field) {
	if f.Cardinality() == protoreflect.Required {
		f.bit, c.required = len(c.required), append(c.required, f)
	}
	if int(f.Number()) < len(c.dense) {
		c.dense[f.Number()] = f
		return
	}
	if c.sparse == nil {
		c.sparse = map[protowire.Number]*field{}
	}
	c.sparse[f.Number()] = f
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}

// CheckWire says why a payload is no message at all.
func CheckWire(payload []byte) error { return (&Checker{}).Check(payload) }

// Check says why a payload is not the message, naming the field. A field that
// the message lacks need only be well formed: Protobuf's readers pass those on.
func (c *Checker) Check(payload []byte) error {
	if _, m := c.walk(payload, 0, 0); m != nil {
		return m
	}
	return nil
}

// mismatch is where a payload differs from its message, and how.
type mismatch struct {
	path []string // from the inside out
	why  string
}

func mismatchf(format string, args ...any) *mismatch {
	return &mismatch{why: fmt.Sprintf(format, args...)}
}

func (m *mismatch) Error() string {
	path := slices.Clone(m.path)
	slices.Reverse(path)
	return lang.Mismatch(path, m.why).Error()
}

func (m *mismatch) in(name string) *mismatch {
	m.path = append(m.path, name)
	return m
}

func malformed() *mismatch { return mismatchf("it is cut short or malformed") }

// walk reads to the end of b or, if group is not 0, to the tag that ends that group. It returns what is left.
func (c *Checker) walk(b []byte, group protowire.Number, depth int) (_ []byte, m *mismatch) {
	if depth > maxPayloadDepth {
		return nil, mismatchf("messages are nested more than %d deep", maxPayloadDepth)
	}
	var seen [maxRequired / 64]uint64
	for len(b) > 0 || group != 0 {
		number, wire, n := protowire.ConsumeTag(b)
		if n < 0 || number > protowire.MaxValidNumber {
			return nil, mismatchf("it has no valid tag where a field should begin")
		}
		if b = b[n:]; wire == protowire.EndGroupType && number == group {
			break
		}
		f := c.field(number)
		if f == nil {
			if b, m = skip(b, number, wire, depth); m != nil {
				return nil, m.in(fmt.Sprint(number))
			}
			continue
		}
		if b, m = f.walk(b, wire, depth); m != nil {
			return nil, m.in(string(f.Name()))
		}
		if f.bit >= 0 {
			seen[f.bit/64] |= 1 << (f.bit % 64)
		}
	}
	for i, f := range c.required {
		if seen[i/64]&(1<<(i%64)) == 0 {
			return nil, mismatchf("it is required, and is missing").in(string(f.Name()))
		}
	}
	return b, nil
}

func (c *Checker) field(number protowire.Number) *field {
	if int(number) < len(c.dense) {
		return c.dense[number]
	}
	return c.sparse[number]
}

func skip(b []byte, number protowire.Number, wire protowire.Type, depth int) ([]byte, *mismatch) {
	if wire == protowire.StartGroupType {
		return (&Checker{}).walk(b, number, depth+1)
	}
	n := protowire.ConsumeFieldValue(number, wire, b)
	if n < 0 {
		return nil, malformed()
	}
	return b[n:], nil
}

func (f *field) walk(b []byte, wire protowire.Type, depth int) (_ []byte, m *mismatch) {
	switch {
	case wire != f.wire && (wire != protowire.BytesType || !f.packable):
		return nil, mismatchf("it has wire type %d, and a field of type %s has %d", wire, f.Kind(), f.wire)
	case wire == protowire.StartGroupType:
		return f.message.walk(b, f.Number(), depth+1)
	case wire != protowire.BytesType:
		return f.number(b)
	}
	value, n := protowire.ConsumeBytes(b)
	switch {
	case n < 0:
		return nil, malformed()
	case f.message != nil:
		_, m = f.message.walk(value, 0, depth+1)
	case f.utf8 && !utf8.Valid(value):
		m = mismatchf("it is not UTF-8")
	case f.packable:
		for len(value) > 0 && m == nil {
			value, m = f.number(value)
		}
	}
	return b[n:], m
}

func (f *field) number(b []byte) ([]byte, *mismatch) {
	if f.closed == nil {
		return skip(b, 1, f.wire, 0)
	}
	value, n := protowire.ConsumeVarint(b)
	switch {
	case n < 0:
		return nil, malformed()
	case f.closed.ByNumber(protoreflect.EnumNumber(value)) == nil:
		return nil, mismatchf("enum %s has no value %d", f.Enum().FullName(), protoreflect.EnumNumber(value))
	}
	return b[n:], nil
}
