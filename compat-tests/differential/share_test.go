package differential

import (
	"encoding/base64"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The ways to acknowledge a record.
const (
	accept int8 = iota + 1
	release
	reject
	renew
)

// sharer is a member of a share group, with a session on one partition.
type sharer struct {
	*player
	topic          topic
	group, id      string
	epoch, session int32
}

func (p *player) sharer(group, short string, t topic) *sharer {
	id := base64.RawURLEncoding.EncodeToString([]byte((short + "................")[:16]))
	p.aliases[id] = short
	return &sharer{player: p, topic: t, group: group, id: id}
}

func (s *sharer) heartbeat(epoch int32) *kmsg.ShareGroupHeartbeatRequest {
	req := &kmsg.ShareGroupHeartbeatRequest{GroupID: s.group, MemberID: s.id, MemberEpoch: epoch}
	if epoch == 0 {
		req.SubscribedTopicNames = []string{s.topic.name}
	}
	return req
}

// join compares nothing: Kafka takes an epoch or two to set up a group's partitions in the background.
func (s *sharer) join() {
	s.await(func() bool {
		resp := s.prepare(s.heartbeat(s.epoch)).(*kmsg.ShareGroupHeartbeatResponse)
		s.epoch = resp.MemberEpoch
		return resp.Assignment != nil && len(resp.Assignment.TopicPartitions) > 0
	})
}

func (s *sharer) next() int32 {
	s.session++
	return s.session - 1
}

type ack = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch

func acks(first, last int64, types ...int8) ack {
	return ack{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}
}

func (s *sharer) fetch(epoch, waitMillis int32, with ...ack) *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		GroupID: &s.group, MemberID: &s.id, ShareSessionEpoch: epoch, MaxWaitMillis: waitMillis, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 100, BatchSize: 100,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.topic.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{AcknowledgementBatches: with}}}},
	}
}

func (s *sharer) acknowledge(epoch int32, with ...ack) *kmsg.ShareAcknowledgeRequest {
	var part kmsg.ShareAcknowledgeRequestTopicPartition
	for _, a := range with {
		part.AcknowledgementBatches = append(part.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(a))
	}
	return &kmsg.ShareAcknowledgeRequest{
		GroupID: &s.group, MemberID: &s.id, ShareSessionEpoch: epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.topic.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{part}}},
	}
}

func describeShareOffsets(group string, topics ...topic) kmsg.Request {
	g := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group}
	for _, t := range topics {
		g.Topics = append(g.Topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: t.name, Partitions: []int32{0}})
	}
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{g}}
}

func alterShareOffsets(group string, t topic, partition int32, offset int64) kmsg.Request {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{Partition: partition, StartOffset: offset}},
	}}}
}

func deleteShareOffsets(group string, t topic) kmsg.Request {
	return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: t.name}}}
}

