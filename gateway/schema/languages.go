package schema

import (
	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
)

// parserOf is nil for a kind that this build does not know.
func parserOf(kind lang.Kind) func(lang.Source) (lang.Schema, error) {
	switch kind {
	case lang.Avro:
		return avro.Parse
	default:
		return nil
	}
}
