package kafkaproto

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/subscription"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

// parallelShareCalls bounds one request's calls to the owners of partitions.
const parallelShareCalls = 64

// describeShareGroupOffsets serves DescribeShareGroupOffsets. Version 1 adds the lag.
func (s *session) describeShareGroupOffsets(ctx context.Context, req *kmsg.DescribeShareGroupOffsetsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeShareGroupOffsetsResponse)
	seen := map[string]bool{} // a repeat would cost a few bytes in the request and a whole group in the reply
	for _, asked := range req.Groups {
		if !seen[asked.GroupID] {
			seen[asked.GroupID] = true
			resp.Groups = append(resp.Groups, s.describeShareOffsets(ctx, asked))
		}
	}
	return resp
}

// describeShareOffsets says of a group, a topic or a partition that does not exist that it has no offset.
func (s *session) describeShareOffsets(ctx context.Context, asked kmsg.DescribeShareGroupOffsetsRequestGroup) kmsg.DescribeShareGroupOffsetsResponseGroup {
	type partitionAnswer = kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition
	answer := kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: asked.GroupID}
	var shares group.Shares
	err := s.authorize(auth.Describe, s.groupResource(asked.GroupID))
	if err == nil {
		shares, err = s.server.groups.SharesOf(ctx, s.groupNamed(asked.GroupID))
	}
	if asked.GroupID != "" && errors.Is(err, group.ErrNotFound) {
		err = nil
	}
	topics, everything := s.topics(auth.Describe), asked.Topics == nil
	if err == nil {
		err = topics.catalog.Sync(ctx)
	}
	if answer.ErrorCode, answer.ErrorMessage = shareGroupError(asked.GroupID, err); err != nil {
		return answer
	}
	if everything {
		asked.Topics = everyPartition(topics.all(), shares)
	}

	var calls []func()
	type named struct {
		topic string
		index int32
	}
	seen := map[named]bool{}
	for _, wanted := range asked.Topics {
		wanted.Partitions = slices.DeleteFunc(wanted.Partitions, func(index int32) (repeat bool) {
			repeat, seen[named{wanted.Topic, index}] = seen[named{wanted.Topic, index}], true
			return repeat
		})
		out := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: wanted.Topic, Partitions: make([]partitionAnswer, len(wanted.Partitions))}
		t, denied := topics.get(wanted.Topic), topics.authorize(wanted.Topic)
		if t != nil && denied == nil {
			out.TopicID = t.ID
		}
		share, has := shares[out.TopicID]
		for i, index := range wanted.Partitions {
			p := &out.Partitions[i]
			*p = partitionAnswer{Partition: index, StartOffset: -1, Lag: -1, ErrorCode: errorCode(denied), ErrorMessage: errorMessage(denied)}
			if !has || index < 0 || index >= t.Partitions {
				continue
			}
			calls = append(calls, func() {
				start, lag, err := s.server.peers.ShareProgress(ctx, client.Ref{Topic: t, Partition: index}, share)
				switch {
				case err == nil:
					slots := s.server.gateway.Slots()
					p.StartOffset, p.Lag, p.LeaderEpoch = int64(start), lag, int32(slots.Owner(slots.OfPartition(t.Name, index)).Epoch)
				case !errors.Is(err, subscription.ErrNotFound):
					p.ErrorCode, p.ErrorMessage = shareCallError(err)
				case everything:
					p.Partition = -1 // left out below
				}
			})
		}
		answer.Topics = append(answer.Topics, out)
	}
	parallel(calls, parallelShareCalls, func(call func()) { call() })
	for i := range answer.Topics {
		t := &answer.Topics[i]
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p partitionAnswer) bool { return everything && p.Partition < 0 })
	}
	return answer
}

func everyPartition(topics []*catalog.Topic, shares group.Shares) (all []kmsg.DescribeShareGroupOffsetsRequestGroupTopic) {
	for _, t := range topics {
		if _, has := shares[t.ID]; has {
			partitions := make([]int32, t.Partitions)
			for i := range partitions {
				partitions[i] = int32(i)
			}
			all = append(all, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: t.Name.Name, Partitions: partitions})
		}
	}
	return all
}

