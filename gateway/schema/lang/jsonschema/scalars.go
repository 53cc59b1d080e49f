package jsonschema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

func (c *comparison) enum(r *node, w writer) bool {
	if r.values == nil {
		return true
	}
	values := c.valuesOf(w)
	if values == nil {
		return c.refuse("TYPE_NARROWED", "the reader lists its values, and the writer does not")
	}
	missing := slices.DeleteFunc(keys(values), func(key string) bool {
		_, listed := r.values[key]
		return listed
	})
	if len(missing) == 0 || c.trying {
		return len(missing) == 0
	}
	rule := "ENUM_ARRAY_CHANGED"
	if len(values)-len(missing) == len(r.values) {
		rule = "ENUM_ARRAY_NARROWED"
	}
	return c.refuse(rule, "the writer may have %s, which the reader does not list", shown(values[missing[0]]))
}

func (c *comparison) text(r *node, w writer) bool {
	return !slices.Contains([]bool{
		c.atMost(r, w, "MAX_LENGTH", "maxLength", func(s *library.Schema) *int { return s.MaxLength }),
		c.atLeast(r, w, "MIN_LENGTH", "minLength", func(s *library.Schema) *int { return s.MinLength }),
		c.identical(r, w, "FORMAT", "format", (*node).format),
		c.identical(r, w, "PATTERN", "pattern", func(n *node) string {
			if n.pattern == nil {
				return ""
			}
			return n.pattern.text
		}),
	}, false)
}

// identical is for a keyword whose values cannot be ordered.
func (c *comparison) identical(r *node, w writer, rule, keyword string, of func(*node) string) bool {
	switch {
	case of(r) == "" || slices.ContainsFunc(w.parts, func(p *node) bool { return of(p) == of(r) }):
		return true
	case slices.ContainsFunc(w.parts, func(p *node) bool { return of(p) != "" }):
		return c.refuse(rule+"_CHANGED", "the reader's %s, %.128q, is not the writer's", keyword, of(r))
	default:
		return c.refuse(rule+"_ADDED", "the reader has the %s %.128q, and the writer has none", keyword, of(r))
	}
}

// counts is what the writer's parts have for a keyword.
func (w writer) counts(of func(*library.Schema) *int) (counts []int) {
	for _, p := range w.parts {
		if n := of(p.own); n != nil {
			counts = append(counts, *n)
		}
	}
	return counts
}

func (c *comparison) atMost(r *node, w writer, rule, keyword string, of func(*library.Schema) *int) bool {
	limit, theirs := of(r.own), w.counts(of)
	switch {
	case limit == nil:
		return true
	case theirs == nil:
		return c.refuse(rule+"_ADDED", "the reader's %s is %d, and the writer has none", keyword, *limit)
	default:
		return slices.Min(theirs) <= *limit || c.refuse(rule+"_DECREASED", "the reader's %s is %d, and the writer's %d", keyword, *limit, slices.Min(theirs))
	}
}

func (c *comparison) atLeast(r *node, w writer, rule, keyword string, of func(*library.Schema) *int) bool {
	limit, theirs := of(r.own), w.counts(of)
	switch {
	case limit == nil || *limit == 0:
		return true
	case theirs == nil:
		return c.refuse(rule+"_ADDED", "the reader's %s is %d, and the writer has none", keyword, *limit)
	default:
		return slices.Max(theirs) >= *limit || c.refuse(rule+"_INCREASED", "the reader's %s is %d, and the writer's %d", keyword, *limit, slices.Max(theirs))
	}
}

func (c *comparison) number(r *node, w writer) bool {
	return c.spend((numberCost+costOfBounds(r.own))*len(w.parts)) && !slices.Contains([]bool{
		c.bound(r.own.Maximum, w, side{"MAXIMUM", "maximum", 1, false}),
		c.bound(r.own.ExclusiveMaximum, w, side{"EXCLUSIVE_MAXIMUM", "exclusiveMaximum", 1, true}),
		c.bound(r.own.Minimum, w, side{"MINIMUM", "minimum", -1, false}),
		c.bound(r.own.ExclusiveMinimum, w, side{"EXCLUSIVE_MINIMUM", "exclusiveMinimum", -1, true}),
		c.multiple(r.own.MultipleOf, w),
	}, false)
}

// side is one of the four bounds on a number.
type side struct {
	rule, keyword string
	outwards      int // the sign of a step out of the range
	exclusive     bool
}

func (c *comparison) bound(limit *big.Rat, w writer, s side) bool {
	if limit == nil {
		return true
	}
	rule := s.rule + "_ADDED"
	for _, p := range w.parts {
		inclusive, exclusive, moved := p.own.Maximum, p.own.ExclusiveMaximum, "_DECREASED"
		if s.outwards < 0 {
			inclusive, exclusive, moved = p.own.Minimum, p.own.ExclusiveMinimum, "_INCREASED"
		}
		if exclusive != nil && exclusive.Cmp(limit) != s.outwards ||
			inclusive != nil && (inclusive.Cmp(limit) == -s.outwards || inclusive.Cmp(limit) == 0 && !s.exclusive) {
			return true
		}
		if s.exclusive && exclusive != nil || !s.exclusive && inclusive != nil {
			rule = s.rule + moved
		}
	}
	return c.refuse(rule, "the reader's %s is %v, which the writer may go past", s.keyword, approximately(limit))
}

func (c *comparison) multiple(of *big.Rat, w writer) bool {
	divides := func(a, b *big.Rat) bool { return new(big.Rat).Quo(b, a).IsInt() }
	if of == nil || w.types&fractions == 0 && divides(of, big.NewRat(1, 1)) {
		return true
	}
	rule := "MULTIPLE_OF_ADDED"
	for _, p := range w.parts {
		switch theirs := p.own.MultipleOf; {
		case theirs == nil:
		case divides(of, theirs):
			return true
		case divides(theirs, of):
			rule = "MULTIPLE_OF_EXPANDED"
		default:
			rule = "MULTIPLE_OF_CHANGED"
		}
	}
	return c.refuse(rule, "the reader takes only multiples of %v, and the writer may have others", approximately(of))
}

func approximately(n *big.Rat) float64 {
	f, _ := n.Float64()
	return f
}

func shown(v any) string {
	text, _ := json.Marshal(v) // it came from JSON
	return fmt.Sprintf("%.128s", text)
}
