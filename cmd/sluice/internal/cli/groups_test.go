package cli

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func testConsumerProtocolGroup(t *testing.T, n *run) {
	n.client(t, "a\nb\n", "produce modern").succeeds()
	member, err := kgo.NewClient(kgo.SeedBrokers(n.printed("Kafka")), kgo.ServerSideBalancer(),
		kgo.ConsumerGroup("modern"), kgo.ConsumeTopics("modern"), kgo.DisableAutoCommit())
	if err != nil {
		t.Fatal(err)
	}
	defer member.Close()
	first := member.PollRecords(t.Context(), 1).Records()
	id, _ := member.GroupMetadata()
	n.client(t, "", "groups list").prints("modern Stable 1 consumer")
	n.client(t, "", "groups describe modern").prints("Type consumer", "modern 0 - 2 2 "+id)
	if err := member.CommitRecords(t.Context(), first...); err != nil {
		t.Fatal(err)
	}
	n.client(t, "", "groups reset modern -t modern --to earliest").fails("stop its consumers")
	member.Close()
	n.client(t, "", "groups describe modern").prints("State Empty", "modern 0 1 2 1 -")
	n.client(t, "", "groups delete modern").succeeds()

	join := kmsg.NewPtrShareGroupHeartbeatRequest()
	join.GroupID, join.MemberID, join.SubscribedTopicNames = "queue", "m", []string{"modern"}
	plain, err := kgo.NewClient(kgo.SeedBrokers(n.printed("Kafka")))
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	if resp, err := join.RequestWith(t.Context(), plain); err != nil || resp.ErrorCode != 0 {
		t.Fatal(resp, err)
	}
	n.client(t, "", "groups describe queue").fails("is a share group")
	n.client(t, "", "groups reset queue -t modern --to earliest").fails("is a share group")
}
