package proxy

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"sluice/internal/budget"
)

// stepBytes is what either end must move in each period of patience, while memory is short.
const stepBytes = 64 << 10

// watch ends the connection if stop is not called in time, which is soon if others want the memory that it holds.
func (s *session) watch(held *budget.Budget) (stop func()) {
	t, stopped := s.server.timeouts, make(chan struct{})
	timer := time.AfterFunc(t.patience, func() {
		waited := t.patience
		for ; waited < t.stall && !held.Scarce(); waited += t.patience {
			select {
			case <-stopped:
				return
			case <-time.After(t.patience):
			}
		}
		s.abort(fmt.Errorf("%w, or its gateway did, for %v", budget.ErrStalled, waited))
	})
	return func() {
		timer.Stop()
		close(stopped)
	}
}

// transfer moves all of p, under watch. A deadline would not do: TLS cannot go on after one.
func (s *session) transfer(p []byte, held *budget.Budget, move func([]byte) (int, error)) error {
	for step := range slices.Chunk(p, stepBytes) {
		stop := s.watch(held)
		_, err := move(step)
		if stop(); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) fill(from io.Reader, p []byte, held *budget.Budget) error {
	return s.transfer(p, held, func(step []byte) (int, error) { return io.ReadFull(from, step) })
}

func (s *session) reserve(r *budget.Reservation, n int) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.server.timeouts.stall)
	defer cancel()
	if err := r.Grow(ctx, int64(n)); err != nil {
		return fmt.Errorf("%w, waiting for memory: %w", budget.ErrStalled, err)
	}
	return nil
}
