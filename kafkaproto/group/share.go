package group

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"sluice/gateway/catalog"
	"sluice/internal/id"
)

const (
	// MaxShareMemberID is the length of a UUID as text.
	MaxShareMemberID = 36
	// ShareAssignor is the name of the one way in which partitions are shared out.
	ShareAssignor = "simple"

	shareProtocolType = "share"
	maxShareTopics    = 10_000 // in which one group has state
)

// share is a share group (KIP-932). Members never wait for one another: several
// may have one partition, and records are told apart by the locks of its share,
// which lives with the partition's owner.
//
// Invariants:
//  1. A topic is durably among topics before any of its shares is made, and a
//     partition is assigned only once its share is.
//  2. A topic is durably Doomed before any of its shares is deleted. From then on the
//     group has no state in it, and gets one again only under a new generation.
type share struct {
	shareEpochs
	members map[string]*shareMember
	topics  map[id.Topic]*shareTopic
	joined  bool // or has been given offsets
	bytes   int  // of the members

	// view is each subscribed topic as it was when the targets were made, or nil if they are out of date.
	view      map[string]shareView
	nextCheck time.Time // no later than the end of any session
	changed   []part
	preparing *sharePreparation // the shell's
}

type shareEpochs struct {
	Epoch    int32 `json:"epoch"`
	Assigned int32 `json:"assigned"` // the epoch of the targets
}

type shareMember struct {
	Epoch      int32             `json:"epoch"`
	Previous   int32             `json:"previous"` // which it still has if a reply was lost
	Rack       *string           `json:"rack,omitempty"`
	ClientID   string            `json:"clientId"`
	ClientHost string            `json:"clientHost"`
	Session    time.Duration     `json:"session"`
	Topics     []string          `json:"topics"` // sorted
	Assignment []SharePartitions `json:"assignment,omitempty"`

	target  []SharePartitions
	expires time.Time
	bytes   int
}

// SharePartitions is some partitions of one topic, in order.
type SharePartitions struct {
	Topic      id.Topic `json:"topic"`
	Partitions []int32  `json:"partitions"`
}

// shareTopic is a topic in which the group has, or may have, shares.
type shareTopic struct {
	Generation int64 `json:"generation"`
	// Initial is how many partitions it first had. Later ones are read from their start.
	Initial int32 `json:"initial"`
	// Ready is how many partitions are known to have their share.
	Ready  int32 `json:"ready"`
	Doomed bool  `json:"doomed,omitempty"`

	wanted int32 // how many should
}

type shareView struct {
	topic id.Topic
	ready int32
}

// ShareHeartbeat is what a member says. Rack and Topics are nil if unchanged.
type ShareHeartbeat struct {
	MemberID             string
	Epoch                int32 // 0 to join, and -1 to leave
	Rack                 *string
	Topics               []string
	ClientID, ClientHost string
	// Find returns a topic that the member may see, or nil. It must not block.
	Find func(name string) *catalog.Topic
}

// ShareStanding is what a member is told.
type ShareStanding struct {
	Epoch    int32
	Interval time.Duration
	// Assignment counts only if Assigns: otherwise the member has it already.
	Assigns    bool
	Assignment []SharePartitions
}

func newShare() *share {
	return &share{members: map[string]*shareMember{}, topics: map[id.Topic]*shareTopic{}}
}

func (g *share) summary() Summary {
	s := Summary{Type: Share, State: Stable, ProtocolType: shareProtocolType}
	if len(g.members) == 0 {
		s.State = Empty
	}
	return s
}

func (g *share) unused() bool        { return !g.joined }
func (g *share) size() int           { return g.bytes + overhead*len(g.topics) }
func (g *share) deadline() time.Time { return g.nextCheck }

func (g *share) drain() (out effects) {
	out.parts, g.changed = g.changed, nil
	return out
}

func (g *share) mayCommit(time.Time, Identity, int32) error { return wrongTypeError{Share, Consumer} }
func (g *share) subscribed() (func(string) bool, error)     { return nil, wrongTypeError{Share, Consumer} }

func (g *share) expire(now time.Time) {
	g.nextCheck = time.Time{}
	for memberID, m := range g.members {
		if m.expires.After(now) {
			g.checkBy(m.expires)
		} else {
			g.remove(memberID)
		}
	}
}

func (g *share) checkBy(t time.Time) {
	if g.nextCheck.IsZero() || t.Before(g.nextCheck) {
		g.nextCheck = t
	}
}

func (g *share) remove(memberID string) {
	g.bytes -= g.members[memberID].bytes
	delete(g.members, memberID)
	g.changed = append(g.changed, part{name: shareMemberPart + memberID})
	if g.bump(); len(g.members) == 0 {
		g.nextCheck, g.Assigned = time.Time{}, g.Epoch
		g.storeEpochs()
	}
}

// bump puts the targets out of date.
func (g *share) bump() {
	g.Epoch, g.view = g.Epoch%math.MaxInt32+1, nil
	g.storeEpochs()
}

func (g *share) leave(memberID string) error {
	if g.members[memberID] == nil {
		return ErrUnknownMember
	}
	g.remove(memberID)
	return nil
}

