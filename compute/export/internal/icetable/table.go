// Package icetable keeps an Iceberg table of format version 2 that has one writer.
//
//	metadata/version-hint.text       N
//	metadata/vN.metadata.json        version N, once it is committed
//	metadata/N-R-….staged.json       version N as run R offers it
//	metadata/N-R-….avro              its manifests and their list
//	data/_date=D/N-R-S-….parquet     its files, with the columns of schema S
//
// A version is staged here, and committed by whoever stores its Head. Apache's library
// writes the schemas and manifests. The metadata file is ours, as the library's table package
// reads a file in the home directory when a program starts, and links a query planner.
//
// Invariants:
//  1. vN is written only for a version that is committed, and before the next is staged.
//  2. A snapshot's sequence number is the version that added it.
//  3. A run stages each version at most once, so a name tells whether its object is dead.
//  4. What a commit names is deleted only when no snapshot does, and none has for a while.
package icetable

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"

	"sluice/compute/export/internal/columns"
	"sluice/compute/export/internal/place"
	"sluice/offload/store"
)

const (
	formatVersion = 2
	hintName      = "metadata/version-hint.text"
	dateFieldID   = iceberg.PartitionDataIDStart
)

// ErrMissing says that the place answers, and lacks the table.
var ErrMissing = errors.New("the table is not there")

// Head names a committed version. The zero value is that of a table yet to be made.
type Head struct {
	Version int64 `json:"version"`
	// Staged is where the version is, until it has been published.
	Staged string `json:"staged,omitempty"`
	Rows   int64  `json:"rows"`
	// Pruned is the last version for which what it replaced has been deleted.
	Pruned int64 `json:"pruned,omitempty"`
	// Loose is the dates, in order, that may have small files to merge.
	Loose []Date `json:"loose,omitempty"`
	// Dead is the attempts that may have left objects behind.
	Dead []Attempt `json:"dead,omitempty"`
}

// Published is the head as readers without a catalog have it.
func (h Head) Published() Head {
	if h.Staged != "" {
		h.Version, h.Staged = h.Version-1, ""
	}
	return h
}

// Name is that of the head's metadata.
func (h Head) Name() string {
	if h.Staged != "" {
		return h.Staged
	}
	return versionName(h.Version)
}

func versionName(version int64) string { return fmt.Sprintf("metadata/v%d.metadata.json", version) }

// Table is one version of a table. Its Head is changed only by its methods.
type Table struct {
	Head  Head
	place place.Place
	run   int64

	meta      metadata
	encoded   []byte // meta, until it is published
	manifests []iceberg.ManifestFile
}

// New is a table that has no version yet. Run names what it writes.
func New(p place.Place, head Head, run int64, uuid string, schema *iceberg.Schema, byDate bool) *Table {
	spec, lastPartitionID := iceberg.NewPartitionSpec(), dateFieldID-1
	if byDate {
		source, _ := schema.FindFieldByName(columns.TimestampColumn)
		spec, lastPartitionID = iceberg.NewPartitionSpec(iceberg.PartitionField{
			SourceIDs: []int{source.ID}, FieldID: dateFieldID, Name: columns.DateField, Transform: iceberg.DayTransform{},
		}), dateFieldID
	}
	return &Table{Head: head, place: p, run: run, meta: metadata{
		FormatVersion: formatVersion, UUID: uuid, Location: p.Location(),
		LastColumnID: schema.HighestFieldID(), Schemas: []*iceberg.Schema{schema}, CurrentSchemaID: schema.ID,
		Specs: []iceberg.PartitionSpec{spec}, LastPartitionID: lastPartitionID,
		SortOrders: json.RawMessage(`[{"order-id":0,"fields":[]}]`),
	}}
}

// Find fails unless the version that a head names can be reached.
func Find(ctx context.Context, p place.Place, head Head) error {
	return missing(p.Check(ctx, head.Name()))
}

func missing(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w: %w", ErrMissing, err)
	}
	return err
}

