package kafkaproto

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

// offsetCommit serves OffsetCommit. Version 6 adds the leader epoch, 7 static
// members, and 9 tells a missing group from a wrong generation. Versions 2
// to 4 may say how long the commits are kept.
func (s *session) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest) kmsg.Response {
	topics := s.topics(auth.Read).unless(s.authorize(auth.Read, s.groupResource(req.Group)))
	resp := req.ResponseKind().(*kmsg.OffsetCommitResponse)
	resp.Topics = make([]kmsg.OffsetCommitResponseTopic, len(req.Topics))
	var commits []offsets.Commit
	var codes []*int16 // of commits
	now := time.Now()
	var expires time.Time
	if kept := req.RetentionTimeMillis; req.Version <= 4 && kept != -1 {
		expires = time.UnixMilli(now.UnixMilli() + min(max(kept, 0), math.MaxInt64/2))
	}
	for i, t := range req.Topics {
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: t.Topic, Partitions: answers}
		for j, p := range t.Partitions {
			answer := &answers[j]
			answer.Partition = p.Partition
			commit := offsets.Commit{Offset: id.Offset(p.Offset), LeaderEpoch: id.Epoch(p.LeaderEpoch), Time: now, Expires: expires}
			if p.Metadata != nil {
				commit.Metadata = *p.Metadata
			}
			topic, err := topics.withPartition(ctx, t.Topic, p.Partition)
			if err == nil {
				err = commit.Validate()
			}
			if answer.ErrorCode = groupErrorCode(err); err == nil {
				commit.Log = id.Log{Topic: topic.ID, Partition: p.Partition}
				commits, codes = append(commits, commit), append(codes, &answer.ErrorCode)
			}
		}
	}
	if len(commits) == 0 {
		return resp
	}

	who := group.Committer{Identity: memberOf(req.MemberID, req.InstanceID), Generation: req.Generation, KnowsEpochs: req.Version >= 9}
	err := s.server.groups.Commit(ctx, s.groupNamed(req.Group), who, commits)
	if req.MemberID == "" && req.Generation < 0 {
		s.auditCommits(req.Group, commits, err)
	}
	code := groupErrorCode(err)
	if errors.Is(err, table.ErrFull) {
		code = kerr.InvalidCommitOffsetSize.Code // retrying would hide it
	}
	for _, each := range codes {
		*each = code
	}
	return resp
}

// offsetFetch serves OffsetFetch. Version 2 adds null for all topics and an error
// for the whole group, 5 the leader epoch, and 8 takes many groups. Version 7
// asks for stable offsets, and 9 names the member, which a consumer group checks.
func (s *session) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
	if req.Version < 8 {
		s.offsetFetchOne(ctx, req, resp)
		return resp
	}
	resp.Groups = make([]kmsg.OffsetFetchResponseGroup, len(req.Groups))
	seen := map[string]bool{}
	for i, g := range req.Groups {
		resp.Groups[i].Group = g.Group
		if seen[g.Group] { // a few bytes would ask for all of its commits again
			resp.Groups[i].ErrorCode = kerr.InvalidRequest.Code
		}
		seen[g.Group] = true
	}
	forEachGroup(len(req.Groups), func(i int) {
		answer := &resp.Groups[i]
		if answer.ErrorCode != 0 {
			return
		}
		committed, err := s.committed(ctx, answer.Group, askerOf(&req.Groups[i]), req.RequireStable)
		if answer.ErrorCode = groupErrorCode(err); err == nil {
			answer.Topics = s.selectCommits(committed, req.Groups[i].Topics)
		}
	})
	return resp
}

func (s *session) committed(ctx context.Context, name string, asker *group.Asker, stable bool) (group.Committed, error) {
	if err := s.authorize(auth.Describe, s.groupResource(name)); err != nil {
		return group.Committed{}, err
	}
	if m := s.server.migrations; m != nil {
		if err := m.Resume(ctx, s.groupNamed(name)); err != nil {
			return group.Committed{}, refuse(kerr.CoordinatorNotAvailable, "%v", err)
		}
	}
	return s.server.groups.Offsets(ctx, s.groupNamed(name), asker, stable)
}

