package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/compat-tests/harness"
)

// shareLedger is what the members of a share group were sent, and were told of their acknowledgements.
type shareLedger struct {
	t *testing.T

	mu       sync.Mutex
	seen     map[string]bool
	accepted map[string]bool
	released map[string]bool
	from     map[int32]int // accepted, by partition
}

// OnFetchRecordBuffered sees a record as it arrives, however busy its member is.
func (l *shareLedger) OnFetchRecordBuffered(r *kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if value := string(r.Value); l.accepted[value] {
		l.t.Errorf("record %s came again after it was accepted", value)
	} else if l.released[value] && r.DeliveryCount() < 2 {
		l.t.Errorf("record %s was released, and has a delivery count of %d", value, r.DeliveryCount())
	}
}

// consume releases every seventh record once, and accepts the rest.
func (l *shareLedger) consume(ctx context.Context, seeds []string, name string) (run func()) {
	failed := map[int32]bool{} // by l.mu
	client := newClient(l.t, seeds, kgo.ShareGroup(name), kgo.ConsumeTopics(name), kgo.WithHooks(l),
		kgo.ShareMaxRecords(20), kgo.FetchMaxWait(50*time.Millisecond),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, result := range results {
				failed[result.Partition] = failed[result.Partition] || result.Err != nil
			}
		}))
	releases := func(r *kgo.Record) bool { return r.Offset%7 == 0 && r.DeliveryCount() == 1 }
	return func() {
		defer client.Close()
		for ctx.Err() == nil {
			records := client.PollFetches(ctx).Records()
			for _, r := range records {
				if releases(r) {
					r.Ack(kgo.AckRelease)
				} else {
					r.Ack(kgo.AckAccept)
				}
			}
			answered := client.FlushAcks(ctx) == nil
			l.mu.Lock()
			for _, r := range records {
				value, confirmed := string(r.Value), answered && !failed[r.Partition]
				if releases(r) {
					l.released[value] = l.released[value] || confirmed
					continue
				}
				if l.seen[value] = true; confirmed {
					l.accepted[value] = true
					l.from[r.Partition]++
				}
			}
			clear(failed)
			l.mu.Unlock()
		}
	}
}

func (l *shareLedger) awaitProgress(partitions int32) {
	l.mu.Lock()
	clear(l.from)
	l.mu.Unlock()
	eventually(l.t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for p := range partitions {
			if l.from[p] < 30 {
				return fmt.Errorf("partition %d has had %d more records accepted", p, l.from[p])
			}
		}
		return nil
	})
}

func TestShareGroupLosesNothingAndRepeatsNothingAcceptedWhenItsCoordinatorIsKilled(t *testing.T) {
	sluiceOnly(t)
	const name, partitions = "jobs", 6
	c := harness.RunServe(t, 3, "--lease-ttl", "1h")
	awaitShares(t, c.Nodes...)
	ctx, seeds := bounded(t), c.KafkaAddrs()
	admin := newAdmin(t, seeds...)
	_, err := admin.CreateTopic(ctx, partitions, 1, nil, name)
	must(t, err)
	producer := newClient(t, seeds, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	// A group starts at the end unless it is told otherwise.
	start := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: name}
	for p := range int32(partitions) {
		start.Partitions = append(start.Partitions, kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: p})
	}
	altered, err := (&kmsg.AlterShareGroupOffsetsRequest{GroupID: name, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{start}}).RequestWith(ctx, producer)
	must(t, err)
	equal(t, "the code for setting the offsets", altered.ErrorCode, 0)

	l := &shareLedger{t: t, seen: map[string]bool{}, accepted: map[string]bool{}, released: map[string]bool{}, from: map[int32]int{}}
	var members, writer sync.WaitGroup
	consuming, stopMembers := context.WithCancel(ctx)
	writing, stopWriter := context.WithCancel(ctx)
	defer func() {
		stopWriter()
		stopMembers()
		writer.Wait()
		members.Wait()
	}()
	for range 3 {
		members.Go(l.consume(consuming, seeds, name))
	}
	written := 0
	writer.Go(func() {
		for pace := time.Tick(2 * time.Millisecond); writing.Err() == nil; <-pace {
			written++
			producer.Produce(ctx, &kgo.Record{Topic: name, Value: fmt.Append(nil, written)}, nil)
		}
	})

	l.awaitProgress(partitions)
	coordinator := admin.FindGroupCoordinators(ctx, name)[name]
	must(t, coordinator.Err)
	c.Nodes[coordinator.NodeID-1].Kill() // it owns a third of the partitions too
	l.awaitProgress(partitions)
	stopWriter()
	writer.Wait()
	must(t, producer.Flush(ctx))

	eventually(t, func() error {
		described, err := (&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: name}}}).RequestWith(ctx, producer)
		if err != nil {
			return err
		}
		settled := int64(0)
		for _, topic := range described.Groups[0].Topics {
			for _, p := range topic.Partitions {
				settled += p.StartOffset
			}
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.seen) != written || settled != int64(written) {
			return fmt.Errorf("of %d records, the members have had %d and the group has passed %d", written, len(l.seen), settled)
		}
		return nil
	})
}
