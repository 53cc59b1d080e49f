package jsonschema

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

// node is a subschema with the differences between drafts taken out. A nil one is absent, and allows anything.
type node struct {
	// own has the keywords that hold no subschema.
	own *library.Schema
	id  int

	// types is what "type" allows, and possible is narrowed by the other keywords.
	types, possible typeSet
	// values is what enum and const allow, by key; nil without them.
	values     map[string]any
	valuesCost int
	pattern    *pattern
	unique     bool

	all                   []*node // allOf, and what it refers to
	anyOf, oneOf          []*node
	not                   *node
	when, then, otherwise *node

	properties map[string]*node
	patterned  []patterned
	additional *node
	names      *node
	needs      map[string][]string // dependencies that are lists
	dependents map[string]*node    // and those that are schemas

	tuple          []*node
	rest, contains *node

	// These are nil if they could be put as additional and rest.
	unevaluatedProperties, unevaluatedItems *node

	// Two nodes mean the same if they have one shape, and their children mean the same.
	shape    [sha256.Size]byte
	children []*node
	// height is the longest chain of subschemas that apply to one value; 0 until it is known, and -1 on the way.
	height int
}

type patterned struct {
	pattern *pattern
	schema  *node
}

// inPlace is the subschemas that apply to the node's own value.
func (n *node) inPlace() []*node {
	return present(slices.Concat(n.all, n.anyOf, n.oneOf, []*node{n.not, n.when, n.then, n.otherwise}, inOrder(n.dependents)))
}

func present(nodes []*node) []*node {
	return slices.DeleteFunc(nodes, func(n *node) bool { return n == nil })
}

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func inOrder(m map[string]*node) (nodes []*node) {
	for _, key := range keys(m) {
		nodes = append(nodes, m[key])
	}
	return nodes
}

func (n *node) item(i int) *node {
	if i < len(n.tuple) {
		return n.tuple[i]
	}
	return n.rest
}

func (n *node) format() string {
	if n.own.Format == nil {
		return ""
	}
	return n.own.Format.Name
}

// hasDefault looks through references.
func (n *node) hasDefault() bool {
	for ; n != nil; n = n.all[0] {
		if n.own.Default != nil {
			return true
		}
		if n.own.Ref == nil {
			break
		}
	}
	return false
}

// setShape takes in every keyword that bears on what is valid.
func (n *node) setShape() {
	o := n.own
	var patterns, counts []string
	for _, p := range n.patterned {
		patterns = append(patterns, p.pattern.text)
		n.children = append(n.children, p.schema)
	}
	for _, count := range []*int{o.MinLength, o.MaxLength, o.MinItems, o.MaxItems, o.MinContains, o.MaxContains, o.MinProperties, o.MaxProperties} {
		if counts = append(counts, ""); count != nil {
			counts[len(counts)-1] = fmt.Sprint(*count)
		}
	}
	single := []*node{n.not, n.when, n.then, n.otherwise, n.additional, n.names, n.rest, n.contains, n.unevaluatedProperties, n.unevaluatedItems}
	has := make([]bool, len(single))
	for i, child := range single {
		has[i] = child != nil
	}
	n.children = slices.Concat(n.children, present(single), n.all, n.anyOf, n.oneOf, n.tuple, inOrder(n.properties), inOrder(n.dependents))

	text := fmt.Append(nil, uint8(n.types), n.values != nil, n.unique, has, len(n.all), len(n.anyOf), len(n.oneOf), len(n.tuple),
		o.Minimum, o.Maximum, o.ExclusiveMinimum, o.ExclusiveMaximum, o.MultipleOf, n.contains != nil && o.DraftVersion >= 2020)
	text = fmt.Appendf(text, "%q", []any{keys(n.values), n.format(), counts, o.Required, keys(n.properties), patterns, n.needs, keys(n.dependents)})
	if n.pattern != nil {
		text = fmt.Appendf(text, "%q", n.pattern.text)
	}
	n.shape = sha256.Sum256(text)
}
