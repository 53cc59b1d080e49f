package group

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/metadata"
)

// Describe returns a classic group and its members, or ErrNotFound.
func (c *Coordinator) Describe(ctx context.Context, name offsets.Group) (d Description, err error) {
	err = c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		return s.withGroup(ctx, name, func(_ time.Time, g *group) error {
			m, err := as[*classic](g, Classic)
			if err == nil {
				d = m.describe()
			}
			return err
		})
	})
	return d, err
}

// Delete removes a group that has no members, with its commits.
func (c *Coordinator) Delete(ctx context.Context, name offsets.Group) error {
	return c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		var w *table.Write
		var g *group
		var cleanup func(context.Context, *Coordinator, offsets.Group) error
		err := s.withGroup(ctx, name, func(_ time.Time, found *group) (err error) {
			g = found
			switch m, elsewhere := g.machine.(scattered); {
			case g.summary().State != Empty:
				err = ErrNotEmpty
			case elsewhere:
				cleanup = m.cleanup()
				g.deleting++
			default:
				w, err = s.remove(g)
			}
			return err
		})
		if cleanup != nil {
			outcome := cleanup(ctx, c, name)
			err = s.locked(func(time.Time) (err error) {
				g.deleting--
				if outcome == nil && s.groups[name] == g {
					w, err = s.remove(g)
				}
				return cmp.Or(outcome, err)
			})
		}
		switch {
		case err != nil:
			return err
		case w == nil: // another deletion got there first
			return s.table.Confirm(ctx)
		default:
			return w.Wait(ctx)
		}
	})
}

// List returns, by name, the groups of a namespace that this gateway coordinates.
func (c *Coordinator) List(ctx context.Context, namespace metadata.Namespace) ([]Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	tables, err := c.gateway.Tables(ctx)
	if err != nil {
		return nil, err
	}
	// All at once, so that the checks of the slots' epochs share a batch.
	lists := make([][]Summary, len(tables))
	var all errgroup.Group
	for i, t := range tables {
		all.Go(func() error {
			s, err := c.shardOn(t)
			if err != nil {
				return err
			}
			if lists[i], err = s.list(namespace); err != nil {
				return err
			}
			return t.Confirm(ctx)
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	list := slices.Concat(lists...)
	slices.SortFunc(list, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}

func (s *shard) list(namespace metadata.Namespace) (list []Summary, err error) {
	err = s.locked(func(time.Time) error {
		for name, g := range s.groups {
			if name.Namespace == namespace {
				summary := g.summary()
				summary.Name = name.Name
				list = append(list, summary)
			}
		}
		return nil
	})
	return list, err
}
