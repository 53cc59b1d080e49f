package registry

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"sluice/gateway/schema"
)

// listed yields, in order, the subjects that a listing shows, each with its versions.
func (r *request) listed(deleted bool) iter.Seq2[string, []schema.Version] {
	return func(yield func(string, []schema.Version) bool) {
		for _, subject := range r.store.Subjects(r.name.Namespace, deleted) {
			if !strings.HasPrefix(subject, r.prefix) || !r.mayDescribe(subject) {
				continue
			}
			if versions := r.versions(subject, deleted); len(versions) > 0 && !yield(subject, versions) {
				return
			}
		}
	}
}

func (r *request) listSubjects(context.Context) (any, error) {
	var subjects []string
	for subject, versions := range r.listed(r.flag("deleted") || r.flag("deletedOnly")) {
		if _, live := (schema.Subject{Versions: versions}).Latest(); !live || !r.flag("deletedOnly") {
			subjects = append(subjects, subject)
		}
	}
	return page(r, slices.Values(subjects)), nil
}

func (r *request) listVersions(context.Context) (any, error) {
	versions, err := r.ownVersions(r.flag("deleted") || r.flag("deletedOnly") || r.flag("deletedAsNegative"))
	var numbers []int32
	for _, v := range versions {
		switch {
		case v.Deleted && r.flag("deletedAsNegative"):
			numbers = append(numbers, -v.Number)
		case v.Deleted || !r.flag("deletedOnly"):
			numbers = append(numbers, v.Number)
		}
	}
	return page(r, slices.Values(numbers)), err
}

func (r *request) versionDocument(ctx context.Context) (document, error) {
	v, err := r.ownVersion()
	if err != nil {
		return document{}, err
	}
	doc, err := r.document(ctx, v.ID)
	return doc.as(r.name.Subject, v), err
}

func (r *request) getVersion(ctx context.Context) (any, error) { return r.versionDocument(ctx) }

func (r *request) getVersionText(ctx context.Context) (any, error) {
	doc, err := r.versionDocument(ctx)
	return text(doc.Schema), err
}

func (r *request) referencedBy(context.Context) (any, error) {
	v, err := r.ownVersion()
	if err != nil {
		return nil, err
	}
	ids := slices.DeleteFunc(r.store.ReferencedBy(r.name, v.Number, r.flag("deleted")), func(id schema.ID) bool {
		return len(r.uses(id)) == 0
	})
	return page(r, slices.Values(ids)), nil
}

func (r *request) deleteSubject(ctx context.Context) (any, error) {
	r.change("permanent", r.flag("permanent"))
	return r.store.Delete(ctx, r.name, schema.Deletion{Version: schema.Whole, Permanent: r.flag("permanent")})
}

func (r *request) deleteVersion(ctx context.Context) (any, error) {
	r.change("permanent", r.flag("permanent"))
	what := schema.Deletion{Version: r.version, Permanent: r.flag("permanent")}
	if all := r.store.Subject(r.name).Versions; what.Version == schema.Latest && len(r.versions(r.name.Subject, true)) < len(all) {
		// The latest that the caller has seen is not one of Pulsar's types.
		shown, err := r.ownVersions(what.Permanent)
		if err != nil {
			return nil, err
		}
		what.Version = shown[len(shown)-1].Number
	}
	numbers, err := r.store.Delete(ctx, r.name, what)
	switch {
	case errors.Is(err, schema.ErrDeleted):
		return nil, refuse(codeVersionDeleted, "%v", err)
	case errors.Is(err, schema.ErrNotDeleted):
		return nil, refuse(codeVersionNotDeleted, "%v", err)
	case err != nil:
		return nil, err
	}
	return numbers[0], nil
}

func (r *request) listContexts(context.Context) (any, error) {
	contexts := slices.DeleteFunc([]string{"."}, func(c string) bool { return !strings.HasPrefix(c, r.query.Get("contextPrefix")) })
	return page(r, slices.Values(contexts)), nil
}

// listAssociations has none to list, as none can be made.
func (*request) listAssociations(context.Context) (any, error) { return []any{}, nil }
