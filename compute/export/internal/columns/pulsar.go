package columns

import (
	"math"
	"strings"

	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/pulsar"
)

func primitiveBuilder(s *pulsar.Primitive) builder {
	k, typed := map[pulsar.Type]kind{
		pulsar.String: kindString, pulsar.Bool: kindBoolean, pulsar.Float: kindFloat, pulsar.Double: kindDouble,
		pulsar.Int8: kindInt, pulsar.Int16: kindInt, pulsar.Int32: kindInt, pulsar.Int64: kindLong,
		pulsar.Date: kindTimestampTz, pulsar.Time: kindTimestampTz, pulsar.Timestamp: kindTimestampTz, pulsar.Instant: kindTimestampTz,
		pulsar.LocalDate: kindDate, pulsar.LocalTime: kindTime, pulsar.LocalDateTime: kindTimestamp,
	}[s.Type()]
	if !typed || s.Charset() != "" {
		return bytesBuilder
	}
	return func(r *room, _ int) *node {
		n := r.leaf(dataType{kind: k})
		n.primitive, n.check = s.Type(), s
		return n.as(formatPrimitive)
	}
}

func bytesBuilder(r *room, _ int) *node { return r.leaf(dataType{kind: kindBinary}).as(formatBytes) }

// primitive takes a payload that has been checked, and so is of the right length.
func (d *decoder) primitive(p *plan, b []byte) error {
	if p.primitive == pulsar.String {
		return d.putString(p, b, 0)
	}
	first, second := signed(b[:min(len(b), 8)]), signed(b[min(len(b), 8):])
	switch p.primitive {
	case pulsar.Float:
		p.leaf.putFloat(float64(math.Float32frombits(uint32(first))), 0)
	case pulsar.Double:
		p.leaf.putFloat(math.Float64frombits(uint64(first)), 0)
	case pulsar.Date, pulsar.Time, pulsar.Timestamp:
		return putTime(p, first, microsPerMilli, 0)
	case pulsar.Instant:
		return putInstant(p, first, 1, second, 0)
	case pulsar.LocalTime:
		return putInstant(p, 0, secondsPerDay, first, 0)
	case pulsar.LocalDateTime:
		return putInstant(p, first, secondsPerDay, second, 0)
	default:
		if p.kind == kindDate && first != int64(int32(first)) {
			return undecodable("%d is out of range for a date", first)
		}
		p.leaf.putInt(first, 0)
	}
	return nil
}

// signed reads a big-endian number of up to 8 bytes.
func signed(b []byte) (n int64) {
	for i, c := range b {
		if n = n<<8 | int64(c); i == 0 {
			n = int64(int8(c))
		}
	}
	return n
}

func pairBuilder(s *pulsar.Pair) (builder, error) {
	key, err := builderOf(s.Key().Type.Kind(), s.Key().Schema, nil)
	if err != nil {
		return nil, err
	}
	value, err := builderOf(s.Value().Type.Kind(), s.Value().Schema, nil)
	f := formatInlinePair
	if s.Separated() {
		f = formatSeparatedPair
	}
	return func(r *room, depth int) *node {
		return r.structOf([]field{{node: key(r, depth), name: "key"}, {node: value(r, depth), name: "value"}}).as(f)
	}, err
}

func (d *decoder) pair(p *plan, payload []byte) (err error) {
	halves := [2][]byte{d.key, payload}
	if p.format == formatInlinePair {
		if halves[0], halves[1], err = pulsar.Split(payload); err != nil {
			return undecodable("%v", err)
		}
	}
	p.open(0)
	for i, half := range halves {
		if kid := &p.kids[i]; half == nil {
			kid.column.null(0)
		} else if err := d.payload(kid, half); err != nil {
			return within(kid.name, err)
		}
	}
	return nil
}

func structBuilder(s *pulsar.Struct) builder {
	if s.Type() == pulsar.Protobuf {
		return bytesBuilder // its definition has no field numbers
	}
	return func(r *room, depth int) (n *node) {
		if s.Avro() == nil {
			n = r.jsonText()
		} else {
			n = r.pulsarJSON(s.Avro().Root(), depth)
		}
		n.check = s
		return n.as(formatJSON)
	}
}

// pulsarJSON makes the node for plain JSON that Avro's language describes.
func (r *room) pulsarJSON(t *avro.Type, depth int) *node {
	if r.leaves < 0 {
		return r.text()
	}
	switch column, flat := avroColumn(t); {
	case t.Kind == avro.String || t.Logical != "" || column.kind == kindBinary || strings.HasPrefix(t.Namespace, "java."):
		// Each client library writes these in its own way.
		n := r.text()
		n.json.lenient = true
		return n
	case flat:
		n := r.leaf(column)
		n.json = jsonForm{lenient: true, symbols: t.Symbols}
		return n
	case onlyBranch(t) != nil:
		return r.pulsarJSON(onlyBranch(t), depth)
	case t.Kind == avro.Union || isJavaMap(t) || !r.enter(t, depth):
		return r.jsonText()
	}
	defer r.leave(t)
	switch t.Kind {
	case avro.Array:
		return listOf(r.pulsarJSON(t.Items, depth-1))
	case avro.Map:
		return mapOf(r.text(), r.pulsarJSON(t.Items, depth-1))
	}
	var fields []field
	for i := 0; i < len(t.Fields) && r.leaves >= 0; i++ {
		if f := &t.Fields[i]; f.Type.Kind != avro.Null {
			fields = append(fields, field{node: r.pulsarJSON(f.Type, depth-1), name: f.Name, aliases: f.Aliases})
		}
	}
	n := r.jsonObject(fields, true)
	n.json.lenient = true
	for i, f := range fields {
		// Go's decoder ignores case, and Jackson calls a boolean isOpen "open".
		others := append([]string{strings.ToLower(f.name)}, f.aliases...)
		if f.kind == kindBoolean {
			others = append(others, strings.TrimPrefix(others[0], "is"))
		}
		for _, name := range others {
			if _, taken := n.json.fields[name]; !taken {
				n.json.fields[name] = i
			}
		}
	}
	return n
}

// isJavaMap is true of a map whose keys are not strings, which Java describes as an array and writes as an object.
func isJavaMap(t *avro.Type) bool {
	return t.Kind == avro.Array && t.Items.Namespace == "org.apache.avro.reflect"
}
