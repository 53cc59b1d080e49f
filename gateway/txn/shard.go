package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/table"
	"sluice/internal/budget"
	"sluice/internal/id"
)

const (
	maxParticipants = 1 << 16
	// maxGatewayBytes bounds all shards. An entry and a participant each cost their key and overhead.
	maxGatewayBytes = 512 << 20
	overhead        = 256
)

// The second part of a key.
const (
	namedPart       = "n"
	anonymousPart   = "a"
	participantPart = "p"
)

var errUnreadable = errors.New("cannot read a slot's transactions")

// shard runs the transactions of one slot, for as long as its table is open. Its
// memory is ahead of the table by the writes in flight. If one fails, so does the table.
type shard struct {
	*Coordinator
	table *table.Table
	load  func() error // does its work once

	ctx    context.Context // ends when it closes
	cancel context.CancelFunc
	tasks  sync.WaitGroup // added to under mu, until ctx ends

	mu      sync.Mutex // guards the rest, and the entries' fields. It is held across Submit, which does not block.
	entries map[table.Key]*entry
	owned   budget.Shares // what the entries that have an owner are charged
}

// entry is a transaction, and for a named one the series that it is the last of.
type entry struct {
	state
	key          table.Key
	owner        Owner
	participants map[Participant]struct{}
	charged      int
	timer        *time.Timer
	due          time.Time
	finished     chan struct{} // while Ending; closed when it has Ended
	// suspectBefore is when the newest connection that added to the open transaction
	// was made, if an earlier transaction had the same epoch. See Ender.Connected.
	suspectBefore time.Time
}

func participantsKey(txn id.Txn) table.Key {
	return table.Transactions.With(participantPart, string(txn[:]))
}

func newShard(c *Coordinator, t *table.Table) *shard {
	s := &shard{Coordinator: c, table: t, entries: map[table.Key]*entry{}}
	s.ctx, s.cancel = context.WithCancel(c.ctx)
	s.load = sync.OnceValue(func() error {
		err := s.locked(s.restore)
		if errors.Is(err, errUnreadable) {
			c.logger.Error("a slot's transactions cannot go on", "error", err)
		}
		return err
	})
	return s
}

func (s *shard) restore() error {
	var loaded []*entry
	for _, part := range []string{namedPart, anonymousPart} {
		for key, value := range s.table.Scan(table.Transactions.With(part)) {
			e := &entry{key: key, participants: map[Participant]struct{}{}, suspectBefore: s.coordinatedSince(key)}
			var err error
			if e.state, e.owner, err = parseState(value); err != nil {
				return fmt.Errorf("%w: key %q: %w", errUnreadable, key, err)
			}
			for key := range s.table.Scan(participantsKey(e.Txn)) {
				parts := key.Parts()
				p, err := parseParticipant(parts[len(parts)-1])
				if err != nil {
					return fmt.Errorf("%w: key %q: %w", errUnreadable, key, err)
				}
				e.participants[p] = struct{}{}
			}
			loaded = append(loaded, e)
		}
	}
	for _, e := range loaded {
		s.charge(e, e.baseCost())
		for p := range e.participants {
			s.charge(e, costOf(p))
		}
		s.entries[e.key] = e
		s.entered(e, Empty, nil)
	}
	return nil
}

func (e *entry) baseCost() int { return overhead + len(e.key) + e.owner.size() }

func costOf(p Participant) int { return overhead + len(p.name) }

// locked runs step under mu, unless the slot is lost.
func (s *shard) locked(step func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.table.Done():
	case <-s.ctx.Done():
	default:
		return step()
	}
	return managedlog.ErrClosed
}

