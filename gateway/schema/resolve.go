package schema

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"sluice/gateway/schema/lang"
)

// Why a Resolver gives no schema. The first two are final.
var (
	// ErrSchemaless says that the subject has no schema, so the record is only bytes.
	ErrSchemaless = errors.New("the topic has no schema")
	// ErrUnknown says that the record names an id or a version that its subject does not have.
	ErrUnknown = errors.New("unknown schema")
	// ErrUnsure says nothing of the record. Refresh and ask again, and if it lasts, try later.
	ErrUnsure = errors.New("this gateway cannot yet tell the record's schema")
)

const (
	// missInterval is the least time between the reads of etcd that records cause.
	missInterval = 5 * time.Millisecond
	// turnPatience is short, because the caller may hold a turn to decompress.
	turnPatience = time.Second
	// maxRemembered bounds the answers that a Resolver keeps.
	maxRemembered = 256
)

// Naming is how a record says which schema it has.
type Naming uint8

const (
	// Unnamed records are assumed to have the subject's latest version, as Pulsar's consumers assume.
	Unnamed Naming = iota
	// ByStamp is the version in a Pulsar message's metadata. Its value is then never taken to have a prefix.
	ByStamp
	// ByPrefix is Confluent's prefix, whichever protocol wrote it.
	ByPrefix
)

// Resolved is what a record's value or key is. Payload may not match it.
type Resolved struct {
	Naming Naming
	ID     ID
	// Version is the subject's, which may be a deleted one.
	Version int32
	Kind    lang.Kind
	Schema  lang.Schema
	// Message is a Protobuf prefix's indexes, and nil for the first message. It is valid until the next Resolve.
	Message []int
	// Payload shares the record's bytes, less any prefix.
	Payload []byte
}

// Resolver tells the schemas of one subject's records, for one goroutine. It takes
// no lock and allocates nothing for a schema that it has met, and only Refresh waits for etcd.
type Resolver struct {
	store   *Store
	name    Name
	subject Subject
	latest  Version // the zero value if none is live
	written time.Time
	sure    bool
	// asked is when the last fetch from the namespace's Source began, and doubted says that a record awaits the next.
	asked   time.Time
	doubted bool

	answers map[tag]*answer
	lastTag tag
	last    *answer
	indexes []int
}

// tag is what a record says: an id or a version's number.
type tag struct {
	naming Naming
	number int64
}

type answer struct {
	Resolved
	err error
}

// Resolver returns one for OfTopic or OfKeys. Call Begin before Resolve.
func (s *Store) Resolver(name Name) *Resolver { return &Resolver{store: s, name: name} }

// Begin readies r for records that were all written before a time, which is
// time.Now() for those that have just been read. Call it again for the next read.
func (r *Resolver) Begin(written time.Time) {
	// In this order: the subject is then at least as new as the sync.
	r.written, r.sure = written, r.store.misses.syncedSince(written)
	was := r.subject.Versions
	r.subject, r.last = r.store.Subject(r.name), nil
	r.latest, _ = r.subject.Latest()
	same := len(was) > 0 && len(was) == len(r.subject.Versions) && &was[0] == &r.subject.Versions[0]
	for t, a := range r.answers {
		if !same || a.err != nil {
			delete(r.answers, t)
		}
	}
}

// Sure reports whether r has seen every schema that was there when the records were written.
// An answer that rests on absence, such as Unnamed, is final only then.
func (r *Resolver) Sure() bool { return r.sure }

// Refresh makes r Sure, or fails with ErrUnsure. It may wait for etcd, and for the Source if
// a record has named an id that only that can tell, so close any record.Reader first.
func (r *Resolver) Refresh(ctx context.Context) error {
	if err := r.store.misses.sync(ctx, r.written, r.store.Sync); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsure, err)
	}
	if r.doubted {
		r.doubted = false
		if began := time.Now(); r.store.Fetch(ctx, r.name, 0) {
			r.asked = began
		}
	}
	r.Begin(r.written)
	r.sure = true
	return nil
}

// RefreshAhead is Refresh for a caller that cannot go back to a record, and so asks the Source before it meets any.
func (r *Resolver) RefreshAhead(ctx context.Context) error {
	r.doubted = true
	return r.Refresh(ctx)
}

// Forget lets go of the schemas that r has met.
func (r *Resolver) Forget() { r.answers, r.last = nil, nil }

// Subject is the subject as r sees it.
func (r *Resolver) Subject() Subject { return r.subject }

// Resolve tells what data is: a record's Value with its SchemaVersion, or its Key with
// nil. A null has no schema, and is the caller's to pass over.
//
// An empty stamp that is not nil is a Pulsar message's that names no version. What looks
// like a prefix in it is one, unless it fits the latest version only as a bare payload.
func (r *Resolver) Resolve(data, stamp []byte) (Resolved, error) {
	prefix := prefixID(data)
	switch {
	case len(stamp) == pulsarVersionBytes:
		return r.resolve(tag{ByStamp, int64(binary.BigEndian.Uint64(stamp))}, data)
	case len(stamp) > 0:
		return r.resolve(tag{ByStamp, -1}, data)
	case prefix == 0:
		return r.resolve(tag{}, data)
	}
	found, err := r.resolve(tag{ByPrefix, int64(prefix)}, data)
	if stamp == nil || errors.Is(err, ErrUnsure) || err == nil && found.matches() {
		return found, err
	}
	// Go's client names no version outside a batch, and a bare payload may begin as a prefix does.
	if bare, err := r.resolve(tag{}, data); err == nil && bare.matches() {
		return bare, nil
	}
	return found, err
}

