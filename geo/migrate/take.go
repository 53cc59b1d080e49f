package migrate

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

// take appends what a leader sent. alone says that it sent nothing for any other
// partition. An error is of the moment. The caller has the pen.
func (f *follower) take(p source.Partition, got *source.Fetched, alone bool) error {
	switch {
	case errors.Is(got.Err, kerr.OffsetOutOfRange):
		return f.outOfRange(p)
	case got.Err != nil:
		return got.Err
	}
	f.ink.Lock()
	defer f.ink.Unlock()
	c, t := &f.copier, f.link.topic(f.topic)
	if f.ctx.Err() != nil || !t.running() || t.here == nil {
		return errStopping
	}
	limit := id.Offset(math.MaxInt64)
	if t.Ends != nil {
		limit = offsetAt(t.Ends, p.Index)
	}
	defer f.learn(p, got)
	batches, unreadable := source.Batches(got.Records)
	if len(batches) == 0 && unreadable == nil {
		return f.takeNothing(p, got, min(got.End, limit), alone && t.here.Policy.Compacted())
	}
	if c.hollow = 0; len(batches) > 0 && c.unchecked(p.Leader) {
		if err := c.check(batches[0], t.here.Policy.Compacted()); err != nil {
			f.fail("%v", err)
			return err
		}
	}
	for i := range batches {
		switch c.checked = &p.Leader; {
		case batches[i].End() <= c.end:
		case batches[i].End() > limit:
			return errStopping
		default:
			if err := f.append(&batches[i]); err != nil {
				return err
			}
		}
	}
	return unreadable // perhaps on the way, so it is asked for again
}

var errStopping = errors.New("the topic is being promoted, or its copy has stopped")

func (f *follower) append(b *record.Batch) error {
	if err := f.copier.prepare(b); err != nil {
		f.fail("%v", err)
		return err
	}
	size, end := len(b.Payload), b.End()
	weight := int64(min(size+256, unconfirmedBytes))
	if err := f.link.room.Acquire(f.ctx, weight); err != nil {
		return err
	}
	f.mu.Lock()
	f.pending += size
	f.strays.see(sighting{b.Base, end, time.Now()}, f.inFlight > 0)
	f.mu.Unlock()
	settle := func(_ managedlog.Appended, err error) {
		f.link.room.Release(weight)
		f.mu.Lock()
		f.pending -= size
		f.mu.Unlock()
		if err == nil {
			f.confirm(end, size)
		}
	}
	switch err := f.out.AppendAt(*b, settle); {
	case errors.Is(err, managedlog.ErrTooLarge), errors.Is(err, record.ErrInvalid):
		f.fail("the batch at offset %d cannot be stored: %v", b.Base, err)
		fallthrough
	case err != nil:
		settle(managedlog.Appended{}, err)
		return err
	}
	f.copier.advance(b)
	f.link.metrics.copied.Add(float64(size))
	return nil
}

// takeNothing moves the log's end up to the source's over offsets that hold no record: those
// before the start of an empty partition, and those that compaction has taken from its end.
// A broker that reads from its remote tier may send nothing too, but not for a compacted topic.
func (f *follower) takeNothing(p source.Partition, got *source.Fetched, end id.Offset, mayBeGap bool) error {
	c := &f.copier
	if c.unchecked(p.Leader) && mayBeGap && got.End >= c.end && c.hollow == got.End {
		c.checked = &p.Leader
	}
	gap := got.Start == got.End && c.from == got.End || mayBeGap && c.hollow == got.End
	if c.hollow = 0; mayBeGap {
		c.hollow = got.End
	}
	if !gap || end <= c.end || c.unchecked(p.Leader) {
		return nil
	}
	if err := f.out.AdvanceTo(f.ctx, end); err != nil {
		f.stop() // it may yet land, so the next follower starts from the log
		return err
	}
	c.end, c.from, c.last = end, end, record.Header{}
	f.confirm(end, 0)
	return nil
}

// learn notes where the source stands.
func (f *follower) learn(p source.Partition, got *source.Fetched) {
	f.mu.Lock()
	s := &f.state
	s.Known, s.SourceStart, s.SourceEnd = true, max(s.SourceStart, got.Start), got.End
	if !s.CaughtUp && f.copier.end >= got.End && !f.copier.unchecked(p.Leader) {
		s.CaughtUp, f.strays.since = true, time.Now()
	}
	f.mu.Unlock()
	f.moved.raise()
}

// outOfRange finds out which end of the source's log the copy has fallen off.
func (f *follower) outOfRange(p source.Partition) error {
	ctx, cancel := context.WithTimeout(f.ctx, askTimeout)
	defer cancel()
	starts, err := f.link.source.Offsets(ctx, source.Start, []source.Partition{p})
	if err != nil {
		return err
	}
	switch c, start := &f.copier, starts[0]; {
	case start == c.end && c.unchecked(p.Leader): // the last batch has been deleted there
		c.last = record.Header{}
	case start > c.from && c.end == 0:
		c.from = start
	case start > c.from:
		f.fail("the source has deleted offsets %d to %d before they were copied; give it a longer retention, or the copy a higher rate", c.end, start-1)
	default:
		ends, err := f.link.source.Offsets(ctx, source.End, []source.Partition{p})
		if err != nil {
			return err
		}
		if ends[0] < c.end {
			f.fail("the source has truncated its log: it ends at offset %d, and the copy at %d", ends[0], c.end)
		}
		return kerr.OffsetOutOfRange
	}
	return nil
}
