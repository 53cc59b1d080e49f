package kafkaproto

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/gatewaytest"
)

const testRetention = 500 * time.Millisecond

func startExpiring(t *testing.T, retention time.Duration) (*groupCluster, *groupNode) {
	c := &groupCluster{T: t, storage: gatewaytest.New(t), retention: retention}
	n := c.start(1)
	c.createTopic(n, "orders")
	return c, n
}

// outliveACommit waits until a commit that is made now has expired, with its group.
func (c *groupCluster) outliveACommit(n *groupNode) {
	c.Helper()
	made := time.Now()
	c.expectCode("commit", c.commit(n, commitRequest(9, "mayfly", "orders")), nil)
	c.until("a group expires", func() bool { return c.describe(n, 6, "mayfly").ErrorCode == kerr.GroupIDNotFound.Code })
	if lived := time.Since(made); lived < c.retention-time.Millisecond || c.committed(n, 7, "mayfly", "orders").Offset != -1 {
		c.Fatalf("the group went after %v, or left its commit", lived)
	}
}

func (c *groupCluster) expectKept(n *groupNode, name, topic string) {
	c.Helper()
	if got := c.committed(n, 7, name, topic).Offset; got != 42 {
		c.Fatalf("group %s has offset %d in %s", name, got, topic)
	}
}

func (c *groupCluster) untilExpired(n *groupNode, name, topic string) {
	c.Helper()
	c.until(name+"'s commit expires", func() bool { return c.committed(n, 7, name, topic).Offset == -1 })
}

func TestCommitsExpireUnlessTheirTopicIsConsumed(t *testing.T) {
	t.Parallel()
	c, n := startExpiring(t, testRetention)
	c.createTopic(n, "other")
	member := c.form(n, joinRequest(9, "classic", ""))
	beat := consumerJoin(1, "consumer", "a")
	c.expectCode("join", c.beat(n, beat).ErrorCode, nil)
	for _, topic := range []string{"orders", "other"} {
		req := commitRequest(9, "classic", topic)
		req.MemberID, req.Generation = member, 1
		c.expectCode("commit", c.commit(n, req), nil)
		req.Group, req.MemberID, req.Generation = "consumer", "a", 2
		c.expectCode("commit", c.commit(n, req), nil)
	}
	c.outliveACommit(n)
	for _, name := range []string{"classic", "consumer"} {
		c.untilExpired(n, name, "other")
		c.expectKept(n, name, "orders")
	}

	// The clock starts again when a group empties, and outlasts its coordinator.
	left := time.Now()
	beat.MemberEpoch = -1
	c.expectCode("leave", c.beat(n, beat).ErrorCode, nil)
	c.expectCode("leave", c.send(n, &kmsg.LeaveGroupRequest{Group: "classic", MemberID: member})().(*kmsg.LeaveGroupResponse).ErrorCode, nil)
	c.committed(n, 7, "classic", "orders") // waits until the leave is durable
	n.stop()
	n = c.start(1)
	c.until("one of the groups goes", func() bool { return len(c.listed(n)) < 2 })
	if lived := time.Since(left); lived < testRetention-time.Millisecond {
		t.Fatalf("an empty group went after %v", lived)
	}
	c.until("both go", func() bool { return len(c.listed(n)) == 0 })
}

func TestCommitsOwnRetentionTimeRules(t *testing.T) {
	t.Parallel()
	c, n := startExpiring(t, testRetention)
	for name, kept := range map[string]int64{"long": 1<<63 - 1, "default": -1} {
		req := commitRequest(4, name, "orders")
		req.RetentionTimeMillis = kept
		c.expectCode("commit", c.commit(n, req), nil)
	}
	c.outliveACommit(n)
	c.untilExpired(n, "default", "orders")
	c.expectKept(n, "long", "orders")
}

// With no expiry, a gateway stores just what a release without it did.
func TestWhatWasStoredWithoutExpiryGetsAFullRetention(t *testing.T) {
	t.Parallel()
	c, n := startExpiring(t, -1)
	c.expectCode("commit", c.commit(n, commitRequest(9, "commits", "orders")), nil)
	leave := &kmsg.LeaveGroupRequest{Group: "empty", MemberID: c.form(n, joinRequest(9, "empty", ""))}
	c.expectCode("leave", c.send(n, leave)().(*kmsg.LeaveGroupResponse).ErrorCode, nil)
	stored := time.Now()
	c.until("they are past the retention", func() bool { return time.Since(stored) > testRetention && len(c.listed(n)) == 2 })
	n.stop()

	upgraded := time.Now()
	c.retention = testRetention
	n = c.start(1)
	c.until("one of the groups goes", func() bool { return len(c.listed(n)) < 2 })
	if lived := time.Since(upgraded); lived < testRetention-time.Millisecond {
		t.Fatalf("a group went %v after the upgrade", lived)
	}
	c.until("both go", func() bool { return len(c.listed(n)) == 0 })
}

func TestCommitDoesNotExpireUnderAnOpenTransaction(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{config: Config{OffsetsRetention: testRetention}})
	s.createTopic("t", 1)
	x := s.transactor("x", true)
	exists := func(name string) bool {
		groups := call[*kmsg.ListGroupsResponse](x.testConn, &kmsg.ListGroupsRequest{}).Groups
		return slices.ContainsFunc(groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == name })
	}
	eventually(t, "an offset is staged over a commit that has yet to expire", func() bool {
		call[*kmsg.OffsetCommitResponse](x.testConn, commitRequest(9, "g", "t"))
		expectCode(t, "stage", x.stage(50, true), nil)
		return x.groupOffset(false).Offset == 42
	})
	for range 2 { // the second sweep is surely over in the slot of g
		call[*kmsg.OffsetCommitResponse](x.testConn, commitRequest(9, "mayfly", "t"))
		eventually(t, "a later commit expires", func() bool { return !exists("mayfly") })
	}
	if got := x.groupOffset(false).Offset; got != 42 {
		t.Fatalf("under the transaction, the group is at %d", got)
	}
	x.end(false)
	eventually(t, "the group expires", func() bool { return !exists("g") })
}
