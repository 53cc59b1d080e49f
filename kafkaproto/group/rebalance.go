package group

import (
	"slices"
	"time"
)

// rebalance asks the members to join again, unless they have been asked.
func (g *classic) rebalance(now time.Time) {
	if g.state != Preparing {
		g.state, g.assigning = Preparing, 0
		g.phaseEnd = now.Add(g.rebalanceTimeout())
		for _, m := range g.members {
			g.answerSync(now, m, ErrRebalancing)
			// The join of a takeover now waits for the new generation.
			m.owesSync, m.takeover = false, takeover{}
		}
	}
	g.advanceIfAllJoined(now)
}

func (g *classic) advanceIfAllJoined(now time.Time) {
	absent := func(m *member) bool { return m.join == 0 }
	if g.state == Preparing && len(g.invited) == 0 && (g.gathering.IsZero() || len(g.members) == 0) && !slices.ContainsFunc(g.members, absent) {
		g.advance(now)
	}
}

// advance starts the next generation with the members that have joined. A static
// member keeps its place without joining, for as long as its session lasts.
func (g *classic) advance(now time.Time) {
	g.gathering = time.Time{}
	g.removeIf(now, func(m *member) bool { return m.join == 0 && m.InstanceID == "" })
	if len(g.members) == 0 {
		g.generation++
		g.state, g.protocol, g.leader, g.emptied = Empty, "", "", now
		g.store(now)
		return
	}

	g.phaseEnd = now.Add(g.rebalanceTimeout())
	if leader := g.byID[g.leader]; leader == nil || leader.join == 0 {
		i := slices.IndexFunc(g.members, func(m *member) bool { return m.join != 0 })
		if i < 0 {
			// Nobody is there to assign. Wait for a join, or for sessions to end.
			g.phaseEnd = now.Add(max(g.rebalanceTimeout(), minSessionTimeout))
			return
		}
		g.leader = g.members[i].MemberID
	}
	g.generation++
	g.state, g.protocol = Completing, g.vote()
	for _, m := range g.members {
		m.isNew, m.owesSync, m.assignment = false, true, nil
		g.answerJoin(now, m, g.joined(m), nil)
	}
}

func (g *classic) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.RebalanceTimeout)
	}
	return longest
}

// vote elects the protocol that most members prefer, of those that all support.
// The oldest member's order breaks a tie.
func (g *classic) vote() string {
	offered := g.members[0].Protocols
	votes := map[string]int{}
	for _, p := range offered {
		if g.allSupport(p.Name) {
			votes[p.Name] = 0
		}
	}
	for _, m := range g.members {
		for _, p := range m.Protocols {
			if _, common := votes[p.Name]; common {
				votes[p.Name]++
				break
			}
		}
	}
	return slices.MaxFunc(offered, func(a, b Protocol) int { return votes[a.Name] - votes[b.Name] }).Name
}

// shares reports whether every member supports one same protocol of those
// offered. Each join is held to it, so a vote always has a winner.
func (g *classic) shares(offered []Protocol) bool {
	return slices.ContainsFunc(offered, func(p Protocol) bool { return g.allSupport(p.Name) })
}

func (g *classic) allSupport(protocol string) bool {
	return !slices.ContainsFunc(g.members, func(m *member) bool {
		_, supported := m.metadata(protocol)
		return !supported
	})
}
