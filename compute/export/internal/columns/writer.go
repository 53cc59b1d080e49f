package columns

import (
	"io"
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
	w.decoder.begin(r.Key, len(r.Key)+len(payload))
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
