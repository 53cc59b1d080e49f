package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumer is a member of a group of KIP-848.
type consumer struct {
	*player
	group, id string
	epoch     int32
	owned     []kmsg.ConsumerGroupHeartbeatRequestTopic
}

type consumerBeat = kmsg.ConsumerGroupHeartbeatRequest

// request subscribes if the member is joining.
func (c *consumer) request(topics ...string) *consumerBeat {
	req := &consumerBeat{Group: c.group, MemberID: c.id, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1, SubscribedTopicNames: topics, Topics: c.owned}
	if c.epoch == 0 {
		req.RebalanceTimeoutMillis, req.Topics, req.ServerAssignor = 30_000, []kmsg.ConsumerGroupHeartbeatRequestTopic{}, new("range")
	}
	return req
}

// beat takes on what the reply says, which the next heartbeat reports.
func (c *consumer) beat(name string, req *consumerBeat) {
	resp := c.ask(name, req).(*kmsg.ConsumerGroupHeartbeatResponse)
	if resp.ErrorCode != 0 {
		return
	}
	if c.epoch = resp.MemberEpoch; resp.Assignment != nil {
		c.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
}

// promptGroup names a group whose assignments Kafka does not put off.
func (p *player) promptGroup(short, kind string, configs ...string) string {
	p.prepare(alterIncrementally(groupResource, p.name(short), append(configs, kind+".assignment.interval.ms=0", kind+".assignor.offload.enable=false")...))
	p.settle()
	return p.name(short)
}

func describeConsumers(groups ...string) kmsg.Request {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups, IncludeAuthorizedOperations: true}
}

func playConsumerGroup(p *player) {
	p.narrow(kmsg.OffsetCommit, 9, 99)
	p.narrow(kmsg.OffsetFetch, 9, 99)
	t, g := p.create("t", 4), p.promptGroup("g", "consumer", "consumer.heartbeat.interval.ms=6000")
	a, b := &consumer{player: p, group: g, id: p.name("a")}, &consumer{player: p, group: g, id: p.name("b")}
	invalid := func(name string, edit func(*consumerBeat)) { p.ask(name, edited(a.request(t.name), edit)) }
	invalid("unnamed", func(r *consumerBeat) { r.Group = "" })
	invalid("no rebalance timeout", func(r *consumerBeat) { r.RebalanceTimeoutMillis = -1 })
	invalid("no subscription", func(r *consumerBeat) { r.SubscribedTopicNames = nil })
	invalid("null partitions", func(r *consumerBeat) { r.Topics = nil })
	invalid("unknown assignor", func(r *consumerBeat) { r.ServerAssignor = new("no such") })
	invalid("empty instance", func(r *consumerBeat) { r.InstanceID = new("") })
	invalid("bad epoch", func(r *consumerBeat) { r.MemberEpoch = -3 })
	invalid("missing group", func(r *consumerBeat) { r.MemberEpoch = 1 })
	invalid("leave a missing group", func(r *consumerBeat) { r.MemberEpoch = -1 })
	p.ask("missing", describeConsumers(g))

	a.beat("join", a.request(t.name))
	a.beat("acknowledge", a.request())
	p.ask("one member", describeConsumers(g))
	p.ask("as a classic group", describeGroups(g))
	p.ask("one member", &kmsg.ListGroupsRequest{})
	p.ask("stranger", edited(a.request(), func(r *consumerBeat) { r.MemberID = p.name("stranger") }))
	p.ask("later epoch", edited(a.request(), func(r *consumerBeat) { r.MemberEpoch += 5 }))
	offsetsAs := func(id string, epoch int32) kmsg.Request {
		return edited(fetchOffsets(g, t, 0), func(r *kmsg.OffsetFetchRequest) { r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &id, epoch })
	}
	p.ask("member", commit(g, a.id, a.epoch, t, 0, 1))
	p.ask("later epoch", commit(g, a.id, a.epoch+1, t, 0, 1))
	p.ask("stranger", commit(g, p.name("stranger"), a.epoch, t, 0, 1))
	p.ask("no member", commit(g, "", -1, t, 0, 1))
	p.ask("member", offsetsAs(a.id, a.epoch))
	p.ask("later epoch", offsetsAs(a.id, a.epoch+1))
	p.ask("stranger", offsetsAs(p.name("stranger"), a.epoch))
	p.ask("subscribed", deleteOffsets(g, t, 0))
	p.ask("in use", deleteGroups(g))
	p.ask("another protocol", join(g, "", "a"))

	b.beat("second joins", b.request(t.name))
	a.beat("told to revoke", a.request())
	p.ask("reconciling", &kmsg.ListGroupsRequest{})
	b.beat("not yet revoked", b.request())
	before := a.epoch
	a.beat("revoked", a.request())
	b.beat("handed over", b.request())
	p.ask("previous epoch", edited(a.request(), func(r *consumerBeat) { r.MemberEpoch = before }))
	p.ask("two members", describeConsumers(g))
	p.ask("leave", edited(a.request(), func(r *consumerBeat) { r.MemberEpoch = -1 }))
	b.beat("takes all", b.request())
	p.prepare(createPartitions(t.name, 5))
	p.settle()
	b.beat("topic has grown", b.request())
	b.beat("unsubscribe", edited(b.request(), func(r *consumerBeat) { r.SubscribedTopicNames = []string{} }))
	b.beat("owns nothing", b.request())
	p.ask("last leaves", edited(b.request(), func(r *consumerBeat) { r.MemberEpoch = -1 }))
	p.ask("empty", describeConsumers(g))
	p.ask("empty", deleteGroups(g))
	playStaticConsumer(p, t)
	playUpgrade(p, t)
}

