package pulsar

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/protobuf"
)

// Struct is a schema of type JSON or Protobuf. Avro's language defines it, but its payloads are not Avro's.
type Struct struct {
	typ        Type
	definition lang.Schema
	shape      *shape // of JSON payloads
}

func parseAvro(text string) (lang.Schema, error) {
	return avro.Parse(lang.Source{Kind: lang.Avro, Text: text})
}

func parseStruct(t Type, text string) (lang.Schema, error) {
	definition, err := parseAvro(text)
	if err != nil {
		if old, ok := parseLegacy(text); ok && t == JSON {
			return &Struct{typ: t, definition: old, shape: &shape{form: anything}}, nil
		}
		return nil, fmt.Errorf("a schema of type %s is defined in Avro's language: %w", t, err)
	}
	s := &Struct{typ: t, definition: definition}
	if t == JSON {
		s.shape = shapes{}.of(s.Avro().Root())
	}
	return s, nil
}

// Type is JSON or Protobuf.
func (s *Struct) Type() Type { return s.typ }

// Avro is the definition. It is nil for the JSON Schema that clients sent before Pulsar 2.1.
// That of a Protobuf has no field numbers, and so cannot decode a payload.
func (s *Struct) Avro() *avro.Schema {
	definition, _ := s.definition.(*avro.Schema)
	return definition
}

// Canonical implements lang.Schema.
func (s *Struct) Canonical() string { return s.definition.Canonical() }

// Normalized implements lang.Schema.
func (s *Struct) Normalized() string { return s.definition.Normalized() }

// Reads implements lang.Schema.
func (s *Struct) Reads(writer lang.Schema) []lang.Conflict {
	switch w, ok := writer.(*Struct); {
	case !ok:
		return typeChanged("", s.typ, anotherType)
	case w.typ != s.typ:
		return typeChanged("", s.typ, w.typ)
	case (w.Avro() == nil) != (s.Avro() == nil):
		return nil // Pulsar lets old clients and new ones share a topic
	default:
		return s.definition.Reads(w.definition)
	}
}

// Check implements lang.Schema.
func (s *Struct) Check(payload []byte, _ []int) error {
	if s.typ == Protobuf {
		return protobuf.CheckWire(payload)
	}
	return checkJSON(s.shape, payload)
}

// legacy is a JSON Schema as Jackson wrote it. Pulsar reads only its id, which names a Java class.
type legacy struct{ id, text, sorted string }

func parseLegacy(text string) (*legacy, bool) {
	var compact bytes.Buffer
	var tree map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if json.Compact(&compact, []byte(text)) != nil || decoder.Decode(&tree) != nil || tree["type"] != "object" {
		return nil, false
	}
	id, _ := tree["id"].(string)
	return &legacy{id: id, text: compact.String(), sorted: encode(tree)}, true
}

func (l *legacy) Canonical() string { return l.text }

func (l *legacy) Normalized() string { return l.sorted }

func (l *legacy) Reads(writer lang.Schema) []lang.Conflict {
	if w, ok := writer.(*legacy); ok && w.id != l.id {
		return []lang.Conflict{{Rule: "SCHEMA_ID_CHANGED", Detail: fmt.Sprintf("the reader's id is %.256q, and the writer's %.256q", l.id, w.id)}}
	}
	return nil
}

func (l *legacy) Check(payload []byte, _ []int) error {
	return checkJSON(&shape{form: anything}, payload)
}

// encode is for values that cannot fail to be JSON.
func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n")
}
