// Package compact keeps only the last record of each key in a log, by Kafka's rules.
//
// A round is one or more passes. A pass indexes the keys of as much of the dirty
// part as fits in memory, surveys the ledgers up to there for what it would remove,
// rewrites those that would change, merging small ones, and moves the clean offset.
//
// Invariants:
//  1. A record goes only for a later one with the same key, compared byte for
//     byte, or because it is a tombstone that has served its time.
//  2. Ledgers are rewritten oldest first, and a tombstone's time begins only once
//     the clean offset is stored past it. So wherever a round stops, no value
//     outlives the tombstone that deletes it.
//  3. A tombstone stays while a batch before it may hide a value of its key.
//  4. The chunks of a message go in one rewrite, or stay.
//  5. No batch that reaches past the hold is changed, or causes a change.
//  6. An aborted record replaces nothing, and goes before its marker does.
package compact

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/gateway/catalog"
	"sluice/gateway/managedlog"
	"sluice/gateway/record"
	"sluice/internal/id"
	"sluice/metadata"
)

// DefaultMemoryBytes holds over a million keys of 16 bytes.
const DefaultMemoryBytes = 64 << 20

// Log is what compaction needs of a managedlog.Log.
type Log interface {
	Bounds() (start, end id.Offset)
	Outline() []metadata.Ledger
	Sealed(context.Context) ([]metadata.Ledger, error)
	Seal(context.Context) error
	Scan(ctx context.Context, from, to id.Offset, visit func(record.Batch) error) error
	Rewrite(context.Context, []metadata.Ledger, managedlog.Edit) error
	Compaction() metadata.Compaction
	SaveCompaction(context.Context, metadata.Compaction) error
}

// Config is what a Compactor is made from. All of it may be left out.
type Config struct {
	// MemoryBytes bounds the keys that one round holds. With more, it takes more passes.
	MemoryBytes int64
	Metrics     prometheus.Registerer
}

// Compactor compacts the logs of a gateway. It holds nothing between rounds.
type Compactor struct {
	memory  int64
	metrics *metrics
}

// New makes a compactor.
func New(cfg Config) *Compactor {
	return &Compactor{memory: cmp.Or(cfg.MemoryBytes, DefaultMemoryBytes), metrics: newMetrics(cfg.Metrics)}
}

// Round says how to compact a log once.
type Round struct {
	Policy catalog.Policy
	// Hold is the first offset that somebody has yet to read as it was written. It
	// must not be past the log's stable offset.
	Hold id.Offset
	// Forced compacts all that the hold and the minimum lag allow, whatever the
	// policy and the dirty ratio.
	Forced bool
	// Progress, if set, is told of the bytes read. The total is an estimate.
	Progress func(done, total int64)
}

// Run does what is due on a log. Only one may run on it at a time. After an error
// the log is sound, and another round takes up the work.
func (c *Compactor) Run(ctx context.Context, log Log, spec Round) error {
	r := &round{Compactor: c, Round: spec, log: log, began: time.Now()}
	if r.Forced || reached(r.outlook(log.Outline()).sealDue(), r.began) {
		if err := log.Seal(ctx); err != nil {
			return fmt.Errorf("sealing the open ledger: %w", err)
		}
		r.began = time.Now()
	}
	return r.compact(ctx)
}

// round is a Run under way.
type round struct {
	*Compactor
	Round
	log   Log
	began time.Time

	done, total, told int64 // bytes read, expected, and last reported
}

func (r *round) outlook(ledgers []metadata.Ledger) *outlook {
	return newOutlook(r.log, ledgers, &r.Policy, r.Hold, r.began)
}

// compact makes as many passes as it takes, if a round is due.
func (r *round) compact(ctx context.Context) error {
	if !r.Forced && !reached(r.outlook(r.log.Outline()).roundDue(), r.began) {
		return nil
	}
	ledgers, err := r.log.Sealed(ctx)
	if err != nil {
		return err
	}
	o := r.outlook(ledgers)
	limit, ripe := o.state.Clean, o.ripe()
	if r.Forced || reached(o.dirtyDue(), r.began) {
		limit = max(limit, o.cleanable(r.Forced))
	}
	if limit == o.state.Clean && !anyBefore(o.state.Tombstones, ripe) {
		return nil
	}
	for more := true; more; {
		p := newPass(r, limit, ripe)
		if err := p.run(ctx); err != nil {
			return err
		}
		r.metrics.passes.Inc()
		more = p.full
	}
	r.metrics.rounds.Observe(time.Since(r.began).Seconds())
	r.total = r.done
	r.report()
	return nil
}

func (r *round) scan(ctx context.Context, from, to id.Offset, visit func(record.Batch) error) error {
	return r.log.Scan(ctx, from, to, func(b record.Batch) error {
		r.read(&b)
		return visit(b)
	})
}

func (r *round) rewrite(ctx context.Context, run []metadata.Ledger, edit managedlog.Edit) error {
	var written int
	err := r.log.Rewrite(ctx, run, func(b record.Batch) (record.Batch, bool, error) {
		r.read(&b)
		kept, keep, err := edit(b)
		written += len(kept.Payload)
		return kept, keep, err
	})
	if err == nil {
		r.metrics.written.Add(float64(written))
		r.metrics.ledgers.Add(float64(len(run)))
	}
	return err
}

func (r *round) read(b *record.Batch) {
	const step = 1 << 20
	r.metrics.read.Add(float64(len(b.Payload)))
	if r.done += int64(len(b.Payload)); r.done >= r.told+step {
		r.report()
	}
}

func (r *round) report() {
	if r.told = r.done; r.Progress != nil {
		r.Progress(r.done, max(r.done, r.total))
	}
}
