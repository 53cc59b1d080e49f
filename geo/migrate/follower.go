package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"sluice/gateway/managedlog"
	"sluice/gateway/slot"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

// rateSpan is about how far back a rate looks.
const rateSpan = 5 * time.Second

var errNotCopied = fmt.Errorf("%w: the source took the write, and it has not come back yet", managedlog.ErrOutcomeUnknown)

// follower copies one partition, for as long as its log is open here.
type follower struct {
	link     *link
	topic    string
	sourceID id.Topic
	log      id.Log

	ctx  context.Context
	stop context.CancelFunc

	// pen is held from when a fetch is asked for until its batches are appended. It guards copier.
	pen sync.Mutex
	// ink is held only while they are appended.
	ink    sync.Mutex
	copier copier

	mu       sync.Mutex
	out      *managedlog.Log // nil until it has loaded
	ended    bool
	problem  string // that is to stop the topic
	state    progress
	checked  *source.Leader // as the copier's, and nil while the source is in doubt
	accepted id.Offset      // the copier's end after the last fetch
	pending  int            // bytes that are appended and not confirmed
	inFlight int            // forwarded writes that the source has yet to answer
	waiters  []waiter
	strays   strays
	sampled  sample
	moved    signal
}

// waiter is a forwarded write that the source has taken.
type waiter struct {
	base, end id.Offset
	deadline  time.Time
	done      func(error)
}

type sample struct {
	at             time.Time
	end, sourceEnd id.Offset
	bytes          int64
}

// progress is how a partition's copy stands.
type progress struct {
	Start id.Offset `json:"start"`
	End   id.Offset `json:"end"`
	// Known says that the source has answered, with SourceStart and SourceEnd.
	Known       bool      `json:"known,omitempty"`
	SourceStart id.Offset `json:"sourceStart,omitempty"`
	SourceEnd   id.Offset `json:"sourceEnd,omitempty"`
	// CaughtUp says that this follower has at some time had all that the source had.
	CaughtUp bool  `json:"caughtUp,omitempty"`
	Bytes    int64 `json:"-"`
	// These are by the second: what is copied, and the offsets that the source adds.
	ByteRate   float64 `json:"byteRate,omitempty"`
	OffsetRate float64 `json:"offsetRate,omitempty"`
	SourceRate float64 `json:"sourceRate,omitempty"`

	OpenTxns int `json:"openTxns,omitempty"`
	// StrayEnd is the offset after the last batch that reached the source by another way than
	// through here. Quiet is how long none has been seen to.
	StrayEnd id.Offset     `json:"strayEnd,omitempty"`
	Quiet    time.Duration `json:"quiet,omitempty"`
	Trouble  string        `json:"trouble,omitempty"`
}

func (p progress) lag() int64 { return int64(max(p.SourceEnd-max(p.End, p.SourceStart), 0)) }

func newFollower(l *link, t topic, log id.Log) *follower {
	f := &follower{link: l, topic: t.name, sourceID: t.Source, log: log}
	f.ctx, f.stop = context.WithCancel(l.ctx)
	return f
}

// run loads the log, and returns once the follower has ended. The feeders do the copying.
func (f *follower) run() {
	out, err := f.load()
	if err == nil {
		watch := make(chan struct{}, 1) // a log that is watched stays loaded
		out.Watch(watch)
		defer out.Unwatch(watch)
		f.link.shifted.raise()
		select {
		case <-out.Done():
		case <-f.ctx.Done():
		}
	}
	f.stop()
	f.awaitInk()
	f.mu.Lock()
	waiters, problem := f.waiters, f.problem
	f.ended, f.waiters = true, nil
	f.mu.Unlock()
	for _, w := range waiters {
		w.done(errNotCopied)
	}
	if f.moved.raise(); problem != "" {
		err = f.link.halt(f.link.ctx, topic{name: f.topic, passage: passage{Topic: f.log.Topic}}, problem)
	}
	if err != nil && !errors.Is(err, slot.ErrNotOwner) && !errors.Is(err, context.Canceled) {
		f.link.cfg.Logger.Debug("cannot copy a partition yet", "topic", f.topic, "partition", f.log.Partition, "error", err)
		sleep(f.link.ctx, 5*retryPause, nil)
	}
}

