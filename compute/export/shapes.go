package export

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/compute/export/internal/columns"
	"sluice/gateway/record"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
)

// maxShapeBytes bounds what a round keeps of schemas.
const maxShapeBytes = 128 << 20

// shapes tells the Shapes of a round's records.
type shapes struct {
	store  *schema.Store
	name   schema.Name
	forget func() // has the writers let go of theirs

	resolver *schema.Resolver
	known    map[shapeKey]shapeOrNot
	bytes    int
}

type shapeKey struct {
	id      schema.ID
	message string
}

type shapeOrNot struct {
	shape *columns.Shape
	err   error
}

// newShapes is for records that were all written before the call.
func newShapes(ctx context.Context, store *schema.Store, name schema.Name, forget func()) (*shapes, error) {
	s := &shapes{store: store, name: name, forget: forget, resolver: store.Resolver(name)}
	s.resolver.Begin(time.Now())
	s.reset()
	return s, s.resolver.RefreshAhead(ctx)
}

// reset empties the resolver too, which keeps schemas of its own.
func (s *shapes) reset() {
	s.known, s.bytes = map[shapeKey]shapeOrNot{}, 0
	s.resolver.Forget()
	s.forget()
}

// of returns a record's Shape, and its value without any prefix.
func (s *shapes) of(r *record.Record) (*columns.Shape, []byte, error) {
	if r.Value == nil || r.Placeholder != "" {
		return nil, nil, nil
	}
	found, err := s.resolver.Resolve(r.Value, r.SchemaVersion)
	if err != nil {
		if errors.Is(err, schema.ErrSchemaless) {
			return nil, r.Value, nil
		}
		return nil, nil, err
	}
	key := shapeKey{id: found.ID}
	if found.Message != nil {
		key.message = fmt.Sprint(found.Message)
	}
	made, known := s.known[key]
	if !known {
		made.shape, made.err = columns.ShapeOf(found.Kind, found.Schema, found.Message)
		bytes := len(key.message) + made.shape.Bytes() + lang.Weight(found.Schema, s.store.SourceBytes(s.name.Namespace, found.ID))
		if s.bytes+bytes > maxShapeBytes {
			s.reset()
		}
		s.known[key], s.bytes = made, s.bytes+bytes
	}
	return made.shape, found.Payload, made.err
}
