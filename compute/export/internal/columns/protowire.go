package columns

import (
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// protoValue is a number or bytes, as they are on the wire. Its zero is every type's.
type protoValue struct {
	n uint64
	b []byte
}

// occurrence is one mention of a field. A message may have them in any order, and columns need them field by field.
type occurrence struct {
	protoValue
	packed bool
	next   int32 // of the same field
}

// occurrenceBytes is charged for each while it is on the stack.
const occurrenceBytes = 40

// slot has a field's occurrences, numbered from 1. For a oneof, first is the field that is set, likewise.
type slot struct{ first, last int32 }

// scanned is where the parts of one message begin on a decoder's stacks. It has a slot for each field, and then each oneof.
type scanned struct{ slots, occurrences int }

// scan sorts a message's occurrences by field, and passes over those of fields that the schema lacks. The caller must pop it.
func (d *decoder) scan(m *protoMessage, b []byte) (scanned, error) {
	s, n := scanned{len(d.slots), len(d.occurrences)}, len(m.fields)+m.oneofs
	d.slots = slices.Grow(d.slots, n)[:s.slots+n]
	slots := d.slots[s.slots:]
	clear(slots)
	for len(b) > 0 {
		number, wire, size := protowire.ConsumeTag(b)
		if size < 0 {
			return s, malformed(size)
		}
		v, rest, err := d.consume(number, wire, b[size:])
		if err != nil {
			return s, err
		}
		b = rest
		i, known := m.byNumber[number]
		if !known {
			continue
		}
		f := &m.fields[i]
		if wire != f.wire && (wire != protowire.BytesType || !f.repeated || f.message != nil) {
			return s, within(f.name, undecodable("wire type %d is not that of a %s", wire, f.kind))
		}
		if f.oneof >= 0 {
			set := &slots[len(m.fields)+f.oneof].first
			if *set != 0 && *set != int32(i+1) {
				slots[*set-1] = slot{}
			}
			*set = int32(i + 1)
		}
		d.occurrences = append(d.occurrences, occurrence{protoValue: v, packed: wire != f.wire})
		d.link(&slots[i])
		if err := d.spend(occurrenceBytes); err != nil {
			return s, err
		}
	}
	return s, d.spend(n)
}

// link gives a slot the newest occurrence.
func (d *decoder) link(s *slot) {
	at := int32(len(d.occurrences))
	if s.first == 0 {
		s.first = at
	} else {
		d.occurrences[s.last-1].next = at
	}
	s.last = at
}

func (d *decoder) pop(s scanned) {
	d.spent -= occurrenceBytes * (len(d.occurrences) - s.occurrences)
	d.slots, d.occurrences = d.slots[:s.slots], d.occurrences[:s.occurrences]
}

func (d *decoder) slot(s scanned, field int) slot { return d.slots[s.slots+field] }

func malformed(code int) error {
	const truncated = -1
	if code == truncated {
		return cutShort()
	}
	return undecodable("it is not in Protobuf's wire format")
}

func (d *decoder) consume(number protowire.Number, wire protowire.Type, b []byte) (v protoValue, rest []byte, err error) {
	var size int
	switch wire {
	case protowire.VarintType:
		v.n, size = protowire.ConsumeVarint(b)
	case protowire.Fixed32Type:
		var n uint32
		n, size = protowire.ConsumeFixed32(b)
		v.n = uint64(n)
	case protowire.Fixed64Type:
		v.n, size = protowire.ConsumeFixed64(b)
	case protowire.BytesType:
		v.b, size = protowire.ConsumeBytes(b)
	case protowire.StartGroupType:
		v.b, size = protowire.ConsumeGroup(number, b)
		err = d.spend(len(v.b)) // having no length, it is read again at each depth
	default:
		return v, nil, undecodable("wire type %d is out of place", wire)
	}
	if size < 0 {
		return v, nil, malformed(size)
	}
	return v, b[size:], err
}

// single is the value of a field that is not repeated: the last, or for a message all of them merged.
func (d *decoder) single(f *protoField, s slot) (v protoValue) {
	switch {
	case s.first == 0:
	case s.first == s.last || f.message == nil:
		v = d.occurrences[s.last-1].protoValue
	default:
		for at := s.first; at != 0; at = d.occurrences[at-1].next {
			v.b = append(v.b, d.occurrences[at-1].b...)
		}
		d.spent += len(v.b)
	}
	return v
}

// each visits the values of a repeated field.
func (d *decoder) each(f *protoField, s slot, visit func(protoValue) error) (err error) {
	for at := s.first; at != 0 && err == nil; at = d.occurrences[at-1].next {
		o := d.occurrences[at-1]
		if !o.packed {
			err = visit(o.protoValue)
			continue
		}
		for b := o.b; len(b) > 0 && err == nil; {
			var v protoValue
			if v, b, err = d.consume(0, f.wire, b); err == nil {
				err = visit(v)
			}
		}
	}
	return err
}

type protoEntry struct{ key, value protoValue }

// entries returns those of a map. Of two with one key, the later counts.
func (d *decoder) entries(f *protoField, s slot) (entries []protoEntry, err error) {
	type identity struct {
		n int64
		s string
	}
	key, value := f.entry()
	places := map[identity]int{}
	err = d.each(f, s, func(v protoValue) error {
		parts, err := d.scan(f.message, v.b)
		if err != nil {
			return err
		}
		e := protoEntry{d.single(key, d.slot(parts, 0)), d.single(value, d.slot(parts, 1))}
		d.pop(parts)
		id := identity{e.key.integer(key.kind), string(e.key.b)}
		if at, found := places[id]; found {
			entries[at] = e
		} else {
			places[id], entries = len(entries), append(entries, e)
		}
		return nil
	})
	return entries, err
}

// integer is the value of an integer, an enum or a boolean. A uint64 keeps its bits.
func (v protoValue) integer(k protoreflect.Kind) int64 {
	switch k {
	case protoreflect.BoolKind:
		return int64(min(v.n, 1))
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		return int64(int32(v.n))
	case protoreflect.Uint32Kind:
		return int64(uint32(v.n))
	case protoreflect.Sint32Kind:
		return protowire.DecodeZigZag(v.n & math.MaxUint32)
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag(v.n)
	}
	return int64(v.n)
}

func (v protoValue) float(k protoreflect.Kind) float64 {
	if k == protoreflect.FloatKind {
		return float64(math.Float32frombits(uint32(v.n)))
	}
	return math.Float64frombits(v.n)
}

// symbol is the number itself if the enum has no name for it.
func (v protoValue) symbol(f *protoField) string {
	n := v.integer(f.kind)
	if value := f.enum.ByNumber(protoreflect.EnumNumber(n)); value != nil {
		return string(value.Name())
	}
	return strconv.FormatInt(n, 10)
}