func (f *follower) load() (*managedlog.Log, error) {
	// A hold that an earlier owner took part in must be seen here.
	if err := f.link.passages.Sync(f.ctx); err != nil {
		return nil, err
	}
	here := f.link.catalog().ByID(f.log.Topic)
	if here == nil {
		return nil, slot.ErrNotOwner
	}
	out, err := f.link.cfg.Gateway.Log(here, f.log.Partition)
	if err != nil {
		return nil, err
	}
	f.pen.Lock()
	defer f.pen.Unlock()
	if err := f.copier.resume(f.ctx, out); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.out, f.state.End = out, f.copier.end
	return out, nil
}

// awaitInk returns once whatever is appended next will have seen all that was done before the call.
func (f *follower) awaitInk() {
	f.ink.Lock()
	defer f.ink.Unlock()
}

// fail stops the topic's copy, unless problem is nil, and returns that.
func (f *follower) fail(problem error) error {
	if problem != nil {
		f.mu.Lock()
		f.problem = fmt.Sprintf("partition %d: %v", f.log.Partition, problem)
		f.mu.Unlock()
		f.stop()
	}
	return problem
}

// confirm notes that the log has all before an offset, and answers the writes that waited for that.
func (f *follower) confirm(end id.Offset, bytes int) {
	var due []waiter
	f.mu.Lock()
	f.state.End, f.state.Bytes = max(f.state.End, end), f.state.Bytes+int64(bytes)
	f.waiters = slices.DeleteFunc(f.waiters, func(w waiter) bool {
		if w.end <= f.state.End {
			due = append(due, w)
		}
		return w.end <= f.state.End
	})
	f.mu.Unlock()
	for _, w := range due {
		w.done(nil)
	}
	f.moved.raise()
}

// await calls done once a write that the source has taken is confirmed here, or is given up.
func (f *follower) await(w waiter) {
	f.mu.Lock()
	f.strays.claim(w.base)
	copied, ended := w.end <= f.state.End, f.ended
	if !copied && !ended {
		f.waiters = append(f.waiters, w)
	}
	f.mu.Unlock()
	switch {
	case copied:
		w.done(nil)
	case ended:
		w.done(errNotCopied)
	}
}

// until waits for a condition, which is tested under mu.
func (f *follower) until(ctx context.Context, holds func() bool) error {
	for {
		moved := f.moved.next()
		f.mu.Lock()
		held, ended := holds(), f.ended
		f.mu.Unlock()
		switch {
		case held:
			return nil
		case ended:
			return slot.ErrNotOwner
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// tick gives up the writes that are overdue, and brings the rates up to date.
func (f *follower) tick(now time.Time) {
	var overdue []waiter
	f.mu.Lock()
	f.waiters = slices.DeleteFunc(f.waiters, func(w waiter) bool {
		if now.After(w.deadline) {
			overdue = append(overdue, w)
		}
		return now.After(w.deadline)
	})
	if p, was := &f.state, f.sampled; p.Known {
		f.sampled = sample{now, max(p.End, p.SourceStart), p.SourceEnd, p.Bytes}
		if span := now.Sub(was.at).Seconds(); !was.at.IsZero() && span > 0 {
			weight := 1 - math.Exp(-span/rateSpan.Seconds())
			if p.ByteRate == 0 {
				weight = 1
			}
			p.ByteRate += weight * (float64(p.Bytes-was.bytes)/span - p.ByteRate)
			p.OffsetRate += weight * (float64(f.sampled.end-was.end)/span - p.OffsetRate)
			p.SourceRate += weight * (float64(p.SourceEnd-was.sourceEnd)/span - p.SourceRate)
		}
	}
	f.mu.Unlock()
	for _, w := range overdue {
		w.done(errNotCopied)
	}
}

func (f *follower) progress() progress {
	f.mu.Lock()
	p, out := f.state, f.out
	p.StrayEnd, p.Quiet = f.strays.last(time.Now(), f.inFlight > 0)
	f.mu.Unlock()
	if out != nil {
		p.Start, _ = out.Bounds()
		p.OpenTxns = len(out.OpenTxns())
	}
	return p
}

// untrimmed reports whether the source has deleted records that are still here.
func (f *follower) untrimmed() bool {
	p := f.progress()
	return p.Start < min(p.SourceStart, p.End)
}

func (f *follower) trim(ctx context.Context) error {
	f.mu.Lock()
	out, start := f.out, min(f.state.SourceStart, f.state.End)
	f.mu.Unlock()
	if _, err := out.DeleteBefore(ctx, start); err != nil && f.ctx.Err() == nil && out.Context().Err() == nil {
		return fmt.Errorf("deleting from partition %d of %s what the source has: %w", f.log.Partition, f.topic, err)
	}
	return nil
}
