package schema

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"sluice/gateway/schema/lang"
	"sluice/internal/turns"
	"sluice/metadata"
)

func (r rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), 50*time.Millisecond)
	r.t.Cleanup(cancel)
	return ctx
}

func TestNothingIsParsedOrComparedOutOfItsTenantsTurn(t *testing.T) {
	r, name := newRig(t), subjectNamed("a-value")
	r.put(name, withFields("x"))
	r.put(subjectNamed("b-value"), withFields("x", "y?"))
	r.another().put(subjectNamed("c-value"), withFields("z"))
	r.is(r.Sync(t.Context()), nil)
	r.parsers = turns.New(1, 2)
	done, err := r.Turn(t.Context(), name.Namespace)
	r.is(err, nil)

	_, err = r.Parse(r.briefly(), name.Namespace, withFields("new").Definition)
	r.is(err, turns.ErrBusy)
	_, err = r.Register(r.briefly(), name, withFields("new"))
	r.is(err, turns.ErrBusy)
	r.is(r.Check(r.briefly(), name, withFields("x", "y?").Definition, Backward, r.Subject(name).Live()), turns.ErrBusy)
	unparsed := r.Resolver(subjectNamed("c-value"))
	unparsed.Begin(time.Now())
	_, err = unparsed.Resolve([]byte{2}, nil)
	r.is(err, ErrUnsure)

	r.same(r.put(name, withFields("x")), "1/1") // which is kept parsed
	_, err = r.Parse(t.Context(), metadata.Namespace{Tenant: "other", Name: "n"}, withFields("theirs").Definition)
	r.is(err, nil)

	done()
	r.is(unparsed.Refresh(t.Context()), nil)
	_, err = unparsed.Resolve([]byte{2}, nil)
	r.is(err, nil)
}

func TestChangeThatIsStuckHoldsUpNoOtherNamespace(t *testing.T) {
	r := newRig(t)
	r.is(r.change(t.Context(), subjectNamed("").Namespace, func(*draft) error {
		for i := range 64 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			r.is(r.change(ctx, metadata.Namespace{Tenant: "other", Name: fmt.Sprint(i)}, nil), metadata.ErrNoNamespace)
			cancel()
		}
		return nil
	}), nil)
}

// It reads the heap, so it is not parallel.
func TestWeightCoversWhatASchemaHolds(t *testing.T) {
	many := func(format string) string {
		parts := make([]string, 500)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(parts, "")
	}
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // pools outlive one
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	for _, source := range []lang.Source{
		{Kind: lang.Avro, Text: `{"type":"record","name":"R","fields":[` + many(`{"name":"f%x","type":"int"},`) + `{"name":"z","type":"int"}]}`},
		{Kind: lang.JSONSchema, Text: `{"properties":{` + many(`"%x":{},`) + `"z":{}}}`},
		{Kind: lang.Protobuf, Text: many(`message M%x{}`)},
		{Kind: lang.Protobuf, Text: `import "google/protobuf/descriptor.proto";`},
	} {
		parse := parserOf(source.Kind)
		_, _ = parse(source) // the libraries keep some things from their first use
		before := heap()
		parsed, err := parse(source)
		if err != nil {
			t.Fatal(err)
		}
		if held, weight := heap()-before, lang.Weight(parsed, len(source.Text)+recordOverhead); held > weight {
			t.Errorf("%.40s holds %d bytes, and weighs %d", source.Text, held, weight)
		}
	}
}
