package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/compute/export/internal/icetable"
)

const (
	// A file is small below a smallShare of the size that is aimed at.
	smallShare = 4
	// mergeAt small files of a date become one while it is being written to, and up to maxMerged at a time.
	mergeAt, maxMerged = 8, 256
	// One pass considers up to maxConsidered files, and replaces up to maxReplaced.
	maxConsidered, maxReplaced = 128 << 10, 16 << 10
)

// kin is the files that can be merged with each other.
type kin struct {
	date   icetable.Date
	schema int
}

// merge writes larger files for a table's small ones, and returns the change that swaps them, or nil.
// It reports whether it left some for another pass, and takes the dates that need no more out of Loose.
func merge(ctx context.Context, t *icetable.Table, fileBytes int64, keep time.Duration) (_ *icetable.Change, more bool, err error) {
	if len(t.Head.Loose) == 0 {
		return nil, false, nil
	}
	small, considered := map[kin][]icetable.File{}, 0
	err = t.Files(ctx, t.Head.Loose, func(f icetable.File) error {
		if f.Size < fileBytes/smallShare && t.SchemaOf(f.Schema) != nil {
			if considered++; considered <= maxConsidered {
				small[kin{f.Date, f.Schema}] = append(small[kin{f.Date, f.Schema}], f)
			}
		}
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	var (
		change  icetable.Change
		loose   []icetable.Date
		uploads errgroup.Group
	)
	uploads.SetLimit(concurrentFinishes)
	began, settled := time.Now(), t.Settled(keep)
	for _, k := range slices.SortedFunc(maps.Keys(small), func(a, b kin) int { return cmp.Compare(a.date, b.date) }) {
		files := small[k]
		if len(files) > 1 {
			loose = append(loose, k.date)
		}
		quiet := !slices.ContainsFunc(files, func(f icetable.File) bool { return f.Version > settled })
		for _, group := range groups(files, fileBytes, quiet) {
			if more = more || len(change.Remove) >= maxReplaced || time.Since(began) >= maxRoundTime; !more && err == nil {
				err = mergeGroup(ctx, t, group, &change, &uploads)
			}
		}
	}
	if err = cmp.Or(err, uploads.Wait()); err != nil {
		return nil, false, err
	}
	if considered <= maxConsidered {
		t.Head.Loose = slices.Compact(loose)
	}
	if len(change.Add) == 0 {
		return nil, false, nil
	}
	return &change, more, nil
}

// groups picks the small files that are to become one each. Until their date is quiet, it waits for many,
// and leaves out one that is larger than the rest together, so that a row is rewritten only a few times.
func groups(files []icetable.File, fileBytes int64, quiet bool) (all [][]icetable.File) {
	slices.SortFunc(files, func(a, b icetable.File) int { return cmp.Compare(a.Size, b.Size) })
	for len(files) > 1 {
		var n, balanced int
		for size := int64(0); n < min(len(files), maxMerged) && size+files[n].Size <= fileBytes; n++ {
			if files[n].Size <= size {
				balanced = n + 1
			}
			size += files[n].Size
		}
		if n == len(files) && !quiet {
			if balanced >= mergeAt {
				all = append(all, files[:balanced])
			}
			break
		}
		if n < 2 {
			break
		}
		all, files = append(all, files[:n]), files[n:]
	}
	return all
}

func mergeGroup(ctx context.Context, t *icetable.Table, group []icetable.File, change *icetable.Change, uploads *errgroup.Group) error {
	d, err := newDraft(ctx, t, group[0].Date, t.SchemaOf(group[0].Schema))
	if err != nil {
		return err
	}
	slices.SortFunc(group, func(a, b icetable.File) int { return cmp.Compare(a.Version, b.Version) })
	for _, f := range group {
		before := d.rows.Rows()
		err := d.rows.AppendFile(t.Place().Open(ctx, f.Name, f.Size))
		if err == nil && d.rows.Rows() != before+f.Rows {
			err = errors.New("it does not have the rows that its manifest says")
		}
		if err != nil {
			d.object.Abort()
			return fmt.Errorf("merging %s: %w", t.Place().Path(f.Name), err)
		}
	}
	change.Remove = append(change.Remove, group...)
	return d.close(change, uploads)
}
