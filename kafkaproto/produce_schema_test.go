package kafkaproto

import (
	"bytes"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/catalog"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/metadata"
)

const goodPerson, badPerson = "\x00\x00\x00\x00\x01\x06ann", "\x00\x00\x00\x00\x01\x08ann"

// givePeople gives a topic a schema and both policies.
func (s *testServer) givePeople(topic *catalog.Topic) {
	s.t.Helper()
	_, err := s.gateway.Schemas().Register(s.t.Context(), schema.OfTopic(topic.Name), schema.Registration{
		Definition: schema.Definition{Kind: lang.Avro, Text: `{"type":"record","name":"Person","fields":[{"name":"nick","type":"string"}]}`},
	})
	if err == nil {
		_, err = s.gateway.Catalog().Update(s.t.Context(), topic.Name, func(t *catalog.Topic) error {
			t.Overrides.SchemaValidation, t.Overrides.SchemaPrefix = new(true), new(true)
			return nil
		})
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestBatchWithABadRecordIsRefusedWholeAndNamesIt(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	c := s.dial()
	s.givePeople(s.createTopic("t", 1))
	good := func() *recordtest.Batch { return recordtest.New([]byte(goodPerson), 1e13) }
	c.produce("t", 0, good().From(7, 0, 0))

	mixed := recordtest.Of(1e13, kmsg.Record{Value: []byte(goodPerson)}, kmsg.Record{OffsetDelta: 1, Value: []byte(badPerson)})
	got := c.tryProduce(produceRequest("t", 0, mixed.From(7, 0, 1).Bytes()))
	expectCode(t, "a bad record", got.ErrorCode, kerr.InvalidRecord)
	if len(got.ErrorRecords) != 1 || got.ErrorRecords[0].RelativeOffset != 1 || !strings.Contains(*got.ErrorRecords[0].ErrorMessage, "nick") {
		t.Errorf("got %+v", got)
	}
	if base := c.produce("t", 0, good().From(7, 0, 1)); base != 1 {
		t.Errorf("the next batch is at %d", base)
	}

	x := s.transactor("x", true)
	expectCode(t, "in a transaction", x.tryWrite(0, 12), kerr.InvalidRecord)
	x.end(false)

	s.gateway.Schemas().Close()
	unknown := recordtest.New([]byte("\x00\x00\x00\x00\x02"), 1e13)
	expectCode(t, "with no way to catch up", c.tryProduce(produceRequest("t", 0, unknown.Bytes())).ErrorCode, kerr.NotEnoughReplicas)
}

func TestShareGroupGetsThePrefix(t *testing.T) {
	t.Parallel()
	r := newShareRig(t, startServer(t, testOptions{}), 1)
	r.givePeople(r.topic)
	r.appendPulsar(r.topic, 0, pulsarMessage(1, "\x06ann").With(recordtest.Proto{}.Text(16, string(schema.AppendStamp(nil, 1)))))
	if got := r.join("m").gets(1, "0-0#1").Records; !bytes.Contains(got, []byte(goodPerson)) {
		t.Errorf("got %q", got)
	}
}

func TestSchemaConfigsAreDescribedOnlyAsTheyWereSet(t *testing.T) {
	t.Parallel()
	s := startServer(t, testOptions{})
	c := s.dial()
	expect := func(topic, want string, policy catalog.Schemas) {
		t.Helper()
		var got []string
		for _, config := range c.describeConfigs(kmsg.ConfigResourceTypeTopic, topic).Configs {
			if strings.Contains(config.Name, "schema") {
				got = append(got, config.Name+"="+*config.Value)
			}
		}
		inForce := s.gateway.Catalog().Get(metadata.TopicName{Namespace: catalog.Default(), Name: topic}).Policy.Schemas
		if strings.Join(got, " ") != want || inForce != policy {
			t.Errorf("%s has %q and %+v, want %q and %+v", topic, got, inForce, want, policy)
		}
	}
	alter := func(topic string, change configChange) {
		t.Helper()
		expectCode(t, "altering", call[*kmsg.IncrementalAlterConfigsResponse](c, &kmsg.IncrementalAlterConfigsRequest{
			Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: []configChange{change}}},
		}).Resources[0].ErrorCode, nil)
	}
	c.createTopics(false, newTopic("plain", 1), newTopic("t", 1, confluentValidation+"=true", "sluice.schema.prefix=true"))
	expect("plain", "", catalog.Schemas{})
	expect("t", confluentValidation+"=true sluice.schema.prefix=true", catalog.Schemas{Validate: true, Prefix: true})
	alter("t", configChange{Name: "sluice.schema.prefix", Op: kmsg.IncrementalAlterConfigOpDelete})
	alter("t", configChange{Name: schemaValidation, Value: new("false")})
	expect("t", schemaValidation+"=false", catalog.Schemas{})

	if err := s.gateway.Catalog().UpdateNamespace(t.Context(), catalog.Default(), func(ns *metadata.NamespaceRecord) error {
		ns.Policies.SchemaValidation = new(true)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	expect("plain", schemaValidation+"=true", catalog.Schemas{Validate: true})
	alter("t", configChange{Name: confluentValidation, Value: new("false")})
	expect("t", confluentValidation+"=false", catalog.Schemas{})
	alter("t", configChange{Name: confluentValidation, Op: kmsg.IncrementalAlterConfigOpDelete})
	expect("t", schemaValidation+"=true", catalog.Schemas{Validate: true})
}
