package managedlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/bookie/ledger"
	"sluice/bookie/protocol"
	"sluice/internal/buffers"
	"sluice/internal/id"
	"sluice/metadata"
	"sluice/offload"
)

const (
	// sinkWindow is how much of a copy may be on its way to the bookies, ahead of live writes.
	sinkWindow = 2 << 20
	// A member that lags behind an ack quorum is looked at each lagPoll, for up to lagPatience.
	lagPoll     = time.Millisecond
	lagPatience = 5 * time.Second
)

// sink takes the entries of a ledger that no reader knows yet.
type sink interface {
	// add takes over the buffer.
	add(context.Context, *buffers.Buffer) error
	// finish makes the entries durable, and says in the record where they are.
	finish(context.Context, *metadata.Ledger) error
	// abort follows any failure, also one after finish.
	abort(context.Context)
}

type bucketSink struct{ writer *offload.Writer }

func (l *Log) newBucketSink(ctx context.Context, r metadata.Ledger) (*bucketSink, error) {
	name, err := l.newName(ctx, "ledger")
	if err != nil {
		return nil, err
	}
	w, err := l.env.Bucket.Create(ctx, name, l.cfg.ID, r)
	return &bucketSink{writer: w}, err
}

func (s *bucketSink) add(ctx context.Context, data *buffers.Buffer) error {
	defer data.Release()
	return s.writer.Add(ctx, data.B)
}

func (s *bucketSink) finish(ctx context.Context, r *metadata.Ledger) error {
	o, err := s.writer.Finish(ctx, *r)
	if err == nil {
		o.StoredMs = time.Now().UnixMilli()
		r.Object = &o
	}
	return err
}

// abort leaves a finished object alone: metadata may have come to name it.
func (s *bucketSink) abort(ctx context.Context) { s.writer.Abort(ctx) }

type bookieSink struct {
	log       *Log
	ledger    id.Ledger
	writer    *ledger.Writer
	changed   chan struct{}
	last      id.Entry
	unsettled int  // bytes sent
	impatient bool // a member has lagged for too long
}

func (l *Log) newBookieSink(ctx context.Context, r metadata.Ledger, warm bool) (_ *bookieSink, err error) {
	l.mu.Lock()
	need, quorum := l.need(), l.quorum()
	if warm {
		need.Class = l.policy.Tiers.WarmClass
	}
	l.mu.Unlock()
	r.Sealed, r.Quorum, r.Class = false, quorum, need.Class
	if r.Members, err = l.env.Ledgers.Place(r.Quorum, r.ID, need); err != nil {
		return nil, err
	}
	err = l.commit(ctx, func(change *revision) error {
		if change.Stage = &r; l.meta.Staged != 0 {
			change.Drop = []id.Ledger{l.meta.Staged}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s := &bookieSink{log: l, ledger: r.ID, changed: make(chan struct{}, 1), last: id.NoEntry}
	s.writer = l.env.Ledgers.Write(r, l.fence(), need, func() { notify(s.changed) })
	return s, nil
}

func (s *bookieSink) add(ctx context.Context, data *buffers.Buffer) error {
	s.writer.Append(data)
	s.last++
	s.unsettled += len(data.B)
	if data.Release(); s.unsettled < sinkWindow {
		return nil
	}
	return s.settle(ctx)
}

// settle waits for all that was sent to be confirmed and, within reason, on every member.
func (s *bookieSink) settle(ctx context.Context) error {
	s.unsettled = 0
	for began := time.Now(); ; {
		var poll <-chan time.Time
		switch status := s.writer.Status(); {
		case status.Fenced:
			s.log.fail(protocol.ErrFenced)
			return s.log.closedError()
		case status.Stuck:
			return fmt.Errorf("%w: %w", ErrNotEnoughBookies, status.Degraded)
		case status.LAC < s.last:
		case !status.Lagging || s.impatient:
			return nil
		default:
			s.impatient, poll = time.Since(began) > lagPatience, time.After(lagPoll)
		}
		select {
		case <-s.changed:
		case <-poll:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *bookieSink) finish(ctx context.Context, r *metadata.Ledger) error {
	if err := s.settle(ctx); err != nil {
		return err
	}
	sealed := s.writer.Stop()
	r.Quorum, r.Members, r.Class = sealed.Quorum, sealed.Members, sealed.Class
	return nil
}

func (s *bookieSink) abort(ctx context.Context) {
	s.writer.Stop()
	err := s.log.commit(ctx, func(r *revision) error {
		if r.Drop = []id.Ledger{s.ledger}; s.log.meta.Staged != s.ledger {
			return errNothingToDo // the swap was stored
		}
		return nil
	})
	if err != nil && !errors.Is(err, errNothingToDo) {
		s.log.env.Logger.Debug("a staged ledger is left for the next rewrite or load to delete", "ledger", s.ledger, "error", err)
	}
}
