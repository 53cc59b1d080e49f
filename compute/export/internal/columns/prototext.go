package columns

import (
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// protoText writes a message as JSON, with the fields that were sent. Protobuf's own
// encoder would not do: nothing bounds its output, and it fails on an Any of an unknown type.
type protoText struct{ text }

func (t *protoText) message(m *protoMessage, b []byte, depth int) error {
	d := t.decoder
	s, err := d.scan(m, b)
	if err != nil {
		return err
	}
	defer d.pop(s)
	switch m.known {
	case knownWrapper, knownJSON:
		return t.field(&m.fields[0], d.slot(s, 0), depth)
	case knownValue:
		for i := range m.fields {
			if f := &m.fields[i]; d.slot(s, i).first != 0 && f.enum == nil { // the enum is null
				return t.field(f, d.slot(s, i), depth)
			}
		}
		t.out = append(t.out, "null"...)
		return nil
	}
	t.out = append(t.out, '{')
	for i := range m.fields {
		if f := &m.fields[i]; d.slot(s, i).first != 0 {
			t.separate()
			t.out = append(appendQuoted(t.out, f.name), ':')
			if err := t.field(f, d.slot(s, i), depth); err != nil {
				return err
			}
		}
	}
	t.out = append(t.out, '}')
	return nil
}

func (t *protoText) field(f *protoField, s slot, depth int) error {
	switch {
	case f.isMap:
		return t.entries(f, s, depth)
	case !f.repeated:
		return t.value(f, t.decoder.single(f, s), depth)
	}
	t.out = append(t.out, '[')
	err := t.decoder.each(f, s, func(v protoValue) error {
		t.separate()
		return t.value(f, v, depth)
	})
	t.out = append(t.out, ']')
	return err
}

func (t *protoText) entries(f *protoField, s slot, depth int) error {
	entries, err := t.decoder.entries(f, s)
	if err != nil {
		return err
	}
	key, value := f.entry()
	quote := `"`
	if key.kind == protoreflect.StringKind {
		quote = ""
	}
	t.out = append(t.out, '{')
	for _, e := range entries {
		t.separate()
		t.out = append(t.out, quote...)
		if err := t.value(key, e.key, depth); err != nil {
			return err
		}
		t.out = append(append(t.out, quote...), ':')
		if err := t.value(value, e.value, depth); err != nil {
			return err
		}
	}
	t.out = append(t.out, '}')
	return nil
}

func (t *protoText) value(f *protoField, v protoValue, depth int) error {
	if err := t.check(depth); err != nil {
		return err
	}
	switch f.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return t.message(f.message, v.b, depth+1)
	case protoreflect.StringKind:
		if !utf8.Valid(v.b) {
			return notUTF8()
		}
		t.out = appendQuoted(t.out, v.b)
	case protoreflect.BytesKind:
		t.out = appendBase64(t.out, v.b)
	case protoreflect.EnumKind:
		t.out = appendQuoted(t.out, v.symbol(f))
	case protoreflect.BoolKind:
		t.out = strconv.AppendBool(t.out, v.n != 0)
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		t.out = appendFloat(t.out, v.float(f.kind), f.kind == protoreflect.FloatKind)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		t.out = strconv.AppendUint(t.out, v.n, 10)
	default:
		t.out = strconv.AppendInt(t.out, v.integer(f.kind), 10)
	}
	return nil
}
