package migrate

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/managedlog"
	"sluice/gateway/offsets"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

func TestAWriteIsNotAcknowledgedAtAnOffsetThatHoldsAnother(t *testing.T) {
	r := newRig(t, 1, nil)
	r.broker.write(0, batchOf("theirs").From(5, 0, 0))
	r.follow()

	namesake := batchOf("ours").From(5, 0, 0)
	namesake.FirstTimestamp, namesake.MaxTimestamp = 2000, 2000
	_, err := r.forward(namesake)
	r.Is(err, managedlog.ErrOutcomeUnknown)
	for range 2 { // the second is a true retry
		base, err := r.forward(batchOf("ours").From(6, 0, 0))
		r.OK(err)
		same(t, base, "1")
	}

	r.broker.do(func() { // as if its log had begun again
		r.broker.edit = func(_ kmsg.Request, resp kmsg.Response) {
			if produced, ok := resp.(*kmsg.ProduceResponse); ok {
				produced.Topics[0].Partitions[0].BaseOffset = 0
			}
		}
	})
	_, err = r.forward(batchOf("plain"))
	r.Is(err, managedlog.ErrOutcomeUnknown)
}

func TestNoWriteGoesToANewLeaderBeforeItsLogIsChecked(t *testing.T) {
	r := newRig(t, 1, nil)
	r.broker.write(0, batchOf("a"))
	r.follow()
	r.broker.do(func() {
		r.broker.epoch++
		r.broker.editFetches(func(_ int, p *kmsg.FetchResponseTopicPartition) { p.RecordBatches = nil })
	})
	r.Eventually("the leader is known", func() bool { return r.link().layout.Load().Partition("t", 0).Leader.Epoch == 1 })
	f := r.link().follower(id.Log{Topic: r.Record().ID})
	r.Is(f.enter(&Write{}), errNoLeader)
	r.broker.do(func() { r.broker.edit = nil })
	base, err := r.forward(batchOf("b"))
	r.OK(err)
	same(t, base, "1")
}

func TestARetryAcrossThePromotionIsStoredOnce(t *testing.T) {
	r := newRig(t, 1, nil)
	r.follow()
	_, err := r.forward(batchOf("a", "b").From(9, 0, 0))
	r.OK(err)
	r.promote(0)
	_, err = r.forward(batchOf("a", "b").From(9, 0, 0))
	r.Is(err, ErrPromoted)
	r.Eventually("the log takes writes", func() bool { return r.Log().Mode() == promoted.mode() })
	r.Put(parsed(t, 0, batchOf("a", "b").From(9, 0, 0)), parsed(t, 0, batchOf("c").From(9, 0, 2)))
	same(t, r.values(), "[0:a 1:b 2:c]")
}

func TestAHoldWhoseGatewayDiedIsReleased(t *testing.T) {
	r := newRig(t, 1, nil)
	r.follow()
	l := r.link()
	r.OK(l.edit(r.Context(), l.topic("t"), func(p *passage) error {
		p.Phase, p.Hold, p.Ends = holding, 1, []id.Offset{0}
		return nil
	}))
	began := time.Now()
	base, err := r.forward(batchOf("a"))
	r.OK(err)
	if same(t, base, "0"); time.Since(began) < holdTimeout/2 {
		t.Fatalf("a hold let a write through after %s", time.Since(began))
	}
}

func TestPromotionDoesNotWaitForALagOfNothing(t *testing.T) {
	r := newRig(t, 1, nil)
	r.follow()
	asked, l := 0, r.link()
	r.broker.do(func() { // after the first look, a write is always on its way
		r.broker.edit = func(_ kmsg.Request, resp kmsg.Response) {
			if list, ok := resp.(*kmsg.ListOffsetsResponse); ok && l.topic("t").Phase == following {
				if asked++; asked > 2 {
					list.Topics[0].Partitions[0].Offset++
				}
			}
		}
	})
	r.promote(time.Second)
}