// store submits an entry's next state and new participants, and moves memory on to
// them. It writes even if nothing changes, for a caller that needs proof of the slot.
func (s *shard) store(e *entry, next state, added []Member) (*table.Write, error) {
	var changes []table.Change
	if next != e.state {
		next.Updated = time.Now().UnixMilli()
		changes = append(changes, table.Put(e.key, next.encode(e.owner)))
	}
	cost := 0
	if s.entries[e.key] == nil {
		cost = e.baseCost()
	}
	for _, m := range added {
		changes, cost = append(changes, table.Put(participantsKey(next.Txn).With(m.Participant.encode()), m.value())), cost+costOf(m.Participant)
	}
	finishes := e.Phase == Ending && next.Phase == Ended
	switch {
	case finishes:
		changes, cost = append(changes, table.DeletePrefix(participantsKey(e.Txn))), e.baseCost()-e.charged
	case len(e.participants)+len(added) > maxParticipants:
		return nil, fmt.Errorf("%w: the most is %d", ErrTooLarge, maxParticipants)
	}
	if err := s.checkRoom(e, cost); err != nil {
		return nil, err
	}
	w, err := s.table.Submit(changes...)
	if err != nil {
		return nil, err
	}

	if finishes || e.participants == nil {
		e.participants = map[Participant]struct{}{}
	}
	for _, m := range added {
		e.participants[m.Participant] = struct{}{}
	}
	s.charge(e, cost)
	was := e.Phase
	e.state, s.entries[e.key] = next, e
	s.entered(e, was, w)
	return w, nil
}

// entered does what an entry's phase asks for. stored is the write of that, or nil if it is durable.
func (s *shard) entered(e *entry, was Phase, stored *table.Write) {
	if e.Phase == Open && was == Open {
		return
	}
	s.metrics.unfinished.Add(unfinished(e.Phase) - unfinished(was))
	if was == Ending && e.Phase != Ending {
		close(e.finished)
		s.metrics.ended.WithLabelValues(e.Outcome.String()).Inc()
	}
	if was != Ending && e.Phase == Ending {
		e.finished = make(chan struct{})
		ending, participants := e.state, slices.Collect(maps.Keys(e.participants))
		s.tasks.Go(func() { s.finish(e, ending, participants, stored) })
	}
	s.arm(e)
}

func unfinished(p Phase) float64 {
	if p == Open || p == Ending {
		return 1
	}
	return 0
}

// forget takes an entry out of memory.
func (s *shard) forget(e *entry) {
	if e.timer != nil {
		e.timer.Stop()
	}
	s.charge(e, -e.charged)
	s.metrics.unfinished.Sub(unfinished(e.Phase))
	delete(s.entries, e.key)
}

func (s *shard) close() {
	s.mu.Lock()
	s.cancel()
	for _, e := range s.entries {
		s.forget(e)
	}
	s.mu.Unlock()
	s.tasks.Wait()
}

// step decides on a request, with mu held. e is nil if there is no such entry. It
// returns its write, if it made one.
type step func(s *shard, e *entry, spare id.Producer) (*table.Write, error)

// run takes a step on the entry of a key, and returns once its answer is certain.
// A step that fails with ErrConcurrent is taken again when the transaction has ended.
func (c *Coordinator) run(ctx context.Context, slot id.Slot, key table.Key, take step) error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	s, err := c.shardOf(ctx, slot)
	if err != nil {
		return err
	}
	for spare := id.Producer(-1); ; {
		var w *table.Write
		var finished chan struct{}
		answer := s.locked(func() (err error) {
			e := s.entries[key]
			if w, err = take(s, e, spare); errors.Is(err, ErrConcurrent) {
				finished = e.finished
			}
			return err
		})
		switch {
		case errors.Is(answer, errNeedsProducer):
			if spare, err = c.gateway.NewProducerID(ctx); err != nil {
				return err
			}
		case finished != nil:
			spare = -1 // the step may have used it
			if err := s.await(ctx, finished); err != nil {
				return err
			}
		case w != nil:
			return w.Wait(ctx)
		default:
			if err := s.table.Confirm(ctx); err != nil {
				return err
			}
			return answer
		}
	}
}

// await waits for a transaction to have ended.
func (s *shard) await(ctx context.Context, finished <-chan struct{}) error {
	select {
	case <-finished:
		return nil
	case <-s.ctx.Done():
		return managedlog.ErrClosed
	case <-ctx.Done():
		return ErrConcurrent
	}
}
