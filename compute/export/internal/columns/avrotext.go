package columns

import (
	"encoding/base64"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/google/uuid"
)

// avroAsText decodes a value into JSON text, in which a union is just its value and bytes are in base64.
func (d *decoder) avroAsText(p *plan, b []byte, rep int16) ([]byte, error) {
	start := len(p.leaf.data)
	text := avroText{in: b, out: p.leaf.data, limit: start + d.limit - d.spent, decoder: d}
	if err := text.value(p.avro, 0); err != nil {
		return nil, err
	}
	p.leaf.data = text.out
	p.leaf.end(rep)
	return text.in, d.spend(len(text.out) - start)
}

type avroText struct {
	in, out []byte
	limit   int // of out, to which every value adds
	decoder *decoder
}

func (a *avroText) value(t *avroType, depth int) (err error) {
	switch {
	case len(a.out) > a.limit:
		return a.decoder.overspent()
	case depth > maxTextDepth:
		return undecodable("it is nested more than %d deep", maxTextDepth)
	}
	switch t.op {
	case avroUnion:
		var i int
		if i, a.in, err = readIndex(a.in, len(t.members), "union"); err != nil {
			return err
		}
		return a.value(t.members[i].avroType, depth)
	case avroRecord:
		a.out = append(a.out, '{')
		for i, m := range t.members {
			a.separate(i > 0)
			a.out = append(appendQuoted(a.out, []byte(m.name)), ':')
			if err := a.value(m.avroType, depth+1); err != nil {
				return err
			}
		}
		a.out = append(a.out, '}')
		return nil
	case avroArray:
		return a.items(t, '[', ']', depth)
	case avroMap:
		return a.items(t, '{', '}', depth)
	default:
		return a.scalar(t)
	}
}

func (a *avroText) separate(needed bool) {
	if needed {
		a.out = append(a.out, ',')
	}
}

func (a *avroText) items(t *avroType, opening, closing byte, depth int) (err error) {
	a.out = append(a.out, opening)
	for some := false; ; {
		var count int64
		if count, a.in, err = readBlock(a.in); err != nil || count == 0 {
			a.out = append(a.out, closing)
			return err
		}
		for range count {
			a.separate(some)
			if some = true; t.op == avroMap {
				if err := a.string(); err != nil {
					return err
				}
				a.out = append(a.out, ':')
			}
			if err := a.value(t.items, depth+1); err != nil {
				return err
			}
		}
	}
}

func (a *avroText) string() (err error) {
	var v []byte
	if v, a.in, err = readBytes(a.in); !utf8.Valid(v) {
		return notUTF8()
	}
	a.out = appendQuoted(a.out, v)
	return err
}

func (a *avroText) scalar(t *avroType) (err error) {
	switch t.op {
	case avroNull:
		a.out = append(a.out, "null"...)
	case avroBoolean:
		var v bool
		v, a.in, err = readBoolean(a.in)
		a.out = strconv.AppendBool(a.out, v)
	case avroInt, avroLong:
		var v int64
		v, a.in, err = t.readInteger(a.in)
		a.out = strconv.AppendInt(a.out, v, 10)
	case avroFloat, avroDouble:
		var v float64
		v, a.in, err = t.readFloat(a.in)
		a.out = appendFloat(a.out, v, t.op == avroFloat)
	case avroString:
		return a.string()
	case avroEnum:
		var i int
		if i, a.in, err = readIndex(a.in, len(t.symbols), "enum"); err == nil {
			a.out = appendQuoted(a.out, t.symbols[i])
		}
	default:
		var v []byte
		switch v, a.in, err = t.readBinary(a.in); {
		case err != nil:
		case t.decimal:
			a.out, err = appendDecimal(a.out, v, t.scale)
		case t.uuid:
			a.out = appendQuoted(a.out, []byte(uuid.UUID(v).String()))
		default:
			a.out = append(base64.StdEncoding.AppendEncode(append(a.out, '"'), v), '"')
		}
	}
	return err
}

// appendFloat writes as a string what JSON has no number for.
func appendFloat(out []byte, v float64, single bool) []byte {
	switch {
	case math.IsNaN(v):
		return append(out, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(out, `"-Infinity"`...)
	case single:
		return strconv.AppendFloat(out, v, 'g', -1, 32)
	}
	return strconv.AppendFloat(out, v, 'g', -1, 64)
}

// appendQuoted writes UTF-8 as a JSON string.
func appendQuoted(out, text []byte) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}
