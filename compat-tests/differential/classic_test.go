package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func join(group, member string, protocols ...string) *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{Group: group, MemberID: member, SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 30_000, ProtocolType: "test"}
	for _, name := range protocols {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte("for " + name)})
	}
	return req
}

func syncGroup(group, member string, generation int32, assignees ...string) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{Group: group, MemberID: member, Generation: generation}
	for i, to := range assignees {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: to, MemberAssignment: fmt.Append(nil, "share ", i)})
	}
	return req
}

func heartbeat(group, member string, generation int32) *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: group, MemberID: member, Generation: generation}
}

func leave(group, member string) *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: group, MemberID: member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member}}}
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups, IncludeAuthorizedOperations: true}
}

func deleteGroups(groups ...string) *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: groups}
}

// introduce gets a new member its id, at the versions that need one before it may join.
func (p *player) introduce(req *kmsg.JoinGroupRequest) *kmsg.JoinGroupRequest {
	if p.version(kmsg.JoinGroup) >= 4 {
		req.MemberID = p.ask("without an id", req).(*kmsg.JoinGroupResponse).MemberID
	}
	return req
}

func playClassicGroup(p *player) {
	t, g, none := p.create("t", 1), p.name("g"), p.name("missing")
	p.ask("short session", edited(join(g, "", "a"), func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 100 }))
	p.ask("no protocols", join(p.name("bare"), ""))
	p.ask("missing", join(none, "stranger", "a"))
	playAbsentGroup(p, none)
	p.prepare(deleteGroups(p.name("bare")))

	a := p.ask("first", p.introduce(join(g, "", "a", "b"))).(*kmsg.JoinGroupResponse).MemberID
	p.ask("before the assignment", describeGroups(g))
	p.ask("before the assignment", heartbeat(g, a, 1))
	p.ask("before the assignment", commit(g, a, 1, t, 0, 1))
	p.ask("wrong generation", syncGroup(g, a, 2, a))
	p.askFrom(5, "wrong protocol", edited(syncGroup(g, a, 1, a), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("z") }))
	p.ask("leader", syncGroup(g, a, 1, a))
	p.ask("again", syncGroup(g, a, 1))
	p.ask("stable", heartbeat(g, a, 1))
	p.ask("wrong generation", heartbeat(g, a, 2))
	p.ask("stranger", heartbeat(g, "stranger", 1))
	p.ask("stranger", join(g, "stranger", "a"))
	p.ask("no common protocol", join(g, "", "z"))
	p.ask("another type", edited(join(g, "", "a"), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "other" }))
	p.ask("member", commit(g, a, 1, t, 0, 1))
	p.ask("wrong generation", commit(g, a, 2, t, 0, 1))
	p.ask("stranger", commit(g, "stranger", 1, t, 0, 1))
	p.ask("no member", commit(g, "", -1, t, 0, 1))
	p.ask("in use", deleteGroups(g))
	p.ask("in use", deleteOffsets(g, t, 0))

	joined := p.park("second", p.introduce(join(g, "", "b")))
	p.await(func() bool { return p.prepare(heartbeat(g, a, 1)).(*kmsg.HeartbeatResponse).ErrorCode != 0 })
	p.ask("rebalancing", heartbeat(g, a, 1))
	p.ask("rebalancing", syncGroup(g, a, 1))
	p.ask("rebalancing", commit(g, a, 1, t, 0, 2))
	p.ask("first again", join(g, a, "a", "b"))
	b := joined().(*kmsg.JoinGroupResponse).MemberID
	synced := p.park("follower", syncGroup(g, b, 2))
	p.ask("leader of two", syncGroup(g, a, 2, a, b))
	synced()
	p.ask("follower again", join(g, b, "b"))
	p.ask("stable", describeGroups(g))
	p.ask("all", &kmsg.ListGroupsRequest{})
	p.askFrom(4, "by state", &kmsg.ListGroupsRequest{StatesFilter: []string{"stable"}})
	p.askFrom(4, "by another state", &kmsg.ListGroupsRequest{StatesFilter: []string{"Empty", "no such"}})
	p.askFrom(5, "by type", &kmsg.ListGroupsRequest{TypesFilter: []string{"CLASSIC"}})
	p.askFrom(5, "by another type", &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}})

	p.ask("stranger", leave(g, "stranger"))
	p.ask("leader", leave(g, a))
	p.ask("after the leader left", heartbeat(g, b, 2))
	p.ask("last", leave(g, b))
	p.ask("empty", describeGroups(g))
	p.ask("empty", deleteGroups(g))
	p.ask("deleted", fetchOffsets(g, t, 0))
	if p.version(kmsg.JoinGroup) >= 5 {
		playStaticMember(p, t)
	}
}

func playAbsentGroup(p *player, name string) {
	p.ask("missing", heartbeat(name, "stranger", 1))
	p.ask("missing", syncGroup(name, "stranger", 1))
	p.ask("missing", leave(name, "stranger"))
	p.ask("missing", describeGroups(name))
	p.ask("missing", deleteGroups(name))
}