// admit is the first half of a heartbeat: it takes in what the member says.
func (g *share) admit(now time.Time, beat *ShareHeartbeat, session time.Duration, room int) error {
	old := g.members[beat.MemberID]
	var m shareMember
	switch {
	case old == nil && beat.Epoch != 0:
		return ErrUnknownMember
	case old == nil && len(g.members) >= maxMembers:
		return ErrGroupFull
	case old == nil:
	case beat.Epoch != 0 && beat.Epoch != old.Epoch && beat.Epoch != old.Previous:
		return fmt.Errorf("%w: the member is at epoch %d, not %d", ErrFencedEpoch, old.Epoch, beat.Epoch)
	default:
		m = *old
	}
	if beat.Topics != nil {
		m.Topics = slices.Compact(slices.Sorted(slices.Values(beat.Topics)))
	}
	if beat.Rack != nil {
		m.Rack = beat.Rack
	}
	m.ClientID, m.ClientHost, m.Session, m.expires = beat.ClientID, beat.ClientHost, session, now.Add(session)
	switch growth := m.size() - m.bytes; {
	case growth <= 0:
	case m.ownBytes() > maxMemberBytes:
		return ErrTooLarge
	case g.bytes+growth > maxGroupBytes:
		return ErrGroupFull
	case growth > room:
		return ErrNoRoom
	}
	g.members[beat.MemberID] = &m
	g.checkBy(m.expires)
	resubscribed := old == nil || !slices.Equal(old.Topics, m.Topics)
	if resubscribed {
		g.bump()
	}
	if resubscribed || beat.Rack != nil || old.ClientID != m.ClientID || old.ClientHost != m.ClientHost || old.Session != session {
		g.storeMember(beat.MemberID)
	}
	return nil
}

func (m *shareMember) ownBytes() int {
	size := overhead + len(m.ClientID) + len(m.ClientHost)
	if m.Rack != nil {
		size += len(*m.Rack)
	}
	for _, name := range m.Topics {
		size += len(name) + 16
	}
	return size
}

func (m *shareMember) size() int {
	size := m.ownBytes()
	for _, a := range m.Assignment {
		size += 2 * (40 + 4*len(a.Partitions)) // with the target
	}
	return size
}

// adopt returns the group's state in a topic, which it begins if there is none.
func (g *share) adopt(t *catalog.Topic, generation func() int64) (*shareTopic, error) {
	state := g.topics[t.ID]
	if state == nil && len(g.topics) >= maxShareTopics {
		return nil, fmt.Errorf("%w: a share group has state in at most %d topics", ErrGroupFull, maxShareTopics)
	}
	if state == nil || state.Doomed {
		state = &shareTopic{Generation: generation(), Initial: t.Partitions}
		g.topics[t.ID] = state
		g.storeTopic(t.ID)
	}
	return state, nil
}

// want notes the partitions that a member subscribes to, and reports whether any lacks its share.
func (g *share) want(beat *ShareHeartbeat, generation func() int64) (lacking bool, err error) {
	for _, name := range g.members[beat.MemberID].Topics {
		if t := beat.Find(name); t != nil {
			state, err := g.adopt(t, generation)
			if err != nil {
				return false, err
			}
			state.wanted = t.Partitions
			lacking = lacking || state.Ready < state.wanted
		}
	}
	return lacking, nil
}

func (g *share) viewOf(t *catalog.Topic) shareView {
	if t == nil || g.topics[t.ID] == nil || g.topics[t.ID].Doomed {
		return shareView{}
	}
	return shareView{t.ID, g.topics[t.ID].Ready}
}

// reconcile is the second half of a heartbeat: it brings the member to its target.
func (g *share) reconcile(beat *ShareHeartbeat) (ShareStanding, error) {
	m := g.members[beat.MemberID]
	if m == nil {
		return ShareStanding{}, ErrUnknownMember
	}
	if g.view == nil || slices.ContainsFunc(m.Topics, func(name string) bool { return g.view[name] != g.viewOf(beat.Find(name)) }) {
		g.reassign(beat.Find)
	}
	standing := ShareStanding{Epoch: g.Assigned, Assignment: m.target}
	moved := !sameSharePartitions(m.Assignment, m.target)
	standing.Assigns = moved || beat.Topics != nil || beat.Epoch != m.Epoch
	if moved || m.Epoch != g.Assigned {
		m.Epoch, m.Previous, m.Assignment = g.Assigned, beat.Epoch, m.target
		g.storeMember(beat.MemberID)
	}
	return standing, nil
}

// ShareDescription is a share group in detail.
type ShareDescription struct {
	State                  State
	Epoch, AssignmentEpoch int32
	Members                []ShareMember
}

// ShareMember is a member in a ShareDescription.
type ShareMember struct {
	ID, ClientID, ClientHost string
	Rack                     *string
	Epoch                    int32
	Topics                   []string
	Assignment               []SharePartitions
}

func (g *share) describe() ShareDescription {
	d := ShareDescription{State: g.summary().State, Epoch: g.Epoch, AssignmentEpoch: g.Assigned}
	for _, memberID := range slices.Sorted(maps.Keys(g.members)) {
		m := g.members[memberID]
		d.Members = append(d.Members, ShareMember{memberID, m.ClientID, m.ClientHost, m.Rack, m.Epoch, m.Topics, m.Assignment})
	}
	return d
}
