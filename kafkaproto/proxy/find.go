package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"sluice/gateway/roster"
	"sluice/internal/hop"
	"sluice/internal/id"
)

// patienceEvery is how seldom a connection waits for a failover, in multiples of that
// wait, so that a gateway that stays out of reach does not slow down the rest.
const patienceEvery = 5

// topicRef is a topic as a request names it: by id, unless that is zero.
type topicRef struct {
	name string
	id   id.Topic
}

func (s *session) client() hop.Client {
	return hop.Client{
		Protocol: hop.Kafka, Principal: roster.Vouch(s.server.cfg.Auth, s.login.principal), Remote: s.origin.Remote,
		Entrance: s.server.cfg.Entrances[s.origin.Listener], Connected: s.connected,
	}
}

// linkTo returns the session's link to a gateway, which it dials if need be.
func (s *session) linkTo(g *roster.Gateway) (*link, error) {
	if l := s.links[g]; l != nil && l.alive() {
		return l, nil
	}
	maps.DeleteFunc(s.links, func(_ *roster.Gateway, l *link) bool { return !l.alive() })
	conn, err := g.Dial(s.ctx, s.client())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errGateway, err)
	}
	return s.newLink(g, conn), nil
}

// anyLink keeps to one gateway while it can, so that what the client learns never goes back in time.
func (s *session) anyLink() (*link, error) {
	if s.home != nil && s.home.alive() {
		return s.home, nil
	}
	maps.DeleteFunc(s.links, func(_ *roster.Gateway, l *link) bool { return !l.alive() })
	for _, s.home = range s.links {
		return s.home, nil
	}
	conn, g, err := s.roster.DialAny(s.ctx, s.client())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errGateway, err)
	}
	s.home = s.newLink(g, conn)
	return s.home, nil
}

// ownerOfKey is owner for a group or a transactional id.
func (c *call) ownerOfKey(key string) (*link, error) {
	return c.owner(c.roster.Slot(c.login.principal.Home, key, 0))
}

// ownerOfPartition is owner for a partition.
func (c *call) ownerOfPartition(topic topicRef, partition int32) (*link, error) {
	slot, known := c.slotOf(topic, partition)
	if !known {
		return c.anyLink()
	}
	return c.owner(slot)
}

func (c *call) slotOf(topic topicRef, partition int32) (slot id.Slot, known bool) {
	home := c.login.principal.Home
	if topic.id == (id.Topic{}) {
		return c.roster.Slot(home, topic.name, partition), true
	}
	name, known := c.roster.Topic(topic.id)
	if !known && !c.synced {
		ctx, cancel := context.WithTimeout(c.ctx, c.server.timeouts.sync)
		defer cancel()
		c.synced, _ = true, c.roster.SyncTopics(ctx) // without etcd, what is in memory must do
		name, known = c.roster.Topic(topic.id)
	}
	return c.roster.Slot(home, name.Name, partition), known && name.Namespace == home
}

// owner returns the link to a slot's owner, the same for all of one call. If there is
// none, it returns another gateway's, which will say so in the API's own terms.
func (c *call) owner(slot id.Slot) (l *link, err error) {
	if l = c.routed[slot]; l != nil {
		return l, nil
	}
	if l, err = c.awaitOwner(slot); l == nil && err == nil {
		l, err = c.anyLink()
	}
	if c.routed == nil {
		c.routed = map[id.Slot]*link{}
	}
	c.routed[slot] = l
	return l, err
}

func (s *session) awaitOwner(slot id.Slot) (*link, error) {
	wait := s.server.timeouts.failover
	for {
		state := s.roster.State()
		if g := state.Owner(slot); g != nil {
			if l, err := s.linkTo(g); err == nil || errors.Is(err, hop.ErrRefused) {
				return l, err
			}
		}
		if time.Since(s.patientAt) > patienceEvery*wait {
			s.patientAt = time.Now()
		}
		left := wait - time.Since(s.patientAt)
		if left <= 0 {
			return nil, nil
		}
		select {
		case <-state.Changed():
		case <-time.After(left):
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		}
	}
}

// syncedState is the roster's latest, as far as etcd can be asked.
func (s *session) syncedState() *roster.State {
	ctx, cancel := context.WithTimeout(s.ctx, s.server.timeouts.sync)
	defer cancel()
	_ = s.roster.Sync(ctx) // without etcd no slot moves
	return s.roster.State()
}
