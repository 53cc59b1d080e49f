package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"sluice/compute/export/internal/icetable"
	"sluice/compute/export/internal/place"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/slot"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// The pause after a failure doubles from firstRetry, and that between looks at a topic from firstLook.
	firstRetry, firstLook, longestPause = 100 * time.Millisecond, 250 * time.Millisecond, 30 * time.Second
	// holdPause is how often a hold is renewed with no commit, in case it was deleted.
	holdPause = time.Minute
	// A file is taken to be smaller than its records by what the last ones were, within these bounds.
	firstShrinkage, maxShrinkage = 2, 16
	maxErrorBytes                = 1024
)

// duty is what a runner was started for.
type duty struct {
	claim   *slot.Claim
	topic   id.Topic
	uuid    string
	enabled bool
}

// runner runs one export for as long as its duty lasts.
type runner struct {
	*Service
	duty
	cancel     context.CancelFunc
	wake, done chan struct{}
	woken      int64 // by the service's mu; the Asked that it was last woken for
	lag        atomic.Int64

	// The rest is its goroutine's.
	at      place.Place
	release func() // of at
	current *catalog.Topic
	state   state // as it last read or wrote it
	number  int64 // of its run, or 0 if it has to begin one

	asked     int64       // the last that it has acted on
	goal      []id.Offset // what it exports up to without a pause
	committed time.Time
	held      time.Time
	look      time.Duration
	shrinkage float64
	first     int // the partition that the next round reads first
	upkeep    upkeep
	// troubles is what has gone wrong beside the export of records, which goes on.
	troubles struct{ hold, upkeep error }
	reported time.Time
}

func (r *runner) run(ctx context.Context) {
	defer func() {
		if r.release != nil {
			r.release()
		}
	}()
	r.shrinkage = firstShrinkage
	for retry := firstRetry; ctx.Err() == nil; {
		wait, err := longestPause, r.refresh()
		if err == nil && r.release == nil {
			r.at, r.release, err = r.stores.place(&r.state)
		}
		switch {
		case err != nil:
		case r.enabled:
			wait, err = r.step(ctx)
		case r.state.Held:
			err = r.retire(ctx)
		}
		if err == nil {
			retry = firstRetry
		} else if ctx.Err() == nil {
			r.report(ctx, err)
			wait, retry = retry, min(2*retry, longestPause)
		}
		select {
		case <-time.After(wait):
		case <-r.wake:
		case <-ctx.Done():
		}
	}
}

// refresh reads the topic and the record as this gateway has them.
func (r *runner) refresh() error {
	item, found := r.shelf.Get(keyOf(r.topic))
	t := r.cfg.Gateway.Catalog().ByID(r.topic)
	if t == nil || !r.serves(&item.Value) || !found {
		return metadata.ErrDeposed
	}
	r.current, r.state = t, item.Value
	if r.state.Run != r.number || !r.state.Started {
		r.number = 0
	}
	return nil
}

func (r *runner) serves(e *state) bool {
	return e != nil && e.UUID == r.uuid && e.Enabled == r.enabled && e.check() == nil
}

// write changes the record, unless this runner has been replaced.
func (r *runner) write(ctx context.Context, change func(*state) error) error {
	guard := metadata.Guard{Slot: r.claim.Slot, SlotRevision: r.claim.Revision, Topic: r.current.Name, TopicCreated: r.current.Created}
	var after state
	err := r.shelf.EditOwned(ctx, guard, keyOf(r.topic), func(e *state) (state, error) {
		if !r.serves(e) {
			return state{}, metadata.ErrDeposed
		}
		after = *e
		err := change(&after)
		return after, err
	})
	if err == nil {
		r.state = after
	}
	return err
}

// step does what is due, and says how long it is until more may be.
func (r *runner) step(ctx context.Context) (time.Duration, error) {
	if err := checkPartitions(r.current); err != nil {
		return 0, err
	}
	asked := r.state.Asked // before the survey, which must see all that the asker saw
	if asked != r.asked {
		if err := r.cfg.Gateway.Catalog().Sync(ctx); err != nil {
			return 0, err
		}
		if err := r.refresh(); err != nil {
			return 0, err
		}
	}
	extents, err := r.cfg.Client.Survey(ctx, r.current, r.state.offsets(), asked != r.asked)
	if err != nil {
		return 0, err
	}
	if !r.state.Started || r.troubles.hold != nil && asked != r.asked || time.Since(r.held) >= holdPause {
		r.hold(ctx, extents)
	}
	wait := r.plan(extents, asked != r.asked)
	r.asked = asked
	if exporting := !r.state.reached(r.goal); exporting || r.number == 0 || r.upkeep.due() {
		return 0, r.work(ctx, extents, exporting)
	}
	if r.state.Error != r.trouble() {
		err = r.write(ctx, r.noteWell)
	}
	return r.upkeep.within(wait), err
}

