package schema

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"sluice/gateway/catalog"
	"sluice/gateway/schema/lang"
	"sluice/metadata/metadatatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is one gateway's store.
type rig struct {
	*Store
	t *testing.T
}

func newRig(t *testing.T) rig {
	t.Parallel()
	return openRig(t, StoreConfig{Store: metadatatest.New(t)})
}

// another is a second gateway of the same cluster.
func (r rig) another() rig { return openRig(r.t, r.cfg) }

func openRig(t *testing.T, cfg StoreConfig) rig {
	r := rig{t: t}
	var err error
	cfg.Catalog, err = catalog.Open(t.Context(), catalog.Config{Store: cfg.Store})
	r.is(err, nil)
	t.Cleanup(cfg.Catalog.Close)
	r.Store, err = Open(t.Context(), cfg)
	r.is(err, nil)
	t.Cleanup(r.Close)
	return r
}

func (r rig) is(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v", err, want)
	}
}

func (r rig) same(got any, want string) {
	r.t.Helper()
	if fmt.Sprint(got) != want {
		r.t.Fatalf("got %v, want %s", got, want)
	}
}

// put registers, and returns the version and the id as "1/1".
func (r rig) put(name Name, reg Registration) string {
	r.t.Helper()
	v, err := r.Register(r.t.Context(), name, reg)
	r.is(err, nil)
	return fmt.Sprint(v.Number, "/", v.ID)
}

func (r rig) refuses(name Name, reg Registration, want error) (message string) {
	r.t.Helper()
	_, err := r.Register(r.t.Context(), name, reg)
	r.is(err, want)
	return err.Error()
}

func (r rig) configure(name Name, c Config) {
	r.t.Helper()
	r.is(r.Configure(r.t.Context(), name, func(old *Config) error { *old = c; return nil }), nil)
}

func (r rig) drop(name Name, what Deletion, want error) []int32 {
	r.t.Helper()
	numbers, err := r.Delete(r.t.Context(), name, what)
	r.is(err, want)
	return numbers
}

func (r rig) purge(name Name) {
	r.t.Helper()
	r.drop(name, Deletion{}, nil)
	r.drop(name, Deletion{Permanent: true}, nil)
}

func subjectNamed(name string) Name { return Name{catalog.Default(), name} }

// withFields is an Avro record of ints. A name that ends in ? has a default.
func withFields(names ...string) Registration {
	fields := make([]string, len(names))
	for i, name := range names {
		name, optional := strings.CutSuffix(name, "?")
		if fields[i] = fmt.Sprintf(`{"name":%q,"type":"int"}`, name); optional {
			fields[i] = fmt.Sprintf(`{"name":%q,"type":"int","default":0}`, name)
		}
	}
	return avroText(`{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`)
}

func avroText(text string, references ...Reference) Registration {
	return Registration{Definition: Definition{Kind: lang.Avro, Text: text, References: references}}
}

func (r Registration) asPulsar() Registration { r.Pulsar = true; return r }

func (r Registration) at(version int32, id ID) Registration { r.Version, r.ID = version, id; return r }
