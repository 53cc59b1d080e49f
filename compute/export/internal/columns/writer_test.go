package columns

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"sluice/gateway/record"
	"sluice/gateway/schema/lang"
	"sluice/internal/id"
)

func TestRowsHaveTheirRecordsMetadata(t *testing.T) {
	r := newRig(t, source{})
	for _, rec := range []record.Record{
		{Offset: 7, Timestamp: 1500, Key: []byte("k"), Value: []byte(` {"a": 1}`), Properties: []record.Property{
			{Name: []byte("h"), Value: []byte{1}}, {Name: []byte("h")}, {Name: []byte("\xff"), Value: []byte{}},
		}},
		{Offset: 8, Timestamp: -1, Key: []byte{}, Value: []byte("plain")},
		{Offset: 9, Timestamp: math.MaxInt64},
		{Offset: 10, Value: []byte("\"\xff\"")},
	} {
		if err := r.Append(3, &rec, nil, rec.Value); err != nil {
			t.Fatal(err)
		}
	}
	var u *Undecodable
	if err := r.Append(3, &record.Record{Value: []byte{}, Placeholder: record.Encrypted}, nil, nil); !errors.As(err, &u) {
		t.Errorf("a placeholder: %v", err)
	}
	must(r.Close())
	expectRows(t, readRows(r.out.Bytes()),
		`[_headers:[[key:h value:0x01] [key:h] [key:� value:0x]] _json: {"a": 1} _key:0x6b _offset:7 _partition_id:3 _timestamp:1970-01-01T00:00:01.5 _tombstone:false]`,
		`[_bytes:0x706c61696e _headers:[] _key:0x _offset:8 _partition_id:3 _tombstone:false]`,
		`[_headers:[] _offset:9 _partition_id:3 _tombstone:true]`,
		`[_bytes:0x22ff22 _headers:[] _offset:10 _partition_id:3 _timestamp:1970-01-01T00:00:00 _tombstone:false]`)
}

func TestARecordIsSetAsideWithItsReason(t *testing.T) {
	var out bytes.Buffer
	w := must(NewAsideWriter(&out))
	if err := w.Append(1, &record.Record{Offset: 2, Timestamp: -1, Key: []byte("k"), Value: []byte{0, 255}}, "bad \xff"); err != nil {
		t.Fatal(err)
	}
	must(w.Close())
	expectRows(t, readRows(out.Bytes()), `[_bytes:0x00ff _headers:[] _key:0x6b _offset:2 _partition_id:1 _reason:bad � _tombstone:false]`)
}

func TestEveryParquetFieldHasItsIcebergID(t *testing.T) {
	r := newRig(t, avroRecord(`{"name":"m","type":{"type":"map","values":{"type":"array","items":["int","string"]}}}`))
	must(r.Close())
	got := map[int]string{}
	var walk func(schema.Node)
	walk = func(n schema.Node) {
		if n.FieldID() >= 0 {
			got[int(n.FieldID())] = n.Name()
		}
		if group, ok := n.(*schema.GroupNode); ok {
			for i := range group.NumFields() {
				walk(group.Field(i))
			}
		}
	}
	walk(must(pqfile.NewParquetReader(bytes.NewReader(r.out.Bytes()))).MetaData().Schema.Root())
	want := map[int]string{}
	for id, f := range must(iceberg.IndexByID(r.table)) {
		want[id] = f.Name
	}
	if !maps.Equal(got, want) || len(want) != 15 {
		t.Errorf("the file has %v, and the table %v", got, want)
	}
}

func TestStatsCoverEveryRowGroupAndNoRefusedRecord(t *testing.T) {
	s := avroRecord(`{"name":"n","type":["null","int"]},{"name":"s","type":"string"}`)
	r := newRig(t, s)
	for i, value := range []string{`{"n":{"int":-5},"s":"b"}`, `{"n":null,"s":"y"}`, `{"n":{"int":9},"s":"c"}`} {
		r.refuses(s, s.encode(`{"n":{"int":1000},"s":"cut"}`)[:5], "field s: a length is 3, and 1 bytes are left")
		if err := r.Append(int32(2-i), &record.Record{Offset: id.Offset(10 + i), Timestamp: int64(i), Value: []byte{}}, s.shape, s.encode(value)); err != nil {
			t.Fatal(err)
		}
		if err := r.flush(false); err != nil || r.Buffered() != 0 {
			t.Fatal(err, r.Buffered())
		}
	}
	stats := must(r.Close())
	file := must(pqfile.NewParquetReader(bytes.NewReader(r.out.Bytes()))).MetaData()
	if stats.Rows != 3 || stats.Size != int64(r.out.Len()) || file.NumRowGroups() != 3 {
		t.Fatalf("%+v for %d bytes in %d row groups", stats, r.out.Len(), file.NumRowGroups())
	}
	for i, want := range []uint64{10, 11, 12} {
		group := file.RowGroup(i)
		least := must(must(group.ColumnChunk(1)).Statistics()).EncodeMin()
		if stats.SplitOffsets[i] != group.FileOffset() || binary.LittleEndian.Uint64(least) != want {
			t.Errorf("row group %d is at %d, not %d, or its least offset is %x", i, group.FileOffset(), stats.SplitOffsets[i], least)
		}
	}
	for name, want := range map[string]string{PartitionColumn: "0 2 3 0", OffsetColumn: "10 12 3 0", TimestampColumn: "0 2000 3 0", "n": "-5 9 3 1"} {
		f, _ := r.table.FindFieldByName(name)
		bound := func(b []byte) any { return must(iceberg.LiteralFromBytes(f.Type, b)).Any() }
		if got := fmt.Sprintf("%d %d %d %d", bound(stats.Lower[f.ID]), bound(stats.Upper[f.ID]), stats.ValueCounts[f.ID], stats.NullCounts[f.ID]); got != want {
			t.Errorf("%s: bounds and counts are %s, want %s", name, got, want)
		}
	}
}

