package subscription

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/gateway/table"
	"sluice/internal/id"
)

const (
	// saveDelay gathers the acks that nobody waits for. With a write in flight
	// before it and its own after, each is durable well within 100 ms.
	saveDelay  = 40 * time.Millisecond
	saveBytes  = 1 << 20 // of one write to the table
	maxWaiters = 1 << 16
)

// saving is how far the table is behind a subscription. One goroutine at a time
// writes, so the table gets the changes in order.
type saving struct {
	exists bool      // whether the table has the subscription
	floor  id.Offset // as the table has it
	idle   bool      // whether it has had an IdleSince since it was loaded

	rewrite    bool // what the table has is void: the subscription is new, moved or deleted
	settings   bool // have changed
	unresolved []pendingAck
	waiters    []func(error)

	running bool
	failing bool
	timer   *time.Timer
}

func (v *saving) stopTimer() {
	if v.timer != nil {
		v.timer.Stop()
		v.timer = nil
	}
}

func (s *Subscription) unsaved() bool {
	return s.saved.rewrite || s.saved.settings || len(s.saved.unresolved)+len(s.staged.changed)+len(s.staged.ended) > 0 ||
		s.durable && !s.deleted && len(s.cursor.dirty) > 0
}

// Save returns once every change so far is durable.
func (s *Subscription) Save(ctx context.Context) error {
	result := make(chan error, 1)
	s.mu.Lock()
	if !s.closed && !s.saved.running && !s.unsaved() {
		s.mu.Unlock()
		return nil
	}
	err := s.whenSaved(func(err error) { result <- err })
	s.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// whenSaved has done called, from another goroutine, once every change so far is durable.
func (s *Subscription) whenSaved(done func(error)) error {
	switch {
	case s.closed:
		return ErrClosed
	case len(s.saved.waiters) >= maxWaiters:
		return fmt.Errorf("%w: %d acks wait to be saved", ErrLimit, maxWaiters)
	}
	s.saved.waiters = append(s.saved.waiters, done)
	s.saveNow()
	return nil
}

func (s *Subscription) saveNow() {
	if v := &s.saved; !v.running && !s.closed {
		v.stopTimer()
		v.running = true
		s.set.tasks.Go(s.keepSaving)
	}
}

// saveSoon follows every change to the cursor.
func (s *Subscription) saveSoon() {
	if !s.durable {
		clear(s.cursor.dirty)
	}
	if v := &s.saved; v.timer == nil && !v.running && !s.closed && s.unsaved() {
		delay := max(saveDelay, s.set.policy.Load().SaveDelay)
		if v.failing {
			delay = readPause
		}
		v.timer = time.AfterFunc(delay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.saveNow()
		})
	}
}

func (s *Subscription) keepSaving() {
	v := &s.saved
	for {
		s.mu.Lock()
		waiters := v.waiters
		v.waiters = nil
		s.mu.Unlock()

		err := errors.Join(s.resolve(), s.write()) // a log that cannot be read holds up no other ack
		for _, done := range waiters {
			done(err)
		}

		s.mu.Lock()
		if len(v.waiters) == 0 {
			v.running, v.failing = false, err != nil
			s.saveSoon()
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()
	}
}

// write stores what has changed.
func (s *Subscription) write() error {
	if !s.durable {
		return nil
	}
	v := &s.saved
	s.mu.Lock()
	floor, deleted := s.cursor.floor(), s.deleted
	v.floor = min(v.floor, floor)
	last, err := s.submit()
	s.mu.Unlock()
	if last != nil {
		err = errors.Join(err, last.Wait(s.set.ctx))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		v.rewrite = v.rewrite || deleted
		v.settings = !deleted // so that no later save finds nothing to do, and reports success
	case deleted:
		v.exists, v.floor = false, maxOffset
	default:
		v.exists, v.floor = true, floor
	}
	return err
}

// edit is a change for the table, and what to do once that has taken it.
type edit struct {
	change table.Change
	size   int
	taken  func()
}

// edits appends the pages that have changed, from the lowest up, so that a run that
// has swallowed later ones is stored before they are deleted.
func (c *cursor) edits(edits []edit, prefix table.Key) []edit {
	for _, p := range slices.Sorted(maps.Keys(c.dirty)) {
		key, value := pageKey(prefix, p), c.encodePage(p)
		change := table.Put(key, value)
		if value == nil {
			change = table.Delete(key)
		}
		edits = append(edits, edit{change, len(key) + len(value), func() { delete(c.dirty, p) }})
	}
	return edits
}

// submit hands the table the changes, and returns the last write that it took. A
// large change goes in several. Staged acks go after the cursor, so a commit that is
// cut short is still there to be made again.
func (s *Subscription) submit() (last *table.Write, err error) {
	v := &s.saved
	var changes []table.Change
	var edits []edit
	if v.rewrite {
		changes = append(changes, table.DeletePrefix(s.key))
		if s.set.shares != nil && (s.deleted || !v.exists) {
			changes = append(changes, table.DeletePrefix(s.stagedKey()))
		}
	}
	if !s.deleted {
		edits = s.stagedEdits(s.cursor.edits(nil, s.key))
		if v.rewrite || v.settings {
			changes = append(changes, table.Put(s.key, s.settings.encode()))
		}
	}
	for len(changes)+len(edits) > 0 {
		n := 0
		for size := 0; n < len(edits) && size < saveBytes; n++ {
			changes, size = append(changes, edits[n].change), size+edits[n].size
		}
		w, err := s.set.cfg.Table.Submit(changes...)
		if err != nil {
			return last, err
		}
		for _, e := range edits[:n] {
			e.taken()
		}
		last, changes, edits = w, nil, edits[n:]
		v.rewrite = false
	}
	v.settings = false
	clear(s.staged.changed)
	return last, nil
}