func playShareGroup(p *player) {
	t, none := p.create("t", 1), p.missing()
	g := p.promptGroup("g", "share", "share.auto.offset.reset=earliest", "share.delivery.count.limit=2", "share.record.lock.duration.ms=40000")
	a, b := p.sharer(g, "a", t), p.sharer(g, "b", t)
	describe := &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{g}, IncludeAuthorizedOperations: true}
	p.ask("unnamed", p.sharer("", "a", t).heartbeat(0))
	p.ask("no subscription", edited(a.heartbeat(0), func(r *kmsg.ShareGroupHeartbeatRequest) { r.SubscribedTopicNames = nil }))
	p.ask("no member id", edited(a.heartbeat(0), func(r *kmsg.ShareGroupHeartbeatRequest) { r.MemberID = "" }))
	p.ask("missing group", a.heartbeat(1))
	p.ask("missing", describe)
	p.ask("missing group", describeShareOffsets(g))
	p.ask("missing group", deleteShareOffsets(g, t))
	p.prepare(commit(p.name("classic"), "", -1, t, 0, 0))
	p.ask("a classic group", p.sharer(p.name("classic"), "a", t).heartbeat(0))

	a.join()
	p.ask("settled", a.heartbeat(a.epoch))
	p.ask("later epoch", a.heartbeat(a.epoch+5))
	p.ask("stranger", b.heartbeat(1))
	p.ask("one member", describe)
	p.ask("one member", &kmsg.ListGroupsRequest{})
	p.ask("a share group", join(g, "", "a"))
	p.ask("a share group", commit(g, "", -1, t, 0, 0))
	p.ask("a share group", describeGroups(g))
	p.ask("in use", deleteGroups(g))
	p.ask("in use", alterShareOffsets(g, t, 0, 0))
	p.ask("in use", deleteShareOffsets(g, t))
	b.join()
	playSharing(p, a, b)

	p.ask("leave", a.heartbeat(-1))
	p.ask("leave", b.heartbeat(-1))
	p.ask("move", alterShareOffsets(g, t, 0, 2))
	p.ask("missing partition", alterShareOffsets(g, t, 9, 2))
	p.ask("missing topic", alterShareOffsets(g, none, 0, 2))
	p.ask("moved", describeShareOffsets(g, t, none))
	p.ask("all", describeShareOffsets(g))
	p.ask("missing topic", deleteShareOffsets(g, none))
	p.ask("topic", deleteShareOffsets(g, t))
	p.ask("deleted", describeShareOffsets(g))
	p.ask("empty", deleteGroups(g))
}

func playSharing(p *player, a, b *sharer) {
	const brief = 50
	write := func(times ...int64) { p.prepare(produce(a.topic, 0, p.batch(times...).bytes())) }
	write(1, 2, 3)
	write(4, 5)
	p.ask("no session", a.fetch(1, brief))
	p.ask("no session", a.acknowledge(1, acks(0, 0, accept)))
	p.ask("to open a session", a.acknowledge(0, acks(0, 0, accept)))
	p.ask("acknowledge while opening", a.fetch(0, brief, acks(0, 0, accept)))
	p.ask("first", a.fetch(a.next(), timeout))
	p.ask("all locked", b.fetch(b.next(), brief))
	p.ask("wrong epoch", a.fetch(5, brief))
	p.ask("wrong epoch", a.acknowledge(5, acks(0, 0, accept)))
	p.ask("another's", b.acknowledge(b.next(), acks(0, 0, accept)))
	p.ask("never delivered", a.acknowledge(a.next(), acks(7, 8, accept)))
	p.ask("backwards", a.acknowledge(a.next(), acks(2, 1, accept)))
	p.ask("overlapping", a.acknowledge(a.next(), acks(0, 2, accept), acks(1, 3, accept)))
	p.ask("unknown type", a.acknowledge(a.next(), acks(0, 0, 9)))
	p.ask("too few types", a.acknowledge(a.next(), acks(0, 2, accept, accept)))
	if p.version(kmsg.ShareAcknowledge) >= 2 {
		p.ask("renew", edited(a.acknowledge(a.next(), acks(0, 0, renew)), func(r *kmsg.ShareAcknowledgeRequest) { r.IsRenewAck = true }))
	}
	p.ask("each its own way", a.acknowledge(a.next(), acks(0, 2, accept, release, reject)))
	p.ask("rejected already", a.acknowledge(a.next(), acks(2, 2, accept)))
	p.ask("released", b.fetch(b.next(), timeout))
	p.ask("release at the limit", b.fetch(b.next(), brief, acks(1, 1, release)))
	p.ask("close", a.acknowledge(-1))
	p.ask("closed", a.fetch(a.next(), brief))
	p.ask("released by closing", b.fetch(b.next(), timeout))
	write(6)
	p.ask("accept and fetch", b.fetch(b.next(), timeout, acks(3, 4, accept)))
	p.ask("missing topic", edited(b.fetch(b.next(), brief), func(r *kmsg.ShareFetchRequest) { r.Topics[0].TopicID = p.missing().id }))
	p.ask("accept and close", b.acknowledge(-1, acks(5, 5, accept)))
}