// shareCallError is the code and the message for the failure of a call to a partition's owner.
func shareCallError(err error) (int16, *string) {
	switch {
	case errors.Is(err, client.ErrUnavailable):
		return kerr.RequestTimedOut.Code, errorMessage(err)
	case errors.Is(err, subscription.ErrLimit):
		return kerr.PolicyViolation.Code, errorMessage(err)
	}
	return errorCode(err), errorMessage(err)
}

// alterShareGroupOffsets serves AlterShareGroupOffsets, which makes the group if need be.
func (s *session) alterShareGroupOffsets(ctx context.Context, req *kmsg.AlterShareGroupOffsetsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.AlterShareGroupOffsetsResponse)
	if err := s.authorize(auth.Read, s.groupResource(req.GroupID)); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	type move struct {
		client.Ref
		to     id.Offset
		answer *kmsg.AlterShareGroupOffsetsResponseTopicPartition
	}
	var (
		moves   []move
		adopted []*catalog.Topic
		answers []kmsg.AlterShareGroupOffsetsResponseTopic
	)
	topics := s.topics(auth.Read)
	for _, asked := range req.Topics {
		out := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: asked.Topic, Partitions: make([]kmsg.AlterShareGroupOffsetsResponseTopicPartition, len(asked.Partitions))}
		for i, p := range asked.Partitions {
			answer := &out.Partitions[i]
			t, err := topics.withPartition(ctx, asked.Topic, p.Partition)
			answer.Partition, answer.ErrorCode, answer.ErrorMessage = p.Partition, errorCode(err), errorMessage(err)
			if err == nil {
				moves, adopted = append(moves, move{client.Ref{Topic: t, Partition: p.Partition}, id.Offset(p.StartOffset), answer}), append(adopted, t)
			}
		}
		if t := topics.get(asked.Topic); t != nil && topics.authorize(asked.Topic) == nil {
			out.TopicID = t.ID
		}
		answers = append(answers, out)
	}
	shares, err := s.server.groups.AdoptShares(ctx, s.groupNamed(req.GroupID), adopted)
	if resp.ErrorCode, resp.ErrorMessage = shareGroupError(req.GroupID, err); err != nil {
		return resp
	}
	parallel(moves, parallelShareCalls, func(m move) {
		err := s.server.peers.MoveShare(ctx, m.Ref, shares[m.Topic.ID], m.to)
		m.answer.ErrorCode, m.answer.ErrorMessage = shareCallError(err)
		s.audit(kmsg.AlterShareGroupOffsets, err, "group", req.GroupID, "topic", m.Topic.Name.Name, "partition", m.Partition, "offset", m.to)
	})
	resp.Topics = answers
	return resp
}

// deleteShareGroupOffsets serves DeleteShareGroupOffsets.
func (s *session) deleteShareGroupOffsets(ctx context.Context, req *kmsg.DeleteShareGroupOffsetsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DeleteShareGroupOffsetsResponse)
	if err := s.authorize(auth.Delete, s.groupResource(req.GroupID)); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		return resp
	}
	var (
		found   []id.Topic
		names   []string // of those
		answers []kmsg.DeleteShareGroupOffsetsResponseTopic
	)
	topics := s.topics(auth.Read)
	for _, asked := range req.Topics {
		t, err := topics.byName(ctx, asked.Topic)
		answer := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: asked.Topic, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
		if err == nil {
			answer.TopicID, found, names = t.ID, append(found, t.ID), append(names, asked.Topic)
		}
		answers = append(answers, answer)
	}
	deleted, err := s.server.groups.DeleteShares(ctx, s.groupNamed(req.GroupID), found)
	if len(found) > 0 {
		s.audit(kmsg.DeleteShareGroupOffsets, err, "group", req.GroupID, "topics", strings.Join(names, ","))
	}
	if resp.ErrorCode, resp.ErrorMessage = shareGroupError(req.GroupID, err); err != nil {
		return resp
	}
	for i := range answers {
		if _, had := deleted[answers[i].TopicID]; !had && answers[i].ErrorCode == 0 {
			answers[i].ErrorCode, answers[i].ErrorMessage = kerr.UnknownTopicOrPartition.Code, new("the group has no offsets in this topic")
		}
	}
	resp.Topics = answers
	return resp
}
