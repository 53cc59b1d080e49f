package group

import (
	"maps"
	"time"
)

// deadline is when expire next has something to do. It is zero for never.
func (g *classic) deadline() time.Time {
	var first time.Time
	consider := func(t time.Time) {
		if first.IsZero() || t.Before(first) {
			first = t
		}
	}
	for _, lapses := range g.invited {
		consider(lapses)
	}
	for _, m := range g.members {
		if m.mortal() {
			consider(m.expires)
		}
		if m.owesSync {
			consider(g.phaseEnd)
		}
	}
	if g.state == Preparing {
		consider(g.phaseEnd)
	}
	if !g.gathering.IsZero() {
		consider(g.gathering)
	}
	return first
}

// expire drops the members that have fallen silent, or that heartbeat but do
// not take their part in a rebalance in time.
func (g *classic) expire(now time.Time) {
	due := func(t time.Time) bool { return !t.After(now) }
	if due(g.gathering) {
		g.gathering = time.Time{}
	}
	maps.DeleteFunc(g.invited, func(_ string, lapses time.Time) bool { return due(lapses) })
	failed := func(m *member) bool { return (m.mortal() && due(m.expires)) || (m.owesSync && due(g.phaseEnd)) }
	if g.removeIf(now, failed) {
		g.rebalance(now)
	}
	if g.state == Preparing && due(g.phaseEnd) {
		g.advance(now)
	}
	g.advanceIfAllJoined(now)
}
