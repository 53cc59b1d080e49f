package columns

import (
	"bytes"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// expectSameWhenMerged closes a file, and checks that two of it make one with the same rows and bounds.
func expectSameWhenMerged(t *testing.T, r *rig) {
	t.Helper()
	stats, merged := must(r.Close()), new(bytes.Buffer)
	w := must(NewWriter(merged, r.table))
	for range 2 {
		if err := w.AppendFile(bytes.NewReader(r.out.Bytes())); err != nil {
			t.Fatal(err)
		}
	}
	got := must(w.Close())
	if got.Rows != 2*stats.Rows || !reflect.DeepEqual(got.Lower, stats.Lower) || !reflect.DeepEqual(got.Upper, stats.Upper) {
		t.Fatalf("the stats are %+v, of two files with %+v", got, stats)
	}
	if rows, want := readRows(merged.Bytes()), slices.Repeat(readRows(r.out.Bytes()), 2); show(rows) != show(want) {
		t.Fatalf("the rows are %.1000s, want %.1000s", show(rows), show(want))
	}
}

func TestMergedFilesHaveTheSameRows(t *testing.T) {
	for seed := range uint64(20) {
		d := dice{Rand: rand.New(rand.NewPCG(seed, 0))}
		s := avroRecord(d.fields(4, []string{"a", "b", "c", "d"}))
		r := newRig(t, s)
		d.fill(r, s)
		expectSameWhenMerged(t, r)
	}
}

func TestMergingKeepsNegativeDecimalsAndValuesOfManyPages(t *testing.T) {
	s := avroRecord(`{"name":"d","type":` + decimal(20, 2) + `},{"name":"s","type":{"type":"array","items":"string"}}`)
	r := newRig(t, s)
	for i := range 3000 {
		text := strings.Repeat(string(rune('a'+i%26)), i%500) + string(rune(1000+i))
		r.add(s, wire(string([]byte{byte(i), byte(i >> 4)}), 2, text, "x", 0))
	}
	expectSameWhenMerged(t, r)
}

func TestFileWithOtherColumnsOrCutShortIsNotMerged(t *testing.T) {
	s := avroRecord(`{"name":"n","type":"int"}`)
	r := newRig(t, s)
	r.add(s, wire(1))
	must(r.Close())
	if must(NewWriter(io.Discard, Initial())).AppendFile(bytes.NewReader(r.out.Bytes())) == nil ||
		must(NewWriter(io.Discard, r.table)).AppendFile(bytes.NewReader(r.out.Bytes()[20:])) == nil {
		t.Fatal("it was merged")
	}
}
