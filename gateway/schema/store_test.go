package schema

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

func TestADefinitionHasOneIDInANamespace(t *testing.T) {
	r := newRig(t)
	a, b := subjectNamed("a"), subjectNamed("b/with/slashes")
	r.same(r.put(a, withFields("x")), "1/1")
	r.same(r.put(a, withFields("x", "y?")), "2/2")
	r.same(r.put(b, withFields("x", "y?")), "1/2")
	r.same(r.put(a, avroText(strings.ReplaceAll(withFields("x").Text, ",", " ,\n"))), "1/1")

	other := Name{metadata.Namespace{Tenant: "public", Name: "other"}, "a"}
	r.refuses(other, withFields("z"), metadata.ErrNoNamespace)
	r.is(r.cfg.Catalog.CreateNamespace(t.Context(), metadata.NamespaceRecord{Name: other.Namespace}), nil)
	r.same(r.put(other, withFields("z")), "1/1")

	later := r.another()
	r.same(later.Subjects(a.Namespace, false), "[a b/with/slashes]")
	r.same(len(later.Uses(a.Namespace, 2)), "2")
	v, err := later.Lookup(t.Context(), b, withFields("x", "y?").Definition, false, false)
	r.is(err, nil)
	r.same(v.ID, "2")
	_, err = later.Lookup(t.Context(), b, withFields("x").Definition, false, false)
	r.is(err, ErrNoSchema)

	r.is(r.cfg.Catalog.DeleteNamespace(t.Context(), other.Namespace), nil)
	r.is(r.Sync(t.Context()), nil)
	r.same(r.Subjects(other.Namespace, true), "[]")
	r.same(len(r.spaces), "1")
}

func TestEachLevelChecksItsVersionsInItsDirections(t *testing.T) {
	r := newRig(t)
	// Each is judged after {a} and {a?, b?}.
	candidates := []Registration{
		withFields("a?", "c?"), // it reads both, and both read it
		withFields("c?"),       // the first cannot read it
		withFields("a", "c"),   // it can read neither
		avroText(`{"type":"record","name":"R","fields":[{"name":"a","type":"long"}]}`), // neither can read it
		withFields("a", "b"), // it cannot read the first
	}
	for level, want := range map[Level]string{
		None: "+++++", Frozen: "-----", Backward: "++-++", BackwardTransitive: "++-+-",
		Forward: "+++-+", ForwardTransitive: "+-+-+", Full: "++--+", FullTransitive: "+----",
	} {
		got := ""
		for i, candidate := range candidates {
			name := subjectNamed(fmt.Sprint(level, i))
			r.put(name, withFields("a"))
			r.put(name, withFields("a?", "b?"))
			r.configure(name, Config{Level: level})
			if _, err := r.Register(t.Context(), name, candidate); err == nil {
				got += "+"
			} else {
				r.is(err, ErrIncompatible)
				got += "-"
			}
		}
		if got != want {
			t.Errorf("%s gives %s, want %s", level, got, want)
		}
	}
}

func TestALevelComesFromTheSubjectTheNamespaceOrTheFace(t *testing.T) {
	r := newRig(t)
	name, fewer := subjectNamed("s"), withFields("a")
	r.put(name, withFields("a", "price"))
	fewer.Level = Full
	if why := r.refuses(name, fewer, ErrIncompatible); !strings.Contains(why, "price") || !strings.Contains(why, "FULL") {
		t.Errorf("the refusal names no field or level: %s", why)
	}
	r.configure(subjectNamed(""), Config{Level: Backward})
	r.configure(name, Config{Level: Forward})
	r.refuses(name, fewer, ErrIncompatible)
	r.configure(name, Config{})
	r.same(r.put(name, fewer), "2/2")
	r.is(r.Configure(t.Context(), name, func(c *Config) error { c.Level = "SIDEWAYS"; return nil }), ErrInvalidConfig)
}

