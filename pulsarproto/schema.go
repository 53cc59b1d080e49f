package pulsarproto

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/schema"
	"sluice/pulsarproto/schemas"
	"sluice/pulsarproto/wire"
)

// versionBytes is the length of a schema's version, which is big-endian.
const versionBytes = 8

// stampOf is empty for schemas.NoVersion.
func stampOf(version int64) string {
	if version == schemas.NoVersion {
		return ""
	}
	return string(schema.AppendStamp(nil, int32(version+1)))
}

// getOrCreateSchema serves GetOrCreateSchema, by which a producer sends a message of another schema than its own.
func (s *session) getOrCreateSchema(cmd *wire.GetOrCreateSchema) {
	resp := &wire.GetOrCreateSchemaResponse{RequestID: cmd.RequestID}
	s.spawn(lane{}, func(ctx context.Context) error {
		address, err := catalog.ParseAddress(cmd.Topic)
		if err != nil {
			return err
		}
		t, _, err := s.resolve(ctx, address, use{op: auth.Write})
		if err != nil {
			return err
		}
		verdict, err := s.server.admitWriter(ctx, t, infoOf(&cmd.Schema))
		if err != nil {
			return err
		}
		// Java needs a version. Go would stamp even an empty one on its messages,
		// and its consumers would then ask for that schema and not use their own.
		if verdict.version != schemas.NoVersion || !s.client.isGo() {
			resp.SchemaVersion = wire.Some(stampOf(verdict.version))
		}
		s.out.put(resp)
		return nil
	}, func(err error) {
		resp.ErrorCode.Value, resp.ErrorMessage = s.explain(cmd.Type(), err)
		resp.ErrorCode.Set = true
		s.out.put(resp)
	})
}

// getSchema serves GetSchema. A schema may be uploaded before its topic is made.
func (s *session) getSchema(cmd *wire.GetSchema) {
	resp := &wire.GetSchemaResponse{RequestID: cmd.RequestID}
	s.spawn(lane{}, func(ctx context.Context) error {
		address, err := catalog.ParseAddress(cmd.Topic)
		if err != nil {
			return err
		}
		name := address.Name
		if t, _, err := s.resolve(ctx, address, use{op: auth.Describe}); err == nil {
			name = t.Name
		} else if !errors.Is(err, catalog.ErrNotFound) {
			return err
		}
		stored, err := s.server.findSchema(ctx, schemas.Of(s.server.gateway.Schemas(), name), cmd.SchemaVersion)
		if err != nil {
			return err
		}
		found := wire.Schema{Name: name.Namespace.String() + "/" + name.Name, SchemaData: string(stored.Data), Type: int32(stored.Type)}
		for _, key := range slices.Sorted(maps.Keys(stored.Properties)) {
			found.Properties = append(found.Properties, wire.KeyValue{Key: key, Value: stored.Properties[key]})
		}
		resp.Schema, resp.SchemaVersion = wire.Some(found), wire.Some(stampOf(stored.Version))
		s.out.put(resp)
		return nil
	}, func(err error) {
		if resp.ErrorCode.Set = true; errors.Is(err, schema.ErrNoSchema) { // an answer, so it is not counted as an error
			resp.ErrorCode.Value, resp.ErrorMessage = wire.TopicNotFound, err.Error()
		} else {
			resp.ErrorCode.Value, resp.ErrorMessage = s.explain(cmd.Type(), err)
		}
		s.out.put(resp)
	})
}

func (s *Server) findSchema(ctx context.Context, of schemas.Topic, stamp wire.Optional[string]) (schemas.Stored, error) {
	switch {
	case !stamp.Set:
		s.refreshSchemas(ctx)
		return of.Latest(ctx)
	case stamp.Value == "": // Java stamps that if it is given no version, and Go asks for it
		s.refreshSchemas(ctx)
		return of.Earliest(ctx)
	case len(stamp.Value) < versionBytes: // before Pulsar 2.4 it was padded to more
		return schemas.Stored{}, refuse(wire.IncompatibleSchema, "a schema's version has %d bytes, not %d", versionBytes, len(stamp.Value))
	}
	number := int64(binary.BigEndian.Uint64([]byte(stamp.Value)))
	if stored, err := of.Version(ctx, number); !errors.Is(err, schema.ErrNoSchema) {
		return stored, err
	}
	// Clients remember that a version is missing, so that is not said on stale news.
	if err := s.gateway.Schemas().Sync(ctx); err != nil {
		return schemas.Stored{}, err
	}
	return of.Version(ctx, number)
}
