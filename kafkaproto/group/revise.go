package group

import (
	"context"
	"errors"
	"time"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
)

// Revise stores the commits that decide returns, members or none. decide is given the group's
// latest and whether it has members, and may not block. What it returns is dropped if the
// group is itself committing, and it is not called for a group that cannot have commits.
func (c *Coordinator) Revise(ctx context.Context, name offsets.Group, decide func(live bool, have []offsets.TopicCommits) []offsets.Commit) error {
	return c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		var before uint64
		err := s.withGroupOrNew(name, func(_ time.Time, g *group) error {
			before = g.commits
			return nil
		})
		if err != nil {
			return err
		}
		staged, err := s.offsets.Staged(ctx, name)
		if err != nil {
			return err
		}
		have, err := s.offsets.Fetch(ctx, name)
		if err != nil {
			return err
		}
		var w *table.Write
		err = s.withGroupOrNew(name, func(now time.Time, g *group) (err error) {
			summary := g.summary()
			if summary.Type == Share {
				return nil
			}
			committing := g.commits != before || len(staged) > 0
			commits := decide(summary.State != Empty || committing, have)
			if len(commits) == 0 || committing {
				return nil
			}
			s.noteFresh(name, commits)
			g.commits++
			if w, err = s.offsets.Commit(name, commits); err == nil && !g.hasCommits {
				g.hasCommits = true
				s.settle(now, g)
			}
			return err
		})
		if w == nil {
			return err
		}
		return errors.Join(err, w.Wait(ctx))
	})
}
