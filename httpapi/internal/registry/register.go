package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/gateway/auth"
	"sluice/gateway/schema"
)

// proposal reads the schema in the body.
func (r *request) proposal(ctx context.Context) (s schema.Registration, err error) {
	if s, err = decodeSchema(r.body); err == nil {
		err = r.requireReferences(s.References)
	}
	s.Normalize, r.refers = r.flag("normalize"), len(s.References) > 0
	if err == nil && slices.ContainsFunc(s.References, func(ref schema.Reference) bool { return ref.Version == schema.Latest }) {
		err = r.catchUp(ctx, patience)
	}
	return s, err
}

// find returns the version that has a schema. To one who sees only some of the
// subject's versions, the others are as good as forbidden whether or not they exist.
func (r *request) find(ctx context.Context, s schema.Registration, deleted bool) (v schema.Version, err error) {
	v, err = r.store.Lookup(ctx, r.name, s.Definition, s.Normalize, deleted)
	if err == nil && r.maySee(r.name.Subject, v.Number) {
		return v, nil
	}
	return v, cmp.Or(r.requireOn(auth.Describe, r.name.Subject), err)
}

func (r *request) lookUp(ctx context.Context) (any, error) {
	s, err := r.proposal(ctx)
	if err != nil {
		return nil, err
	}
	v, err := r.find(ctx, s, r.flag("deleted"))
	if err != nil {
		return nil, err
	}
	doc, err := r.document(ctx, v.ID)
	return doc.as(r.name.Subject, v), err
}

// registered leaves the schema out. Python's client would keep it for the id, in place of the format that it needs.
type registered struct {
	ID      schema.ID `json:"id"`
	Version int32     `json:"version"`
}

func (r *request) register(ctx context.Context) (any, error) {
	s, err := r.proposal(ctx)
	if err != nil {
		return nil, err
	}
	v, err := r.find(ctx, s, false)
	if err == nil && cmp.Or(s.ID, v.ID) == v.ID && cmp.Or(s.Version, v.Number) == v.Number {
		return registered{v.ID, v.Number}, nil
	}
	if err := r.requireToAdd(s); err != nil {
		return nil, err
	}
	if errors.Is(err, schema.ErrNoSubject) { // so it has yet to be parsed, and one that is invalid is no change
		err = r.store.Check(ctx, r.name, s.Definition, schema.None, nil)
	}
	if err != nil && !errors.Is(err, schema.ErrNoSchema) {
		return nil, err
	}
	if err := r.catchUp(ctx, patience); err != nil { // so that nothing is in doubt if etcd is down
		return nil, err
	}
	r.change()
	if v, err = r.store.Register(ctx, r.name, s); err != nil {
		return nil, err
	}
	r.change("id", v.ID, "version", v.Number)
	return registered{v.ID, v.Number}, nil
}

func (r *request) requireToAdd(s schema.Registration) error {
	err := r.requireOn(auth.Write, r.name.Subject)
	if err == nil && s.ID != 0 { // ids are the whole namespace's, and the highest would use them up
		err = onNamespace(auth.AlterConfigs)(r)
	}
	return err
}

type verdict struct {
	Compatible bool     `json:"is_compatible"`
	Messages   []string `json:"messages,omitzero"`
}

// check holds a schema against the version in the path, or else against those that a registration would.
func (r *request) check(ctx context.Context) (any, error) {
	s, err := r.proposal(ctx)
	if err != nil {
		return nil, err
	}
	level, versions := cmp.Or(r.store.Applied(r.name).Level, defaultLevel), r.store.Subject(r.name).Live()
	if r.version == 0 {
		versions = level.Among(versions)
	} else if r.version != schema.Latest || len(versions) > 0 {
		v, err := r.pick(versions)
		if err != nil {
			return nil, err
		}
		versions = []schema.Version{v}
	}
	err = r.store.Check(ctx, r.name, s.Definition, level, versions)
	messages := []string{}
	if conflict, ok := errors.AsType[*schema.Incompatibility](err); ok {
		for _, reason := range conflict.Reasons {
			messages = append(messages, fmt.Sprintf("%s, against version %d: %s", level, conflict.Version, reason))
		}
	} else if errors.Is(err, schema.ErrInvalid) && r.flag("verbose") {
		messages = append(messages, err.Error())
	} else if err != nil {
		return nil, err
	}
	if !r.flag("verbose") {
		messages = nil
	}
	return verdict{err == nil, messages}, nil
}