// Load reads the version that a head names.
func Load(ctx context.Context, p place.Place, head Head, run int64) (*Table, error) {
	t := &Table{Head: head, place: p, run: run}
	data, err := p.Get(ctx, head.Name())
	if err != nil {
		return nil, missing(err)
	}
	if t.meta, err = parseMetadata(data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", p.Path(head.Name()), err)
	}
	t.encoded = data
	list := t.meta.current().ManifestList
	if data, err = t.get(ctx, list); err != nil {
		return nil, missing(err)
	}
	if t.manifests, err = iceberg.ReadManifestList(bytes.NewReader(data)); err != nil {
		return nil, fmt.Errorf("reading %s: %w", list, err)
	}
	return t, nil
}

func (t *Table) get(ctx context.Context, path string) ([]byte, error) {
	name, err := t.place.Name(path)
	if err != nil {
		return nil, err
	}
	return t.place.Get(ctx, name)
}

// Publish lets readers without a catalog find a version that was committed. It may be repeated.
func (t *Table) Publish(ctx context.Context) error {
	if t.Head.Staged != "" {
		if err := t.place.Put(ctx, versionName(t.Head.Version), t.encoded); err != nil {
			return err
		}
	}
	if err := t.place.Put(ctx, hintName, strconv.AppendInt(nil, t.Head.Version, 10)); err != nil {
		return err
	}
	t.Head.Staged = ""
	return nil
}

// Place is where the table is.
func (t *Table) Place() place.Place { return t.place }

// Schema returns the current schema, and the last field id that was ever used.
func (t *Table) Schema() (*iceberg.Schema, int) {
	return t.SchemaOf(t.meta.CurrentSchemaID), t.meta.LastColumnID
}

// SchemaOf returns the schema with an id, or nil if it is no longer kept.
func (t *Table) SchemaOf(id int) *iceberg.Schema { return t.meta.schema(id) }

// SnapshotID is that of the current snapshot.
func (t *Table) SnapshotID() int64 { return t.meta.CurrentSnapshotID }

func (t *Table) byDate() bool { return t.meta.Specs[0].NumFields() > 0 }

// name is a new one for an object of the next version.
func (t *Table) name(folder, infix, suffix string) string {
	return fmt.Sprintf("%s/%d-%d-%s%s.%s", folder, t.Head.Version+1, t.run, infix, rand.Text()[:12], suffix)
}

// Date is a UTC day, counted from 1970.
type Date int32

// NoDate is that of the rows whose timestamp is null.
const NoDate Date = -1

const dayMillis = 24 * 60 * 60 * 1000

// DateOf is the day of a record's timestamp, in Unix milliseconds.
func DateOf(timestamp int64) Date {
	if timestamp < 0 || timestamp > math.MaxInt64/1000 { // Iceberg counts microseconds
		return NoDate
	}
	return Date(timestamp / dayMillis)
}

func (d Date) String() string {
	if d == NoDate {
		return "null"
	}
	return time.UnixMilli(int64(d) * dayMillis).UTC().Format(time.DateOnly)
}

// File is a data file. Of one that was listed, Stats has only the rows and the size.
type File struct {
	Name   string
	Date   Date
	Schema int // the id of that which it was written with
	columns.Stats

	// Version is that which added a listed file.
	Version  int64
	manifest string
}

// NewFile names a data file for the next version.
func (t *Table) NewFile(date Date, schema int) File {
	folder := "data"
	if t.byDate() {
		folder += "/" + columns.DateField + "=" + date.String()
	}
	return File{Name: t.name(folder, strconv.Itoa(schema)+"-", "parquet"), Date: date, Schema: schema}
}

// Files visits the data files of some dates, which are in order, or with nil of all.
func (t *Table) Files(ctx context.Context, dates []Date, visit func(File) error) error {
	for _, m := range t.manifests {
		if dates != nil && !mayHave(m, dates) {
			continue
		}
		err := t.entries(ctx, m, func(e iceberg.ManifestEntry) error {
			f, err := t.fileOf(e)
			if _, wanted := slices.BinarySearch(dates, f.Date); err != nil || dates != nil && !wanted {
				return err
			}
			f.manifest = m.FilePath()
			return visit(f)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
