package jsonschema

import (
	"encoding/binary"
	"maps"
	"slices"
)

// writer is what is known of the data at some place. Each of its parts holds there; with none, it may be anything.
type writer struct {
	parts []*node
	types typeSet
	// unions is those of the parts. Of the first few, which are decided, one branch is among the parts.
	unions  [][]*node
	decided int
}

func (w writer) undecided() []*node {
	if w.decided == len(w.unions) {
		return nil
	}
	return w.unions[w.decided]
}

// key ignores the order in which things came to be known, or recursion would go through every order.
func (w writer) key() string {
	ids := make([]int, 0, len(w.parts)+len(w.unions))
	for _, p := range w.parts {
		ids = append(ids, 2*p.id)
	}
	for _, union := range w.unions[w.decided:] {
		ids = append(ids, 2*union[0].id+1)
	}
	slices.Sort(ids)
	key := []byte{byte(w.types)}
	for _, id := range ids {
		key = binary.AppendUvarint(key, uint64(id))
	}
	return string(key)
}

func (c *comparison) writerOf(nodes ...*node) writer {
	return c.narrow(writer{types: anything}, nodes...)
}

// narrow adds to what is known. It leaves its argument as it was.
func (c *comparison) narrow(w writer, nodes ...*node) writer {
	w.parts, w.unions = slices.Clip(w.parts), slices.Clip(w.unions)
	for queue := slices.Clone(nodes); len(queue) > 0 && c.spend(lookupCost+len(w.parts)); queue = queue[1:] {
		if n := queue[0]; n != nil && !slices.Contains(w.parts, n) {
			w.parts, w.unions, w.types = append(w.parts, n), append(w.unions, n.unions()...), w.types&n.possible
			queue = append(queue, n.all...)
		}
	}
	return w
}

// pick gathers one subschema of each part.
func (c *comparison) pick(w writer, of func(*node) *node) (nodes []*node) {
	c.spend(lookupCost * len(w.parts))
	for _, p := range w.parts {
		if n := of(p); n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// valuesOf is nil unless the writer lists its values.
func (c *comparison) valuesOf(w writer) (values map[string]any) {
	for _, p := range w.parts {
		if p.values == nil || !c.spend(p.valuesCost+2*lookupCost*len(p.values)) {
			continue
		}
		if values == nil {
			values = maps.Clone(p.values)
		}
		maps.DeleteFunc(values, func(key string, v any) bool {
			_, listed := p.values[key]
			return !listed || w.types&exactTypeOf(v) == 0
		})
	}
	return values
}
