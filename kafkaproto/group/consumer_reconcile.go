package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"sluice/internal/id"
)

// logSet is the partitions that a member says it owns. It is nil if the member
// has not said, and then it may own any.
type logSet map[id.Log]bool

func setOf(logs []id.Log) logSet {
	if logs == nil {
		return nil
	}
	set := make(logSet, len(logs))
	for _, log := range logs {
		set[log] = true
	}
	return set
}

func (s logSet) mayHave(log id.Log) bool { return s == nil || s[log] }

// retarget brings the members' targets up to date with them and with the topics.
func (g *consumer) retarget(now time.Time, topics topicView) {
	// With no targetedAt, the targets were made by another coordinator or assignor.
	if changed := g.resolve(now, topics); !changed && g.epoch == g.targetEpoch && !g.targetedAt.IsZero() {
		return
	}
	members := g.ranked()
	assignees := make([]assignee, len(members))
	for i, m := range members {
		assignees[i] = assignee{m.interest, m.target}
	}
	assign := assignUniformly
	if g.assignor() == rangeAssignor {
		assign = assignRanges
	}
	for i, target := range assign(assignees) {
		if m := members[i]; !slices.Equal(m.target, target) {
			m.target = target
			g.touch(progressPart + m.MemberID)
			if g.epoch == g.targetEpoch {
				g.raiseEpoch()
			}
		}
	}
	if g.targetEpoch != g.epoch {
		g.targetEpoch = g.epoch
		g.touch(headPart)
	}
	g.targetedAt = now
}

// resolve looks up the interests' topics if they may have changed, and reports
// whether they have.
func (g *consumer) resolve(now time.Time, topics topicView) (changed bool) {
	version := topics.version()
	if version == g.topicVersion {
		return false
	}
	// A pattern is tried on every topic, so a run of changes is taken in strides.
	patternsDue := now.Sub(g.resolvedAt) >= patternInterval
	g.topicVersion = version
	for _, in := range g.interests {
		if in.version == version {
			continue
		}
		if in.pattern.compiled != nil {
			if !patternsDue && in.version != 0 {
				g.topicVersion = 0
				continue
			}
			g.resolvedAt = now
		}
		g.profileBytes -= in.bytes()
		changed = in.resolve(topics, func() map[id.Topic]bool { return g.topicsGiven(in) }) || changed
		g.profileBytes += in.bytes()
	}
	return changed
}

// topicsGiven is those in the targets of an interest's members.
func (g *consumer) topicsGiven(in *interest) map[id.Topic]bool {
	given := map[id.Topic]bool{}
	for _, m := range g.members {
		if m.interest == in {
			for _, log := range m.target {
				given[log.Topic] = true
			}
		}
	}
	return given
}

// ranked puts the static members first, in an order that outlasts their restarts.
func (g *consumer) ranked() []*consumerMember {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *consumerMember) int {
		switch {
		case a.InstanceID == b.InstanceID:
			return cmp.Compare(a.MemberID, b.MemberID)
		case a.InstanceID == "":
			return 1
		case b.InstanceID == "":
			return -1
		default:
			return cmp.Compare(a.InstanceID, b.InstanceID)
		}
	})
}

// assignor is the one that most members ask for.
func (g *consumer) assignor() string {
	votes := map[string]int{}
	for _, m := range g.members {
		votes[m.assignor]++
	}
	if votes[rangeAssignor] > votes[uniformAssignor] {
		return rangeAssignor
	}
	return uniformAssignor
}

// reconcile takes a member, which believes that it has epoch, a step toward its
// target, and reports whether what it may consume has changed. It first gives up
// what is no longer its own. Only then does it get the target's epoch, and each
// new partition as the last holder lets it go.
func (g *consumer) reconcile(now time.Time, m *consumerMember, epoch int32, owned logSet) (moved bool) {
	if g.reconciled(m) {
		return false
	}
	if m.revoking > 0 {
		for log, h := range m.held {
			if h.revoking && owned.mayHave(log) {
				return false
			}
		}
		g.releaseRevoked(m)
	}

	mustWait := false
	for log, h := range m.held {
		if _, stays := slices.BinarySearchFunc(m.target, log, compareLogs); !stays {
			m.held[log] = holding{since: h.since, revoking: true}
			m.revoking++
			moved, mustWait = true, mustWait || owned.mayHave(log)
		}
	}
	if mustWait {
		g.await(now, m)
		g.touch(progressPart + m.MemberID)
		return true
	}
	g.releaseRevoked(m)

	for _, log := range m.target {
		if g.holders[log] == nil {
			g.holders[log], m.held[log] = m, holding{since: g.targetEpoch}
			moved = true
		}
	}
	if m.epoch != g.targetEpoch {
		m.previous, m.epoch = epoch, g.targetEpoch
		g.touch(progressPart + m.MemberID)
	} else if moved {
		g.touch(progressPart + m.MemberID)
	}
	return moved
}

func (g *consumer) releaseRevoked(m *consumerMember) {
	if m.revoking == 0 {
		return
	}
	for log, h := range m.held {
		if h.revoking {
			delete(m.held, log)
			delete(g.holders, log)
		}
	}
	m.revoking, m.owes = 0, time.Time{}
	g.touch(progressPart + m.MemberID)
}