// plan sets the goal if a commit is due, and otherwise returns how long to wait before looking again.
func (r *runner) plan(extents []client.Extent, now bool) time.Duration {
	var lag, bytes, largest int64
	stable := make([]id.Offset, len(extents))
	for i, p := range r.state.positions(len(extents))[:len(extents)] {
		e := extents[i]
		stable[i], lag, bytes, largest = e.Stable, lag+int64(max(e.Stable-p.Next, 0)), bytes+e.Bytes, max(largest, e.Bytes)
	}
	r.lag.Store(lag)
	interval, policy := time.Duration(r.state.IntervalMillis)*time.Millisecond, r.current.Policy
	enough := float64(bytes) / (float64(r.state.FileBytes) * r.shrinkage)
	// What waits here is a backlog, which must not run into the topic's own limits.
	longest := longestPause
	if limit := policy.BacklogBytes.Limit; limit >= 0 {
		enough, longest = max(enough, 2*float64(largest)/(float64(limit)+1)), time.Second
	}
	for _, limit := range []int64{policy.BacklogAgeMs.Limit, policy.MessageTTL.Milliseconds()} {
		if limit > 0 && limit < 2*interval.Milliseconds() {
			interval = max(time.Duration(limit)*time.Millisecond/2, MinCommitInterval)
		}
	}
	left := interval - time.Since(r.committed)
	if now || lag > 0 && (left <= 0 || enough >= 1) {
		r.goal = stable
	}
	if r.look = min(max(2*r.look, firstLook), longest, interval); lag == 0 {
		return r.look
	}
	if enough > 0 { // at this rate, when there will be enough
		left = min(left, max(time.Duration(min((1/enough-1)*float64(time.Since(r.committed)), float64(left))), firstLook))
	}
	return min(r.look, left)
}

// hold moves the hold up to what is committed. Given extents, it passes the chunked messages that were never finished.
func (r *runner) hold(ctx context.Context, extents []client.Extent) {
	floors := make([]id.Offset, len(r.state.Positions))
	for i, p := range r.state.Positions {
		if i < len(extents) && p.Next >= extents[i].Stable {
			p.abandon(time.Now().UnixMilli())
		}
		floors[i] = p.floor()
	}
	// A deposed runner must not bring back a hold that was released.
	err := r.claim.Confirm(ctx)
	if err == nil {
		err = r.cfg.Client.Hold(ctx, r.current, HoldName, floors)
	}
	if r.held, r.troubles.hold = time.Now(), nil; err != nil {
		r.troubles.hold = fmt.Errorf("retention may overtake the export, whose subscription %s cannot be placed: %w", HoldName, err)
	}
}

func (r *runner) trouble() string {
	if err := cmp.Or(r.troubles.hold, r.troubles.upkeep); err != nil {
		return brief(err)
	}
	return ""
}

func (r *runner) noteWell(e *state) error {
	e.Error, e.Stopped = r.trouble(), false
	return nil
}

// report stores a failure for all to see, though not each of a series.
func (r *runner) report(ctx context.Context, err error) {
	if errors.Is(err, metadata.ErrDeposed) || errors.Is(err, slot.ErrNotOwner) || errors.Is(err, catalog.ErrNotFound) {
		return
	}
	r.metrics.failures.Inc()
	stopped := errors.Is(err, icetable.ErrMissing) || errors.Is(err, ErrInvalid)
	if r.state.Error != "" && r.state.Error != r.trouble() && r.state.Stopped == stopped && time.Since(r.reported) < longestPause {
		return
	}
	r.reported = time.Now()
	r.cfg.Logger.Warn("an export is held up", "topic", r.state.Name, "error", err)
	_ = r.write(ctx, func(e *state) error { // the failure may well be etcd's
		e.Error, e.Stopped = brief(err), stopped
		return nil
	})
}

func brief(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "")
}
