package migrate

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/metadata"
)

// editFetches changes the answer for each partition. The caller holds mu, or has not started.
func (k *broker) editFetches(edit func(asked int, p *kmsg.FetchResponseTopicPartition)) {
	k.edit = func(_ kmsg.Request, resp kmsg.Response) {
		if fetch, ok := resp.(*kmsg.FetchResponse); ok {
			for i := range fetch.Topics[0].Partitions {
				edit(len(fetch.Topics[0].Partitions), &fetch.Topics[0].Partitions[i])
			}
		}
	}
}

func TestOnlyAFetchOfItsOwnShowsThatAPartitionEndsInAGap(t *testing.T) {
	r := newRig(t, 2, compactedTopic())
	r.follow()
	r.broker.do(func() {
		// As when another partition's read from the remote tier has taken the room, and then timed out.
		r.broker.editFetches(func(asked int, p *kmsg.FetchResponseTopicPartition) {
			if asked > 1 {
				p.RecordBatches = nil
			}
		})
		r.broker.logs[0].add(batchOf("a", "b").Bytes())
		r.broker.logs[0].end += 3
	})
	r.awaitEnd(5)
	same(t, r.values(), "[0:a 1:b]")
}

func TestTheCopyStopsWhenTheSourceHasLostRecords(t *testing.T) {
	for name, lose := range map[string]func(*broker){
		"a new leader has others":     func(k *broker) { k.epoch++; k.logs[0].dropLast(); k.logs[0].add(batchOf("x", "y").Bytes()) },
		"a new leader lacks one":      func(k *broker) { k.epoch++; k.logs[0].dropLast() },
		"a new leader lacks them all": func(k *broker) { k.epoch++; k.logs[0].dropLast(); k.logs[0].dropLast() },
		"it restarts with no new epoch": func(k *broker) {
			k.logs[0].dropLast()
			k.logs[0].add(batchOf("x").Bytes())
			k.editFetches(func(_ int, p *kmsg.FetchResponseTopicPartition) {
				p.ErrorCode, k.edit = kerr.NotLeaderForPartition.Code, nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, nil)
			r.broker.write(0, batchOf("a"), batchOf("b"))
			r.follow()
			r.awaitEnd(2)
			r.broker.do(func() { lose(r.broker) })
			mentions(t, r.await(Stopped).Problem, "the source has truncated its log")
			same(t, r.values(), "[0:a 1:b]")
		})
	}
}

func TestANewLeadersLaggingHighWatermarkIsNoTruncation(t *testing.T) {
	r := newRig(t, 1, nil)
	r.broker.write(0, batchOf("a"), batchOf("b"))
	r.follow()
	r.broker.do(func() {
		asked := 0
		r.broker.epoch++
		r.broker.edit = func(_ kmsg.Request, resp kmsg.Response) {
			switch resp := resp.(type) {
			case *kmsg.FetchResponse:
				p := &resp.Topics[0].Partitions[0]
				p.RecordBatches, p.HighWatermark = nil, 0
			case *kmsg.ListOffsetsResponse:
				resp.Topics[0].Partitions[0].ErrorCode = kerr.OffsetNotAvailable.Code
				if asked++; asked == 3 {
					r.broker.edit = nil
				}
			}
		}
	})
	r.broker.write(0, batchOf("c"))
	r.awaitEnd(3)
	r.await(Following)
}

func TestTheCopyStopsWhenATransactionsMarkerIsGone(t *testing.T) {
	r := newRig(t, 1, compactedTopic())
	r.broker.write(0, inTxn(7, batchOf("a")), batchOf("b"))
	r.start(0)
	mentions(t, r.await(Stopped).Problem, "removed the marker of the transaction at offset 0")
}

