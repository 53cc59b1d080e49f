package txn

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	"sluice/gateway/record"
	"sluice/gateway/table"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	maxNameBytes = 1<<15 - 1
	// tellPatience is how long the end of a named transaction waits for its participants.
	// They are told in any case, but a client that then reads finds its own writes.
	tellPatience = 250 * time.Millisecond
)

// Name is a transactional id.
type Name struct {
	Namespace metadata.Namespace
	ID        string
}

func (n Name) key() table.Key {
	return table.Transactions.With(namedPart, n.Namespace.Tenant, n.Namespace.Name, n.ID)
}

func nameOf(key table.Key) (n Name, ok bool) {
	parts := key.Parts()
	if len(parts) != 4 || parts[0] != namedPart {
		return n, false
	}
	return Name{Namespace: metadata.Namespace{Tenant: parts[1], Name: parts[2]}, ID: parts[3]}, true
}

// MarshalText keeps the id's bytes, which JSON would take for UTF-8.
func (n Name) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(n.key())), nil
}

// UnmarshalText reads what MarshalText wrote.
func (n *Name) UnmarshalText(text []byte) error {
	key, err := base64.StdEncoding.AppendDecode(nil, text)
	var ok bool
	if *n, ok = nameOf(table.Key(key)); err != nil || !ok {
		return errMalformed
	}
	return nil
}

func checkTimeout(timeout, limit time.Duration) error {
	if timeout < time.Millisecond || timeout > limit {
		return fmt.Errorf("%w: %v, and it must be from 1ms to %v", ErrTimeout, timeout, limit)
	}
	return nil
}

// Init starts a producer under a name. It fences any earlier one, and returns once
// that one's transaction has ended. A producer that starts again says who it was,
// and fails with ErrFenced if another has had the name since.
func (c *Coordinator) Init(ctx context.Context, name Name, was *Producer, timeout time.Duration) (p Producer, err error) {
	if name.ID == "" || len(name.ID) > maxNameBytes {
		return p, fmt.Errorf("%w: a transactional id has 1 to %d bytes", ErrInvalid, maxNameBytes)
	}
	if err := checkTimeout(timeout, MaxTimeout); err != nil {
		return p, err
	}
	if was == nil {
		was = new(nobody())
	}
	slot, key := c.locate(Ref{Name: name})
	err = c.run(ctx, slot, key, func(s *shard, e *entry, spare id.Producer) (_ *table.Write, err error) {
		next := state{Producer: Producer{ID: spare}, Last: nobody()}
		switch {
		case e != nil:
			next, err = e.initialised(*was, spare)
		case spare < 0:
			err = errNeedsProducer
		default:
			e = &entry{key: key}
		}
		if err != nil {
			return nil, err
		}
		p, next.Timeout = next.Producer, timeout.Milliseconds()
		w, err := s.store(e, next, nil)
		if err == nil && next.Phase == Ending {
			return nil, ErrConcurrent
		}
		return w, err
	})
	return p, err
}

// Ender is a producer that ends its transaction.
type Ender struct {
	Producer Producer
	// Raise gives it a new epoch, so that no late request can touch its next transaction.
	Raise bool
	// Connected is when its connection was made. Without Raise, that is all that tells
	// a request which it gave up on, and sent again on a new connection, from its next.
	Connected time.Time
}

// coordinatedSince is the time from which this gateway has seen all that befell a name.
// An older connection may bear a request that its client has since repeated elsewhere.
func (c *Coordinator) coordinatedSince(key table.Key) time.Time {
	since := *c.lastLoss.Load()
	if name, ok := nameOf(key); ok {
		slot, _ := c.locate(Ref{Name: name})
		if claim, err := c.gateway.Slots().Claim(slot); err == nil && claim.Since.After(since) { // without one, it answers nothing
			return claim.Since
		}
	}
	return since
}

// End stores the outcome of a name's open transaction, and returns who the producer now is.
func (c *Coordinator) End(ctx context.Context, name Name, by Ender, outcome record.Outcome) (p Producer, err error) {
	var wait func(context.Context) error
	slot, key := c.locate(Ref{Name: name})
	err = c.run(ctx, slot, key, func(s *shard, e *entry, spare id.Producer) (w *table.Write, err error) {
		var next state
		switch {
		case e == nil:
			err = fmt.Errorf("%w: that is unknown, or has expired", ErrUnknownProducer)
		case by.Raise:
			next, err = e.endedAndRaised(by.Producer, outcome, spare)
		case e.Phase == Open && by.Producer == e.Producer && by.Connected.Before(e.suspectBefore):
			err = ErrSuspect
		default:
			next, err = e.ended(by.Producer, outcome)
		}
		if err == nil {
			p = next.Producer
			w, err = s.store(e, next, nil)
		}
		wait = s.waiter(e)
		return w, err
	})
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, tellPatience)
		defer cancel()
		_ = wait(ctx) // the outcome stands
	}
	return p, err
}

// waiter returns a way to wait, without mu, for the participants to have been told.
func (s *shard) waiter(e *entry) func(context.Context) error {
	if e == nil || e.Phase != Ending {
		return func(context.Context) error { return nil }
	}
	finished := e.finished
	return func(ctx context.Context) error { return s.await(ctx, finished) }
}
