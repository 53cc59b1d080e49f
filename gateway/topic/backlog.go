package topic

import (
	"cmp"
	"context"
	"fmt"

	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/internal/id"
)

// compactedTo is the offset below which compaction has left gaps.
func (p *Partition) compactedTo() id.Offset {
	if p.memory != nil {
		return 0
	}
	return p.cfg.Log.Compaction().Clean
}

// clean is the offset below which no tombstone deletes anything that the log still has.
func (p *Partition) clean() id.Offset {
	if p.memory != nil {
		return 0
	}
	if c := p.cfg.Log.Compaction(); !c.Opaque {
		return c.Clean
	}
	return 0
}

// records shows f each record from an offset on, with the offset of its message,
// until f returns false.
func (p *Partition) records(ctx context.Context, from id.Offset, f func(offset, message id.Offset) bool) error {
	_, end := p.shown.Bounds()
	return p.scan(ctx, from, end, func(b record.Batch) bool {
		if hidden(&b) {
			return true
		}
		offsets, all := subscription.Shown(b, 0)
		for offset := b.Base; all && offset < b.End(); offset++ {
			offsets = append(offsets, offset)
		}
		for _, offset := range offsets {
			message := offset
			if b.Format.Indivisible() {
				message = b.Base
			}
			if offset >= from && !f(offset, message) {
				return false
			}
		}
		return true
	})
}

// backlog is records for those that a subscription has not acknowledged or, with none, for all.
func (p *Partition) backlog(ctx context.Context, s *subscription.Subscription, f func(offset, message id.Offset) bool) error {
	if s == nil {
		start, _ := p.log.Bounds()
		return p.records(ctx, start, f)
	}
	return p.records(ctx, s.Floor(), func(offset, message id.Offset) bool { return s.Acked(offset) || f(offset, message) })
}

// Peek returns the nth message, from 0, that a subscription has not wholly
// acknowledged, or ErrNoMessage. A Pulsar batch is one message. With no
// subscription it counts from the start of the log.
func (p *Partition) Peek(ctx context.Context, s *subscription.Subscription, n int64, view subscription.View) (Message, error) {
	at, last, seen := id.Offset(0), id.Offset(-1), int64(0)
	err := p.backlog(ctx, s, func(offset, message id.Offset) bool {
		if message != last {
			at, last, seen = offset, message, seen+1
		}
		return seen <= n
	})
	if err != nil || n < 0 || seen <= n {
		return Message{}, cmp.Or(err, fmt.Errorf("%w at position %d of the backlog", ErrNoMessage, n))
	}
	return p.Read(ctx, at, view)
}

// Skip durably acknowledges the first n records of a subscription's backlog.
func (p *Partition) Skip(ctx context.Context, s *subscription.Subscription, n int64) error {
	to, stats := s.Unacked(n), s.Stats()
	if stats.Floor < p.compactedTo() || p.Backlog(ctx, s, &stats) < stats.Backlog { // then not every offset is a record
		_, to = p.shown.Bounds()
		err := p.backlog(ctx, s, func(offset, _ id.Offset) bool {
			if n--; n < 0 {
				to = offset
			}
			return n >= 0
		})
		if err != nil {
			return err
		}
	}
	s.Pass(0, to)
	return s.Save(ctx)
}
