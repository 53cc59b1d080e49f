package columns

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	library "github.com/twmb/avro"

	"sluice/gateway/record"
	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/jsonschema"
	"sluice/gateway/schema/lang/protobuf"
	"sluice/gateway/schema/lang/pulsar"
	"sluice/internal/id"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// source is a schema with its Shape.
type source struct {
	lang.Schema
	shape *Shape
}

func parse(kind lang.Kind, text string, message ...int) source {
	parser := map[lang.Kind]func(lang.Source) (lang.Schema, error){
		lang.Avro: avro.Parse, lang.Protobuf: protobuf.Parse, lang.JSONSchema: jsonschema.Parse,
	}[kind]
	if parser == nil {
		parser = pulsar.Parse
	}
	schema := must(parser(lang.Source{Kind: kind, Text: text}))
	return source{schema, must(ShapeOf(kind, schema, message))}
}

func avroRecord(fields string) source {
	return parse(lang.Avro, `{"type":"record","name":"R","fields":[`+fields+`]}`)
}

// codecOf leaves out aliases, about which the library is stricter than Java.
func codecOf(s *avro.Schema) *library.Schema {
	text := regexp.MustCompile(`,"aliases":\[[^]]*]`).ReplaceAllString(s.Inlined(), "")
	return must(library.Parse(text, library.WithLaxNames(func(string) error { return nil })))
}

// encode takes a value in Avro's JSON.
func (s source) encode(text string) []byte {
	codec := codecOf(s.Schema.(*avro.Schema))
	var v any
	if err := codec.DecodeJSON([]byte(text), &v); err != nil {
		panic(err)
	}
	return must(codec.Encode(v))
}

// evolved takes each schema through JSON, as a table's metadata does.
func evolved(sources ...source) *iceberg.Schema {
	table, lastID := Initial(), 0
	for _, s := range sources {
		next, last, err := Evolve(table, lastID, s.shape)
		table, lastID = new(iceberg.Schema), last
		if err := errors.Join(err, json.Unmarshal(must(json.Marshal(next)), table)); err != nil {
			panic(err)
		}
	}
	return table
}

// rig is one file of a table that has been evolved for some schemas.
type rig struct {
	*Writer
	t     testing.TB
	table *iceberg.Schema
	out   bytes.Buffer
}

func newRig(t testing.TB, sources ...source) *rig {
	r := &rig{t: t, table: evolved(sources...)}
	r.Writer = must(NewWriter(&r.out, r.table))
	return r
}

func (r *rig) try(s source, payload []byte) error {
	return r.Append(0, &record.Record{Offset: id.Offset(r.Rows()), Value: []byte{}}, s.shape, payload)
}

func (r *rig) add(s source, payload []byte) {
	r.t.Helper()
	if err := r.try(s, payload); err != nil {
		r.t.Fatalf("%.200q: %v", payload, err)
	}
}

func (r *rig) refuses(s source, payload []byte, reason string) {
	r.t.Helper()
	var u *Undecodable
	if err := r.try(s, payload); !errors.As(err, &u) || !strings.Contains(err.Error(), reason) {
		r.t.Errorf("%.60q: got %v, want a record that is undecodable for %q", payload, err, reason)
	}
}

// values closes the file, and reads its rows without their metadata.
func (r *rig) values() []map[string]any {
	must(r.Close())
	rows := readRows(r.out.Bytes())
	for _, row := range rows {
		for _, f := range Initial().Fields() {
			delete(row, f.Name)
		}
	}
	return rows
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	expectRows(r.t, r.values(), want...)
}

func expectRows(t testing.TB, rows []map[string]any, want ...string) {
	t.Helper()
	if len(rows) != len(want) {
		t.Fatalf("got %d rows, want %d", len(rows), len(want))
	}
	for i, row := range rows {
		if got := show(row); got != want[i] {
			t.Errorf("row %d:\n got %s\nwant %s", i, got, want[i])
		}
	}
}

func (r *rig) expectColumns(want string) {
	r.t.Helper()
	if got := describe(must(columnsOf(r.table)).children[Initial().NumFields():]); got != want {
		r.t.Errorf("columns:\n got %s\nwant %s", got, want)
	}
}

func describe(columns []*column) string {
	var parts []string
	for _, c := range columns {
		part := c.name + ":" + c.kind.String()
		if c.kind == kindDecimal {
			part += fmt.Sprintf("(%d,%d)", c.precision, c.scale)
		} else if c.children != nil {
			part += "<" + describe(c.children) + ">"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

// show is a row on one line, with its fields in the order of their names.
func show(row any) string { return strings.ReplaceAll(fmt.Sprint(row), "map[", "[") }

// readRows uses Arrow's reader, which shares no code with the shredding here. It leaves out fields that are null.
func readRows(file []byte) (rows []map[string]any) {
	table := must(pqarrow.ReadTable(context.Background(), bytes.NewReader(file), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
	defer table.Release()
	batches := array.NewTableReader(table, 0)
	defer batches.Release()
	for batches.Next() {
		batch := array.RecordToStructArray(batches.RecordBatch())
		for i := range batch.Len() {
			rows = append(rows, cell(batch, i).(map[string]any))
		}
	}
	return rows
}

const timeLayout = "2006-01-02T15:04:05.999999"

func cell(column arrow.Array, i int) any {
	if column.IsNull(i) {
		return nil
	}
	switch a := column.(type) {
	case *array.Struct:
		fields := map[string]any{}
		for j, f := range a.DataType().(*arrow.StructType).Fields() {
			if v := cell(a.Field(j), i); v != nil {
				fields[f.Name] = v
			}
		}
		return fields
	case *array.Map:
		entries := map[string]any{}
		for j, end := a.ValueOffsets(i); j < end; j++ {
			key := fmt.Sprint(cell(a.Keys(), int(j)))
			if _, twice := entries[key]; twice {
				panic("a map has a key twice: " + key)
			}
			entries[key] = cell(a.Items(), int(j))
		}
		return entries
	case *array.List:
		items := []any{}
		for j, end := a.ValueOffsets(i); j < end; j++ {
			items = append(items, cell(a.ListValues(), int(j)))
		}
		return items
	case *array.Binary:
		return fmt.Sprintf("0x%x", a.Value(i))
	case *array.String:
		return strings.Clone(a.Value(i))
	case *array.Float32:
		return float64(a.Value(i))
	case *array.Float64:
		return a.Value(i)
	case *array.Timestamp:
		return a.Value(i).ToTime(arrow.Microsecond).Format(timeLayout)
	case *array.Time64:
		return strconv.FormatInt(int64(a.Value(i)), 10) + "us"
	case *array.Decimal128:
		scale := int64(a.DataType().(*arrow.Decimal128Type).Scale)
		return new(big.Rat).SetFrac(a.Value(i).BigInt(), new(big.Int).Exp(big.NewInt(10), big.NewInt(scale), nil)).FloatString(int(scale))
	}
	return column.ValueStr(i)
}
