package kafkaproto

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/subscription"
	"sluice/kafkaproto/group"
)

func (r *shareRig) describe() kmsg.ShareGroupDescribeResponseGroup {
	return call[*kmsg.ShareGroupDescribeResponse](r.admin, &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{r.name}}).Groups[0]
}

func (r *shareRig) alter(partition int32, start int64) int16 {
	resp := call[*kmsg.AlterShareGroupOffsetsResponse](r.admin, &kmsg.AlterShareGroupOffsetsRequest{GroupID: r.name, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: r.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{Partition: partition, StartOffset: start}},
	}}})
	if resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	return resp.Topics[0].Partitions[0].ErrorCode
}

func (r *shareRig) deleteOffsets() int16 {
	resp := call[*kmsg.DeleteShareGroupOffsetsResponse](r.admin, &kmsg.DeleteShareGroupOffsetsRequest{
		GroupID: r.name, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: r.name}},
	})
	if resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	return resp.Topics[0].ErrorCode
}

func (r *shareRig) deleteGroup() int16 {
	return call[*kmsg.DeleteGroupsResponse](r.admin, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{r.name}}).Groups[0].ErrorCode
}

func (r *shareRig) expectNoShares() {
	r.t.Helper()
	for index := range r.topic.Partitions {
		p, err := r.gateway.Partition(r.t.Context(), r.topic, index)
		if err == nil {
			_, err = p.Subscriptions().Share(r.name)
		}
		if !errors.Is(err, subscription.ErrNotFound) {
			r.t.Errorf("the share of partition %d: %v", index, err)
		}
	}
}

