package kafkaproto

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/geo/migrate"
	"sluice/geo/migrate/source"
)

func subjectNamed(subject string) schema.Name {
	return schema.Name{Namespace: catalog.Default(), Subject: subject}
}

// serveRegistry puts the routes that a migration reads in front of the source's store. At a blindness
// of 1 it lists no subjects, and at 2 no versions either. At 3 it is as at 1 and knows no id, and at 4 it refuses the login.
func (m *move) serveRegistry(blind *atomic.Int32) migrate.Request {
	store, mux := m.from.gateway.Schemas(), http.NewServeMux()
	route := func(path string, answer func(r *http.Request, s schema.Subject) any) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			s := store.Subject(subjectNamed(r.PathValue("subject")))
			if r.FormValue("deleted") != "true" {
				s.Versions = s.Live()
			}
			if user, password, _ := r.BasicAuth(); user+":"+password != "me:secret" || blind.Load() == 4 {
				w.WriteHeader(http.StatusUnauthorized)
			} else if reply := answer(r, s); reply == nil {
				http.Error(w, `{"error_code":40401}`, http.StatusNotFound)
			} else {
				_ = json.NewEncoder(w).Encode(reply)
			}
		})
	}
	route("/subjects", func(*http.Request, schema.Subject) any {
		if blind.Load() > 0 {
			return []string{}
		}
		return append([]string{":.ctx:other"}, store.Subjects(catalog.Default(), true)...)
	})
	route("/subjects/{subject}/versions", func(_ *http.Request, s schema.Subject) any {
		numbers := []int32{}
		for _, v := range s.Versions {
			if blind.Load() != 2 {
				numbers = append(numbers, v.Number)
			}
		}
		return numbers
	})
	route("/subjects/{subject}/versions/{n}", func(r *http.Request, s schema.Subject) any {
		n, _ := strconv.Atoi(r.PathValue("n"))
		v, _ := s.Version(int32(n))
		d, err := store.Definition(catalog.Default(), v.ID)
		if err != nil {
			return nil
		}
		return source.Schema{ID: v.ID, Text: strings.Replace(d.Text, "Broken", "not a name\"", 1), References: d.References}
	})
	route("/schemas/ids/{id}/versions", func(r *http.Request, _ schema.Subject) any {
		id, _ := strconv.Atoi(r.PathValue("id"))
		if blind.Load() == 3 {
			return nil
		}
		return append([]schema.Use{}, store.Uses(catalog.Default(), schema.ID(id))...)
	})
	route("/config", func(*http.Request, schema.Subject) any { return source.Config{Level: schema.None} })
	route("/config/{subject}", func(_ *http.Request, s schema.Subject) any { return source.Config{Level: s.Config.Level} })
	server := httptest.NewServer(mux)
	m.t.Cleanup(server.Close)
	m.from.createTopic("orders", 1)
	return migrate.Request{Source: source.Settings{Seeds: []string{m.from.addr}}, Registry: &source.Registry{URL: server.URL, User: "me", Password: "secret"}}
}

