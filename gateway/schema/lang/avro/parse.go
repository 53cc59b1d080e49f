package avro

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// parser reads texts that share their named types.
type parser struct {
	named map[name]*Type
	// early is the types that the present text used before it defined them.
	early []*Type
}

func (p *parser) parse(text string) (*Type, error) {
	v, err := readJSON(text)
	if err != nil {
		return nil, err
	}
	p.early = nil
	root, err := p.typeOf(v, "")
	if err != nil {
		return nil, err
	}
	for _, t := range p.early {
		if t.state == used {
			return nil, fmt.Errorf("type %q is not defined, here or in a reference", t)
		}
	}
	return root, nil
}

func (p *parser) defined() []name {
	names := make([]name, 0, len(p.named))
	for n := range p.named {
		names = append(names, n)
	}
	return names
}

// typeOf reads a type that stands in a namespace.
func (p *parser) typeOf(v *value, space string) (*Type, error) {
	switch {
	case v == nil:
		return nil, errors.New("a type is missing")
	case v.is(jsonString):
		return p.find(v.text, space)
	case v.is(jsonArray):
		return p.union(v, space)
	case !v.is(jsonObject):
		return nil, fmt.Errorf("%.64s is not a type, which is a string, an object or an array", v.text)
	}
	word, ok := v.get("type").asString()
	if !ok {
		return nil, errors.New(`an object needs a "type" that is a string`)
	}
	switch word {
	case "record", "error":
		return p.define(&Type{Kind: Record, isError: word == "error"}, v, space)
	case "enum":
		return p.define(&Type{Kind: Enum}, v, space)
	case "fixed":
		return p.define(&Type{Kind: Fixed}, v, space)
	case "array":
		return p.collection(Array, "items", v, space)
	case "map":
		return p.collection(Map, "values", v, space)
	}
	t, err := p.find(word, space)
	if err == nil && t.Name == "" {
		t.annotate(v)
	}
	return t, err
}

func (t *Type) annotate(definition *value) {
	reserved := []string{"type", "name", "namespace", "doc", "aliases", "fields", "symbols", "size", "items", "values"}
	if t.Kind == Enum {
		reserved = append(reserved, "default")
	}
	t.annotations = annotationsOf(definition, reserved...)
	t.setLogical(definition)
}

func annotationsOf(definition *value, reserved ...string) (a annotations) {
	if doc, ok := definition.get("doc").asString(); ok {
		a.doc = &doc
	}
	for _, m := range definition.members {
		if !slices.Contains(reserved, m.key) {
			a.properties = append(a.properties, m)
		}
	}
	return a
}

func (p *parser) collection(kind Kind, key string, v *value, space string) (t *Type, err error) {
	if v.get(key) == nil {
		return nil, fmt.Errorf("the %s has no %q", kind, key)
	}
	t = &Type{Kind: kind}
	t.annotate(v)
	t.Items, err = p.typeOf(v.get(key), space)
	return t, err
}

func (p *parser) union(v *value, space string) (*Type, error) {
	type identity struct {
		kind Kind
		name name
	}
	t, seen := &Type{Kind: Union}, map[identity]bool{}
	for _, item := range v.items {
		if item.is(jsonArray) {
			return nil, errors.New("a union has a union as a branch")
		}
		branch, err := p.typeOf(item, space)
		if err != nil {
			return nil, err
		}
		id := identity{name: branch.name()}
		if branch.Name == "" {
			id.kind = branch.Kind
		}
		if seen[id] {
			return nil, fmt.Errorf("a union has %s twice", branch)
		}
		seen[id] = true
		t.Branches = append(t.Branches, branch)
	}
	return t, nil
}