// playUnnamedGroup has one round, as there is one such group.
func playUnnamedGroup(p *player) {
	t := p.create("t", 1)
	playAbsentGroup(p, "")
	p.ask("join", join("", "", "a"))
	p.ask("commit", commit("", "", -1, t, 0, 5))
	p.ask("committed", fetchOffsets("", t, 0))
	p.ask("committed", deleteOffsets("", t, 0))
	p.ask("committed", deleteGroups(""))
}

func playStaticMember(p *player, t topic) {
	p.narrow(kmsg.Heartbeat, 3, 99)
	p.narrow(kmsg.LeaveGroup, 3, 99)
	p.narrow(kmsg.OffsetCommit, 7, 99)
	g, instance := p.name("static"), new("instance")
	static := edited(join(g, "", "a"), func(r *kmsg.JoinGroupRequest) { r.InstanceID = instance })
	old := p.ask("static", static).(*kmsg.JoinGroupResponse).MemberID
	p.ask("static", syncGroup(g, old, 1, old))
	back := p.ask("static, restarted", static).(*kmsg.JoinGroupResponse).MemberID
	p.ask("static, restarted", syncGroup(g, back, 1))
	p.ask("fenced", edited(heartbeat(g, old, 1), func(r *kmsg.HeartbeatRequest) { r.InstanceID = instance }))
	p.ask("fenced", edited(commit(g, old, 1, t, 0, 1), func(r *kmsg.OffsetCommitRequest) { r.InstanceID = instance }))
	p.ask("static", describeGroups(g))
	p.ask("by instance", &kmsg.LeaveGroupRequest{Group: g, Members: []kmsg.LeaveGroupRequestMember{
		{MemberID: old, InstanceID: instance}, {InstanceID: new("no such")}, {InstanceID: instance},
	}})
}

func commit(group, member string, generation int32, t topic, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Group: group, MemberID: member, Generation: generation, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: -1}},
	}}}
}

// fetchOffsets asks for all if it is given no partition.
func fetchOffsets(group string, t topic, partitions ...int32) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if partitions != nil {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: partitions}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	}
	return req
}

func deleteOffsets(group string, t topic, partition int32) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: t.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}},
	}}}
}

func playOffsets(p *player) {
	t, none, g := p.create("t", 3), p.missing(), p.name("g")
	noted := func(partition int32, metadata string) kmsg.Request {
		return edited(commit(g, "", -1, t, partition, 7), func(r *kmsg.OffsetCommitRequest) {
			r.Topics[0].Partitions[0].Metadata, r.Topics[0].Partitions[0].LeaderEpoch = &metadata, p.firstEpoch
		})
	}
	p.ask("missing group", fetchOffsets(g, t, 0))
	p.ask("missing group", deleteOffsets(g, t, 0))
	p.ask("missing group, with a generation", commit(g, "stranger", 1, t, 0, 5))
	p.ask("plain", commit(g, "", -1, t, 0, 5))
	p.ask("with metadata", noted(1, "note"))
	p.ask("too much metadata", noted(2, strings.Repeat("m", 4097)))
	p.ask("missing topic", commit(g, "", -1, none, 0, 5))
	p.ask("missing partition", commit(g, "", -1, t, 9, 5))
	p.ask("empty group, with a generation", commit(g, "stranger", 1, t, 0, 5))
	p.ask("named", fetchOffsets(g, t, 0, 1, 2, 9))
	p.ask("missing topic", fetchOffsets(g, none, 0))
	p.askFrom(2, "all", fetchOffsets(g, t))
	p.askFrom(8, "two groups", edited(fetchOffsets(g, t), func(r *kmsg.OffsetFetchRequest) {
		r.Groups = append(r.Groups, kmsg.OffsetFetchRequestGroup{Group: p.name("missing"), MemberEpoch: -1})
	}))
	p.ask("only offsets", describeGroups(g))
	p.ask("only offsets", &kmsg.ListGroupsRequest{})
	p.ask("one", deleteOffsets(g, t, 0))
	p.ask("never committed", deleteOffsets(g, t, 2))
	p.ask("missing topic", deleteOffsets(g, none, 0))
	p.ask("one deleted", fetchOffsets(g, t, 0, 1))
	p.prepare(deleteTopics(t.name))
	p.settle()
	p.ask("topic made again", fetchOffsets(g, p.create("t", 3), 1))
}

func playRandomOffsets(p *player) {
	topics := []topic{p.create("a", 2), p.create("b", 2), p.missing()}
	for i := range 50 {
		name, g := fmt.Sprintf("%d.%d", p.round, i), p.name(fmt.Sprint("g", p.rand.IntN(2)))
		t, partition := topics[p.rand.IntN(21)/10], int32(p.rand.IntN(21)/10)
		switch p.rand.IntN(10) {
		case 0:
			p.ask(name, deleteGroups(g))
		case 1:
			p.ask(name, deleteOffsets(g, t, partition))
		case 2, 3:
			p.ask(name, fetchOffsets(g, t, partition))
		case 4:
			p.askFrom(2, name, fetchOffsets(g, t))
		default:
			p.ask(name, commit(g, "", -1, t, partition, p.rand.Int64N(100)-2))
		}
	}
}
