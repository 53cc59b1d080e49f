package jsonschema

import (
	"fmt"
	"slices"

	"sluice/gateway/schema/lang"
)

// A comparison is refused beyond these.
const (
	maxComparisonDepth  = maxSubschemas
	maxComparisonVisits = 1 << 20
)

// Reads implements lang.Schema, with the rules of Confluent's registry. It shows that each keyword of the
// reader's follows from the writer's, and whatever it cannot show is a conflict. It is lenient in two ways, as
// Confluent's is: a required property that has a default may be absent, and the branches of a oneOf may overlap.
func (s *Schema) Reads(writer lang.Schema) []lang.Conflict {
	w, ok := writer.(*Schema)
	if !ok {
		return []lang.Conflict{{Rule: "TYPE_CHANGED", Detail: "the writer's schema is not a JSON Schema"}}
	}
	c := comparison{meter: meter{left: visitCost * maxComparisonVisits}, verdicts: map[question]bool{}, reported: map[question]bool{}, next: map[*node]int{}}
	ok = c.reads(s.root, c.writerOf(w.root))
	c.explainFailures()
	if len(c.conflicts) == 0 && (c.left < 0 || !ok) {
		return []lang.Conflict{{Rule: lang.TooComplex, Detail: "the reader and the writer are too large or too deep to compare"}}
	}
	return c.conflicts
}

// question is whether a reader reads a writer, or else whether it is the same as another node.
type question struct {
	reader, other *node
	// A not swaps the two schemas, so the ids in writer are of whichever the reader is not of.
	writer string
}

// failure is a place where the reader cannot read the writer.
type failure struct {
	reader *node
	writer writer
	field  []string
}

type comparison struct {
	meter
	verdicts map[question]bool
	// assumed is the questions that are answered yes, in order. Each may rest on one that is still open.
	assumed []question
	// next is the branch of a reader's union to try first.
	next  map[*node]int
	depth int

	// trying is set while a failure is not yet a conflict.
	trying    bool
	failures  []failure
	reported  map[question]bool // those among failures
	field     []string
	conflicts []lang.Conflict
}

// refuse always returns false. Once the work allowed is spent, a failure proves nothing.
func (c *comparison) refuse(rule, format string, args ...any) bool {
	if !c.trying && c.left >= 0 && len(c.conflicts) < lang.MaxConflicts {
		conflict := lang.Conflict{Field: lang.Path(c.field), Rule: rule, Detail: fmt.Sprintf(format, args...)}
		if !slices.Contains(c.conflicts, conflict) {
			c.conflicts = append(c.conflicts, conflict)
		}
	}
	return false
}

func (c *comparison) at(name string, check func() bool) bool {
	c.field = append(c.field, name)
	defer func() { c.field = c.field[:len(c.field)-1] }()
	return check()
}

// every goes on after a failure if there are more conflicts to find.
func every[T any](c *comparison, list []T, check func(T) bool) bool {
	ok := true
	for _, item := range list {
		if !c.spend(2 * lookupCost) {
			return false
		}
		if ok = check(item) && ok; !ok && (c.trying || len(c.conflicts) == lang.MaxConflicts) {
			break
		}
	}
	return ok
}

// answer assumes yes for a question that is met inside itself, and forgets what rested on that if it is no.
func (c *comparison) answer(q question, find func() bool) bool {
	if verdict, known := c.verdicts[q]; known {
		return verdict
	}
	if c.depth == maxComparisonDepth {
		c.left = -1
	}
	if !c.spend(2*visitCost + len(q.writer)) {
		return false
	}
	mark := len(c.assumed)
	c.verdicts[q], c.assumed = true, append(c.assumed, q)
	c.depth++
	ok := find()
	if c.depth--; !ok {
		for _, rested := range c.assumed[mark:] {
			delete(c.verdicts, rested)
		}
		c.verdicts[q], c.assumed = false, c.assumed[:mark]
	}
	return ok
}

// same is true of two nodes that differ only in annotations.
func (c *comparison) same(a, b *node) bool {
	return c.spend(lookupCost) && a.shape == b.shape && c.answer(question{reader: a, other: b}, func() bool {
		for i, child := range a.children {
			if !c.same(child, b.children[i]) {
				return false
			}
		}
		return true
	})
}

// covers says whether r allows all that w does, and reports nothing.
func (c *comparison) covers(r *node, w writer) bool {
	if r == nil || w.types == 0 || slices.ContainsFunc(w.parts, func(p *node) bool { return c.same(r, p) }) {
		return true
	}
	trying := c.trying
	c.trying = true
	defer func() { c.trying = trying }()
	return c.spend(visitCost+2*lookupCost*len(w.parts)) && c.answer(question{reader: r, writer: w.key()}, func() bool {
		return c.keywords(r, w) || c.eachValue(r, w) || w.undecided() != nil && c.eachBranch(r, w)
	})
}

// reads is covers that has a failure explained, once for each pair.
func (c *comparison) reads(r *node, w writer) bool {
	if ok := c.covers(r, w); ok || c.trying {
		return ok
	}
	if q := (question{reader: r, writer: w.key()}); !c.reported[q] && c.spend(2*visitCost+lookupCost*len(c.field)) {
		c.reported[q] = true
		c.failures = append(c.failures, failure{r, w, slices.Clone(c.field)})
	}
	return false
}

// explainFailures goes from the top down, so that recursion cannot keep it from the nearest cause.
func (c *comparison) explainFailures() {
	for i := 0; i < len(c.failures) && c.left >= 0 && len(c.conflicts) < lang.MaxConflicts; i++ {
		f := c.failures[i]
		if c.field = f.field; f.writer.undecided() != nil {
			c.eachBranch(f.reader, f.writer)
		} else {
			c.keywords(f.reader, f.writer)
		}
	}
}

func (c *comparison) eachBranch(r *node, w writer) bool {
	union := w.undecided()
	w.decided++
	return every(c, union, func(branch *node) bool { return c.reads(r, c.narrow(w, branch)) })
}

// eachValue tries the values themselves, if the writer lists them.
func (c *comparison) eachValue(r *node, w writer) bool {
	values := c.valuesOf(w)
	if values == nil {
		return false
	}
	for key := range values {
		if _, listed := r.values[key]; !listed && r.values != nil {
			return false
		}
	}
	return every(c, keys(values), func(key string) bool {
		defer func() { c.path = nil }()
		return c.visit(r, values[key], 0) && r.own.Validate(values[key]) == nil
	})
}

// keywords holds each of the reader's against the writer, without looking into the writer's unions.
func (c *comparison) keywords(r *node, w writer) bool {
	if !c.spend(visitCost * (1 + len(w.parts))) {
		return false
	}
	ok := c.types(r, w)
	if w.types &= r.types; w.types == 0 || !ok && c.trying {
		return ok
	}
	type rules struct {
		of    typeSet
		check func(*node, writer) bool
	}
	return every(c, []rules{
		{anything, c.enum}, {strs, c.text}, {numbers, c.number}, {objects, c.object}, {arrays, c.array},
		{anything, c.product}, {anything, c.sums}, {anything, c.negation}, {anything, c.condition},
	}, func(group rules) bool { return w.types&group.of == 0 || group.check(r, w) }) && ok
}

func (c *comparison) types(r *node, w writer) bool {
	switch extra := w.types &^ r.types; {
	case extra == 0:
		return true
	case extra == fractions && r.types&integers != 0:
		return c.refuse("TYPE_NARROWED", "the reader takes only integers, and the writer any number")
	default:
		return c.refuse("TYPE_CHANGED", "the writer may have %s, which the reader does not take", extra)
	}
}
