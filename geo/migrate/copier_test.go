package migrate

import (
	"testing"

	"pgregory.net/rapid"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

func copierAfter(t *testing.T, batches ...*recordtest.Batch) *copier {
	c := &copier{txns: map[id.Producer]managedlog.OpenTxn{}}
	for _, next := range batches {
		b := parsed(t, c.end, next)
		if err := c.prepare(&b); err != nil {
			t.Fatal(err)
		}
		c.advance(&b)
	}
	return c
}

func TestALeaderMustHaveTheLastBatchOrWhatCompactionLeftOfIt(t *testing.T) {
	last := func() *recordtest.Batch { return batchOf("a", "b").From(1, 0, 4) }
	for name, c := range map[string]struct {
		base             id.Offset
		first            *recordtest.Batch
		plain, compacted bool // whether each accepts it
	}{
		"the same":           {1, last(), true, true},
		"emptied":            {1, emptied(last()), false, true},
		"a later one":        {3, batchOf("c"), false, true},
		"another producer's": {1, batchOf("x", "y").From(2, 0, 4), false, false},
		"one across the end": {2, batchOf("x", "y"), false, false},
	} {
		copier, first := copierAfter(t, batchOf("0"), last()), parsed(t, c.base, c.first)
		if plain, compacted := copier.check(first, false), copier.check(first, true); (plain == nil) != c.plain || (compacted == nil) != c.compacted {
			t.Errorf("%s: a plain topic got %v, and a compacted one %v", name, plain, compacted)
		}
	}
	c, old, next := copierAfter(t, last()), source.Leader{Broker: 1}, source.Leader{Broker: 1, Epoch: 1}
	c.checked = &old
	same(t, []id.Offset{c.offset(old), c.offset(next)}, "[2 1]")
	mentions(t, c.prepare(new(parsed(t, 1, batchOf("x", "y")))), "truncated")
}

func TestATransactionMustEndInItsMarker(t *testing.T) {
	for _, next := range []*recordtest.Batch{emptied(markerOf(1, record.Abort)), batchOf("plain").From(1, 0, 1)} {
		c := copierAfter(t, batchOf("0"), inTxn(1, batchOf("a")))
		mentions(t, c.prepare(new(parsed(t, 5, next))), "removed the marker of the transaction at offset 1")
	}
	c, open, stable := copierAfter(t, inTxn(1, batchOf("a"))), &source.Fetched{End: 1}, &source.Fetched{Stable: 1, End: 1}
	same(t, []error{c.checkMarked(stable), c.checkMarked(open), c.checkMarked(open), c.checkMarked(stable)}, "[<nil> <nil> <nil> <nil>]")
	mentions(t, c.checkMarked(stable), "removed the marker")
}

func TestEachCopiedTransactionHasAnIDOfItsOwnFromFirstBatchToMarker(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &copier{txns: map[id.Producer]managedlog.OpenTxn{}}
		open, used := map[int64]record.Header{}, map[id.Txn]bool{{}: true}
		for range rapid.IntRange(1, 40).Draw(t, "batches") {
			producer, next := rapid.Int64Range(0, 2).Draw(t, "producer"), batchOf("a")
			how := record.Outcome(rapid.IntRange(0, 2).Draw(t, "outcome"))
			if next = inTxn(producer, next); how != 0 {
				next = markerOf(producer, how)
			}
			b := parsed(t, c.end+id.Offset(rapid.IntRange(0, 2).Draw(t, "gap")), next)
			if err := c.prepare(&b); err != nil {
				t.Fatal(err)
			}
			c.advance(&b)
			first, continues := open[producer]
			if !continues {
				if first = b.Header; used[b.Txn] {
					t.Fatalf("the transaction at %d has the id of another", b.Base)
				}
			}
			if b.Txn != first.Txn || b.Marker != how || how != 0 && b.TxnStart != first.Base {
				t.Fatalf("%+v is not of the transaction that began with %+v", b.Header, first)
			}
			if used[b.Txn], open[producer] = true, first; how != 0 {
				delete(open, producer)
			}
			if len(c.txns) != len(open) {
				t.Fatalf("%d transactions are open, want %d", len(c.txns), len(open))
			}
		}
	})
}
