package group

import (
	"slices"
	"time"

	"sluice/internal/id"
)

// The states of a consumer group, beside Empty and Stable.
const (
	Assigning   State = "Assigning"   // the next heartbeat makes a new target
	Reconciling State = "Reconciling" // members are on their way to the target
)

// The member epochs that have a meaning of their own.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	awayEpoch  = -2 // a static member has stopped, and keeps its place
)

// consumer is one group under the consumer protocol of KIP-848.
type consumer struct {
	epoch       int32 // rises when members or their topics change
	targetEpoch int32 // the epoch that the members' targets are for
	emptied     time.Time

	members   map[string]*consumerMember
	instances map[string]*consumerMember
	interests map[string]*interest
	holders   map[id.Log]*consumerMember

	// These keep a heartbeat that changes nothing from visiting every member.
	state        State     // empty when it must be worked out again
	next         time.Time // no member's deadline is earlier
	topicVersion uint64    // every interest is resolved in it; zero if one is not
	resolvedAt   time.Time
	targetedAt   time.Time
	classics     int // members of the classic protocol
	profileBytes int // of the members and their interests

	changed map[string]bool // the names of the parts to store
	replies []reply         // to what the classic group before it had parked
}

type consumerMember struct {
	// Only a member of the classic protocol has Protocols and a SessionTimeout.
	Profile
	rack     string
	assignor string
	interest *interest

	epoch    int32
	previous int32    // its epoch if it missed the reply that gave it this one
	target   []id.Log // in order
	held     map[id.Log]holding
	revoking int // how many of held

	expires time.Time
	// owes is when it must have revoked, or if it is classic have joined or
	// synced. Zero is never.
	owes time.Time
}

// holding is a partition that nobody else may be given.
type holding struct {
	since    int32 // the member's epoch when it got it
	revoking bool
}

func newConsumer() *consumer {
	return &consumer{
		epoch:       1, // as in Kafka, where the first member is given 2
		targetEpoch: 1,
		members:     map[string]*consumerMember{},
		instances:   map[string]*consumerMember{},
		interests:   map[string]*interest{},
		holders:     map[id.Log]*consumerMember{},
		changed:     map[string]bool{},
	}
}

func (m *consumerMember) isClassic() bool { return len(m.Protocols) > 0 }

func (m *consumerMember) bytes() int { return m.Profile.bytes() + len(m.rack) + len(m.assignor) }

// assigned is what the member may consume, in order.
func (m *consumerMember) assigned() []id.Log {
	logs := make([]id.Log, 0, len(m.held))
	for log, h := range m.held {
		if !h.revoking {
			logs = append(logs, log)
		}
	}
	slices.SortFunc(logs, compareLogs)
	return logs
}

func (g *consumer) reconciled(m *consumerMember) bool {
	return m.epoch == g.targetEpoch && m.revoking == 0 && len(m.held) == len(m.target)
}

func (g *consumer) summary() Summary {
	if g.state == "" {
		g.state = g.workOutState()
	}
	return Summary{Type: Consumer, State: g.state, ProtocolType: consumerProtocolType}
}

func (g *consumer) workOutState() State {
	switch {
	case len(g.members) == 0:
		return Empty
	case g.epoch > g.targetEpoch:
		return Assigning
	}
	for _, m := range g.members {
		if !g.reconciled(m) {
			return Reconciling
		}
	}
	return Stable
}

func (g *consumer) unused() bool { return false } // it is made for a member that joins

func (g *consumer) size() int { return g.profileBytes + holdingBytes*len(g.holders) }

// touch marks a part as changed.
func (g *consumer) touch(part string) { g.changed[part], g.state = true, "" }

func (g *consumer) raiseEpoch() {
	g.epoch++
	g.touch(headPart)
}

// add enters a member, with all that it holds.
func (g *consumer) add(m *consumerMember) {
	g.list(m)
	for log := range m.held {
		g.holders[log] = m
	}
	g.touch(progressPart + m.MemberID)
}

// remove takes a member out, and frees all that it holds.
func (g *consumer) remove(now time.Time, m *consumerMember) {
	g.unlist(m)
	for log := range m.held {
		delete(g.holders, log)
	}
	g.touch(progressPart + m.MemberID)
	g.emptied = now
	if g.raiseEpoch(); len(g.members) == 0 {
		g.targetEpoch = g.epoch // there is nothing to assign
	}
}

// list and unlist keep what follows from the members' profiles. A profile
// changes only between the two.
func (g *consumer) list(m *consumerMember) {
	if shared := g.interests[m.interest.key]; shared != nil {
		m.interest = shared
	} else {
		g.interests[m.interest.key], g.topicVersion = m.interest, 0
		g.profileBytes += m.interest.bytes()
	}
	m.interest.members++
	g.members[m.MemberID] = m
	if m.InstanceID != "" {
		g.instances[m.InstanceID] = m
	}
	if m.isClassic() {
		g.classics++
	}
	g.profileBytes += m.bytes()
	g.touch(profilePart + m.MemberID)
}

func (g *consumer) unlist(m *consumerMember) {
	if m.interest.members--; m.interest.members == 0 {
		delete(g.interests, m.interest.key)
		g.profileBytes -= m.interest.bytes()
	}
	delete(g.members, m.MemberID)
	delete(g.instances, m.InstanceID)
	if m.isClassic() {
		g.classics--
	}
	g.profileBytes -= m.bytes()
	g.touch(profilePart + m.MemberID)
}

// find returns the member that a request is from.
func (g *consumer) find(who Identity) (*consumerMember, error) {
	m := g.members[who.MemberID]
	if who.InstanceID != "" {
		m = g.instances[who.InstanceID]
	}
	switch {
	case m == nil:
		return nil, ErrUnknownMember
	case m.MemberID != who.MemberID:
		return nil, ErrFenced
	default:
		return m, nil
	}
}

// heard renews a session. A classic member has a timeout of its own.
func (g *consumer) heard(now time.Time, m *consumerMember, timeout time.Duration) {
	if m.isClassic() {
		timeout = m.SessionTimeout
	}
	m.expires = now.Add(timeout)
	g.wakeBy(m.expires)
}

// await starts the member's rebalance timeout.
func (g *consumer) await(now time.Time, m *consumerMember) {
	m.owes = now.Add(m.RebalanceTimeout)
	g.wakeBy(m.owes)
}

func (g *consumer) wakeBy(t time.Time) {
	if !t.IsZero() && (g.next.IsZero() || t.Before(g.next)) {
		g.next = t
	}
}

func (g *consumer) deadline() time.Time {
	if len(g.members) == 0 {
		return time.Time{}
	}
	return g.next
}

// expire drops the members that have fallen silent, or that heartbeat but do
// not give up their partitions in time.
func (g *consumer) expire(now time.Time) {
	g.next = time.Time{}
	for _, m := range g.members {
		if !m.expires.After(now) || (!m.owes.IsZero() && !m.owes.After(now)) {
			g.remove(now, m)
		} else {
			g.wakeBy(m.expires)
			g.wakeBy(m.owes)
		}
	}
}
