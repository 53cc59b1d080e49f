package group

import (
	"slices"
	"time"

	"sluice/gateway/offsets"
)

func (g *consumer) mayCommit(_ time.Time, who Identity, epoch int32) error {
	return g.mayCommitTo(Committer{Identity: who, Generation: epoch, KnowsEpochs: true}, nil)
}

// mayCommitTo checks a commit. A member's epoch may rise while its commit is on
// the way, so an older one will do for partitions that it has held since (KIP-1251).
func (g *consumer) mayCommitTo(who Committer, commits []offsets.Commit) error {
	if who.Generation < 0 && len(g.members) == 0 {
		return nil // an operator, or a consumer that assigns partitions itself
	}
	m := g.members[who.MemberID]
	switch {
	case m == nil:
		return ErrUnknownMember
	case !m.isClassic() && !who.KnowsEpochs && !who.Transactional:
		return ErrOldCommitVersion
	case who.Generation == m.epoch:
		return nil
	}
	newer := func(c offsets.Commit) bool {
		h, held := m.held[c.Log]
		return !held || h.since > who.Generation
	}
	switch {
	case m.isClassic():
		return ErrIllegalGeneration
	case who.Generation < m.epoch && len(commits) > 0 && !slices.ContainsFunc(commits, newer):
		return nil
	case who.Transactional:
		return ErrIllegalGeneration
	default:
		return ErrStaleEpoch
	}
}

// mayFetch checks a member that asks for the group's commits.
func (g *consumer) mayFetch(memberID string, epoch int32) error {
	switch m := g.members[memberID]; {
	case m == nil:
		return ErrUnknownMember
	case m.epoch == epoch:
		return nil
	case m.isClassic():
		return ErrIllegalGeneration
	default:
		return ErrStaleEpoch
	}
}

func (g *consumer) subscribed() (func(topic string) bool, error) {
	return func(topic string) bool {
		for _, in := range g.interests {
			if in.wants(topic) {
				return true
			}
		}
		return false
	}, nil
}
