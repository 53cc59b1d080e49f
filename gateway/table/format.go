package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"sluice/internal/id"
)

// A batch has the lowest version that can hold it. Version 2 adds moves.
const (
	plainVersion  = 1
	formatVersion = 2
)

// The numbers of kinds and ops never change.
type (
	kind uint8
	op   uint8
)

const (
	kindWrite kind = 1
	kindPart  kind = 2
	kindMark  kind = 3

	opPut          op = 1
	opDelete       op = 2
	opDeletePrefix op = 3
	opMove         op = 4
)

var errMalformed = errors.New("malformed table batch")

// payload is the content of one batch.
type payload struct {
	kind    kind
	covers  id.Offset // of a part or a mark
	parts   int64     // of a mark
	changes []Change  // of a write or a part
}

func (p *payload) encode() []byte {
	size := 2 + 2*binary.MaxVarintLen64
	for _, c := range p.changes {
		size += 1 + 2*binary.MaxVarintLen32 + len(c.key) + len(c.value)
	}
	b := append(make([]byte, 0, size), plainVersion, byte(p.kind))
	if p.kind != kindWrite {
		b = binary.AppendUvarint(b, uint64(p.covers))
	}
	if p.kind == kindMark {
		b = binary.AppendUvarint(b, uint64(p.parts))
	}
	for _, c := range p.changes {
		b = append(b, byte(c.op))
		b = append(binary.AppendUvarint(b, uint64(len(c.key))), c.key...)
		if c.op == opMove {
			b[0] = formatVersion
		}
		if c.op == opPut || c.op == opMove {
			b = append(binary.AppendUvarint(b, uint64(len(c.value))), c.value...)
		}
	}
	return b
}

// decode keeps no reference to b.
func decode(b []byte) (payload, error) {
	if len(b) < 2 || b[0] == 0 {
		return payload{}, errMalformed
	}
	if b[0] > formatVersion {
		return payload{}, fmt.Errorf("table batch has format version %d and this build reads up to %d: upgrade this node",
			b[0], formatVersion)
	}
	p, rest := payload{kind: kind(b[1])}, b[2:]
	ok := p.kind == kindWrite
	if p.kind == kindPart || p.kind == kindMark {
		var covers int64
		covers, rest, ok = cutNumber(rest)
		p.covers = id.Offset(covers)
	}
	if ok && p.kind == kindMark {
		p.parts, rest, ok = cutNumber(rest)
		ok = ok && len(rest) == 0
	}
	for ok && len(rest) > 0 {
		var c Change
		c, rest, ok = cutChange(rest)
		p.changes = append(p.changes, c)
	}
	if !ok {
		return payload{}, errMalformed
	}
	return p, nil
}

func cutChange(b []byte) (c Change, rest []byte, ok bool) {
	key, rest, ok := cutBytes(b[1:])
	c = Change{op: op(b[0]), key: Key(key)}
	if !ok || c.op != opPut && c.op != opMove {
		return c, rest, ok && (c.op == opDelete || c.op == opDeletePrefix)
	}
	value, rest, ok := cutBytes(rest)
	c.value = bytes.Clone(value)
	return c, rest, ok
}

func cutNumber(b []byte) (number int64, rest []byte, ok bool) {
	v, n := binary.Uvarint(b)
	if n <= 0 || v > math.MaxInt64 {
		return 0, nil, false
	}
	return int64(v), b[n:], true
}

func cutBytes(b []byte) (field, rest []byte, ok bool) {
	length, rest, ok := cutNumber(b)
	if !ok || length > int64(len(rest)) {
		return nil, nil, false
	}
	return rest[:length], rest[length:], true
}
