package group

import (
	"fmt"
	"slices"
	"time"

	"sluice/internal/id"
)

// ConsumerHeartbeat joins a consumer group, leaves it, or keeps a place in it.
// What is nil, or a RebalanceTimeout that is negative, is as it was.
type ConsumerHeartbeat struct {
	Identity
	Epoch                int32
	ClientID, ClientHost string
	RebalanceTimeout     time.Duration
	Rack, Assignor       *string
	Topics               []string
	Regex                *string
	Owned                []id.Log
	Viewer               Viewer // zero if clients are not told apart

	pattern pattern // Regex, compiled by validate
}

// ConsumerStanding answers a ConsumerHeartbeat.
type ConsumerStanding struct {
	MemberID string
	Epoch    int32
	Interval time.Duration // until the next heartbeat
	Assigned []id.Log      // in order; nil if it is as it was
}

// surroundings is what a consumer group's steps know of the world.
type surroundings struct {
	topics   topicView
	settings Settings
	room     int // the bytes that the group may add
}

func (h *ConsumerHeartbeat) validate() (err error) {
	invalid := func(why string) error { return fmt.Errorf("%w: %s", ErrInvalidHeartbeat, why) }
	joins := h.Epoch == joinEpoch
	switch {
	case h.MemberID == "" && h.Epoch != awayEpoch:
		return invalid("the member id is empty")
	case h.Rack != nil && *h.Rack == "":
		return invalid("the rack is empty")
	case max(len(h.MemberID), len(h.InstanceID)) > maxName:
		return invalid(fmt.Sprintf("an id has more than %d bytes", maxName))
	case joins && h.RebalanceTimeout < 0:
		return invalid("a member that joins must give its rebalance timeout")
	case joins && (h.Owned == nil || len(h.Owned) > 0):
		return invalid("a member that joins must give an empty list of partitions")
	case joins && h.Topics == nil && h.Regex == nil:
		return invalid("a member that joins must give topics or a regular expression")
	case h.Epoch == awayEpoch && h.InstanceID == "":
		return invalid("only a member with an instance id can leave with epoch -2")
	case h.Epoch < awayEpoch:
		return invalid("the member epoch is below -2")
	case h.Assignor != nil && *h.Assignor != uniformAssignor && *h.Assignor != rangeAssignor:
		return fmt.Errorf("%w, not %q", ErrUnsupportedAssignor, *h.Assignor)
	case h.Regex != nil:
		h.pattern, err = compilePattern(*h.Regex)
	}
	return err
}

// heartbeat takes a valid request. One that it refuses changes nothing.
func (g *consumer) heartbeat(now time.Time, req ConsumerHeartbeat, world surroundings) (ConsumerStanding, error) {
	if req.Epoch < joinEpoch {
		return g.depart(now, req)
	}
	owned := setOf(req.Owned)
	m, err := g.sender(&req)
	if err == nil {
		m, err = g.enrol(now, m, req.describe(m), world.room)
	}
	if err != nil {
		return ConsumerStanding{}, err
	}
	if in := m.interest; in.viewer.Name != "" {
		if in.viewer = req.Viewer; in.blind { // the newest credential lasts longest
			in.version, g.topicVersion = 0, 0
		}
	}
	missed := req.Epoch != m.epoch
	g.retarget(now, world.topics)
	moved := g.reconcile(now, m, req.Epoch, owned)
	g.heard(now, m, world.settings.ConsumerSessionTimeout)

	standing := ConsumerStanding{MemberID: m.MemberID, Epoch: m.epoch, Interval: g.interval(now, world.settings)}
	// A client says everything when it joins, and after any error.
	full := req.RebalanceTimeout >= 0 && (req.Topics != nil || req.Regex != nil) && req.Owned != nil
	if moved || full || missed {
		standing.Assigned = m.assigned()
	}
	return standing, nil
}

// sender returns the member that a heartbeat is from, or whose place it takes.
// That is nil for a newcomer.
func (g *consumer) sender(req *ConsumerHeartbeat) (*consumerMember, error) {
	if req.Epoch == joinEpoch {
		switch m := g.instances[req.InstanceID]; {
		case m == nil:
			return g.members[req.MemberID], nil
		case m.epoch == awayEpoch || m.isClassic() || m.MemberID == req.MemberID:
			return m, nil
		default:
			return nil, fmt.Errorf("%w: %s", ErrUnreleasedInstance, m.MemberID)
		}
	}
	m, err := g.find(req.Identity)
	if err != nil || req.Epoch == m.epoch {
		return m, err
	}
	stray := func(log id.Log) bool { return g.holders[log] != m }
	if req.Epoch == m.previous && req.Epoch < m.epoch && req.Owned != nil && !slices.ContainsFunc(req.Owned, stray) {
		return m, nil
	}
	return nil, fmt.Errorf("%w: it gave %d, and has %d", ErrFencedEpoch, req.Epoch, m.epoch)
}

