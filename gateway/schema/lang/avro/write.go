package avro

import (
	"fmt"
	"slices"
	"strconv"
)

const (
	// maxNesting bounds how deep types are written inside one another.
	maxNesting = 128
	// maxWrittenBytes is twice the most that the store gives to Parse.
	maxWrittenBytes = 8 << 20
)

// style is how a schema is written. The zero value is as Java's Schema.toString does.
type style struct {
	sorted  bool // properties, the members of their values, and aliases are in order
	outline bool // there are no docs, and named types below the first are only named
}

type writer struct {
	style
	out   []byte
	known map[name]bool
	depth int
	err   error
}

// write defines each named type where it is first used, unless it is among those imported.
func write(root *Type, s style, imported []name) (string, error) {
	w := writer{style: s, known: make(map[name]bool, len(imported))}
	for _, n := range imported {
		w.known[n] = true
	}
	w.writeType(root, "")
	return string(w.out), w.err
}

// outline is equal for two definitions that mean the same.
func outline(t *Type) string {
	text, _ := write(t, style{sorted: true, outline: true}, nil) // what is too deep is refused when all is written
	return text
}

func (w *writer) raw(text string) { w.out = append(w.out, text...) }
func (w *writer) key(key string)  { w.out = appendKey(w.out, key) }
func (w *writer) quoted(s string) { w.out = appendQuoted(w.out, s) }

func (w *writer) member(key, text string) {
	w.key(key)
	w.quoted(text)
}

func (w *writer) number(key string, n int) {
	w.key(key)
	w.raw(strconv.Itoa(n))
}

func (w *writer) list(n int, item func(int)) {
	w.raw("[")
	for i := range n {
		if i > 0 {
			w.raw(",")
		}
		item(i)
	}
	w.raw("]")
}

func (w *writer) writeType(t *Type, space string) {
	w.depth++
	defer func() { w.depth-- }()
	switch {
	case w.err != nil:
	case w.depth > maxNesting:
		w.err = fmt.Errorf("its types are nested more than %d deep", maxNesting)
	case len(w.out) > maxWrittenBytes:
		w.err = fmt.Errorf("written in full, it has more than %d bytes", maxWrittenBytes)
	case t.Kind == Union:
		w.list(len(t.Branches), func(i int) { w.writeType(t.Branches[i], space) })
	case t.Kind.named() && (w.known[t.name()] || w.outline && w.depth > 1):
		w.quoted(w.reference(t.name(), space))
	case t.Kind <= String && len(t.properties) == 0:
		w.quoted(t.Kind.String())
	default:
		w.definition(t, space)
	}
}

// reference is the shortest word that means n in a namespace.
func (w *writer) reference(n name, space string) string {
	_, isPrimitive := primitive(n.local)
	switch {
	case n.space == space && !isPrimitive:
		return n.local
	case n.space == "" && w.known[name{space, n.local}]:
		return "." + n.local
	default:
		return n.String()
	}
}

func (w *writer) definition(t *Type, space string) {
	w.raw("{")
	if t.isError {
		w.member("type", "error")
	} else {
		w.member("type", t.Kind.String())
	}
	if t.Kind.named() {
		w.known[t.name()] = true
		if w.member("name", t.Name); t.Namespace != space {
			w.member("namespace", t.Namespace)
		}
		w.doc(t.annotations)
	}
	switch t.Kind {
	case Record:
		w.key("fields")
		w.list(len(t.Fields), func(i int) { w.field(&t.Fields[i], t.Namespace) })
	case Enum:
		w.key("symbols")
		w.list(len(t.Symbols), func(i int) { w.quoted(t.Symbols[i]) })
		if t.defaultSymbol != "" {
			w.member("default", t.defaultSymbol)
		}
	case Fixed:
		w.number("size", t.Size)
	case Array:
		w.key("items")
		w.writeType(t.Items, space)
	case Map:
		w.key("values")
		w.writeType(t.Items, space)
	default:
	}
	w.out = appendMembers(w.out, t.properties, w.sorted)
	w.aliases(t.writtenAliases())
	w.raw("}")
}

func (t *Type) writtenAliases() (words []string) {
	for _, alias := range t.aliases {
		if alias.space == t.Namespace {
			words = append(words, alias.local)
		} else {
			words = append(words, alias.space+"."+alias.local)
		}
	}
	return words
}

func (w *writer) field(f *Field, space string) {
	w.raw("{")
	w.member("name", f.Name)
	w.key("type")
	w.writeType(f.Type, space)
	w.doc(f.annotations)
	if f.fallback != nil {
		w.key("default")
		w.out = f.fallback.appendTo(w.out, w.sorted)
	}
	if f.order != "" {
		w.member("order", f.order)
	}
	w.aliases(f.Aliases)
	w.out = appendMembers(w.out, f.properties, w.sorted)
	w.raw("}")
}

func (w *writer) doc(a annotations) {
	if a.doc != nil && !w.outline {
		w.member("doc", *a.doc)
	}
}

func (w *writer) aliases(words []string) {
	if len(words) == 0 {
		return
	}
	if w.sorted {
		words = slices.Sorted(slices.Values(words))
	}
	w.key("aliases")
	w.list(len(words), func(i int) { w.quoted(words[i]) })
}
