package gateway_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"sluice/gateway/compact"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
	"sluice/metadata"
)

func producerOf(txn id.Txn) record.Producer {
	return record.Producer{Idempotent: true, ID: id.Producer(txn[0]) + 256*id.Producer(txn[1])}
}

// inTxn makes a batch of one record for a transaction, or a plain one for the zero id.
func (r *rig) inTxn(txn id.Txn, sequence int, key string) record.Batch {
	b := recordtest.Of(1, kmsg.Record{Key: []byte(key), Value: []byte("v")})
	if txn != (id.Txn{}) {
		b.From(int64(producerOf(txn).ID), 0, int32(sequence)).Attributes = 0x10
	}
	batch := r.batch(b)
	batch.Txn = txn
	return batch
}

func (r *rig) end(txn id.Txn, outcome record.Outcome) {
	r.Helper()
	r.ok(r.log().EndTxn(r.Context(), record.Marker{Txn: txn, Outcome: outcome}))
}

// committed returns the offsets that a reader of committed records gets.
func (r *rig) committed(maxBytes int) (offsets []id.Offset) {
	r.Helper()
	for from, _ := r.log().Bounds(); ; {
		got, err := r.log().Committed().Read(r.Context(), from, maxBytes)
		if r.ok(err); len(got.List) == 0 {
			return offsets
		}
		for _, b := range got.List {
			offsets, from = append(offsets, b.Base), b.End()
		}
		got.Release()
	}
}

