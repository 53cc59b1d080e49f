package txn

import (
	"errors"
	"time"

	"sluice/gateway/table"
	"sluice/internal/id"
)

const (
	// outcomeKept is how long the outcome of an anonymous transaction is there to be asked for again.
	outcomeKept = time.Minute
	// retryPause follows work that no client asked for, and that failed.
	retryPause = 100 * time.Millisecond
)

// arm sets an entry's timer: to abort it if it is open, and otherwise to forget it.
func (s *shard) arm(e *entry) {
	since, span := e.Updated, NameExpiry
	switch {
	case e.Phase == Open:
		since, span = e.Began, time.Duration(e.Timeout)*time.Millisecond
	case !e.named():
		span = outcomeKept
	}
	// The coordinator that began it may have had a clock that was ahead.
	s.armAfter(e, min(span, time.Until(time.UnixMilli(since).Add(span))))
}

func (s *shard) armAfter(e *entry, d time.Duration) {
	if e.due = time.Now().Add(d); e.timer != nil {
		e.timer.Reset(d)
		return
	}
	e.timer = time.AfterFunc(d, func() { s.expire(e, -1) })
}

// expire does what an entry's timer is for, if that is still due.
func (s *shard) expire(e *entry, spare id.Producer) {
	_ = s.locked(func() (err error) { // if the slot is lost, its next owner does this
		switch {
		case s.entries[e.key] != e || e.Phase == Ending || time.Now().Before(e.due):
		case e.Phase == Open:
			err = s.abortLate(e, spare)
		default:
			if _, err = s.table.Submit(table.Delete(e.key)); err == nil {
				s.forget(e)
			}
		}
		if err != nil {
			s.armAfter(e, retryPause)
		}
		return nil
	})
}

// abortLate aborts a transaction whose time is up.
func (s *shard) abortLate(e *entry, spare id.Producer) error {
	next, err := e.forsaken(spare)
	if errors.Is(err, errNeedsProducer) {
		s.tasks.Go(func() { s.expireWithSpare(e) })
		return nil
	}
	if _, err = s.store(e, next, nil); err == nil {
		s.metrics.timeouts.Inc()
	}
	return err
}

func (s *shard) expireWithSpare(e *entry) {
	spare, err := s.gateway.NewProducerID(s.ctx)
	if err != nil {
		spare = -1
		s.pause(retryPause)
	}
	s.expire(e, spare)
}

// pause reports whether the shard is still open after a while.
func (s *shard) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}
