package columns

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/gateway/schema/lang/avro"
)

// dice makes Avro schemas, and payloads for them.
type dice struct {
	*rand.Rand
	names int
}

func (d *dice) fields(depth int, names []string) string {
	var fields []string
	for _, i := range d.Perm(len(names))[:1+d.IntN(len(names))] {
		alias := ""
		if d.IntN(4) == 0 {
			alias = `,"aliases":["` + names[d.IntN(len(names))] + `"]`
		}
		fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%s%s}`, names[i], d.typ(depth, names, true), alias))
	}
	return strings.Join(fields, ",")
}

func (d *dice) typ(depth int, names []string, mayBeUnion bool) string {
	d.names++
	name := fmt.Sprint("T", d.names)
	switch n := d.IntN(8); {
	case depth == 0 || n > 4 || n > 2 && !mayBeUnion:
		flat := []string{
			`"boolean"`, `"int"`, `"long"`, `"float"`, `"double"`, `"string"`, `"bytes"`, logical("int", "date"),
			logical("long", "timestamp-millis"), logical("long", "time-micros"), decimal(3+d.IntN(36), 2),
			`{"type":"enum","name":"` + name + `","symbols":["A","B"]}`, `{"type":"fixed","name":"` + name + `","size":3}`,
		}
		return flat[d.IntN(len(flat))]
	case n == 0:
		return `{"type":"record","name":"` + name + `","fields":[` + d.fields(depth-1, names) + `]}`
	case n == 1:
		return `{"type":"array","items":` + d.typ(depth-1, names, true) + `}`
	case n == 2:
		return `{"type":"map","values":` + d.typ(depth-1, names, true) + `}`
	case n == 3:
		return `["null",` + d.typ(depth, names, false) + `]`
	}
	return `["string",{"type":"array","items":` + d.typ(depth-1, names, true) + `},"null"]`
}

func (d *dice) payload(b []byte, t *avro.Type) []byte {
	long := func(n int64) []byte { return binary.AppendVarint(b, n) }
	switch t.Logical {
	case "date", "timestamp-millis":
		return long(d.Int64N(100_000) - 50_000)
	case "time-micros":
		return long(d.Int64N(microsPerDay))
	case "decimal":
		v := make([]byte, 1+d.IntN(t.Precision*2/5))
		for i := range v {
			v[i] = byte(d.Uint32())
		}
		return append(b, wire(string(v))...)
	}
	switch t.Kind {
	case avro.Boolean:
		return append(b, byte(d.IntN(2)))
	case avro.Int:
		return long(int64(int32(d.Uint32()) >> d.IntN(32)))
	case avro.Long:
		return long(int64(d.Uint64()) >> d.IntN(64))
	case avro.Float:
		return binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(d.NormFloat64())))
	case avro.Double:
		return binary.LittleEndian.AppendUint64(b, math.Float64bits(d.NormFloat64()))
	case avro.String, avro.Bytes:
		return append(b, wire(strings.Repeat("é", d.IntN(4)))...)
	case avro.Enum:
		return long(d.Int64N(2))
	case avro.Fixed:
		return append(b, 1, 2, byte(d.Uint32()))
	case avro.Union:
		i := d.IntN(len(t.Branches))
		return d.payload(long(int64(i)), t.Branches[i])
	case avro.Record:
		for _, f := range t.Fields {
			b = d.payload(b, f.Type)
		}
	case avro.Array, avro.Map:
		for i := range d.IntN(4) {
			if b = long(1); t.Kind == avro.Map {
				b = append(b, wire(fmt.Sprint("k", i))...)
			}
			b = d.payload(b, t.Items)
		}
		return long(0)
	}
	return b
}

// asCell puts a value from the Avro library's decoder in the form that readRows gives.
func asCell(t *avro.Type, v any) any {
	if v != nil && t.Kind == avro.Union {
		if len(t.Branches) == 2 {
			return asCell(t.Branches[1], v)
		} else if s, ok := v.(string); ok {
			return map[string]any{"string": s}
		}
		return map[string]any{"array": asCell(t.Branches[1], v)}
	}
	switch v := v.(type) {
	case nil, float64:
		return v
	case float32:
		return float64(v)
	case []byte:
		return fmt.Sprintf("0x%x", v)
	case *big.Rat:
		return v.FloatString(t.Scale)
	case time.Duration:
		return fmt.Sprint(v.Microseconds(), "us")
	case time.Time:
		if t.Logical == "date" {
			return v.UTC().Format(time.DateOnly)
		}
		return v.UTC().Format(timeLayout)
	case []any:
		for i := range v {
			v[i] = asCell(t.Items, v[i])
		}
		return v
	case map[string]any:
		for _, f := range t.Fields {
			if v[f.Name] = asCell(f.Type, v[f.Name]); v[f.Name] == nil {
				delete(v, f.Name)
			}
		}
		if t.Kind == avro.Map {
			for key := range v {
				v[key] = asCell(t.Items, v[key])
			}
		}
		return v
	}
	return fmt.Sprint(v)
}

// fill adds rows of any of the schemas, among records that are cut short, and returns what the library decodes.
func (d *dice) fill(r *rig, sources ...source) (want []any) {
	for range 30 {
		s := sources[d.IntN(len(sources))]
		schema := s.Schema.(*avro.Schema)
		payload := d.payload(nil, schema.Root())
		switch d.IntN(12) {
		case 0:
			_ = r.Flush() // Close reports it
		case 1, 2, 3:
			r.refuses(s, payload[:d.IntN(len(payload))], "")
			continue
		}
		r.add(s, payload)
		var v any
		must(codecOf(schema).Decode(payload, &v))
		want = append(want, asCell(schema.Root(), v))
	}
	return want
}

func TestRandomAvroReadsBackAsTheLibraryDecodesIt(t *testing.T) {
	for seed := range uint64(60) {
		d := dice{Rand: rand.New(rand.NewPCG(seed, 0))}
		s := avroRecord(d.fields(4, []string{"a", "b", "c", "d"}))
		r := newRig(t, s)
		var want []string
		for _, row := range d.fill(r, s) {
			want = append(want, show(row))
		}
		if r.expect(want...); t.Failed() {
			t.Fatalf("seed %d: %s", seed, s.Canonical())
		}
	}
}

// scalars is the values in a row, whatever their columns are called.
func scalars(v any) (all []string) {
	switch v := v.(type) {
	case nil:
	case []any:
		for _, item := range v {
			all = append(all, scalars(item)...)
		}
	case map[string]any:
		for _, item := range v {
			all = append(all, scalars(item)...)
		}
	default:
		all = []string{fmt.Sprint(v)}
	}
	slices.Sort(all)
	return all
}

func TestNoRandomHistoryOfSchemasLosesAValue(t *testing.T) {
	for seed := range uint64(40) {
		d := dice{Rand: rand.New(rand.NewPCG(seed, 1))}
		var history []source
		for range 5 {
			history = append(history, avroRecord(d.fields(2, []string{"a", "A", "a_2", "a_int", "_key"})))
			before, after := evolved(history[:len(history)-1]...), evolved(history...)
			expectGrowth(t, must(columnsOf(before)), must(columnsOf(after)))
			if again, _, _ := Evolve(after, 0, history[len(history)-1].shape); again != after {
				t.Fatalf("seed %d: the same schema changes the table twice", seed)
			}
		}
		// As in an export, an older schema that comes again may evolve the table again.
		r := newRig(t, slices.Concat(history, history, history)...)
		want := d.fill(r, history...)
		for i, row := range r.values() {
			if !slices.Equal(scalars(row), scalars(want[i])) {
				t.Fatalf("seed %d, row %d:\n got %s\nwant %s", seed, i, show(row), show(want[i]))
			}
		}
	}
}

// expectGrowth checks the package's first two invariants.
func expectGrowth(t *testing.T, before, after *column) {
	if wide, ok := before.widened(after.dataType); !ok || wide != after.dataType || before.id != after.id || before.name != after.name {
		t.Errorf("%s has become %s", describe([]*column{before}), describe([]*column{after}))
	}
	names := map[string]bool{}
	for i, c := range after.children {
		if names[strings.ToLower(c.name)] = true; len(names) != i+1 {
			t.Errorf("two are called %s", c.name)
		}
	}
	for i, c := range before.children {
		expectGrowth(t, c, after.children[i])
	}
}
