package record

import "sluice/internal/id"

// Record is one record in no protocol's terms. Each stored format is decoded to
// it and encoded from it, so that no format knows of another.
type Record struct {
	Offset id.Offset
	// Timestamp is the producer's, or with LogTimed the log's, in Unix milliseconds, or -1.
	Timestamp int64
	LogTimed  bool
	// Key and Value are nil for null, which is not the same as empty.
	Key, Value []byte
	// SchemaVersion is what a Pulsar message says of its value's schema. It is empty
	// if the message says nothing, and nil in a Kafka record or a placeholder.
	SchemaVersion []byte
	// Properties are in order, and a name may be repeated.
	Properties []Property
	// Placeholder, if set, is why the value cannot be had. The value is then empty:
	// null would delete the key from whatever a reader keeps.
	Placeholder Reason
}

// Property is a Kafka header or a Pulsar property. Its value is nil for null.
type Property struct{ Name, Value []byte }

// PlaceholderProperty names the property that marks a placeholder with its Reason.
const PlaceholderProperty = "sluice.placeholder"

// Reason is why a reader gets a placeholder instead of a record.
type Reason string

// The reasons. Applications compare them, so they never change.
const (
	Encrypted     Reason = "encrypted"
	MissingChunks Reason = "missing-chunks"
	TooLarge      Reason = "too-large"
	Undecodable   Reason = "undecodable"
)

// maxProperties bounds a decoded record, in which a property takes far more
// memory than it does in a batch.
const maxProperties = 1 << 16

// Withhold makes r a placeholder, which keeps all but its value.
func (r *Record) Withhold(why Reason) { r.Value, r.SchemaVersion, r.Placeholder = []byte{}, nil, why }

func (r *Record) addProperty(p Property) {
	if len(r.Properties) == maxProperties {
		r.Placeholder = TooLarge
		return
	}
	r.Properties = append(r.Properties, p)
}

// marked returns the properties that a reader is sent. It may use spare capacity in r's.
func (r *Record) marked() []Property {
	if r.Placeholder == "" {
		return r.Properties
	}
	return append(r.Properties, Property{Name: []byte(PlaceholderProperty), Value: []byte(r.Placeholder)})
}
