// Package pulsar is Pulsar's types of schema other than AVRO, and the way between
// what Pulsar's clients call a SchemaInfo and what the store keeps.
//
// The text of each kind is:
//
//	PULSAR_STRING                  empty, or the name of a charset that is not UTF-8
//	the other primitives           empty
//	PULSAR_JSON, PULSAR_PROTOBUF   an Avro schema; for the first, it may be an early client's JSON Schema
//	PULSAR_PROTOBUF_NATIVE         Pulsar's own JSON, with each file after those that it imports
//	PULSAR_KEY_VALUE               {"version":1,"encoding":"INLINE","key":half,"value":half}
//
// A half is {"type":"AVRO","name":"...","schema":"the text of its kind","properties":{...}}.
package pulsar

import (
	"errors"
	"fmt"
	"strings"

	"sluice/gateway/schema/lang"
)

// Type is a type of schema, by its number in Pulsar's protocol.
type Type int32

// The types. None is also Pulsar's BYTES: a topic that has it has no schema.
const (
	None Type = iota
	String
	JSON
	Protobuf
	Avro
	Bool
	Int8
	Int16
	Int32
	Int64
	Float
	Double
	Date
	Time
	Timestamp
	KeyValue
	Instant
	LocalDate
	LocalTime
	LocalDateTime
	ProtobufNative
)

const kindPrefix = "PULSAR_"

// String is the type's name in Pulsar's REST API.
func (t Type) String() string {
	if t < None || t > ProtobufNative {
		return fmt.Sprintf("type %d", int32(t))
	}
	return [...]string{
		"BYTES", "STRING", "JSON", "PROTOBUF", "AVRO", "BOOLEAN", "INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE",
		"DATE", "TIME", "TIMESTAMP", "KEY_VALUE", "INSTANT", "LOCAL_DATE", "LOCAL_TIME", "LOCAL_DATE_TIME", "PROTOBUF_NATIVE",
	}[t]
}

// TypeNamed finds a type by its name in Pulsar's REST API.
func TypeNamed(name string) (Type, bool) {
	for t := None; t <= ProtobufNative; t++ {
		if t.String() == name {
			return t, true
		}
	}
	return None, name == "NONE"
}

// Kind is what the store calls a type. It is empty for None, and for a number that is no type.
func (t Type) Kind() lang.Kind {
	switch {
	case t <= None || t > ProtobufNative:
		return ""
	case t == Avro:
		return lang.Avro
	}
	return lang.Kind(kindPrefix + t.String())
}

// TypeOf is the type as which Pulsar's clients see a kind, and None if the kind is unknown.
func TypeOf(kind lang.Kind) Type {
	switch kind {
	case lang.Avro:
		return Avro
	case lang.Protobuf:
		return ProtobufNative
	case lang.JSONSchema:
		return JSON
	}
	if t, _ := TypeNamed(strings.TrimPrefix(string(kind), kindPrefix)); t.Kind() == kind {
		return t
	}
	return None
}

// Parses says whether a kind is one of this package's.
func Parses(kind lang.Kind) bool {
	return strings.HasPrefix(string(kind), kindPrefix) && TypeOf(kind) != None
}

// Parse returns a *Primitive, a *Struct, a *Native or a *Pair.
func Parse(source lang.Source) (lang.Schema, error) {
	switch {
	case !Parses(source.Kind):
		return nil, fmt.Errorf("%.64q is not one of Pulsar's kinds", source.Kind)
	case len(source.Imports) > 0:
		return nil, errors.New("a schema of one of Pulsar's types cannot have references")
	}
	return parse(TypeOf(source.Kind), source.Text, 0)
}

// parse is given the number of key-value schemas that hold this one.
func parse(t Type, text string, depth int) (lang.Schema, error) {
	switch t {
	case Avro:
		return parseAvro(text)
	case JSON, Protobuf:
		return parseStruct(t, text)
	case ProtobufNative:
		return parseNative(text)
	case KeyValue:
		return parsePair(text, depth)
	default:
		return parsePrimitive(t, text)
	}
}

func typeChanged(field string, reader Type, writer any) []lang.Conflict {
	return []lang.Conflict{{Field: field, Rule: "SCHEMA_TYPE_CHANGED", Detail: fmt.Sprintf("the reader is %s, and the writer %s", reader, writer)}}
}

const anotherType = "of another type"
