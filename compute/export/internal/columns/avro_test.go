package columns

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"sluice/gateway/schema/lang"
)

// wire is Avro's encoding of longs, of strings and, as they are, of bytes.
func wire(values ...any) (b []byte) {
	for _, v := range values {
		switch v := v.(type) {
		case int:
			b = binary.AppendVarint(b, int64(v))
		case string:
			b = append(binary.AppendVarint(b, int64(len(v))), v...)
		case []byte:
			b = append(b, v...)
		}
	}
	return b
}

func logical(typ, name string) string { return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, typ, name) }

func decimal(precision, scale int) string {
	return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale)
}

const tree = `{"type":"record","name":"Tree","fields":[{"name":"v","type":["null","bytes","float"]},
	{"name":"kids","type":{"type":"map","values":"Tree"}}]}`

func TestAvroTypes(t *testing.T) {
	for _, c := range []struct {
		typ     string
		payload []byte
		columns string
		value   string
	}{
		{logical("int", "date"), wire(-1), "value:date", "[value:1969-12-31]"},
		{logical("int", "time-millis"), wire(1500), "value:time", "[value:1500000us]"},
		{logical("long", "local-timestamp-micros"), wire(-1), "value:timestamp", "[value:1969-12-31T23:59:59.999999]"},
		{logical("long", "timestamp-nanos"), wire(1001), "value:long", "[value:1001]"},
		{logical("long", "date"), wire(5), "value:long", "[value:5]"},
		{decimal(4, 2), wire("\xff\x85"), "value:decimal(4,2)", "[value:-1.23]"},
		{decimal(38, 0), wire(strings.Repeat("\xff", 30)), "value:decimal(38,0)", "[value:-1]"},
		{decimal(50, 3), wire("\xfb"), "value:string", "[value:-0.005]"},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, bytes.Repeat([]byte{0xab}, 16), "value:string", "[value:abababab-abab-abab-abab-abababababab]"},
		{`"null"`, nil, "value:string", "[]"},
		{`{"type":"record","name":"E","fields":[]}`, nil, "", "[]"},
		{`{"type":"array","items":{"type":"record","name":"E","fields":[]}}`, wire(2, 0), "value:list<element:struct<_empty:boolean>>", "[value:[[] []]]"},
		{`["null","int","string"]`, wire(2, "a"), "int:int string:string", "[string:a]"},
		{`["null","int","string"]`, wire(0), "int:int string:string", "[]"},
		{`[{"type":"fixed","name":"a.F","size":1},{"type":"fixed","name":"b.F","size":0}]`, wire(1), "F:binary F_2:binary", "[F_2:0x]"},
		{`{"type":"array","items":["long","null"]}`, wire(-2, 3, 0, 7, 1, 1, 0, 8, 0), "value:list<element:long>", "[value:[7 <nil> 8]]"},
		{
			tree, wire(0, 1, "a\"\n", 1, "hi", 1, "b", 2, binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(math.NaN()))), 0, 0, 0),
			"v:struct<bytes:binary float:float> kids:map<key:string value:string>",
			"[kids:[a\"\n:{\"v\":\"aGk=\",\"kids\":{\"b\":{\"v\":\"NaN\",\"kids\":{}}}}]]",
		},
	} {
		s := parse(lang.Avro, c.typ)
		r := newRig(t, s)
		r.expectColumns(c.columns)
		r.add(s, c.payload)
		r.expect(c.value)
	}
}

func TestBadAvroIsRefusedWithItsField(t *testing.T) {
	var manyKeys []any
	for i := range 20 {
		manyKeys = append(manyKeys, fmt.Sprint(i%19), 0)
	}
	for _, c := range []struct {
		typ     string
		payload []byte
		reason  string
	}{
		{`"int"`, wire(1 << 31), "field a.b: 2147483648 is out of range for an int"},
		{`"long"`, bytes.Repeat([]byte{0xff}, 11), "more than 64 bits"},
		{`"double"`, make([]byte, 7), "ends too soon"},
		{`"boolean"`, []byte{2}, "2 is not a boolean"},
		{`"string"`, wire("\xff"), "not UTF-8"},
		{`"bytes"`, wire(-1), "a length is -1"},
		{`["null","int"]`, wire(2), "the union has no member 2"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, wire(-1), "the enum has no member -1"},
		{logical("long", "timestamp-millis"), wire(math.MinInt64), "out of range for a timestamptz"},
		{logical("long", "time-micros"), wire(microsPerDay), "out of range for a time"},
		{decimal(2, 0), wire("\x9c"), "more than 2 digits"},
		{decimal(38, 0), wire("\x01" + strings.Repeat("\x00", 16)), "more than 38 digits"},
		{decimal(50, 0), wire(strings.Repeat("1", maxDecimalBytes+1)), "too long"},
		{`{"type":"map","values":"int"}`, wire(1, "k", 0, 1, "k", 0, 0), `the key "k" twice`},
		{`{"type":"map","values":"int"}`, wire(20, wire(manyKeys...), 0), `the key "0" twice`},
		{`{"type":"array","items":"null"}`, wire(math.MaxInt64, 0), "expands to more than"},
		{`{"type":"array","items":{"type":"enum","name":"E","symbols":["` + strings.Repeat("A", 250) + `"]}}`, wire(10_000, make([]byte, 10_001)), "expands to more than"},
		{`{"type":"record","name":"Loop","fields":[{"name":"next","type":"Loop"}]}`, nil, "nested more than 1000 deep"},
		{`{"type":"record","name":"T","fields":[{"name":"n","type":{"type":"array","items":"null"}},{"name":"t","type":["null","T"]}]}`, wire(0, 1, math.MinInt64, 0), "expands to more than"},
	} {
		s := avroRecord(`{"name":"a","type":{"type":"record","name":"A","fields":[{"name":"b","type":` + c.typ + `}]}}`)
		r := newRig(t, s)
		r.refuses(s, c.payload, c.reason)
		r.expect()
	}
}

func TestASchemaWithTooManyColumnsGivesUpDepth(t *testing.T) {
	doubling := `{"type":"record","name":"L0","fields":[]}`
	for i := 1; i <= 40; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"L%d","fields":[{"name":"a","type":%s},{"name":"b","type":"L%d"}]}`, i, doubling, i-1)
	}
	s := parse(lang.Avro, doubling)
	r := newRig(t, s)
	if n := len(r.Writer.values.leaves); n != 512 {
		t.Errorf("%d columns, want those of 9 levels", n)
	}
	r.refuses(s, nil, "expands to more than")

	s = avroRecord(numbered(`{"name":"f%d","type":"int"}`, maxShapeLeaves+1))
	r = newRig(t, s)
	r.expectColumns("value:string")
	r.add(s, bytes.Repeat(wire(3), maxShapeLeaves+1))
	r.expect("[value:{" + numbered(`"f%d":3`, maxShapeLeaves+1) + "}]")

	s = parse(lang.Avro, strings.Repeat(`{"type":"array","items":`, maxDepth+1)+`"int"`+strings.Repeat("}", maxDepth+1))
	r = newRig(t, s)
	r.add(s, slices.Concat(bytes.Repeat(wire(1), maxDepth), wire(2, 4, 5), make([]byte, maxDepth+1)))
	r.expect("[value:" + strings.Repeat("[", maxDepth) + "[4,5]" + strings.Repeat("]", maxDepth+1))
}

func numbered(format string, n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}
