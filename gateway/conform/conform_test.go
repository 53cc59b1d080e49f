package conform

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/internal/turns"
	"sluice/metadata"
	"sluice/metadata/metadatatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	person = `{"type":"record","name":"Person","fields":[{"name":"nick","type":"string"}]}`
	good   = "\x06ann"
	bad    = "\x08ann"
)

var anything = record.Limits{MaxBytes: math.MaxInt32, MinTimestamp: math.MinInt64, MaxTimestamp: math.MaxInt64}

type rig struct {
	*testing.T
	*Checker
	topic metadata.TopicName
}

func newRig(t *testing.T) rig {
	r, store := rig{T: t, topic: metadata.TopicName{Namespace: catalog.Default(), Name: "people"}}, metadatatest.New(t)
	topics, err := catalog.Open(t.Context(), catalog.Config{Store: store})
	r.ok(err)
	t.Cleanup(topics.Close)
	schemas, err := schema.Open(t.Context(), schema.StoreConfig{Store: store, Catalog: topics})
	r.ok(err)
	t.Cleanup(schemas.Close)
	r.Checker = New(schemas, nil)
	return r
}

func (r rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// register returns the version's prefix.
func (r rig) register(name schema.Name, kind lang.Kind, text string) string {
	r.Helper()
	v, err := r.schemas.Register(r.Context(), name, schema.Registration{Definition: schema.Definition{Kind: kind, Text: text}, Level: schema.None})
	r.ok(err)
	return string(schema.AppendPrefix(nil, v.ID, kind))
}

func (r rig) kafka(c recordtest.Codec, records ...kmsg.Record) record.Batch {
	for i := range records {
		records[i].OffsetDelta = int32(i)
	}
	b, err := record.ParseKafka(recordtest.Of(0, records...).Compress(c).Bytes(), anything)
	r.ok(err)
	return b
}

func (r rig) value(v string) record.Batch {
	return r.kafka(recordtest.None, kmsg.Record{Value: []byte(v)})
}

func (r rig) pulsar(m *recordtest.Pulsar) record.Batch {
	b, err := record.ParsePulsar(m.Bytes(), anything, false)
	r.ok(err)
	return b
}

func message(value string, version int32) *recordtest.Pulsar {
	m := recordtest.NewPulsar("p", 0, 1, []byte(value))
	if version == 0 {
		return m
	}
	return m.With(recordtest.Proto{}.Text(16, string(schema.AppendStamp(nil, version))))
}

func (r rig) passes(b record.Batch) {
	r.Helper()
	r.ok(r.Check(r.Context(), r.topic, b))
}

func (r rig) refuses(b record.Batch, saying ...string) (indexes []int32) {
	r.Helper()
	err := r.Check(r.Context(), r.topic, b)
	refusal, refused := errors.AsType[*RefusalError](err)
	if !refused || !errors.Is(err, record.ErrInvalid) || slices.ContainsFunc(saying, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
		r.Fatalf("got %v, want a refusal that says %q", err, saying)
	}
	for _, f := range refusal.Faults {
		indexes = append(indexes, f.Index)
	}
	return indexes
}

func TestEachBadRecordIsNamedUnderEveryCodec(t *testing.T) {
	r := newRig(t)
	r.passes(r.value(bad))
	prefix := r.register(schema.OfTopic(r.topic), lang.Avro, person)
	right, wrong := kmsg.Record{Value: []byte(prefix + good)}, kmsg.Record{Value: []byte(prefix + bad)}
	for _, codec := range recordtest.Codecs() {
		r.passes(r.kafka(codec, right, kmsg.Record{Key: []byte("tombstone")}))
		if got := r.refuses(r.kafka(codec, right, wrong, right, wrong), "record 1 ", "nick"); !slices.Equal(got, []int32{1, 3}) {
			t.Errorf("%s: refused %v", codec, got)
		}
	}
	one, other := recordtest.Single{Value: []byte(good)}, recordtest.Single{Value: []byte(bad)}
	for _, codec := range recordtest.PulsarCodecs() {
		r.passes(r.pulsar(message("", 1).Batch(one, one).Compress(codec)))
		r.refuses(r.pulsar(message("", 1).Batch(one, one, other).Compress(codec)), "record 2 ", "nick")
	}
	if got := r.refuses(r.kafka(recordtest.None, slices.Repeat([]kmsg.Record{wrong}, 100)...)); len(got) != maxFaults {
		t.Errorf("%d faults", len(got))
	}
	got := fmt.Sprint(testutil.ToFloat64(r.refused.WithLabelValues("kafka", "mismatch")), testutil.ToFloat64(r.refused.WithLabelValues("pulsar", "mismatch")))
	if want := fmt.Sprint(len(recordtest.Codecs())+1, len(recordtest.PulsarCodecs())); got != want {
		t.Errorf("counted %s, want %s", got, want)
	}

	many := r.kafka(recordtest.None, slices.Repeat([]kmsg.Record{right}, 1000)...)
	if allocs := testing.AllocsPerRun(5, func() { r.passes(many) }); allocs > 50 {
		t.Errorf("%v allocations for 1000 records", allocs)
	}
}

func TestNothingIsAWayRoundTheCheck(t *testing.T) {
	r := newRig(t)
	name := schema.OfTopic(r.topic)
	old := r.register(name, lang.Avro, `"string"`)
	prefix := r.register(name, lang.Avro, person)
	foreign := r.register(schema.Name{Namespace: name.Namespace, Subject: "other"}, lang.Avro, `"bytes"`)
	r.passes(r.value(old + good))
	_, err := r.schemas.Delete(t.Context(), name, schema.Deletion{Version: 1})
	r.ok(err)

	r.refuses(r.value(old+good), "deleted")
	r.refuses(r.value(foreign+good), "no version of the topic's subject")
	r.refuses(r.value("\x00\x00\x00\x00\x63"+good), "id 99")
	r.refuses(r.value(good), "names no schema")
	r.refuses(r.value(""), "names no schema")
	r.refuses(r.value(prefix+good+"x"), "does not match")
	r.refuses(r.kafka(recordtest.None, kmsg.Record{Value: []byte(prefix + good), Headers: make([]kmsg.Header, 1<<16+1)}), "cannot be checked")

	r.passes(r.pulsar(message(prefix+good, 0)))
	r.passes(r.pulsar(message("", 0).With(recordtest.Proto{}.Text(6, "tombstone"))))
	r.refuses(r.pulsar(message("", 2)), "nick")
	r.passes(r.pulsar(message("", 2).With(recordtest.Proto{}.Int(25, 1))))
	r.refuses(r.pulsar(message(bad, 2).With(recordtest.Proto{}.Int(25, 1))), "marked as null")
	r.refuses(r.pulsar(message(good, 0)), "names no schema")
	r.refuses(r.pulsar(message(good, 9)), "version 8")
	r.refuses(r.pulsar(message(good, 2).Encrypt()), "encrypted")
	for _, chunk := range message(good, 2).Chunks("u", 2) {
		r.refuses(r.pulsar(chunk), "chunked")
	}

	key := r.register(schema.OfKeys(r.topic), lang.Avro, `"int"`)
	r.passes(r.kafka(recordtest.None, kmsg.Record{Key: []byte(key + "\x02")}, kmsg.Record{Value: []byte(prefix + good)}))
	r.refuses(r.kafka(recordtest.None, kmsg.Record{Key: []byte(key + "\x80")}), "its key does not match")
	r.refuses(r.pulsar(message(good, 2).With(recordtest.Proto{}.Text(6, "text"))), "its key names no schema")
}

func TestOtherKindsAreChecked(t *testing.T) {
	r := newRig(t)
	name := schema.OfTopic(r.topic)
	first := r.register(name, lang.Protobuf, `syntax = "proto3"; message A { int32 n = 1; } message B { string nick = 1; }`)
	second := strings.TrimSuffix(first, "\x00") + "\x02\x02"
	r.passes(r.value(first + "\x08\x01"))
	r.passes(r.value(second + "\x0a\x01a"))
	r.refuses(r.value(second+"\x0a\x02a"), "nick")
	r.refuses(r.value("\x08\x01"), "names no schema")

	r.register(name, "PULSAR_INT64", "")
	r.passes(r.value("\x00\x00\x01\x02\x03\x04\x05\x06"))
	r.refuses(r.value("short"), "does not match")

	prefix := r.register(name, lang.JSONSchema, `{"type":"object","properties":{"nick":{"type":"string"}}}`)
	r.passes(r.value(prefix + `{"nick":"ann"}`))
	r.passes(r.value(`{"nick":"ann"}`))
	r.refuses(r.value(`{"nick":1}`), "nick")
}

func TestViewThatCannotCatchUpRefusesOnlyWhatIsSurelyWrong(t *testing.T) {
	r := newRig(t)
	prefix := r.register(schema.OfTopic(r.topic), lang.Avro, person)
	r.schemas.Close()
	r.passes(r.value(prefix + good))
	r.refuses(r.value(prefix+bad), "nick")
	for _, b := range []record.Batch{r.value("\x00\x00\x00\x00\x02" + good), r.value(good), r.pulsar(message(good, 2))} {
		if err := r.Check(t.Context(), r.topic, b); !errors.Is(err, schema.ErrUnsure) || errors.Is(err, record.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}

func TestBatchIsReadOnlyInItsTenantsTurn(t *testing.T) {
	r := newRig(t)
	batch := r.value(r.register(schema.OfTopic(r.topic), lang.Avro, person) + good)
	r.turns = turns.New(1, 2)
	done, err := r.turn(t.Context(), r.topic)
	r.ok(err)
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, unfit := r.Fits(brief, r.topic, r.pulsar(message(good, 1)))
	for _, err := range []error{unfit, r.Check(brief, r.topic, batch)} {
		if !errors.Is(err, turns.ErrBusy) || errors.Is(err, record.ErrInvalid) {
			t.Errorf("got %v, want an error that passes", err)
		}
	}
	r.ok(r.Check(t.Context(), metadata.TopicName{Namespace: metadata.Namespace{Tenant: "other", Name: "n"}, Name: "t"}, batch))
	done()
	r.passes(batch)
}
