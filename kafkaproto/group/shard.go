package group

import (
	"context"
	"errors"
	"sync"
	"time"

	"sluice/gateway/offsets"
	"sluice/gateway/table"
	"sluice/internal/budget"
	"sluice/internal/id"
)

// shard runs the groups of one slot, for as long as its table is open.
type shard struct {
	coordinator *Coordinator
	table       *table.Table
	offsets     *offsets.Store
	opened      time.Time
	load        func() error   // does its work once
	stores      sync.WaitGroup // added to under mu, until closed

	// mu guards the rest. It is held across the table's Submit, which does not
	// block, so that writes are in the order of the steps that made them.
	mu         sync.Mutex
	groups     map[offsets.Group]*group
	places     budget.Shares // counts groups
	parked     map[ticket]chan<- reply
	lastTicket ticket
	closed     bool
	fresh      map[offsets.Group]map[id.Log]bool // committed since a sweep began; nil between sweeps
}

// group is a machine and what the shell keeps beside it.
type group struct {
	machine
	name       offsets.Group
	hasCommits bool   // so it exists even if nobody ever joins
	commits    uint64 // counts those that were asked for
	charged    int    // its share of the coordinator's bytes
	timer      *time.Timer
	deleting   int // the deletions that are at work on other gateways

	storedAs Type              // empty if nothing is stored
	replaced bool              // what is stored is of an earlier machine
	write    *table.Write      // the latest that the table took
	unstored map[string][]byte // parts that the table has yet to take
	refused  error             // and why
}

func newShard(c *Coordinator, t *table.Table) *shard {
	s := &shard{
		coordinator: c,
		table:       t,
		opened:      time.Now(),
		offsets:     offsets.New(t, c.gateway.Catalog()),
		groups:      map[offsets.Group]*group{},
		parked:      map[ticket]chan<- reply{},
	}
	s.load = sync.OnceValue(func() error {
		err := s.locked(s.restore)
		if err != nil && !errors.Is(err, ErrNotCoordinator) {
			c.logger.Error("cannot load a slot's consumer groups", "error", err)
		}
		return err
	})
	return s
}

// locked runs step under mu, unless the slot is lost.
func (s *shard) locked(step func(now time.Time) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.table.Done():
		return ErrNotCoordinator // close is on its way
	default:
	}
	if s.closed {
		return ErrNotCoordinator
	}
	return step(time.Now())
}

// withGroup runs step under mu on a group that exists, or else returns
// ErrNotFound once that is certain.
func (s *shard) withGroup(ctx context.Context, name offsets.Group, step func(now time.Time, g *group) error) error {
	found := true
	err := s.locked(func(now time.Time) error {
		if g := s.groups[name]; g != nil {
			return step(now, g)
		}
		found = false
		return nil
	})
	if found {
		return err
	}
	if err := s.table.Confirm(ctx); err != nil {
		return err
	}
	return ErrNotFound
}

// withGroupOrNew runs step under mu on a group, or else on a new one, which
// exists only if step settles it.
func (s *shard) withGroupOrNew(name offsets.Group, step func(now time.Time, g *group) error) error {
	return s.locked(func(now time.Time) error {
		switch g := s.groups[name]; {
		case g != nil && g.deleting > 0:
			return errDeleting
		case g != nil:
			return step(now, g)
		case len(name.Name) > maxName:
			return ErrInvalidName
		case !s.places.Fits(s.coordinator.tenantOf(name), 1, maxGroupsInSlot) || s.coordinator.room(name) < overhead+len(name.Name):
			return ErrNoRoom
		default:
			return step(now, &group{machine: newClassic(), name: name})
		}
	})
}

// park returns a ticket, and where its reply will arrive.
func (s *shard) park() (ticket, <-chan reply) {
	replies := make(chan reply, 1)
	s.lastTicket++
	s.parked[s.lastTicket] = replies
	return s.lastTicket, replies
}

// settle carries out the effects of a group's steps, and sets its timer.
func (s *shard) settle(now time.Time, g *group) {
	for again := true; again; {
		out := g.drain()
		for _, r := range out.replies {
			s.parked[r.ticket] <- r
			delete(s.parked, r.ticket)
		}
		s.storeParts(g, out.parts)
		again = false
		if m, ok := g.machine.(*classic); ok && out.record != nil {
			if err := s.storeRecord(g, m, out); err != nil {
				m.stored(now, out.revision, err)
				again = true
			}
		}
	}
	if m, ok := g.machine.(*consumer); ok && m.classics > 0 && g.refused == nil {
		if next := m.downgraded(now, s.coordinator.topicsOf(g.name.Namespace)); next != nil {
			g.become(next)
		}
	}
	if g.unused() && !g.hasCommits && g.storedAs == "" {
		s.forget(g)
		return
	}
	s.groups[g.name] = g
	s.charge(g, overhead+len(g.name.Name)+g.size())
	s.arm(now, g)
}

func (s *shard) arm(now time.Time, g *group) {
	deadline := g.deadline()
	if retry := now.Add(storeRetry); g.refused != nil && (deadline.IsZero() || retry.Before(deadline)) {
		deadline = retry
	}
	switch {
	case deadline.IsZero():
		g.disarm()
	case g.timer == nil:
		g.timer = time.AfterFunc(deadline.Sub(now), func() {
			s.resume(g, func(now time.Time) { g.expire(now) }) // of whichever machine it has by then
		})
	default:
		g.timer.Reset(deadline.Sub(now))
	}
}

func (g *group) disarm() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}

// resume runs a step that no request asked for, if the group is still there.
func (s *shard) resume(g *group, step func(now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.groups[g.name] == g {
		now := time.Now()
		step(now)
		s.settle(now, g)
	}
}

func (s *shard) charge(g *group, bytes int) {
	tenant := s.coordinator.tenantOf(g.name)
	s.coordinator.bytes.Add(tenant, bytes-g.charged)
	s.places.Add(tenant, min(bytes, 1)-min(g.charged, 1))
	g.charged = bytes
}

func (s *shard) forget(g *group) {
	g.disarm()
	s.charge(g, 0)
	delete(s.groups, g.name)
}

// close sends the parked requests to look for the new coordinator.
func (s *shard) close() {
	s.mu.Lock()
	s.closed = true
	for _, g := range s.groups {
		s.forget(g)
	}
	for _, replies := range s.parked {
		replies <- reply{err: ErrNotCoordinator}
	}
	clear(s.parked)
	s.mu.Unlock()
	s.stores.Wait()
}
