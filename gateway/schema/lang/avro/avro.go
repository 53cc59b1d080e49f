// Package avro is the language of Apache Avro.
//
// Where implementations differ it follows Java's, which Confluent's registry and Pulsar's broker use:
// in what it accepts, in the text that it writes, and in what can read what. So it has its own tree of
// types. The tests hold it to what github.com/twmb/avro, which is stricter, encodes.
package avro

import (
	"fmt"

	"sluice/gateway/schema/lang"
)

// Schema is a parsed Avro schema.
type Schema struct {
	root                           *Type
	canonical, normalized, inlined string
}

// Parse returns a *Schema. It may use any named type that an import defines; the import's own name means nothing.
func Parse(source lang.Source) (lang.Schema, error) {
	p := parser{named: map[name]*Type{}}
	for _, imported := range source.Imports {
		if _, err := p.parse(imported.Text); err != nil {
			return nil, fmt.Errorf("reference %s: %w", imported.Name, err)
		}
	}
	imported := p.defined()
	root, err := p.parse(source.Text)
	if err != nil {
		return nil, err
	}
	s := &Schema{root: root}
	// This goes first, as it is the deepest.
	if s.inlined, err = write(root, style{}, nil); err != nil {
		return nil, err
	}
	if s.canonical = s.inlined; len(imported) > 0 {
		if s.canonical, err = write(root, style{}, imported); err != nil {
			return nil, err
		}
	}
	if s.normalized, err = write(root, style{sorted: true}, imported); err != nil {
		return nil, err
	}
	for _, t := range p.named {
		t.measure()
	}
	return s, nil
}

// Root is the schema as a graph, with every name resolved. It has cycles if the schema is recursive. Do not change it.
func (s *Schema) Root() *Type { return s.root }

// Inlined is Canonical with each imported type defined where it is first used, so that it stands alone.
func (s *Schema) Inlined() string { return s.inlined }

// Canonical implements lang.Schema.
func (s *Schema) Canonical() string { return s.canonical }

// Normalized implements lang.Schema.
func (s *Schema) Normalized() string { return s.normalized }
