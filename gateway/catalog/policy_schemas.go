package catalog

import "sluice/metadata"

// Schemas is what a topic does with its schema. The zero value is the default.
type Schemas struct {
	// Required refuses a Pulsar producer that has no schema, if the topic has one.
	Required bool
	// Fixed keeps Pulsar's producers and consumers from adding versions.
	Fixed bool
	// Validate refuses records that do not match it.
	Validate bool
	// Prefix adds Confluent's prefix for Kafka's readers, and strips it for Pulsar's.
	Prefix bool
}

func (s Schemas) with(o metadata.Policies) Schemas {
	set(&s.Required, o.SchemaRequired)
	set(&s.Validate, o.SchemaValidation)
	set(&s.Prefix, o.SchemaPrefix)
	if o.SchemaAutoUpdate != nil {
		s.Fixed = !*o.SchemaAutoUpdate
	}
	return s
}