func (w *Writer) held() (n int) {
	for _, l := range w.leaves {
		n += l.used() + l.spare()
	}
	return n
}

func TestMemoryIsBoundedWhicheverColumnIsFilled(t *testing.T) {
	var sources []source
	for i := range 4 {
		sources = append(sources, avroRecord(fmt.Sprintf(`{"name":"f%d","type":"bytes"}`, i)))
	}
	r, payload := newRig(t, sources...), append(binary.AppendVarint(nil, 1<<20), make([]byte, 1<<20)...)
	for _, s := range sources {
		for range rowGroupBytes >> 20 {
			if r.add(s, payload); r.Buffered() >= rowGroupBytes || r.held() > 3*rowGroupBytes {
				t.Fatalf("%d bytes are buffered, in %d", r.Buffered(), r.held())
			}
		}
	}
	for _, s := range sources {
		r.refuses(s, append(payload, 0), "1 bytes follow the value")
	}
	if err := r.Flush(); err != nil || r.held() != 0 {
		t.Errorf("after Flush: %v, and %d bytes", err, r.held())
	}
	for _, s := range sources {
		r.refuses(s, append(payload, 0), "1 bytes follow the value")
	}
	if r.held() > smallRowBytes {
		t.Errorf("refused records have left %d bytes", r.held())
	}
}

func TestLongColumnsOfEveryVarietyReadBack(t *testing.T) {
	// Each number of distinct values needs indexes of another width, and the last has no dictionary.
	variety := []int{1, 2, 5, 200, 300, maxDictionaryEntries, 1 << 30}
	s := avroRecord(numbered(`{"name":"n%d","type":["null","int"]}`, len(variety)) +
		`,{"name":"s","type":{"type":"array","items":"string"}},{"name":"b","type":"boolean"}`)
	r, random := newRig(t, s), rand.New(rand.NewPCG(3, 4))
	var want []string
	for len(want) < 2*pageLevels+batchLevels {
		var payload []byte
		row := map[string]any{}
		for i, n := range variety {
			if v := random.IntN(n); random.IntN(10) == 0 {
				payload = append(payload, wire(0)...)
			} else {
				payload, row[fmt.Sprint("n", i)] = append(payload, wire(1, v)...), v
			}
		}
		items := []string{}
		for range random.IntN(3) {
			items = append(items, fmt.Sprint(random.IntN(300)))
			payload = append(payload, wire(1, items[len(items)-1])...)
		}
		row["s"], row["b"] = items, len(items) == 1
		payload = append(payload, 0, byte(len(items)%2))
		repeats, shown := 1, show(row)
		if random.IntN(20) == 0 {
			repeats += random.IntN(60)
		}
		for range repeats {
			r.add(s, payload)
			want = append(want, shown)
		}
	}
	r.expect(want...)
	group := must(pqfile.NewParquetReader(bytes.NewReader(r.out.Bytes()))).MetaData().RowGroup(0)
	for i, n := range variety {
		if got := must(group.ColumnChunk(group.NumColumns() - 2 - len(variety) + i)).HasDictionaryPage(); got != (n <= maxDictionaryEntries) {
			t.Errorf("a column of %d values has a dictionary: %t", n, got)
		}
	}
}

// fullDisk takes so many bytes.
type fullDisk int

func (d *fullDisk) Write(b []byte) (int, error) {
	if *d -= fullDisk(len(b)); *d < 0 {
		return 0, io.ErrClosedPipe
	}
	return len(b), nil
}

func TestAFailedWriteAnywhereLosesTheFile(t *testing.T) {
	s := parse(lang.Avro, `"string"`)
	write := func(room fullDisk) (Stats, error) {
		w, err := NewWriter(&room, evolved(s))
		if err != nil {
			return Stats{}, err
		}
		for range 2 {
			for range 4 {
				err = w.Append(0, &record.Record{Value: []byte{}}, s.shape, []byte("\x02a"))
			}
			_ = w.Flush() // it must be remembered
		}
		if u := new(Undecodable); errors.As(err, &u) {
			t.Errorf("a failed write is blamed on the record: %v", err)
		}
		return w.Close()
	}
	for room := must(write(math.MaxInt)).Size - 1; room >= 0; room -= 13 {
		if _, err := write(fullDisk(room)); err == nil {
			t.Fatalf("no error with room for %d bytes", room)
		}
	}
}

