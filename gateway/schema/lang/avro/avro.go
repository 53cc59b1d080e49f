// Package avro is the language of Apache Avro.
package avro

import (
	"bytes"
	"encoding/json"
	"fmt"

	library "github.com/twmb/avro"

	"sluice/gateway/schema/lang"
)

// Schema is a parsed Avro schema.
type Schema struct {
	codec *library.Schema
	text  string
}

// Parse returns a *Schema.
func Parse(source lang.Source) (lang.Schema, error) {
	var names library.SchemaCache
	for _, imported := range source.Imports {
		if _, err := names.Parse(imported.Text); err != nil {
			return nil, fmt.Errorf("reference %s: %w", imported.Name, err)
		}
	}
	codec, err := names.Parse(source.Text)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := json.Compact(&text, []byte(source.Text)); err != nil {
		return nil, err
	}
	return &Schema{codec: codec, text: text.String()}, nil
}

// Codec is the library's form of the schema, with its references resolved.
func (s *Schema) Codec() *library.Schema { return s.codec }

// Canonical implements lang.Schema.
func (s *Schema) Canonical() string { return s.text }

// Normalized implements lang.Schema.
func (s *Schema) Normalized() string {
	var tree any
	decoder := json.NewDecoder(bytes.NewReader([]byte(s.text)))
	decoder.UseNumber()
	_ = decoder.Decode(&tree) // it has been parsed
	sorted, _ := json.Marshal(tree)
	return string(sorted)
}

// Reads implements lang.Schema.
func (s *Schema) Reads(writer lang.Schema) []lang.Conflict {
	if err := library.CheckCompatibility(writer.(*Schema).codec, s.codec); err != nil {
		return []lang.Conflict{{Rule: "TYPE_MISMATCH", Detail: err.Error()}}
	}
	return nil
}

// Check implements lang.Schema.
func (s *Schema) Check(payload []byte, _ []int) error {
	var value any
	rest, err := s.codec.Decode(payload, &value)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%d bytes follow the value", len(rest))
	}
	return err
}
