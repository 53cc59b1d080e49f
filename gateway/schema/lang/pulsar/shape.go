package pulsar

import (
	"strings"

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

// shapes has the types that have been met.
type shapes map[*avro.Type]*shape

func (met shapes) of(t *avro.Type) *shape {
	if s := met[t]; s != nil {
		return s
	}
	s := &shape{name: t.String(), form: formOf(t), nullable: t.Kind == avro.Null}
	switch met[t] = s; s.form {
	case record:
		met.fill(s, t)
	case symbol:
		s.byName = make(map[string]int, len(t.Symbols))
		for i, name := range t.Symbols {
			s.byName[name] = i
		}
	case list, dictionary:
		s.element = met.of(t.Items)
	case union:
		for _, branch := range t.Branches {
			s.branches, s.nullable = append(s.branches, met.of(branch)), s.nullable || branch.Kind == avro.Null
		}
	default:
	}
	return s
}

// formOf is anything for the types whose JSON depends on the writer's library and its
// settings: times and decimals, Java's own classes, and a Java map whose keys are not strings.
func formOf(t *avro.Type) form {
	switch class := t.Property("java-class"); {
	case t.Logical != "", strings.HasPrefix(t.Namespace, "java."),
		class == "java.lang.Character", class != "" && t.Kind == avro.String,
		t.Kind == avro.Array && t.Items.Namespace == "org.apache.avro.reflect":
		return anything
	}
	return [...]form{
		avro.Null: null, avro.Boolean: boolean, avro.Int: integer, avro.Long: long, avro.Float: number, avro.Double: number,
		avro.Bytes: blob, avro.Fixed: blob, avro.String: text, avro.Enum: symbol,
		avro.Record: record, avro.Array: list, avro.Map: dictionary, avro.Union: union,
	}[t.Kind]
}

func (met shapes) fill(s *shape, t *avro.Type) {
	s.byName = map[string]int{}
	for i, f := range t.Fields {
		m := member{name: f.Name, shape: met.of(f.Type)}
		if m.required = f.Default == "" && !m.shape.nullable; m.required {
			s.required++
		}
		s.members, s.byName[f.Name] = append(s.members, m), i
	}
	for i, f := range t.Fields {
		// Go's decoder ignores case, and Jackson calls a boolean isOpen "open".
		others := append([]string{strings.ToLower(f.Name)}, f.Aliases...)
		if rest, found := strings.CutPrefix(others[0], "is"); found && f.Type.Kind == avro.Boolean {
			others = append(others, rest)
		}
		for _, name := range others {
			if _, taken := s.byName[name]; !taken {
				s.byName[name] = i
			}
		}
	}
}
