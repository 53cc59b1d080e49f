package columns

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// jsonForm is what decoding JSON needs of a node, beside its type.
type jsonForm struct {
	// verbatim says that a string column takes the JSON text of any value.
	verbatim bool
	// lenient is for Pulsar's clients, which differ. A string column takes the text of what is
	// not a string, and an object puts a member that is not of its field's type with the rest.
	lenient bool
	symbols []string       // of an enum, which may be sent by number
	fields  map[string]int // of an object, by name
	open    bool           // the object's last field is restColumn
}

func (r *room) jsonText() *node {
	n := r.text()
	n.json.verbatim = true
	return n
}

func (r *room) jsonObject(fields []field, open bool) *node {
	form := jsonForm{fields: map[string]int{}, open: open}
	for i, f := range fields {
		form.fields[f.name] = i
	}
	if open {
		fields = append(fields, field{node: r.jsonText(), name: restColumn, own: true})
	}
	n := r.structOf(fields)
	n.json = form
	return n
}

// jsonSchema makes the node for a JSON Schema. What may be of several types, or of any, is JSON text.
func (r *room) jsonSchema(s *jsonschema.Schema, depth int) *node {
	parts := conjuncts(nil, s)
	switch typ := soleType(parts); typ {
	case "boolean":
		return r.leaf(dataType{kind: kindBoolean})
	case "integer":
		return r.leaf(dataType{kind: kindLong})
	case "number":
		return r.leaf(dataType{kind: kindDouble})
	case "string":
		return r.text()
	case "array", "object":
		at := slices.IndexFunc(parts, func(s *jsonschema.Schema) bool {
			return typ == "array" && itemsOf(s) != nil || typ == "object" && (len(s.Properties) > 0 || valuesOf(s) != nil)
		})
		if at < 0 || !r.enter(parts[at], depth) {
			break
		}
		defer r.leave(parts[at])
		if typ == "array" {
			return listOf(r.jsonSchema(itemsOf(parts[at]), depth-1))
		}
		return r.jsonProperties(parts, valuesOf(parts[at]), depth-1)
	}
	return r.jsonText()
}

// jsonProperties makes a struct, or if no property is named a map of values.
func (r *room) jsonProperties(parts []*jsonschema.Schema, values *jsonschema.Schema, depth int) *node {
	properties, open := map[string]*jsonschema.Schema{}, true
	for _, s := range slices.Backward(parts) {
		maps.Copy(properties, s.Properties)
		if s.AdditionalProperties == false && len(s.PatternProperties) == 0 {
			open = false
		}
	}
	if len(properties) == 0 {
		return mapOf(r.text(), r.jsonSchema(values, depth))
	}
	var fields []field
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if r.leaves >= 0 {
			fields = append(fields, field{node: r.jsonSchema(properties[name], depth), name: name})
		}
	}
	return r.jsonObject(fields, open)
}

// maxConjuncts bounds the work for one value. To leave some out only makes its type looser.
const maxConjuncts = 32

// conjuncts adds the schemas that a value of s must all match, unless it is null.
func conjuncts(parts []*jsonschema.Schema, s *jsonschema.Schema) []*jsonschema.Schema {
	if s == nil || len(parts) == maxConjuncts || slices.Contains(parts, s) {
		return parts
	}
	parts = conjuncts(append(parts, s), s.Ref)
	for _, part := range s.AllOf[:min(len(s.AllOf), maxConjuncts)] {
		parts = conjuncts(parts, part)
	}
	for _, choices := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		if len(choices) <= 2 {
			if choices = slices.DeleteFunc(slices.Clone(choices), isNull); len(choices) == 1 {
				parts = conjuncts(parts, choices[0])
			}
		}
	}
	return parts
}

func isNull(s *jsonschema.Schema) bool {
	return s.Types != nil && slices.Equal(s.Types.ToStrings(), []string{"null"})
}

// soleType is the type of every value but null, or empty. A schema that names properties is taken for an object's.
func soleType(parts []*jsonschema.Schema) string {
	implied := ""
	for _, s := range parts {
		switch {
		case s.Types != nil:
			types := slices.DeleteFunc(s.Types.ToStrings(), func(t string) bool { return t == "null" })
			if len(types) == 1 || slices.Equal(types, []string{"number", "integer"}) {
				return types[0]
			}
		case len(s.Properties) > 0:
			implied = "object"
		case s.Enum != nil && !slices.ContainsFunc(s.Enum.Values, notStringOrNull), s.Const != nil && !notStringOrNull(*s.Const):
			implied = "string"
		}
	}
	return implied
}

func notStringOrNull(v any) bool {
	_, isString := v.(string)
	return !isString && v != nil
}

// itemsOf is the schema of all of an array's items, if they have one.
func itemsOf(s *jsonschema.Schema) *jsonschema.Schema {
	if items, ok := s.Items.(*jsonschema.Schema); ok {
		return items
	}
	if len(s.PrefixItems) > 0 {
		return nil
	}
	return s.Items2020
}

// valuesOf is the schema of an object's members that are not named, if they have one.
func valuesOf(s *jsonschema.Schema) *jsonschema.Schema {
	if values, ok := s.AdditionalProperties.(*jsonschema.Schema); ok && len(s.PatternProperties) == 0 {
		return values
	}
	return nil
}
