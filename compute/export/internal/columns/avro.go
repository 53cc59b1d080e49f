package columns

import (
	"encoding/binary"
	"math"

	"github.com/google/uuid"

	"sluice/gateway/schema/lang/avro"
)

// avro decodes one value in Avro's binary encoding, and returns what follows it.
func (d *decoder) avro(p *plan, b []byte, rep int16) (_ []byte, err error) {
	t, branch := p.avro, 0
	if p.union != nil {
		if branch, b, err = readIndex(b, len(p.union), "union"); err != nil {
			return nil, err
		}
		if branch = p.union[branch]; branch < 0 {
			p.column.null(rep)
			return b, nil
		}
	}
	switch t.Kind {
	case avro.Null:
		p.column.null(rep)
		return b, nil
	case avro.Boolean:
		v, b, err := readBoolean(b)
		p.leaf.putBool(v, rep)
		return b, err
	case avro.Int, avro.Long:
		v, b, err := readInteger(t, b)
		if err == nil && p.unit != 0 {
			return b, putTime(p, v, p.unit, rep)
		}
		p.leaf.putInt(v, rep)
		return b, err
	case avro.Float, avro.Double:
		v, b, err := readFloat(t, b)
		p.leaf.putFloat(v, rep)
		return b, err
	case avro.String:
		v, b, err := readBytes(b)
		if err != nil {
			return nil, err
		}
		return b, d.putString(p, v, rep)
	case avro.Bytes, avro.Fixed:
		v, b, err := readBinary(t, b)
		if err != nil {
			return nil, err
		}
		return b, d.avroBinary(p, v, rep)
	case avro.Enum:
		i, b, err := readIndex(b, len(t.Symbols), "enum")
		if err == nil {
			d.putText(p, t.Symbols[i], rep)
		}
		return b, err
	}
	switch p.kind {
	case kindString:
		return d.avroAsText(p, b, rep)
	case kindList, kindMap:
		return d.avroItems(p, b, rep)
	}
	p.open(rep)
	for i := range p.kids {
		kid := &p.kids[i]
		if t.Kind == avro.Union && i != branch {
			kid.column.null(rep)
		} else if b, err = d.avro(kid, b, rep); err != nil {
			return nil, within(kid.name, err)
		}
	}
	return b, nil
}

func (d *decoder) avroBinary(p *plan, v []byte, rep int16) (err error) {
	switch t := p.avro; {
	case p.kind == kindDecimal:
		d.spent += decimalBytes
		return putUnscaled(p, v, rep)
	case t.Logical == "decimal":
		v, err = appendDecimal(nil, v, t.Scale)
	case t.Logical == "uuid":
		v = []byte(uuid.UUID(v).String())
	}
	d.putBytes(p, v, rep)
	return err
}

func (d *decoder) avroItems(p *plan, b []byte, rep int16) (_ []byte, err error) {
	elem, total := &p.kids[len(p.kids)-1], 0
	for {
		var count int64
		if count, b, err = readBlock(b); err != nil {
			return nil, err
		}
		if count == 0 {
			break
		}
		for range count {
			if err := d.spend(p.weight); err != nil {
				return nil, err
			}
			if p.kind == kindMap {
				var key []byte
				if key, b, err = readBytes(b); err != nil {
					return nil, err
				}
				if err := d.putString(&p.kids[0], key, rep); err != nil {
					return nil, err
				}
			}
			if b, err = d.avro(elem, b, rep); err != nil {
				return nil, err
			}
			rep, total = p.column.rep, total+1
		}
	}
	if total == 0 {
		p.column.empty(rep)
	} else if p.kind == kindMap {
		err = distinctKeys(p.kids[0].leaf, total)
	}
	return b, err
}

func readLong(b []byte) (int64, []byte, error) {
	if len(b) > 0 && b[0] < 0x80 {
		return int64(b[0]>>1) ^ -int64(b[0]&1), b[1:], nil
	}
	v, n := binary.Varint(b)
	switch {
	case n == 0:
		return 0, nil, cutShort()
	case n < 0:
		return 0, nil, undecodable("a number has more than 64 bits")
	}
	return v, b[n:], nil
}

func readInteger(t *avro.Type, b []byte) (int64, []byte, error) {
	v, b, err := readLong(b)
	if t.Kind == avro.Int && v != int64(int32(v)) {
		return 0, nil, undecodable("%d is out of range for an int", v)
	}
	return v, b, err
}

func readFloat(t *avro.Type, b []byte) (float64, []byte, error) {
	switch {
	case t.Kind == avro.Float && len(b) >= 4:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), b[4:], nil
	case len(b) >= 8:
		return math.Float64frombits(binary.LittleEndian.Uint64(b)), b[8:], nil
	}
	return 0, nil, cutShort()
}

func readBoolean(b []byte) (bool, []byte, error) {
	switch {
	case len(b) == 0:
		return false, nil, cutShort()
	case b[0] > 1:
		return false, nil, undecodable("%d is not a boolean", b[0])
	}
	return b[0] == 1, b[1:], nil
}

func readIndex(b []byte, n int, of string) (int, []byte, error) {
	i, b, err := readLong(b)
	if err == nil && uint64(i) >= uint64(n) {
		return 0, nil, undecodable("the %s has no member %d", of, i)
	}
	return int(i), b, err
}

func readBytes(b []byte) (v, rest []byte, err error) {
	n, b, err := readLong(b)
	switch {
	case err != nil:
		return nil, nil, err
	case uint64(n) > uint64(len(b)):
		return nil, nil, undecodable("a length is %d, and %d bytes are left", n, len(b))
	}
	return b[:n], b[n:], nil
}

func readBinary(t *avro.Type, b []byte) (v, rest []byte, err error) {
	switch {
	case t.Kind != avro.Fixed:
		return readBytes(b)
	case len(b) < t.Size:
		return nil, nil, cutShort()
	}
	return b[:t.Size], b[t.Size:], nil
}

// readBlock returns how many items of an array or a map come next.
func readBlock(b []byte) (int64, []byte, error) {
	count, b, err := readLong(b)
	if count < 0 { // the block's size follows
		count = -max(count, -math.MaxInt64)
		_, b, err = readLong(b)
	}
	return count, b, err
}
