package columns

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// plan is a node bound to its column in one Writer.
type plan struct {
	node
	name   string
	column *column
	leaf   *leaf
	// kids is a struct's fields, a list's element, or a map's key and value.
	kids []plan
	// absent is the leaves of a struct that none of its fields fills.
	absent []*leaf
	// weight is what one value is charged, apart from its data and its elements after the first.
	weight int
}

// bind fails if Evolve would change the column.
func bind(c *column, n *node) (p plan, ok bool) {
	p = plan{node: *n, column: c, weight: cellBytes * len(c.leaves)}
	if wide, _ := c.widened(n.dataType); wide != c.dataType {
		return p, false
	}
	switch n.kind {
	case kindList:
		elem, ok := bind(c.elem(), n.elem)
		p.kids = []plan{elem}
		return p, ok
	case kindMap:
		key, _ := bind(c.children[0], n.key)
		elem, ok := bind(c.elem(), n.elem)
		p.kids = []plan{key, elem}
		return p, ok
	case kindStruct:
		return p, p.bindFields()
	}
	p.leaf = c.leaves[0]
	return p, true
}

func (p *plan) bindFields() bool {
	filled := map[*column]bool{}
	for i, c := range match(p.column, p.fields) {
		f := p.fields[i]
		if c == nil || slices.ContainsFunc(f.sources(), c.lacks) {
			return false
		}
		kid, ok := bind(c, f.node)
		if !ok {
			return false
		}
		kid.name, filled[c] = f.name, true
		p.kids = append(p.kids, kid)
	}
	for _, c := range p.column.children {
		if !filled[c] {
			p.absent = append(p.absent, c.leaves...)
		}
	}
	return true
}

// open begins a struct.
func (p *plan) open(rep int16) { fill(p.absent, p.column.def, rep) }

// What the value of a record may expand to: the lesser of two lines, by the size of its payload.
const (
	smallRowBytes, smallRowFactor = 1 << 20, 64
	largeRowBytes, largeRowFactor = 32 << 20, 2
)

// decoder puts the value of one record into leaves. After an error they hold part of it.
type decoder struct {
	spent, limit int
	key          []byte // the record's
	// These are stacks, with a part for each message or object that is being decoded.
	slots       []slot
	occurrences []occurrence
	members     []jsonMember
}

// keptEntries is the longest stack that is kept from one record for the next.
const keptEntries = 4096

func (d *decoder) begin(key []byte, payloadBytes int) {
	if max(cap(d.slots), cap(d.occurrences), cap(d.members)) > keptEntries {
		*d = decoder{}
	}
	d.key, d.slots, d.occurrences, d.members = key, d.slots[:0], d.occurrences[:0], d.members[:0]
	d.spent, d.limit = 0, min(smallRowBytes+smallRowFactor*payloadBytes, largeRowBytes+largeRowFactor*payloadBytes)
}

// spend is called wherever a decoder repeats, which bounds its time as well as its memory.
func (d *decoder) spend(n int) error {
	if d.spent += n; d.spent > d.limit {
		return d.overspent()
	}
	return nil
}

func (d *decoder) overspent() error {
	return undecodable("it expands to more than %d bytes", d.limit)
}

// payload decodes a whole payload.
func (d *decoder) payload(p *plan, payload []byte) error {
	if p.check != nil {
		if err := p.check.Check(payload, nil); err != nil {
			return undecodable("%v", err)
		}
	}
	switch p.format {
	case formatProtobuf:
		return d.protoMessage(p, payload, 0)
	case formatJSON:
		return d.jsonPayload(p, payload)
	case formatBytes:
		d.putBytes(p, payload, 0)
		return nil
	case formatPrimitive:
		return d.primitive(p, payload)
	case formatInlinePair, formatSeparatedPair:
		return d.pair(p, payload)
	case formatWrapped:
		p.open(0)
		return d.payload(&p.kids[0], payload)
	case formatAvro:
		rest, err := d.avro(p, payload, 0)
		if err == nil && len(rest) > 0 {
			return undecodable("%d bytes follow the value", len(rest))
		}
		return err
	default:
		p.open(0)
		used, unused := &p.kids[0], &p.kids[1]
		if !isJSON(payload) {
			used, unused = unused, used
		}
		unused.column.null(0)
		d.putBytes(used, payload, 0)
		return nil
	}
}

func isJSON(text []byte) bool { return json.Valid(text) && utf8.Valid(text) }

func (d *decoder) putBytes(p *plan, v []byte, rep int16) {
	d.spent += len(v)
	p.leaf.putBytes(v, rep)
}

// putText takes a name from a schema.
func (d *decoder) putText(p *plan, v string, rep int16) {
	d.spent += len(v)
	p.leaf.data = append(p.leaf.data, v...)
	p.leaf.end(rep)
}

// putString refuses what is not UTF-8, for which readers would refuse the whole file.
func (d *decoder) putString(p *plan, v []byte, rep int16) error {
	if !utf8.Valid(v) {
		return notUTF8()
	}
	d.putBytes(p, v, rep)
	return nil
}

func notUTF8() error  { return undecodable("a string is not UTF-8") }
func cutShort() error { return undecodable("the payload ends too soon") }

// distinctKeys checks the last n keys of a map, since readers refuse a map that has one twice.
func distinctKeys(keys *leaf, n int) error {
	const few = 16
	var seen map[string]bool
	if n > few {
		seen = make(map[string]bool, n)
	}
	first := len(keys.ends) - n
	for i := first; i < len(keys.ends); i++ {
		key, twice := keys.bytesAt(i), false
		if seen != nil {
			twice, seen[string(key)] = seen[string(key)], true
		} else {
			for j := first; j < i && !twice; j++ {
				twice = bytes.Equal(key, keys.bytesAt(j))
			}
		}
		if twice {
			return undecodable("a map has the key %.64q twice", key)
		}
	}
	return nil
}
