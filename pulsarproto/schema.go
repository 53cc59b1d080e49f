package pulsarproto

import (
	"context"
	"errors"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/pulsarproto/wire"
)

// Sluice has no schemas. One gets no version, as on a topic that has none, so that
// typed clients work with their payloads passed through.

// getOrCreateSchema serves GetOrCreateSchema.
func (s *session) getOrCreateSchema(cmd *wire.GetOrCreateSchema) {
	s.forSchema(cmd.Topic, auth.Write, func(err error) {
		resp := &wire.GetOrCreateSchemaResponse{RequestID: cmd.RequestID}
		if resp.ErrorCode.Set = err != nil; err != nil {
			resp.ErrorCode.Value, resp.ErrorMessage = s.explain(cmd.Type(), err)
		}
		// Java needs a version. Go would stamp even an empty one on its messages,
		// and its consumers would then ask for that schema and not use their own.
		resp.SchemaVersion.Set = err == nil && !s.client.isGo()
		s.out.put(resp)
	})
}

// getSchema serves GetSchema.
func (s *session) getSchema(cmd *wire.GetSchema) {
	s.forSchema(cmd.Topic, auth.Describe, func(err error) {
		resp := &wire.GetSchemaResponse{
			RequestID: cmd.RequestID, ErrorCode: wire.Some(wire.TopicNotFound), // Pulsar's code for a topic with no schema
			ErrorMessage: "the topic has no schema: Sluice stores none",
		}
		if err != nil {
			resp.ErrorCode.Value, resp.ErrorMessage = s.explain(cmd.Type(), err)
		}
		s.out.put(resp)
	})
}

// forSchema calls answer with the refusal, if the client may not do op to a topic.
func (s *session) forSchema(topic string, op auth.Operation, answer func(error)) {
	if !s.server.auth.Enforced() {
		answer(nil)
		return
	}
	s.spawn(lane{}, func(ctx context.Context) error {
		address, err := catalog.ParseAddress(topic)
		if err != nil {
			return err
		}
		if _, _, err := s.resolve(ctx, address, use{op: op}); err != nil && !errors.Is(err, catalog.ErrNotFound) {
			return err
		}
		answer(nil)
		return nil
	}, answer)
}
