package columns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"sluice/gateway/record"
)

const (
	magic = "PAR1"
	// On typical records this level of zstd makes files 40% smaller than Snappy does.
	codecLevel = 1
	// chunkFooterBytes is about the memory that the footer holds for each column of each row group.
	chunkFooterBytes = 512
)

// file is a Parquet file, with the row group that it is buffering.
type file struct {
	out      sink
	schema   *schema.Schema
	footer   *metadata.FileMetaDataBuilder
	envelope envelope
	values   *column // a struct of the other columns
	leaves   []*leaf // of both

	groupRows int
	buffered  int
	stats     Stats
	bounds    map[int]bounds
	err       error // sticky
}

// sink counts what is written.
type sink struct {
	io.Writer
	written int64
}

func (s *sink) Write(b []byte) (int, error) {
	n, err := s.Writer.Write(b)
	s.written += int64(n)
	return n, err
}

func (s *sink) Tell() int64 { return s.written }

func newFile(out io.Writer, table *iceberg.Schema) (*file, error) {
	root, err := columnsOf(table)
	if err != nil {
		return nil, err
	}
	root.name = "table"
	root.id = -1
	root.place(0, 0)
	f := &file{out: sink{Writer: out}, leaves: root.leaves, bounds: map[int]bounds{}, stats: Stats{
		ColumnSizes: map[int]int64{}, ValueCounts: map[int]int64{}, NullCounts: map[int]int64{},
		Lower: map[int][]byte{}, Upper: map[int][]byte{},
	}}
	if f.envelope, f.values, err = splitColumns(root); err != nil {
		return nil, err
	}
	group, err := root.parquetNode()
	if err != nil {
		return nil, err
	}
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd))
	f.schema = schema.NewSchema(group.(*schema.GroupNode))
	f.footer = metadata.NewFileMetadataBuilder(f.schema, properties, nil)
	if _, err := f.out.Write([]byte(magic)); err != nil {
		return nil, err
	}
	return f, nil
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

// Written is how many bytes have been written, and an allowance for the footer, which is in memory until Close.
func (f *file) Written() int64 {
	return f.out.written + int64(chunkFooterBytes*len(f.leaves)*len(f.stats.SplitOffsets))
}

// endRow completes a row whose values are in their leaves, and took size bytes beyond a cell in each.
func (f *file) endRow(partition int32, r *record.Record, size int) error {
	f.buffered += size + f.envelope.put(partition, r) + cellBytes*len(f.leaves)
	f.groupRows++
	f.stats.Rows++
	if f.buffered < rowGroupBytes {
		f.reserve()
		return nil
	}
	// That was an upper bound, and far too high for a table that is mostly nulls.
	f.buffered = 0
	for _, l := range f.leaves {
		f.buffered += l.used()
	}
	if f.buffered < rowGroupBytes*3/4 {
		return nil
	}
	return f.flush(false)
}

// reserve makes room each time that the rows have doubled. Left to append, large buffers grow by a quarter and are copied far more.
func (f *file) reserve() {
	if f.groupRows >= batchLevels && f.groupRows&(f.groupRows-1) == 0 {
		eighths := 1 + min(8, 8*(rowGroupBytes-f.buffered)/f.buffered)
		for _, l := range f.leaves {
			l.reserve(eighths)
		}
	}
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

func (f *file) writeGroup() error {
	ordinal := int16(len(f.stats.SplitOffsets))
	f.stats.SplitOffsets = append(f.stats.SplitOffsets, f.out.written)
	group, chunks := f.footer.AppendRowGroup(), new(chunkWriter)
	for i, l := range f.leaves {
		start, chunk, bounds := f.out.written, group.NextColumnChunk(), l.bounds()
		chunk.SetStats(l.statistics(bounds))
		pages, err := pqfile.NewPageWriter(&f.out, compress.Codecs.Zstd, codecLevel, chunk, ordinal, int16(i), nil, false, nil, nil)
		if err != nil {
			return err
		}
		if err := chunks.write(pages, l); err != nil {
			return err
		}
		if i < maxStatsLeaves {
			f.count(l, bounds, f.out.written-start)
		}
	}
	group.SetNumRows(f.groupRows)
	return group.Finish(0, ordinal)
}

// Close ends the file.
func (f *file) Close() (Stats, error) {
	if err := f.Flush(); err != nil {
		return Stats{}, err
	}
	if err := f.writeFooter(); err != nil {
		f.err = fmt.Errorf("writing the footer: %w", err)
		return Stats{}, f.err
	}
	f.err, f.stats.Size = errors.New("the file is closed"), f.out.written
	return f.stats, nil
}

func (f *file) writeFooter() error {
	footer, err := f.footer.Finish()
	if err != nil {
		return err
	}
	n, err := footer.WriteTo(&f.out, nil)
	if err != nil {
		return err
	}
	_, err = f.out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(n)), magic...))
	return err
}
