package columns

import (
	"encoding/base64"
	"math"
	"strconv"
)

// appendFloat writes as a JSON string what JSON has no number for.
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
func appendQuoted[T string | []byte](out []byte, text T) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	for i := range len(text) {
		switch c := text[i]; {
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

func appendBase64(out, v []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(out, '"'), v), '"')
}

// text is JSON that is being appended to a leaf's data.
type text struct {
	out     []byte
	start   int
	decoder *decoder
}

func (d *decoder) beginText(p *plan) text { return text{p.leaf.data, len(p.leaf.data), d} }

// check is called for each value, every one of which adds to out.
func (t *text) check(depth int) error {
	switch {
	case t.decoder.spent+len(t.out)-t.start > t.decoder.limit:
		return t.decoder.overspent()
	case depth > maxTextDepth:
		return undecodable("it is nested more than %d deep", maxTextDepth)
	}
	return nil
}

// separate goes before a member or an element, within brackets that this text has opened.
func (t *text) separate() {
	if last := t.out[len(t.out)-1]; last != '{' && last != '[' {
		t.out = append(t.out, ',')
	}
}

// end makes the text a value.
func (t *text) end(p *plan, rep int16) error {
	p.leaf.data = t.out
	p.leaf.end(rep)
	return t.decoder.spend(len(t.out) - t.start)
}
