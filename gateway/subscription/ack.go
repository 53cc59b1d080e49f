package subscription

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"sluice/gateway/managedlog"
	"sluice/internal/id"
)

const (
	maxUnresolved = 1 << 18
	resolveBytes  = 256 << 10
)

// Ack acknowledges a message, or part of one.
type Ack struct {
	Offset id.Offset // of the message
	// Unacked, if not nil, has a bit set for each record that stays unacknowledged.
	Unacked []uint64
}

// pendingAck is an ack of a message whose extent has to be read from the log,
// as when its consumer got it from an earlier owner.
type pendingAck struct {
	Ack
	cumulative bool
}

// Ack acknowledges messages and, if cumulative, all before them. Those that name
// no message are ignored. It never blocks. Unless it returns an error, it calls
// saved, if that is not nil, from another goroutine once the acks are durable.
func (c *Consumer) Ack(acks []Ack, cumulative bool, saved func(error)) error {
	s := c.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := c.mayAck(cumulative); err != nil {
		return err
	}
	if len(s.saved.unresolved) >= maxUnresolved {
		return fmt.Errorf("%w: %d acks wait for the log", ErrLimit, maxUnresolved)
	}
	c.totals.lastAck = time.Now()
	s.totals.lastAck = c.totals.lastAck

	var from, to id.Offset // whole messages in a row, which are acknowledged together
	for _, a := range acks {
		first, end, known := s.flow.extent(a.Offset)
		switch {
		case a.Offset < 0:
		case !known:
			a.Unacked = slices.Clone(a.Unacked)
			s.saved.unresolved = append(s.saved.unresolved, pendingAck{a, cumulative})
		case cumulative || a.Unacked != nil || first != a.Offset:
			s.apply(pendingAck{a, cumulative}, first, end)
		case first == to:
			to = end
		default:
			s.acknowledge(from, to)
			from, to = first, end
		}
	}
	s.acknowledge(from, to)

	if saved != nil {
		return s.whenSaved(saved)
	}
	if len(s.saved.unresolved) > 0 {
		s.saveNow()
	}
	return nil
}

func (c *Consumer) mayAck(cumulative bool) error {
	switch {
	case c.closed:
		return ErrClosed
	case cumulative && c.cfg.Type.shares():
		return fmt.Errorf("%w: a cumulative ack would take other consumers' messages on a %s subscription", ErrInvalid, c.cfg.Type)
	}
	return nil
}

// apply acknowledges what an ack says of the message that has its offset.
func (s *Subscription) apply(a pendingAck, first, end id.Offset) {
	for from, to := range a.covers(first, end) {
		s.acknowledge(from, to)
	}
}

// covers yields the ranges that an ack names, given the offsets of its message.
func (a pendingAck) covers(first, end id.Offset) iter.Seq2[id.Offset, id.Offset] {
	return func(yield func(from, to id.Offset) bool) {
		more := func(from, to id.Offset) bool { return from >= to || yield(from, to) }
		if a.cumulative && !more(0, first) {
			return
		}
		if a.Offset != first && (!a.cumulative || a.Offset != end-1) {
			return // inside a batch: it names no message, and a cumulative ack rounds down
		}
		from := first
		for at := first; at < end && int(at-first)/64 < len(a.Unacked); at++ {
			if i := at - first; a.Unacked[i/64]>>(i%64)&1 == 1 {
				if !more(from, at) {
					return
				}
				from = at + 1
			}
		}
		more(from, end)
	}
}

// acknowledge is the one way in which offsets leave the backlog.
func (s *Subscription) acknowledge(from, to id.Offset) {
	if from >= to || s.deleted {
		return
	}
	s.cursor.ack(from, to)
	s.saveSoon()
	d := s.flow
	if d == nil {
		return
	}
	policy := s.set.policy.Load()
	for r := range d.out.within(from, to) {
		wasBlocked := r.value.consumer.blocked(policy)
		if keyFreed := d.release(r); wasBlocked || keyFreed {
			s.poke()
		}
	}
	if d.replay.count() >= lookAhead || policy.Ended {
		s.poke()
	}
	d.replay.clear(from, to)
	d.withheld.clear(from, to)
	d.forgetBelow(s.cursor.floor())
}

// resolve applies the acks that wait for the log.
func (s *Subscription) resolve() error {
	s.mu.Lock()
	cursor, acks := s.cursor, slices.Clone(s.saved.unresolved)
	s.mu.Unlock()
	if len(acks) == 0 {
		return nil
	}
	taken := len(acks)
	slices.SortFunc(acks, func(a, b pendingAck) int { return cmp.Compare(a.Offset, b.Offset) })
	for len(acks) > 0 {
		got, err := s.set.shown.Read(s.set.ctx, acks[0].Offset, resolveBytes)
		if err != nil && !errors.Is(err, managedlog.ErrOutOfRange) {
			return err
		}
		s.mu.Lock()
		if s.cursor == cursor {
			acks = acks[max(s.applyWithin(acks, &got), 1):]
		} else {
			acks = nil // a seek has made them void
		}
		s.mu.Unlock()
		got.Release()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cursor == cursor && !s.deleted {
		s.saved.unresolved = slices.Clone(s.saved.unresolved[taken:])
	}
	s.poke()
	return nil
}

// applyWithin applies the first of the sorted acks, as far as the batches reach,
// and returns how many.
func (s *Subscription) applyWithin(acks []pendingAck, got *managedlog.Batches) (n int) {
	for i := range got.List {
		b := &got.List[i]
		for ; n < len(acks) && acks[n].Offset < b.End(); n++ {
			if a := acks[n]; b.Format.Indivisible() && a.Offset >= b.Base {
				s.apply(a, b.Base, b.End())
			} else {
				s.apply(a, a.Offset, a.Offset+1)
			}
		}
	}
	return n
}
