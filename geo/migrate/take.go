package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

var (
	errStopping = errors.New("the topic is being promoted, or its copy has stopped")
	// errHollow asks for a fetch of the partition alone.
	errHollow = errors.New("the source sent nothing, though it ends further on")
)

// take appends what a leader sent. alone says that the fetch was to confirm an
// errHollow. An error is of the moment. The caller has the pen.
func (f *follower) take(p source.Partition, got *source.Fetched, alone bool) error {
	c := &f.copier
	switch {
	case got.Skipped():
		return got.Err
	case got.Err != nil:
		// It may have restarted with less than it had, and not every broker then has a new epoch.
		c.checked = nil
		f.mu.Lock()
		f.checked = nil
		f.mu.Unlock()
		if errors.Is(got.Err, kerr.OffsetOutOfRange) {
			return f.outOfRange(p)
		}
		return got.Err
	case len(got.Records) == 0 && got.End < c.end:
		c.checked = nil
		f.learn(p, got)
		return f.checkEnd(p)
	}
	f.ink.Lock()
	defer f.ink.Unlock()
	t := f.link.topic(f.topic)
	if f.ctx.Err() != nil || !t.running() || t.here == nil {
		return errStopping
	}
	limit := id.Offset(math.MaxInt64)
	if t.Ends != nil {
		limit = offsetAt(t.Ends, p.Index)
	}
	defer f.learn(p, got)
	var err error
	switch compacted := t.here.Policy.Compacted(); {
	case len(got.Records) > 0:
		err = f.takeBatches(p, got.Records, limit, compacted)
	case got.Start == got.End && c.from == got.End: // it is empty, and may end above zero
		err = f.skipTo(min(got.End, limit))
	case !compacted || c.offset(p.Leader) >= got.End:
	// Compaction may have taken the last records. But a broker also leaves a partition
	// out to make room for others, even for what it then fails to read from its remote tier.
	case !alone:
		err = errHollow
	default:
		c.checked = &p.Leader
		err = f.skipTo(min(got.End, limit))
	}
	if err != nil {
		return err
	}
	return f.fail(c.checkMarked(got))
}

func (f *follower) takeBatches(p source.Partition, records []byte, limit id.Offset, compacted bool) error {
	c := &f.copier
	batches, unreadable := source.Batches(records)
	if len(batches) > 0 && c.unchecked(p.Leader) {
		if err := f.fail(c.check(batches[0], compacted)); err != nil {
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

func (f *follower) append(b *record.Batch) error {
	if err := f.fail(f.copier.prepare(b)); err != nil {
		return err
	}
	size, end := len(b.Payload), b.End()
	weight := int64(min(size+256, unconfirmedBytes))
	if err := f.link.room.Acquire(f.ctx, weight); err != nil {
		return err
	}
	f.mu.Lock()
	f.pending += size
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
	if err := f.out.AppendAt(*b, settle); err != nil {
		settle(managedlog.Appended{}, err)
		if errors.Is(err, managedlog.ErrTooLarge) || errors.Is(err, record.ErrInvalid) {
			return f.fail(fmt.Errorf("the batch at offset %d cannot be stored: %w", b.Base, err))
		}
		return err
	}
	f.mu.Lock()
	f.strays.see(sighting{b.Base, end, time.Now()}, f.inFlight > 0)
	f.mu.Unlock()
	f.copier.advance(b)
	f.link.metrics.copied.Add(float64(size))
	return nil
}

// skipTo moves the log's end up over offsets that hold no record.
func (f *follower) skipTo(end id.Offset) error {
	c := &f.copier
	if end <= c.end {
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
	if f.checked, f.accepted = nil, f.copier.end; !f.copier.unchecked(p.Leader) {
		f.checked = &p.Leader
	}
	if !s.CaughtUp && f.copier.end >= got.End && f.checked != nil {
		s.CaughtUp, f.strays.since = true, time.Now()
	}
	f.mu.Unlock()
	f.moved.raise()
}

func (f *follower) bound(bound source.Bound, p source.Partition) (id.Offset, error) {
	ctx, cancel := context.WithTimeout(f.ctx, askTimeout)
	defer cancel()
	offsets, err := f.link.source.Offsets(ctx, bound, []source.Partition{p})
	if err != nil {
		return 0, err
	}
	return offsets[0], nil
}

// outOfRange finds out which end of the source's log the copy has fallen off.
func (f *follower) outOfRange(p source.Partition) error {
	start, err := f.bound(source.Start, p)
	switch c := &f.copier; {
	case err != nil:
		return err
	case start == c.end && c.unchecked(p.Leader): // the last batch has been deleted there
		c.last = record.Header{}
	case start > c.from && c.end == 0:
		c.from = start
	case start > c.from:
		return f.fail(fmt.Errorf("the source has deleted offsets %d to %d before they were copied; "+
			"give it a longer retention or the copy a higher rate, and delete the topic here to have it copied afresh", c.end, start-1))
	default:
		return cmp.Or[error](f.checkEnd(p), kerr.OffsetOutOfRange)
	}
	return nil
}

// checkEnd stops the copy if it is longer than the source's log. A fetch cannot tell: a new
// leader's high watermark may lag what it has. ListOffsets fails until that has caught up.
func (f *follower) checkEnd(p source.Partition) error {
	end, err := f.bound(source.End, p)
	if err == nil && end < f.copier.end {
		return f.fail(fmt.Errorf("the source has truncated its log: it ends at offset %d, and the copy at %d", end, f.copier.end))
	}
	return err
}
