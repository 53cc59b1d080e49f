package compat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// An avroType is a node of a random schema. Named ones are shared, and may contain themselves.
type avroType struct {
	kind        string
	space, name string
	// parts is a union's branches, the one type of an array's items or a map's values, or a record's fields.
	// A field is an avroType too, of no kind, whose one part is its type.
	parts      []*avroType
	symbols    []string
	attributes map[string]any
}

func (t *avroType) fullName() string { return strings.TrimPrefix(t.space+"."+t.name, ".") }

// An avroDraft is a random schema that can be changed at random.
type avroDraft struct {
	*rand.Rand
	top *avroType // a field, so that the root can be replaced like any other type
	// all has each node that was ever made, and names each full name.
	all   []*avroType
	names map[string]bool
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// newAvroDraft makes the same schema from the same seed.
func newAvroDraft(seed uint64) *avroDraft {
	d := &avroDraft{Rand: rand.New(rand.NewPCG(seed, 0)), names: map[string]bool{}}
	kind := oneOf(d.Rand, "record", "record", "record", "record", "union", "")
	d.top = &avroType{parts: []*avroType{d.make(kind, 3)}}
	return d
}

func (d *avroDraft) primitive() string {
	return oneOf(d.Rand, "null", "boolean", "int", "int", "long", "long", "float", "double", "bytes", "string")
}

// christen draws from few names, so that types in different namespaces share them.
func (d *avroDraft) christen(t *avroType) {
	for n := 4; t.name == "" || d.names[t.fullName()]; n++ {
		t.space, t.name = oneOf(d.Rand, "a", "b", "a.b"), fmt.Sprint("T", d.IntN(n))
	}
	d.names[t.fullName()] = true
}

func (d *avroDraft) make(kind string, depth int) *avroType {
	if kind == "" && depth > 0 {
		kind = oneOf(d.Rand, "", "", "", "record", "record", "union", "union", "enum", "fixed", "array", "map", "named")
	}
	if kind == "named" {
		if named := slices.DeleteFunc(slices.Clone(d.all), func(t *avroType) bool { return t.name == "" || t.kind == "" }); len(named) > 0 {
			return oneOf(d.Rand, named...)
		}
		kind = ""
	}
	t := &avroType{kind: cmp.Or(kind, d.primitive()), attributes: map[string]any{}}
	d.all = append(d.all, t)
	if kind == "record" || kind == "enum" || kind == "fixed" {
		d.christen(t)
	}
	switch kind {
	case "record", "union":
		for range 1 + d.IntN(4) {
			d.addPart(t, depth-1)
		}
	case "array", "map":
		t.parts = []*avroType{d.make("", depth-1)}
	case "enum":
		t.symbols = []string{"A", "B", "C"}[:1+d.IntN(3)]
	case "fixed":
		t.attributes["size"] = 1 + d.IntN(2)
	}
	if d.IntN(3) == 0 {
		d.annotate(t)
	}
	return t
}

func (d *avroDraft) fieldName() string { return fmt.Sprint("f", d.IntN(10)) }

func (d *avroDraft) addPart(t *avroType, depth int) {
	part := d.make(oneOf(d.Rand, "", "", "", "", "named"), depth)
	if t.kind == "record" {
		part = &avroType{name: d.fieldName(), parts: []*avroType{part}, attributes: map[string]any{}}
		if d.IntN(2) == 0 {
			part.attributes["default"] = nil
		}
		if d.all = append(d.all, part); d.IntN(3) == 0 {
			d.annotate(part)
		}
	}
	t.parts = slices.Insert(t.parts, d.IntN(len(t.parts)+1), part)
}

// annotate adds what no verdict depends on, and defaults.
func (d *avroDraft) annotate(t *avroType) {
	switch t.attributes["note"] = oneOf[any](d.Rand, "<é\t\"/>", 1e-4, 12345678.5, 7, []any{true, nil}); t.kind {
	case "":
		t.attributes["order"] = oneOf(d.Rand, "ascending", "descending")
		t.attributes["doc"] = "a field"
		t.attributes["default"] = oneOf[any](d.Rand, nil, 0.5, "1", map[string]any{})
	case "enum":
		t.attributes["default"] = "A"
	case "int", "bytes":
		t.attributes["logicalType"] = oneOf(d.Rand, "date", "decimal")
		t.attributes["precision"] = d.IntN(4)
	default:
		t.attributes["doc"] = "a type"
	}
}

func (d *avroDraft) mutate() {
	var reached []*avroType
	for queue := []*avroType{d.top}; len(queue) > 0; queue = queue[1:] {
		if !slices.Contains(reached, queue[0]) {
			reached, queue = append(reached, queue[0]), append(queue, queue[0].parts...)
		}
	}
	t := oneOf(d.Rand, reached...)
	switch choice := d.IntN(6); {
	case t.name != "" && choice < 2:
		d.rename(t)
	case t.kind == "record" || t.kind == "union":
		if choice%2 == 0 || len(t.parts) == 0 {
			d.addPart(t, 2)
		} else {
			at := d.IntN(len(t.parts))
			t.parts = slices.Delete(t.parts, at, at+1)
		}
	case t.kind == "enum":
		t.symbols = []string{"A", "C", "B", "D"}[:1+d.IntN(4)]
	case t.kind == "fixed":
		t.attributes["size"] = 1 + d.IntN(2)
	case len(t.parts) == 0:
		t.kind = d.primitive()
	case choice == 2:
		delete(t.attributes, "default")
	case choice == 3:
		t.parts[0] = d.make("", 2)
	default:
		t.parts[0] = &avroType{kind: "union", parts: []*avroType{d.make("", 1), t.parts[0]}}
	}
}

func (d *avroDraft) rename(t *avroType) {
	old := oneOf(d.Rand, t.name, t.fullName())
	if t.kind == "" {
		t.name = d.fieldName()
	} else {
		d.christen(t)
	}
	if d.IntN(3) > 0 {
		t.attributes["aliases"] = []string{old}
	}
}

func (d *avroDraft) String() string {
	text, _ := json.Marshal(d.top.parts[0].written(map[*avroType]bool{}))
	return string(text)
}

// written leaves out the fields and the branches that would make a schema invalid.
func (t *avroType) written(defined map[*avroType]bool) any {
	if defined[t] {
		return t.fullName()
	}
	object, list, seen := map[string]any{"type": t.kind}, []any{}, map[string]bool{}
	maps.Copy(object, t.attributes)
	if t.name != "" {
		object["name"], defined[t] = t.fullName(), true
	}
	for _, part := range t.parts {
		id := cmp.Or(part.fullName(), part.kind)
		if !seen[id] && (t.kind != "union" || part.kind != "union") {
			list, seen[id] = append(list, part.written(defined)), true
		}
	}
	switch t.kind {
	case "union":
		return list
	case "":
		object["type"] = list[0]
	case "array":
		object["items"] = list[0]
	case "map":
		object["values"] = list[0]
	case "record":
		object["fields"] = list
	case "enum":
		object["symbols"] = t.symbols
	}
	return object
}
