package kafkaproto

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/offsets"
	"sluice/kafkaproto/group"
	"sluice/metadata"
)

func consumerJoin(version int16, name, memberID string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: version, Group: name, MemberID: memberID, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{"orders"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

func (c *groupCluster) beat(n *groupNode, req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	return c.send(n, req)().(*kmsg.ConsumerGroupHeartbeatResponse)
}

func (c *groupCluster) describeConsumer(n *groupNode, name string) kmsg.ConsumerGroupDescribeResponseGroup {
	req := &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{name}}
	return c.send(n, req)().(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
}

func (c *groupCluster) listed(n *groupNode, types ...string) []kmsg.ListGroupsResponseGroup {
	return c.send(n, &kmsg.ListGroupsRequest{Version: 5, TypesFilter: types})().(*kmsg.ListGroupsResponse).Groups
}

func (c *groupCluster) configure(n *groupNode, name, config, value string) {
	key := metadata.GroupName(offsets.Group{Namespace: catalog.Default(), Name: name})
	c.must(n.gateway.Catalog().UpdateGroupSettings(c.Context(), key, func(values map[string]string) error {
		values[config] = value
		return nil
	}))
}

func TestConsumerGroupsLife(t *testing.T) {
	t.Parallel()
	c, n := startGroupCluster(t)
	c.expectCode("an operator's commit", c.commit(n, commitRequest(9, "g", "orders")), nil)
	c.expectCode("describing a classic group", c.describeConsumer(n, "g").ErrorCode, kerr.GroupIDNotFound)
	joined := c.beat(n, consumerJoin(0, "g", ""))
	c.expectCode("join", joined.ErrorCode, nil)
	if joined.MemberEpoch != 2 || joined.HeartbeatIntervalMillis != 5000 || len(joined.Assignment.Topics[0].Partitions) != 4 {
		t.Fatalf("joined %+v", joined)
	}

	n.stop()
	n = c.start(1)
	req := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: *joined.MemberID, MemberEpoch: 2, RebalanceTimeoutMillis: -1}
	if resp := c.beat(n, req); resp.ErrorCode != 0 || resp.MemberEpoch != 2 || resp.Assignment != nil {
		t.Fatalf("the new coordinator answered %+v", resp)
	}
	d := c.describeConsumer(n, "g")
	if m := d.Members[0]; d.State != "Stable" || d.AssignorName != "uniform" || m.MemberType != 1 || m.Assignment.TopicPartitions[0].Topic != "orders" {
		t.Fatalf("described %+v", d)
	}
	if got := c.listed(n, "Consumer"); len(got) != 1 || got[0].GroupType != "consumer" || len(c.listed(n, "classic")) != 0 {
		t.Fatalf("listed %+v", got)
	}
	c.expectCode("DescribeGroups", c.describe(n, 6, "g").ErrorCode, kerr.GroupIDNotFound)

	commit := commitRequest(9, "g", "orders")
	c.expectCode("an operator's commit", c.commit(n, commit), kerr.UnknownMemberID)
	commit.MemberID, commit.Generation = req.MemberID, 1
	c.expectCode("a stale commit", c.commit(n, commit), kerr.StaleMemberEpoch)
	commit.Generation = 2
	c.expectCode("a commit", c.commit(n, commit), nil)
	fetch := &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", MemberID: &req.MemberID, MemberEpoch: 1}}}
	c.expectCode("a stale fetch", c.send(n, fetch)().(*kmsg.OffsetFetchResponse).Groups[0].ErrorCode, kerr.StaleMemberEpoch)
	forget := &kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: "orders", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}},
	}}}
	c.expectCode("OffsetDelete", c.send(n, forget)().(*kmsg.OffsetDeleteResponse).Topics[0].Partitions[0].ErrorCode, kerr.GroupSubscribedToTopic)
	remove := func() int16 {
		return c.send(n, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}})().(*kmsg.DeleteGroupsResponse).Groups[0].ErrorCode
	}
	c.expectCode("deleting with a member", remove(), kerr.NonEmptyGroup)

	req.MemberEpoch = -1
	c.expectCode("leave", c.beat(n, req).ErrorCode, nil)
	if d := c.describeConsumer(n, "g"); d.State != "Empty" || d.Epoch != 3 || d.AssignmentEpoch != 3 {
		t.Fatalf("described %+v", d)
	}
	c.expectCode("deleting", remove(), nil)
	n.stop()
	n = c.start(1)
	c.expectCode("a heartbeat to no group", c.beat(n, req).ErrorCode, kerr.GroupIDNotFound)
}

