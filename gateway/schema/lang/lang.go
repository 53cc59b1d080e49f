// Package lang is what every language of schemas has in common. Each has a package below it.
//
// Invariants:
//  1. Parsing reads its Source and nothing else: no file, and no URL.
//  2. The time and memory spent on a schema, on a pair of them and on a payload are bounded.
//  3. A Schema never changes, and any number of goroutines may use it.
package lang

// Kind names a language. The names are stored.
type Kind string

// The kinds that Kafka's serializers use. Pulsar's AVRO is the first of them too.
const (
	Avro       Kind = "AVRO"
	Protobuf   Kind = "PROTOBUF"
	JSONSchema Kind = "JSON"
)

// Source is the text of a schema, with all that it refers to.
type Source struct {
	Kind Kind
	Text string
	// Imports has each reference once, those of references too, after all that it needs.
	Imports []Import
}

// Import is a schema of the same kind, under the name by which another refers to it.
type Import struct{ Name, Text string }

// Schema is a parsed schema.
type Schema interface {
	// Canonical is the text that is stored and served. Texts that differ only in layout have the same.
	Canonical() string
	// Normalized is a text that is also the same if what has no order is in another.
	Normalized() string
	// Reads says why data of writer, which is of the same kind, may not be readable with this schema.
	Reads(writer Schema) []Conflict
	// Check says why a payload does not match, naming the field. The payload has no prefix.
	// message is the indexes that a Protobuf prefix has; nil is the first message.
	Check(payload []byte, message []int) error
}

// Heavy is a Schema that may hold far more than its source suggests.
type Heavy interface {
	// PartBytes is about the memory of its parts.
	PartBytes() int
}

// Weight is about the most memory that a schema holds, given the size of its source.
func Weight(s Schema, sourceBytes int) int {
	const perByte = 48 // a JSON array of zeros takes that
	if heavy, ok := s.(Heavy); ok {
		return perByte*sourceBytes + heavy.PartBytes()
	}
	return perByte * sourceBytes
}

// MaxConflicts is the most that Reads returns.
const MaxConflicts = 32

// Conflict is one reason why a reader's schema cannot read a writer's data.
type Conflict struct {
	// Field is the path to it by names, such as address.zip, and empty for the whole.
	Field string
	// Rule is a constant, such as READER_FIELD_MISSING_DEFAULT_VALUE.
	Rule string
	// Detail is for a person. It speaks of "the reader" and "the writer".
	Detail string
}

func (c Conflict) String() string {
	if c.Field == "" {
		return c.Rule + ": " + c.Detail
	}
	return c.Rule + " at " + c.Field + ": " + c.Detail
}
