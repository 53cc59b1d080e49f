package columns

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// protoMessage is what decoding needs of a message's descriptor. It may contain itself.
type protoMessage struct {
	name     protoreflect.FullName
	fields   []protoField
	byNumber map[protowire.Number]int
	oneofs   int
	known    wellKnown
}

type protoField struct {
	name            string
	number          protowire.Number
	kind            protoreflect.Kind
	wire            protowire.Type // of one value
	repeated, isMap bool
	// implicit says that a field that is not sent is zero, and not null.
	implicit bool
	oneof    int // or -1
	enum     protoreflect.EnumValueDescriptors
	message  *protoMessage
}

// wellKnown is a message of Google's that stands for something simpler.
type wellKnown uint8

const (
	ordinary wellKnown = iota
	knownTimestamp
	// knownWrapper stands for its only field.
	knownWrapper
	// knownJSON does too, as JSON text. It is a Struct or a ListValue.
	knownJSON
	// knownValue stands for whichever of its fields is set, as JSON text.
	knownValue
)

// maxProtoFields bounds a message with all that it can contain, of which each Shape has a copy.
const maxProtoFields = 10_000

func protoBuilder(descriptor protoreflect.MessageDescriptor) (builder, error) {
	all := protoMessages{seen: map[protoreflect.FullName]*protoMessage{}}
	m := all.of(descriptor)
	if all.fields > maxProtoFields {
		return nil, fmt.Errorf("its message, with those inside it, has more than %d fields", maxProtoFields)
	}
	return func(r *room, depth int) *node { return r.protoMessage(m, depth).as(formatProtobuf) }, nil
}

type protoMessages struct {
	seen   map[protoreflect.FullName]*protoMessage
	fields int
}

func (all *protoMessages) of(descriptor protoreflect.MessageDescriptor) *protoMessage {
	if m := all.seen[descriptor.FullName()]; m != nil {
		return m
	}
	if all.fields += descriptor.Fields().Len(); all.fields > maxProtoFields {
		return nil
	}
	m := &protoMessage{name: descriptor.FullName(), byNumber: map[protowire.Number]int{}, oneofs: descriptor.Oneofs().Len()}
	all.seen[m.name] = m
	for i := range descriptor.Fields().Len() {
		d := descriptor.Fields().Get(i)
		f := protoField{
			name: string(d.Name()), number: d.Number(),
			kind: d.Kind(), repeated: d.IsList() || d.IsMap(), isMap: isMap(d), oneof: -1,
			implicit: !d.HasPresence() || descriptor.IsMapEntry(),
		}
		_, f.wire = protoColumn(f.kind)
		if oneof := d.ContainingOneof(); oneof != nil {
			f.oneof = oneof.Index()
		}
		if d.Enum() != nil {
			f.enum = d.Enum().Values()
		}
		if d.Message() != nil {
			f.message = all.of(d.Message())
		}
		m.fields, m.byNumber[d.Number()] = append(m.fields, f), i
	}
	m.known = recognize(descriptor.FullName(), m.fields)
	return m
}

// isMap does not take the descriptor's word for it, as one that was sent serialized may say anything.
func isMap(d protoreflect.FieldDescriptor) bool {
	if !d.IsMap() || d.Message().Fields().Len() != 2 {
		return false
	}
	key, value := d.Message().Fields().Get(0), d.Message().Fields().Get(1)
	switch key.Kind() {
	case protoreflect.FloatKind, protoreflect.DoubleKind, protoreflect.BytesKind, protoreflect.EnumKind, protoreflect.MessageKind, protoreflect.GroupKind:
		return false
	}
	return key.Cardinality() != protoreflect.Repeated && value.Cardinality() != protoreflect.Repeated
}

// recognize looks at the fields too, as a schema may define any message under Google's name.
func recognize(name protoreflect.FullName, fields []protoField) wellKnown {
	if name.Parent() != "google.protobuf" {
		return ordinary
	}
	single := func(i int, k protoreflect.Kind) bool { return fields[i].kind == k && !fields[i].repeated }
	switch name.Name() {
	case "Timestamp":
		if len(fields) == 2 && single(0, protoreflect.Int64Kind) && single(1, protoreflect.Int32Kind) {
			return knownTimestamp
		}
	case "BoolValue", "BytesValue", "DoubleValue", "FloatValue", "Int32Value", "Int64Value", "StringValue", "UInt32Value", "UInt64Value":
		if len(fields) == 1 && fields[0].message == nil && !fields[0].repeated {
			return knownWrapper
		}
	case "Struct", "ListValue":
		if len(fields) == 1 && fields[0].repeated {
			return knownJSON
		}
	case "Value":
		for _, f := range fields {
			if f.oneof != 0 {
				return ordinary
			}
		}
		return knownValue
	}
	return ordinary
}

// uint64Digits is the digits of the greatest uint64, for which Iceberg has no integer.
const uint64Digits = 20

func protoColumn(k protoreflect.Kind) (dataType, protowire.Type) {
	wire := protowire.VarintType
	switch k {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		wire = protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		wire = protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		wire = protowire.BytesType
	case protoreflect.GroupKind:
		wire = protowire.StartGroupType
	}
	t := dataType{kind: kindLong}
	switch k {
	case protoreflect.BoolKind:
		t.kind = kindBoolean
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		t.kind = kindInt
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		t = dataType{kind: kindDecimal, precision: uint64Digits}
	case protoreflect.FloatKind:
		t.kind = kindFloat
	case protoreflect.DoubleKind:
		t.kind = kindDouble
	case protoreflect.StringKind, protoreflect.EnumKind:
		t.kind = kindString
	case protoreflect.BytesKind:
		t.kind = kindBinary
	}
	return t, wire
}

func (r *room) protoMessage(m *protoMessage, depth int) (n *node) {
	switch {
	case m.known == knownTimestamp:
		n = r.leaf(dataType{kind: kindTimestampTz})
	case m.known == knownWrapper:
		n = r.protoValue(&m.fields[0], depth)
	case m.known != ordinary || !r.enter(m, depth):
		n = r.text()
	default:
		var fields []field
		for i := 0; i < len(m.fields) && r.leaves >= 0; i++ {
			f := &m.fields[i]
			fields = append(fields, field{node: r.protoField(f, depth-1), name: f.name, tag: fmt.Sprintf("%s#%d", m.name, f.number)})
		}
		n = r.structOf(fields)
		r.leave(m)
	}
	n.message = m
	return n
}

func (r *room) protoField(f *protoField, depth int) *node {
	switch {
	case f.isMap:
		key, value := f.entry()
		return mapOf(r.protoValue(key, depth), r.protoValue(value, depth-1))
	case f.repeated:
		return listOf(r.protoValue(f, depth-1))
	}
	return r.protoValue(f, depth)
}

// entry is for a map.
func (f *protoField) entry() (key, value *protoField) {
	return &f.message.fields[0], &f.message.fields[1]
}

func (r *room) protoValue(f *protoField, depth int) *node {
	if f.message != nil {
		return r.protoMessage(f.message, depth)
	}
	t, _ := protoColumn(f.kind)
	return r.leaf(t)
}
