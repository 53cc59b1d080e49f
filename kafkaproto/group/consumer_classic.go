package group

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/id"
)

// These steps serve the members of a consumer group that speak the classic
// protocol. A member's generation is its epoch, the coordinator is the leader,
// and nobody waits for anybody else to join.

// classicClaim is what a classic consumer's metadata says.
type classicClaim struct {
	version int16
	topics  []string
	owned   []id.Log // never nil: an eager consumer owns nothing when it joins
	rack    string
}

// lastClassicVersion is the newest layout of a consumer's metadata and assignment.
const lastClassicVersion = 3

func readClaim(metadata []byte, topics topicView) (classicClaim, bool) {
	r := &kbin.Reader{Src: metadata}
	claim := classicClaim{version: min(r.Int16(), lastClassicVersion), owned: []id.Log{}}
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		claim.topics = append(claim.topics, r.String())
	}
	r.NullableBytes()
	if !r.Ok() || claim.version < 0 {
		return classicClaim{}, false
	}
	// Some clients name a version and leave out what it added.
	if claim.version >= 1 && len(r.Src) > 0 {
		claim.owned = readClassicLogs(r, topics)
	}
	if claim.version >= 3 && len(r.Src) > 0 {
		r.Int32()
		if rack := r.NullableString(); rack != nil {
			claim.rack = *rack
		}
	}
	return claim, r.Ok()
}

// readClassicLogs leaves out the partitions that do not exist.
func readClassicLogs(r *kbin.Reader, topics topicView) []id.Log {
	logs := []id.Log{}
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		t := topics.named(r.String())
		for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
			if p := r.Int32(); t != nil && p >= 0 && p < t.Partitions {
				logs = append(logs, id.Log{Topic: t.ID, Partition: p})
			}
		}
	}
	return logs
}

// classicAssignment is what the member may consume, as a leader would write it.
func (m *consumerMember) classicAssignment(topics topicView) []byte {
	claim, _ := readClaim(m.Protocols[0].Metadata, topics)
	assignment := kmsg.ConsumerMemberAssignment{Version: claim.version}
	for _, t := range byTopic(m.assigned(), topics) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Name, Partitions: t.Partitions})
	}
	return assignment.AppendTo(nil)
}

// classicJoin takes a valid request. The member gets freshID if it has no id.
func (g *consumer) classicJoin(now time.Time, req Join, freshID string, world surroundings) (Joined, error) {
	known := req.MemberID != ""
	if req.ProtocolType != consumerProtocolType || !g.shares(req.Protocols) {
		return Joined{}, ErrInconsistentProtocol
	}
	claim, ok := readClaim(req.Protocols[0].Metadata, world.topics)
	m, err := g.members[req.MemberID], error(nil)
	switch {
	case !ok:
		err = fmt.Errorf("%w: its subscription is malformed", ErrInconsistentProtocol)
	case len(req.MemberID) > maxName:
		err = ErrUnknownMember
	case !known && req.RequireID && req.InstanceID == "":
		return Joined{MemberID: freshID}, ErrMemberIDRequired
	case !known:
		m, req.MemberID = g.instances[req.InstanceID], freshID
	case req.InstanceID != "":
		m, err = g.find(req.Identity)
	case m != nil:
		req.InstanceID = m.InstanceID
	}
	if err != nil {
		return Joined{}, err
	}
	next := &consumerMember{Profile: req.Profile, rack: claim.rack, interest: newInterest(claim.topics, pattern{})}
	if m, err = g.enrol(now, m, next, world.room); err != nil {
		return Joined{}, err
	}
	owned := setOf(claim.owned)
	if !known {
		owned = logSet{} // whatever its former process owned
	}
	g.retarget(now, world.topics)
	g.reconcile(now, m, m.epoch, owned)
	g.heard(now, m, 0)
	g.await(now, m)
	return Joined{MemberID: m.MemberID, Generation: m.epoch, ProtocolType: consumerProtocolType, Protocol: m.Protocols[0].Name}, nil
}

// shares reports whether every classic member supports one same protocol of
// those offered, so that the group can become a classic one again.
func (g *consumer) shares(offered []Protocol) bool {
	return slices.ContainsFunc(offered, func(p Protocol) bool {
		for _, m := range g.members {
			if _, supported := m.metadata(p.Name); m.isClassic() && !supported {
				return false
			}
		}
		return true
	})
}

func (g *consumer) findClassic(who Identity, generation int32) (*consumerMember, error) {
	m, err := g.find(who)
	switch {
	case err != nil:
		return nil, err
	case !m.isClassic():
		return nil, ErrUnknownMember
	case generation != m.epoch:
		return nil, ErrIllegalGeneration
	default:
		return m, nil
	}
}

func (g *consumer) classicSync(now time.Time, req Sync, topics topicView) (Synced, error) {
	m, err := g.findClassic(req.Identity, req.Generation)
	switch {
	case err != nil:
		return Synced{}, err
	case differs(req.ProtocolType, consumerProtocolType) || differs(req.Protocol, m.Protocols[0].Name):
		return Synced{}, ErrInconsistentProtocol
	}
	g.heard(now, m, 0)
	if m.epoch < g.epoch && m.revoking == 0 {
		return Synced{}, g.recall(now, m)
	}
	if m.revoking == 0 {
		m.owes = time.Time{}
	}
	return Synced{ProtocolType: consumerProtocolType, Protocol: m.Protocols[0].Name, Assignment: m.classicAssignment(topics)}, nil
}

func (g *consumer) classicHeartbeat(now time.Time, who Identity, generation int32, topics topicView) error {
	m, err := g.findClassic(who, generation)
	if err != nil {
		return err
	}
	g.heard(now, m, 0)
	g.retarget(now, topics)
	// Joining stops an eager consumer, so it is called once, when all are free.
	taken := func(log id.Log) bool { return g.holders[log] != nil && g.holders[log] != m }
	if m.epoch < g.epoch || m.revoking > 0 || (!g.reconciled(m) && !slices.ContainsFunc(m.target, taken)) {
		return g.recall(now, m)
	}
	return nil
}

// recall asks a classic member to join again, within its rebalance timeout.
func (g *consumer) recall(now time.Time, m *consumerMember) error {
	if m.owes.IsZero() {
		g.await(now, m)
	}
	return ErrRebalancing
}

// leave removes members of either protocol, and returns the outcome for each. An
// operator names a static member by its instance id alone.
func (g *consumer) leave(now time.Time, leavers []Identity) []error {
	errs := make([]error, len(leavers))
	for i, who := range leavers {
		if m := g.instances[who.InstanceID]; m != nil && who.MemberID == "" {
			who.MemberID = m.MemberID
		}
		var m *consumerMember
		if m, errs[i] = g.find(who); m != nil {
			g.remove(now, m)
		}
	}
	return errs
}