func TestShareGroup(t *testing.T) {
	runShareCases(t, 2, map[string]func(*testing.T, *shareRig){
		"MembersAreAssignedListedAndFenced": func(t *testing.T, r *shareRig) {
			expectCode(t, "describing no group", r.describe().ErrorCode, kerr.GroupIDNotFound)
			a := r.member("a")
			expectCode(t, "joining with no topic", a.beat(), kerr.InvalidRequest)
			a, b := r.join("a"), r.join("b")
			lost := a.epoch
			a.beat()
			a.epoch, a.assigned = lost, nil
			expectCode(t, "a heartbeat after a lost reply", a.beat(), nil)
			if all := slices.Sorted(slices.Values(append(a.assigned, b.assigned...))); !slices.Equal(all, []int32{0, 1}) {
				t.Errorf("the members have %v and %v", a.assigned, b.assigned)
			}
			d := r.describe()
			if d.GroupState != "Stable" || d.Assignor != "simple" || d.GroupEpoch != a.epoch || len(d.Members) != 2 ||
				d.Members[1].ClientID != "test" || d.Members[1].Assignment.TopicPartitions[0].Topic != r.name {
				t.Errorf("described as %+v", d)
			}
			listed := call[*kmsg.ListGroupsResponse](r.admin, &kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{"Share"}}).Groups
			if !slices.ContainsFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == r.name && g.ProtocolType == "share" }) {
				t.Errorf("listed %+v", listed)
			}
			b.epoch++
			expectCode(t, "a heartbeat from the future", b.beat(), kerr.FencedMemberEpoch)
			b.leave()
			b.epoch = a.epoch
			expectCode(t, "a heartbeat after leaving", b.beat(), kerr.UnknownMemberID)
			if a.beat(); len(a.assigned) != 2 {
				t.Errorf("the last member has %v", a.assigned)
			}
		},
		"SilentMemberExpires": func(t *testing.T, r *shareRig) {
			a := r.join("a")
			r.configure(group.ConfigShareSessionTimeout, "30")
			r.configure(group.ConfigShareHeartbeatInterval, "10")
			resp := call[*kmsg.ShareGroupHeartbeatResponse](a.testConn, &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: r.name, MemberID: "a", MemberEpoch: a.epoch})
			if resp.HeartbeatIntervalMillis != 10 || resp.Assignment != nil {
				t.Errorf("told %+v", resp)
			}
			eventually(t, "the group is empty", func() bool { return r.describe().GroupState == "Empty" })
		},
		"NewPartitionIsReadFromItsStart": func(t *testing.T, r *shareRig) {
			r.configure(group.ConfigShareOffsetReset, "latest")
			a := r.join("a")
			if _, err := r.gateway.Catalog().Update(t.Context(), r.topic.Name, func(grown *catalog.Topic) error { grown.Partitions = 3; return nil }); err != nil {
				t.Fatal(err)
			}
			r.admin.produce(r.name, 2, batchOf(1))
			eventually(t, "the member has it", func() bool { return a.beat() == 0 && len(a.assigned) == 3 })
			r.stands("0:-1-1 1:-1-1 2:0+1")
		},
		"TopicMadeAgainStartsAfresh": func(t *testing.T, r *shareRig) {
			r.fill(2)
			a := r.join("a")
			a.gets(9, "0-1#1")
			a.acks(nil, 0, 1, ackAccept)
			if _, err := r.gateway.Catalog().Delete(t.Context(), r.topic.Name); err != nil {
				t.Fatal(err)
			}
			if a.beat(); a.assigned != nil {
				t.Errorf("the member keeps %v", a.assigned)
			}
			r.topic, a.session = r.createTopic(r.name, 1), openingEpoch
			r.fill(1)
			eventually(t, "the member has it", func() bool { return a.beat() == 0 && len(a.assigned) == 1 })
			a.gets(9, "0-0#1")
		},
		"OffsetsAreChangedOnlyWhileItIsEmpty": func(t *testing.T, r *shareRig) {
			r.fill(5)
			expectCode(t, "deleting the offsets of no group", r.deleteOffsets(), kerr.GroupIDNotFound)
			expectCode(t, "altering", r.alter(0, 3), nil)
			expectCode(t, "altering no partition", r.alter(2, 3), kerr.UnknownTopicOrPartition)
			r.stands("0:3+2")
			a := r.join("a")
			a.gets(9, "3-4#1")
			a.acks(nil, 3, 4, ackRelease, ackAccept)
			for what, code := range map[string]int16{"altering": r.alter(0, 0), "deleting offsets": r.deleteOffsets(), "deleting": r.deleteGroup()} {
				expectCode(t, what, code, kerr.NonEmptyGroup)
			}
			a.leave()
			expectCode(t, "altering", r.alter(0, 2), nil)
			r.join("b").gets(9, "2-4#1")
			r.member("b").leave()
			expectCode(t, "deleting offsets", r.deleteOffsets(), nil)
			expectCode(t, "deleting them again", r.deleteOffsets(), kerr.UnknownTopicOrPartition)
			r.stands("")
			r.expectNoShares()
		},
		"DeletionTakesItsStateFromEveryPartition": func(t *testing.T, r *shareRig) {
			r.fill(2)
			a := r.join("a")
			a.gets(9, "0-1#1")
			a.acks(nil, 0, 1, ackAccept)
			a.leave()
			expectCode(t, "deleting", r.deleteGroup(), nil)
			expectCode(t, "describing", r.describe().ErrorCode, kerr.GroupIDNotFound)
			r.expectNoShares()
			r.join("a").gets(9, "0-1#1")
		},
		"NameIsNotSharedWithAnotherKind": func(t *testing.T, r *shareRig) {
			commit := func(name string) int16 {
				return call[*kmsg.OffsetCommitResponse](r.admin, &kmsg.OffsetCommitRequest{Version: 9, Group: name, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
					Topic: r.topic.Name.Name, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1),
				}}}).Topics[0].Partitions[0].ErrorCode
			}
			r.join("a")
			expectCode(t, "committing to a share group", commit(r.name), kerr.GroupIDNotFound)
			r.name += "-classic"
			expectCode(t, "committing", commit(r.name), nil)
			expectCode(t, "joining a classic group", r.member("a").beat("t"), kerr.GroupIDNotFound)
			r.name = strings.Repeat("n", subscription.MaxNameBytes+1)
			expectCode(t, "joining under a long name", r.member("a").beat("t"), kerr.InvalidGroupID)
		},
	})
}
