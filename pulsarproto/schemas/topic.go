// Package schemas is a topic's subject as Pulsar sees it, for the binary protocol and for the REST API.
//
// Pulsar's version n is the subject's version n+1, and its strategy is the subject's level.
//
// Invariants:
//  1. A version that a producer is given has been stamped in the store, and so never comes to mean another schema.
//  2. Only Register and Delete wait for etcd, and Register not for a version that Pulsar's side has used before.
package schemas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"sluice/gateway/schema"
	"sluice/gateway/schema/lang/pulsar"
	"sluice/metadata"
)

const (
	// NoVersion is Pulsar's number for none.
	NoVersion = -1
	// DefaultLevel applies if neither the topic nor its namespace has one.
	DefaultLevel = schema.Full
)

// Topic is the schema of a topic, which need not exist.
type Topic struct {
	store *schema.Store
	name  schema.Name
}

// Of is given a topic's own name, and not a partition's.
func Of(store *schema.Store, topic metadata.TopicName) Topic {
	return Topic{store, schema.OfTopic(topic)}
}

// Stored is one version.
type Stored struct {
	pulsar.Info
	Version   int64
	CreatedMs int64
}

func numberOf(v schema.Version) int64 { return int64(v.Number) - 1 }

func (t Topic) level() schema.Level { return cmp.Or(t.store.Applied(t.name).Level, DefaultLevel) }

// Strategy is the one in force.
func (t Topic) Strategy() string { return StrategyOf(t.level()) }

// StrategyOf is Pulsar's name for a level.
func StrategyOf(level schema.Level) string {
	if level == schema.None {
		return "ALWAYS_COMPATIBLE"
	}
	return string(level)
}

// Exists reports whether the topic has a schema.
func (t Topic) Exists() bool {
	_, found := t.store.Subject(t.name).Latest()
	return found
}

// Numbers lists the versions that are not deleted, in order.
func (t Topic) Numbers() (numbers []int64) {
	for _, v := range t.store.Subject(t.name).Live() {
		numbers = append(numbers, numberOf(v))
	}
	return numbers
}

// Latest fails with schema.ErrNoSchema if the topic has none.
func (t Topic) Latest(ctx context.Context) (Stored, error) {
	v, found := t.store.Subject(t.name).Latest()
	if !found {
		return Stored{}, t.noSchema()
	}
	return t.view(ctx, v)
}

// Earliest is the best guess at what wrote a message from before the topic had a schema.
func (t Topic) Earliest(ctx context.Context) (Stored, error) {
	live := t.store.Subject(t.name).Live()
	if len(live) == 0 {
		return Stored{}, t.noSchema()
	}
	return t.view(ctx, live[0])
}

// Version finds a deleted one too, since messages still carry it. But a topic
// whose schema was deleted through Pulsar has no version at all until it has a new one.
func (t Topic) Version(ctx context.Context, number int64) (Stored, error) {
	subject := t.store.Subject(t.name)
	if _, live := subject.Latest(); !live && subject.Withdrawn {
		return Stored{}, t.noSchema()
	}
	if number >= 0 && number < math.MaxInt32 {
		if v, found := subject.Version(int32(number) + 1); found {
			return t.view(ctx, v)
		}
	}
	return Stored{}, fmt.Errorf("%w: topic %s has no version %d", schema.ErrNoSchema, t.name.Topic(), number)
}

func (t Topic) noSchema() error {
	return fmt.Errorf("%w: topic %s has none", schema.ErrNoSchema, t.name.Topic())
}

func (t Topic) view(ctx context.Context, v schema.Version) (Stored, error) {
	d, err := t.store.Definition(t.name.Namespace, v.ID)
	if err != nil {
		return Stored{}, err
	}
	parsed, err := t.store.Parsed(ctx, t.name.Namespace, v.ID)
	if err != nil {
		return Stored{}, err
	}
	info, err := pulsar.View(d.Kind, parsed, v.Properties)
	if err != nil {
		return Stored{}, fmt.Errorf("%w: version %d of topic %s has no form that Pulsar knows: %w", schema.ErrNoSchema, numberOf(v), t.name.Topic(), err)
	}
	return Stored{Info: info, Version: numberOf(v), CreatedMs: v.CreatedMs}, nil
}

// Delete deletes every version, and returns the last, or NoVersion. With force they are gone for good. The strategy stays.
func (t Topic) Delete(ctx context.Context, force bool) (last int64, _ error) {
	what := schema.Deletion{Version: schema.Whole, KeepConfig: true, Withdraw: true}
	numbers, err := t.store.Delete(ctx, t.name, what)
	if force && (err == nil || errors.Is(err, schema.ErrDeleted)) {
		what.Permanent = true
		numbers, err = t.store.Delete(ctx, t.name, what)
	}
	switch {
	case errors.Is(err, schema.ErrNoSubject), errors.Is(err, schema.ErrDeleted):
		return NoVersion, nil
	case err != nil:
		return NoVersion, err
	}
	return int64(numbers[len(numbers)-1]) - 1, nil
}
