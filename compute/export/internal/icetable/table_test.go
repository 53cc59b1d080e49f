package icetable

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/compute/export/internal/columns"
	"sluice/compute/export/internal/place"
	"sluice/offload/offloadtest"
)

func newTable(bucket *offloadtest.Store) *Table {
	return New(place.New(bucket, "s3://bucket", "t"), Head{}, 1, "9c12d441-03fe-4693-9a96-a0705ddf69c1", columns.Initial(), true)
}

// add commits files that have one row each, and exist only in its manifests.
func add(t testing.TB, table *Table, summary string, dates ...Date) *Table {
	t.Helper()
	c := &Change{Summary: map[string]string{"note": summary}}
	for _, date := range dates {
		f := table.NewFile(date, 0)
		f.Rows, f.Size = 1, 1
		c.Add = append(c.Add, f)
	}
	next, err := table.Stage(t.Context(), c, time.Hour)
	if err == nil {
		err = next.Publish(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func count(t *testing.T, table *Table, dates []Date) (n int) {
	t.Helper()
	if err := table.Files(t.Context(), dates, func(File) error { n++; return nil }); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestHistoryAndManifestsStayBounded(t *testing.T) {
	bucket := offloadtest.NewStore()
	table := newTable(bucket)
	const commits = maxSnapshots + 30
	for i := range commits {
		table = add(t, table, "", Date(i/10))
	}
	if len(table.meta.Snapshots) != maxSnapshots || len(table.manifests) > 3*foldAt || count(t, table, nil) != commits || table.Head.Rows != commits {
		t.Fatalf("there are %d snapshots, %d manifests and %d files", len(table.meta.Snapshots), len(table.manifests), count(t, table, nil))
	}
	if _, err := table.Prune(t.Context(), time.Hour); err != nil || table.Head.Pruned != 0 {
		t.Fatalf("what was just replaced is pruned, up to version %d: %v", table.Head.Pruned, err)
	}
	for range 2 { // the second time, as after a crash
		table.Head.Pruned = 0
		if _, err := table.Prune(t.Context(), -time.Hour); err != nil || table.Head.Pruned != 31 || bucket.Bytes("t/"+versionName(30)) != nil {
			t.Fatalf("it is pruned up to version %d: %v", table.Head.Pruned, err)
		}
	}
	oldest, err := Load(t.Context(), table.place, Head{Version: 31}, 0)
	if err != nil || count(t, oldest, nil) != 31 {
		t.Fatalf("the oldest snapshot cannot be read: %v", err)
	}
	bucket.Calls()
	if n := count(t, table, []Date{0}); n != 10 || len(bucket.Calls()) != 1 {
		t.Fatalf("the first date has %d files, or they took more than one manifest to find", n)
	}
	for range 8 {
		table = add(t, table, strings.Repeat("x", maxHistoryBytes/4))
	}
	if len(table.encoded) > 2*maxHistoryBytes {
		t.Fatalf("the metadata has %d bytes", len(table.encoded))
	}
}

func TestSweepTakesOnlyWhatDeadAttemptsWrote(t *testing.T) {
	bucket := offloadtest.NewStore()
	table := add(t, newTable(bucket), "")
	table.Head = table.Head.Fenced(1, time.Now()).Fenced(2, time.Now())
	spared := map[string]bool{"1-1": true, "2-1": false, "2-2": false, "2-3": true, "3-3": true, "22-1": true}
	for name := range spared {
		bucket.Set(fmt.Sprintf("t/data/_date=null/%s-0-X.parquet", name), []byte{1})
	}
	if _, err := bucket.Begin(t.Context(), "t/data/_date=null/2-2-0-Y.parquet"); err != nil {
		t.Fatal(err)
	}
	bucket.Set("t/"+hintName, []byte("0"))
	if err := table.Sweep(t.Context(), time.Hour); err != nil || len(table.Head.Dead) != 1 || len(bucket.Unfinished()) > 0 || string(bucket.Bytes("t/"+hintName)) != "1" {
		t.Fatalf("the head is %+v, and the uploads %v: %v", table.Head, bucket.Unfinished(), err)
	}
	for name, want := range spared {
		if got := bucket.Bytes(fmt.Sprintf("t/data/_date=null/%s-0-X.parquet", name)) != nil; got != want {
			t.Errorf("the file of attempt %s is spared: %v", name, got)
		}
	}
}

func TestNewerLayoutIsRefusedByName(t *testing.T) {
	encoded := add(t, newTable(offloadtest.NewStore()), "").encoded
	_, err := parseMetadata(bytes.Replace(encoded, []byte(`"sluice.layout":"1"`), []byte(`"sluice.layout":"2"`), 1))
	if err == nil || !strings.Contains(err.Error(), "upgrade this node") {
		t.Fatalf("the error is %v", err)
	}
}
