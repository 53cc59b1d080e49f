package columns

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/iceberg-go"
)

const (
	maxSources   = 32 // of one column
	maxNameBytes = 128
)

// Evolve returns the schema that a table needs to take records of a Shape too, and the last field id
// that it has used. If nothing has to change, that is current itself. The error is an *Undecodable
// if the table has no room for the Shape.
func Evolve(current *iceberg.Schema, lastID int, s *Shape) (*iceberg.Schema, int, error) {
	root, err := columnsOf(current)
	if err != nil {
		return nil, 0, err
	}
	e := evolution{lastID: max(lastID, current.HighestFieldID())}
	e.fit(root, rootOf(s))
	switch {
	case !e.changed:
		return current, e.lastID, nil
	case root.countLeaves() > maxTableLeaves:
		return nil, 0, undecodable("its schema would give the table more than %d columns", maxTableLeaves)
	}
	return iceberg.NewSchema(current.ID+1, root.fields()...), e.lastID, nil
}

type evolution struct {
	lastID  int
	changed bool
}

// fit changes a column, which accepts n, until it holds n.
func (e *evolution) fit(c *column, n *node) {
	if wide, _ := c.widened(n.dataType); wide != c.dataType {
		c.dataType, e.changed = wide, true
	}
	switch n.kind {
	case kindList, kindMap:
		e.fit(c.elem(), n.elem)
	case kindStruct:
		e.fitFields(c, n.fields)
	}
}

func (e *evolution) fitFields(c *column, fields []field) {
	taken := map[string]bool{}
	for _, child := range c.children {
		taken[fold(child.name)] = true
	}
	for i, child := range match(c, fields) {
		f := fields[i]
		if child == nil {
			child = e.add(c, nameFor(f, c, taken), f.node)
			child.sources = []string{f.name}
			taken[fold(child.name)] = true
		}
		for _, source := range f.sources() {
			if child.lacks(source) {
				child.sources, e.changed = append(child.sources, source), true
			}
		}
		e.fit(child, f.node)
	}
	if len(c.children) == 0 {
		e.add(c, emptyColumn, scalar(kindBoolean))
	}
}

// add makes a column for n. A struct's fields are left to fit.
func (e *evolution) add(parent *column, name string, n *node) *column {
	e.lastID, e.changed = e.lastID+1, true
	c := &column{dataType: n.dataType, id: e.lastID, name: name, sources: []string{name}}
	parent.children = append(parent.children, c)
	switch n.kind {
	case kindNull:
		c.kind = kindString
	case kindList:
		e.add(c, "element", n.elem)
	case kindMap:
		e.add(c, "key", n.key).required = true
		e.add(c, "value", n.elem)
	}
	return c
}

func (f field) sources() []string {
	if f.tag == "" {
		return []string{f.name}
	}
	return []string{f.name, f.tag}
}

// lacks says whether a source is yet to be noted.
func (c *column) lacks(source string) bool {
	return len(c.sources) < maxSources && !slices.Contains(c.sources, source)
}

// accepts says whether the column holds n, or can be made to.
func (c *column) accepts(n *node) bool {
	if _, ok := c.widened(n.dataType); !ok {
		return false
	}
	switch n.kind {
	case kindMap:
		return c.children[0].dataType == n.key.dataType && c.elem().accepts(n.elem)
	case kindList:
		return c.elem().accepts(n.elem)
	}
	return true
}

// match returns the column of a struct that each field goes to, or nil. No two go to the same.
func match(c *column, fields []field) []*column {
	own, first, all := map[string][]*column{}, map[string][]*column{}, map[string][]*column{}
	for _, child := range c.children {
		if reserved(child.name) {
			own[child.name] = []*column{child}
			continue
		}
		first[child.sources[0]] = append(first[child.sources[0]], child)
		for _, source := range child.sources {
			all[source] = append(all[source], child)
		}
	}
	matched, claimed := make([]*column, len(fields)), map[*column]bool{}
	claim := func(i int, candidates []*column) {
		for _, child := range candidates {
			if matched[i] == nil && !claimed[child] && child.accepts(fields[i].node) {
				matched[i], claimed[child] = child, true
			}
		}
	}
	// Every field has its turn by one kind of evidence before any has by a weaker.
	for i, f := range fields {
		if f.own {
			claim(i, own[f.name])
		} else if f.tag != "" {
			claim(i, all[f.tag])
		}
	}
	for _, byName := range []map[string][]*column{first, all} {
		for i, f := range fields {
			if !f.own {
				claim(i, byName[f.name])
			}
		}
	}
	for i, f := range fields {
		for _, alias := range f.aliases {
			claim(i, all[short(alias)])
		}
	}
	return matched
}

// short bounds a name or a tag, which every later schema of the table repeats, and keeps it distinct.
func short(name string) string {
	if len(name) <= maxNameBytes {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	digest := "_" + hex.EncodeToString(sum[:8])
	return strings.ToValidUTF8(name[:maxNameBytes-len(digest)], "") + digest
}

// nameFor finds a name that is free in a struct, and that every engine can spell.
func nameFor(f field, parent *column, taken map[string]bool) string {
	if f.own {
		return f.name
	}
	base := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, f.name)
	if base == "" {
		base = "_"
	}
	retyped := func(c *column) bool { return c.sources[0] == f.name && !reserved(c.name) && !c.accepts(f.node) }
	if slices.ContainsFunc(parent.children, retyped) {
		base += "_" + f.kind.String()
	}
	name := base
	for n := 2; taken[fold(name)] || reserved(name); n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}
