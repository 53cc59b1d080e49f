package columns

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"sluice/gateway/record"
)

// envelope is the columns that every table has.
type envelope struct{ partition, offset, timestamp, key, tombstone, headers *column }

// splitColumns returns a table's envelope, and a struct of its other columns.
func splitColumns(root *column) (envelope, *column, error) {
	initial, err := columnsOf(Initial())
	if err != nil {
		return envelope{}, nil, err
	}
	c, n := root.children, len(initial.children)
	if len(c) < n || !slices.EqualFunc(c[:n], initial.children, alike) {
		return envelope{}, nil, errors.New("the table does not begin with the columns that an export gives it")
	}
	values := &column{dataType: root.dataType, children: c[n:]}
	for _, child := range values.children {
		if !child.nullable() {
			return envelope{}, nil, fmt.Errorf("column %s is or has one that is required, which an export never writes", child.name)
		}
		values.leaves = append(values.leaves, child.leaves...)
	}
	return envelope{c[0], c[1], c[2], c[3], c[4], c[5]}, values, nil
}

// nullable says whether a column and all inside it, but for the keys of maps, may be null.
func (c *column) nullable() bool {
	inside := c.children
	if c.kind == kindMap {
		inside = inside[1:]
	}
	return !c.required && !slices.ContainsFunc(inside, func(c *column) bool { return !c.nullable() })
}

func alike(a, b *column) bool {
	return a.name == b.name && a.dataType == b.dataType && a.required == b.required && slices.EqualFunc(a.children, b.children, alike)
}

// put returns the bytes that it has added, beyond a cell in each leaf.
func (m *envelope) put(partition int32, r *record.Record) int {
	m.partition.leaves[0].putInt(int64(partition), 0)
	m.offset.leaves[0].putInt(int64(r.Offset), 0)
	if r.Timestamp < 0 || r.Timestamp > math.MaxInt64/microsPerMilli {
		m.timestamp.null(0)
	} else {
		m.timestamp.leaves[0].putInt(r.Timestamp*microsPerMilli, 0)
	}
	putNullable(m.key, r.Key, 0)
	m.tombstone.leaves[0].putBool(r.Value == nil, 0)
	if len(r.Properties) == 0 {
		m.headers.empty(0)
	}
	size, header := len(r.Key), m.headers.elem().children
	for i, p := range r.Properties {
		if !utf8.Valid(p.Name) {
			p.Name = bytes.ToValidUTF8(p.Name, []byte(string(utf8.RuneError)))
		}
		rep := int16(min(i, 1))
		header[0].leaves[0].putBytes(p.Name, rep)
		putNullable(header[1], p.Value, rep)
		size += 2*cellBytes + len(p.Name) + len(p.Value)
	}
	return size
}

func putNullable(c *column, v []byte, rep int16) {
	if v == nil {
		c.null(rep)
	} else {
		c.leaves[0].putBytes(v, rep)
	}
}
