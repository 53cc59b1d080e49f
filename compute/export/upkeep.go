package export

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"sluice/compute/export/internal/icetable"
	"sluice/metadata"
)

// upkeep is when an export's tables are next to be merged, expired and cleared.
type upkeep struct {
	at    time.Time // zero if only a commit can make work
	files int       // added since the last time
	// sweepAt is when the folders are next listed, if there are dead attempts.
	sweepAt time.Time
	// resting is the end of the pause after a failure.
	resting time.Time
	rest    time.Duration
}

func (u *upkeep) begin() { u.at, u.sweepAt = time.Now(), time.Time{} }

func (u *upkeep) by(t time.Time) {
	if u.at.IsZero() || t.Before(u.at) {
		u.at = t
	}
}

func (u *upkeep) added(files int, keep time.Duration) {
	u.by(time.Now().Add(keep))
	if u.files += max(files, 1); u.files >= mergeAt {
		u.by(time.Now())
	}
}

func (u *upkeep) due() bool { return u.within(time.Hour) <= 0 }

// within is how long until it is due, or longest.
func (u *upkeep) within(longest time.Duration) time.Duration {
	if u.at.IsZero() {
		return longest
	}
	return min(longest, max(time.Until(u.at), time.Until(u.resting)))
}

// tend does the upkeep. Its failure ends the run, as it may have left files, and does not delay records.
func (r *runner) tend(ctx context.Context, ts *tables) {
	u := &r.upkeep
	u.at, u.files = time.Time{}, 0
	err := r.tendTables(ctx, ts)
	if r.troubles.upkeep = nil; err == nil {
		u.rest = 0
		return
	}
	u.rest = min(max(2*u.rest, firstRetry), r.cfg.Keep)
	u.resting, r.number = time.Now().Add(u.rest), 0
	if ctx.Err() == nil && !errors.Is(err, metadata.ErrDeposed) {
		r.troubles.upkeep = fmt.Errorf("tidying the table: %w", err)
		r.metrics.failures.Inc()
		r.cfg.Logger.Warn("cannot tidy an export's table", "topic", r.state.Name, "error", err)
	}
}

func (r *runner) tendTables(ctx context.Context, ts *tables) error {
	u, keep := &r.upkeep, r.cfg.Keep
	// Clearing comes first, so that a merge that keeps failing leaves no heap behind.
	if err := r.sweep(ctx, ts); err != nil {
		return err
	}
	changes := map[int]*icetable.Change{}
	for kind, t := range ts {
		if t.Head.Version == 0 {
			continue
		}
		unpruned, err := t.Prune(ctx, keep)
		if err != nil {
			return err
		}
		change, unmerged, err := merge(ctx, t, r.state.FileBytes, keep)
		if err != nil {
			return err
		}
		if change != nil || t.Stale(keep) {
			changes[kind] = change
		}
		if unpruned || unmerged {
			u.by(time.Now())
		}
		if change != nil || !t.Tidy() || len(t.Head.Loose) > 0 {
			u.by(time.Now().Add(keep))
		}
	}
	if len(changes) > 0 {
		if err := r.commit(ctx, ts, changes, nil); err != nil {
			return err
		}
		for _, c := range changes {
			if c != nil {
				r.metrics.merged.Add(float64(len(c.Remove)))
			}
		}
		return nil
	}
	if reflect.DeepEqual(r.state.Heads, [...]icetable.Head{ts[rowsTable].Head, ts[asideTable].Head}) {
		return nil
	}
	return r.store(ctx, ts, func(*state) {})
}

// sweep clears up after dead attempts: once when a run begins, and again when their uploads can no longer arrive.
func (r *runner) sweep(ctx context.Context, ts *tables) error {
	u := &r.upkeep
	if len(ts[rowsTable].Head.Dead)+len(ts[asideTable].Head.Dead) == 0 {
		return nil
	}
	if time.Until(u.sweepAt) <= 0 {
		for _, t := range ts {
			if err := t.Sweep(ctx, r.cfg.UploadGrace); err != nil {
				return err
			}
		}
		u.sweepAt = time.Now().Add(r.cfg.UploadGrace)
	}
	u.by(u.sweepAt)
	return nil
}