// addSchema registers a record with one field. A type that is not int is the record of version 1 of the subject of its name.
func (s side) addSchema(subject, name, field string) (schema.ID, error) {
	d := schema.Definition{Kind: lang.Avro, Text: fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"f","type":%q}]}`, name, field)}
	if field != "int" {
		d.References = []schema.Reference{{Name: field, Subject: field, Version: 1}}
	}
	v, err := s.gateway.Schemas().Register(s.t.Context(), subjectNamed(subject), schema.Registration{Definition: d, Level: schema.None})
	return v.ID, err
}

func (m *move) registered(id schema.ID, err error) schema.ID {
	m.t.Helper()
	m.ok(err)
	return id
}

func (s side) deleteSchema(subject string, version int32, permanent bool) {
	s.t.Helper()
	if _, err := s.gateway.Schemas().Delete(s.t.Context(), subjectNamed(subject), schema.Deletion{Version: version, Permanent: permanent}); err != nil {
		s.t.Fatal(err)
	}
}

// schemas has each version as subject/number=id, with a - if it is deleted.
func (s side) schemas() string {
	var all []string
	for _, subject := range s.gateway.Schemas().Subjects(catalog.Default(), true) {
		for _, v := range s.gateway.Schemas().Subject(subjectNamed(subject)).Versions {
			all = append(all, fmt.Sprintf("%s/%d=%d%s", subject, v.Number, v.ID, map[bool]string{true: "-"}[v.Deleted]))
		}
	}
	return strings.Join(all, " ")
}

func TestSchemasFollowWithTheirIDsUntilThePromotion(t *testing.T) {
	m, blind := newMove(t), new(atomic.Int32)
	r, here := m.serveRegistry(blind), m.to.gateway.Schemas()
	await := func(want string) {
		t.Helper()
		eventually(t, "the schemas are "+want, func() bool { return m.to.schemas() == want })
	}
	m.registered(m.from.addSchema("Z", "Z", "int"))
	m.registered(m.from.addSchema("a", "Old", "int"))
	m.registered(m.from.addSchema("a", "New", "Z"))
	m.from.deleteSchema("a", 1, false)
	m.ok(m.from.gateway.Schemas().Configure(t.Context(), subjectNamed("Z"), func(c *schema.Config) error { c.Level = schema.Full; return nil }))
	plan, err := m.Plan(t.Context(), catalog.Default(), r)
	m.ok(err)
	m.same([]any{plan.Subjects, m.to.schemas(), here.Source(catalog.Default())}, "[[{Z 1 0} {a 1 1}]  { 0}]")
	m.mentions(plan.Problems, "subject :.ctx:other: it is in a context")

	m.ok(m.Start(t.Context(), catalog.Default(), r))
	await("Z/1=1 a/1=2- a/2=3")
	m.same(m.alike().Schemas, "3")
	m.same([]any{here.Applied(subjectNamed("Z")).Level, here.Applied(subjectNamed("a")).Level}, "[FULL NONE]")
	m.same(m.registered(m.to.addSchema("a", "New", "Z")), "3")
	_, err = m.to.addSchema("b", "Mine", "int")
	m.mentions(err, "register new ones there")

	blind.Store(2)
	m.alike()
	m.same(m.to.schemas(), "Z/1=1 a/1=2- a/2=3")

	blind.Store(1) // so that only asking for the next id finds it
	m.registered(m.from.addSchema("b", "B", "int"))
	await("Z/1=1 a/1=2- a/2=3 b/1=4")
	blind.Store(0)
	m.from.deleteSchema("b", schema.Whole, false)
	m.from.deleteSchema("b", schema.Whole, true)
	await("Z/1=1 a/1=2- a/2=3 b/1=4-")
	m.registered(m.from.addSchema("b", "Again", "int"))
	await("Z/1=1 a/1=2- a/2=3 b/1=5")

	m.same(m.promote("orders"), "")
	eventually(t, "the registry opens", func() bool { return here.Source(catalog.Default()) == schema.Source{} })
	m.same(m.registered(m.to.addSchema("c", "Mine", "int")), "1000006")
}

func TestSchemaThatCannotBeCopiedIsAProblemAndHoldsUpNoOther(t *testing.T) {
	m := newMove(t)
	r := m.serveRegistry(new(atomic.Int32))
	m.registered(m.to.addSchema("ours", "Ours", "int"))
	for _, name := range []string{"Clash", "Broken", "Fine"} {
		m.registered(m.from.addSchema(name, name, "int"))
	}
	const clash, broken = "subject Clash, version 1, id 1: not permitted: id 1 already names another schema", "subject Broken, version 1, id 2: invalid schema"
	plan, err := m.Plan(t.Context(), catalog.Default(), r)
	m.ok(err)
	m.mentions(plan.Problems, clash)
	m.mentions(plan.Problems, broken)
	m.mentions(m.Start(t.Context(), catalog.Default(), migrate.Request{Source: r.Source, Registry: &source.Registry{URL: r.Registry.URL}}), "401")

	m.ok(m.Start(t.Context(), catalog.Default(), r))
	m.awaitWarning(clash)
	m.mentions(m.verify().Differences, broken)
	m.same(m.to.schemas(), "Fine/1=3 ours/1=1")
	m.to.deleteSchema("ours", schema.Whole, false)
	m.to.deleteSchema("ours", schema.Whole, true)
	m.same(len(m.verify().Differences), "1")
	m.same(m.to.schemas(), "Clash/1=1 Fine/1=3")

	m.same(m.rollBack("orders"), "")
	m.ok(m.Finish(t.Context(), catalog.Default()))
	m.same(m.registered(m.to.addSchema("ours", "Ours", "int")), "1000004")
}

func TestAnIDIsUnknownOnlyOnceTheSourcesRegistryHasSaidSo(t *testing.T) {
	m, blind := newMove(t), new(atomic.Int32)
	m.ok(m.Start(t.Context(), catalog.Default(), m.serveRegistry(blind)))
	name := subjectNamed("orders-value")
	resolve := func(r *schema.Resolver, id schema.ID, want error) {
		t.Helper()
		if _, err := r.Resolve(append(schema.AppendPrefix(nil, id, lang.Avro), 2), nil); !errors.Is(err, want) {
			t.Fatalf("id %d got %v, want %v", id, err, want)
		}
	}
	blind.Store(4)
	first := m.registered(m.from.addSchema(name.Subject, "A", "int"))
	reader := m.to.gateway.Schemas().Resolver(name)
	reader.Begin(time.Now())
	m.ok(reader.RefreshAhead(t.Context()))
	resolve(reader, first, schema.ErrUnsure)

	blind.Store(3) // so that only asking for the subject finds it
	m.ok(reader.Refresh(t.Context()))
	resolve(reader, first, nil)
	resolve(reader, first+1, schema.ErrUnknown)

	second := m.registered(m.from.addSchema(name.Subject, "B", "int"))
	reader.Begin(time.Now())
	resolve(reader, second+1, schema.ErrUnsure)
	m.ok(reader.RefreshAhead(t.Context()))
	reader.Forget()
	resolve(reader, second, nil)
	resolve(reader, second+1, schema.ErrUnknown)
}
