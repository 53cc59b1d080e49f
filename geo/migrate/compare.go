package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

// reportEvery is how many offsets pass between a job's reports.
const reportEvery = 4096

// comparing says how far a run of Verify has come with a partition that is owned here.
func (l *link) comparing(run string, t topic, index int32) *Comparison {
	state, err := l.jobs.poll(l.ctx, jobKey{compareRecords, run, id.Log{Topic: t.Topic, Partition: index}}, func(ctx context.Context, task task) error {
		return l.compare(ctx, task, t, index)
	})
	c, _ := state.(Comparison)
	if err != nil {
		c.Waiting = err.Error()
	}
	return &c
}

// compare holds all that the source has now against the log here.
func (l *link) compare(ctx context.Context, task task, t topic, index int32) error {
	log, end, err := l.awaitCopy(ctx, task, t, index)
	if err != nil {
		return err
	}
	done, err := task.turn(ctx)
	if err != nil {
		return err
	}
	defer done()
	sourceStart, err := l.bound(ctx, source.Start, t, index)
	if err != nil {
		return err
	}
	stable, err := l.bound(ctx, source.Stable, t, index)
	if err != nil {
		return err
	}
	t = l.topic(t.name)
	if t.here == nil {
		return errNoFollower
	}
	start, shared := log.Bounds()
	if t.Phase == promoted {
		shared = offsetAt(t.Ends, index)
	}
	from := max(start, sourceStart)
	c := newTally(from, max(min(end, shared, stable, log.Stable()), from), t.here.Policy.Compacted())
	if start > sourceStart && t.Phase != promoted {
		if sourceStart, err = l.bound(ctx, source.Start, t, index); err != nil { // the source's may just have moved
			return err
		}
	}
	switch {
	case start > sourceStart && t.Phase != promoted:
		c.differ(sourceStart, "the records before offset %d have been deleted here, and not at the source", start)
	case end > shared && t.Phase == promoted:
		c.differ(shared, "the source has taken %d offsets since the promotion", end-shared)
	case c.End < end:
		c.Note = fmt.Sprintf("a transaction is open from offset %d, and what follows was not compared", c.End)
	}
	name := id.Log{Topic: t.Topic, Partition: index}
	if err := merge(ctx, task, c, l.readHere(name, log, c.Start, c.End), l.readThere(t, index, c)); err != nil {
		return err
	}
	if len(c.owed) > 0 { // what superseded them may have come since the call
		if log, _, err = l.awaitCopy(ctx, task, t, index); err != nil {
			return err
		}
		for later := l.readHere(name, log, c.End, log.Stable()); len(c.owed) > 0; later.skip() {
			r, err := later.peek(ctx)
			if err != nil {
				return err
			} else if r == nil {
				break
			}
			c.supersede(r)
		}
	}
	task.report(c.finish())
	return nil
}

// awaitCopy returns a log once it has all that the source has at the call, and the source's end.
func (l *link) awaitCopy(ctx context.Context, task task, t topic, index int32) (*managedlog.Log, id.Offset, error) {
	end, err := l.bound(ctx, source.End, t, index)
	for err == nil {
		var log *managedlog.Log
		if log, err = l.cfg.Gateway.Log(t.here, index); err == nil {
			err = log.Ready(ctx)
		}
		if err != nil {
			break
		}
		_, have := log.Bounds()
		if have >= end || !l.topic(t.name).running() {
			return log, end, nil
		}
		task.report(Comparison{End: end, Waiting: fmt.Sprintf("the copy is %d offsets behind", end-have)})
		sleep(ctx, 2*retryPause, nil)
		err = ctx.Err()
	}
	return nil, 0, err
}

// readThere reads the source. What that deletes meanwhile leaves the comparison.
func (l *link) readThere(t topic, index int32, c *tally) *reader {
	return &reader{from: c.Start, end: c.End, fill: func(ctx context.Context, from id.Offset) (records []record.Record, next id.Offset, err error) {
		err = l.persist(ctx, func(ctx context.Context) error {
			fetched, after, err := l.source.Committed(ctx, l.at(t, index), from, readBytes)
			if errors.Is(err, kerr.OffsetOutOfRange) {
				if after, err = l.bound(ctx, source.Start, t, index); err == nil && after <= from {
					err = kerr.OffsetOutOfRange
				}
				c.Start = max(c.Start, after)
			}
			if next, records = after, nil; after == from && c.compacted && err == nil { // it ends in a gap
				if end, err := l.bound(ctx, source.Stable, t, index); err == nil && end == c.End && c.hollow == from+1 {
					next = end
				}
				c.hollow = from + 1
			}
			for _, r := range fetched {
				records = append(records, source.Neutral(r))
			}
			return err
		})
		return records, next, err
	}}
}

func merge(ctx context.Context, task task, c *tally, here, there *reader) error {
	for steps := 0; ; steps++ {
		ours, err := here.peek(ctx)
		if err != nil {
			return err
		}
		theirs, err := there.peek(ctx)
		switch {
		case err != nil, ours == nil && theirs == nil:
			return err
		case ours != nil && ours.Offset < c.Start:
			here.skip()
		case theirs == nil || ours != nil && ours.Offset < theirs.Offset:
			c.add(ours, nil)
			here.skip()
		case ours == nil || theirs.Offset < ours.Offset:
			c.add(nil, theirs)
			there.skip()
		default:
			c.add(ours, theirs)
			here.skip()
			there.skip()
		}
		if steps%reportEvery == 0 {
			task.report(c.Comparison)
		}
	}
}
