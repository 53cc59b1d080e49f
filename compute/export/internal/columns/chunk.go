package columns

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
)

// A page ends with the first batch of rows that brings it to either limit. Small ones are compressed within the CPU's cache.
const (
	batchLevels = 1024
	pageLevels  = 7 * batchLevels
	pageBytes   = 32 << 10
)

// chunkWriter encodes leaves as pages. The library has their headers, their compression and the footer.
// Its column writers could do this too, but they allocate for each value and take far more CPU.
type chunkWriter struct {
	dictionary dictionary
	page       []byte
	compressed bytes.Buffer
}

func (c *chunkWriter) write(pages pqfile.PageWriter, l *leaf) error {
	indexed := c.dictionary.build(l)
	if indexed {
		c.page = c.page[:0]
		for _, i := range c.dictionary.entries {
			c.page = l.appendPlain(c.page, i, i+1)
		}
		page := pqfile.NewDictionaryPage(memory.NewBufferBytes(c.page), int32(len(c.dictionary.entries)), parquet.Encodings.Plain)
		if _, err := pages.WriteDictionaryPage(page); err != nil {
			return err
		}
	}
	for from := (position{}); from.level < len(l.defs); {
		to := l.pageEnd(from)
		if err := c.writePage(pages, l, from, to, indexed); err != nil {
			return err
		}
		from = to
	}
	return pages.Close(indexed, false)
}

// position is a place in a leaf.
type position struct{ level, value int }

func (l *leaf) pageEnd(from position) position {
	to := from
	for to.level < len(l.defs) && to.level-from.level < pageLevels {
		end := min(to.level+batchLevels, len(l.defs))
		for end < len(l.reps) && l.reps[end] != 0 {
			end++
		}
		if l.values() == len(l.defs) {
			to = position{end, end}
		} else {
			to = position{end, to.value + l.countValues(l.defs[to.level:end])}
		}
		if len(l.ends) > 0 && l.start(to.value)-l.start(from.value) >= pageBytes {
			break
		}
	}
	return to
}

// writePage writes a data page of version 1, which every reader knows.
func (c *chunkWriter) writePage(pages pqfile.PageWriter, l *leaf, from, to position, indexed bool) error {
	page, encoding := c.page[:0], parquet.Encodings.Plain
	if l.rep > 0 {
		page = appendLevels(page, l.reps[from.level:to.level], l.rep)
	}
	if l.def > 0 {
		page = appendLevels(page, l.defs[from.level:to.level], l.def)
	}
	if indexed {
		width := max(1, bits.Len(uint(len(c.dictionary.entries)-1)))
		page, encoding = appendRuns(append(page, byte(width)), c.dictionary.indexes[from.value:to.value], width), parquet.Encodings.RLEDict
	} else {
		page = l.appendPlain(page, from.value, to.value)
	}
	c.page = page
	c.compressed.Reset()
	data := memory.NewBufferBytes(pages.Compress(&c.compressed, page))
	_, err := pages.WriteDataPage(pqfile.NewDataPageV1(data, int32(to.level-from.level), encoding, parquet.Encodings.RLE, parquet.Encodings.RLE, int32(len(page))))
	return err
}

// appendPlain writes some of the leaf's values in Parquet's PLAIN encoding.
func (l *leaf) appendPlain(out []byte, from, to int) []byte {
	switch l.physical {
	case parquet.Types.Boolean:
		for i, v := range l.nums[from:to] {
			if i%8 == 0 {
				out = append(out, 0)
			}
			out[len(out)-1] |= byte(min(v, 1)) << (i % 8)
		}
	case parquet.Types.Int32:
		for _, v := range l.nums[from:to] {
			out = binary.LittleEndian.AppendUint32(out, uint32(v))
		}
	case parquet.Types.Float:
		for _, v := range l.nums[from:to] {
			out = binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(math.Float64frombits(v))))
		}
	case parquet.Types.Int64, parquet.Types.Double:
		for _, v := range l.nums[from:to] {
			out = binary.LittleEndian.AppendUint64(out, v)
		}
	case parquet.Types.FixedLenByteArray:
		for i := from; i < to; i++ {
			out = append(out, l.bytesAt(i)[decimalBytes-l.length:]...)
		}
	default:
		for i := from; i < to; i++ {
			v := l.bytesAt(i)
			out = append(binary.LittleEndian.AppendUint32(out, uint32(len(v))), v...)
		}
	}
	return out
}

func appendLevels(out []byte, levels []int16, highest int16) []byte {
	start := len(out) + 4
	out = appendRuns(append(out, 0, 0, 0, 0), levels, bits.Len(uint(highest)))
	binary.LittleEndian.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}

// appendRuns writes numbers of so many bits in Parquet's hybrid of runs and packed groups of eight.
func appendRuns(out []byte, numbers []int16, width int) []byte {
	const group, shortestRun = 8, 16
	for len(numbers) > 0 {
		packed, run := 0, 0
		for ; packed < len(numbers); packed += group {
			rest := numbers[packed:]
			for run = 1; run < len(rest) && rest[run] == rest[0]; {
				run++
			}
			if run >= shortestRun {
				break
			}
		}
		if packed > 0 {
			out = binary.AppendUvarint(out, uint64(packed/group)<<1|1)
			out = appendPacked(out, numbers[:min(packed, len(numbers))], width, packed/group*width)
		}
		if packed >= len(numbers) {
			break
		}
		out = append(binary.AppendUvarint(out, uint64(run)<<1), byte(numbers[packed]))
		if width > 8 {
			out = append(out, byte(numbers[packed]>>8))
		}
		numbers = numbers[packed+run:]
	}
	return out
}

// appendPacked pads the numbers to size bytes.
func appendPacked(out []byte, numbers []int16, width, size int) []byte {
	end, pending, held := len(out)+size, uint64(0), 0
	for _, n := range numbers {
		pending |= uint64(n) << held
		if held += width; held >= 32 {
			out, pending, held = binary.LittleEndian.AppendUint32(out, uint32(pending)), pending>>32, held-32
		}
	}
	for ; len(out) < end; pending >>= 8 {
		out = append(out, byte(pending))
	}
	return out
}
