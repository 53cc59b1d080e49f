// Package conform holds the batches that producers send to their topic's schema.
//
// Invariants:
//  1. A batch is refused only for what will not pass. If this gateway's view of the
//     schemas may be the cause, it catches up first, or fails with schema.ErrUnsure.
//  2. What cannot be read is refused, so that nothing is a way round the check.
//  3. Nothing is allocated for a record that passes, but by its language's Check.
//  4. A batch is read only in its tenant's turn, so that no tenant has all the cores, or all the turns to decompress.
package conform

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/gateway/record"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/internal/turns"
	"sluice/metadata"
)

// maxChecks is as many as there can be turns to decompress. One of JSON Schema may take 300 MB.
const maxChecks = 16

// Checker checks for all the topics of a node.
type Checker struct {
	schemas *schema.Store
	refused *prometheus.CounterVec
	turns   *turns.Turns
	idle    sync.Pool // of *inspector
}

// New makes a checker. metrics may be nil.
func New(schemas *schema.Store, metrics prometheus.Registerer) *Checker {
	cores := min(max(runtime.GOMAXPROCS(0), 2), maxChecks)
	c := &Checker{schemas: schemas, turns: turns.New(cores/2, cores), refused: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_schema_refused_batches_total", Help: "Batches refused by schema validation, by the fault of their first bad record.",
	}, []string{"protocol", "reason"})}
	if metrics == nil {
		return c
	}
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](metrics.Register(c.refused)); ok {
		if earlier, ok := taken.ExistingCollector.(*prometheus.CounterVec); ok { // the registry has outlived a gateway
			c.refused = earlier
		}
	}
	return c
}

// Check returns a *RefusalError if a batch that has just been parsed does not match
// the schemas of its topic's values and keys. Any other error may pass.
func (c *Checker) Check(ctx context.Context, topic metadata.TopicName, b record.Batch) error {
	in := c.begin(topic)
	defer c.idle.Put(in)
	refusal, err := c.inspect(ctx, in, b)
	if errors.Is(err, schema.ErrUnsure) {
		if err = in.refresh(ctx); err == nil {
			refusal, err = c.inspect(ctx, in, b)
		}
	}
	if err != nil || refusal == nil {
		return err
	}
	protocol := "kafka"
	if b.Format != record.Kafka {
		protocol = "pulsar"
	}
	c.refused.WithLabelValues(protocol, string(refusal.Faults[0].reason)).Inc()
	return refusal
}

func (c *Checker) turn(ctx context.Context, topic metadata.TopicName) (done func(), err error) {
	if done, err = c.turns.Take(ctx, topic.Namespace.Tenant); err != nil {
		err = fmt.Errorf("waiting to check a batch against its schema: %w", err)
	}
	return done, err
}

func (c *Checker) inspect(ctx context.Context, in *inspector, b record.Batch) (*RefusalError, error) {
	done, err := c.turn(ctx, in.topic)
	if err != nil {
		return nil, err
	}
	defer done()
	return in.inspect(b)
}

// Fits reports whether a Pulsar batch's values, as far as they can be read, match the version that it names.
// An error may pass.
func (c *Checker) Fits(ctx context.Context, topic metadata.TopicName, b record.Batch) (bool, error) {
	done, err := c.turn(ctx, topic)
	if err != nil {
		return false, err
	}
	defer done()
	in := c.begin(topic)
	defer c.idle.Put(in)
	return in.fits(b), nil
}

func (in *inspector) fits(b record.Batch) bool {
	r, err := record.Read(b)
	if err != nil {
		return false
	}
	defer r.Close()
	for r.Next() {
		if len(r.Record.Value) == 0 {
			continue
		}
		v, err := in.values.Resolve(r.Record.Value, r.Record.SchemaVersion)
		if err != nil || v.Schema.Check(v.Payload, v.Message) != nil {
			return false
		}
	}
	return true
}

// inspector checks one batch at a time, and remembers the schemas of its last topic.
type inspector struct {
	topic        metadata.TopicName
	values, keys *schema.Resolver
}

