package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/gateway/record/recordtest"
	"sluice/metadata"
	"sluice/offload/offloadtest"
	"sluice/offload/store"
)

func writes(c offloadtest.Call) bool { return c.Op == offloadtest.Put || c.Op == offloadtest.Delete }

// Each round stops dead at one more write to the bucket, until one gets through. Its commit is of two dates and of both tables.
func TestCrashAtEachStepOfACommitLosesDoublesAndLeavesNothing(t *testing.T) {
	for _, landed := range []bool{false, true} {
		t.Run(fmt.Sprint("landed=", landed), func(t *testing.T) {
			r := newRig(t, 1, nil)
			r.enable(Options{CommitIntervalMillis: hourly})
			var rows, aside, crashes []string
			for step := int64(1); int64(len(crashes)) == step-1; step++ {
				r.node.close()
				first := 3 * int(step-1)
				r.Put(r.kafka("1", monday, monday+day), r.pulsar(recordtest.NewPulsar("p", step, monday, []byte("secret")).Encrypt()))
				rows, aside = append(rows, span(0, first, first+2)...), append(aside, span(0, first+2, first+3)...)

				var calls atomic.Int64
				var crashed atomic.Pointer[string]
				r.bucket.Inject(func(c offloadtest.Call) offloadtest.Fault {
					if !writes(c) || calls.Add(1) < step {
						return offloadtest.Fault{}
					}
					return offloadtest.Fault{Hang: true, Landed: crashed.CompareAndSwap(nil, &c.Name) && landed}
				})
				r.node.open(t)
				r.Eventually("it crashes or commits", func() bool {
					head := r.state().Heads[rowsTable]
					return crashed.Load() != nil || head.Rows == int64(len(rows)) && head.Staged == ""
				})
				r.node.close()
				r.bucket.Inject(nil)
				if name := crashed.Load(); name != nil && (r.state().Heads[rowsTable].Rows < int64(len(rows)) || r.state().Heads[rowsTable].Staged != "") {
					crashes = append(crashes, *name)
				}
				r.node.open(t)
				if s := r.flush(); s.Rows != int64(len(rows)) || s.SetAside != int64(len(aside)) || s.Missed != 0 {
					t.Fatalf("after crashes at %v the status is %+v", crashes, s)
				}
				r.has(r.rowsFolder(), rows...)
				r.has(r.asideFolder(), aside...)
			}
			for _, kind := range []string{".parquet", ".manifest.avro", ".list.avro", ".staged.json", ".metadata.json", "version-hint.text"} {
				if !slices.ContainsFunc(crashes, func(name string) bool { return strings.HasSuffix(name, kind) }) {
					t.Errorf("none of the crashes was at a %s: %v", kind, crashes)
				}
			}
			r.node.close()
			brisk(&r.node.cfg)
			r.node.open(t)
			r.awaitTidy()
			r.has(r.rowsFolder(), rows...)
			r.has(r.asideFolder(), aside...)
		})
	}
}

func TestFailingBucketOnlyDelays(t *testing.T) {
	r := newRig(t, 1, brisk)
	r.enable(Options{CommitIntervalMillis: 100})
	var rows int
	for _, kind := range []string{".parquet", ".staged.json", ".metadata.json", "version-hint.text"} {
		r.bucket.Inject(func(c offloadtest.Call) offloadtest.Fault {
			if c.Op == offloadtest.Put && strings.HasSuffix(c.Name, kind) {
				return offloadtest.Fault{Err: errors.New("the reply was lost"), Landed: true}
			}
			return offloadtest.Fault{}
		})
		r.Put(r.kafka("1", monday))
		rows++
		r.Eventually("the status says why", func() bool {
			s := r.status()
			return s.State == Delayed && strings.Contains(s.Error, kind+": the reply was lost")
		})
		r.bucket.Inject(nil)
		if s := r.flush(); s.Rows != int64(rows) || s.SetAside != 0 {
			t.Fatalf("the status is %+v", s)
		}
		r.awaitTidy()
		r.has(r.rowsFolder(), span(0, 0, rows)...)
	}
}

