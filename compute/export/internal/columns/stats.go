package columns

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// maxStatsLeaves is how many leaves have statistics in a manifest, which repeats them for every file.
const maxStatsLeaves = 100

// Stats is what an Iceberg manifest says of a data file. The maps are by field id.
type Stats struct {
	Rows, Size  int64
	ColumnSizes map[int]int64
	// ValueCounts, which include nulls, and NullCounts are for columns outside lists and maps.
	ValueCounts, NullCounts map[int]int64
	// Lower and Upper are for the integers, dates and times among those, in Iceberg's binary form.
	Lower, Upper map[int][]byte
	SplitOffsets []int64
}

// bounds is the least and the greatest of some integers.
type bounds struct {
	lower, upper int64
	known        bool
}

// bounds is known only for integers, dates and times, by which queries over a log are narrowed.
func (l *leaf) bounds() bounds {
	if len(l.nums) == 0 || l.kind == kindDecimal || l.physical != parquet.Types.Int32 && l.physical != parquet.Types.Int64 {
		return bounds{}
	}
	lower, upper := int64(l.nums[0]), int64(l.nums[0])
	for _, v := range l.nums {
		lower, upper = min(lower, int64(v)), max(upper, int64(v))
	}
	return bounds{lower, upper, true}
}

// encode gives the form that Parquet and Iceberg share.
func (l *leaf) encode(bound int64) []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(bound))[:l.physical.ByteSize()]
}

// statistics is for the file's footer.
func (l *leaf) statistics(b bounds) metadata.EncodedStatistics {
	stats := metadata.EncodedStatistics{Signed: b.known}
	stats.SetNullCount(int64(len(l.defs) - l.values()))
	if b.known {
		stats.SetMin(l.encode(b.lower)).SetMax(l.encode(b.upper))
	}
	return stats
}

// count adds a leaf's part of a row group, which took size bytes.
func (f *file) count(l *leaf, b bounds, size int64) {
	f.stats.ColumnSizes[l.id] += size
	if l.rep > 0 {
		return
	}
	f.stats.ValueCounts[l.id] += int64(len(l.defs))
	f.stats.NullCounts[l.id] += int64(len(l.defs) - l.values())
	if !b.known {
		return
	}
	if before := f.bounds[l.id]; before.known {
		b.lower, b.upper = min(b.lower, before.lower), max(b.upper, before.upper)
	}
	f.bounds[l.id], f.stats.Lower[l.id], f.stats.Upper[l.id] = b, l.encode(b.lower), l.encode(b.upper)
}
