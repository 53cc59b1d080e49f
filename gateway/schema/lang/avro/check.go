package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"sluice/gateway/schema/lang"
)

const (
	// maxValueDepth bounds records, arrays and maps inside one another.
	maxValueDepth = 500
	// maxEmptyItems bounds the items that take no bytes, of which three bytes can claim a million.
	maxEmptyItems = 1 << 16
	// A record has no bytes of its own, so a payload is allowed only so many for each that it has.
	recordsPerByte = 16
)

// Check implements lang.Schema. It allocates nothing for a payload that matches.
// A logical type is checked only as the type beneath it.
func (s *Schema) Check(payload []byte, _ []int) error {
	k := skipper{rest: payload, records: maxValueDepth + recordsPerByte*int64(len(payload))}
	if !k.skip(s.root, 0) {
		slices.Reverse(k.path)
		return lang.Mismatch(k.path, k.reason)
	}
	if len(k.rest) > 0 {
		return fmt.Errorf("%d bytes follow the value", len(k.rest))
	}
	return nil
}

// skipper walks over a value. Each method says whether it could.
type skipper struct {
	rest       []byte
	records    int64 // that it may still enter
	emptyItems int64

	reason string
	path   []string // from the inside out
}

func (k *skipper) fail(format string, args ...any) bool {
	k.reason = fmt.Sprintf(format, args...)
	return false
}

func (k *skipper) skip(t *Type, depth int) bool {
	switch t.Kind {
	case Null:
		return true
	case Boolean:
		if len(k.rest) > 0 && k.rest[0] > 1 {
			return k.fail("a boolean is 0 or 1, not %d", k.rest[0])
		}
		return k.take(1)
	case Int:
		before := len(k.rest)
		n, ok := k.long()
		return ok && (math.MinInt32 <= n && n <= math.MaxInt32 && before-len(k.rest) <= binary.MaxVarintLen32 || k.fail("an int has more than 32 bits"))
	case Long:
		_, ok := k.long()
		return ok
	case Float:
		return k.take(4)
	case Double:
		return k.take(8)
	case Fixed:
		return k.take(int64(t.Size))
	case Bytes:
		n, ok := k.long()
		return ok && k.take(n)
	case String:
		return k.text()
	case Enum:
		n, ok := k.long()
		return ok && (0 <= n && n < int64(len(t.Symbols)) || k.fail("enum %s has %d symbols, and none at index %d", t, len(t.Symbols), n))
	case Union:
		n, ok := k.long()
		if ok && (n < 0 || n >= int64(len(t.Branches))) {
			return k.fail("the union has %d branches, and none at index %d", len(t.Branches), n)
		}
		return ok && k.skip(t.Branches[n], depth)
	default:
	}
	if depth == maxValueDepth {
		return k.fail("values are nested more than %d deep", maxValueDepth)
	}
	if t.Kind == Record {
		return k.record(t, depth+1)
	}
	return k.blocks(t, depth+1)
}

func (k *skipper) long() (int64, bool) {
	if len(k.rest) > 0 && k.rest[0] < 0x80 {
		b := int64(k.rest[0])
		k.rest = k.rest[1:]
		return b>>1 ^ -(b & 1), true
	}
	n, size := binary.Varint(k.rest)
	switch {
	case size == 0:
		return 0, k.fail("the payload ends early")
	case size < 0:
		return 0, k.fail("a number has more than 64 bits")
	}
	k.rest = k.rest[size:]
	return n, true
}

func (k *skipper) take(n int64) bool {
	switch {
	case n < 0:
		return k.fail("its length, %d, is negative", n)
	case n > int64(len(k.rest)):
		return k.fail("the payload ends early: it has %d bytes left, of the %d needed", len(k.rest), n)
	}
	k.rest = k.rest[n:]
	return true
}

func (k *skipper) text() bool {
	n, ok := k.long()
	from := k.rest
	return ok && k.take(n) && (utf8.Valid(from[:n]) || k.fail("a string is not UTF-8"))
}

func (k *skipper) record(t *Type, depth int) bool {
	if k.records--; k.records < 0 {
		return k.fail("there are more than %d records for each byte", recordsPerByte)
	}
	for _, f := range t.occupied {
		if !k.skip(f.Type, depth) {
			k.path = append(k.path, f.Name)
			return false
		}
	}
	return true
}

// blocks skips an array or a map. A block whose count is negative also gives its size, which a reader may rely on.
func (k *skipper) blocks(t *Type, depth int) bool {
	for {
		count, ok := k.long()
		if !ok || count == 0 {
			return ok
		}
		sized, size := count < 0, int64(0)
		if sized {
			count = -max(count, -math.MaxInt64)
			if size, ok = k.long(); !ok {
				return false
			}
		}
		before := len(k.rest)
		if !k.items(t, count, depth) {
			return false
		}
		if taken := int64(before - len(k.rest)); sized && taken != size {
			return k.fail("a block claims %d bytes, and has %d", size, taken)
		}
	}
}

func (k *skipper) items(t *Type, count int64, depth int) bool {
	if t.Kind == Array && t.Items.takesNoBytes() {
		k.emptyItems += min(count, maxEmptyItems+1)
		return k.emptyItems <= maxEmptyItems || k.fail("there are more than %d items that take no bytes", maxEmptyItems)
	}
	if count > int64(len(k.rest)) {
		return k.fail("the payload ends early: it has %d bytes left, for %d items", len(k.rest), count)
	}
	for range count {
		if t.Kind == Map && !k.text() || !k.skip(t.Items, depth) {
			return false
		}
	}
	return true
}
