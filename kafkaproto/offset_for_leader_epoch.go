package kafkaproto

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/internal/id"
)

// offsetForLeaderEpoch serves OffsetForLeaderEpoch, by which a consumer checks,
// after a change of leader, that what it has read is still in the log.
func (s *session) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)

	type query struct {
		partition
		asked  kmsg.OffsetForLeaderEpochRequestTopicPartition
		answer *kmsg.OffsetForLeaderEpochResponseTopicPartition
	}
	var queries []*query
	topics := s.topics(auth.Describe)
	if s.allows(auth.ClusterAction, s.clusterResource()) {
		topics = s.topics(authorized)
	}
	for _, t := range req.Topics {
		topic, err := topics.byName(ctx, t.Topic)
		answers := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: answers})
		for i, p := range t.Partitions {
			queries = append(queries, &query{topics.open(ctx, topic, err, p.Partition), p, &answers[i]})
		}
	}

	// An end that is too low would have the client believe in a truncation.
	var unconfirmed []*partition
	for _, q := range queries {
		if q.await(ctx, q.asked.CurrentLeaderEpoch) {
			unconfirmed = append(unconfirmed, &q.partition)
		}
	}
	confirm(ctx, unconfirmed)

	for _, q := range queries {
		q.answer.Default()
		q.answer.Partition, q.answer.ErrorCode = q.asked.Partition, errorCode(q.err)
		if q.err == nil && q.asked.LeaderEpoch != noEpoch {
			epoch, end := q.log.EpochEnd(id.Epoch(q.asked.LeaderEpoch))
			q.answer.LeaderEpoch, q.answer.EndOffset = int32(epoch), int64(end)
		}
	}
	return resp
}
