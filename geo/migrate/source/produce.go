package source

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/id"
)

// Produced is a leader's answer to a batch.
type Produced struct {
	Base    id.Offset
	LogTime int64 // -1 unless the broker gave the records their time
	Err     error
}

// Unstored reports whether the batch is known not to be in the source's log. A leader
// that is deposed, or whose disk fails, may have appended it first.
func (p Produced) Unstored() bool {
	if dial, ok := errors.AsType[*net.OpError](p.Err); ok && dial.Op == "dial" || errors.Is(p.Err, errNoLeader) {
		return true
	}
	switch code, _ := errors.AsType[*kerr.Error](p.Err); code {
	case nil, kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.KafkaStorageError, kerr.UnknownServerError:
		return false
	default:
		return true
	}
}

// Refused reports whether sending the batch again would be of no use.
func (p Produced) Refused() bool {
	code, ok := errors.AsType[*kerr.Error](p.Err)
	return ok && !code.Retriable && p.Unstored()
}

// Produce sends a batch to each of some partitions, which must differ, and waits for all
// of their in-sync replicas. The batches may be read after it returns.
func (c *Cluster) Produce(ctx context.Context, partitions []Partition, batches [][]byte, timeout time.Duration) []Produced {
	produced := make([]Produced, len(partitions))
	errs := byLeader(partitions, func(broker int32, share *share) error {
		req := kmsg.NewPtrProduceRequest()
		req.Acks, req.TimeoutMillis = -1, int32(max(timeout.Milliseconds(), 1))
		for _, indexes := range share.byTopic {
			first := partitions[indexes[0]]
			t := kmsg.ProduceRequestTopic{Topic: first.Topic, TopicID: first.TopicID}
			for _, i := range indexes {
				t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partitions[i].Index, Records: batches[i]})
			}
			req.Topics = append(req.Topics, t)
		}
		resp, err := send[*kmsg.ProduceResponse](ctx, c.lane(), broker, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				err := kerr.ErrorForCode(p.ErrorCode)
				if err != nil && p.ErrorMessage != nil {
					err = fmt.Errorf("%s: %w", *p.ErrorMessage, err)
				}
				if i, asked := share.answer(t.Topic, t.TopicID, p.Partition, err); asked {
					produced[i] = Produced{Base: id.Offset(p.BaseOffset), LogTime: p.LogAppendTime}
				}
			}
		}
		return nil
	})
	for i, err := range errs {
		produced[i].Err = err
	}
	return produced
}
