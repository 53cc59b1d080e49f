package columns

import "google.golang.org/protobuf/reflect/protoreflect"

// protoMessage decodes a message that is there.
func (d *decoder) protoMessage(p *plan, b []byte, rep int16) error {
	m := p.message
	if p.kind == kindString && m.known != knownWrapper {
		t := protoText{d.beginText(p)}
		if err := t.message(m, b, 0); err != nil {
			return err
		}
		return t.end(p, rep)
	}
	s, err := d.scan(m, b)
	if err != nil {
		return err
	}
	defer d.pop(s)
	switch m.known {
	case knownTimestamp:
		seconds, nanos := d.single(&m.fields[0], d.slot(s, 0)), d.single(&m.fields[1], d.slot(s, 1))
		return putInstant(p, int64(seconds.n), 1, int64(int32(nanos.n)), rep)
	case knownWrapper:
		return d.protoValue(p, &m.fields[0], d.single(&m.fields[0], d.slot(s, 0)), rep)
	}
	p.open(rep)
	for i := range p.kids {
		if err := d.protoField(&p.kids[i], &m.fields[i], d.slot(s, i), rep); err != nil {
			return within(m.fields[i].name, err)
		}
	}
	return nil
}

func (d *decoder) protoField(p *plan, f *protoField, s slot, rep int16) (err error) {
	switch {
	case f.repeated:
		return d.protoRepeated(p, f, s, rep)
	case s.first == 0 && !f.implicit:
		p.column.null(rep)
		return nil
	}
	return d.protoValue(p, f, d.single(f, s), rep)
}

func (d *decoder) protoRepeated(p *plan, f *protoField, s slot, rep int16) (err error) {
	some := false
	put := func(kid *plan, f *protoField, v protoValue) error {
		if err := d.spend(kid.weight); err != nil {
			return err
		}
		some = true
		return d.protoValue(kid, f, v, rep)
	}
	if f.isMap {
		entries, err := d.entries(f, s)
		if err != nil {
			return err
		}
		key, value := f.entry()
		for _, e := range entries {
			if err := put(&p.kids[0], key, e.key); err != nil {
				return err
			}
			if err := put(&p.kids[1], value, e.value); err != nil {
				return err
			}
			rep = p.column.rep
		}
	} else {
		err = d.each(f, s, func(v protoValue) error {
			err := put(&p.kids[0], f, v)
			rep = p.column.rep
			return err
		})
	}
	if !some && err == nil {
		p.column.empty(rep)
	}
	return err
}

func (d *decoder) protoValue(p *plan, f *protoField, v protoValue, rep int16) error {
	switch f.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return d.protoMessage(p, v.b, rep)
	case protoreflect.StringKind:
		return d.putString(p, v.b, rep)
	case protoreflect.BytesKind:
		d.putBytes(p, v.b, rep)
	case protoreflect.EnumKind:
		d.putText(p, v.symbol(f), rep)
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		p.leaf.putFloat(v.float(f.kind), rep)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		d.spent += decimalBytes
		p.leaf.putDecimal(0, v.n, rep)
	default:
		p.leaf.putInt(v.integer(f.kind), rep)
	}
	return nil
}
