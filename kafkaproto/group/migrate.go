package group

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"sluice/internal/id"
)

// upgraded returns the consumer group that carries on from g, which is unchanged.
func (g *classic) upgraded(now time.Time, topics topicView) (*consumer, error) {
	next := newConsumer()
	if g.state == Empty {
		return next, nil
	}
	refuse := func(why string) (*consumer, error) {
		return nil, fmt.Errorf("%w: it is a classic group that cannot be upgraded while it has members: %s", ErrNotFound, why)
	}
	if g.protocolType != consumerProtocolType {
		return refuse("they are not consumers")
	}
	next.epoch, next.targetEpoch = max(g.generation, 1), max(g.generation, 1)
	next.touch(headPart)
	hold := func(m *consumerMember, logs []id.Log) {
		for _, log := range logs {
			if next.holders[log] == nil {
				next.holders[log], m.held[log] = m, holding{since: g.generation}
			}
		}
	}
	claims := map[*consumerMember][]id.Log{}
	for _, old := range g.members {
		if old.isNew {
			continue // it has nothing, and will join again
		}
		metadata, voted := old.metadata(g.protocol)
		if !voted {
			metadata = old.Protocols[0].Metadata
		}
		claim, ok := readClaim(metadata, topics)
		if !ok {
			return refuse("a subscription is malformed")
		}
		m := &consumerMember{
			Profile: old.Profile, rack: claim.rack, interest: newInterest(claim.topics, pattern{}),
			epoch: g.generation, previous: g.generation, held: map[id.Log]holding{},
		}
		next.add(m)
		next.heard(now, m, 0)
		claims[m] = claim.owned
		if len(old.assignment) == 0 {
			continue
		}
		r := &kbin.Reader{Src: old.assignment}
		r.Int16()
		hold(m, readClassicLogs(r, topics))
		if userData := r.NullableBytes(); !r.Ok() {
			return refuse("an assignment is malformed")
		} else if len(userData) > 0 {
			return refuse("their assignor keeps data of its own in the assignments")
		}
	}
	// In a rebalance, a cooperative consumer still has what it last said it had.
	for _, m := range next.ranked() {
		hold(m, claims[m])
		m.target = m.assigned()
	}
	return next, nil
}

// abdicate sends the parked requests to ask again, and returns the replies.
func (g *classic) abdicate(now time.Time) []reply {
	for _, m := range g.members {
		g.answerJoin(now, m, Joined{}, ErrRebalancing)
		g.answerSync(now, m, ErrRebalancing)
	}
	return g.drain().replies
}

// downgraded returns the classic group that carries on from g, or nil unless all
// of its members are classic and of one generation, which none then loses.
//
// The new group stores nothing until it has rebalanced. A coordinator that takes
// over before then finds g, and downgrades it again.
func (g *consumer) downgraded(now time.Time, topics topicView) *classic {
	if g.classics == 0 || g.classics < len(g.members) {
		return nil
	}
	members := g.ranked()
	if slices.ContainsFunc(members, func(m *consumerMember) bool { return m.epoch != members[0].epoch || m.epoch == awayEpoch }) {
		return nil
	}
	next := newClassic()
	next.state, next.protocolType = Stable, consumerProtocolType
	next.generation, next.leader = members[0].epoch, members[0].MemberID
	for _, m := range members {
		next.add(&member{Profile: m.Profile, assignment: m.classicAssignment(topics), expires: now.Add(m.SessionTimeout)})
	}
	next.protocol = next.vote()
	next.rebalance(now)
	return next
}
