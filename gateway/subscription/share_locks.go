package subscription

import (
	"errors"
	"fmt"
	"time"

	"sluice/internal/id"
)

// Refusals of a settlement.
var (
	ErrNotHeld     = errors.New("the member does not hold the record")
	ErrNotAcquired = errors.New("nobody has acquired the record yet")
)

// ShareRules are a group's. Each request brings them, so a change acts at once.
type ShareRules struct {
	LockTime time.Duration
	// DeliveryLimit is how often a record is delivered before it is given up.
	DeliveryLimit uint32
	// MaxInFlight is how far beyond the share's first unsettled offset records are acquired.
	MaxInFlight int64
	// Committed keeps aborted records from members.
	Committed bool
}

// locks is what a share has in memory beside its cursor.
type locks struct {
	held runs[lock]
	// reached is the end of all that was acquired since the share was loaded or moved.
	reached id.Offset
	// blockedAt, if blocked, is the floor at which MaxInFlight last turned a member away.
	blockedAt     id.Offset
	blocked       bool
	startSaved    bool
	deliveryLimit uint32 // as last brought, for the locks that expire
	recordBytes   int    // on average, lately
	watchers      map[chan<- struct{}]struct{}
	timer         *time.Timer // while any is held
	due           time.Time   // of timer
}

type lock struct {
	member string
	until  time.Time
}

func (l *locks) inUse() bool { return l.held.count() > 0 || len(l.watchers) > 0 }

func (l *locks) reset() {
	l.stopTimer()
	*l = locks{watchers: l.watchers}
	l.wake()
}

func (l *locks) stopTimer() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}

func (l *locks) wake() {
	for ch := range l.watchers {
		select {
		case ch <- struct{}{}:
		default:
		}
	}
}

func (s *Subscription) wakeIfRoom() {
	if l := &s.locks; l.blocked && s.cursor.floor() > l.blockedAt {
		l.blocked = false
		l.wake()
	}
}

// Watch has ch sent a token whenever records may have become available other
// than by the log's growth, or the share has closed.
func (sh Share) Watch(ch chan<- struct{}) {
	s := sh.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks.watchers == nil {
		s.locks.watchers = map[chan<- struct{}]struct{}{}
	}
	s.locks.watchers[ch] = struct{}{}
}

// Unwatch undoes Watch.
func (sh Share) Unwatch(ch chan<- struct{}) {
	sh.sub.mu.Lock()
	defer sh.sub.mu.Unlock()
	delete(sh.sub.locks.watchers, ch)
}

// hold locks a range, and sees that the timer fires no later than the lock ends.
func (s *Subscription) hold(from, to id.Offset, by lock) {
	l := &s.locks
	l.held.set(from, to, by)
	l.reached = max(l.reached, to)
	s.expireBy(by.until)
}

func (s *Subscription) expireBy(until time.Time) {
	if l := &s.locks; l.timer == nil || until.Before(l.due) {
		l.stopTimer()
		l.due, l.timer = until, time.AfterFunc(time.Until(until), s.expireLocks)
	}
}

func (s *Subscription) expireLocks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.giveBackAll(func(l lock) bool { return !l.until.After(now) })
	s.locks.stopTimer()
	for r := range s.locks.held.all {
		s.expireBy(r.value.until)
	}
}

// Release gives back all that a member holds.
func (sh Share) Release(member string) {
	sh.sub.mu.Lock()
	defer sh.sub.mu.Unlock()
	sh.sub.giveBackAll(func(l lock) bool { return l.member == member })
}

func (s *Subscription) giveBackAll(matches func(lock) bool) {
	for r := range s.locks.held.within(0, maxOffset) {
		if matches(r.value) {
			s.giveBack(r.from, r.to)
			s.locks.wake()
		}
	}
}

// giveBack counts a delivery that came to nothing, and gives up the records whose last it was.
func (s *Subscription) giveBack(from, to id.Offset) {
	s.unlock(from, to)
	s.cursor.countRedelivery(from, to)
	for r := range s.cursor.unacked(from, to) {
		if r.value >= s.locks.deliveryLimit {
			s.cursor.ack(r.from, r.to)
		}
	}
	s.saveSoon()
}

func (s *Subscription) unlock(from, to id.Offset) {
	if s.locks.held.clear(from, to); s.locks.held.count() == 0 {
		s.locks.stopTimer()
	}
}

// Outcome is what a member has made of some records.
type Outcome uint8

// The outcomes.
const (
	Done  Outcome = iota // accepted or rejected: never delivered again
	Retry                // given back
	Renew                // held for another LockTime
)

// Settlement is the outcome of the offsets from one up to another.
type Settlement struct {
	From, To id.Offset
	Outcome  Outcome
}

// Settle applies all of a member's settlements, which must be in order and not
// overlap, or none. Offsets that the share has left behind are ignored. The caller
// then waits for Save.
func (sh Share) Settle(member string, settlements []Settlement, rules ShareRules) error {
	s := sh.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return err
	}
	floor, _ := s.bounds()
	for _, one := range settlements {
		if err := s.checkHeld(member, max(one.From, floor), one.To, floor); err != nil {
			return err
		}
	}
	s.locks.deliveryLimit = rules.DeliveryLimit
	s.unlock(0, floor)
	renewed := lock{member, time.Now().Add(rules.LockTime)}
	for _, one := range settlements {
		switch from := max(one.From, floor); {
		case from >= one.To:
		case one.Outcome == Renew:
			s.hold(from, one.To, renewed)
		case one.Outcome == Retry:
			s.giveBack(from, one.To)
			s.locks.wake()
		default:
			s.unlock(from, one.To)
			s.acknowledge(from, one.To)
		}
	}
	s.wakeIfRoom()
	return nil
}

func (s *Subscription) checkHeld(member string, from, to, floor id.Offset) error {
	if reached := s.locks.reached; reached > floor && from < to && to > reached {
		return fmt.Errorf("%w: offset %d", ErrNotAcquired, max(from, reached))
	}
	for from < to {
		r := s.locks.held.at(from)
		if r == nil || r.value.member != member {
			return fmt.Errorf("%w: offset %d was settled, or its lock has ended", ErrNotHeld, from)
		}
		from = r.to
	}
	return nil
}