func (v *Resolved) matches() bool { return v.Schema.Check(v.Payload, v.Message) == nil }

func (r *Resolver) resolve(t tag, data []byte) (Resolved, error) {
	a := r.answer(t)
	if a.err != nil {
		return Resolved{}, a.err
	}
	found := a.Resolved
	if found.Payload = data; found.Naming != ByPrefix {
		return found, nil
	}
	if found.Payload = data[prefixBytes:]; found.Kind == lang.Protobuf {
		var ok bool
		if r.indexes, found.Payload, ok = cutIndexes(r.indexes[:0], found.Payload); !ok {
			return Resolved{}, fmt.Errorf("%w: the prefix has id %d, and malformed indexes of a Protobuf message", ErrUnknown, found.ID)
		}
		if len(r.indexes) > 0 {
			found.Message = r.indexes
		}
	}
	return found, nil
}

func (r *Resolver) answer(t tag) *answer {
	if r.last != nil && t == r.lastTag {
		return r.last
	}
	a := r.answers[t]
	if a == nil {
		if r.answers == nil || len(r.answers) == maxRemembered {
			r.answers = map[tag]*answer{}
		}
		a = new(answer)
		a.Resolved, a.err = r.lookUp(t)
		r.answers[t] = a
	}
	r.lastTag, r.last = t, a
	return a
}

func (r *Resolver) lookUp(t tag) (Resolved, error) {
	switch {
	case t.naming == Unnamed && r.latest.ID == 0:
		return Resolved{}, ErrSchemaless
	case t.naming == Unnamed:
		return r.load(Unnamed, r.latest)
	case len(r.subject.Versions) == 0:
		return Resolved{}, r.miss(t, ErrSchemaless)
	case t.naming == ByStamp:
		if v, found := r.subject.Version(int32(t.number + 1)); found && t.number >= 0 && t.number < math.MaxInt32 {
			return r.load(ByStamp, v)
		}
		return Resolved{}, r.miss(t, fmt.Errorf("%w: the topic has no Pulsar schema version %d", ErrUnknown, t.number))
	}
	if v, own := r.subject.VersionOf(ID(t.number)); own {
		if named, err := r.store.Definition(r.name.Namespace, v.ID); err != nil || Prefixable(named.Kind) {
			return r.load(ByPrefix, v)
		}
	}
	// No serializer gives Pulsar's own kinds a prefix, and a small INT64 looks as if it had one.
	if latest, err := r.store.Definition(r.name.Namespace, r.latest.ID); err == nil && !Prefixable(latest.Kind) {
		return r.load(Unnamed, r.latest)
	}
	// Another subject's schema is not for all who may read this topic.
	return Resolved{}, r.miss(t, fmt.Errorf("%w: the prefix with id %d names no version of the topic's subject, %s", ErrUnknown, t.number, r.name.Subject))
}

func (r *Resolver) miss(t tag, final error) error {
	// A Source issues an id, and a producer uses it, before it is copied here.
	if from := r.store.Source(r.name.Namespace); t.naming == ByPrefix && from != (Source{}) && r.asked.Before(r.written) {
		r.doubted = true
		return fmt.Errorf("%w: the registry that the namespace follows has not said whether subject %s has id %d", ErrUnsure, r.name.Subject, t.number)
	}
	if !r.sure {
		return ErrUnsure
	}
	return final
}

// load fails if the version has just been deleted, is of a kind from a later build, or gets no turn to be parsed.
func (r *Resolver) load(naming Naming, v Version) (Resolved, error) {
	found := Resolved{Naming: naming, ID: v.ID, Version: v.Number}
	d, err := r.store.Definition(r.name.Namespace, v.ID)
	if found.Kind = d.Kind; err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), turnPatience)
		defer cancel()
		found.Schema, err = r.store.Parsed(ctx, r.name.Namespace, v.ID)
	}
	if err != nil {
		return Resolved{}, fmt.Errorf("%w: reading schema %d: %v", ErrUnsure, v.ID, err) //nolint:errorlint // the cause is not the record's fault
	}
	return found, nil
}

// misses paces the syncs that records with unknown schemas cause, and shares each among all that it can serve.
type misses struct {
	mu     sync.Mutex
	slot   time.Time // when the last sync was, or is, due to begin
	synced time.Time // when the last one that succeeded began
}

func (m *misses) syncedSince(t time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.synced.After(t)
}

func (m *misses) sync(ctx context.Context, since time.Time, sync func(context.Context) error) error {
	if m.syncedSince(since) {
		return nil
	}
	m.mu.Lock()
	if now := time.Now(); !m.slot.After(now) {
		m.slot = now.Add(max(missInterval-now.Sub(m.slot), 0))
	}
	wait := time.Until(m.slot)
	m.mu.Unlock()
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	began := time.Now()
	if err := sync(ctx); err != nil { // those who wake together share a read
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if began.After(m.synced) {
		m.synced = began
	}
	return nil
}
