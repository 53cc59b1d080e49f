package managedlog

import (
	"context"
	"errors"
	"math"
	"time"

	"sluice/gateway/record"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// At least mergeLedgers ledgers are merged, into one of at most mergeBytes.
	mergeLedgers = 8
	mergeBytes   = 256 << 20
	// Above trifleBytes, a ledger is merged only with as much again, so that each
	// record is copied a number of times that grows with the logarithm of the size.
	trifleBytes = 1 << 20
)

// movePlan is the next run of ledgers to copy unchanged, if any.
type movePlan struct {
	run  []metadata.Ledger
	warm bool
	due  time.Time
}

// planMove leaves alone what is in the bucket already, and so about to leave.
// Merges come first, so that they go on while the warm class has no room.
func planMove(ledgers []metadata.Ledger, start, clean id.Offset, policy Policy, now time.Time) movePlan {
	clock := alarm{now: now}
	var aged []metadata.Ledger
	for i := range ledgers {
		r := &ledgers[i]
		if !r.Sealed || r.Object != nil {
			continue
		}
		if n := mergeable(ledgers[i:], clean, policy); n > 0 {
			return movePlan{run: ledgers[i : i+n], due: now}
		}
		t := policy.Tiers
		if aged == nil && t.WarmClass != "" && !isWarm(r, t) && !isVoid(r, start) && clock.reached(r.SealedAt, t.WarmAfter) {
			aged = ledgers[i : i+1]
		}
	}
	if aged != nil {
		return movePlan{run: aged, warm: true, due: now}
	}
	return movePlan{due: clock.due}
}

// mergeable is how many of the first ledgers are worth making one of. They lie on
// one side of the offset up to which the log is compacted.
func mergeable(ledgers []metadata.Ledger, clean id.Offset, policy Policy) (n int) {
	first := &ledgers[0]
	limit, span := policy.mergeLimits()
	var total, largest int64
	var aborts int
	for i := range ledgers[:min(len(ledgers), MaxRun)] {
		r := &ledgers[i]
		total, largest, aborts = total+r.Bytes, max(largest, r.Bytes), aborts+r.Aborts
		if !r.Sealed || r.Object != nil || total > limit || aborts > MaxAborts || first.FirstOffset < clean && r.EndOffset > clean ||
			r.LastAppend-first.Created > span.Milliseconds() {
			break
		}
		if i+1 >= mergeLedgers && (total <= trifleBytes || 2*largest <= total) {
			n = i + 1
		}
	}
	return n
}

// mergeLimits is the most that a merged ledger may hold and span. It expires, and
// leaves the bookies, only as a whole, and must not put off either by much.
func (p *Policy) mergeLimits() (bytes int64, span time.Duration) {
	bytes, span = min(p.LedgerMaxBytes, mergeBytes), math.MaxInt64
	if p.RetentionBytes >= 0 {
		bytes = min(bytes, p.RetentionBytes/mergeLedgers)
	}
	if p.MergeSpan >= 0 {
		span = p.MergeSpan
	}
	if p.Tiers.Offload && p.Tiers.LocalRetentionBytes >= 0 {
		bytes = min(bytes, p.Tiers.LocalRetentionBytes/mergeLedgers)
	}
	if p.Tiers.Offload && p.Tiers.LocalRetention >= 0 {
		span = min(span, p.Tiers.LocalRetention/mergeLedgers)
	}
	return bytes, span
}

func (l *Log) planMove(now time.Time) movePlan {
	l.mu.Lock()
	defer l.mu.Unlock()
	return planMove(l.meta.Ledgers, l.meta.Start, l.meta.Compaction.Clean, l.policy, now)
}

// MoveDue is when Move has work, or the zero time if only a seal or a new policy can give it some.
func (l *Log) MoveDue(now time.Time) time.Time { return l.planMove(now).due }

// Move merges small ledgers, and moves those that are old enough to warm bookies.
// It may leave work for another call.
func (l *Log) Move(ctx context.Context) error {
	return l.asChore(ctx, func(ctx context.Context) error {
		for began := time.Now(); time.Since(began) < choreTime; {
			p := l.planMove(time.Now())
			if p.run == nil {
				break
			}
			err := l.rewrite(ctx, p.run, p.warm, func(b record.Batch) (record.Batch, bool, error) { return b, true, nil })
			if err != nil && !errors.Is(err, ErrChanged) {
				return err
			}
		}
		return nil
	})
}
