package columns

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet"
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

// count adds a leaf's part of a row group, which took size bytes.
func (f *file) count(l *leaf, size int64) {
	f.stats.ColumnSizes[l.id] += size
	if l.repeated {
		return
	}
	f.stats.ValueCounts[l.id] += int64(len(l.defs))
	f.stats.NullCounts[l.id] += int64(len(l.defs) - len(l.nums) - len(l.ends))
	physical, _, _ := l.stored()
	if len(l.nums) == 0 || l.kind == kindDecimal || physical != parquet.Types.Int32 && physical != parquet.Types.Int64 {
		return
	}
	bounds, found := f.bounds[l.id]
	lower, upper := bounds[0], bounds[1]
	if !found {
		lower, upper = int64(l.nums[0]), int64(l.nums[0])
	}
	for _, v := range l.nums {
		lower, upper = min(lower, int64(v)), max(upper, int64(v))
	}
	f.bounds[l.id] = [2]int64{lower, upper}
	f.stats.Lower[l.id] = binary.LittleEndian.AppendUint64(nil, uint64(lower))[:physical.ByteSize()]
	f.stats.Upper[l.id] = binary.LittleEndian.AppendUint64(nil, uint64(upper))[:physical.ByteSize()]
}