// describe returns the profile that the heartbeat gives to m, which may be nil.
func (h *ConsumerHeartbeat) describe(m *consumerMember) *consumerMember {
	next := &consumerMember{interest: &interest{}}
	if m != nil {
		next.InstanceID, next.RebalanceTimeout = m.InstanceID, m.RebalanceTimeout
		next.rack, next.assignor, next.interest = m.rack, m.assignor, m.interest
	}
	next.MemberID, next.ClientID, next.ClientHost = h.MemberID, h.ClientID, h.ClientHost
	if h.InstanceID != "" {
		next.InstanceID = h.InstanceID
	}
	if h.RebalanceTimeout >= 0 {
		next.RebalanceTimeout = h.RebalanceTimeout
	}
	if h.Rack != nil {
		next.rack = *h.Rack
	}
	if h.Assignor != nil {
		next.assignor = *h.Assignor
	}
	if h.Topics != nil || h.Regex != nil {
		names, p := next.interest.names, next.interest.pattern
		if h.Topics != nil {
			names = h.Topics
		}
		if h.Regex != nil {
			p = h.pattern
		}
		next.interest = newInterest(names, p)
	}
	next.interest = next.interest.seenBy(h.Viewer)
	return next
}

// enrol gives m the profile of next, or if m is nil makes next a member.
func (g *consumer) enrol(now time.Time, m, next *consumerMember, room int) (*consumerMember, error) {
	if m != nil && m.sameProfile(next) {
		return m, nil
	}
	growth := next.bytes()
	if m != nil {
		growth -= m.bytes()
	}
	if g.interests[next.interest.key] == nil {
		growth += next.interest.bytes()
	}
	switch size := next.bytes() + len(next.interest.key); {
	case size > maxMemberBytes:
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, maxMemberBytes)
	case m == nil && len(g.members) >= maxMembers, growth > 0 && g.profileBytes+growth > maxGroupBytes:
		return nil, ErrGroupFull
	case growth > 0 && growth > room:
		return nil, ErrNoRoom
	}

	if m == nil {
		next.held = map[id.Log]holding{}
		g.add(next)
		g.raiseEpoch()
		return next, nil
	}
	if namesake := g.members[next.MemberID]; namesake != nil && namesake != m {
		g.remove(now, namesake) // it has come back as a static member
	}
	switch shared := g.interests[next.interest.key]; {
	case next.interest.key == m.interest.key:
		next.interest = m.interest
	case next.interest.stored != m.interest.stored:
		g.raiseEpoch()
	case shared == nil || !slices.Equal(shared.resolved, m.interest.resolved):
		g.targetedAt = time.Time{} // its pattern has another viewer, and may match other topics
	}
	if next.assignor != m.assignor {
		g.topicVersion, g.targetedAt = 0, time.Time{} // the vote may go another way
	}
	if next.MemberID != m.MemberID {
		g.touch(progressPart + m.MemberID)
		g.touch(progressPart + next.MemberID)
	}
	if m.isClassic() && !next.isClassic() && m.revoking == 0 {
		m.owes = time.Time{}
	}
	g.unlist(m)
	m.Profile, m.rack, m.assignor, m.interest = next.Profile, next.rack, next.assignor, next.interest
	g.list(m)
	return m, nil
}

func (m *consumerMember) sameProfile(o *consumerMember) bool {
	return m.Identity == o.Identity && m.ClientID == o.ClientID && m.ClientHost == o.ClientHost &&
		m.SessionTimeout == o.SessionTimeout && m.RebalanceTimeout == o.RebalanceTimeout &&
		m.rack == o.rack && m.assignor == o.assignor && m.interest.key == o.interest.key &&
		sameProtocols(m.Protocols, o.Protocols)
}

// depart takes a heartbeat that leaves. A static member that is only away keeps
// its partitions until its session ends.
func (g *consumer) depart(now time.Time, req ConsumerHeartbeat) (ConsumerStanding, error) {
	m, err := g.find(req.Identity)
	if err != nil {
		return ConsumerStanding{}, err
	}
	if req.Epoch == awayEpoch {
		g.releaseRevoked(m)
		m.epoch = awayEpoch
		g.touch(progressPart + m.MemberID)
	} else {
		g.remove(now, m)
	}
	return ConsumerStanding{MemberID: m.MemberID, Epoch: req.Epoch}, nil
}

// interval is short while partitions change hands, since a member hears that one
// is free only when it asks. It grows with the group, and as the wait drags on.
func (g *consumer) interval(now time.Time, settings Settings) time.Duration {
	if g.summary().State == Stable {
		return settings.ConsumerHeartbeatInterval
	}
	eager := max(minEagerInterval, time.Duration(len(g.members))*time.Millisecond, now.Sub(g.targetedAt)/20)
	return min(eager, settings.ConsumerHeartbeatInterval)
}
