package pulsarproto

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang/pulsar"
	"sluice/metadata"
	"sluice/pulsarproto/schemas"
	"sluice/pulsarproto/wire"
)

// refreshRest is how long clients are judged from memory, with no wait, after etcd has failed to answer.
const refreshRest = 5 * time.Second

// infoOf takes for BYTES the types that only tell a client to ask for the topic's.
func infoOf(s *wire.Schema) pulsar.Info {
	if s.Type < 0 || s.Type == wire.AutoConsume {
		return pulsar.Info{}
	}
	return pulsar.Info{Type: pulsar.Type(s.Type), Data: []byte(s.SchemaData), Properties: propertiesOf(s.Properties)}
}

// refreshSchemas learns what was just done through another node. If etcd does not answer, memory decides.
func (s *Server) refreshSchemas(ctx context.Context) {
	if failed := s.refreshFailed.Load(); failed != nil && time.Since(*failed) < refreshRest {
		return
	}
	brief, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if s.gateway.Schemas().Sync(brief) != nil && ctx.Err() == nil {
		s.refreshFailed.Store(new(time.Now()))
	}
}

// upgrading reports whether a gateway has no schemas. Clients ask any gateway what a
// version means, and Go's cannot do without the answer, so until it has gone none is given out.
func (s *Server) upgrading() bool {
	return slices.ContainsFunc(s.gateway.Slots().Gateways(), func(g metadata.Gateway) bool { return !g.Schemas })
}

// judge decides again before it refuses, which clients take as final: the policy may just have changed.
func (s *Server) judge(ctx context.Context, t *catalog.Topic, decide func(schemas.Topic, catalog.Schemas) error) error {
	of := schemas.Of(s.gateway.Schemas(), t.Name)
	err := decide(of, t.Policy.Schemas)
	if err == nil || errorCode(err) != wire.IncompatibleSchema {
		return err
	}
	s.catchUp(ctx)
	if now := s.gateway.Catalog().Get(t.Name); now != nil && now.Policy.Schemas != t.Policy.Schemas {
		return decide(of, now.Policy.Schemas)
	}
	return err
}

// writing is how a producer's schema was let in.
type writing struct {
	version int64
	// unstored is why a schema has no version.
	unstored error
}

// admitWriter registers a producer's schema, for a client that may write to the topic.
func (s *Server) admitWriter(ctx context.Context, t *catalog.Topic, info pulsar.Info) (w writing, _ error) {
	if s.upgrading() {
		return writing{version: schemas.NoVersion}, nil
	}
	err := s.judge(ctx, t, func(of schemas.Topic, policy catalog.Schemas) error {
		if w = (writing{version: schemas.NoVersion}); info.Type == pulsar.None {
			return s.admitUntyped(ctx, of, policy)
		}
		version, err := s.register(ctx, of, policy, info)
		switch {
		case err == nil:
			w.version = version
		case errors.Is(err, schema.ErrInvalid) && !policy.Required && !policy.Fixed:
			// Its own library took it, and nothing keeps out a producer of plain bytes.
			w.unstored, err = err, of.CheckType(info.Type)
		}
		return err
	})
	return w, err
}

func (s *Server) admitUntyped(ctx context.Context, of schemas.Topic, policy catalog.Schemas) error {
	if !policy.Required {
		return nil
	}
	if s.refreshSchemas(ctx); of.Exists() {
		return refuse(wire.IncompatibleSchema, "the producer has no schema, and schemaValidationEnforced is on for this topic, which has one")
	}
	return nil
}

func (s *Server) register(ctx context.Context, of schemas.Topic, policy catalog.Schemas, info pulsar.Info) (int64, error) {
	offer, err := of.Parse(ctx, info)
	if err != nil {
		return 0, err
	}
	if s.refreshSchemas(ctx); policy.Fixed && of.Find(ctx, offer) == schemas.NoVersion {
		return 0, cmp.Or(ctx.Err(), notUploaded())
	}
	return of.Register(ctx, offer)
}

func notUploaded() error {
	return refuse(wire.IncompatibleSchema, "the schema is not a version of the topic's, and isAllowAutoUpdateSchema is off; upload it first")
}

// admitReader checks a consumer's schema against the topic's. If that has none, the consumer may give it one.
func (s *session) admitReader(ctx context.Context, at place, info pulsar.Info) error {
	if info.Type == pulsar.None || s.server.upgrading() {
		return nil
	}
	s.server.refreshSchemas(ctx)
	return s.server.judge(ctx, at.Topic(), func(of schemas.Topic, policy catalog.Schemas) error {
		offer, err := of.Parse(ctx, info)
		switch {
		case errors.Is(err, schema.ErrInvalid):
			return of.CheckType(info.Type)
		case err != nil:
			return err
		case of.Exists():
		case policy.Fixed:
			return notUploaded()
		case s.mayGiveSchema(at):
			// The consumer can do without. If another got in first, it is checked against that.
			brief, cancel := context.WithTimeout(ctx, s.server.timeouts.patience)
			defer cancel()
			_, _ = of.Register(brief, offer)
		}
		return of.CheckReader(ctx, offer)
	})
}

// mayGiveSchema reports whether a consumer's schema is to become the topic's first. That binds
// every producer, so it takes a producer's right, and a topic that nobody uses or has written to.
// A gateway knows only its own partitions, so the first speaks for the topic.
func (s *session) mayGiveSchema(at place) bool {
	_, end := at.Bounds()
	return at.Index() == 0 && end == 0 && at.Idle() && s.may(use{op: auth.Write}, at.Topic().Name)
}
