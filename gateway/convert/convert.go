// Package convert gives each protocol's readers what the other protocols wrote.
//
// A batch is decoded to neutral records and encoded for the reader, into one
// buffer that a cache shares among all who read that batch. For Kafka the buffer
// is a record batch. For Pulsar it is a message for each record:
//
//	| offset delta u32 | hash u16 | size u32 | message | ...
//
// Invariants:
//  1. A reader of the protocol that wrote a batch gets the stored bytes, uncopied.
//  2. A record keeps its offset, and converts to the same bytes on any gateway for
//     as long as the log holds all of it, and its topic's prefix policy and schemas stay.
//  3. A record that cannot be converted becomes a marked placeholder. Only a
//     failure that may pass, or a format from a newer version, is an error.
//  4. Nothing is allocated for each record.
//  5. A conversion that a later view of the schemas could change is neither sent nor kept.
package convert

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/schema"
	"sluice/internal/id"
)

// DefaultCacheBytes is the size of the cache if none is given.
const DefaultCacheBytes = 32 << 20

// Config is what a Converter needs. All of it may be left out.
type Config struct {
	// CacheBytes bounds the converted batches that are kept for other readers.
	CacheBytes int64
	Metrics    prometheus.Registerer
	// Topics and Schemas, given together, serve the prefix policy.
	Topics  func(id.Topic) *catalog.Topic
	Schemas *schema.Store
}

// Converter converts for all the logs of a node. It starts no goroutine.
type Converter struct {
	cfg   Config
	cache cache
	// joining has a place for each chunked message being put together.
	joining chan struct{}

	toKafka, toPulsar prometheus.Counter
	placeholders      *prometheus.CounterVec
}

// New makes a converter.
func New(cfg Config) *Converter {
	if cfg.CacheBytes <= 0 {
		cfg.CacheBytes = DefaultCacheBytes
	}
	converted := register(cfg.Metrics, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_convert_batches_total", Help: "Batches converted, by the protocol of their readers.",
	}, []string{"to"}))
	c := &Converter{
		cfg: cfg, joining: make(chan struct{}, maxJoining),
		toKafka: converted.WithLabelValues("kafka"), toPulsar: converted.WithLabelValues("pulsar"),
		placeholders: register(cfg.Metrics, prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_convert_placeholders_total", Help: "Records that were converted to placeholders.",
		}, []string{"reason"})),
	}
	c.cache.setUp(cfg.CacheBytes, register(cfg.Metrics, prometheus.NewCounter(prometheus.CounterOpts{
		Name: "sluice_convert_cache_hits_total", Help: "Reads of a batch that was already converted.",
	})))
	return c
}

// register returns the collector to use, which is an earlier converter's if the
// registry has outlived one.
func register[C prometheus.Collector](registry prometheus.Registerer, c C) C {
	if registry == nil {
		return c
	}
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](registry.Register(c)); ok {
		if earlier, ok := taken.ExistingCollector.(C); ok {
			return earlier
		}
	}
	return c
}

func (c *Converter) countPlaceholder(r *record.Record) {
	if r.Placeholder != "" {
		c.placeholders.WithLabelValues(string(r.Placeholder)).Inc()
	}
}
