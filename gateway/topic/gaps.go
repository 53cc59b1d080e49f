package topic

import (
	"context"

	"sluice/gateway/record"
	"sluice/gateway/subscription"
	"sluice/internal/id"
)

// A gap is offsets with nothing to send: those of markers, of aborted records, and of
// records that compaction removed. A dispatcher acknowledges the gaps that it comes to.
// This file is for the subscriptions that are not being sent anything.

// Backlog reads at most surveyBytes, and gives up after plainBytes with no transaction.
const surveyBytes, plainBytes = 4 << 20, 32 << 10

// crossGap moves a floor that is in a gap on to a record, so that a subscription
// with nothing left to read has no backlog.
func (p *Partition) crossGap(ctx context.Context, s *subscription.Subscription) error {
	_, end := p.shown.Bounds()
	for from := s.Floor(); from < end && p.memory == nil; from = s.Floor() {
		to := end
		err := p.records(ctx, from, func(offset, _ id.Offset) bool {
			to = min(to, offset)
			return false
		})
		if err != nil {
			return err
		}
		if s.Pass(from, to); to == from || s.Floor() == from {
			break
		}
	}
	return nil
}

// tendGaps keeps a gap from holding back retention, or counting against a quota. It
// reads the log only for a floor that has moved. The caller has the turn.
func (p *Partition) tendGaps(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, statsPatience)
	defer cancel()
	_, end := p.shown.Bounds()
	known := p.onRecord
	p.onRecord = map[id.Offset]bool{}
	for _, s := range p.durable() {
		floor := s.Floor()
		if floor >= end || !known[floor] && !p.onRecord[floor] && p.crossGap(ctx, s) != nil {
			continue // the next round tries again
		}
		p.onRecord[floor] = s.Floor() == floor
	}
}

// Backlog is that of a subscription's stats, less the markers and aborted records
// that the dispatcher has yet to come to, as far as a short read finds them.
func (p *Partition) Backlog(ctx context.Context, s *subscription.Subscription, stats *subscription.Stats) int64 {
	backlog := stats.Backlog
	if backlog == 0 || p.memory != nil {
		return backlog
	}
	ctx, cancel := context.WithTimeout(ctx, statsPatience)
	defer cancel()
	_, end := p.shown.Bounds()
	read, limit := 0, plainBytes
	_ = p.scan(ctx, stats.Next, end, func(b record.Batch) bool { // what cannot be read is counted
		if b.Txn != (id.Txn{}) {
			limit = surveyBytes
		}
		if hidden(&b) {
			backlog -= s.CountUnacked(b.Base, b.End())
		}
		read += len(b.Payload)
		return read < limit
	})
	return max(backlog, 0)
}
