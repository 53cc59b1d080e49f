package export

import (
	"context"
	"time"
)

// retire does what is left of an export that was disabled.
func (r *runner) retire(ctx context.Context) error {
	if err := r.cfg.Gateway.Catalog().Sync(ctx); err != nil {
		return err
	}
	if err := r.refresh(); err != nil {
		return err
	}
	if err := r.claim.Confirm(ctx); err != nil {
		return err
	}
	if err := r.cfg.Client.Release(ctx, r.current, HoldName); err != nil {
		return err
	}
	published := r.leave(ctx, &r.state)
	err := r.write(ctx, func(e *state) error {
		e.Held, e.Error, e.Stopped = false, "", false
		for kind := range e.Heads {
			if published {
				e.Heads[kind].Staged = ""
			}
		}
		return nil
	})
	wake(r.review)
	return err
}

// leaveTimeout keeps a store that is down from holding up the end of an export.
const leaveTimeout = 10 * time.Second

// leave makes one attempt to put in order the tables of a record that can take no commit
// of its run, and reports whether they are published.
func (s *Service) leave(ctx context.Context, last *state) (published bool) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	e := *last
	e.fence()
	at, release, err := s.stores.place(&e)
	if err != nil {
		return false
	}
	defer release()
	ts, err := loadTables(ctx, at, &e)
	if err == nil {
		err = ts.publish(ctx)
	}
	published = err == nil
	for _, t := range ts {
		if err == nil {
			err = t.Sweep(ctx, s.cfg.UploadGrace)
		}
	}
	if err != nil {
		s.cfg.Logger.Warn("an export has ended, and its folder may keep files that no commit names", "topic", e.Name, "error", err)
	}
	return published
}