func TestGatewaysCheckEachVersionAgainstTheOneBefore(t *testing.T) {
	r := newRig(t)
	gateways := []rig{r, r.another(), r.another()}
	name := subjectNamed("s")
	r.put(name, withFields())
	var wg sync.WaitGroup
	for i := range 12 {
		wg.Go(func() {
			g := gateways[i%3]
			// Each may follow the first version, and none may follow another.
			rival := avroText(fmt.Sprintf(`{"type":"record","name":"R","fields":[{"name":"f","type":["null",{"type":"fixed","name":"F","size":%d}],"default":null}]}`, i+1))
			if _, err := g.Register(t.Context(), name, rival); err != nil && !errors.Is(err, ErrIncompatible) {
				t.Error(err)
			}
			if _, err := g.Register(t.Context(), subjectNamed(fmt.Sprint("own", i)), withFields(fmt.Sprint("f", i))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	r.is(r.Sync(t.Context()), nil)
	r.same(len(r.Subject(name).Versions), "2")
	for id := range ID(14) {
		r.same(len(r.Uses(name.Namespace, id+1)), "1")
	}
}

func TestWhatIsThereIsRegisteredWithoutEtcd(t *testing.T) {
	r := newRig(t)
	name := subjectNamed("s")
	r.put(name, withFields("a").asPulsar())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Register(ended, name, withFields("a").asPulsar())
	r.is(err, nil)
	_, err = r.Register(ended, name, withFields("b?"))
	r.is(err, context.Canceled)
}

func TestNormalizingMakesOneVersionOfTwoOrders(t *testing.T) {
	r := newRig(t)
	name := subjectNamed("s")
	r.configure(name, Config{Normalize: new(true)})
	r.same(r.put(name, avroText(`{"type":"string","p":1,"q":2}`)), "1/1")
	r.same(r.put(name, avroText(`{"type":"string","q":2,"p":1}`)), "1/1")
}

func TestDeletionIsSoftAndThenPermanent(t *testing.T) {
	r := newRig(t)
	name, ns := subjectNamed("s"), catalog.Default()
	r.drop(name, Deletion{}, ErrNoSubject)
	r.put(name, withFields("a"))
	r.put(name, withFields("a", "b?"))
	r.put(subjectNamed("sharer"), withFields("a"))
	r.drop(name, Deletion{Version: 3}, ErrNoVersion)
	r.drop(name, Deletion{Version: 2, Permanent: true}, ErrNotDeleted)
	r.same(r.drop(name, Deletion{Version: Latest}, nil), "[2]")
	r.drop(name, Deletion{Version: 2}, ErrDeleted)
	_, err := r.Parsed(t.Context(), ns, 2)
	r.is(err, nil)
	r.same(r.put(name, withFields("a", "b?")), "3/2")

	r.same(r.drop(name, Deletion{}, nil), "[1 3]")
	r.same(fmt.Sprint(r.Subjects(ns, false), r.Subjects(ns, true)), "[sharer] [s sharer]")
	r.drop(name, Deletion{Permanent: true}, nil)
	_, err = r.Parsed(t.Context(), ns, 2)
	r.is(err, ErrNoSchema)
	_, err = r.Parsed(t.Context(), ns, 1)
	r.is(err, nil)
	r.same(r.put(name, withFields("a", "b?")), "1/3")
}

func TestDefinitionsThatOneDeletionCannotRemoveGoWithTheNext(t *testing.T) {
	r := newRig(t)
	name := subjectNamed("s")
	r.configure(name, Config{Level: None})
	for i := range maxRemovals + 5 {
		r.put(name, withFields(fmt.Sprint("f", i)))
	}
	r.purge(name)
	for id := range ID(maxRemovals + 5) {
		_, err := r.Definition(name.Namespace, id+1)
		r.is(err, ErrNoSchema)
	}
	r.configure(subjectNamed(""), Config{})
	r.same(r.shelf.Len(), "1") // the head
}

func TestAVersionOnPulsarsMessagesIsNotIssuedAgainWhileTheTopicLives(t *testing.T) {
	r := newRig(t)
	topic := metadata.TopicName{Namespace: catalog.Default(), Name: "orders"}
	name := OfTopic(topic)
	_, err := r.cfg.Catalog.Create(t.Context(), topic, 1, metadata.Policies{})
	r.is(err, nil)
	r.put(name, withFields("a"))
	r.same(r.put(name, withFields("a").asPulsar()), "1/1")
	r.drop(name, Deletion{}, nil)
	r.same(r.put(name, withFields("a")), "2/1")
	r.same(len(r.Subject(name).Versions), "2")
	r.purge(name)
	r.same(r.put(name, withFields("b").asPulsar()), "3/2")

	r.is(r.Forget(t.Context(), topic), nil)
	r.same(r.Subjects(topic.Namespace, true), "[orders-value]")
	_, err = r.cfg.Catalog.Delete(t.Context(), topic)
	r.is(err, nil)
	r.is(r.Forget(t.Context(), topic), nil)
	r.same(r.put(name, withFields("c").asPulsar()), "1/3")

	r.put(name, withFields("c", "d?")) // by Kafka's side, whose subjects outlive topics
	r.is(r.Forget(t.Context(), topic), nil)
	r.same(len(r.Subject(name).Versions), "2")
}

func TestATopicThatIsMadeAgainUnseenKeepsItsSchema(t *testing.T) {
	r := newRig(t)
	topic := metadata.TopicName{Namespace: catalog.Default(), Name: "orders"}
	r.put(OfTopic(topic), withFields("a").asPulsar())
	lagging := r.another()
	lagging.cfg.Catalog.Close()
	_, err := r.cfg.Catalog.Create(t.Context(), topic, 1, metadata.Policies{})
	r.is(err, nil)
	if err := lagging.Forget(t.Context(), topic); err == nil {
		t.Error("a gateway that cannot see the topics said that it had forgotten one")
	}
	r.is(r.Sync(t.Context()), nil)
	r.same(r.Subjects(topic.Namespace, false), "[orders-value]")
}

func TestWhatIsReferredToStays(t *testing.T) {
	r := newRig(t)
	inner, middle, outer := subjectNamed("inner"), subjectNamed("middle"), subjectNamed("outer")
	holder := func(name, of string, ref Reference) Registration {
		return avroText(fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"f","type":%q}]}`, name, of), ref)
	}
	r.refuses(middle, holder("M", "R", Reference{"R", "inner", 1}), ErrInvalid)
	r.put(inner, withFields("a"))
	r.put(middle, holder("M", "R", Reference{"R", "inner", -1}))
	r.same(r.put(outer, holder("O", "M", Reference{"M", "middle", 1})), "1/3")
	parsed, err := r.another().Parsed(t.Context(), outer.Namespace, 3)
	r.is(err, nil)
	r.is(parsed.Check([]byte{2}, nil), nil)

	r.same(r.ReferencedBy(inner, 1, false), "[2]")
	r.drop(inner, Deletion{}, ErrReferenced)
	r.drop(outer, Deletion{}, nil)
	r.drop(middle, Deletion{}, nil)
	r.refuses(subjectNamed("late"), holder("L", "M", Reference{"M", "middle", 1}), ErrInvalid)
	r.drop(middle, Deletion{Permanent: true}, ErrReferenced)
	r.drop(outer, Deletion{Permanent: true}, nil)
	r.drop(middle, Deletion{Permanent: true}, nil)

	// The same text and reference now mean another schema.
	r.purge(inner)
	r.put(inner, withFields("a", "b"))
	r.put(middle, holder("M", "R", Reference{"R", "inner", 1}))
	parsed, err = r.Parsed(t.Context(), outer.Namespace, 5)
	r.is(err, nil)
	r.is(parsed.Check([]byte{2, 2}, nil), nil)
}

func TestImportKeepsIDsAndVersions(t *testing.T) {
	r := newRig(t)
	all, name := subjectNamed(""), subjectNamed("s")
	r.refuses(name, withFields("a").at(0, 70), ErrNotPermitted)
	r.configure(all, Config{Mode: Import})
	r.refuses(name, withFields("a"), ErrNotPermitted)
	r.same(r.put(name, withFields("a").at(5, 70)), "5/70")
	r.same(r.put(name, withFields("a").at(5, 70)), "5/70")
	r.same(r.put(name, withFields("unrelated").at(2, 30)), "2/30")
	r.same(r.put(subjectNamed("t"), withFields("a").at(0, 9)), "1/9")
	r.refuses(name, withFields("b").at(6, 70), ErrNotPermitted)
	r.refuses(name, withFields("b").at(5, 71), ErrNotPermitted)

	r.configure(all, Config{})
	r.same(r.put(name, withFields("a", "b?")), "6/71")
	r.configure(name, Config{Mode: ReadWrite})
	r.configure(all, Config{Mode: ReadOnly})
	r.same(r.put(name, withFields("a", "c?")), "7/72")
	r.configure(all, Config{Mode: ReadOnlyOverride})
	r.refuses(name, withFields("a", "d?"), ErrNotPermitted)
	r.drop(name, Deletion{}, ErrNotPermitted)
	r.same(r.put(name, withFields("a", "c?")), "7/72")
}

func TestAFullStoreRefusesOnlyGrowth(t *testing.T) {
	r := newRig(t)
	big := func(i int) Registration {
		return avroText(fmt.Sprintf(`{"type":"string","note":"%d%s"}`, i, strings.Repeat("x", 4000)))
	}
	r.put(subjectNamed("a"), big(1))
	for _, cfg := range []StoreConfig{{Store: r.cfg.Store, NamespaceBytes: 6000}, {Store: r.cfg.Store, ClusterBytes: 6000}} {
		small := openRig(t, cfg)
		small.refuses(subjectNamed("b"), big(2), ErrLimit)
		small.purge(subjectNamed("a"))
		small.put(subjectNamed("a"), big(1))
	}
	r.refuses(subjectNamed("c"), avroText(strings.Repeat(" ", MaxTextBytes)+`"int"`), ErrInvalid)
	r.refuses(subjectNamed("c"), Registration{Definition: Definition{Kind: "XML", Text: "<a/>"}}, ErrInvalid)
	r.refuses(subjectNamed("new\nline"), withFields("a"), ErrInvalidSubject)
}