func TestTransactionHasBatchesOnlyBetweenItsAdmissionAndItsMarker(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	txn, next := id.Txn{1}, id.Txn{1, 0, 1}
	refused := func(b record.Batch, want error) {
		t.Helper()
		if err := r.log().Append(b, nil); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	refused(r.inTxn(txn, 0, "k"), managedlog.ErrTxnNotOpen)
	r.ok(r.log().Admit(txn, producerOf(txn)))
	r.end(txn, record.Abort) // it has no batch, so this takes no offset
	refused(r.inTxn(txn, 0, "k"), managedlog.ErrTxnNotOpen)

	r.ok(r.log().Admit(txn, producerOf(txn)))
	r.write(r.log().Append, r.inTxn(txn, 0, "k"))
	refused(r.batch(recordtest.New(nil, 1).From(1, 0, 1)), managedlog.ErrTxnOpen)
	if err := r.log().Admit(next, producerOf(next)); !errors.Is(err, managedlog.ErrBusy) {
		t.Fatalf("a second transaction of one producer got %v", err)
	}
	r.log().Restrict(errors.New("over quota"))
	r.end(txn, record.Commit)
	r.end(txn, record.Abort) // a late marker does nothing
	r.log().Restrict(nil)
	refused(r.inTxn(txn, 1, "k"), managedlog.ErrTxnNotOpen)
	if got := r.committed(1); !r.hasBounds(0, 2)() || !slices.Equal(got, []id.Offset{0}) {
		t.Fatalf("read %v", got)
	}
}

func TestOpenTransactionOutlivesItsDeletedRecords(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	txn := id.Txn{1}
	anonymous := r.batch(recordtest.New(nil, 1, 1, 1))
	anonymous.Txn = txn
	r.ok(r.log().Admit(txn, record.Producer{}))
	r.write(r.log().Append, anonymous)
	for _, start := range []id.Offset{1, 3} {
		_, err := r.log().DeleteBefore(r.Context(), start)
		r.ok(err)
		r.restart()
		_, err = r.log().Sweep(r.Context(), managedlog.NoHold)
		r.ok(err)
		if got := r.committed(1); len(got) > 0 || r.log().Stable() != start {
			t.Fatalf("read %v, and the stable offset is %d", got, r.log().Stable())
		}
	}
	r.restart()
	r.put(1)
	if got := r.committed(1); len(got) > 0 {
		t.Fatalf("read %v behind an open transaction", got)
	}
	r.end(txn, record.Abort)
	if got := r.committed(1); !slices.Equal(got, []id.Offset{3}) {
		t.Fatalf("read %v", got)
	}
}

// txnModel is what a log with transactions must hold.
type txnModel struct {
	keys map[id.Offset]string   // of records that are committed, or in no transaction
	open map[id.Txn][]id.Offset // whose keys are in pending
	// pending is the keys of the records of open transactions.
	pending map[id.Offset]string
}

func (m *txnModel) check(r *tiered, maxBytes int, compacted bool) {
	r.Helper()
	_, stable := r.log().Bounds()
	for offset := range m.pending {
		stable = min(stable, offset)
	}
	if got := r.log().Stable(); got != stable {
		r.Fatalf("the stable offset is %d, not %d", got, stable)
	}
	got, last := r.committed(maxBytes), map[string]id.Offset{}
	var want []id.Offset
	for _, offset := range slices.Sorted(maps.Keys(m.keys)) {
		if offset < stable {
			want, last[m.keys[offset]] = append(want, offset), offset
		}
	}
	if compacted {
		want = slices.DeleteFunc(want, func(o id.Offset) bool { return last[m.keys[o]] != o && !slices.Contains(got, o) })
	}
	if !slices.Equal(got, want) {
		r.Fatalf("read %v, want %v", got, want)
	}
}

func TestIsolationHoldsThroughRollsCrashesMergesOffloadAndCompaction(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			policies, compacted := metadata.Policies{}, seed%3 > 0
			if seed%2 == 0 {
				policies = atOnce()
			}
			r, rng := newTiered(t, policies), rand.New(rand.NewPCG(seed, 0))
			m := txnModel{keys: map[id.Offset]string{}, open: map[id.Txn][]id.Offset{}, pending: map[id.Offset]string{}}
			var txns [3]id.Txn
			end := func(i int, outcome record.Outcome) {
				r.end(txns[i], outcome)
				for _, offset := range m.open[txns[i]] {
					if outcome == record.Commit {
						m.keys[offset] = m.pending[offset]
					}
					delete(m.pending, offset)
				}
				txns[i] = id.Txn{}
			}
			round := func() {
				policy := r.g.Catalog().Get(r.name).Policy
				err := compact.New(compact.Config{}).Run(r.Context(), r.log(), compact.Round{Policy: policy, Hold: r.log().Stable(), Forced: true})
				if !errors.Is(err, managedlog.ErrChanged) {
					r.ok(err)
				}
			}
			for step := range 250 {
				i, key := rng.IntN(len(txns)), fmt.Sprint(rng.IntN(8))
				switch n := rng.IntN(100); {
				case n < 40:
					if txns[i] == (id.Txn{}) {
						txns[i] = id.Txn{byte(step), 1}
					}
					txn := txns[i]
					r.ok(r.log().Admit(txn, producerOf(txn)))
					offset := r.write(r.log().Append, r.inTxn(txn, len(m.open[txn]), key))[0].Base
					m.open[txn], m.pending[offset] = append(m.open[txn], offset), key
				case n < 48:
					m.keys[r.write(r.log().Append, r.inTxn(id.Txn{}, 0, key))[0].Base] = key
				case n < 68:
					end(i, record.Outcome(1+rng.IntN(2)))
				case n < 82:
					r.ok(r.log().Seal(r.Context()))
				case n < 85:
					r.g.CancelLog(id.Log{Topic: r.g.Catalog().Get(r.name).ID})
					r.eventually("the log loads again", func() bool {
						log, err := r.g.Log(r.g.Catalog().Get(r.name), 0)
						return err == nil && log.Context().Err() == nil
					})
				case n < 87:
					r.ok(r.log().Move(r.Context()))
				case n < 90:
					r.ok(r.log().Offload(r.Context(), 0))
				case n < 93 && compacted:
					round()
				default:
					m.check(r, 1<<rng.IntN(14), compacted)
				}
			}
			for i := range txns {
				end(i, record.Abort)
			}
			r.restart()
			if m.check(r, 1<<20, compacted); !compacted {
				return
			}
			for range 2 { // the second takes the markers that the first went by
				r.put(1)
				round()
			}
			all, err := r.readAll(r.Context(), 0)
			if r.ok(err); len(all) > 8+2 || slices.ContainsFunc(all, func(b record.Batch) bool { return b.Aborted || b.Marker != 0 }) {
				t.Fatalf("compaction left %d batches", len(all))
			}
		})
	}
}

func TestLedgerIsRolledBeforeItsCheckpointsListTooManyAborts(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	const producers, each = 256, 34
	var all errgroup.Group
	log := r.log()
	for p := range producers {
		all.Go(func() error {
			for i := range each {
				b := r.batch(recordtest.New(nil, 1))
				b.Txn = id.Txn{1, byte(p), byte(i)}
				err := errors.Join(log.Admit(b.Txn, b.Producer), log.Append(b, func(managedlog.Appended, error) {}),
					log.EndTxn(t.Context(), record.Marker{Txn: b.Txn, Outcome: record.Abort}))
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	r.ok(all.Wait())
	r.eventually("the first ledger is sealed", func() bool { return log.Ledgers()[0].Sealed })
	r.restart()
	aborts := 0
	for _, ledger := range r.log().Ledgers() {
		aborts += ledger.Aborts
	}
	if got := r.committed(1); aborts != producers*each || len(got) > 0 {
		t.Fatalf("read %v from ledgers with %d aborts", got, aborts)
	}
}
