package group

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/offsets"
	"sluice/internal/id"
)

// Shares names a group's shares in each of some topics.
type Shares map[id.Topic]client.Share

// SharesOf returns the shares that a share group has now, or ErrNotFound. Some may
// not have been made, and some may be of deleted topics.
func (c *Coordinator) SharesOf(ctx context.Context, name offsets.Group) (Shares, error) {
	shares := Shares{}
	return shares, c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		err := s.withShare(ctx, name, false, func(_ time.Time, g *share) error {
			for topic, state := range g.topics {
				if !state.Doomed {
					shares[topic] = client.Share{Name: name.Name, Generation: state.Generation}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		return s.table.Confirm(ctx)
	})
}

// AdoptShares gives a share group that has no members state in some topics, so that
// the caller may move its shares there. It makes the group if there is none.
func (c *Coordinator) AdoptShares(ctx context.Context, name offsets.Group, topics []*catalog.Topic) (Shares, error) {
	if err := checkShareName(name.Name); err != nil {
		return nil, err
	}
	shares := Shares{}
	return shares, c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		generation, err := c.shareGenerations(name)
		if err != nil {
			return err
		}
		err = s.withShare(ctx, name, true, func(_ time.Time, g *share) error {
			if len(g.members) > 0 {
				return ErrNotEmpty
			}
			if len(topics) > 0 {
				g.storeEpochs() // so that the group outlives its topics
			}
			for _, t := range topics {
				state, err := g.adopt(t, generation)
				if err != nil {
					return err
				}
				shares[t.ID] = client.Share{Name: name.Name, Generation: state.Generation}
			}
			return nil
		})
		if err != nil {
			return err
		}
		return s.table.Confirm(ctx) // or another coordinator may have members
	})
}

// DeleteShares deletes the state that a share group with no members has in some
// topics, and returns those in which it had any.
func (c *Coordinator) DeleteShares(ctx context.Context, name offsets.Group, topics []id.Topic) (Shares, error) {
	return c.deleteShares(ctx, name, func(*share) []id.Topic { return topics })
}

func (g *share) cleanup() func(context.Context, *Coordinator, offsets.Group) error {
	return func(ctx context.Context, c *Coordinator, name offsets.Group) error {
		_, err := c.deleteShares(ctx, name, func(found *share) []id.Topic {
			if found != g {
				return nil // another deletion has finished, and the name is a new group's
			}
			return slices.Collect(maps.Keys(g.topics))
		})
		return err
	}
}

// deleteShares takes effect, for all of the topics, in its first write. The rest
// frees the partitions' tables, and is done again by the next try if it is cut short.
func (c *Coordinator) deleteShares(ctx context.Context, name offsets.Group, choose func(*share) []id.Topic) (Shares, error) {
	doomed := Shares{}
	return doomed, c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		var preparing *sharePreparation
		err := s.withShare(ctx, name, false, func(_ time.Time, g *share) error {
			if len(g.members) > 0 {
				return ErrNotEmpty
			}
			for _, topic := range choose(g) {
				if state := g.topics[topic]; state != nil {
					state.Doomed, doomed[topic] = true, client.Share{Name: name.Name, Generation: state.Generation}
					g.storeTopic(topic)
				}
			}
			preparing = g.preparing
			return nil
		})
		if err != nil {
			return err
		}
		if preparing != nil {
			preparing.cancel()
			<-preparing.done
		}
		if err := errors.Join(s.table.Confirm(ctx), c.gateway.Catalog().Sync(ctx)); err != nil {
			return err
		}
		var all errgroup.Group
		all.SetLimit(shareTopicsAtOnce)
		for topic, dead := range doomed {
			all.Go(func() error { return s.clearShares(ctx, name, topic, dead) })
		}
		return all.Wait()
	})
}

// clearShares deletes a doomed topic's shares, and then forgets it.
func (s *shard) clearShares(ctx context.Context, name offsets.Group, topic id.Topic, dead client.Share) error {
	if t := s.coordinator.gateway.Catalog().ByID(topic); t != nil {
		err := eachSharePartition(ctx, 0, t.Partitions, func(ctx context.Context, partition int32) error {
			return s.coordinator.peers.DeleteShare(ctx, client.Ref{Topic: t, Partition: partition}, dead)
		})
		if err != nil && !errors.Is(err, catalog.ErrNotFound) { // a deleted topic takes its shares with it
			return err
		}
	}
	return s.withShare(ctx, name, false, func(_ time.Time, g *share) error {
		if state := g.topics[topic]; state != nil && state.Generation == dead.Generation {
			g.dropTopic(topic)
		}
		return nil
	})
}
