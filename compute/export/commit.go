package export

import (
	"context"
	"time"

	"sluice/compute/export/internal/icetable"
	"sluice/gateway/client"
	"sluice/metadata"
)

// work takes one of the node's turns for a round, or for upkeep. Any failure in it ends the run.
func (r *runner) work(ctx context.Context, extents []client.Extent, exporting bool) (err error) {
	// A store that does not answer must not keep other exports from their turns.
	if head := r.state.Heads[rowsTable]; head.Version > 0 {
		if err := icetable.Find(ctx, r.at, head); err != nil {
			return explain(err)
		}
	}
	select {
	case r.turns <- struct{}{}:
		defer func() { <-r.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() {
		if err != nil {
			r.number = 0
		}
	}()
	beginning := r.number == 0
	if beginning {
		if err := r.write(ctx, func(e *state) error { e.fence(); return nil }); err != nil {
			return err
		}
		r.number = r.state.Run
		r.upkeep.begin()
	}
	ts, err := loadTables(ctx, r.at, &r.state)
	switch {
	case err != nil:
		return err
	case ts[rowsTable].Head.Version == 0:
		return r.create(ctx, &ts, extents)
	case beginning && (!r.state.Started || ts.staged()):
		if err := r.publish(ctx, &ts); err != nil {
			return err
		}
	}
	if exporting && !r.state.reached(r.goal) {
		if err := r.round(ctx, &ts, extents); err != nil {
			return err
		}
	}
	if r.upkeep.due() {
		r.tend(ctx, &ts)
	}
	return nil
}

// create commits an empty table, which begins with what the topic still has.
func (r *runner) create(ctx context.Context, ts *tables, extents []client.Extent) error {
	positions := make([]position, len(extents))
	for i, e := range extents {
		positions[i] = position{Next: e.Start, Since: e.Stable}
	}
	return r.commit(ctx, ts, map[int]*icetable.Change{rowsTable: {Summary: summary(positions)}}, positions)
}

// commit stages a version of each table that has a change, commits them together, and publishes them.
// With positions, they are what the tables now reach.
func (r *runner) commit(ctx context.Context, ts *tables, changes map[int]*icetable.Change, positions []position) (err error) {
	next := *ts
	for kind, change := range changes {
		if next[kind], err = ts[kind].Stage(ctx, change, r.cfg.Keep); err != nil {
			return err
		}
	}
	before := r.state
	err = r.store(ctx, &next, func(e *state) {
		if positions != nil {
			e.Positions, e.CommittedMs = positions, time.Now().UnixMilli()
		}
	})
	if err != nil {
		return err
	}
	*ts = next
	if missed := r.metrics.committed(&before, &r.state); missed > 0 {
		r.cfg.Logger.Warn("records were deleted before they could be exported", "topic", r.state.Name, "offsets", missed)
	}
	if positions != nil {
		r.hold(ctx, nil)
	}
	return r.publish(ctx, ts)
}

// store writes the tables' heads to the record, if the run is still the current one.
func (r *runner) store(ctx context.Context, ts *tables, also func(*state)) error {
	return r.write(ctx, func(e *state) error {
		if e.Run != r.number {
			return metadata.ErrDeposed
		}
		for kind, t := range ts {
			e.Heads[kind] = t.Head
		}
		also(e)
		return nil
	})
}

func (r *runner) publish(ctx context.Context, ts *tables) error {
	heads := r.state.Heads
	if err := ts.publish(ctx); err != nil {
		return err
	}
	err := r.store(ctx, ts, func(e *state) { e.Started, e.Error, e.Stopped = true, r.trouble(), false })
	for kind, head := range heads {
		if err == nil && head.Staged != "" {
			_ = ts[kind].Place().Delete(ctx, head.Staged) // or else it is pruned
		}
	}
	return err
}

func (ts *tables) staged() bool {
	return ts[rowsTable].Head.Staged != "" || ts[asideTable].Head.Staged != ""
}

func (ts *tables) publish(ctx context.Context) error {
	for _, t := range ts {
		if t.Head.Staged != "" {
			if err := t.Publish(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