// define completes t, which has its kind, and returns the type that bears its name.
func (p *parser) define(t *Type, v *value, space string) (*Type, error) {
	n, err := nameOf(v, space)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Kind, err)
	}
	t.Name, t.Namespace, t.state = n.local, n.space, defining
	first := p.named[n]
	switch {
	case first == nil:
		p.named[n], first = t, t
	case first.state == used:
		*first, t = *t, first
	case first.state == defining:
		return nil, fmt.Errorf("%s is defined again inside itself", n)
	}
	if err := p.body(t, v); err != nil {
		return nil, fmt.Errorf("%s %s: %w", t.Kind, t.Name, err)
	}
	t.state = defined
	// Two references may each bring a copy of a type.
	if t != first && outline(t) != outline(first) {
		return nil, fmt.Errorf("%s is defined twice, in different ways", n)
	}
	return first, nil
}

func (p *parser) body(t *Type, v *value) error {
	aliases, err := aliasesOf(v)
	if err != nil {
		return err
	}
	for _, alias := range aliases {
		t.aliases = append(t.aliases, qualify(alias, t.Namespace))
	}
	t.aliases = distinct(t.aliases)
	switch t.Kind {
	case Record:
		err = p.fields(t, v.get("fields"))
	case Enum:
		err = t.readSymbols(v)
	default:
		var ok bool
		if t.Size, ok = v.get("size").asInt(); !ok || t.Size < 0 {
			err = fmt.Errorf(`its "size" must be an integer from 0 to %d`, math.MaxInt32)
		}
	}
	t.annotate(v)
	return err
}

func (t *Type) readSymbols(v *value) error {
	var ok bool
	if t.Symbols, ok = v.get("symbols").asStrings(); !ok {
		return errors.New(`its "symbols" must be an array of strings`)
	}
	t.index = make(map[string]int, len(t.Symbols))
	for i, symbol := range t.Symbols {
		if err := checkName(symbol); err != nil {
			return err
		}
		if _, repeated := t.index[symbol]; repeated {
			return fmt.Errorf("it has the symbol %s twice", symbol)
		}
		t.index[symbol] = i
	}
	if t.defaultSymbol, ok = v.get("default").asString(); ok {
		if _, known := t.index[t.defaultSymbol]; !known {
			return fmt.Errorf("its default, %.64q, is not one of its symbols", t.defaultSymbol)
		}
	}
	return nil
}

func (p *parser) fields(t *Type, list *value) error {
	if !list.is(jsonArray) {
		return errors.New(`its "fields" must be an array`)
	}
	t.Fields, t.index = make([]Field, len(list.items)), make(map[string]int, len(list.items))
	for i, v := range list.items {
		f := &t.Fields[i]
		f.Name, _ = v.get("name").asString()
		if err := checkName(f.Name); err != nil {
			return fmt.Errorf("field %d: %w", i+1, err)
		}
		if _, repeated := t.index[f.Name]; repeated {
			return fmt.Errorf("it has the field %s twice", f.Name)
		}
		t.index[f.Name] = i
		if err := p.field(f, v, t.Namespace); err != nil {
			return fmt.Errorf("field %s: %w", f.Name, err)
		}
	}
	return nil
}

func (p *parser) field(f *Field, v *value, space string) (err error) {
	if f.Type, err = p.typeOf(v.get("type"), space); err != nil {
		return err
	}
	if f.Aliases, err = aliasesOf(v); err != nil {
		return err
	}
	if order := v.get("order"); order != nil {
		switch word, _ := order.asString(); strings.ToLower(word) {
		case "ascending":
		case "descending", "ignore":
			f.order = strings.ToLower(word)
		default:
			return errors.New(`its "order" must be ascending, descending or ignore`)
		}
	}
	if f.fallback = v.get("default"); f.fallback != nil {
		if f.fallback.is(jsonString) && (f.Type.Kind == Float || f.Type.Kind == Double) {
			if n, err := strconv.ParseFloat(f.fallback.text, 64); err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
				f.fallback = &value{text: double(n)}
			}
		}
		f.Default = string(f.fallback.appendTo(nil, false))
	}
	f.annotations = annotationsOf(v, "name", "type", "doc", "default", "order", "aliases")
	return nil
}
