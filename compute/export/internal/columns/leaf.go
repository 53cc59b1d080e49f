package columns

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
)

// levels is a column's place in Parquet's definition and repetition levels.
type levels struct {
	// def is the level of a value that is there, and nullDef of one that is null.
	def, nullDef int16
	// rep is the level of an element after the first, in this list or map or else the nearest around it.
	rep    int16
	leaves []*leaf // all at or below the column
}

// leaf buffers one Parquet column of a row group.
type leaf struct {
	dataType
	id       int
	physical parquet.Type
	length   int   // of a fixed physical type
	def, rep int16 // the highest levels

	defs, reps []int16
	rows       int // begun, if repeated
	// A value is one of nums, where a float is a double's bits, or the part of data up to one of ends.
	nums []uint64
	data []byte
	ends []uint32
}

// cellBytes is the most that a leaf needs for a value, apart from data.
const cellBytes = 12

// place gives levels to a column and to all below it. def and rep are those around it.
func (c *column) place(def, rep int16) {
	c.nullDef = def
	if !c.required {
		def++
	}
	c.def = def
	if c.kind == kindList || c.kind == kindMap {
		def, rep = def+1, rep+1
	}
	c.rep = rep
	if c.kind < kindStruct {
		physical, _, length := c.stored()
		c.leaves = []*leaf{{dataType: c.dataType, id: c.id, physical: physical, length: length, def: def, rep: rep}}
	}
	for _, child := range c.children {
		child.place(def, rep)
		c.leaves = append(c.leaves, child.leaves...)
	}
}

func (c *column) null(rep int16)  { fill(c.leaves, c.nullDef, rep) }
func (c *column) empty(rep int16) { fill(c.leaves, c.def, rep) }

func fill(leaves []*leaf, def, rep int16) {
	for _, l := range leaves {
		l.level(def, rep)
	}
}

func (l *leaf) level(def, rep int16) {
	l.defs = append(l.defs, def)
	if l.rep > 0 {
		l.reps = append(l.reps, rep)
		if rep == 0 {
			l.rows++
		}
	}
}

func (l *leaf) putInt(v int64, rep int16) {
	l.level(l.def, rep)
	l.nums = append(l.nums, uint64(v))
}

func (l *leaf) putFloat(v float64, rep int16) { l.putInt(int64(math.Float64bits(v)), rep) }

func (l *leaf) putBool(v bool, rep int16) {
	var n int64
	if v {
		n = 1
	}
	l.putInt(n, rep)
}

func (l *leaf) putBytes(v []byte, rep int16) {
	l.data = append(l.data, v...)
	l.end(rep)
}

// end makes a value of what has been appended to data.
func (l *leaf) end(rep int16) {
	l.level(l.def, rep)
	l.ends = append(l.ends, uint32(len(l.data)))
}

// putDecimal takes an unscaled value of 128 bits, which fits the precision.
func (l *leaf) putDecimal(hi, lo uint64, rep int16) {
	if l.precision <= maxInt64Digits {
		l.putInt(int64(lo), rep)
		return
	}
	l.data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(l.data, hi), lo)
	l.end(rep)
}

func (l *leaf) values() int { return len(l.nums) + len(l.ends) }

// start is where value i begins in data.
func (l *leaf) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return l.ends[i-1]
}

func (l *leaf) bytesAt(i int) []byte { return l.data[l.start(i):l.ends[i]] }

// keep takes back all but the first rows. It finds their end by the levels, so that a row that succeeds pays nothing.
func (l *leaf) keep(rows int) {
	n := rows
	if l.rep > 0 {
		for n = len(l.reps); l.rows > rows; {
			if n--; l.reps[n] == 0 {
				l.rows--
			}
		}
		l.reps = l.reps[:n]
	}
	values := l.countValues(l.defs[n:])
	l.defs = l.defs[:n]
	if len(l.nums) > 0 {
		l.nums = l.nums[:len(l.nums)-values]
		return
	}
	l.ends = l.ends[:len(l.ends)-values]
	l.data = l.data[:l.start(len(l.ends))]
}

func (l *leaf) countValues(defs []int16) (n int) {
	for _, def := range defs {
		if def == l.def {
			n++
		}
	}
	return n
}

// reset empties the leaf for the next row group.
func (l *leaf) reset(release bool) {
	l.defs, l.reps, l.rows = emptied(l.defs, release), emptied(l.reps, release), 0
	l.nums, l.data, l.ends = emptied(l.nums, release), emptied(l.data, release), emptied(l.ends, release)
}

// emptied keeps only a buffer that was well used, or else each leaf in turn could come to hold a row group's worth.
func emptied[T any](buffer []T, release bool) []T {
	if release || cap(buffer) > len(buffer)*5/2 {
		return nil
	}
	return buffer[:0]
}

func (l *leaf) used() int {
	return 2*(len(l.defs)+len(l.reps)) + 8*len(l.nums) + len(l.data) + 4*len(l.ends)
}

func (l *leaf) spare() int {
	return 2*(cap(l.defs)+cap(l.reps)) + 8*cap(l.nums) + cap(l.data) + 4*cap(l.ends) - l.used()
}

func (l *leaf) shrink() {
	l.defs, l.reps = slices.Clone(l.defs), slices.Clone(l.reps)
	l.nums, l.data, l.ends = slices.Clone(l.nums), slices.Clone(l.data), slices.Clone(l.ends)
}

// reserve makes room for so many eighths more than the leaf holds.
func (l *leaf) reserve(eighths int) {
	l.defs, l.reps = grown(l.defs, eighths), grown(l.reps, eighths)
	l.nums, l.data, l.ends = grown(l.nums, eighths), grown(l.data, eighths), grown(l.ends, eighths)
}

func grown[T any](buffer []T, eighths int) []T {
	if need := len(buffer) + len(buffer)*eighths/8; need > cap(buffer) {
		return append(make([]T, 0, need), buffer...)
	}
	return buffer
}
