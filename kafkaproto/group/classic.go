package group

import (
	"slices"
	"time"
)

// State is a group's state, by Kafka's name for it.
type State string

// The states of a classic group.
const (
	Empty      State = "Empty"
	Preparing  State = "PreparingRebalance"  // waits for the members to join
	Completing State = "CompletingRebalance" // waits for the leader's assignment
	Stable     State = "Stable"
)

// Identity is who a request says that it is from. InstanceID is empty unless
// the member is static.
type Identity struct {
	MemberID   string
	InstanceID string
}

// ticket names a request that may be parked. Zero is none.
type ticket uint64

// revision counts the records that a machine has asked to store. Zero is none.
type revision uint64

// reply answers a join or a sync.
type reply struct {
	ticket ticket
	joined Joined
	synced Synced
	err    error
}

// classic is one group under the classic protocol. It reads no clock, does no
// I/O, and is not safe for concurrent use.
type classic struct {
	state        State
	generation   int32
	protocolType string // empty if the group has only ever held commits
	protocol     string
	leader       string
	emptied      time.Time // when it last became Empty

	members   []*member // oldest first
	byID      map[string]*member
	instances map[string]*member
	invited   map[string]time.Time // ids given out, and when each lapses unless it joins

	// phaseEnd is when the group stops waiting for joins, if it is Preparing,
	// and otherwise for the syncs that members owe.
	phaseEnd  time.Time
	gathering time.Time // unless zero, when a group that was Empty stops waiting for more members
	revision  revision
	assigning revision // the record that makes this generation Stable
	out       effects
}

func newClassic() *classic {
	return &classic{
		state:     Empty,
		byID:      map[string]*member{},
		instances: map[string]*member{},
		invited:   map[string]time.Time{},
	}
}

func (g *classic) drain() effects {
	out := g.out
	g.out = effects{}
	return out
}

func (g *classic) store(now time.Time) revision {
	g.revision++
	g.out.record, g.out.revision = g.encode(now), g.revision
	return g.revision
}

// stored takes the outcome of storing a record.
func (g *classic) stored(now time.Time, r revision, err error) {
	if g.assigning == r {
		g.assignmentStored(now, err)
	}
	for _, m := range g.members {
		if m.takeover.revision == r {
			g.takeoverStored(now, m, err)
		}
	}
}

// answerJoin answers the member's parked join, if it has one.
func (g *classic) answerJoin(now time.Time, m *member, joined Joined, err error) {
	if m.join != 0 {
		g.out.replies = append(g.out.replies, reply{ticket: m.join, joined: joined, err: err})
		m.join, m.takeover = 0, takeover{}
		m.heard(now)
	}
}

// answerSync answers the member's parked sync, if it has one.
func (g *classic) answerSync(now time.Time, m *member, err error) {
	if m.sync == 0 {
		return
	}
	r := reply{ticket: m.sync, err: err}
	if err == nil {
		r.synced = Synced{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment}
	}
	g.out.replies = append(g.out.replies, r)
	m.sync = 0
	m.heard(now)
}

func (g *classic) refuse(t ticket, err error) {
	g.out.replies = append(g.out.replies, reply{ticket: t, err: err})
}

// find returns the member that a request is from.
func (g *classic) find(who Identity) (*member, error) {
	m := g.byID[who.MemberID]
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

// findCurrent is find, for a request that must be of this generation.
func (g *classic) findCurrent(who Identity, generation int32) (*member, error) {
	m, err := g.find(who)
	if err == nil && generation != g.generation {
		return nil, ErrIllegalGeneration
	}
	return m, err
}

func (g *classic) add(m *member) {
	g.members = append(g.members, m)
	g.byID[m.MemberID] = m
	if m.InstanceID != "" {
		g.instances[m.InstanceID] = m
	}
}

// removeIf removes the members for which gone is true, and reports whether
// there were any.
func (g *classic) removeIf(now time.Time, gone func(*member) bool) bool {
	before := len(g.members)
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !gone(m) {
			return false
		}
		g.answerJoin(now, m, Joined{}, ErrUnknownMember)
		g.answerSync(now, m, ErrUnknownMember)
		delete(g.byID, m.MemberID)
		delete(g.instances, m.InstanceID)
		return true
	})
	return len(g.members) < before
}

// bytes is the memory of the members and the invitations, and of the assignment.
func (g *classic) bytes() (members, assignment int) {
	for _, m := range g.members {
		members += m.bytes()
		assignment += len(m.assignment)
	}
	for id := range g.invited {
		members += overhead + len(id)
	}
	return members, assignment
}

func (g *classic) size() int {
	members, assignment := g.bytes()
	return members + assignment
}

func (g *classic) summary() Summary {
	return Summary{Type: Classic, State: g.state, ProtocolType: g.protocolType}
}

// unused reports whether nobody has joined the group, or is about to.
func (g *classic) unused() bool {
	return g.state == Empty && g.generation == 0 && len(g.invited) == 0
}
