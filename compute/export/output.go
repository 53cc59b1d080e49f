package export

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"sluice/compute/export/internal/columns"
	"sluice/compute/export/internal/icetable"
	"sluice/compute/export/internal/place"
	"sluice/gateway/record"
	"sluice/gateway/schema"
)

const (
	// A round writes the records of its first maxOpenDates dates as they come. Those of other dates
	// wait in memory, up to maxWaitingBytes, so that each date still gets one file.
	maxOpenDates, maxWaitingBytes = 4, 64 << 20
	// maxRoundFiles ends a round that meets that many dates, or schemas.
	maxRoundFiles = 8 << 10
	maxNewSchemas = 8
	// bufferShrinkage is a guess at how much smaller the rows in memory will be in their file.
	bufferShrinkage = 4
	// concurrentFinishes bounds the files whose last parts are on their way to the store.
	concurrentFinishes = 4
)

// output turns a round's records into the files of both tables.
type output struct {
	tables    *tables
	fileBytes int64
	shapes    *shapes

	schema  *iceberg.Schema
	changes [tableKinds]icetable.Change
	open    map[icetable.Date]*draft[*columns.Writer]
	aside   *draft[*columns.AsideWriter]
	waiting map[icetable.Date][]byte // packed records
	waited  int                      // the memory of those
	large   bool                     // a file has reached fileBytes
	uploads errgroup.Group
}

// draft is a file that is being written.
type draft[W interface{ Close() (columns.Stats, error) }] struct {
	file   icetable.File
	object *place.Writer
	rows   W
}

// newOutput is for records that were all written before the call.
func newOutput(ctx context.Context, ts *tables, schemas *schema.Store, subject schema.Name, fileBytes int64) (_ *output, err error) {
	o := &output{tables: ts, fileBytes: fileBytes, open: map[icetable.Date]*draft[*columns.Writer]{}, waiting: map[icetable.Date][]byte{}}
	o.shapes, err = newShapes(ctx, schemas, subject, func() {
		for _, d := range o.open {
			d.rows.Forget()
		}
	})
	if err != nil {
		return nil, err
	}
	o.schema, o.changes[rowsTable].LastColumnID = ts[rowsTable].Schema()
	o.uploads.SetLimit(concurrentFinishes)
	return o, nil
}

// full says that it is time to commit.
func (o *output) full() bool {
	rows := &o.changes[rowsTable]
	return o.large || o.waited >= maxWaitingBytes || len(o.waiting)+len(rows.Add) >= maxRoundFiles || len(rows.Schemas) >= maxNewSchemas
}

// add takes a record, and keeps no reference to it.
func (o *output) add(ctx context.Context, partition int32, r *record.Record) error {
	date := icetable.DateOf(r.Timestamp)
	if o.open[date] != nil || len(o.open) < maxOpenDates && o.waiting[date] == nil {
		return o.write(ctx, date, partition, r)
	}
	before := cap(o.waiting[date])
	o.waiting[date] = pack(o.waiting[date], partition, r)
	o.waited += cap(o.waiting[date]) - before
	return nil
}

// write makes a record a row, or sets it aside.
func (o *output) write(ctx context.Context, date icetable.Date, partition int32, r *record.Record) error {
	shape, payload, err := o.shapes.of(r)
	if err == nil {
		err = o.appendRow(ctx, date, partition, r, shape, payload)
	}
	if err == nil {
		return nil
	}
	if _, undecodable := errors.AsType[*columns.Undecodable](err); !undecodable && !errors.Is(err, schema.ErrUnknown) {
		return err
	}
	return o.setAside(ctx, partition, r, err.Error())
}

