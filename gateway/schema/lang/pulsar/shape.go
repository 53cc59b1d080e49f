package pulsar

import (
	"strings"

	library "github.com/twmb/avro"

	"sluice/gateway/schema/lang/avro"
)

// form is a sort of JSON value.
type form uint8

const (
	anything form = iota
	null
	boolean
	integer
	long
	number
	text
	blob
	symbol
	list
	dictionary
	record
	union
)

// shape is what a type of Avro's looks like when Jackson, Go or Python writes it as plain
// JSON. That is not Avro's own JSON encoding: a union, for one, does not name its branch.
type shape struct {
	form     form
	name     string         // for messages
	element  *shape         // of a list or a dictionary
	branches []*shape       // of a union
	members  []member       // of a record
	byName   map[string]int // members, or an enum's symbols
	required int            // how many members are
	nullable bool
}

type member struct {
	name     string
	shape    *shape
	required bool
}

func shapeOf(definition *avro.Schema) *shape {
	root := definition.Codec().Root()
	return shapes{}.of(root)
}

// shapes has the named types that have been met.
type shapes map[string]*shape

func (named shapes) of(n *library.SchemaNode) *shape {
	s := &shape{name: n.Type}
	full := n.Name
	if n.Namespace != "" && !strings.Contains(full, ".") {
		full = n.Namespace + "." + full
	}
	switch n.Type {
	case "record", "error":
		named[full], s.name = s, "record "+full
		named.fill(s, n)
	case "enum":
		named[full], s.name, s.form, s.byName = s, "enum "+full, symbol, map[string]int{}
		for i, name := range n.Symbols {
			s.byName[name] = i
		}
	case "fixed":
		named[full], s.form = s, blob
	case "array":
		s.form, s.element = list, named.of(n.Items)
	case "map":
		s.form, s.element = dictionary, named.of(n.Values)
	default:
		if known := named[n.Type]; known != nil && n.Branches == nil {
			return known
		}
		s.form = map[string]form{
			"null": null, "boolean": boolean, "int": integer, "long": long, "float": number, "double": number,
			"string": text, "bytes": blob, "union": union,
		}[n.Type]
		s.nullable = s.form == null
		for i := range n.Branches {
			branch := named.of(&n.Branches[i])
			s.branches, s.nullable = append(s.branches, branch), s.nullable || branch.nullable
		}
	}
	if writtenFreely(n, full) {
		s.form = anything
	}
	return s
}

// writtenFreely is true of the types whose JSON depends on the writer's library and its settings:
// times and decimals, Java's own classes, and a Java map whose keys are not strings.
func writtenFreely(n *library.SchemaNode, full string) bool {
	if n.Type == "array" {
		return n.Items.Namespace == "org.apache.avro.reflect" || strings.HasPrefix(n.Items.Type, "org.apache.avro.reflect.")
	}
	class, _ := n.Props["java-class"].(string)
	return n.LogicalType != "" || strings.HasPrefix(full, "java.") || class == "java.lang.Character" || n.Type == "string" && class != ""
}

func (named shapes) fill(s *shape, n *library.SchemaNode) {
	s.form, s.byName = record, map[string]int{}
	for i := range n.Fields {
		f := &n.Fields[i]
		m := member{name: f.Name, shape: named.of(&f.Type)}
		if m.required = !f.HasDefault && !m.shape.nullable; m.required {
			s.required++
		}
		s.members, s.byName[f.Name] = append(s.members, m), i
	}
	for i, m := range s.members {
		// Go's decoder ignores case, and Jackson calls a boolean isOpen "open".
		others := append([]string{strings.ToLower(m.name)}, n.Fields[i].Aliases...)
		if rest, found := strings.CutPrefix(others[0], "is"); found && m.shape.form == boolean {
			others = append(others, rest)
		}
		for _, name := range others {
			if _, taken := s.byName[name]; !taken {
				s.byName[name] = i
			}
		}
	}
}
