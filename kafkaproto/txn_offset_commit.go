package kafkaproto

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/gateway/txn"
	"sluice/internal/id"
)

// txnOffsetCommit serves TxnOffsetCommit. Version 2 adds the leader epoch, 3 the
// member, 4 knows TRANSACTION_ABORTABLE, and 5 adds the group to the transaction itself.
func (s *session) txnOffsetCommit(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
	var commits []offsets.Commit
	var codes []*int16 // of commits
	topics, now := s.topics(auth.Read).unless(s.authorizeTxn(req.TransactionalID, req.Group)), time.Now()
	for _, t := range req.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, Partitions: answers})
		for i, p := range t.Partitions {
			commit := offsets.Commit{Offset: id.Offset(p.Offset), LeaderEpoch: id.Epoch(p.LeaderEpoch), Time: now}
			if p.Metadata != nil {
				commit.Metadata = *p.Metadata
			}
			topic, err := topics.withPartition(ctx, t.Topic, p.Partition)
			if err == nil {
				err = commit.Validate()
			}
			if answers[i].Partition, answers[i].ErrorCode = p.Partition, groupErrorCode(err); err == nil {
				commit.Log = id.Log{Topic: topic.ID, Partition: p.Partition}
				commits, codes = append(commits, commit), append(codes, &answers[i].ErrorCode)
			}
		}
	}
	if len(commits) > 0 {
		code := s.stageOffsets(ctx, req, commits)
		for _, each := range codes {
			*each = code
		}
	}
	return resp
}

func (s *session) stageOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest, commits []offsets.Commit) int16 {
	name := s.groupNamed(req.Group)
	join := func(ctx context.Context, admit func(id.Txn) error) error {
		return s.server.txns.Join(ctx, txn.Joining{
			Ref: s.txnRef(req.TransactionalID, req.ProducerID, req.ProducerEpoch), Participants: []txn.Participant{txn.Group(name)},
			Add: req.Version >= 5, Admit: func(_ int, txn id.Txn) error { return admit(txn) },
		})[0]
	}
	err := s.server.groups.Stage(ctx, name, memberOf(req.MemberID, req.InstanceID), req.Generation, commits, join)
	switch refusal := txnRefusal(err); {
	case errors.Is(err, txn.ErrNotEnlisted) && req.Version >= 4:
		return kerr.TransactionAbortable.Code
	case refusal != nil:
		return refusal.Code
	case errors.Is(err, table.ErrFull):
		return kerr.InvalidCommitOffsetSize.Code // retrying would hide it
	}
	return groupErrorCode(err)
}
