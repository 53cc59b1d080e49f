package migrate

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"

	"sluice/gateway/record"
	"sluice/internal/id"
)

// maxOwed bounds the keys that wait for a later record to explain why an earlier one is gone.
const maxOwed = 1 << 21

// Comparison is what is known so far of one partition's two logs.
type Comparison struct {
	Done bool `json:"done"`
	// The offsets from Start to End are compared, and At is how far that has come.
	Start id.Offset `json:"start"`
	End   id.Offset `json:"end"`
	At    id.Offset `json:"at"`
	// Records counts the committed ones that both sides have, which the hashes are of.
	// Compacted counts those that one side has rightly dropped.
	Records    int64  `json:"records"`
	Compacted  int64  `json:"compacted"`
	Hash       string `json:"hash,omitempty"`
	SourceHash string `json:"sourceHash,omitempty"`
	// Difference is about the first offset that differs.
	Difference string     `json:"difference,omitempty"`
	Offset     *id.Offset `json:"offset,omitempty"`
	Waiting    string     `json:"waiting,omitempty"`
	Note       string     `json:"note,omitempty"`
}

func (c *Comparison) differ(offset id.Offset, format string, args ...any) {
	if c.Offset == nil || offset < *c.Offset {
		c.Offset, c.Difference = &offset, fmt.Sprintf(format, args...)
	}
}

// tally compares two runs of records, offset by offset.
type tally struct {
	Comparison
	compacted   bool
	here, there hash.Hash
	scratch     []byte
	// owed has, for a key, the first of its records that one side lacks.
	owed      map[[16]byte]debt
	unchecked int64
	// hollow is one more than the offset at which the source last had nothing to send.
	hollow id.Offset
}

type debt struct {
	offset id.Offset
	lacks  string
}

func newTally(start, end id.Offset, compacted bool) *tally {
	return &tally{
		Comparison: Comparison{Start: start, End: end, At: start}, compacted: compacted,
		here: sha256.New(), there: sha256.New(), owed: map[[16]byte]debt{},
	}
}

// add takes the records that the two sides have at one offset, of which one may be nil.
func (t *tally) add(here, there *record.Record) {
	r, lacks := here, "the source"
	if here == nil {
		r, lacks = there, "this cluster"
	}
	t.At = r.Offset + 1
	t.supersede(r)
	switch {
	case here != nil && there != nil:
		t.Records++
		t.sum(t.here, here)
		t.sum(t.there, there)
		if part := differingPart(here, there); part != "" {
			t.differ(r.Offset, "the record has another %s here than at the source", part)
		}
	case !t.compacted:
		t.differ(r.Offset, "%s has no record there, and the other side has", lacks)
	case r.Value == nil || r.Key == nil: // a tombstone goes in time, and a record with no key at once
		t.Compacted++
	case len(t.owed) == maxOwed:
		t.unchecked++
	default:
		t.owed[keySum(r.Key)] = debt{r.Offset, lacks}
	}
}

// supersede notes a record that explains the absence of an earlier one with its key.
func (t *tally) supersede(r *record.Record) {
	if len(t.owed) == 0 {
		return
	}
	key := keySum(r.Key)
	if _, owed := t.owed[key]; owed {
		t.Compacted++
		delete(t.owed, key)
	}
}

func (t *tally) finish() Comparison {
	for _, d := range t.owed {
		t.differ(d.offset, "%s has no record there, and no later one has its key", d.lacks)
	}
	if t.unchecked > 0 {
		t.Note = fmt.Sprintf("%d records that one side has compacted away were not traced to later ones", t.unchecked)
	}
	t.Done, t.At, t.Hash, t.SourceHash = true, t.End, hex.EncodeToString(t.here.Sum(nil)[:16]), hex.EncodeToString(t.there.Sum(nil)[:16])
	return t.Comparison
}

func keySum(key []byte) [16]byte {
	sum := sha256.Sum256(key)
	return [16]byte(sum[:])
}

func (t *tally) sum(h hash.Hash, r *record.Record) {
	field := func(dst, b []byte) []byte {
		if b == nil {
			return binary.AppendVarint(dst, -1)
		}
		return append(binary.AppendVarint(dst, int64(len(b))), b...)
	}
	b := binary.AppendVarint(binary.AppendVarint(t.scratch[:0], int64(r.Offset)), r.Timestamp)
	b = binary.AppendVarint(field(field(b, r.Key), r.Value), int64(len(r.Properties)))
	for _, p := range r.Properties {
		b = field(append(binary.AppendVarint(b, int64(len(p.Name))), p.Name...), p.Value)
	}
	t.scratch = b
	h.Write(b)
}

func differingPart(a, b *record.Record) string {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	switch {
	case !same(a.Key, b.Key):
		return "key"
	case !same(a.Value, b.Value):
		return "value"
	case a.Timestamp != b.Timestamp:
		return "timestamp"
	case !slices.EqualFunc(a.Properties, b.Properties, func(a, b record.Property) bool { return bytes.Equal(a.Name, b.Name) && same(a.Value, b.Value) }):
		return "set of headers"
	}
	return ""
}
