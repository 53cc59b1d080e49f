package registry

import (
	"context"
	"slices"

	"sluice/gateway/schema"
)

func (*request) listTypes(context.Context) (any, error) { return kinds(), nil }

func (r *request) listSchemas(context.Context) (any, error) {
	for _, name := range []string{"resourceType", "associationType", "lifecycle"} {
		if r.query.Get(name) != "" {
			return nil, lacks("the parameter " + name)
		}
	}
	return page(r, func(yield func(document) bool) {
		for subject, versions := range r.listed(r.flag("deleted")) {
			if r.flag("latestOnly") {
				versions = versions[len(versions)-1:]
			}
			for _, v := range versions {
				// One that has gone since is left out.
				if d, err := r.definition(v.ID); err == nil && !yield(documentOf(d).as(subject, v)) {
					return
				}
			}
		}
	}), nil
}

func (r *request) idDocument(ctx context.Context) (document, error) {
	if err := r.requireID(r.id); err != nil {
		return document{}, err
	}
	return r.document(ctx, r.id)
}

func (r *request) getByID(ctx context.Context) (any, error) {
	doc, err := r.idDocument(ctx)
	if err == nil && r.flag("fetchMaxId") {
		err = r.catchUp(ctx, patience)
		doc.MaxID = r.store.LastID(r.name.Namespace)
	}
	return doc, err
}

func (r *request) getTextByID(ctx context.Context) (any, error) {
	doc, err := r.idDocument(ctx)
	return text(doc.Schema), err
}

// uses lists the versions with an id whose subjects the caller may describe.
func (r *request) uses(id schema.ID) []schema.Use {
	return slices.DeleteFunc(r.store.Uses(r.name.Namespace, id), func(u schema.Use) bool {
		return u.Version.Deleted && !r.flag("deleted") || !r.describes(u)
	})
}

func (r *request) ownUses() ([]schema.Use, error) {
	if err := r.requireID(r.id); err != nil {
		return nil, err
	}
	_, err := r.definition(r.id)
	return r.uses(r.id), err
}

func (r *request) subjectsOfID(context.Context) (any, error) {
	uses, err := r.ownUses()
	subjects := make([]string, len(uses))
	for i, u := range uses {
		subjects[i] = u.Subject
	}
	return page(r, slices.Values(slices.Compact(subjects))), err
}

func (r *request) versionsOfID(context.Context) (any, error) {
	type pair struct {
		Subject string `json:"subject"`
		Version int32  `json:"version"`
	}
	uses, err := r.ownUses()
	pairs := make([]pair, len(uses))
	for i, u := range uses {
		pairs[i] = pair{u.Subject, u.Version.Number}
	}
	return page(r, slices.Values(pairs)), err
}
