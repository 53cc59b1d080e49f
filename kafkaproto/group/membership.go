package group

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/gateway/offsets"
)

// maxIDPrefix bounds how much of a client's name goes into its member id.
const maxIDPrefix = 200

// Join waits until the member is part of a generation. The group keeps the
// request's protocols.
func (c *Coordinator) Join(ctx context.Context, name offsets.Group, req Join) (Joined, error) {
	if name.Name == "" {
		return Joined{}, ErrInvalidName
	}
	if err := req.validate(); err != nil {
		return Joined{}, err
	}
	freshID := newMemberID(&req.Profile)
	var joined Joined
	var replies <-chan reply
	err := c.serve(ctx, name, func(ctx context.Context, s *shard) error {
		return s.durably(ctx, name, req.MemberID == "", func(now time.Time, g *group) (err error) {
			if old, ok := g.machine.(*consumer); ok && len(old.members) == 0 && g.refused == nil {
				if req.MemberID != "" {
					return ErrUnknownMember
				}
				next := newClassic()
				next.emptied = old.emptied
				g.become(next)
			}
			switch m := g.machine.(type) {
			case *classic:
				var t ticket
				t, replies = s.park()
				m.join(now, t, req, freshID, c.room(name))
			case *consumer:
				if err = g.refused; err == nil {
					joined, err = m.classicJoin(now, req, freshID, c.surroundingsOf(name))
				}
			default:
				err = ErrInconsistentProtocol
			}
			return err
		})
	})
	if err != nil || replies == nil {
		return joined, toMember(err)
	}
	r := await(ctx, replies)
	c.noteIfFull(name, r.err)
	return r.joined, r.err
}

// Sync waits until the generation's assignment is durable, and returns the
// member's part. The group keeps the request's assignments.
func (c *Coordinator) Sync(ctx context.Context, name offsets.Group, req Sync) (synced Synced, err error) {
	var replies <-chan reply
	err = c.asMember(ctx, name, func(ctx context.Context, s *shard) error {
		return s.durably(ctx, name, false, func(now time.Time, g *group) (err error) {
			switch m := g.machine.(type) {
			case *classic:
				var t ticket
				t, replies = s.park()
				m.sync(now, t, req)
			case *consumer:
				synced, err = m.classicSync(now, req, c.topicsOf(name.Namespace))
			default:
				err = ErrUnknownMember
			}
			return err
		})
	})
	if err != nil {
		return Synced{}, err
	}
	if replies == nil {
		return synced, nil
	}
	r := await(ctx, replies)
	return r.synced, r.err
}

// Heartbeat renews a member's session. ErrRebalancing asks it to join again.
func (c *Coordinator) Heartbeat(ctx context.Context, name offsets.Group, who Identity, generation int32) error {
	return c.asMember(ctx, name, func(ctx context.Context, s *shard) error {
		return s.withGroup(ctx, name, func(now time.Time, g *group) error {
			switch m := g.machine.(type) {
			case *classic:
				return m.heartbeat(now, who, generation)
			case *consumer:
				defer s.settle(now, g)
				return m.classicHeartbeat(now, who, generation, c.topicsOf(name.Namespace))
			default:
				return ErrUnknownMember
			}
		})
	})
}

// Leave removes members, and returns the outcome for each.
func (c *Coordinator) Leave(ctx context.Context, name offsets.Group, leavers []Identity) ([]error, error) {
	var errs []error
	err := c.asMember(ctx, name, func(ctx context.Context, s *shard) error {
		return s.durably(ctx, name, false, func(now time.Time, g *group) error {
			switch m := g.machine.(type) {
			case *classic:
				errs = m.leave(now, leavers)
			case *consumer:
				errs = m.leave(now, leavers)
			default:
				return ErrUnknownMember
			}
			return nil
		})
	})
	if errors.Is(err, ErrUnknownMember) {
		return newClassic().leave(time.Now(), leavers), nil
	}
	return errs, err
}

// asMember serves a request that only a member of an existing group can make.
func (c *Coordinator) asMember(ctx context.Context, name offsets.Group, request func(context.Context, *shard) error) error {
	if name.Name == "" {
		return ErrInvalidName
	}
	return toMember(c.serve(ctx, name, request))
}

// toMember words a missing group as its member must hear it: that makes it
// drop its id and join afresh.
func toMember(err error) error {
	if errors.Is(err, ErrNotFound) {
		return ErrUnknownMember
	}
	return err
}

// await leaves the request parked if its connection ends. As in Kafka, only a
// timeout or a leave takes a member out of its group.
func await(ctx context.Context, replies <-chan reply) reply {
	select {
	case r := <-replies:
		return r
	case <-ctx.Done():
		return reply{err: ctx.Err()}
	}
}

// newMemberID has Kafka's form: the instance or client id, and then a UUID.
func newMemberID(p *Profile) string {
	prefix := p.InstanceID
	if prefix == "" {
		prefix = p.ClientID
	}
	prefix = strings.ToValidUTF8(prefix[:min(len(prefix), maxIDPrefix)], "")
	var u [16]byte
	_, _ = rand.Read(u[:]) // never fails
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
