package jsonschema

import "slices"

// product holds the writer against each part of an allOf, and against what the reader refers to.
func (c *comparison) product(r *node, w writer) bool {
	ok := every(c, r.all, func(part *node) bool { return c.reads(part, w) })
	if !ok && len(r.own.AllOf) > 1 && !slices.ContainsFunc(w.parts, func(p *node) bool { return len(p.own.AllOf) >= len(r.own.AllOf) }) {
		c.refuse("PRODUCT_TYPE_EXTENDED", "the reader's allOf has more parts than the writer's")
	}
	return ok
}

func (c *comparison) sums(r *node, w writer) bool {
	if len(r.oneOf) > 1 && mayOverlap(r.oneOf) &&
		slices.ContainsFunc(w.parts, func(p *node) bool { return len(p.anyOf) > 1 }) &&
		!slices.ContainsFunc(w.parts, func(p *node) bool { return len(p.oneOf) > 0 }) {
		return c.refuse("COMBINED_TYPE_CHANGED", "the writer's anyOf allows what matches several branches, and the reader's oneOf does not")
	}
	return every(c, r.unions(), func(union []*node) bool { return c.sum(r, union, w) })
}

func mayOverlap(union []*node) bool {
	var seen typeSet
	for _, branch := range union {
		if seen&branch.possible != 0 {
			return true
		}
		seen |= branch.possible
	}
	return false
}

// sum wants, for each of the writer's types, one branch that takes all of it.
func (c *comparison) sum(r *node, union []*node, w writer) bool {
	return every(c, []typeSet{nulls, booleans, numbers, strs, arrays, objects}, func(types typeSet) bool {
		w := w
		if w.types &= types; w.types == 0 {
			return true
		}
		var alike []*node
		for i, first := 0, c.next[r]; i < len(union) && c.spend(lookupCost); i++ {
			// Branches mostly keep their order, so going on from the last that matched makes this linear.
			at := (first + i) % len(union)
			if union[at].possible&w.types == 0 {
				continue
			}
			if c.covers(union[at], w) {
				c.next[r] = at + 1
				return true
			}
			alike = append(alike, union[at])
		}
		rule := "COMBINED_TYPE_SUBSCHEMAS_CHANGED"
		if slices.ContainsFunc(w.unions, func(theirs []*node) bool { return len(theirs) > len(union) }) {
			rule = "SUM_TYPE_NARROWED"
		}
		if c.refuse(rule, "no branch of the reader's takes every %s that the writer may have", w.types); len(alike) == 1 {
			c.reads(alike[0], w) // for the cause
		}
		return false
	})
}

func (c *comparison) negation(r *node, w writer) bool {
	return r.not == nil || r.not.possible&w.types == 0 ||
		slices.ContainsFunc(w.parts, func(p *node) bool { return p.not != nil && c.covers(p.not, c.writerOf(r.not)) }) ||
		c.refuse("NOT_TYPE_EXTENDED", "the reader's not rules out what the writer may have")
}

// condition can follow an if only where the writer has the same one.
func (c *comparison) condition(r *node, w writer) bool {
	if r.when == nil {
		return true
	}
	then, otherwise, shared := w, w, false
	for _, p := range w.parts {
		if p.when != nil && c.same(r.when, p.when) {
			then, otherwise, shared = c.narrow(then, p.when, p.then), c.narrow(otherwise, p.otherwise), true
		}
	}
	if !shared {
		return c.covers(r.then, w) && c.covers(r.otherwise, w) ||
			c.refuse("CONDITION_CHANGED", "the reader has an if that the writer lacks, and the writer may not satisfy its then or its else")
	}
	ok := c.reads(r.then, then)
	return (ok || !c.trying) && c.reads(r.otherwise, otherwise) && ok
}
