package jsonschema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// maxHeight bounds a chain of subschemas that apply to one value.
	maxHeight = 64
	// maxFolding bounds the work of putting unevaluatedProperties as additionalProperties.
	maxFolding = 1 << 14
)

// graph makes the nodes of a compiled schema.
type graph struct {
	root    *library.Schema
	anchors map[string]int
	made    map[*library.Schema]*node
	nodes   []*node
	yes, no *node
	folding int
}

func buildGraph(root *library.Schema, anchors map[string]int) (top *node, nodes int, _ error) {
	g := graph{root: root, anchors: anchors, made: map[*library.Schema]*node{}}
	g.yes, g.no = g.node(&library.Schema{Bool: new(true)}), g.node(&library.Schema{Bool: new(false)})
	top = g.node(root)
	for i := 0; i < len(g.nodes); i++ { // it grows
		if err := g.fill(g.nodes[i]); err != nil {
			return nil, 0, err
		}
	}
	for _, n := range g.nodes {
		if err := n.settle(); err != nil {
			return nil, 0, err
		}
	}
	for _, n := range g.nodes {
		g.foldItems(n)
		g.foldProperties(n)
	}
	for _, n := range g.nodes {
		n.setShape()
	}
	return top, len(g.nodes), nil
}

// node takes a subschema in any of the forms that the library has for one.
func (g *graph) node(schema any) *node {
	if allowed, ok := schema.(bool); ok {
		if allowed {
			return g.yes
		}
		return g.no
	}
	s, _ := schema.(*library.Schema)
	if s != nil && g.made[s] == nil {
		g.made[s] = &node{own: s, id: len(g.nodes)}
		g.nodes = append(g.nodes, g.made[s])
	}
	return g.made[s]
}

func (g *graph) list(schemas ...*library.Schema) (nodes []*node) {
	for _, s := range schemas {
		nodes = append(nodes, g.node(s))
	}
	return present(nodes)
}

func (g *graph) fill(n *node) error {
	s := n.own
	if s.Ref != nil && s.DraftVersion < 2019 { // these drafts ignore what is beside $ref, and the library only most of it
		s.Const, s.Contains, s.PropertyNames, s.If, s.Then, s.Else = nil, nil, nil, nil, nil, nil
	}
	if n.format() == "regex" { // it would compile each payload's patterns
		s.Format = nil
	}
	dynamic, err := g.dynamicTargets(s)
	if err != nil {
		return err
	}
	n.all = g.list(slices.Concat([]*library.Schema{s.Ref}, dynamic, s.AllOf)...)
	n.anyOf, n.oneOf, n.not = g.list(s.AnyOf...), g.list(s.OneOf...), g.node(s.Not)
	n.when, n.then, n.otherwise = g.node(s.If), g.node(s.Then), g.node(s.Else)
	n.pattern, _ = s.Pattern.(*pattern)
	n.fillValues()
	g.fillObject(n, s)
	g.fillArray(n, s)
	return nil
}

// dynamicTargets refuses a reference whose target depends on the path to it, as its cost cannot be known beforehand.
func (g *graph) dynamicTargets(s *library.Schema) (targets []*library.Schema, err error) {
	fixed := true
	if to := s.RecursiveRef; to != nil {
		targets = append(targets, to)
		fixed = !to.RecursiveAnchor || to == g.root
	}
	if ref := s.DynamicRef; ref != nil {
		targets = append(targets, ref.Ref)
		builtIn := strings.Contains(ref.Ref.Location, "://json-schema.org/") // whose anchors are not counted
		fixed = fixed && (ref.Anchor == "" || ref.Ref.DynamicAnchor != ref.Anchor || g.anchors[ref.Anchor] == 1 && !builtIn)
	}
	if !fixed {
		return nil, fmt.Errorf("the dynamic reference at %.256s may have more than one target, which is not supported", relative(s.Location))
	}
	return targets, nil
}

func (n *node) fillValues() {
	s := n.own
	switch {
	case s.Bool != nil && !*s.Bool:
	case s.Types != nil:
		n.types = typesNamed(s.Types.ToStrings())
	default:
		n.types = anything
	}
	if s.Enum != nil {
		n.values, n.valuesCost = map[string]any{}, costOfValue(s.Enum.Values)
		for _, v := range s.Enum.Values {
			n.values[string(appendKey(nil, v))] = v
		}
	}
	if s.Const != nil {
		key := string(appendKey(nil, *s.Const))
		_, listed := n.values[key]
		if n.values = map[string]any{}; listed || s.Enum == nil {
			n.values[key] = *s.Const
		}
		n.valuesCost += costOfValue(*s.Const)
	}
}

