package columns

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
)

const (
	// These are low so that the table stays in the CPU's cache, and a column of unique values is soon given up.
	maxDictionaryEntries = 4096
	maxDictionaryBytes   = 256 << 10
)

// dictionary numbers the distinct values of a leaf.
type dictionary struct {
	entries []int   // where each first comes in the leaf
	indexes []int16 // for each value, its entry
	// table is open-addressed, and has entries counted from 1.
	table [4 * maxDictionaryEntries]int16
}

// build says whether the leaf has few enough distinct values for a dictionary.
func (d *dictionary) build(l *leaf) bool {
	n := l.values()
	if n < 2 || l.physical == parquet.Types.Boolean {
		return false
	}
	clear(d.table[:])
	d.entries, d.indexes = d.entries[:0], slices.Grow(d.indexes[:0], n)[:n]
	seed, size := maphash.MakeSeed(), 0 // random, so that no producer can choose values that collide
	for i := range n {
		if i > 0 && l.same(i, i-1) {
			d.indexes[i] = d.indexes[i-1]
			continue
		}
		at := l.hash(seed, i) % uint64(len(d.table))
		for d.table[at] != 0 && !l.same(i, d.entries[d.table[at]-1]) {
			at = (at + 1) % uint64(len(d.table))
		}
		if d.table[at] == 0 {
			if len(l.ends) > 0 {
				size += len(l.bytesAt(i))
			}
			if len(d.entries) == min(maxDictionaryEntries, n/2) || size > maxDictionaryBytes {
				return false
			}
			d.entries = append(d.entries, i)
			d.table[at] = int16(len(d.entries))
		}
		d.indexes[i] = d.table[at] - 1
	}
	return true
}

func (l *leaf) same(i, j int) bool {
	if len(l.nums) > 0 {
		return l.nums[i] == l.nums[j]
	}
	return bytes.Equal(l.bytesAt(i), l.bytesAt(j))
}

func (l *leaf) hash(seed maphash.Seed, i int) uint64 {
	if len(l.nums) > 0 {
		return maphash.Comparable(seed, l.nums[i])
	}
	return maphash.Bytes(seed, l.bytesAt(i))
}