func TestATableOfAnotherWriterIsRefused(t *testing.T) {
	for _, fields := range [][]iceberg.NestedField{
		Initial().Fields()[1:],
		append(Initial().Fields(), iceberg.NestedField{ID: 10, Name: "u", Type: iceberg.UUIDType{}}),
		append(Initial().Fields(), iceberg.NestedField{ID: 10, Name: "n", Type: iceberg.Int32Type{}, Required: true}),
		append(Initial().Fields(), iceberg.NestedField{ID: 10, Name: "n", Type: iceberg.Int32Type{}, Doc: `sluice sources v2 {}`}),
	} {
		if _, err := NewWriter(io.Discard, iceberg.NewSchema(0, fields...)); err == nil {
			t.Errorf("accepted %v", fields)
		}
	}
}

// orders makes records of about 200 bytes, with as much variety as a shop's.
func orders(n int) (source, [][]byte) {
	s := avroRecord(`{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"customer","type":"long"},{"name":"email","type":"string"},{"name":"coupon","type":["null","string"]},
		{"name":"status","type":{"type":"enum","name":"Status","symbols":["NEW","PAID","SHIPPED"]}},{"name":"gift","type":"boolean"},
		{"name":"address","type":{"type":"record","name":"Address","fields":[
			{"name":"street","type":"string"},{"name":"city","type":"string"},{"name":"zip","type":"int"}]}},
		{"name":"lines","type":{"type":"array","items":{"type":"record","name":"Line","fields":[
			{"name":"sku","type":"string"},{"name":"count","type":"int"},{"name":"price","type":"double"}]}}},
		{"name":"tags","type":{"type":"map","values":"string"}}`)
	random, payloads := rand.New(rand.NewPCG(1, 2)), make([][]byte, n)
	for i := range payloads {
		var b []byte
		long := func(n int) { b = binary.AppendVarint(b, int64(n)) }
		text := func(format string, args ...any) {
			s := fmt.Sprintf(format, args...)
			long(len(s))
			b = append(b, s...)
		}
		text("%016x%016x", random.Uint64(), random.Uint64())
		long(1_700_000_000_000 + i)
		customer := random.IntN(1_000_000)
		long(customer)
		text("customer%d@example.com", customer)
		if long(min(1, i%10) ^ 1); i%10 == 0 {
			text("SAVE%d", random.IntN(20))
		}
		long(random.IntN(3))
		b = append(b, byte(random.IntN(2)))
		text("%d Long Street %d", random.IntN(300), random.IntN(5000))
		text("City %d", random.IntN(200))
		long(random.IntN(100_000))
		lines := 1 + random.IntN(4)
		for long(lines); lines > 0; lines-- {
			text("SKU-%06d", random.IntN(50_000))
			long(1 + random.IntN(5))
			b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(random.IntN(20_000))/100))
		}
		long(0)
		long(2)
		text("channel")
		text("channel-%d", random.IntN(4))
		text("campaign")
		text("campaign-%d", random.IntN(50))
		long(0)
		payloads[i] = slices.Clip(b)
	}
	return s, payloads
}

func TestAnAvroRecordAllocatesNothing(t *testing.T) {
	s, payloads := orders(1000)
	w, rec := must(NewWriter(io.Discard, evolved(s))), &record.Record{Value: []byte{}}
	appendAll := func() {
		for _, payload := range payloads {
			if err := w.Append(0, rec, s.shape, payload); err != nil {
				t.Fatal(err)
			}
		}
	}
	if n := testing.AllocsPerRun(10, appendAll); n > 50 { // buffers grow
		t.Errorf("%v allocations for %d records", n, len(payloads))
	}
}

func BenchmarkAvro(b *testing.B) {
	s, payloads := orders(200_000)
	table, size := evolved(s), 0
	for _, payload := range payloads {
		size += len(payload)
	}
	b.SetBytes(int64(size))
	b.ReportAllocs()
	var stats Stats
	began := cpuTime()
	for b.Loop() {
		w := must(NewWriter(io.Discard, table))
		for i, payload := range payloads {
			rec := record.Record{Offset: id.Offset(i), Timestamp: 1_700_000_000_000 + int64(i/100), Key: payload[1:9], Value: payload}
			if err := w.Append(0, &rec, s.shape, payload); err != nil {
				b.Fatal(err)
			}
		}
		stats = must(w.Close())
	}
	b.ReportMetric(float64(size*b.N)/1e6/(cpuTime()-began).Seconds(), "MB/cpu-s")
	b.ReportMetric(float64(size)/float64(len(payloads)), "B/record")
	b.ReportMetric(float64(stats.Size)/float64(len(payloads)), "B/row")
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