func (g *graph) fillObject(n *node, s *library.Schema) {
	n.properties, n.dependents, n.needs = map[string]*node{}, map[string]*node{}, map[string][]string{}
	for _, name := range keys(s.Properties) {
		n.properties[name] = g.node(s.Properties[name])
	}
	for p, schema := range s.PatternProperties {
		ours, _ := p.(*pattern)
		n.patterned = append(n.patterned, patterned{ours, g.node(schema)})
	}
	n.sortPatterns()
	n.additional, n.names, n.unevaluatedProperties = g.node(s.AdditionalProperties), g.node(s.PropertyNames), g.node(s.UnevaluatedProperties)
	maps.Copy(n.needs, s.DependentRequired)
	for name, schema := range s.DependentSchemas {
		n.dependents[name] = g.node(schema)
	}
	for name, dependency := range s.Dependencies {
		switch names, isList := dependency.([]string); {
		case isList:
			n.needs[name] = slices.Concat(n.needs[name], names)
		case n.dependents[name] == nil:
			n.dependents[name] = g.node(dependency)
		default:
			schema, _ := dependency.(*library.Schema)
			n.dependents[name] = g.node(&library.Schema{DraftVersion: s.DraftVersion, AllOf: []*library.Schema{schema, s.DependentSchemas[name]}})
		}
	}
}

func (n *node) sortPatterns() {
	slices.SortFunc(n.patterned, func(a, b patterned) int { return strings.Compare(a.pattern.text, b.pattern.text) })
}

func (g *graph) fillArray(n *node, s *library.Schema) {
	if s.DraftVersion >= 2020 {
		n.tuple, n.rest = g.list(s.PrefixItems...), g.node(s.Items2020)
	} else if tuple, ok := s.Items.([]*library.Schema); ok {
		n.tuple, n.rest = g.list(tuple...), g.node(s.AdditionalItems)
	} else {
		n.rest = g.node(s.Items)
	}
	n.contains, n.unevaluatedItems = g.node(s.Contains), g.node(s.UnevaluatedItems)
	if n.unique = s.UniqueItems; n.unique {
		s.UniqueItems, s.Extensions = false, append(s.Extensions, uniqueItems{})
	}
}

// settle finds the height and the possible types.
func (n *node) settle() error {
	if n.height > 0 {
		return nil
	}
	if n.height < 0 {
		return fmt.Errorf("%.256s refers to itself without going into a property or an item", relative(n.own.Location))
	}
	n.height = -1
	height := 0
	for _, child := range n.inPlace() {
		if err := child.settle(); err != nil {
			return err
		}
		height = max(height, child.height)
	}
	if n.height = height + 1; n.height > maxHeight {
		return fmt.Errorf("%.256s begins a chain of more than %d references and combinations", relative(n.own.Location), maxHeight)
	}
	n.possible = n.types
	for _, part := range n.all {
		n.possible &= part.possible
	}
	for _, union := range n.unions() {
		var types typeSet
		for _, branch := range union {
			types |= branch.possible
		}
		n.possible &= types
	}
	if n.values != nil {
		var types typeSet
		for _, v := range n.values {
			types |= exactTypeOf(v)
		}
		n.possible &= types
	}
	return nil
}

func (n *node) unions() [][]*node {
	return slices.DeleteFunc([][]*node{n.anyOf, n.oneOf}, func(union []*node) bool { return len(union) == 0 })
}

func (g *graph) foldItems(n *node) {
	if n.unevaluatedItems != nil && n.rest == nil && n.contains == nil && n.height == 1 {
		n.rest = n.unevaluatedItems
	}
	if n.rest != nil {
		n.unevaluatedItems = nil
	}
}

// foldProperties can if the properties that are evaluated are the same for every value.
func (g *graph) foldProperties(n *node) {
	if n.additional != nil {
		n.unevaluatedProperties = nil
	}
	if n.unevaluatedProperties == nil {
		return
	}
	parts := []*node{n}
	for i := 0; i < len(parts); i++ {
		p := parts[i]
		g.folding += 1 + len(p.all) + len(p.properties) + len(p.patterned)
		if g.folding > maxFolding || len(p.anyOf)+len(p.oneOf)+len(p.dependents) > 0 || p.when != nil ||
			i > 0 && (p.additional != nil || p.unevaluatedProperties != nil) {
			return
		}
		parts = append(parts, p.all...)
	}
	for _, p := range parts[1:] {
		for name := range p.properties {
			if n.properties[name] == nil {
				n.properties[name] = g.yes
			}
		}
		for _, entry := range p.patterned {
			n.patterned = append(n.patterned, patterned{entry.pattern, g.yes})
		}
	}
	n.sortPatterns()
	n.additional, n.unevaluatedProperties = n.unevaluatedProperties, nil
}