// askerOf is nil for an operator, who names no member.
func askerOf(g *kmsg.OffsetFetchRequestGroup) *group.Asker {
	switch {
	case g.MemberID != nil:
		return &group.Asker{MemberID: *g.MemberID, Epoch: g.MemberEpoch}
	case g.MemberEpoch >= 0:
		return &group.Asker{Epoch: g.MemberEpoch}
	default:
		return nil
	}
}

// offsetFetchOne serves the versions that ask about one group.
func (s *session) offsetFetchOne(ctx context.Context, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	committed, err := s.committed(ctx, req.Group, nil, req.RequireStable)
	if resp.ErrorCode = groupErrorCode(err); err != nil && req.Version >= 2 {
		return
	}
	var asked []kmsg.OffsetFetchRequestGroupTopic
	if req.Topics != nil || req.Version < 2 {
		asked = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	for _, t := range s.selectCommits(committed, asked) {
		answer := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			p.ErrorCode = cmp.Or(resp.ErrorCode, p.ErrorCode) // version 1 has nowhere else for it
			answer.Partitions = append(answer.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, answer)
	}
}

// selectCommits answers for the partitions asked, each once, or if asked is nil
// for all that have a commit and that the client may describe.
func (s *session) selectCommits(committed group.Committed, asked []kmsg.OffsetFetchRequestGroupTopic) []kmsg.OffsetFetchResponseGroupTopic {
	all := asked == nil
	commits := map[group.Position]*offsets.Commit{}
	for _, t := range committed.Topics {
		name := t.Topic.Name.Name
		indexes := make([]int32, len(t.Commits))
		for i := range t.Commits {
			indexes[i] = t.Commits[i].Log.Partition
			commits[group.Position{Topic: name, Index: indexes[i]}] = &t.Commits[i]
		}
		if all && s.allows(auth.Describe, s.topicResource(name)) {
			asked = append(asked, kmsg.OffsetFetchRequestGroupTopic{Topic: name, Partitions: indexes})
		}
	}

	none := &offsets.Commit{Offset: -1, LeaderEpoch: -1}
	answered := map[*offsets.Commit]bool{}
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(asked))
	for i, t := range asked {
		topics[i].Topic = t.Topic
		denied := s.authorize(auth.Describe, s.topicResource(t.Topic))
		for _, index := range t.Partitions {
			at := group.Position{Topic: t.Topic, Index: index}
			c, code := commits[at], int16(0)
			switch {
			case denied != nil:
				c, code = none, errorCode(denied)
			case committed.Unstable[at]:
				c, code = none, kerr.UnstableOffsetCommit.Code
			case c == nil:
				c = none
			case answered[c]:
				continue
			}
			answered[c] = true
			topics[i].Partitions = append(topics[i].Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: index, Offset: int64(c.Offset), LeaderEpoch: int32(max(c.LeaderEpoch, noEpoch)), Metadata: &c.Metadata, ErrorCode: code,
			})
		}
	}
	return topics
}

// offsetDelete serves OffsetDelete, which has one version.
func (s *session) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetDeleteResponse)
	if resp.ErrorCode = errorCode(s.authorize(auth.Delete, s.groupResource(req.Group))); resp.ErrorCode != 0 {
		return resp
	}
	topics := s.topics(auth.Read)
	var partitions []group.Partition
	var codes []*int16 // of partitions
	for _, t := range req.Topics {
		answers := make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: answers})
		for j, p := range t.Partitions {
			answers[j].Partition = p.Partition
			topic, err := topics.withPartition(ctx, t.Topic, p.Partition)
			if answers[j].ErrorCode = groupErrorCode(err); err == nil {
				partitions = append(partitions, group.Partition{Topic: topic, Index: p.Partition})
				codes = append(codes, &answers[j].ErrorCode)
			}
		}
	}
	errs, err := s.server.groups.DeleteOffsets(ctx, s.groupNamed(req.Group), partitions)
	if err != nil {
		s.audit(kmsg.OffsetDelete, err, "group", req.Group)
		resp.ErrorCode, resp.Topics = groupErrorCode(err), nil
		return resp
	}
	for i, code := range codes {
		*code = groupErrorCode(errs[i])
		s.audit(kmsg.OffsetDelete, errs[i], "group", req.Group, "topic", partitions[i].Topic.Name.Name, "partition", partitions[i].Index)
	}
	return resp
}