func TestWhatKafkasCleanerLeavesCanBeReadAndCompacted(t *testing.T) {
	r := newRig(t, 1, compactedTopic())
	thinned := batchOf("a1")
	thinned.LastOffsetDelta = 2
	r.broker.write(0,
		emptied(batchOf("x", "y").From(1, 0, 0)),           // 0 and 1
		emptied(inTxn(2, batchOf("x"))),                    // 2
		emptied(markerOf(2, record.Commit)),                // 3
		markerOf(3, record.Abort),                          // 4, whose records are gone
		markerOf(-1, record.Commit),                        // 5
		thinned,                                            // 6 to 8
		inTxn(3, batchOf("no")), markerOf(3, record.Abort), // 9 and 10
		inTxn(3, batchOf("a2")), markerOf(3, record.Commit), // 11 and 12
		emptied(batchOf("z").From(4, 0, 0)))
	r.follow()
	r.awaitEnd(14)
	same(t, r.Log().Stable(), "14")
	same(t, r.values(), "[6:a1 11:a2]")
	c := r.Subscribe("pulsar")
	c.Flow(10)
	r.broker.write(0, batchOf("b"))
	r.AwaitDelivered(c, 6, 11, 14)
	r.OK(c.Unsubscribe(r.Context(), true))

	r.OK(r.Gateway.Compact(r.Context(), r.Record(), 0))
	r.Eventually("it is compacted", func() bool { return r.Log().Compaction().Clean == 15 })
	same(t, r.values(), "[11:a2 14:b]")
}

func TestACopyKeepsWhatIsPastRetentionUntilItIsPromoted(t *testing.T) {
	r := newRig(t, 1, map[string]string{"retention.ms": "0"})
	r.broker.write(0, batchOf("a"))
	r.follow()
	r.awaitEnd(1)
	swept := func() []string {
		r.OK(r.Log().Seal(r.Context()))
		_, err := r.Log().Sweep(r.Context(), managedlog.NoHold)
		r.OK(err)
		return r.values()
	}
	same(t, swept(), "[0:a]")
	same(t, r.rollBack(), "")
	r.Eventually("the log is fenced", func() bool { return r.Log().Mode() == metadata.WriteFenced })
	same(t, swept(), "[0:a]")
	r.Is(r.Gateway.Compact(r.Context(), r.Record(), 0), catalog.ErrInvalidPolicy)
	r.follow()
	r.promote(0)
	r.Eventually("it expires", func() bool { start, _ := r.Log().Bounds(); return start == 1 })
}

func TestTheRateBoundsAReplay(t *testing.T) {
	const rate, batches, size = 100_000, 80, 2500
	r := newRig(t, 1, nil)
	for range batches {
		r.broker.write(0, batchOf(strings.Repeat("x", size)))
	}
	var first, last time.Time
	r.broker.do(func() {
		r.broker.editFetches(func(_ int, p *kmsg.FetchResponseTopicPartition) {
			if len(p.RecordBatches) > 0 {
				first, last = cmp.Or(first, time.Now()), time.Now()
			}
		})
	})
	r.start(rate)
	r.awaitEnd(batches)
	var took time.Duration
	r.broker.do(func() { took = last.Sub(first) })
	// It begins with a quarter of a second's worth, and may end that much in debt.
	if took < time.Second*batches*size/rate-4*throttleSpan {
		t.Fatalf("two seconds' worth was copied in %s", took)
	}
}

func TestIdlePartitionsAreLeftOutOfMostFetches(t *testing.T) {
	const partitions = manyPartitions + 2
	r := newRig(t, partitions, nil)
	r.follow()
	short := false
	r.broker.do(func() {
		r.broker.editFetches(func(asked int, _ *kmsg.FetchResponseTopicPartition) { short = short || asked == 1 })
	})
	r.Eventually("the busy partition is asked for alone", func() (seen bool) {
		r.broker.write(1, batchOf("busy"))
		r.broker.do(func() { seen = short })
		return seen
	})
	r.broker.write(0, batchOf("a"))
	r.Eventually("the idle one is copied too", func() bool {
		r.broker.write(1, batchOf("busy"))
		return len(r.values()) == 1
	})
}
