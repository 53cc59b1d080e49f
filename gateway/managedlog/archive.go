package managedlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/internal/id"
	"sluice/metadata"
	"sluice/offload"
)

// archive takes uploaded ledgers, which are the oldest on the bookies, off them and
// out of etcd. The new manifest also leaves out what is before the log's start.
func (l *Log) archive(ctx context.Context, leaving []metadata.Ledger) error {
	var old *metadata.Archive
	var ledgers []metadata.Ledger
	var start id.Offset
	err := l.withArchive(ctx, always, func() { old, ledgers, start = l.meta.Archive, l.archived, l.meta.Start })
	if err != nil {
		return err
	}
	expired := covering(ledgers, start)
	unwanted, ledgers := slices.Clone(ledgers[:expired]), slices.Clone(ledgers[expired:])
	for _, r := range leaving {
		if isVoid(&r, start) {
			unwanted = append(unwanted, r)
			continue
		}
		if err := l.checkObject(ctx, &r); err != nil {
			return err
		}
		ledgers = append(ledgers, asArchived(r))
	}
	next := old
	if old == nil || expired > 0 || len(ledgers) > old.Ledgers {
		if next, err = l.putManifest(ctx, old, ledgers); err != nil {
			return err
		}
	}
	return l.commit(ctx, func(r *revision) error {
		if l.meta.Archive != old || len(leaving) > l.releasable() || len(leaving) > 0 && l.meta.Ledgers[0].ID != leaving[0].ID {
			return ErrChanged
		}
		for i := range leaving {
			r.Drop = append(r.Drop, leaving[i].ID)
		}
		if r.discard(unwanted); next != old {
			r.setArchive(next, ledgers)
		}
		return nil
	})
}

// checkObject makes sure that a ledger's object, which may have been uploaded long
// ago, is still there. If it is not, the ledger becomes one that was never uploaded.
func (l *Log) checkObject(ctx context.Context, leaving *metadata.Ledger) error {
	err := l.env.Bucket.Check(ctx, leaving)
	if !errors.Is(err, offload.ErrNotFound) && !errors.Is(err, offload.ErrDamaged) {
		return err
	}
	return cmp.Or(l.commit(ctx, func(r *revision) error {
		i, err := locate(l.meta.Ledgers, []metadata.Ledger{*leaving})
		if err == nil {
			r.Put = []metadata.Ledger{l.meta.Ledgers[i]}
			r.discard(r.Put)
			r.Put[0].Object = nil
		}
		return err
	}), fmt.Errorf("ledger %d stays on the bookies, to be uploaded again: %w", leaving.ID, err))
}

// isVoid reports whether a sealed ledger covers no offset that can be read.
func isVoid(r *metadata.Ledger, start id.Offset) bool {
	return r.EndOffset <= max(r.FirstOffset, start)
}

// putManifest uploads the manifest of an archive that is to follow old, which may be nil.
func (l *Log) putManifest(ctx context.Context, old *metadata.Archive, ledgers []metadata.Ledger) (*metadata.Archive, error) {
	if len(ledgers) == 0 {
		return nil, nil
	}
	name, err := l.newName(ctx, "manifest")
	if err != nil {
		return nil, err
	}
	a := &metadata.Archive{Ledgers: len(ledgers), Whole: sum(ledgers), Oldest: sum(ledgers[:1])}
	if old != nil {
		a.Whole.Epoch = old.Whole.Epoch
	}
	for i := range ledgers {
		a.ObjectBytes += ledgers[i].Object.Bytes
	}
	a.Manifest, err = l.env.Bucket.PutManifest(ctx, name, l.cfg.ID, ledgers)
	return a, err
}

// sum describes a run of sealed ledgers as one, which is stored nowhere.
func sum(run []metadata.Ledger) metadata.Ledger {
	first := &run[0]
	whole := metadata.Ledger{
		Log: first.Log, Epoch: first.Epoch, Created: first.Created, FirstOffset: first.FirstOffset,
		Sealed: true, SealedAt: first.SealedAt, EndOffset: run[len(run)-1].EndOffset, MaxTimestamp: -1,
	}
	for i := range run {
		whole.Bytes += run[i].Bytes
		whole.Aborts += run[i].Aborts
		whole.LastEpoch = max(whole.LastEpoch, run[i].Epoch, run[i].LastEpoch)
		whole.MaxTimestamp = max(whole.MaxTimestamp, run[i].MaxTimestamp)
		whole.LastAppend, whole.LastDue = max(whole.LastAppend, run[i].LastAppend), max(whole.LastDue, run[i].LastDue)
	}
	return whole
}
