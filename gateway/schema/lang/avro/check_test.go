package avro

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	library "github.com/twmb/avro"
)

func order(t testing.TB) (*Schema, []byte) {
	s := parsed(t, record("Order", "id 'long'", "paid 'boolean'", "weight 'float'", "note ['null','string']", "blob 'bytes'",
		"state {'type':'enum','name':'State','symbols':['NEW','DONE']}", "zip {'type':'fixed','name':'Zip','size':2}",
		"lines {'type':'array','items':"+record("Line", "count 'int'", "price 'double'")+"}", "tags {'type':'map','values':'null'}"))
	line := map[string]any{"count": math.MinInt32, "price": 1.5}
	payload, err := library.MustParse(s.Inlined()).Encode(map[string]any{
		"id": int64(math.MaxInt64), "paid": true, "weight": float32(2), "note": "größe", "blob": []byte{0xff}, "state": "DONE",
		"zip": []byte("ab"), "lines": []any{line, line}, "tags": map[string]any{"a": nil},
	})
	if err != nil {
		t.Fatal(err)
	}
	return s, payload
}

func TestCheckTakesAWholeValueAndAllocatesNothing(t *testing.T) {
	s, payload := order(t)
	var err error
	if allocations := testing.AllocsPerRun(10, func() { err = s.Check(payload, nil) }); allocations > 0 || err != nil {
		t.Errorf("%v allocations, %v", allocations, err)
	}
	for n := range len(payload) {
		if err := s.Check(payload[:n], nil); err == nil || !strings.HasPrefix(err.Error(), "field ") {
			t.Errorf("the first %d bytes: %v", n, err)
		}
	}
}

func TestCheckSaysWhatIsWrongAndWhere(t *testing.T) {
	long := func(n int64) string { return string(binary.AppendVarint(nil, n)) }
	ints, nulls := "{'type':'array','items':'int'}", "{'type':'array','items':"+record("Empty", "n 'null'")+"}"
	list := record("List", "next ['null','List']")
	for _, c := range []struct{ schema, payload, want string }{
		{"'int'", "\x02\x02", "1 bytes follow"},
		{"'int'", long(1 << 31), "more than 32 bits"},
		{"'long'", strings.Repeat("\xff", 11), "more than 64 bits"},
		{"'boolean'", "\x02", "0 or 1"},
		{"'bytes'", long(-1), "negative"},
		{"'string'", long(math.MaxInt64), "ends early"},
		{"{'type':'map','values':'null'}", "\x02\x02\xff\x00", "not UTF-8"},
		{record("R", "address "+record("A", "zip ['null','int']")), "\x04", "field address.zip: the union has 2 branches"},
		{"{'type':'enum','name':'E','symbols':['A']}", "\x02", "none at index 1"},
		{ints, long(-2) + long(2) + "\x02\x02" + long(1) + "\x02\x00", ""},
		{ints, long(-2) + long(3) + "\x02\x02\x00", "claims 3 bytes"},
		{ints, long(math.MinInt64) + long(0), "ends early"},
		{nulls, long(maxEmptyItems) + "\x00", ""},
		{nulls, long(1) + long(math.MaxInt64) + "\x00", "take no bytes"},
		{"{'type':'array','items':" + nulls + "}", "\x04" + strings.Repeat(long(maxEmptyItems)+"\x00", 2) + "\x00", "take no bytes"},
		{list, strings.Repeat("\x02", maxValueDepth-1) + "\x00", ""},
		{list, strings.Repeat("\x02", 1<<20), "nested more than"},
		{record("R", "self 'R'"), "", "nested more than"},
		{ladder(80, "'null'", "", "a", "b"), "\x00", ""},
		{"{'type':'array','items':" + ladder(100, "'int'", "", "a") + "}", long(100) + strings.Repeat("\x00", 201), "records for each byte"},
	} {
		err := parsed(t, c.schema).Check([]byte(c.payload), nil)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || len(err.Error()) > 200) {
			t.Errorf("%.100s with %.40q: got %v, want %q", c.schema, c.payload, err, c.want)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	s, payload := order(b)
	b.SetBytes(int64(len(payload)))
	for b.Loop() {
		if err := s.Check(payload, nil); err != nil {
			b.Fatal(err)
		}
	}
}
