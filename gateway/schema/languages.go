package schema

import (
	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/jsonschema"
	"sluice/gateway/schema/lang/protobuf"
	"sluice/gateway/schema/lang/pulsar"
)

// parserOf is nil for a kind that this build does not know.
func parserOf(kind lang.Kind) func(lang.Source) (lang.Schema, error) {
	switch kind {
	case lang.Avro:
		return avro.Parse
	case lang.JSONSchema:
		return jsonschema.Parse
	case lang.Protobuf:
		return protobuf.Parse
	default:
		if pulsar.Parses(kind) {
			return pulsar.Parse
		}
		return nil
	}
}
