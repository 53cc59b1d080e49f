package columns

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"sluice/gateway/record"
)

const (
	pageBytes       = 256 << 10
	dictionaryBytes = 256 << 10
	// maxStatisticBytes is the longest string that is kept as the least or greatest of a page.
	maxStatisticBytes = 256
)

// file is a Parquet file, with the row group that it is buffering.
type file struct {
	parquet  *pqfile.Writer
	metadata metadata
	values   *column // a struct of the other columns
	leaves   []*leaf // of both

	groupRows int
	buffered  int
	stats     Stats
	bounds    map[int][2]int64
	chunks    chunkWriter
	err       error // sticky
}

func newFile(out io.Writer, table *iceberg.Schema) (*file, error) {
	root, err := columnsOf(table)
	if err != nil {
		return nil, err
	}
	root.name = "table"
	root.id = -1
	root.place(0, 0)
	f := &file{leaves: root.leaves, bounds: map[int][2]int64{}, stats: Stats{
		ColumnSizes: map[int]int64{}, ValueCounts: map[int]int64{}, NullCounts: map[int]int64{},
		Lower: map[int][]byte{}, Upper: map[int][]byte{},
	}}
	if f.metadata, f.values, err = splitColumns(root); err != nil {
		return nil, err
	}
	group, err := root.parquetNode()
	if err != nil {
		return nil, err
	}
	properties := parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1),
		parquet.WithDataPageSize(pageBytes), parquet.WithDictionaryPageSizeLimit(dictionaryBytes),
		parquet.WithMaxStatsSize(maxStatisticBytes),
	)
	// The library would close what it is given, if it could.
	f.parquet, err = pqfile.NewParquetWriterWithError(struct{ io.Writer }{out}, group.(*schema.GroupNode), pqfile.WithWriterProps(properties))
	return f, err
}

func (c *column) parquetNode() (schema.Node, error) {
	repetition := parquet.Repetitions.Optional
	if c.required {
		repetition = parquet.Repetitions.Required
	}
	if c.kind < kindStruct {
		physical, logical, length := c.stored()
		return schema.NewPrimitiveNodeLogical(c.name, repetition, logical, physical, length, int32(c.id))
	}
	children := make(schema.FieldList, len(c.children))
	for i, child := range c.children {
		var err error
		if children[i], err = child.parquetNode(); err != nil {
			return nil, err
		}
	}
	if c.kind == kindStruct {
		return schema.NewGroupNode(c.name, repetition, children, int32(c.id))
	}
	name, logical := "list", schema.NewListLogicalType()
	if c.kind == kindMap {
		name, logical = "key_value", schema.MapLogicalType{}
	}
	entries, err := schema.NewGroupNode(name, parquet.Repetitions.Repeated, children, -1)
	if err != nil {
		return nil, err
	}
	return schema.NewGroupNodeLogical(c.name, repetition, schema.FieldList{entries}, logical, int32(c.id))
}

// Rows is how many have been appended.
func (f *file) Rows() int64 { return f.stats.Rows }

// Buffered is about how many bytes of rows are in memory.
func (f *file) Buffered() int64 { return int64(f.buffered) }

// Written is how many bytes have been written.
func (f *file) Written() int64 { return f.parquet.TotalBytesWritten() }

// endRow completes a row whose values are in their leaves, and took size bytes beyond a cell in each.
func (f *file) endRow(partition int32, r *record.Record, size int) error {
	f.buffered += size + f.metadata.put(partition, r) + cellBytes*len(f.leaves)
	f.groupRows++
	f.stats.Rows++
	if f.buffered >= rowGroupBytes {
		return f.flush(false)
	}
	return nil
}

// Flush writes the rows that are buffered as a row group, and frees their memory.
func (f *file) Flush() error { return f.flush(true) }

func (f *file) flush(release bool) error {
	if f.err == nil && f.groupRows > 0 {
		if err := f.writeGroup(); err != nil {
			f.err = fmt.Errorf("writing a row group: %w", err)
		}
	}
	for _, l := range f.leaves {
		l.reset(release)
	}
	f.groupRows, f.buffered = 0, 0
	return f.err
}

func (f *file) writeGroup() (err error) {
	// The library reports some failures of the io.Writer by a panic.
	defer func() {
		if cause := recover(); cause != nil {
			var ok bool
			if err, ok = cause.(error); !ok {
				err = fmt.Errorf("%v", cause)
			}
		}
	}()
	f.stats.SplitOffsets = append(f.stats.SplitOffsets, f.Written())
	group, err := f.parquet.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for i, l := range f.leaves {
		start := f.Written()
		chunk, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := f.chunks.write(chunk, l); err != nil {
			return err
		}
		if err := chunk.Close(); err != nil {
			return err
		}
		if i < maxStatsLeaves {
			f.count(l, f.Written()-start)
		}
	}
	return group.Close()
}

// Close ends the file.
func (f *file) Close() (Stats, error) {
	if err := f.Flush(); err != nil {
		return Stats{}, err
	}
	if err := f.parquet.Close(); err != nil {
		f.err = fmt.Errorf("writing the footer: %w", err)
		return Stats{}, f.err
	}
	f.err = errors.New("the file is closed")
	f.stats.Size = f.Written()
	return f.stats, nil
}
