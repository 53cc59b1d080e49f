package group

import (
	"fmt"
	"time"
)

// Join asks to be a member of a group's next generation. A member that has no
// id yet leaves MemberID empty.
type Join struct {
	Profile
	ProtocolType string
	// RequireID is set if the client understands ErrMemberIDRequired, and
	// CanSkipAssignment if it understands Joined.SkipAssignment.
	RequireID         bool
	CanSkipAssignment bool
	// InitialDelay is how long the group waits for others, if this is its first member.
	InitialDelay time.Duration
}

// Joined answers a Join. With ErrMemberIDRequired, it has only MemberID.
type Joined struct {
	MemberID     string
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	// Members is given to the leader alone. SkipAssignment tells it that the
	// assignment stands.
	Members        []Candidate
	SkipAssignment bool
}

// Candidate is a member, with its metadata for the group's protocol.
type Candidate struct {
	Identity
	Metadata []byte
}

func (j *Join) validate() error {
	switch {
	case j.SessionTimeout < minSessionTimeout || j.SessionTimeout > maxSessionTimeout:
		return ErrInvalidSessionTimeout
	case j.ProtocolType == "" || len(j.Protocols) == 0:
		return ErrInconsistentProtocol
	case len(j.Protocols) > maxProtocols:
		return fmt.Errorf("%w: %d protocols, and the limit is %d", ErrTooLarge, len(j.Protocols), maxProtocols)
	case j.bytes() > maxMemberBytes:
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, j.bytes(), maxMemberBytes)
	}
	longest := max(len(j.ProtocolType), len(j.InstanceID))
	for _, p := range j.Protocols {
		longest = max(longest, len(p.Name))
	}
	if longest > maxName {
		return fmt.Errorf("%w: a name of %d bytes, and the limit is %d", ErrTooLarge, longest, maxName)
	}
	return nil
}

// join takes a valid request, and keeps its protocols. The member gets freshID if it
// has none, and may add at most room bytes to the group.
func (g *classic) join(now time.Time, t ticket, req Join, freshID string, room int) {
	known := req.MemberID != ""
	if !known {
		req.MemberID = freshID
	}
	m, err := g.admit(&req, known, room)
	switch {
	case err != nil:
		g.refuse(t, err)
	case m != nil && known:
		g.rejoin(now, t, m, req)
	case m != nil:
		g.takeOver(now, t, m, req)
	case !known && req.RequireID && req.InstanceID == "":
		// A client that times out and retries then costs an id, not a member.
		g.invited[freshID] = now.Add(req.SessionTimeout)
		g.out.replies = append(g.out.replies, reply{ticket: t, joined: Joined{MemberID: freshID}, err: ErrMemberIDRequired})
	default:
		delete(g.invited, req.MemberID)
		g.protocolType = req.ProtocolType
		if delay := min(req.InitialDelay, req.RebalanceTimeout); g.state == Empty && delay > 0 {
			g.gathering = now.Add(delay)
		}
		g.add(&member{Profile: req.Profile, join: t, isNew: true, expires: now.Add(newMemberTimeout)})
		g.rebalance(now)
	}
}

// admit checks a join, and returns the member that it is from or would take
// over from. That is nil for a newcomer.
func (g *classic) admit(req *Join, known bool, room int) (*member, error) {
	if len(g.members) > 0 && (req.ProtocolType != g.protocolType || !g.shares(req.Protocols)) {
		return nil, ErrInconsistentProtocol
	}

	m := g.instances[req.InstanceID]
	_, invited := g.invited[req.MemberID]
	if known && (!invited || req.InstanceID != "") {
		var err error
		if m, err = g.find(req.Identity); err != nil {
			return nil, err
		}
	}

	growth := req.bytes()
	if m != nil {
		growth -= m.bytes()
	}
	size, _ := g.bytes()
	switch {
	case m == nil && !invited && len(g.members)+len(g.invited) >= maxMembers:
		return nil, ErrGroupFull
	case growth > 0 && size+growth > maxGroupBytes:
		return nil, ErrGroupFull
	case growth > 0 && growth > room:
		return nil, ErrNoRoom
	default:
		return m, nil
	}
}

// rejoin takes a join from a member that has its id.
func (g *classic) rejoin(now time.Time, t ticket, m *member, req Join) {
	g.answerJoin(now, m, Joined{}, ErrRebalancing) // the client has given up on that one
	m.join = t

	// A join that changes nothing repeats one whose answer was lost. But it is
	// how the leader of a stable group asks to assign again.
	repeat := g.state == Completing || (g.state == Stable && m.MemberID != g.leader)
	if repeat && sameProtocols(m.Protocols, req.Protocols) {
		g.answerJoin(now, m, g.joined(m), nil)
		return
	}
	req.Identity = m.Identity
	m.Profile = req.Profile
	g.rebalance(now)
}

// joined describes the current generation to a member.
func (g *classic) joined(m *member) Joined {
	j := Joined{
		MemberID:     m.MemberID,
		Generation:   g.generation,
		ProtocolType: g.protocolType,
		Protocol:     g.protocol,
		Leader:       g.leader,
	}
	if m.MemberID == g.leader {
		j.Members = make([]Candidate, len(g.members))
		for i, each := range g.members {
			metadata, _ := each.metadata(g.protocol)
			j.Members[i] = Candidate{Identity: each.Identity, Metadata: metadata}
		}
	}
	return j
}
