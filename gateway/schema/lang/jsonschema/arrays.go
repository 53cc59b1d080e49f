package jsonschema

import (
	"cmp"
	"slices"
	"strconv"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

func (c *comparison) array(r *node, w writer) bool {
	return every(c, []func() bool{
		func() bool {
			return c.atMost(r, w, "MAX_ITEMS", "maxItems", func(s *library.Schema) *int { return s.MaxItems })
		},
		func() bool {
			return c.atLeast(r, w, "MIN_ITEMS", "minItems", func(s *library.Schema) *int { return s.MinItems })
		},
		func() bool {
			return !r.unique || slices.ContainsFunc(w.parts, func(p *node) bool { return p.unique }) ||
				c.refuse("UNIQUE_ITEMS_ADDED", "the reader wants the items unique, and the writer does not")
		},
		func() bool { return c.items(r, w) },
		func() bool { return c.containment(r, w) },
		func() bool {
			return c.unevaluated(r.unevaluatedItems, "UNEVALUATED_ITEMS_NARROWED", "unevaluatedItems")
		},
	}, func(check func() bool) bool { return check() })
}

func (c *comparison) items(r *node, w writer) bool {
	listed := 0 // by the writer
	for _, p := range w.parts {
		listed = max(listed, len(p.tuple))
	}
	ok, longest := true, max(listed, len(r.tuple))
	for i := 0; i <= longest && (ok || !c.trying) && c.spend(lookupCost); i++ {
		ours, theirs := r.item(i), c.writerOf(c.pick(w, func(p *node) *node { return p.item(i) })...)
		if c.covers(ours, theirs) {
			continue
		}
		if i == longest {
			return c.otherItems(ours, theirs, longest > 0)
		}
		ok = c.at(strconv.Itoa(i), func() bool { return c.listedItem(ours, theirs, i < len(r.tuple), i < listed) })
	}
	return ok
}

// listedItem says why ours does not cover theirs.
func (c *comparison) listedItem(ours *node, theirs writer, readerLists, writerLists bool) bool {
	switch {
	case readerLists && writerLists:
	case readerLists && !slices.ContainsFunc(theirs.parts, isNotTrue):
		return c.refuse("ITEM_ADDED_TO_OPEN_CONTENT_MODEL", "the reader describes the item, and the writer allows anything there")
	case readerLists:
		c.refuse("ITEM_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", "the reader's item does not take all that the writer allows for further items")
	case ours.types == 0:
		return c.refuse("ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL", "the writer has the item, and the reader allows none but its own")
	default:
		c.refuse("ITEM_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", "the writer's item is not what the reader allows for further items")
	}
	return c.reads(ours, theirs)
}

// otherItems says why ours does not cover theirs.
func (c *comparison) otherItems(ours *node, theirs writer, afterTuple bool) bool {
	switch {
	case ours.types == 0:
		return c.refuse("ADDITIONAL_ITEMS_REMOVED", "the writer allows further items, and the reader does not")
	case slices.ContainsFunc(theirs.parts, isNotTrue):
		return c.reads(ours, theirs)
	case afterTuple:
		return c.refuse("ADDITIONAL_ITEMS_NARROWED", "the writer allows any further item, and the reader only some")
	default:
		return c.refuse("SCHEMA_ADDED", "the reader describes the items, and the writer allows any")
	}
}

func (c *comparison) containment(r *node, w writer) bool {
	if r.contains == nil {
		return true
	}
	least := func(s *library.Schema) *int { return cmp.Or(s.MinContains, new(1)) }
	most := func(s *library.Schema) *int { return s.MaxContains }
	// For the least, the reader must count all that the writer counts; for the most, no more.
	var narrower, wider writer
	for _, p := range w.parts {
		if p.contains != nil && c.covers(r.contains, c.writerOf(p.contains)) {
			narrower.parts = append(narrower.parts, p)
		}
		if p.contains != nil && c.covers(p.contains, c.writerOf(r.contains)) {
			wider.parts = append(wider.parts, p)
		}
	}
	if *least(r.own) > 0 && narrower.parts == nil {
		return c.refuse("CONTAINS_CHANGED", "the writer may lack the item that the reader's contains wants")
	}
	return c.atLeast(r, narrower, "MIN_CONTAINS", "minContains", least) && c.atMost(r, wider, "MAX_CONTAINS", "maxContains", most)
}
