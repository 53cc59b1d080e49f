package registry

import (
	"context"
	"fmt"
	"slices"

	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
)

// document is a schema as clients read it. By an id it has no subject or version.
type document struct {
	Subject    string             `json:"subject,omitempty"`
	Version    int32              `json:"version,omitempty"`
	ID         schema.ID          `json:"id,omitempty"`
	Type       lang.Kind          `json:"schemaType,omitempty"` // none is Avro
	References []schema.Reference `json:"references,omitempty"`
	Schema     string             `json:"schema"`
	Deleted    bool               `json:"deleted,omitempty"`
	MaxID      schema.ID          `json:"maxId,omitempty"`
}

func documentOf(d schema.Definition) document {
	doc := document{References: d.References, Schema: d.Text}
	if d.Kind != lang.Avro {
		doc.Type = d.Kind
	}
	return doc
}

func (doc document) as(subject string, v schema.Version) document {
	doc.Subject, doc.Version, doc.ID, doc.Deleted = subject, v.Number, v.ID, v.Deleted
	return doc
}

// definition hides a type that only Pulsar has, on which clients fail, unless those were asked for.
func (r *request) definition(id schema.ID) (schema.Definition, error) {
	d, err := r.store.Definition(r.name.Namespace, id)
	if err == nil && !slices.Contains(kinds(), d.Kind) && !r.flag("pulsar") {
		err = fmt.Errorf("%w: id %d is of type %s, which only Pulsar's clients know; pulsar=true shows it", schema.ErrNoSchema, id, d.Kind)
	}
	return d, err
}

// versions returns those of a subject that are shown, in order.
func (r *request) versions(subject string, deleted bool) []schema.Version {
	return slices.DeleteFunc(slices.Clone(r.store.Subject(r.sibling(subject)).Versions), func(v schema.Version) bool {
		_, hidden := r.definition(v.ID)
		return hidden != nil || v.Deleted && !deleted
	})
}

// ownVersions is versions for the subject in the path, which must have some.
func (r *request) ownVersions(deleted bool) ([]schema.Version, error) {
	if versions := r.versions(r.name.Subject, deleted); len(versions) > 0 {
		return versions, nil
	}
	err := fmt.Errorf("%w: %s in namespace %s", schema.ErrNoSubject, r.name.Subject, r.name.Namespace)
	if latest, live := r.store.Subject(r.name).Latest(); live {
		if d, hidden := r.definition(latest.ID); hidden != nil && d.Kind != "" {
			err = fmt.Errorf("%w has only a type that Pulsar's clients know, %s; pulsar=true shows it", err, d.Kind)
		}
	}
	return nil, err
}

// pick returns the version in the path. The latest is a deleted one only if there is no other.
func (r *request) pick(versions []schema.Version) (schema.Version, error) {
	among := schema.Subject{Versions: versions}
	v, found := among.Version(r.version)
	if r.version == schema.Latest && len(versions) > 0 {
		if v, found = among.Latest(); !found {
			v, found = versions[len(versions)-1], true
		}
	}
	if !found {
		return v, fmt.Errorf("%w: %d of subject %s", schema.ErrNoVersion, r.version, r.name.Subject)
	}
	return v, nil
}

func (r *request) ownVersion() (schema.Version, error) {
	versions, err := r.ownVersions(r.flag("deleted"))
	if err != nil {
		return schema.Version{}, err
	}
	return r.pick(versions)
}

// document gives a schema in the format that was asked for. One that is another type's changes nothing.
func (r *request) document(ctx context.Context, id schema.ID) (document, error) {
	d, err := r.definition(id)
	switch format := r.query.Get("format"); {
	case err != nil:
	case format == "serialized" && d.Kind == lang.Protobuf:
		d.Text, err = r.serialized(ctx, id)
	case format == "resolved" && d.Kind == lang.Avro && len(d.References) > 0, format == "ignore_extensions" && d.Kind == lang.Protobuf:
		err = lacks("the format " + format)
	case !slices.Contains([]string{"", "default", "serialized", "resolved", "ignore_extensions"}, format):
		err = lacks(fmt.Sprintf("the format %.40q", format))
	}
	return documentOf(d), err
}

func (r *request) serialized(ctx context.Context, id schema.ID) (string, error) {
	parsed, err := r.store.Parsed(ctx, r.name.Namespace, id)
	if err != nil {
		return "", err
	}
	if s, ok := parsed.(interface{ Serialized() string }); ok {
		return s.Serialized(), nil
	}
	return "", lacks("the format serialized")
}
