package icetable

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/offload/store"
)

const (
	// maxDead bounds a Head. What an attempt that is dropped for it has left stays.
	maxDead = 256
	// maxPrunes is how many versions one call of Prune goes through.
	maxPrunes         = 256
	concurrentDeletes = 8
)

// Attempt stands for what the runs up to one wrote for a version that none of them will commit.
type Attempt struct {
	Version int64 `json:"version"`
	Run     int64 `json:"run"`
	EndedMs int64 `json:"endedMs"`
}

// Fenced is the head once a run, and those before it, can commit no more.
func (h Head) Fenced(run int64, now time.Time) Head {
	h.Dead = slices.DeleteFunc(slices.Clone(h.Dead), func(a Attempt) bool { return a.Version == h.Version+1 })
	h.Dead = append(h.Dead[max(len(h.Dead)+1-maxDead, 0):], Attempt{h.Version + 1, run, now.UnixMilli()})
	return h
}

// Sweep deletes what dead attempts wrote. It forgets those that ended more than grace
// ago, for then none of their uploads is still on its way.
func (t *Table) Sweep(ctx context.Context, grace time.Duration) error {
	began := time.Now()
	dead := func(name string) bool {
		var version, run int64
		_, err := fmt.Sscanf(path.Base(name), "%d-%d-", &version, &run)
		return err == nil && slices.ContainsFunc(t.Head.Dead, func(a Attempt) bool { return a.Version == version && run <= a.Run })
	}
	for _, folder := range []string{"data", "metadata"} {
		if err := t.place.Purge(ctx, folder, dead); err != nil {
			return err
		}
	}
	if t.Head.Version > 0 { // a dead run may have put its hint after ours
		if err := t.Publish(ctx); err != nil {
			return err
		}
	}
	t.Head.Dead = slices.DeleteFunc(slices.Clone(t.Head.Dead), func(a Attempt) bool { return began.Sub(time.UnixMilli(a.EndedMs)) >= grace })
	return nil
}

// Settled is the last version that is more than keep old, or whose snapshot has expired.
func (t *Table) Settled(keep time.Duration) int64 {
	before := time.Now().Add(-keep).UnixMilli()
	settled := t.meta.Snapshots[0].Sequence - 1
	for _, s := range t.meta.Snapshots {
		if s.TimestampMs < before {
			settled = s.Sequence
		}
	}
	return settled
}

// Stale reports whether a snapshot is due to expire.
func (t *Table) Stale(keep time.Duration) bool { return t.meta.expired(time.Now().Add(-keep)) > 0 }

// Tidy reports whether there is nothing that will ever expire or be pruned, until the next change.
func (t *Table) Tidy() bool {
	return len(t.meta.Snapshots) == 1 && t.Head.Pruned >= t.meta.Snapshots[0].Sequence
}

// Prune deletes what only expired snapshots name, once it was replaced more than keep
// ago: a reader may have begun just before. It reports whether it left some that was due.
func (t *Table) Prune(ctx context.Context, keep time.Duration) (more bool, err error) {
	for range maxPrunes {
		version := t.Head.Pruned + 1
		if version > t.meta.Snapshots[0].Sequence {
			return false, nil
		}
		data, err := t.place.Get(ctx, versionName(version))
		if errors.Is(err, store.ErrNotFound) { // an earlier call got further than its Head says
			t.Head.Pruned = version
			continue
		}
		var m metadata
		if err == nil {
			m, err = parseMetadata(data)
		}
		if err != nil || time.Since(time.UnixMilli(m.LastUpdatedMs)) < keep {
			return false, err
		}
		var deletes errgroup.Group
		deletes.SetLimit(concurrentDeletes)
		for _, name := range append(strings.Fields(m.Properties[replacedProperty]), versionName(version-1)) {
			deletes.Go(func() error { return t.place.Delete(ctx, name) })
		}
		if err := deletes.Wait(); err != nil {
			return false, err
		}
		t.Head.Pruned = version
	}
	return true, nil
}
