// Package columns turns records into the Parquet files of an Iceberg table. It does no I/O of its own.
//
// A record's schema becomes a Shape, which says what columns it needs. Evolve adds them to a table's
// schema. A Writer binds each Shape to its columns once, and then decodes payloads straight into them.
//
// Invariants:
//  1. A column is never renamed or dropped, and its type only widens. So a reader that goes by
//     field ids and one that goes by names see the same table.
//  2. No two columns of a struct have names that differ only in case.
//  3. Append adds a whole row or nothing.
//  4. The columns of a Shape and of a table, and what a record expands to, are bounded.
package columns

import (
	"errors"
	"fmt"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/jsonschema"
	"sluice/gateway/schema/lang/protobuf"
	"sluice/gateway/schema/lang/pulsar"
)

const (
	// maxDepth is how deep columns nest. What is deeper is JSON text.
	maxDepth = 12
	// A leaf is a column that has none inside it.
	maxShapeLeaves = 1000
	maxTableLeaves = 4000
	// maxTextDepth bounds the nesting of a value that is written as JSON text.
	maxTextDepth = 1000
)

// Shape is the columns that records of one schema need, and how to decode them. It never changes.
// A nil Shape is that of records without a schema.
type Shape struct{ root *node }

// format is how a whole payload is encoded.
type format uint8

const (
	formatNone    format = iota // no schema
	formatWrapped               // as that of the only field
	formatAvro
	formatProtobuf
	formatJSON
	formatBytes
	formatPrimitive // of Pulsar
	formatInlinePair
	formatSeparatedPair
)

// node is a value in a Shape.
type node struct {
	dataType
	fields    []field // of a struct
	key, elem *node   // of a map; elem also of a list

	// Only a node that is a whole payload has these. check, if set, must pass the payload before it is decoded.
	format    format
	check     lang.Schema
	primitive pulsar.Type

	avro *avro.Type
	// union, if the value is an Avro union, has the field for each branch, or -1 for null.
	union []int
	unit  int64 // of an Avro time or timestamp, in microseconds

	message *protoMessage
	json    jsonForm
}

// field is a member of a struct.
type field struct {
	*node
	name string
	// tag, if set, identifies the field whatever its name.
	tag     string
	aliases []string
	// own says that the name is one of ours, and not from a schema.
	own bool
}

func scalar(k kind) *node { return &node{dataType: dataType{kind: k}} }

// ShapeOf returns the Shape of a schema. message is the indexes of a Protobuf prefix. Its error is an *Undecodable.
func ShapeOf(kind lang.Kind, schema lang.Schema, message []int) (*Shape, error) {
	build, err := builderOf(kind, schema, message)
	if err != nil {
		return nil, &Undecodable{reason: err.Error()}
	}
	// A schema with too many columns gives up depth, until at last it is one column of JSON text.
	for depth := maxDepth; depth >= 0; depth-- {
		room := &room{leaves: maxShapeLeaves, inside: map[any]bool{}}
		root := build(room, depth)
		if room.leaves < 0 {
			continue
		}
		if root.kind != kindStruct {
			root = &node{dataType: dataType{kind: kindStruct}, format: formatWrapped, fields: []field{{node: root, name: "value"}}}
		}
		return &Shape{root}, nil
	}
	return nil, undecodable("its schema needs more than %d columns", maxShapeLeaves)
}

// builder makes the node for a whole payload, with structs nested no deeper than depth.
type builder func(r *room, depth int) *node

func builderOf(kind lang.Kind, schema lang.Schema, message []int) (builder, error) {
	switch s := schema.(type) {
	case *avro.Schema:
		return func(r *room, depth int) *node { return r.avro(s.Root(), depth).as(formatAvro) }, nil
	case *protobuf.Schema:
		descriptor, err := s.Message(message)
		if err != nil {
			return nil, err
		}
		return protoBuilder(descriptor)
	case *jsonschema.Schema:
		return func(r *room, depth int) *node { return r.jsonSchema(s.Compiled(), depth).as(formatJSON) }, nil
	case *pulsar.Native:
		return protoBuilder(s.Message())
	case *pulsar.Struct:
		return structBuilder(s), nil
	case *pulsar.Primitive:
		return primitiveBuilder(s), nil
	case *pulsar.Pair:
		return pairBuilder(s)
	}
	return nil, fmt.Errorf("a schema of type %s has no columns", kind)
}

func (n *node) as(f format) *node {
	n.format = f
	return n
}

// room is what is left for a Shape that is being built. Once leaves is negative, the result is thrown away.
type room struct {
	leaves int
	inside map[any]bool // the types being expanded, to find those that contain themselves
}

func (r *room) leaf(t dataType) *node {
	r.leaves--
	return &node{dataType: t}
}

func (r *room) text() *node { return r.leaf(dataType{kind: kindString}) }

// enter says whether a type may be expanded into columns. If so, the caller must leave it.
func (r *room) enter(t any, depth int) bool {
	if depth <= 0 || r.leaves < 0 || r.inside[t] {
		return false
	}
	r.inside[t] = true
	return true
}

func (r *room) leave(t any) { delete(r.inside, t) }

func (r *room) structOf(fields []field) *node {
	if len(fields) == 0 {
		r.leaves-- // for emptyColumn
	}
	for i := range fields {
		fields[i].name, fields[i].tag = short(fields[i].name), short(fields[i].tag)
	}
	return &node{dataType: dataType{kind: kindStruct}, fields: fields}
}

func listOf(elem *node) *node { return &node{dataType: dataType{kind: kindList}, elem: elem} }

func mapOf(key, elem *node) *node {
	return &node{dataType: dataType{kind: kindMap}, key: key, elem: elem}
}

// rootOf also serves a nil Shape.
func rootOf(s *Shape) *node {
	if s != nil {
		return s.root
	}
	return &node{dataType: dataType{kind: kindStruct}, fields: []field{
		{node: scalar(kindString), name: jsonColumn, own: true},
		{node: scalar(kindBinary), name: bytesColumn, own: true},
	}}
}

// ErrEvolve is Append's answer to a record whose Shape the table has not been evolved for.
var ErrEvolve = errors.New("the table lacks columns for the record's schema")

// Undecodable is why a record cannot be a row.
type Undecodable struct{ path, reason string } //nolint:errname // it reads as what the record is

func (u *Undecodable) Error() string {
	if u.path == "" {
		return u.reason
	}
	return "field " + u.path + ": " + u.reason
}

func undecodable(format string, args ...any) error {
	return &Undecodable{reason: fmt.Sprintf(format, args...)}
}

// within says in which field a decoder's error arose.
func within(name string, err error) error {
	var u *Undecodable
	if errors.As(err, &u) {
		if u.path != "" {
			name += "."
		}
		u.path = name + u.path
	}
	return err
}
