package convert

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/internal/id"
	"sluice/metadata/metadatatest"
)

// prefixRig is a converter whose every log is of one topic, with the prefix policy.
type prefixRig struct {
	*Converter
	*memoryLog
	topic *catalog.Topic
}

func newPrefixRig(t *testing.T) prefixRig {
	r, store := prefixRig{memoryLog: &memoryLog{t: t}, topic: new(catalog.Topic)}, metadatatest.New(t)
	r.topic.Name.Namespace, r.topic.Name.Name, r.topic.Policy.Schemas.Prefix = catalog.Default(), "t", true
	topics, err := catalog.Open(t.Context(), catalog.Config{Store: store})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(topics.Close)
	schemas, err := schema.Open(t.Context(), schema.StoreConfig{Store: store, Catalog: topics})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(schemas.Close)
	r.Converter = New(Config{Schemas: schemas, Topics: func(id.Topic) *catalog.Topic { return r.topic }})
	r.register("other", lang.Avro, `"bytes"`) // so that ids and versions differ
	return r
}

func (r prefixRig) register(subject string, kind lang.Kind, text string) {
	r.t.Helper()
	_, err := r.cfg.Schemas.Register(r.t.Context(), schema.Name{Namespace: catalog.Default(), Subject: subject},
		schema.Registration{Definition: schema.Definition{Kind: kind, Text: text}, Level: schema.None})
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r prefixRig) values(values ...string) record.Batch {
	records := make([]kmsg.Record, len(values))
	for i, v := range values {
		records[i].Value = []byte(v)
	}
	return r.kafka(recordtest.Zstd, records...)
}

// pulsarSees compares each record, as its version and its value in hex.
func (r prefixRig) pulsarSees(view PulsarView, b record.Batch, want string) {
	r.t.Helper()
	var got []string
	for _, m := range split(r.t, view, b) {
		parsed, err := record.ParsePulsar(m.Data, anything, false)
		if err != nil {
			r.t.Fatal(err)
		}
		reader, _ := record.Read(parsed)
		for reader.Next() {
			got = append(got, fmt.Sprintf("%x:%x", reader.Record.SchemaVersion, reader.Record.Value))
		}
		reader.Close()
	}
	if text := strings.ReplaceAll(strings.Join(got, " "), "000000000000000", "v"); text != want {
		r.t.Errorf("Pulsar sees %s, want %s", text, want)
	}
}

func (r prefixRig) kafkaSees(from id.Offset, want string) {
	r.t.Helper()
	var got []string
	records, _ := fetch(r.t, r.Converter, r.read(from))
	for _, rec := range records {
		if got = append(got, fmt.Sprintf("(%x)", rec.Value)); rec.Value == nil {
			got[len(got)-1] = "null"
		}
	}
	if text := strings.Join(got, " "); text != want {
		r.t.Errorf("Kafka sees %s, want %s", text, want)
	}
}

func stamped(value string, version int32) *recordtest.Pulsar {
	return pulsarOf(value).With(proto{}.Text(16, string(schema.AppendStamp(nil, version))))
}

func TestPrefixBecomesAVersionForPulsar(t *testing.T) {
	r := newPrefixRig(t)
	r.register("t-value", lang.Avro, `"int"`)
	r.register("t-value", lang.Protobuf, `syntax = "proto3"; message A {} message B {}`)
	const zeros = "\x00\x00\x00\x00"
	b := r.values(zeros+"\x02\x06", zeros+"\x03\x00\x08\x01", zeros+"\x03\x00")
	r.pulsarSees(r.Pulsar(), b, "v0:06 v1:0801 v1:")
	r.kafkaSees(0, "(000000000206) (0000000003000801) (000000000300)")

	// Another message, another subject's id, no such id, and no prefix.
	r.pulsarSees(r.Pulsar(), r.values(zeros+"\x03\x02\x02", zeros+"\x01\x06", zeros+"\x09\x06", "\x06"), ":00000000030202 :000000000106 :000000000906 :06")
	r.pulsarSees(r.Pulsar().Limit(1), r.values(zeros+"\x02"+strings.Repeat("x", 2*record.PulsarSlack)), ":")
}

func TestVersionBecomesAPrefixForKafka(t *testing.T) {
	r := newPrefixRig(t)
	r.register("t-value", lang.Avro, `"int"`)
	r.register("t-value", lang.Protobuf, `syntax = "proto3"; message A {}`)
	r.register("t-value", "PULSAR_STRING", "")
	r.pulsar(stamped("\x06", 1), stamped("", 2), stamped("", 1), stamped("", 1).With(proto{}.Int(25, 1)), stamped("s", 3), stamped("\x06", 9), pulsarOf("\x06"))
	r.kafkaSees(0, "(000000000206) (000000000300) () null (73) (06) (06)")

	from := r.end
	r.pulsar(stamped("\x80\x01", 1).Compress(recordtest.Zstd).Chunks("u", 2)...)
	r.pulsar(stamped("\x06", 1).Encrypt())
	r.kafkaSees(from, "(00000000028001) ()")

	whole := r.pulsar(stamped("", 1).Batch(single{Value: []byte{2}}, single{Value: []byte("\x00\x00\x00\x00\x02")}))
	r.pulsarSees(r.Pulsar(), whole, "v0:02 v0:0000000002")
	thinned, _ := new(record.Sieve).Filter(whole, func(k *record.Keyed) bool { return k.Offset > whole.Base })
	r.batches[len(r.batches)-1] = thinned
	r.kafkaSees(thinned.Base, "(00000000020000000002)")
	r.pulsarSees(r.Pulsar(), thinned, "v0:0000000002")
}

func TestCachedConversionFollowsThePolicyAndTheSchemas(t *testing.T) {
	r := newPrefixRig(t)
	b := r.values("\x00\x00\x00\x00\x02\x06")
	r.pulsar(stamped("\x06", 1))
	expect := func(pulsar, kafka string) {
		t.Helper()
		r.pulsarSees(r.Pulsar(), b, pulsar)
		r.kafkaSees(1, kafka)
	}
	expect(":000000000206", "(06)")
	r.register("t-value", lang.Avro, `"int"`)
	expect("v0:06", "(000000000206)")
	if one, two := split(t, r.Pulsar(), b), split(t, r.Pulsar(), b); &one[0].Data[0] != &two[0].Data[0] {
		t.Error("it was converted twice")
	}
	r.topic.Policy.Schemas.Prefix = false
	expect(":000000000206", "(06)")
}

func TestRecordWhoseSchemaCannotBeToldYetIsNotConverted(t *testing.T) {
	r := newPrefixRig(t)
	r.register("t-value", lang.Avro, `"int"`)
	r.cfg.Schemas.Close()
	r.pulsarSees(r.Pulsar(), r.values("\x00\x00\x00\x00\x02\x06", "plain"), "v0:06 :706c61696e")
	for _, b := range []record.Batch{r.values("\x00\x00\x00\x00\x03\x06"), r.values("\x00\x00\x00\x00\x01\x06")} {
		if _, _, err := r.Pulsar().Split(id.Log{}, b, time.Now(), nil); !errors.Is(err, schema.ErrUnsure) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := r.Kafka(t.Context(), r.read(r.pulsar(stamped("\x06", 2)).Base)); !errors.Is(err, schema.ErrUnsure) {
		t.Errorf("got %v", err)
	}
}
