package convert

import (
	"context"
	"errors"
	"time"

	"sluice/gateway/record"
	"sluice/gateway/schema"
	"sluice/internal/buffers"
	"sluice/internal/id"
)

// refreshTimeout bounds a reader's wait for etcd. It then fails, and reads again later.
const refreshTimeout = 2 * time.Second

// edition is the part of a conversion's key that the prefix policy adds. A subject's
// versions are replaced and never modified, so their address tells one state from another.
type edition struct {
	prefix   bool
	versions *schema.Version
}

// cached returns a conversion under its topic's present policy and schemas. The
// translator that convert is given is nil unless the topic has the prefix policy.
// read is a time by which the batch was in the log.
func (c *Converter) cached(ctx context.Context, k key, read time.Time, convert func(*translator) (*buffers.Buffer, error)) (*buffers.Buffer, error) {
	name, on := c.prefixed(k.log.Topic)
	if !on {
		return c.cache.get(ctx, k, func() (*buffers.Buffer, error) { return convert(nil) })
	}
	t := translator{Resolver: c.cfg.Schemas.Resolver(name)}
	try := func() (*buffers.Buffer, error) {
		if k.edition = (edition{prefix: true}); len(t.Subject().Versions) > 0 {
			k.edition.versions = &t.Subject().Versions[0]
		}
		return c.cache.get(ctx, k, func() (*buffers.Buffer, error) { return convert(&t) })
	}
	t.Begin(read)
	converted, err := try()
	if !errors.Is(err, schema.ErrUnsure) {
		return converted, err
	}
	refreshing, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if err := t.Refresh(refreshing); err != nil {
		return nil, err
	}
	return try()
}

func (c *Converter) prefixed(topic id.Topic) (schema.Name, bool) {
	if c.cfg.Topics == nil {
		return schema.Name{}, false
	}
	if t := c.cfg.Topics(topic); t != nil && t.Policy.Schemas.Prefix {
		return schema.OfTopic(t.Name), true
	}
	return schema.Name{}, false
}

// translator says a record's schema in the way of its reader's protocol. A nil one
// changes nothing. Its only error is schema.ErrUnsure.
type translator struct {
	*schema.Resolver
	scratch [8]byte
}

// prefix is what goes before the value of a Pulsar record, valid until the next call.
func (t *translator) prefix(r *record.Record) ([]byte, error) {
	if t == nil || r.Value == nil || len(r.SchemaVersion) == 0 {
		return nil, nil
	}
	v, err := t.Resolve(r.Value, r.SchemaVersion)
	switch {
	case errors.Is(err, schema.ErrUnsure):
		return nil, err
	case err != nil, !schema.Prefixable(v.Kind):
		return nil, nil //nolint:nilerr // a record of no known schema passes as it is
	case len(r.Value) == 0 && v.Schema.Check(r.Value, nil) != nil: // Pulsar's tombstone
		return nil, nil
	}
	return schema.AppendPrefix(t.scratch[:0], v.ID, v.Kind), nil
}

// strip gives a Kafka record a schema version, valid until the next call, in place of its prefix.
func (t *translator) strip(r *record.Record) error {
	if t == nil || !schema.SeemsPrefixed(r.Value) {
		return nil
	}
	switch v, err := t.Resolve(r.Value, nil); {
	case errors.Is(err, schema.ErrUnsure):
		return err
	case err != nil:
	case v.Naming != schema.ByPrefix:
		if !t.Sure() {
			return schema.ErrUnsure
		}
	case v.Message == nil: // to Pulsar a Protobuf schema is its first message
		r.Value, r.SchemaVersion = v.Payload, schema.AppendStamp(t.scratch[:0], v.Version)
	}
	return nil
}
