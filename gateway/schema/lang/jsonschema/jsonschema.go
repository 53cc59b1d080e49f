// Package jsonschema is the language of JSON Schema, from draft 4 to 2020-12.
//
// github.com/santhosh-tekuri/jsonschema compiles and validates. It has no bounds of its own and cannot be
// stopped, so each text and each payload is measured first, and refused if it would cost too much.
package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"sluice/gateway/schema/lang"
)

// Schema is a parsed JSON Schema.
type Schema struct {
	compiled              *library.Schema
	root                  *node
	nodes                 int
	canonical, normalized string
}

// Parse returns a *Schema. One without $schema is of draft 7.
func Parse(source lang.Source) (lang.Schema, error) {
	d, err := newDocuments(source.Imports)
	if err != nil {
		return nil, err
	}
	document, err := d.read(source.Text)
	if err != nil {
		return nil, err
	}
	s := &Schema{}
	if s.canonical, s.normalized, err = texts(source.Text, document); err != nil {
		return nil, err
	}
	if s.compiled, err = d.compile(document); err != nil {
		return nil, describe(err)
	}
	if s.root, s.nodes, err = buildGraph(s.compiled, d.anchors); err != nil {
		return nil, err
	}
	return s, nil
}

func texts(text string, document any) (canonical, normalized string, err error) {
	var compact, sorted bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return "", "", err
	}
	eachSchema(document, func(schema map[string]any) {
		for _, keyword := range []string{"required", "type"} {
			list, _ := schema[keyword].([]any)
			slices.SortStableFunc(list, func(a, b any) int {
				x, _ := a.(string)
				y, _ := b.(string)
				return strings.Compare(x, y)
			})
		}
	})
	encoder := json.NewEncoder(&sorted)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(document)
	return compact.String(), strings.TrimSpace(sorted.String()), err
}

// describe shortens the library's errors, which can be as long as the schema and speak of our base URL.
func describe(err error) error {
	if missing, ok := errors.AsType[*library.LoadURLError](err); ok {
		return fmt.Errorf("%.256q is neither one of its references nor a draft from 4 to 2020-12, and nothing is ever fetched", relative(missing.URL))
	}
	if invalid, ok := errors.AsType[*library.SchemaValidationError](err); ok {
		err = explain(invalid.Err)
		if where := relative(invalid.URL); where != "#" {
			return fmt.Errorf("in %.256s: %w", where, err)
		}
		return err
	}
	return fmt.Errorf("%.512s", relative(err.Error()))
}

// Compiled is the library's form of the schema, with its references resolved, for reading its keywords.
// Do not change it, and use Check rather than its Validate, which has no bounds.
func (s *Schema) Compiled() *library.Schema { return s.compiled }

// PartBytes implements lang.Heavy. Each subschema, which may be two bytes of text, has a node of ours and one of the library's.
func (s *Schema) PartBytes() int { return s.nodes * 2048 }

// Canonical implements lang.Schema.
func (s *Schema) Canonical() string { return s.canonical }

// Normalized implements lang.Schema.
func (s *Schema) Normalized() string { return s.normalized }