func TestAPartitionThatIsAddedDuringAHoldIsDrainedToo(t *testing.T) {
	r := newRig(t, 1, nil)
	r.follow()
	l := r.link()
	r.broker.do(func() {
		r.broker.edit = func(_ kmsg.Request, resp kmsg.Response) {
			if _, ok := resp.(*kmsg.ListOffsetsResponse); ok && l.topic("t").Phase == holding {
				r.broker.logs, r.broker.edit = append(r.broker.logs, &brokerLog{}), nil
				if err := l.grow(r.Context(), l.topic("t"), 2); err != nil {
					t.Error(err)
				}
			}
		}
	})
	r.promote(0)
	same(t, l.topic("t").Ends, "[0 0]")
}

// The broker has no DescribeProducers, which is as if it had forgotten the producer.
func TestARollbackResumesWithoutDoublingARecord(t *testing.T) {
	r := newRig(t, 1, nil)
	r.broker.write(0, batchOf("old"))
	r.follow()
	r.promote(0)
	r.Eventually("the log takes writes", func() bool { return r.Log().Mode() == promoted.mode() })
	r.Put(parsed(t, 0, batchOf("a", "b", "c")))
	r.broker.write(0, batchOf("stray"))
	r.broker.do(func() {
		r.broker.refuse = func(b record.Batch) *kerr.Error {
			if b.Count > 1 {
				return kerr.MessageTooLarge
			} else if b.Producer.Sequence > 0 {
				return kerr.InvalidRecord
			}
			return nil
		}
	})
	mentions(t, r.rollBack(), "the source refuses a record, at offset 2")
	r.broker.do(func() { r.broker.refuse = nil })
	same(t, r.rollBack(), "")
	r.broker.do(func() {
		log := r.broker.logs[0]
		same(t, []any{log.end, log.batches[len(log.batches)-1].Producer.Sequence}, "[5 1]")
	})
	mentions(t, r.await(RolledBack).Notes, "offsets 1 to 1 were written at the source after the promotion")
}

func (r *rig) committed() id.Offset {
	r.front.mu.Lock()
	defer r.front.mu.Unlock()
	return r.front.commits[0].Offset
}

func TestAGroupDoesNotStartHereFromAnEarlierCommitThanItsLast(t *testing.T) {
	r := newRig(t, 1, nil)
	r.front.live = true
	r.broker.write(0, batchOf("a", "b"))
	r.follow()
	r.awaitEnd(2)
	resume := func() error {
		return r.service.Resume(r.Context(), offsets.Group{Namespace: r.Name.Namespace, Name: "g"})
	}

	r.broker.do(func() {
		r.broker.editFetches(func(_ int, p *kmsg.FetchResponseTopicPartition) { p.RecordBatches = nil })
		r.broker.logs[0].add(batchOf("c", "d").Bytes())
		r.broker.commit = 3
	})
	r.Eventually("the copy lags", func() bool { return r.await(Following).Lag == 2 })
	mentions(t, resume(), "has yet to reach the group's offset, 3")
	same(t, r.committed(), "2")

	r.broker.do(func() {
		r.broker.edit = func(_ kmsg.Request, resp kmsg.Response) {
			if fetched, ok := resp.(*kmsg.OffsetFetchResponse); ok {
				fetched.Groups[0].ErrorCode = kerr.UnknownServerError.Code
			}
		}
	})
	r.awaitEnd(4)
	r.Is(resume(), kerr.UnknownServerError)
	r.broker.do(func() { r.broker.edit = nil })
	r.OK(resume())
	same(t, r.committed(), "3")

	r.broker.do(func() { r.broker.commit = 100 })
	r.OK(resume())
	same(t, r.committed(), "4")
}

func TestASlowPassDoesNotUndoALaterOne(t *testing.T) {
	r := newRig(t, 1, nil)
	r.follow()
	at, now := source.Position{Topic: "t"}, time.Now()
	level := func(read time.Time, offset id.Offset) error {
		pass := leveling{began: read, ends: map[source.Position]progress{at: {End: 10}}}
		_, err := r.link().level(r.Context(), pass, "g", map[source.Position]source.Commit{at: {Offset: offset}}, false)
		return err
	}
	r.OK(errors.Join(level(now, 8), level(now.Add(-time.Millisecond), 5)))
	same(t, r.committed(), "8")
}
