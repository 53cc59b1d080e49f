package group

import (
	"context"
	"errors"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/internal/id"
)

// Committer is who commits offsets, and how.
type Committer struct {
	Identity
	Generation    int32 // or the member's epoch
	Transactional bool
	KnowsEpochs   bool // its request is of a version that can be told ErrStaleEpoch, or of a missing group
}

// admitCommits checks commits that are about to be submitted, or staged.
func (s *shard) admitCommits(now time.Time, g *group, who Committer, commits []offsets.Commit) error {
	s.noteFresh(g.name, commits)
	g.commits++
	// A producer from before Kafka 2.5 names no member, and is fenced only by its own epoch.
	anonymous := who.Transactional && who.Generation < 0 && who.Identity == Identity{}
	switch m := g.machine.(type) {
	case *classic:
		switch {
		case anonymous, who.Generation < 0 && m.state == Empty:
			return nil
		case who.Transactional:
			_, err := m.findCurrent(who.Identity, who.Generation)
			return err
		}
	case *consumer:
		if anonymous {
			return nil
		}
		return m.mayCommitTo(who, commits)
	}
	return g.mayCommit(now, who.Identity, who.Generation)
}

// Commit stores a member's offsets, all or none. A negative generation is a
// commit from outside the group, which must then have no members, and is made
// if it does not exist.
func (c *Coordinator) Commit(ctx context.Context, name offsets.Group, who Committer, commits []offsets.Commit) error {
	return c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		var w *table.Write
		found := false
		commit := func(now time.Time, g *group) (err error) {
			found = true
			if err = s.admitCommits(now, g, who, commits); err != nil {
				return err
			}
			if w, err = s.offsets.Commit(name, commits); err == nil && !g.hasCommits {
				g.hasCommits = true
				s.settle(now, g)
			}
			return err
		}
		var err error
		if who.Generation >= 0 {
			err = s.withGroup(ctx, name, commit)
			if !found && !who.KnowsEpochs && errors.Is(err, ErrNotFound) {
				err = ErrIllegalGeneration
			}
		} else {
			err = s.withGroupOrNew(name, commit)
		}
		if err != nil {
			return err
		}
		return w.Wait(ctx)
	})
}

// Asker is a member that asks for its group's commits.
type Asker struct {
	MemberID string
	Epoch    int32
}

// Position is a partition by its topic's name.
type Position struct {
	Topic string
	Index int32
}

// Committed is a group's latest commits.
type Committed struct {
	Topics []offsets.TopicCommits
	// Unstable is where an open transaction may yet move the group, if that was asked.
	Unstable map[Position]bool
}

// Offsets returns a group's commits. One that does not exist has none. The asker
// may be nil, and only a consumer group checks it.
func (c *Coordinator) Offsets(ctx context.Context, name offsets.Group, asker *Asker, stable bool) (committed Committed, err error) {
	err = c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		err := s.locked(func(time.Time) error {
			if g := s.groups[name]; g != nil && asker != nil {
				if m, ok := g.machine.(*consumer); ok {
					return m.mayFetch(asker.MemberID, asker.Epoch)
				}
			}
			return nil
		})
		var staged map[id.Log]bool
		if err == nil && stable {
			staged, err = s.offsets.Staged(ctx, name)
		}
		if err == nil {
			committed.Topics, err = s.offsets.Fetch(ctx, name)
		}
		committed.Unstable = make(map[Position]bool, len(staged))
		for log := range staged {
			if t := c.gateway.Catalog().ByID(log.Topic); t != nil {
				committed.Unstable[Position{t.Name.Name, log.Partition}] = true
			}
		}
		return err
	})
	return committed, err
}

// Partition is one partition of a topic.
type Partition struct {
	Topic *catalog.Topic
	Index int32
}

// DeleteOffsets removes a group's commits, and returns the outcome for each
// partition: ErrSubscribed if the group still consumes its topic.
func (c *Coordinator) DeleteOffsets(ctx context.Context, name offsets.Group, partitions []Partition) ([]error, error) {
	if name.Name == "" {
		return nil, ErrInvalidName
	}
	errs := make([]error, len(partitions))
	err := c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		var w *table.Write
		err := s.withGroup(ctx, name, func(_ time.Time, g *group) error {
			subscribed, err := g.subscribed()
			if err != nil {
				return err
			}
			var logs []id.Log
			for i, p := range partitions {
				if subscribed(p.Topic.Name.Name) {
					errs[i] = ErrSubscribed
				} else {
					logs = append(logs, id.Log{Topic: p.Topic.ID, Partition: p.Index})
				}
			}
			if len(logs) > 0 {
				w, err = s.offsets.Delete(name, logs)
			}
			return err
		})
		if w == nil {
			return err
		}
		return w.Wait(ctx)
	})
	return errs, err
}