func (c *Checker) begin(topic metadata.TopicName) *inspector {
	in, _ := c.idle.Get().(*inspector)
	if in == nil || in.topic != topic {
		in = &inspector{topic, c.schemas.Resolver(schema.OfTopic(topic)), c.schemas.Resolver(schema.OfKeys(topic))}
	}
	now := time.Now()
	in.values.Begin(now)
	in.keys.Begin(now)
	return in
}

func (in *inspector) refresh(ctx context.Context) error {
	if err := in.values.Refresh(ctx); err != nil {
		return err
	}
	return in.keys.Refresh(ctx) // which the same read of etcd serves
}

// inspect does not wait for etcd, for its reader may hold a turn to decompress.
func (in *inspector) inspect(b record.Batch) (*RefusalError, error) {
	_, values := in.values.Subject().Latest()
	_, keys := in.keys.Subject().Latest()
	if !values && !keys || b.Marker != 0 {
		return nil, nil
	}
	refusal := RefusalError{}
	if why := opaque(b); why != nil {
		refusal.add(0, why)
		return new(refusal), nil
	}
	r, err := record.Read(b)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for len(refusal.Faults) < maxFaults && r.Next() {
		var why *flaw
		rec := &r.Record
		if rec.Placeholder != "" {
			why = flawf(unreadable, "it cannot be checked (%s)", rec.Placeholder)
		} else if values && r.FalseNull() {
			why = flawf(mismatch, "its value is marked as null, and has a payload")
		}
		if why == nil && keys && rec.Key != nil {
			why, err = judge(in.keys, "key", rec.Key, rec.SchemaVersion[:0])
		}
		if why == nil && err == nil && values && !tombstone(b.Format, rec) {
			why, err = judge(in.values, "value", rec.Value, rec.SchemaVersion)
		}
		if err != nil {
			return nil, err
		}
		if why != nil {
			refusal.add(int32(rec.Offset-b.Base), why)
		}
	}
	if len(refusal.Faults) == 0 {
		return nil, nil
	}
	return new(refusal), nil
}

// opaque says why a batch's records cannot be read as it arrives.
func opaque(b record.Batch) *flaw {
	var m record.PulsarMessage
	switch {
	case b.Format != record.Pulsar || m.Open(b.Payload) != nil:
		return nil
	case m.Encrypted:
		return flawf(unreadable, "an encrypted message cannot be checked")
	case m.Chunked():
		return flawf(unreadable, "a chunked message cannot be checked; turn chunking off, and raise the largest message size if need be")
	}
	return nil
}

// tombstone is as compaction has it.
func tombstone(format record.Format, r *record.Record) bool {
	return r.Value == nil || format == record.Pulsar && len(r.Value) == 0 && r.Key != nil
}

// judge says what is wrong with a key or a value, or fails with schema.ErrUnsure.
func judge(r *schema.Resolver, part string, data, stamp []byte) (*flaw, error) {
	v, err := r.Resolve(data, stamp)
	var why *flaw
	switch {
	case errors.Is(err, schema.ErrUnsure):
		return nil, err
	case err != nil:
		why = flawf(unknown, "its %s: %v", part, err)
	case v.Naming == schema.Unnamed && (v.Kind == lang.Avro || v.Kind == lang.Protobuf):
		// No reader could tell which version wrote it, and its bytes may fit several.
		why = flawf(unnamed, "its %s names no schema: it needs Confluent's prefix, or a Pulsar producer with a schema", part)
	case !live(r.Subject(), v):
		why = flawf(unknown, "its %s has schema id %d, whose version %d is deleted", part, v.ID, v.Version)
	default:
		if err = v.Schema.Check(v.Payload, v.Message); err == nil {
			return nil, nil
		}
		why = flawf(mismatch, "its %s does not match schema id %d (version %d): %v", part, v.ID, v.Version, err)
		if v.Naming != schema.Unnamed {
			return why, nil // no later change could mend it
		}
	}
	if !r.Sure() {
		return nil, fmt.Errorf("%w: %s", schema.ErrUnsure, why.text)
	}
	return why, nil
}

func live(subject schema.Subject, of schema.Resolved) bool {
	v, _ := subject.Version(of.Version)
	return !v.Deleted || slices.ContainsFunc(subject.Versions, func(v schema.Version) bool { return v.ID == of.ID && !v.Deleted })
}
