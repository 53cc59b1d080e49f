package jsonschema

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"sluice/gateway/schema/lang"
)

// dice makes small schemas and values from few enough parts that they often meet.
// It leaves out default and oneOf, with which Reads is lenient on purpose.
type dice struct{ *rand.Rand }

func (d dice) of(choices ...any) any { return choices[d.IntN(len(choices))] }

func (d dice) name() string { return string(rune('a' + d.IntN(3))) }

func (d dice) value(depth int) any {
	switch kind := d.IntN(4); {
	case depth == 0 || kind < 2:
		return d.of(nil, true, 0, 1, 2, 3, 0.5, "", "a", "ab", "b")
	case kind == 2:
		items := []any{}
		for range d.IntN(4) {
			items = append(items, d.value(depth-1))
		}
		return items
	default:
		object := map[string]any{}
		for range d.IntN(4) {
			object[d.name()] = d.value(depth - 1)
		}
		return object
	}
}

func (d dice) schema(depth int) any {
	if depth < 0 || d.IntN(8) == 0 {
		return d.IntN(3) > 0
	}
	schema := map[string]any{}
	for range 1 + d.IntN(3) {
		d.addKeyword(schema, depth)
	}
	return schema
}

func (d dice) addKeyword(s map[string]any, depth int) {
	sub := func() any { return d.schema(depth - 1) }
	inner := func() any { return d.of(sub(), sub(), sub(), map[string]any{"$ref": "#"}) }
	set := func(v any, keywords ...any) { s[d.of(keywords...).(string)] = v }
	switch d.IntN(14) {
	case 0, 1:
		set(d.of("null", "integer", "number", "string", "array", "object", []any{"object", "integer"}), "type")
	case 2:
		set([]any{d.value(1), d.value(0)}, "enum")
	case 3:
		set(d.IntN(3), "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
	case 4:
		maps.Copy(s, d.of(map[string]any{"pattern": d.name()}, map[string]any{"multipleOf": d.of(0.5, 1, 2)}, map[string]any{"uniqueItems": true}).(map[string]any))
	case 5:
		set([]any{d.name()}, "required")
	case 6, 7:
		set(map[string]any{d.name(): inner(), d.name(): inner()}, "properties", "properties", "patternProperties")
	case 8:
		set(inner(), "additionalProperties", "additionalProperties", "items", "unevaluatedProperties", "unevaluatedItems")
	case 9:
		set([]any{sub(), sub()}, "allOf", "anyOf", "anyOf", "prefixItems")
	case 10:
		set(sub(), "not", "propertyNames")
	case 11:
		s["if"] = sub()
		set(sub(), "then", "else")
	case 12:
		s["contains"] = sub()
		set(d.IntN(3), "minContains", "maxContains")
	default:
		maps.Copy(s, d.of(
			map[string]any{"dependentRequired": map[string]any{d.name(): []any{d.name()}}},
			map[string]any{"dependentSchemas": map[string]any{d.name(): sub()}}).(map[string]any))
	}
}

func (d dice) mutate(root map[string]any) {
	var all []map[string]any
	var walk func(v any, isSchema bool)
	walk = func(v any, isSchema bool) {
		list, _ := v.([]any)
		for _, item := range list {
			walk(item, true)
		}
		object, _ := v.(map[string]any)
		if isSchema && len(object) > 0 {
			all = append(all, object)
		}
		for _, key := range keys(object) {
			if key != "enum" {
				walk(object[key], !slices.Contains([]string{"properties", "patternProperties", "dependentRequired", "dependentSchemas"}, key))
			}
		}
	}
	walk(root, true)
	if s := all[d.IntN(len(all))]; d.IntN(2) == 0 {
		delete(s, keys(s)[d.IntN(len(s))])
	} else {
		d.addKeyword(s, 1)
	}
}

func TestAReaderWithNoConflictTakesEveryValueOfTheWriter(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(8, 8))}
	marshal := func(v any) []byte {
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	var values []any
	for range 150 {
		v, _ := decode(marshal(d.value(2)), maxPayloadValues)
		values = append(values, v)
	}
	const rounds = 600
	verdicts := map[bool]int{}
	for range rounds {
		root := map[string]any{}
		var pair []*Schema
		for range 2 {
			for len(root) < 2 {
				d.addKeyword(root, 2)
			}
			d.mutate(root)
			drafted := maps.Clone(root)
			drafted["$schema"] = "https://json-schema.org/draft/2020-12/schema"
			if s, err := Parse(lang.Source{Text: string(marshal(drafted))}); err == nil {
				pair = append(pair, s.(*Schema))
			}
		}
		for i := 0; i < 2 && len(pair) == 2; i++ {
			reader, writer := pair[i], pair[1-i]
			conflicts := reader.Reads(writer)
			if verdicts[conflicts == nil]++; conflicts != nil {
				if conflicts[0].Rule == lang.TooComplex {
					t.Fatalf("%s reading %s: %v", reader.canonical, writer.canonical, conflicts)
				}
				continue
			}
			for _, v := range values {
				if reader.compiled.Validate(v) != nil && writer.compiled.Validate(v) == nil {
					t.Fatalf("%s\nis said to read\n%s\nbut refuses %s", reader.canonical, writer.canonical, marshal(v))
				}
			}
		}
	}
	if t.Log(verdicts); min(verdicts[true], verdicts[false]) < rounds/2 {
		t.Error("one verdict is rare")
	}
}
