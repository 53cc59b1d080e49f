package source

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/id"
)

// Layout is a source's topics at one moment, without those that are Kafka's own.
type Layout struct {
	ClusterID string
	Brokers   int
	Topics    map[string]Topic
}

// Topic is one of a source's. Its ID is zero before Kafka 2.8.
type Topic struct {
	ID      id.Topic
	Leaders []Leader // by partition
}

// Leader is the broker that serves a partition. Either field is -1 if there is none.
type Leader struct{ Broker, Epoch int32 }

// Partition is one of a source's, and where it was last known to be.
type Partition struct {
	Topic   string
	TopicID id.Topic
	Index   int32
	Leader  Leader
}

// Partition finds one. If the layout lacks it, it has no leader.
func (l *Layout) Partition(topic string, index int32) Partition {
	t := l.Topics[topic]
	p := Partition{Topic: topic, TopicID: t.ID, Index: index, Leader: Leader{-1, -1}}
	if int(index) < len(t.Leaders) {
		p.Leader = t.Leaders[index]
	}
	return p
}

// Layout asks for the named topics, or with none for all that the login may describe.
func (c *Cluster) Layout(ctx context.Context, topics ...string) (*Layout, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = false
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, c.main)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the source: %w", err)
	}
	layout := &Layout{Brokers: len(resp.Brokers), Topics: make(map[string]Topic, len(resp.Topics))}
	if resp.ClusterID != nil {
		layout.ClusterID = *resp.ClusterID
	}
	for _, t := range resp.Topics {
		if t.Topic == nil || t.IsInternal || len(t.Partitions) == 0 {
			continue
		}
		leaders := make([]Leader, len(t.Partitions))
		for i := range leaders {
			leaders[i] = Leader{-1, -1}
		}
		for _, p := range t.Partitions {
			if p.Partition >= 0 && int(p.Partition) < len(leaders) {
				leaders[p.Partition] = Leader{p.Leader, p.LeaderEpoch}
			}
		}
		layout.Topics[*t.Topic] = Topic{ID: t.TopicID, Leaders: leaders}
	}
	return layout, nil
}

// Bound is a place in a partition that a source can be asked for.
type Bound int

// The bounds. Stable is the first offset of the oldest open transaction, or else End.
const (
	Start Bound = iota
	Stable
	End
)

// Offsets returns a bound of each partition, from its leader.
func (c *Cluster) Offsets(ctx context.Context, bound Bound, partitions []Partition) ([]id.Offset, error) {
	offsets := make([]id.Offset, len(partitions))
	errs := byLeader(partitions, func(broker int32, share *share) error {
		req := kmsg.NewPtrListOffsetsRequest()
		timestamp := int64(-1)
		switch bound {
		case Start:
			timestamp = -2
		case Stable:
			req.IsolationLevel = 1
		}
		for _, indexes := range share.byTopic {
			t := kmsg.ListOffsetsRequestTopic{Topic: partitions[indexes[0]].Topic}
			for _, i := range indexes {
				p := kmsg.NewListOffsetsRequestTopicPartition()
				p.Partition, p.CurrentLeaderEpoch, p.Timestamp = partitions[i].Index, partitions[i].Leader.Epoch, timestamp
				t.Partitions = append(t.Partitions, p)
			}
			req.Topics = append(req.Topics, t)
		}
		resp, err := send[*kmsg.ListOffsetsResponse](ctx, c.main, broker, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if i, asked := share.answer(t.Topic, id.Topic{}, p.Partition, kerr.ErrorForCode(p.ErrorCode)); asked {
					offsets[i] = id.Offset(p.Offset)
				}
			}
		}
		return nil
	})
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("asking the source for an offset of partition %d of %s: %w", partitions[i].Index, partitions[i].Topic, err)
		}
	}
	return offsets, nil
}
