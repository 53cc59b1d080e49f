package subscription

import (
	"context"
	"errors"
	"fmt"

	"sluice/internal/id"
)

// Unstarted is the start of a share that has not been given one.
const Unstarted id.Offset = -1

// Share is a cursor whose members take records under locks, and settle them one
// by one: a partition of a Kafka share group.
//
// Whoever keeps the group makes, moves and deletes its shares, and names a
// generation each time. A later generation replaces an earlier one, and a call for
// an earlier one does nothing. So a group that is made again inherits nothing,
// and loses nothing to a call of its predecessor's that comes late.
type Share struct{ sub *Subscription }

// Share returns a share, or ErrNotFound.
func (set *Set) Share(name string) (Share, error) {
	s, _, err := set.shares.find(Spec{Name: name}, false)
	if err != nil {
		return Share{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deleted || s.settings.Generation == 0 {
		return Share{}, fmt.Errorf("%w: %s", ErrNotFound, name)
	}
	return Share{s}, nil
}

// MakeShare durably makes a share, unless its generation is there already.
func (set *Set) MakeShare(ctx context.Context, name string, generation int64, start id.Offset) error {
	return set.changeShare(ctx, name, generation, true, func(s *Subscription) {
		if s.settings.Generation < generation {
			s.restart(generation, start)
		}
	})
}

// MoveShare durably makes a share or moves it, forgetting its locks and delivery counts.
func (set *Set) MoveShare(ctx context.Context, name string, generation int64, start id.Offset) error {
	return set.changeShare(ctx, name, generation, true, func(s *Subscription) { s.restart(generation, start) })
}

// DeleteShare durably deletes a share, if it is there.
func (set *Set) DeleteShare(ctx context.Context, name string, generation int64) error {
	err := set.changeShare(ctx, name, generation, false, func(s *Subscription) {
		s.deleted, s.saved.rewrite = true, true
		s.locks.reset()
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// changeShare calls change under the share's mutex, unless it is of a later generation.
func (set *Set) changeShare(ctx context.Context, name string, generation int64, create bool, change func(*Subscription)) error {
	if generation <= 0 || set.cfg.Table == nil {
		return fmt.Errorf("%w: a share needs a generation and a persistent topic", ErrInvalid)
	}
	for {
		s, _, err := set.shares.find(Spec{Name: name, Durable: true}, create)
		if err != nil {
			return err
		}
		s.mu.Lock()
		wasDeleted := s.deleted // and gives its name up once that is durable
		if s.usable() == nil && s.settings.Generation <= generation {
			change(s)
		}
		deleted := s.deleted
		s.mu.Unlock()
		if err := s.Save(ctx); err != nil {
			return err
		}
		if deleted {
			set.shares.forget(s)
		}
		if !wasDeleted {
			return nil
		}
	}
}

func (s *Subscription) restart(generation int64, start id.Offset) {
	s.cursor, s.saved.rewrite = newCursor(s.set.clamp(start)), true
	s.settings = settings{Generation: generation, Started: start >= 0}
	s.locks.reset()
}

// Start gives a share that has no start the one that find returns. It returns once
// the share's start is durable: chosen again after a crash, it might pass over records.
func (sh Share) Start(ctx context.Context, find func() (id.Offset, error)) error {
	s := sh.sub
	s.mu.Lock()
	started, durable, cursor := s.settings.Started, s.locks.startSaved, s.cursor
	s.mu.Unlock()
	if durable {
		return nil
	}
	if !started {
		start, err := find()
		if err != nil {
			return err
		}
		s.mu.Lock()
		if s.usable() == nil && !s.settings.Started {
			s.restart(s.settings.Generation, max(start, 0))
		}
		cursor = s.cursor
		s.mu.Unlock()
	}
	if err := s.Save(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cursor == cursor {
		s.locks.startSaved = s.settings.Started
	}
	return s.usable()
}

// Save returns once every change so far is durable.
func (sh Share) Save(ctx context.Context) error { return sh.sub.Save(ctx) }

// Progress is how far a share has come.
type Progress struct {
	Generation int64
	// Start is the first offset that is not settled, or Unstarted. Lag is how many
	// of the log's offsets are not, or -1.
	Start id.Offset
	Lag   int64
}

// Progress returns how far the share has come.
func (sh Share) Progress() Progress {
	s := sh.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	p := Progress{Generation: s.settings.Generation, Start: Unstarted, Lag: -1}
	if s.settings.Started {
		floor, end := s.bounds()
		p.Start, p.Lag = floor, 0
		for r := range s.cursor.unacked(floor, end) {
			p.Lag += r.len()
		}
	}
	return p
}