func (o *output) appendRow(ctx context.Context, date icetable.Date, partition int32, r *record.Record, shape *columns.Shape, payload []byte) (err error) {
	for {
		d := o.open[date]
		if d == nil {
			if d, err = newDraft(ctx, o.tables[rowsTable], date, o.schema); err != nil {
				return err
			}
			o.open[date] = d
		}
		err = d.rows.Append(partition, r, shape, payload)
		if err == nil || !errors.Is(err, columns.ErrEvolve) {
			o.large = o.large || d.rows.Written()+d.rows.Buffered()/bufferShrinkage >= o.fileBytes
			return err
		}
		c := &o.changes[rowsTable]
		next, lastID, failed := columns.Evolve(o.schema, c.LastColumnID, shape)
		switch {
		case failed != nil:
			return failed
		case next != o.schema:
			o.schema, c.Schemas, c.LastColumnID = next, append(c.Schemas, next), lastID
		case d.file.Schema == o.schema.ID:
			return err
		}
		if err := o.closeDate(date); err != nil {
			return err
		}
	}
}

func newDraft(ctx context.Context, t *icetable.Table, date icetable.Date, s *iceberg.Schema) (d *draft[*columns.Writer], err error) {
	d = &draft[*columns.Writer]{file: t.NewFile(date, s.ID)}
	d.object = t.Place().Create(ctx, d.file.Name)
	d.rows, err = columns.NewWriter(d.object, s)
	return d, err
}

func (o *output) setAside(ctx context.Context, partition int32, r *record.Record, reason string) (err error) {
	if o.aside == nil {
		t := o.tables[asideTable]
		d := &draft[*columns.AsideWriter]{file: t.NewFile(icetable.NoDate, columns.AsideSchema().ID)}
		d.object = t.Place().Create(ctx, d.file.Name)
		if d.rows, err = columns.NewAsideWriter(d.object); err != nil {
			return err
		}
		o.aside = d
	}
	err = o.aside.rows.Append(partition, r, reason)
	o.large = o.large || o.aside.rows.Written()+o.aside.rows.Buffered()/bufferShrinkage >= o.fileBytes
	return err
}

func (o *output) closeDate(date icetable.Date) error {
	d := o.open[date]
	if delete(o.open, date); d == nil {
		return nil
	}
	return d.close(&o.changes[rowsTable], &o.uploads)
}

// close adds the file to a change, unless it has no rows. It is durable once uploads has ended well.
func (d *draft[W]) close(c *icetable.Change, uploads *errgroup.Group) (err error) {
	if d.file.Stats, err = d.rows.Close(); err != nil || d.file.Rows == 0 {
		d.object.Abort()
		return err
	}
	c.Add = append(c.Add, d.file)
	uploads.Go(d.object.Finish)
	return nil
}

// finish returns the changes, by table, whose files are all durable. The rows' table always has one.
func (o *output) finish(ctx context.Context) (map[int]*icetable.Change, error) {
	for _, date := range slices.Sorted(maps.Keys(o.open)) {
		if err := o.closeDate(date); err != nil {
			return nil, err
		}
	}
	var r record.Record
	for _, date := range slices.Sorted(maps.Keys(o.waiting)) {
		for rest := o.waiting[date]; len(rest) > 0; {
			var partition int32
			partition, rest = unpack(rest, &r)
			if err := o.write(ctx, date, partition, &r); err != nil {
				return nil, err
			}
		}
		delete(o.waiting, date)
		if err := cmp.Or(o.closeDate(date), ctx.Err()); err != nil {
			return nil, err
		}
	}
	changes := map[int]*icetable.Change{rowsTable: &o.changes[rowsTable]}
	if o.aside != nil {
		changes[asideTable] = &o.changes[asideTable]
		d := o.aside
		o.aside = nil
		if err := d.close(changes[asideTable], &o.uploads); err != nil {
			return nil, err
		}
	}
	return changes, o.uploads.Wait()
}

// abort ends whatever finish has not.
func (o *output) abort() {
	for _, d := range o.open {
		d.object.Abort()
	}
	if o.aside != nil {
		o.aside.object.Abort()
	}
	_ = o.uploads.Wait() // the round has failed already, or finish has returned this
}
