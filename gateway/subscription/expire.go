package subscription

import (
	"context"
	"errors"
	"time"
)

// A durable subscription expires once it has had no consumer for some time. So that
// the time runs on across loads, its start is stored. What is stored is never too
// early: a consumer is let in only once that is erased.

// HoldProperty marks a subscription that only keeps records for a reader inside the cluster. It never has a consumer, and does not expire.
const HoldProperty = "sluice.hold"

// noteIdle sets what is to be stored. Zero erases it.
func (s *Subscription) noteIdle(since int64) {
	if s.settings.IdleSince != since {
		s.settings.IdleSince, s.saved.settings, s.saved.idle = since, true, true
	}
}

// awaitInUse returns once the table no longer says that a subscription with a consumer is idle.
func (s *Subscription) awaitInUse(ctx context.Context) error {
	s.mu.Lock()
	stale := s.saved.idle
	s.mu.Unlock()
	if !stale {
		return nil
	}
	return s.Save(ctx)
}

// idleFor is zero for a subscription that cannot expire now.
func (s *Subscription) idleFor() time.Duration {
	switch {
	case !s.durable || len(s.consumers) > 0 || s.usable() != nil || s.settings.Properties[HoldProperty] != "":
		return 0
	case s.settings.IdleSince != 0:
		return time.Since(time.UnixMilli(s.settings.IdleSince))
	}
	return time.Since(s.emptySince)
}

// Expire deletes the durable subscriptions that have had no consumer for a time, and
// stores since when the others have had none. Zero is never.
func (set *Set) Expire(ctx context.Context, after time.Duration) error {
	if after <= 0 {
		return nil
	}
	for _, s := range set.everyOne() {
		s.mu.Lock()
		idle := s.idleFor()
		first := idle > 0 && s.settings.IdleSince == 0
		if first {
			s.noteIdle(s.emptySince.UnixMilli() + 1)
		}
		s.mu.Unlock()
		var err error
		switch {
		case idle >= after:
			if err = s.delete(ctx, nil, false); err == nil {
				set.cfg.Logger.Info("deleted a subscription that had expired", "log", set.cfg.ID, "subscription", s.name, "idle", idle)
			}
		case first:
			err = s.Save(ctx)
		}
		if err != nil && !errors.Is(err, ErrBusy) && !errors.Is(err, ErrDeleted) {
			return err
		}
	}
	return nil
}

// NextExpiry is how soon Expire may have a subscription to delete, or zero for never.
func (set *Set) NextExpiry(after time.Duration) time.Duration {
	if after <= 0 {
		return 0
	}
	var longest time.Duration
	for _, s := range set.everyOne() {
		s.mu.Lock()
		longest = max(longest, s.idleFor())
		s.mu.Unlock()
	}
	return max(after-longest, min(after, time.Second))
}
