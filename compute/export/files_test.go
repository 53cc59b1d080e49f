package export

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/compute/export/internal/icetable"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/metadata"
)

func TestScatteredDatesGetOneFileEach(t *testing.T) {
	r := newRig(t, 1, nil)
	const dates, each = 3 * maxOpenDates, 50
	times := []int64{-1}
	for i := range dates * each {
		times = append(times, monday+int64(i%dates)*day+int64(i%2)*(day-1))
	}
	r.Put(r.kafka("1", times...))
	r.enable(Options{})
	r.flush()
	files := r.files(r.rowsFolder())
	for _, f := range files {
		got := r.column(f.Name, "_timestamp")
		if want := int64(f.Date) * day; !strings.Contains(f.Name, "/_date="+f.Date.String()+"/") || (f.Date == icetable.NoDate) != (len(got) == 0) ||
			len(got) > 0 && (f.Rows != each || got[0] != fmt.Sprint(1000*want) && got[0] != fmt.Sprint(1000*(want+day-1))) {
			t.Errorf("%s has %d rows, with the times %v", f.Name, f.Rows, got)
		}
	}
	if r.has(r.rowsFolder(), span(0, 0, len(times))...); len(files) != dates+1 {
		t.Fatalf("there are %d files", len(files))
	}
}

func TestFullFileIsCommittedAndTheBatchGoesOnInTheNext(t *testing.T) {
	r := newRig(t, 1, nil)
	r.enable(Options{CommitIntervalMillis: hourly, FileBytes: MinFileBytes})
	r.flush()
	noise := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	r.Put(r.kafka(string(noise), slices.Repeat([]int64{monday}, 40)...))
	r.Eventually("it commits by size", func() bool { return r.status().Rows == 40 })
	r.flush()
	if r.has(r.rowsFolder(), span(0, 0, 40)...); r.state().Heads[rowsTable].Version < 4 {
		t.Fatalf("10 MiB went in at version %d", r.state().Heads[rowsTable].Version)
	}
}

func TestSlowTopicKeepsFewFilesAndEndsWithOneForEachDate(t *testing.T) {
	r := newRig(t, 1, nil)
	r.enable(Options{CommitIntervalMillis: hourly})
	const commits = 20
	var want []string
	for i := range commits {
		want = append(want, strconv.Itoa(i), strconv.Itoa(i))
		r.Put(r.kafka(want[2*i], monday, -1))
		r.flush()
	}
	replaced := r.files(r.rowsFolder())
	if len(replaced) > 2*(mergeAt+4) {
		t.Fatalf("there are %d files", len(replaced))
	}
	if kept := slices.DeleteFunc(r.bucket.Names(), func(name string) bool { return !strings.HasSuffix(name, ".parquet") }); len(kept) <= 2*commits {
		t.Fatalf("only %d files are kept for the readers of earlier snapshots", len(kept))
	}
	r.node.close()
	brisk(&r.node.cfg)
	r.node.open(t)
	r.awaitTidy()
	r.has(r.rowsFolder(), span(0, 0, 2*commits)...)
	if slices.Sort(want); len(r.files(r.rowsFolder())) != 2 || !slices.Equal(r.values(r.rowsFolder(), "_json"), want) {
		t.Fatalf("the files are %v, with %v", r.files(r.rowsFolder()), r.values(r.rowsFolder(), "_json"))
	}

	// At rest, looking at the topic costs neither the bucket nor etcd a write.
	item, _ := r.node.shelf.Get(keyOf(r.Record().ID))
	r.bucket.Calls()
	idle := &runner{Service: r.node.Service, state: item.Value, current: r.Record(), number: item.Value.Run, asked: item.Value.Asked, held: time.Now()}
	var wait time.Duration
	for range 10 {
		var err error
		wait, err = idle.step(t.Context())
		r.OK(err)
	}
	if after, _ := r.node.shelf.Get(item.Key); wait != longestPause || after.Modified != item.Modified || len(r.bucket.Calls()) > 0 {
		t.Fatalf("an idle export looks every %s, and made calls or changed its record", wait)
	}
}

func TestFileThatCannotBeMergedDoesNotHoldUpRecords(t *testing.T) {
	r := newRig(t, 1, brisk)
	r.Put(r.kafka("1", monday))
	r.enable(Options{CommitIntervalMillis: hourly})
	r.flush()
	r.awaitTidy()
	name := r.files(r.rowsFolder())[0].Name
	good := r.bucket.Bytes(name)
	r.bucket.Set(name, make([]byte, len(good)))
	r.Put(r.kafka("1", monday))
	r.flush()
	r.Eventually("the status names the file", func() bool { return strings.Contains(r.status().Error, name) })
	r.Put(r.kafka("1", monday))
	r.flush()
	r.bucket.Set(name, good)
	r.awaitTidy()
	r.has(r.rowsFolder(), span(0, 0, 3)...)
}

func TestMergingLeavesFewFilesAndRewritesEachRowFewTimes(t *testing.T) {
	const fileBytes = 1 << 20
	rapid.Check(t, func(t *rapid.T) {
		var small []icetable.File
		var added, rewritten int64
		largest := rapid.Int64Range(1, fileBytes/smallShare-1).Draw(t, "largest")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 500 {
			var f icetable.File
			f.Size = 1 + random.Int64N(largest)
			small, added = append(small, f), added+f.Size
			var made []icetable.File
			taken := 0
			for _, group := range groups(small, fileBytes, false) {
				var merged icetable.File
				for _, f := range group {
					merged.Size += f.Size
				}
				if taken, rewritten = taken+len(group), rewritten+merged.Size; merged.Size > fileBytes || len(group) < 2 {
					t.Fatalf("%d files make one of %d bytes", len(group), merged.Size)
				} else if merged.Size < fileBytes/smallShare {
					made = append(made, merged)
				}
			}
			if small = append(small[taken:], made...); len(small) > mergeAt+20 {
				t.Fatalf("there are %d small files", len(small))
			}
		}
		if rewritten > 10*added {
			t.Fatalf("%d bytes were rewritten for %d", rewritten, added)
		}
	})
}

func TestCommitComesBeforeTheTopicsBacklogLimits(t *testing.T) {
	for name, c := range map[string]struct {
		limit func(*catalog.Policy)
		due   bool
	}{
		"none":  {func(*catalog.Policy) {}, false},
		"bytes": {func(p *catalog.Policy) { p.BacklogBytes = metadata.BacklogQuota{Limit: 1500} }, true},
		"age":   {func(p *catalog.Policy) { p.BacklogAgeMs = metadata.BacklogQuota{Limit: 90_000} }, true},
		"TTL":   {func(p *catalog.Policy) { p.MessageTTL = 90 * time.Second }, true},
	} {
		r := &runner{
			state: state{IntervalMillis: hourly, FileBytes: DefaultFileBytes}, current: &catalog.Topic{Policy: catalog.DefaultPolicy()},
			committed: time.Now().Add(-time.Minute), shrinkage: 1,
		}
		c.limit(&r.current.Policy)
		if r.plan([]client.Extent{{Stable: 10, Bytes: 1000}}, false); (r.goal != nil) != c.due {
			t.Errorf("with the limit %s, the goal is %v", name, r.goal)
		}
	}
}
