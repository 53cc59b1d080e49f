package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/managedlog"
	"sluice/internal/id"
	"sluice/metadata"
)

// deleteRecords serves DeleteRecords.
func (s *session) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeoutOf(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DeleteRecordsResponse)

	type deletion struct {
		partition
		before id.Offset
		answer *kmsg.DeleteRecordsResponseTopicPartition
	}
	var deletions []*deletion
	topics := s.topics(auth.Delete)
	for _, t := range req.Topics {
		topic, err := topics.byName(ctx, t.Topic)
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: answers})
		for i, p := range t.Partitions {
			answers[i].Partition, answers[i].LowWatermark = p.Partition, -1
			deletions = append(deletions, &deletion{topics.open(ctx, topic, err, p.Partition), id.Offset(p.Offset), &answers[i]})
		}
	}
	parallel(deletions, parallelReads, func(d *deletion) {
		if d.await(ctx, noEpoch) && !mayDeleteRecords(d.topic.Policy.Compaction.Cleanup, d.log.Mode()) {
			d.err = kerr.PolicyViolation
		} else if d.err == nil {
			if start, err := deleteBefore(ctx, d.log, d.before); err != nil {
				d.err = orElse(kerr.RequestTimedOut, err)
			} else {
				d.answer.LowWatermark = int64(start)
			}
		}
		if d.answer.ErrorCode = errorCode(d.err); d.log != nil {
			s.audit(kmsg.DeleteRecords, d.err, "topic", d.topic.Name.Name, "partition", d.answer.Partition, "before", d.before)
		}
	})
	return resp
}

// mayDeleteRecords spares a topic that is only compacted, a copy, which starts where its source
// does, and a fenced topic, whose records a rollback counts from the start to know where to resume.
func mayDeleteRecords(cleanup metadata.Cleanup, mode metadata.WriteMode) bool {
	return cleanup != metadata.CleanupCompact && mode != metadata.WriteForward && mode != metadata.WriteFenced
}

func deleteBefore(ctx context.Context, log *managedlog.Log, offset id.Offset) (start id.Offset, err error) {
	if _, end := log.Bounds(); offset == latestOffset || offset > end {
		// Both depend on our end being the end.
		if err := log.Confirm(ctx); err != nil {
			return 0, err
		}
		if offset == latestOffset {
			offset = end
		}
	}
	if offset < 0 {
		return 0, managedlog.ErrOutOfRange
	}
	return log.DeleteBefore(ctx, offset)
}
