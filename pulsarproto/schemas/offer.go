package schemas

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/pulsar"
)

// Offer is a schema that a client has sent.
type Offer struct {
	definition schema.Definition
	parsed     lang.Schema
	properties map[string]string
}

// Parse fails with schema.ErrInvalid if the store could not keep the schema, as it cannot BYTES.
func (t Topic) Parse(ctx context.Context, info pulsar.Info) (o Offer, err error) {
	if err := schema.CheckSubject(t.name.Subject); err != nil {
		return o, fmt.Errorf("%w: the topic's name cannot be a subject's: %w", schema.ErrInvalid, err)
	}
	switch o.definition.Kind, o.definition.Text, err = pulsar.Define(info); {
	case err != nil:
		return o, fmt.Errorf("%w: %w", schema.ErrInvalid, err)
	case o.definition.Kind == "":
		return o, fmt.Errorf("%w: %s is the lack of a schema, and is not stored", schema.ErrInvalid, info.Type)
	}
	o.properties = info.Properties
	o.parsed, err = t.store.Parse(ctx, t.name.Namespace, o.definition)
	return o, err
}

// Find returns the version that is the schema and is not deleted, or NoVersion.
func (t Topic) Find(ctx context.Context, o Offer) int64 {
	if v, found := t.find(ctx, o); found {
		return numberOf(v)
	}
	return NoVersion
}

// find takes two spellings of a schema for one, as Pulsar does, since each client's library writes it out anew.
func (t Topic) find(ctx context.Context, o Offer) (schema.Version, bool) {
	if v, err := t.store.Lookup(ctx, t.name, o.definition, false, false); err == nil {
		return v, true
	}
	wanted := o.parsed.Normalized()
	for _, v := range slices.Backward(t.store.Subject(t.name).Live()) {
		if ctx.Err() != nil {
			break
		}
		if kind, seen, err := t.seen(ctx, v); err == nil && kind == o.definition.Kind && seen != nil && seen.Normalized() == wanted {
			return v, true
		}
	}
	return schema.Version{}, false
}

// seen is a version as a client would send it back. If it came from Kafka's side, and what
// Pulsar's clients are shown of it is not a schema that they could send, it has only a kind.
func (t Topic) seen(ctx context.Context, v schema.Version) (lang.Kind, lang.Schema, error) {
	d, err := t.store.Definition(t.name.Namespace, v.ID)
	if err != nil {
		return "", nil, err
	}
	kind := pulsar.TypeOf(d.Kind).Kind()
	if kind == d.Kind && len(d.References) == 0 {
		parsed, err := t.store.Parsed(ctx, t.name.Namespace, v.ID)
		return kind, parsed, err
	}
	if stored, err := t.view(ctx, v); err == nil {
		if o, err := t.Parse(ctx, stored.Info); err == nil {
			return kind, o.parsed, nil
		}
	}
	return kind, nil, context.Cause(ctx)
}

// Register returns the version that a producer is to stamp on its messages, and adds it if need be.
func (t Topic) Register(ctx context.Context, o Offer) (int64, error) {
	r := schema.Registration{Definition: o.definition, Level: DefaultLevel, Pulsar: true, Properties: o.properties}
	if v, found := t.find(ctx, o); found {
		if d, err := t.store.Definition(t.name.Namespace, v.ID); err == nil {
			r.Definition = d
		}
	}
	v, err := t.store.Register(ctx, t.name, r)
	return numberOf(v), t.reworded(err)
}

// CheckWriter says why the strategy would not let the schema be the next version.
func (t Topic) CheckWriter(ctx context.Context, o Offer) error {
	level := t.level()
	versions := level.Among(t.store.Subject(t.name).Live())
	if same, found := t.find(ctx, o); found {
		versions = slices.DeleteFunc(versions, func(v schema.Version) bool { return v.Number == same.Number })
	}
	return t.reworded(t.store.Check(ctx, t.name, o.definition, level, versions))
}

// CheckReader says why a consumer may not use the schema. By Pulsar's rules it must read the latest
// version or, under a strategy that promises that of all, each. FULL_TRANSITIVE holds it to both directions.
func (t Topic) CheckReader(ctx context.Context, o Offer) error {
	level, versions := t.level(), t.store.Subject(t.name).Live()
	switch level {
	case schema.None:
		return nil
	case schema.Frozen:
		if _, found := t.find(ctx, o); found || len(versions) == 0 {
			return nil
		}
		if ctx.Err() != nil { // so the search was cut short
			return context.Cause(ctx)
		}
		return t.conflict(versions[len(versions)-1].Number, level, "the strategy allows no other schema")
	case schema.BackwardTransitive, schema.FullTransitive:
	default:
		versions = schema.Backward.Among(versions)
	}
	for _, v := range slices.Backward(versions) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		kind, writer, err := t.seen(ctx, v)
		switch {
		case err != nil:
			return err
		case kind != o.definition.Kind:
			return t.typeChanged(v, kind, pulsar.TypeOf(o.definition.Kind))
		case writer == nil || writer.Canonical() == pulsar.AnyJSON:
			continue
		}
		if err := t.checkReads(ctx, o.parsed, writer, v, level); err != nil {
			return err
		}
	}
	return nil
}

func (t Topic) checkReads(ctx context.Context, reader, writer lang.Schema, v schema.Version, level schema.Level) error {
	done, err := t.store.Turn(ctx, t.name.Namespace)
	if err != nil {
		return err
	}
	defer done()
	reasons := explain("the consumer's schema cannot read it: ", reader.Reads(writer))
	if level == schema.FullTransitive {
		reasons = append(reasons, explain("it cannot read the consumer's schema: ", writer.Reads(reader))...)
	}
	if len(reasons) > 0 {
		return t.conflict(v.Number, level, reasons...)
	}
	return nil
}

// CheckType is all that can be checked of a schema that cannot be parsed.
func (t Topic) CheckType(offered pulsar.Type) error {
	v, found := t.store.Subject(t.name).Latest()
	if !found || t.level() == schema.None {
		return nil
	}
	d, err := t.store.Definition(t.name.Namespace, v.ID)
	if err != nil || pulsar.TypeOf(d.Kind) == offered {
		return err
	}
	return t.typeChanged(v, d.Kind, offered)
}

func explain(what string, conflicts []lang.Conflict) (reasons []string) {
	for _, c := range conflicts {
		reasons = append(reasons, what+c.String())
	}
	return reasons
}

func (t Topic) typeChanged(v schema.Version, kind lang.Kind, offered pulsar.Type) error {
	detail := fmt.Sprintf("it is %s, and the client's is %s", pulsar.TypeOf(kind), offered)
	return t.conflict(v.Number, t.level(), lang.Conflict{Rule: "SCHEMA_TYPE_CHANGED", Detail: detail}.String())
}

// conflict is a schema.ErrIncompatible in Pulsar's terms. It is given the subject's number of a version.
func (t Topic) conflict(number int32, level schema.Level, reasons ...string) error {
	return fmt.Errorf("%w: the strategy of topic %s is %s, and against its version %d: %s",
		schema.ErrIncompatible, t.name.Topic(), level, number-1, strings.Join(reasons, "; "))
}

func (t Topic) reworded(err error) error {
	if found, ok := errors.AsType[*schema.Incompatibility](err); ok {
		return t.conflict(found.Version, found.Level, found.Reasons...)
	}
	return err
}
