package gateway

import (
	"context"
	"fmt"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/compact"
	"sluice/gateway/managedlog"
	"sluice/internal/id"
	"sluice/metadata"
)

const (
	// maxCompactionBytes bounds the keys of one round, which may otherwise take a
	// quarter as much as the tail cache.
	maxCompactionBytes = 256 << 20
	// holdPause is how often to see whether consumers have let a round begin.
	holdPause = 10 * time.Second
)

// Compact seals a partition's open ledger and starts a round of compaction, whatever
// its dirty ratio. As in Pulsar, retention then leaves the topic alone, unless it
// has a cleanup policy that says otherwise.
func (g *Gateway) Compact(ctx context.Context, t *catalog.Topic, partition int32) error {
	if t.Mode == metadata.WriteFenced {
		return fmt.Errorf("%w: topic %s is fenced, and stays as it is", catalog.ErrInvalidPolicy, t.Name)
	}
	h, err := g.loadedPartition(ctx, t, partition)
	if err != nil {
		return err
	}
	if c := t.Policy.Compaction; c.Cleanup == "" && c.Bytes == 0 {
		_, err := g.catalog.Update(ctx, t.Name, func(t *catalog.Topic) error {
			if t.Overrides.Cleanup == nil {
				t.Overrides.Cleanup = new(metadata.CleanupNone)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := h.log.Seal(ctx); err != nil {
		return err
	}
	return g.startTask(t, partition, h, compacting, request{})
}

// CompactionStatus reports on the last call of Compact.
func (g *Gateway) CompactionStatus(t *catalog.Topic, partition int32) (Task, error) {
	h, err := g.holdPartition(t, partition, true)
	if err != nil {
		return Task{}, err
	}
	task := h.work.request(compacting).Task
	task.Offset = h.log.Compaction().Clean
	return task, nil
}

// compactionHold is the offset from which a subscription needs every record, or
// from which some may yet be aborted.
func compactionHold(j job) id.Offset {
	hold := managedlog.NoHold
	if _, end := j.held.log.Bounds(); j.held.log.Stable() < end {
		hold = j.held.log.Stable()
	}
	if j.partition == nil {
		return hold
	}
	return min(hold, j.partition.Subscriptions().CompactionHold())
}

func compactionDue(j job, now time.Time) time.Time {
	if j.held.work.request(compacting).State == TaskRunning {
		return now
	}
	if j.topic.Mode == metadata.WriteFenced {
		return time.Time{}
	}
	hold := compactionHold(j)
	due := compact.Due(j.held.log, j.topic.Policy, hold, now)
	if hold == managedlog.NoHold {
		return due
	}
	// A hold moves unannounced, but hardly without a consumer.
	again := now.Add(holdPause)
	if j.partition != nil && j.partition.Idle() && len(j.held.log.OpenTxns()) == 0 {
		again = now.Add(idleTime)
	}
	unheld := compact.Due(j.held.log, j.topic.Policy, managedlog.NoHold, now)
	if !unheld.IsZero() && unheld.Before(again) {
		unheld = again
	}
	return managedlog.Earliest(due, unheld)
}

func (g *Gateway) runCompaction(ctx context.Context, j job) (err error) {
	w := &j.held.work
	round := compact.Round{Policy: j.topic.Policy, Forced: w.request(compacting).State == TaskRunning}
	if round.Forced {
		defer func() { w.finish(compacting, err) }()
		round.Progress = func(done, total int64) {
			w.update(compacting, func(r *request) { r.DoneBytes, r.TotalBytes = done, total })
		}
	}
	// The stable end is a hold too, for a subscription that is made while the round runs.
	end := j.held.log.Stable()
	if j.partition, err = g.subscribed(ctx, j.topic, j.name, j.held); err != nil {
		return err
	}
	if round.Hold = min(end, compactionHold(j)); j.partition != nil && j.partition.Err() != nil {
		return j.partition.Err() // a successor may have moved a cursor back
	}
	return g.compactor.Run(ctx, j.held.log, round)
}
