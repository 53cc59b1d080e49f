package columns

import (
	"fmt"
	"hash/maphash"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
)

const (
	// batchLevels is about how many values are handed to the library at once.
	batchLevels = 1024
	// sampleValues is how many values decide whether a chunk has a dictionary.
	sampleValues = 1024
)

// chunkWriter hands leaves to Parquet's column writers.
type chunkWriter struct {
	sample map[uint64]struct{}
}

func (c *chunkWriter) write(chunk pqfile.ColumnChunkWriter, l *leaf) error {
	if l.kind != kindBoolean && !c.repetitive(l) {
		chunk.FallbackToPlain()
	}
	switch w := chunk.(type) {
	case *pqfile.BooleanColumnChunkWriter:
		return writeBatches(l, w.WriteBatch, func(out []bool, first int) {
			for i := range out {
				out[i] = l.nums[first+i] != 0
			}
		})
	case *pqfile.Int32ColumnChunkWriter:
		return writeBatches(l, w.WriteBatch, integers[int32](l))
	case *pqfile.Int64ColumnChunkWriter:
		return writeBatches(l, w.WriteBatch, integers[int64](l))
	case *pqfile.Float32ColumnChunkWriter:
		return writeBatches(l, w.WriteBatch, floats[float32](l))
	case *pqfile.Float64ColumnChunkWriter:
		return writeBatches(l, w.WriteBatch, floats[float64](l))
	case *pqfile.ByteArrayColumnChunkWriter:
		return writeBatches(l, w.WriteBatch, func(out []parquet.ByteArray, first int) {
			for i := range out {
				out[i] = l.bytesAt(first + i)
			}
		})
	case *pqfile.FixedLenByteArrayColumnChunkWriter:
		length := w.Descr().TypeLength()
		return writeBatches(l, w.WriteBatch, func(out []parquet.FixedLenByteArray, first int) {
			for i := range out {
				v := l.bytesAt(first + i)
				out[i] = v[len(v)-length:]
			}
		})
	}
	return fmt.Errorf("no column has the type %s", chunk.Type())
}

func integers[T int32 | int64](l *leaf) func([]T, int) {
	return func(out []T, first int) {
		for i := range out {
			out[i] = T(l.nums[first+i])
		}
	}
}

func floats[T float32 | float64](l *leaf) func([]T, int) {
	return func(out []T, first int) {
		for i := range out {
			out[i] = T(math.Float64frombits(l.nums[first+i]))
		}
	}
}

// writeBatches gives write whole rows. load fills a slice with the leaf's values from first on.
func writeBatches[T any](l *leaf, write func(values []T, defs, reps []int16) (int64, error), load func(out []T, first int)) error {
	values := make([]T, 0, min(batchLevels, len(l.defs)))
	for start, first := 0, 0; start < len(l.defs); {
		end := min(start+batchLevels, len(l.defs))
		var reps []int16
		if l.repeated {
			for end < len(l.reps) && l.reps[end] != 0 {
				end++
			}
			reps = l.reps[start:end]
		}
		n := l.countValues(l.defs[start:end])
		if n > cap(values) {
			values = make([]T, n)
		}
		load(values[:n], first)
		if _, err := write(values[:n], l.defs[start:end], reps); err != nil {
			return err
		}
		start, first = end, first+n
	}
	return nil
}

// repetitive says whether a dictionary is worth the hashing of every value, by how many of a sample are the same.
func (c *chunkWriter) repetitive(l *leaf) bool {
	if c.sample == nil {
		c.sample = map[uint64]struct{}{}
	}
	clear(c.sample)
	n, seed := len(l.nums)+len(l.ends), maphash.MakeSeed()
	taken := min(n, sampleValues)
	for i := range taken {
		if at := i * n / taken; len(l.nums) > 0 {
			c.sample[l.nums[at]] = struct{}{}
		} else {
			c.sample[maphash.Bytes(seed, l.bytesAt(at))] = struct{}{}
		}
	}
	return n > 0 && len(c.sample) <= taken/2
}