func playStaticConsumer(p *player, t topic) {
	g := p.promptGroup("static", "consumer")
	a, b := &consumer{player: p, group: g, id: p.name("a")}, &consumer{player: p, group: g, id: p.name("b")}
	static := func(r *consumerBeat) { r.InstanceID = new("instance") }
	a.beat("static", edited(a.request(t.name), static))
	b.beat("instance in use", edited(b.request(t.name), static))
	a.epoch = -2
	a.beat("static leaves for a while", edited(a.request(), static))
	p.ask("static is away", describeConsumers(g))
	b.beat("static is back", edited(b.request(t.name), static))
	a.epoch = b.epoch
	a.beat("static is fenced", edited(a.request(), static))
	p.askFrom(1, "bad pattern", edited(b.request(), func(r *consumerBeat) { r.SubscribedTopicRegex = new("(") }))
}

// playUpgrade has a member of the new protocol join a classic group.
func playUpgrade(p *player, t topic) {
	p.narrow(kmsg.JoinGroup, 5, 99)
	g := p.promptGroup("upgraded", "consumer")
	classic := join(g, "", "range")
	classic.ProtocolType, classic.Protocols[0].Metadata = "consumer", (&kmsg.ConsumerMemberMetadata{Topics: []string{t.name}}).AppendTo(nil)
	classic.MemberID = p.prepare(classic).(*kmsg.JoinGroupResponse).MemberID
	p.prepare(classic)
	p.prepare(edited(syncGroup(g, classic.MemberID, 1, classic.MemberID), func(r *kmsg.SyncGroupRequest) {
		all := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: t.name, Partitions: []int32{0, 1, 2, 3, 4}}}}
		r.GroupAssignment[0].MemberAssignment = all.AppendTo(nil)
	}))
	p.ask("classic", describeConsumers(g))
	a := &consumer{player: p, group: g, id: p.name("a")}
	a.beat("upgrade", a.request(t.name))
	p.ask("upgraded", heartbeat(g, classic.MemberID, 1))
	p.ask("upgraded", commit(g, classic.MemberID, 1, t, 0, 1))
	p.ask("upgraded", leave(g, classic.MemberID))
	a.beat("alone", a.request())
	p.ask("upgraded", describeConsumers(g))
}
