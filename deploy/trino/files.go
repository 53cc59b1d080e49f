// Package trino holds the files that connect Trino to a cluster, so that the binary runs it
// with the very ones that are shipped.
package trino

import _ "embed" // for the files

// Catalog is etc/catalog/sluice.properties.
//
//go:embed sluice.properties
var Catalog string

// KafkaClient is etc/kafka-client.properties, which Catalog names.
//
//go:embed kafka-client.properties
var KafkaClient string
