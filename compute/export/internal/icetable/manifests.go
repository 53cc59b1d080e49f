package icetable

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"path"
	"slices"

	"github.com/apache/iceberg-go"
)

const (
	maxManifestFiles = 4096
	// foldAt manifests with like numbers of files become one, unless they are half full.
	foldAt = 8
)

// divide returns the manifests that the next snapshot has as they are, and those whose entries it writes again.
func divide(manifests []iceberg.ManifestFile, removed []File) (kept, rewritten []iceberg.ManifestFile) {
	changed := map[string]bool{}
	for _, f := range removed {
		changed[f.manifest] = true
	}
	files := func(m iceberg.ManifestFile) int { return int(m.AddedDataFiles() + m.ExistingDataFiles()) }
	tier := func(m iceberg.ManifestFile) int { return (bits.Len(uint(files(m))) + 2) / 3 }
	alike := map[int]int{}
	for _, m := range manifests {
		if files(m) < maxManifestFiles/2 {
			alike[tier(m)]++
		}
	}
	for _, m := range manifests {
		if n := files(m); changed[m.FilePath()] || n == 0 || n < maxManifestFiles/2 && alike[tier(m)] >= foldAt {
			rewritten = append(rewritten, m)
		} else {
			kept = append(kept, m)
		}
	}
	return kept, rewritten
}

// mayHave reports whether a manifest may have files of any of the dates, which are in order.
func mayHave(m iceberg.ManifestFile, dates []Date) bool {
	if len(m.Partitions()) == 0 {
		return true
	}
	s := m.Partitions()[0]
	if s.ContainsNull && slices.Contains(dates, NoDate) {
		return true
	}
	if s.LowerBound == nil || s.UpperBound == nil || len(*s.LowerBound) != 4 || len(*s.UpperBound) != 4 {
		return !s.ContainsNull
	}
	i, _ := slices.BinarySearch(dates, Date(binary.LittleEndian.Uint32(*s.LowerBound)))
	return i < len(dates) && dates[i] <= Date(binary.LittleEndian.Uint32(*s.UpperBound))
}

// entries visits those of a manifest that are not deletions.
func (t *Table) entries(ctx context.Context, m iceberg.ManifestFile, visit func(iceberg.ManifestEntry) error) error {
	data, err := t.get(ctx, m.FilePath())
	if err != nil {
		return err
	}
	r, err := iceberg.NewManifestReader(m, bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("reading %s: %w", m.FilePath(), err)
	}
	defer func() { _ = r.Close() }() // only read
	for left := m.AddedDataFiles() + m.ExistingDataFiles(); ; {
		e, err := r.ReadEntry()
		switch {
		case errors.Is(err, io.EOF) && left == 0:
			return nil
		case err != nil:
			return fmt.Errorf("reading %s: %w", m.FilePath(), err)
		case e.Status() == iceberg.EntryStatusDELETED:
			continue
		}
		left--
		if err := visit(e); err != nil {
			return err
		}
	}
}

func (t *Table) fileOf(e iceberg.ManifestEntry) (f File, err error) {
	d := e.DataFile()
	f.Rows, f.Size, f.Version = d.Count(), d.FileSizeBytes(), e.SequenceNum()
	if f.Name, err = t.place.Name(d.FilePath()); err != nil {
		return f, err
	}
	var version, run int64
	if _, err := fmt.Sscanf(path.Base(f.Name), "%d-%d-%d-", &version, &run, &f.Schema); err != nil {
		return f, fmt.Errorf("%s is not named as an export's files are", d.FilePath())
	}
	switch date := d.Partition()[dateFieldID].(type) {
	case nil:
		f.Date = NoDate
	case iceberg.Date:
		f.Date = Date(date)
	case int32:
		f.Date = Date(date)
	default:
		return f, fmt.Errorf("%s has a %T for its date", d.FilePath(), date)
	}
	return f, nil
}

func (t *Table) dataFile(f File) (iceberg.DataFile, error) {
	partition := map[int]any{}
	if t.byDate() {
		if partition[dateFieldID] = nil; f.Date != NoDate {
			partition[dateFieldID] = iceberg.Date(f.Date)
		}
	}
	b, err := iceberg.NewDataFileBuilder(t.meta.Specs[0], iceberg.EntryContentData, t.place.Path(f.Name), iceberg.ParquetFile, partition, nil, nil, f.Rows, f.Size)
	if err != nil {
		return nil, err
	}
	return b.ColumnSizes(f.ColumnSizes).ValueCounts(f.ValueCounts).NullValueCounts(f.NullCounts).
		LowerBoundValues(f.Lower).UpperBoundValues(f.Upper).SplitOffsets(f.SplitOffsets).Build(), nil
}

// manifestWriter writes a snapshot's new manifests, with one in memory at a time.
type manifestWriter struct {
	table    *Table
	schema   *iceberg.Schema
	snapshot int64
	written  []iceberg.ManifestFile

	open    *iceberg.ManifestWriter
	buffer  bytes.Buffer
	entries int
}

func (w *manifestWriter) write(ctx context.Context, c *Change, rewritten []iceberg.ManifestFile) error {
	removing := map[string]bool{}
	for _, f := range c.Remove {
		removing[w.table.place.Path(f.Name)] = true
	}
	for _, m := range rewritten {
		err := w.table.entries(ctx, m, func(e iceberg.ManifestEntry) error {
			if path := e.DataFile().FilePath(); removing[path] {
				delete(removing, path)
				return w.put(ctx, (*iceberg.ManifestWriter).Delete, e)
			}
			return w.put(ctx, (*iceberg.ManifestWriter).Existing, e)
		})
		if err != nil {
			return err
		}
	}
	if len(removing) > 0 {
		return fmt.Errorf("%d of the files to be replaced are not in the table", len(removing))
	}
	for _, f := range c.Add {
		d, err := w.table.dataFile(f)
		if err == nil {
			err = w.put(ctx, (*iceberg.ManifestWriter).Add, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &w.snapshot, nil, nil, d))
		}
		if err != nil {
			return err
		}
	}
	return w.finish(ctx)
}

func (w *manifestWriter) put(ctx context.Context, as func(*iceberg.ManifestWriter, iceberg.ManifestEntry) error, e iceberg.ManifestEntry) (err error) {
	if w.open == nil {
		if w.open, err = iceberg.NewManifestWriter(formatVersion, &w.buffer, w.table.meta.Specs[0], w.schema, w.snapshot); err != nil {
			return err
		}
	}
	if err := as(w.open, e); err != nil {
		return err
	}
	if w.entries++; w.entries == maxManifestFiles {
		return w.finish(ctx)
	}
	return nil
}

func (w *manifestWriter) finish(ctx context.Context) error {
	if w.open == nil {
		return nil
	}
	if err := w.open.Close(); err != nil {
		return err
	}
	name := w.table.name("metadata", "", "manifest.avro")
	m, err := w.open.ToManifestFile(w.table.place.Path(name), int64(w.buffer.Len()))
	if err == nil {
		err = w.table.place.Put(ctx, name, w.buffer.Bytes())
	}
	w.written, w.open, w.entries = append(w.written, m), nil, 0
	w.buffer.Reset()
	return err
}