// A second service on the same gateway has the same claim, so only the runs tell the two apart.
func TestRunThatWasOvertakenCannotCommit(t *testing.T) {
	r := newRig(t, 1, brisk)
	stalled, resume := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); <-resume })
	zombie := &node{cfg: r.node.cfg}
	zombie.cfg.OpenStore = func(string) (store.Store, error) { return stalling{r.bucket, stall}, nil }
	r.enable(Options{CommitIntervalMillis: hourly})
	r.node.close()
	r.Put(r.kafka("1", monday, monday))
	zombie.open(t)
	<-stalled

	r.Put(r.kafka("1", monday))
	r.node.open(t)
	r.flush()
	r.awaitTidy() // which deletes the zombie's files
	r.node.close()
	r.node.Service = zombie.Service
	run := r.state().Run
	close(resume)
	r.Eventually("the zombie has begun again", func() bool { return r.state().Run > run })
	r.Put(r.kafka("1", monday))
	r.flush()
	r.awaitTidy()
	r.has(r.rowsFolder(), span(0, 0, 4)...)
}

// stalling stops after a version is staged.
type stalling struct {
	store.Store
	stall func()
}

func (s stalling) Put(ctx context.Context, name string, data []byte) error {
	err := s.Store.Put(ctx, name, data)
	if strings.HasSuffix(name, ".staged.json") {
		s.stall()
	}
	return err
}

func TestDeposedOwnerCannotWriteTheRecord(t *testing.T) {
	r := newRig(t, 1, nil)
	other := r.join(nil)
	r.move(r.node)
	r.enable(Options{CommitIntervalMillis: hourly})
	claim, err := r.Gateway.Slots().Claim(r.node.slotOf(r.Name))
	r.OK(err)
	deposed := &runner{Service: r.node.Service, duty: duty{claim, r.Record().ID, r.state().UUID, true}, current: r.Record()}
	r.OK(deposed.write(t.Context(), func(*state) error { return nil }))
	r.move(other)
	r.Is(deposed.write(t.Context(), func(e *state) error { e.FileBytes = 1; return nil }), metadata.ErrDeposed)
	if r.state().FileBytes == 1 {
		t.Fatal("the write landed")
	}
}

func TestExportFollowsItsSlotAndReadsEveryOwnersPartitions(t *testing.T) {
	r := newRig(t, 2, brisk)
	r.join(brisk)
	if r.on(0).Gateway == r.on(1).Gateway {
		t.Fatal("one gateway has both partitions")
	}
	r.enable(Options{CommitIntervalMillis: 100})
	for i := range 4 {
		r.on(0).Put(r.kafka("1", monday))
		r.on(1).Put(r.kafka("1", monday, monday))
		r.move(r.nodes[i%2])
	}
	r.Eventually("it commits unasked", func() bool { return r.status().Rows == 12 })
	r.awaitTidy()
	r.has(r.rowsFolder(), append(span(0, 0, 4), span(1, 0, 8)...)...)
}

func TestGatewayThatLacksTheTableStopsAndSaysSo(t *testing.T) {
	r := newRig(t, 1, nil)
	elsewhere := offloadtest.NewStore()
	other := r.join(func(cfg *Config) { cfg.OpenStore = func(string) (store.Store, error) { return elsewhere, nil } })
	r.move(r.node)
	r.enable(Options{CommitIntervalMillis: hourly})
	r.move(other)
	r.on(0).Put(r.kafka("1", monday))
	_, err := r.node.Flush(r.patience(), r.Record())
	if r.Is(err, ErrInvalid); !strings.Contains(err.Error(), "every gateway must see the same directory") || r.status().State != Stopped || len(elsewhere.Names()) > 0 {
		t.Fatalf("the error is %v, the status %+v, and it wrote %v", err, r.status(), elsewhere.Names())
	}
	r.move(r.node)
	r.Eventually("it goes on", func() bool { return r.status().State == Running })
	r.flush()
	r.has(r.rowsFolder(), "0/0")
}
