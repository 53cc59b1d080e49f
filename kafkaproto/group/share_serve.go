package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/client"
	"sluice/gateway/offsets"
	"sluice/internal/id"
)

const (
	// sharePatience is how long a heartbeat waits for shares to be made, which spares
	// a new member a whole interval with nothing assigned.
	sharePatience = 2 * time.Second
	// shareRoundTime bounds one round of making shares. What it made stays made.
	shareRoundTime = 15 * time.Second
	// The limits on the topics, and on the partitions of each, that one task works on at a time.
	shareTopicsAtOnce     = 8
	sharePartitionsAtOnce = 32
)

// sharePreparation is a goroutine that makes the shares that a group's members want.
type sharePreparation struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func checkShareName(name string) error {
	if name == "" || len(name) > client.MaxShareName || !utf8.ValidString(name) {
		return fmt.Errorf("%w, and a share group's at most %d, of UTF-8", ErrInvalidName, client.MaxShareName)
	}
	return nil
}

// withShare is [shard.durably] for a share group.
func (s *shard) withShare(ctx context.Context, name offsets.Group, create bool, step func(now time.Time, g *share) error) error {
	return s.durably(ctx, name, create, func(now time.Time, g *group) error {
		if create && g.summary().Type == Classic && g.unused() && !g.hasCommits {
			g.become(newShare())
		}
		m, err := as[*share](g, Share)
		if err != nil {
			return err
		}
		return step(now, m)
	})
}

// shareGenerations returns a source of generations, each above all that any
// coordinator has given the group, deleted since or not.
func (c *Coordinator) shareGenerations(name offsets.Group) (func() int64, error) {
	slots := c.gateway.Slots()
	claim, err := slots.Claim(slots.OfKey(name.Namespace, name.Name))
	if err != nil {
		return nil, err
	}
	return func() int64 { return int64(claim.Epoch)<<32 | int64(c.shareGeneration.Add(1)) }, nil
}

// ShareHeartbeat lets a member join, stay in or leave a share group.
func (c *Coordinator) ShareHeartbeat(ctx context.Context, name offsets.Group, beat ShareHeartbeat) (standing ShareStanding, err error) {
	if err := checkShareName(name.Name); err != nil {
		return standing, err
	}
	settings := SettingsOf(c.gateway.Catalog(), name)
	err = c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		if beat.Epoch < 0 {
			standing.Epoch = beat.Epoch
			return s.withShare(ctx, name, false, func(_ time.Time, g *share) error { return g.leave(beat.MemberID) })
		}
		generation, err := c.shareGenerations(name)
		if err != nil {
			return err
		}
		var preparing *sharePreparation
		reconcile := func(_ time.Time, g *share) (err error) {
			standing, err = g.reconcile(&beat)
			standing.Interval = settings.ShareHeartbeatInterval
			return err
		}
		err = s.withShare(ctx, name, beat.Epoch == 0, func(now time.Time, g *share) error {
			if err := g.admit(now, &beat, settings.ShareSessionTimeout, c.room(name)); err != nil {
				return err
			}
			lacking, err := g.want(&beat, generation)
			if lacking || err != nil {
				preparing = s.prepareShares(name, g) // which also makes room, by forgetting deleted topics
				return err
			}
			return reconcile(now, g)
		})
		if err != nil || preparing == nil {
			return err
		}
		select {
		case <-preparing.done:
		case <-time.After(min(sharePatience, settings.ShareSessionTimeout/2)):
		case <-ctx.Done():
		}
		return s.withShare(ctx, name, false, reconcile)
	})
	return standing, err
}

// prepareShares sees that a preparation is under way. The caller holds mu.
func (s *shard) prepareShares(name offsets.Group, g *share) *sharePreparation {
	if g.preparing == nil {
		ctx, cancel := context.WithCancel(s.coordinator.ctx)
		p := &sharePreparation{cancel: cancel, done: make(chan struct{})}
		g.preparing = p
		s.stores.Go(func() {
			defer close(p.done)
			defer cancel()
			for more := true; more; {
				err := s.prepareRound(ctx, name, g)
				if err != nil && !errors.Is(err, ErrNotCoordinator) && ctx.Err() == nil {
					s.coordinator.logStoreFailure(name, fmt.Errorf("making its shares: %w", err))
				}
				s.mu.Lock()
				if more = err == nil && len(g.lacking()) > 0; !more {
					g.preparing = nil // after a failure, the next heartbeat starts another
				}
				s.mu.Unlock()
			}
		})
	}
	return g.preparing
}

// lacking returns copies of the topics that have fewer shares than are wanted.
func (g *share) lacking() map[id.Topic]shareTopic {
	lacking := map[id.Topic]shareTopic{}
	for topic, state := range g.topics {
		if !state.Doomed && state.Ready < state.wanted {
			lacking[topic] = *state
		}
	}
	return lacking
}

// prepareRound makes the shares that are wanted now, and forgets the topics that were deleted.
func (s *shard) prepareRound(ctx context.Context, name offsets.Group, g *share) error {
	ctx, cancel := context.WithTimeout(ctx, shareRoundTime)
	defer cancel()
	step := func(f func()) error {
		return s.withShare(ctx, name, false, func(_ time.Time, found *share) error {
			if found != g {
				return ErrNotFound
			}
			f()
			return nil
		})
	}
	var known []id.Topic
	var lacking map[id.Topic]shareTopic
	if err := step(func() { known, lacking = slices.Collect(maps.Keys(g.topics)), g.lacking() }); err != nil {
		return err
	}
	// Only a catalog that has caught up since can say that one of those is gone.
	topics := s.coordinator.gateway.Catalog()
	if err := topics.Sync(ctx); err != nil {
		return err
	}
	if gone := slices.DeleteFunc(known, func(topic id.Topic) bool { return topics.ByID(topic) != nil }); len(gone) > 0 {
		err := step(func() {
			for _, topic := range gone {
				g.dropTopic(topic)
			}
		})
		if err != nil {
			return err
		}
	}
	var all errgroup.Group
	all.SetLimit(shareTopicsAtOnce)
	for topic, state := range lacking {
		all.Go(func() error {
			t := topics.ByID(topic)
			if t == nil {
				return nil
			}
			err := eachSharePartition(ctx, state.Ready, state.wanted, func(ctx context.Context, partition int32) error {
				start := client.Unstarted
				if partition >= state.Initial {
					start = 0
				}
				return s.coordinator.peers.MakeShare(ctx, client.Ref{Topic: t, Partition: partition}, client.Share{Name: name.Name, Generation: state.Generation}, start)
			})
			if err != nil {
				return err
			}
			return step(func() {
				if now := g.topics[topic]; now != nil && now.Generation == state.Generation {
					now.Ready = max(now.Ready, state.wanted)
					g.storeTopic(topic)
				}
			})
		})
	}
	return all.Wait()
}

func eachSharePartition(ctx context.Context, from, to int32, call func(context.Context, int32) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(sharePartitionsAtOnce)
	for partition := from; partition < to; partition++ {
		calls.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return call(ctx, partition)
		})
	}
	return calls.Wait()
}

// DescribeShare returns a share group and its members, or ErrNotFound.
func (c *Coordinator) DescribeShare(ctx context.Context, name offsets.Group) (d ShareDescription, err error) {
	err = c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		return s.withShare(ctx, name, false, func(_ time.Time, g *share) error {
			d = g.describe()
			return nil
		})
	})
	return d, err
}
