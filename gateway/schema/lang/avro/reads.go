package avro

import (
	"fmt"
	"slices"
	"strings"

	"sluice/gateway/schema/lang"
)

const (
	// A comparison is refused beyond these. Names let a schema be far deeper, and a pair far larger, than their texts.
	maxComparisonDepth = 1000
	maxComparisonSteps = 1 << 22
	// pairCost is the steps that it counts as to remember a pair of types.
	pairCost = 16
)

// Reads implements lang.Schema, with the verdicts and the rules of Java's SchemaCompatibility. Unlike it, this does
// not go into a branch of another name: that is quadratic, and what Java remembers from there can be wrong.
func (s *Schema) Reads(writer lang.Schema) []lang.Conflict {
	w, ok := writer.(*Schema)
	if !ok {
		return []lang.Conflict{{Rule: "TYPE_MISMATCH", Detail: "the writer's schema is not Avro"}}
	}
	c := comparison{verdicts: map[pair]verdict{}}
	c.reads(s.root, w.root)
	if c.exhausted {
		return []lang.Conflict{{Rule: lang.TooComplex, Detail: "the reader and the writer are too large or too deep to compare"}}
	}
	return c.conflicts
}

type pair struct{ reader, writer *Type }

type verdict uint8

const (
	readable verdict = iota + 1
	unreadable
	reported
)

type comparison struct {
	verdicts  map[pair]verdict
	conflicts []lang.Conflict
	path      []string
	// trying is set while a branch of a union is tried, whose failure is not yet a conflict.
	trying       bool
	depth, steps int
	exhausted    bool
}

// refuse always returns false.
func (c *comparison) refuse(rule, format string, args ...any) bool {
	if !c.trying && len(c.conflicts) < lang.MaxConflicts {
		c.conflicts = append(c.conflicts, lang.Conflict{Field: lang.Path(c.path), Rule: rule, Detail: fmt.Sprintf(format, args...)})
	}
	return false
}

func (c *comparison) spend(steps int) bool {
	c.steps += steps
	c.exhausted = c.exhausted || c.steps > maxComparisonSteps || c.depth > maxComparisonDepth
	return !c.exhausted
}

// reads reports the conflicts of a pair once, where it first meets them.
func (c *comparison) reads(r, w *Type) bool {
	if !c.spend(1) {
		return false
	}
	if r.Kind <= String && w.Kind <= String {
		return c.compare(r, w)
	}
	p := pair{r, w}
	before := c.verdicts[p]
	if before == readable || before == reported || before == unreadable && c.trying {
		return before == readable
	}
	// A pair that is met inside itself is readable unless something else in it is not.
	if c.verdicts[p] = readable; before == unreadable {
		c.verdicts[p] = reported
	}
	c.depth++
	ok := c.spend(pairCost) && c.compare(r, w)
	c.depth--
	switch {
	case ok:
	case c.trying:
		c.verdicts[p] = unreadable
	default:
		c.verdicts[p] = reported
	}
	return ok
}

func (c *comparison) compare(r, w *Type) bool {
	switch {
	case w.Kind == Union:
		ok := true
		for _, branch := range w.Branches {
			ok = c.reads(r, branch) && ok
		}
		return ok
	case r.Kind == Union:
		return c.union(r, w)
	case r.Kind != w.Kind:
		return promotes(w.Kind, r.Kind) || c.refuse("TYPE_MISMATCH", "the reader's %s cannot read the writer's %s", r.Kind, w.Kind)
	case r.Kind == Array || r.Kind == Map:
		return c.reads(r.Items, w.Items)
	case !r.Kind.named():
		return true
	}
	named := c.answersTo(r, w) || c.refuse("NAME_MISMATCH", "the reader's %s is not named as the writer's %s, and has no such alias", r, w)
	switch r.Kind {
	case Record:
		return c.fields(r, w) && named
	case Enum:
		return c.symbols(r, w) && named
	default:
		return (r.Size == w.Size || c.refuse("FIXED_SIZE_MISMATCH", "the reader's %s has %d bytes, and the writer's %d", r, r.Size, w.Size)) && named
	}
}

func promotes(from, to Kind) bool {
	return Int <= from && from < to && to <= Double || from == String && to == Bytes || from == Bytes && to == String
}

// answersTo ignores the namespace of a name, and heeds that of an alias.
func (c *comparison) answersTo(r, w *Type) bool {
	return c.spend(1+len(r.aliases)) && (r.Name == w.Name || slices.Contains(r.aliases, w.name()))
}

func (c *comparison) union(r, w *Type) bool {
	var nearest *Type
	trying := c.trying
	for _, branch := range r.Branches {
		alike := branch.Kind == w.Kind && (!w.Kind.named() || c.answersTo(branch, w))
		if !c.spend(1) {
			return false
		}
		if !alike && !promotes(w.Kind, branch.Kind) {
			continue
		}
		c.trying = true
		ok := c.reads(branch, w)
		if c.trying = trying; ok {
			return true
		}
		nearest = branch
	}
	c.refuse("MISSING_UNION_BRANCH", "no branch of the reader's union can read the writer's %s", w)
	if nearest != nil && !trying {
		c.reads(nearest, w) // Java stops at the union, but the cause is further in
	}
	return false
}

func (c *comparison) symbols(r, w *Type) bool {
	if r.defaultSymbol != "" || !c.spend(len(w.Symbols)) {
		return !c.exhausted
	}
	const shown = 8
	var missing []string
	for _, symbol := range w.Symbols {
		if _, known := r.index[symbol]; known {
			continue
		}
		if len(missing) == shown {
			missing = append(missing, "and more")
			break
		}
		missing = append(missing, symbol)
	}
	return len(missing) == 0 || c.refuse("MISSING_ENUM_SYMBOLS", "the reader's %s has no default, and lacks the writer's %s", r, strings.Join(missing, ", "))
}

func (c *comparison) fields(r, w *Type) bool {
	ok := true
	for i := range r.Fields {
		f := &r.Fields[i]
		if !c.spend(1 + len(f.Aliases)) {
			return false
		}
		c.path = append(c.path, f.Name)
		ok = c.field(f, w) && ok
		c.path = c.path[:len(c.path)-1]
	}
	return ok
}

func (c *comparison) field(f *Field, w *Type) bool {
	place, found := w.index[f.Name]
	for _, alias := range f.Aliases {
		other, also := w.index[alias]
		switch {
		case !also:
		case found && other != place: // Java throws
			return c.refuse("AMBIGUOUS_FIELD_ALIAS", "the reader's field stands for both the writer's %s and its %s", w.Fields[place].Name, alias)
		default:
			place, found = other, true
		}
	}
	switch {
	case found:
		return c.reads(f.Type, w.Fields[place].Type)
	case f.Default != "":
		return true
	case f.Type.defaultSymbol != "": // Java has this rule for it
		return c.refuse("TYPE_MISMATCH", "the writer lacks the field, and the reader's has no default: that of its enum is only for unknown symbols")
	default:
		return c.refuse("READER_FIELD_MISSING_DEFAULT_VALUE", "the writer lacks the field, and the reader's has no default")
	}
}
