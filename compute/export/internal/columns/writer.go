package columns

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"sluice/gateway/record"
)

const (
	// rowGroupBytes is how much a file buffers before it writes a row group.
	rowGroupBytes = 16 << 20
	// maxPlanLeaves bounds the plans that a Writer keeps, each counted as wide as the table.
	maxPlanLeaves = 1 << 16
)

// Writer writes one data file of a table. It is for one goroutine at a time.
type Writer struct {
	*file
	decoder decoder
	plans   map[*Shape]*plan
}

// NewWriter begins a file. It never closes out.
func NewWriter(out io.Writer, table *iceberg.Schema) (*Writer, error) {
	f, err := newFile(out, table)
	if err != nil {
		return nil, err
	}
	return &Writer{file: f, plans: map[*Shape]*plan{}}, nil
}

// Append adds a row, and keeps no reference to the record. payload is its value without any prefix.
// A record with a null value needs neither that nor a Shape.
//
// After ErrEvolve or an *Undecodable, the file is as it was. After any other error it is lost.
func (w *Writer) Append(partition int32, r *record.Record, s *Shape, payload []byte) error {
	switch {
	case w.err != nil:
		return w.err
	case r.Placeholder != "":
		return undecodable("its value cannot be had: %s", r.Placeholder)
	case r.Value == nil:
		w.values.null(0)
		return w.endRow(partition, r, 0)
	}
	p, err := w.planFor(s)
	if err != nil {
		return err
	}
	w.decoder.begin(len(payload))
	if err = w.decoder.payload(p, payload); err == nil {
		err = w.decoder.spend(0)
	}
	if err != nil {
		w.takeBack()
		return err
	}
	return w.endRow(partition, r, w.decoder.spent)
}

func (w *Writer) planFor(s *Shape) (*plan, error) {
	if p := w.plans[s]; p != nil {
		return p, nil
	}
	p, ok := bind(w.values, rootOf(s))
	if !ok {
		return nil, ErrEvolve
	}
	if len(w.plans)*len(w.leaves) > maxPlanLeaves {
		clear(w.plans)
	}
	w.plans[s] = &p
	return &p, nil
}

// takeBack removes what a record that failed has left in the leaves.
func (w *Writer) takeBack() {
	for _, l := range w.values.leaves {
		l.keep(w.groupRows)
		// Failures bring no row group nearer its end, so each must give back the room that it took.
		if l.spare() > l.used()+smallRowBytes/len(w.values.leaves) {
			l.shrink()
		}
	}
}

// AsideSchema is the schema of the files that an AsideWriter writes.
func AsideSchema() *iceberg.Schema {
	initial := Initial()
	return iceberg.NewSchema(0, append(initial.Fields(),
		iceberg.NestedField{ID: initial.HighestFieldID() + 1, Name: bytesColumn, Type: iceberg.BinaryType{}},
		iceberg.NestedField{ID: initial.HighestFieldID() + 2, Name: reasonColumn, Type: iceberg.StringType{}},
	)...)
}

// AsideWriter writes one file of records that could not be rows. It is for one goroutine at a time.
type AsideWriter struct{ *file }

// NewAsideWriter begins a file. It never closes out.
func NewAsideWriter(out io.Writer) (*AsideWriter, error) {
	f, err := newFile(out, AsideSchema())
	if err != nil {
		return nil, err
	}
	return &AsideWriter{f}, nil
}

// Append adds a record as it is. After an error the file is lost.
func (w *AsideWriter) Append(partition int32, r *record.Record, reason string) error {
	if w.err != nil {
		return w.err
	}
	putNullable(w.values.children[0], r.Value, 0)
	putNullable(w.values.children[1], []byte(strings.ToValidUTF8(reason, string(utf8.RuneError))), 0)
	return w.endRow(partition, r, len(r.Value)+len(reason))
}

// metadata is the columns that every table has.
type metadata struct{ partition, offset, timestamp, key, tombstone, headers *column }

// splitColumns returns a table's metadata, and a struct of its other columns.
func splitColumns(root *column) (metadata, *column, error) {
	initial, err := columnsOf(Initial())
	if err != nil {
		return metadata{}, nil, err
	}
	c, n := root.children, len(initial.children)
	if len(c) < n || !slices.EqualFunc(c[:n], initial.children, alike) {
		return metadata{}, nil, errors.New("the table does not begin with the columns that an export gives it")
	}
	values := &column{dataType: root.dataType, children: c[n:]}
	for _, child := range values.children {
		values.leaves = append(values.leaves, child.leaves...)
	}
	return metadata{c[0], c[1], c[2], c[3], c[4], c[5]}, values, nil
}

func alike(a, b *column) bool {
	return a.name == b.name && a.dataType == b.dataType && a.required == b.required && slices.EqualFunc(a.children, b.children, alike)
}

// put returns the bytes that it has added, beyond a cell in each leaf.
func (m *metadata) put(partition int32, r *record.Record) int {
	m.partition.leaves[0].putInt(int64(partition), 0)
	m.offset.leaves[0].putInt(int64(r.Offset), 0)
	if r.Timestamp < 0 || r.Timestamp > math.MaxInt64/microsPerMilli {
		m.timestamp.null(0)
	} else {
		m.timestamp.leaves[0].putInt(r.Timestamp*microsPerMilli, 0)
	}
	putNullable(m.key, r.Key, 0)
	m.tombstone.leaves[0].putBool(r.Value == nil, 0)
	if len(r.Properties) == 0 {
		m.headers.empty(0)
	}
	size, header := len(r.Key), m.headers.elem().children
	for i, p := range r.Properties {
		if !utf8.Valid(p.Name) {
			p.Name = bytes.ToValidUTF8(p.Name, []byte(string(utf8.RuneError)))
		}
		rep := int16(min(i, 1))
		header[0].leaves[0].putBytes(p.Name, rep)
		putNullable(header[1], p.Value, rep)
		size += 2*cellBytes + len(p.Name) + len(p.Value)
	}
	return size
}

func putNullable(c *column, v []byte, rep int16) {
	if v == nil {
		c.null(rep)
	} else {
		c.leaves[0].putBytes(v, rep)
	}
}