func TestSilentConsumerExpiresByItsGroupsConfigAndLeavesTheNameFree(t *testing.T) {
	t.Parallel()
	c, n := startGroupCluster(t)
	c.configure(n, "g", group.ConfigConsumerSessionTimeout, "50")
	c.expectCode("join", c.beat(n, consumerJoin(1, "g", "a")).ErrorCode, nil)
	c.until("the group is empty", func() bool { return c.describeConsumer(n, "g").State == "Empty" })
	member := c.form(n, joinRequest(9, "g", ""))
	n.stop()
	n = c.start(1)
	c.expectCode("the classic member's heartbeat", c.heartbeat(n, "g", member), nil)
	c.expectCode("joining a group with opaque assignments", c.beat(n, consumerJoin(1, "g", "a")).ErrorCode, kerr.GroupIDNotFound)
}

func TestConsumerIsToldNothingThatIsNotDurable(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	s.createTopic("orders", 2)
	c := s.dial()
	expectCode(t, "a first commit", call[*kmsg.OffsetCommitResponse](c, commitRequest(9, "g", "orders")).Topics[0].Partitions[0].ErrorCode, nil)
	resume := s.stallDisk()
	join := consumerJoin(1, "g", "a")
	stalled := call[*kmsg.ConsumerGroupHeartbeatResponse](c, join)
	resume()
	expectCode(t, "a join that cannot be stored", stalled.ErrorCode, kerr.CoordinatorNotAvailable)
	if again := call[*kmsg.ConsumerGroupHeartbeatResponse](c, join); again.ErrorCode != 0 || len(again.Assignment.Topics[0].Partitions) != 2 {
		t.Fatalf("joined again: %+v", again)
	}
}

func TestOldCommitToAShareGroupIsToldThatItIsTheWrongKind(t *testing.T) {
	t.Parallel()
	c, n := startGroupCluster(t)
	join := &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: "g", MemberID: "a", SubscribedTopicNames: []string{"none"}}
	c.expectCode("join", c.send(n, join)().(*kmsg.ShareGroupHeartbeatResponse).ErrorCode, nil)
	commit := commitRequest(8, "g", "orders")
	for _, commit.Generation = range []int32{-1, 1} {
		c.expectCode("commit", c.commit(n, commit), kerr.GroupIDNotFound)
	}
}

func TestLiveGroupIsUpgradedAndDowngraded(t *testing.T) {
	t.Parallel()
	for name, balancer := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, n := startGroupCluster(t)
			c.configure(n, "g", group.ConfigConsumerHeartbeatInterval, "50")
			old := c.consumer(n, kgo.Balancers(balancer))
			c.untilEachOwns(4, old)
			c.round(n, "classic", old)

			upgraded := c.consumer(n, kgo.ServerSideBalancer())
			c.untilEachOwns(2, upgraded, old)
			c.until("the group is stable", func() bool { return c.describeConsumer(n, "g").State == "Stable" })
			c.round(n, "mixed", old, upgraded)

			upgraded.Close()
			c.untilEachOwns(4, old)
			c.round(n, "classic again", old)
			if d := c.describe(n, 6, "g"); d.State != "Stable" || len(d.Members) != 1 {
				t.Fatalf("described %+v", d)
			}
		})
	}
}
