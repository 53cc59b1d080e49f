package jsonschema

import (
	"encoding/json"
	"math/big"
	"strconv"
	"strings"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

// Costs, in units of a few nanoseconds.
const (
	visitCost  = 64
	numberCost = 64
	lookupCost = 4
)

// meter counts the most work that the library could do on a value: every branch of every union, and both
// sides of every condition. Each method says whether the work is within what is left.
type meter struct {
	left int
	// stuck is a pattern that was reached and cannot be run, and path leads from it outwards.
	stuck *pattern
	path  []string
}

func (m *meter) spend(cost int) bool {
	m.left -= cost
	return m.left >= 0
}

func (m *meter) visit(n *node, v any, depth int) bool {
	if n == nil {
		return true
	}
	// An error copies its path.
	if !m.spend(visitCost + 4*depth) {
		return false
	}
	if n.types&typeOf(v) == 0 {
		return m.spend(costOfType(v) + lookupCost*length(v)) // it may list what is not yet evaluated before it looks at the type
	}
	if !m.spend(n.valuesCost) || !m.own(n, v, depth) {
		return false
	}
	for _, list := range [][]*node{n.all, n.anyOf, n.oneOf, {n.not, n.when, n.then, n.otherwise}} {
		for _, child := range list {
			if !m.visit(child, v, depth) {
				return false
			}
		}
	}
	return true
}

func (m *meter) own(n *node, v any, depth int) bool {
	switch v := v.(type) {
	case map[string]any:
		return m.object(n, v, depth)
	case []any:
		return m.array(n, v, depth)
	case string:
		cost := len(v) / 4
		if n.own.Format != nil {
			cost = visitCost + 8*len(v)
		}
		return m.spend(cost) && (n.pattern == nil || m.match(n.pattern, v))
	case json.Number:
		return m.spend(costOfType(v) + costOfBounds(n.own))
	default:
		return true
	}
}

func (m *meter) match(p *pattern, s string) bool {
	if !p.runs() {
		m.stuck = p
		return false
	}
	return m.spend(costOfMatch(p, s))
}

func (m *meter) object(n *node, object map[string]any, depth int) bool {
	lookups := len(object) + len(n.own.Required) + len(n.needs) + len(n.dependents)
	for _, names := range n.needs {
		lookups += len(names)
	}
	if !m.spend(lookupCost * lookups) {
		return false
	}
	for name, dependent := range n.dependents {
		if _, has := object[name]; has && !m.visit(dependent, object, depth) {
			return false
		}
	}
	for name, v := range object {
		if !m.property(n, name, v, depth+1) {
			m.path = append(m.path, name)
			return false
		}
	}
	return true
}

func (m *meter) property(n *node, name string, v any, depth int) bool {
	declared := n.properties[name]
	if !m.spend(len(name)/16) || !m.visit(declared, v, depth) || n.names != nil && !m.visit(n.names, name, depth) {
		return false
	}
	evaluated := declared != nil
	for _, p := range n.patterned {
		if !m.match(p.pattern, name) {
			return false
		}
		if p.pattern.MatchString(name) {
			if evaluated = true; !m.visit(p.schema, v, depth) {
				return false
			}
		}
	}
	return evaluated || m.visit(n.additional, v, depth) && m.visit(n.unevaluatedProperties, v, depth)
}

func (m *meter) array(n *node, items []any, depth int) bool {
	if !m.spend(lookupCost*len(items)) || n.unique && !m.spend(costOfValue(items)+visitCost*len(items)) {
		return false
	}
	for i, v := range items {
		if !m.visit(n.item(i), v, depth+1) || !m.visit(n.contains, v, depth+1) || !m.visit(n.unevaluatedItems, v, depth+1) {
			m.path = append(m.path, strconv.Itoa(i))
			return false
		}
	}
	return true
}

func length(v any) int {
	items, _ := v.([]any)
	object, _ := v.(map[string]any)
	return len(items) + len(object)
}

func costOfMatch(p *pattern, s string) int { return visitCost/2 + p.instructions*(len(s)+1)/2 }

// costOfType is that of reading a number exactly.
func costOfType(v any) int {
	n, ok := v.(json.Number)
	if !ok {
		return 0
	}
	digits := len(n)
	if e := strings.IndexAny(string(n), "eE"); e >= 0 {
		power, _ := strconv.Atoi(string(n[e+1:]))
		digits += max(power, -power)
	}
	return numberCost + 4*digits
}

// costOfBounds is that of holding a number against a schema's.
func costOfBounds(s *library.Schema) (cost int) {
	for _, bound := range []*big.Rat{s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf} {
		if bound != nil {
			cost += numberCost/2 + bound.Num().BitLen() + bound.Denom().BitLen()
		}
	}
	return cost
}

// costOfValue is that of comparing it with another.
func costOfValue(v any) int {
	cost := 1 + costOfType(v)
	switch v := v.(type) {
	case string:
		cost += len(v) / 4
	case []any:
		for _, item := range v {
			cost += costOfValue(item)
		}
	case map[string]any:
		for name, item := range v {
			cost += visitCost/2 + len(name)/4 + costOfValue(item)
		}
	}
	return cost
}
