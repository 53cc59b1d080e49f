package icetable

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
)

// maxLoose bounds a Head. Beyond it, the oldest dates keep their small files.
const maxLoose = 16 << 10

// Change is what a version does. One that removes files adds the same rows again.
type Change struct {
	Add, Remove []File
	// Schemas are new, in order, and the last becomes the current one.
	Schemas      []*iceberg.Schema
	LastColumnID int
	// Summary is added to the snapshot's own.
	Summary map[string]string
}

// Stage writes the next version, with a snapshot that makes a change or, for nil, with none. Either
// way it expires the snapshots that were replaced more than keep ago. Nothing names what it writes
// until the result's Head is stored. t must be published, and stays as it is.
func (t *Table) Stage(ctx context.Context, c *Change, keep time.Duration) (*Table, error) {
	next, now := *t, time.Now()
	m := &next.meta
	next.Head.Version, next.Head.Staged = t.Head.Version+1, t.name("metadata", "", "staged.json")
	m.LastUpdatedMs = max(now.UnixMilli(), m.LastUpdatedMs+1)
	replaced := []string{next.Head.Staged}
	if c != nil {
		paths, err := t.snapshot(ctx, c, &next)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			name, err := t.place.Name(path)
			if err != nil {
				return nil, err
			}
			replaced = append(replaced, name)
		}
	}
	m.trim(next.Head.Version, now.Add(-keep))
	m.Properties = map[string]string{layoutProperty: layoutVersion, replacedProperty: strings.Join(replaced, " ")}
	var err error
	if next.encoded, err = json.Marshal(m); err != nil {
		return nil, err
	}
	return &next, t.place.Put(ctx, next.Head.Staged, next.encoded)
}

// snapshot adds one to next, and returns the paths that it no longer needs.
func (t *Table) snapshot(ctx context.Context, c *Change, next *Table) (replaced []string, err error) {
	m, parent := &next.meta, t.meta.current()
	if len(c.Schemas) > 0 {
		m.Schemas = slices.Concat(m.Schemas, c.Schemas)
		m.CurrentSchemaID, m.LastColumnID = c.Schemas[len(c.Schemas)-1].ID, c.LastColumnID
	}
	s := snapshot{ID: 1 + rand.Int64N(math.MaxInt64), Sequence: next.Head.Version, TimestampMs: m.LastUpdatedMs, SchemaID: m.CurrentSchemaID}
	if parent.ID != 0 {
		s.Parent, replaced = &parent.ID, []string{parent.ManifestList}
	}
	kept, rewritten := divide(t.manifests, c.Remove)
	w := manifestWriter{table: t, schema: m.schema(m.CurrentSchemaID), snapshot: s.ID}
	if err := w.write(ctx, c, rewritten); err != nil {
		return nil, err
	}
	var list bytes.Buffer
	if err := iceberg.WriteManifestList(formatVersion, &list, s.ID, s.Parent, &s.Sequence, 0, slices.Concat(w.written, kept)); err != nil {
		return nil, err
	}
	name := t.name("metadata", "", "list.avro")
	if err := t.place.Put(ctx, name, list.Bytes()); err != nil {
		return nil, err
	}
	// It is the list that gives the new manifests their sequence numbers.
	if next.manifests, err = iceberg.ReadManifestList(&list); err != nil {
		return nil, err
	}
	s.ManifestList, s.Summary = t.place.Path(name), summarize(parent.Summary, c)
	m.Snapshots, m.CurrentSnapshotID, m.LastSequenceNumber = append(slices.Clip(m.Snapshots), s), s.ID, s.Sequence
	m.Refs = map[string]ref{"main": {s.ID, "branch"}}

	loose := slices.Clone(t.Head.Loose)
	for _, f := range c.Add {
		next.Head.Rows, loose = next.Head.Rows+f.Rows, append(loose, f.Date)
	}
	slices.Sort(loose)
	loose = slices.Compact(loose)
	next.Head.Loose = loose[max(len(loose)-maxLoose, 0):]
	for _, f := range c.Remove {
		next.Head.Rows, replaced = next.Head.Rows-f.Rows, append(replaced, t.place.Path(f.Name))
	}
	for _, manifest := range rewritten {
		replaced = append(replaced, manifest.FilePath())
	}
	return replaced, nil
}

// summarize carries the parent's summary on, so that the current snapshot always has the caller's last word.
func summarize(parent map[string]string, c *Change) map[string]string {
	summary := map[string]string{}
	maps.Copy(summary, parent)
	maps.Copy(summary, c.Summary)
	maps.Copy(summary, map[string]string{"operation": "append", "total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0"})
	if len(c.Remove) > 0 {
		summary["operation"] = "replace"
	}
	count := func(what, removal string, of func(File) int64) {
		var added, removed int64
		for _, f := range c.Add {
			added += of(f)
		}
		for _, f := range c.Remove {
			removed += of(f)
		}
		total, _ := strconv.ParseInt(parent["total-"+what], 10, 64) // the first has no parent
		summary["added-"+what] = strconv.FormatInt(added, 10)
		summary[removal+"-"+what] = strconv.FormatInt(removed, 10)
		summary["total-"+what] = strconv.FormatInt(total+added-removed, 10)
	}
	count("data-files", "deleted", func(File) int64 { return 1 })
	count("records", "deleted", func(f File) int64 { return f.Rows })
	count("files-size", "removed", func(f File) int64 { return f.Size })
	return summary
}
