package columns

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
)

// AppendFile adds the rows of a file that was written with the same schema. After an error the file is lost.
func (f *file) AppendFile(in parquet.ReaderAtSeeker) (err error) {
	if f.err != nil {
		return f.err
	}
	defer func() {
		if cause := recover(); cause != nil { // how the library reports some damage
			err = fmt.Errorf("%v", cause)
		}
		f.err = err
	}()
	r, err := pqfile.NewParquetReader(in)
	if err != nil {
		return err
	}
	if !r.MetaData().Schema.Equals(f.schema) {
		return errors.New("it has other columns")
	}
	for i := range r.NumRowGroups() {
		group := r.RowGroup(i)
		f.buffered = 0
		for c, l := range f.leaves {
			chunk, err := group.Column(c)
			if err != nil {
				return err
			}
			if err := errors.Join(readChunk(chunk, l), chunk.Err(), chunk.Close()); err != nil {
				return err
			}
			if rows := f.groupRows + int(group.NumRows()); l.rep > 0 && l.rows != rows || l.rep == 0 && len(l.defs) != rows {
				return fmt.Errorf("column %d does not have the %d rows of its row group", c, group.NumRows())
			}
			f.buffered += l.used()
		}
		f.groupRows += int(group.NumRows())
		if f.stats.Rows += group.NumRows(); f.buffered >= rowGroupBytes/2 {
			if err := f.flush(false); err != nil {
				return err
			}
		}
	}
	return nil
}

func readChunk(chunk pqfile.ColumnChunkReader, l *leaf) error {
	switch r := chunk.(type) {
	case *pqfile.BooleanColumnChunkReader:
		return readBatches(r, l, r.ReadBatch, l.putBool)
	case *pqfile.Int32ColumnChunkReader:
		return readBatches(r, l, r.ReadBatch, func(v int32, rep int16) { l.putInt(int64(v), rep) })
	case *pqfile.Int64ColumnChunkReader:
		return readBatches(r, l, r.ReadBatch, l.putInt)
	case *pqfile.Float32ColumnChunkReader:
		return readBatches(r, l, r.ReadBatch, func(v float32, rep int16) { l.putFloat(float64(v), rep) })
	case *pqfile.Float64ColumnChunkReader:
		return readBatches(r, l, r.ReadBatch, l.putFloat)
	case *pqfile.ByteArrayColumnChunkReader:
		return readBatches(r, l, r.ReadBatchInPage, func(v parquet.ByteArray, rep int16) { l.putBytes(v, rep) })
	case *pqfile.FixedLenByteArrayColumnChunkReader:
		return readBatches(r, l, r.ReadBatchInPage, func(v parquet.FixedLenByteArray, rep int16) {
			// A file has only the bytes of a decimal that its precision needs.
			for i := len(v); l.kind == kindDecimal && i < decimalBytes; i++ {
				l.data = append(l.data, byte(int8(v[0])>>7))
			}
			l.putBytes(v, rep)
		})
	}
	return fmt.Errorf("no column has the type %s", chunk.Type())
}

func readBatches[T any](chunk pqfile.ColumnChunkReader, l *leaf, read func(int64, []T, []int16, []int16) (int64, int, error), put func(T, int16)) error {
	// Levels that a column does not have stay 0.
	values, defs, reps := make([]T, batchLevels), make([]int16, batchLevels), make([]int16, batchLevels)
	for chunk.HasNext() {
		levels, n, err := read(batchLevels, values, defs, reps)
		if err != nil || levels == 0 {
			return err
		}
		rest := values[:n]
		for i, def := range defs[:levels] {
			if def < l.def {
				l.level(def, reps[i])
				continue
			}
			put(rest[0], reps[i])
			rest = rest[1:]
		}
	}
	return nil
}
