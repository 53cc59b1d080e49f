package columns

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

// jsonMember is a member of an object, as it was written.
type jsonMember struct{ name, value []byte }

func (d *decoder) jsonPayload(p *plan, payload []byte) error {
	switch {
	case !utf8.Valid(payload):
		return undecodable("it is not JSON: it is not UTF-8")
	case !json.Valid(payload):
		return undecodable("it is not JSON: %v", json.Unmarshal(payload, new(json.RawMessage)))
	}
	value, _ := nextJSON(payload)
	return d.json(p, value, 0)
}

// nextJSON cuts the next name or value from valid JSON. It is nil at the end of an object or an array.
func nextJSON(b []byte) (value, rest []byte) {
	for b[0] <= ' ' || b[0] == ',' || b[0] == ':' {
		b = b[1:]
	}
	depth := 0
	for i := 0; i < len(b); i++ {
		switch c := b[i]; c {
		case '"':
			for i++; b[i] != '"'; i++ {
				if b[i] == '\\' {
					i++
				}
			}
			if depth == 0 {
				return b[:i+1], b[i+1:]
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return b[:i+1], b[i+1:]
			} else if i == 0 {
				return nil, nil
			} else if depth < 0 {
				return b[:i], b[i:]
			}
		default:
			if depth == 0 && (c <= ' ' || c == ',') {
				return b[:i], b[i:]
			}
		}
	}
	return b, nil
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // it is valid
	return []byte(s)
}

// suits says whether a value that begins with c can be of the node's type.
func (n *node) suits(c byte) bool {
	number := c == '-' || c >= '0' && c <= '9'
	switch {
	case c == 'n':
		return true
	case n.kind == kindString:
		return c == '"' || n.json.verbatim || n.json.lenient
	case n.kind == kindBoolean:
		return c == 't' || c == 'f'
	case n.kind == kindInt || n.kind == kindLong:
		return number
	case n.kind == kindFloat || n.kind == kindDouble:
		return number || c == '"' && n.json.lenient // such as "NaN"
	case n.kind == kindList:
		return c == '['
	}
	return c == '{' && n.kind != kindNull
}

// json decodes one valid value.
func (d *decoder) json(p *plan, v []byte, rep int16) error {
	switch {
	case v[0] == 'n':
		p.column.null(rep)
		return nil
	case !p.suits(v[0]):
		return notOfType(p, v)
	}
	switch p.kind {
	case kindBoolean:
		p.leaf.putBool(v[0] == 't', rep)
	case kindInt, kindLong:
		n, ok := jsonInteger(v)
		if !ok || p.kind == kindInt && n != int64(int32(n)) {
			return notOfType(p, v)
		}
		p.leaf.putInt(n, rep)
	case kindFloat, kindDouble:
		f, err := strconv.ParseFloat(string(bytes.Trim(v, `"`)), 64)
		if err != nil || p.kind == kindFloat && math.IsInf(float64(float32(f)), 0) != math.IsInf(f, 0) {
			return notOfType(p, v)
		}
		p.leaf.putFloat(f, rep)
	case kindString:
		d.jsonString(p, v, rep)
	case kindStruct:
		return d.jsonObject(p, v, rep)
	default:
		return d.jsonItems(p, v, rep)
	}
	return nil
}

func notOfType(p *plan, v []byte) error { return undecodable("%.40s is not of type %s", v, p.kind) }

// jsonInteger also takes such as 1.0 and 1e3, as JSON Schema does, where a double has them exactly.
func jsonInteger(v []byte) (int64, bool) {
	if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
		return n, true
	}
	f, err := strconv.ParseFloat(string(v), 64)
	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53
}

func (d *decoder) jsonString(p *plan, v []byte, rep int16) {
	if v[0] == '"' && !p.json.verbatim {
		v = unquote(v)
	} else if symbols := p.json.symbols; symbols != nil {
		if i, ok := jsonInteger(v); ok && uint64(i) < uint64(len(symbols)) {
			v = []byte(symbols[i])
		}
	}
	d.putBytes(p, v, rep)
}

func (d *decoder) jsonItems(p *plan, v []byte, rep int16) error {
	total := 0
	for item, rest := nextJSON(v[1:]); item != nil; item, rest = nextJSON(rest) {
		if err := d.spend(p.weight); err != nil {
			return err
		}
		if p.kind == kindMap {
			d.putBytes(&p.kids[0], unquote(item), rep)
			item, rest = nextJSON(rest)
		}
		if err := d.json(&p.kids[len(p.kids)-1], item, rep); err != nil {
			return err
		}
		rep, total = p.column.rep, total+1
	}
	if total == 0 {
		p.column.empty(rep)
	} else if p.kind == kindMap {
		return distinctKeys(p.kids[0].leaf, total)
	}
	return nil
}

func (d *decoder) jsonObject(p *plan, v []byte, rep int16) error {
	base := len(d.members)
	d.members = slices.Grow(d.members, len(p.kids))[:base+len(p.kids)]
	defer func() { d.members = d.members[:base] }()
	if err := p.sortMembers(v, d.members[base:]); err != nil {
		return err
	}
	p.open(rep)
	for i := range p.kids {
		if kid, value := &p.kids[i], d.members[base+i].value; value == nil {
			kid.column.null(rep)
		} else if err := d.json(kid, value, rep); err != nil {
			return within(kid.name, err)
		}
	}
	return nil
}

// sortMembers gives each field its member of an object. Those left over become an object of their own, for restColumn.
func (p *plan) sortMembers(object []byte, members []jsonMember) error {
	clear(members)
	var others []byte
	for name, rest := nextJSON(object[1:]); name != nil; name, rest = nextJSON(rest) {
		m := jsonMember{name: name}
		m.value, rest = nextJSON(rest)
		i, known := p.json.fields[string(unquote(name))]
		if !known && p.json.lenient {
			i, known = p.json.fields[string(bytes.ToLower(unquote(name)))]
		}
		if known && (!p.json.lenient || p.kids[i].suits(m.value[0])) {
			m, members[i] = members[i], m // of two with one name, the later counts
		}
		switch {
		case m.name == nil:
		case !p.json.open:
			return undecodable("the member %.64s is not in its schema, or comes twice", m.name)
		default:
			others = append(append(append(append(others, ','), m.name...), ':'), m.value...)
		}
	}
	if others != nil {
		others[0] = '{'
		members[len(members)-1].value = append(others, '}')
	}
	return nil
}
