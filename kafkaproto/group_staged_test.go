package kafkaproto

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestStagedOffsetGoesWithItsGroupOrItsCommit(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 1)
	x := s.transactor("x", true)
	for what, remove := range map[string]func() int16{
		"DeleteGroups": func() int16 {
			return call[*kmsg.DeleteGroupsResponse](x.testConn, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode
		},
		"OffsetDelete": func() int16 {
			return call[*kmsg.OffsetDeleteResponse](x.testConn, &kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{{
				Topic: "t", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}},
			}}}).Topics[0].Partitions[0].ErrorCode
		},
	} {
		expectCode(t, "stage", x.stage(5, true), nil)
		expectCode(t, what, remove(), nil)
		expectCode(t, "a stable fetch after "+what, x.groupOffset(true).ErrorCode, nil)
		x.end(true)
		if got := x.groupOffset(true); got.Offset != -1 {
			t.Errorf("after %s, the transaction committed %+v", what, got)
		}
	}
}

func TestTransactionalCommitIsCheckedByTheConsumerGroup(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("t", 1)
	x := s.transactor("x", true)
	stage := func(member string, epoch int32) int16 {
		return call[*kmsg.TxnOffsetCommitResponse](x.testConn, &kmsg.TxnOffsetCommitRequest{
			Version: 5, TransactionalID: x.name, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: "g", MemberID: member, Generation: epoch,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}}}},
		}).Topics[0].Partitions[0].ErrorCode
	}
	expectCode(t, "with no group", stage("a", 2), kerr.IllegalGeneration)
	join := consumerJoin(1, "g", "a")
	join.SubscribedTopicNames = []string{"t"}
	expectCode(t, "join", call[*kmsg.ConsumerGroupHeartbeatResponse](x.testConn, join).ErrorCode, nil)
	expectCode(t, "a stale epoch", stage("a", 1), kerr.IllegalGeneration)
	expectCode(t, "a stranger", stage("b", 2), kerr.UnknownMemberID)
	expectCode(t, "the member", stage("a", 2), nil)
	expectCode(t, "no member", stage("", -1), nil)
}
