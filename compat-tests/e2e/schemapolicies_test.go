package e2e

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	guestV1 = `{"type":"record","name":"Guest","fields":[{"name":"nick","type":"string"}]}`
	guestV2 = `{"type":"record","name":"Guest","fields":[{"name":"nick","type":"string"},{"name":"age","type":"int","default":0}]}`
)

type guest struct {
	Nick string `avro:"nick"`
	Age  int    `avro:"age"`
}

// prefixFor registers a topic's schema as Kafka's serializers do, and returns what they put before a value.
func (a *app) prefixFor(topic, schema string) string {
	a.t.Helper()
	body, err := json.Marshal(map[string]string{"schema": schema})
	must(a.t, err)
	req, err := http.NewRequestWithContext(bounded(a.t), http.MethodPost, "http://"+a.nodes[0].HTTPAddr+"/subjects/"+topic+"-value/versions", strings.NewReader(string(body)))
	must(a.t, err)
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	must(a.t, err)
	defer resp.Body.Close()
	equal(a.t, "status of a registration", resp.StatusCode, http.StatusOK)
	var answer struct{ ID uint32 }
	must(a.t, json.NewDecoder(resp.Body).Decode(&answer))
	return string(binary.BigEndian.AppendUint32([]byte{0}, answer.ID))
}

func TestAvroCrossesProtocolsUnderThePrefixPolicy(t *testing.T) {
	a := sharedApp(t)
	topic := a.newTopic()
	commandLine(t, a.nodes[0], "", "topics set-schema-prefix --enable "+topic)
	first, second := a.prefixFor(topic, guestV1), a.prefixFor(topic, guestV2)

	kafka := newClient(t, []string{a.nodes[0].KafkaAddr}, kgo.DefaultProduceTopic(topic))
	must(t, kafka.ProduceSync(bounded(t), kgo.StringRecord(first+"\x06ann"), kgo.StringRecord(second+"\x06bob\x02")).FirstErr())
	a.publish(a.producer(pulsar.ProducerOptions{Topic: topic, Schema: pulsar.NewAvroSchema(guestV1, nil), CompressionType: pulsar.ZSTD}),
		&pulsar.ProducerMessage{Value: guest{Nick: "cat"}})
	a.publish(a.producer(pulsar.ProducerOptions{Topic: topic, Schema: pulsar.NewAvroSchema(guestV2, nil), DisableBatching: true}),
		&pulsar.ProducerMessage{Value: guest{"dan", 2}})

	options := sharing(topic, "s")
	options.Schema = pulsar.NewAvroSchema(guestV2, nil)
	consumer := a.subscribe(options)
	for i, want := range []guest{{"ann", 0}, {"bob", 1}, {"cat", 0}, {"dan", 2}} {
		m, err := consumer.Receive(bounded(t))
		must(t, err)
		var got guest
		must(t, m.GetSchemaValue(&got))
		equal(t, "what Pulsar reads", got, want)
		equal(t, "its version", fmt.Sprintf("%x", m.SchemaVersion()), fmt.Sprintf("%016x", i%2))
	}
	want := []string{first + "\x06ann", second + "\x06bob\x02", first + "\x06cat", second + "\x06dan\x04"}
	records := a.readByKafka(topic, 0)
	equal(t, "records", len(records), len(want))
	for i, r := range records {
		equal(t, "what Kafka reads", string(r.Value), want[i])
	}
	equal(t, "what a peek shows", string(a.rest(http.MethodGet, topicPath(topic)+"-partition-0/subscription/s/position/1", "")), "\x06ann")

	commandLine(t, a.nodes[0], "", "topics remove-schema-prefix "+topic)
	equal(t, "what Kafka reads without the policy", string(a.readByKafka(topic, 0)[2].Value), "\x06cat")
}

func TestProducersGoOnAfterARecordIsRefused(t *testing.T) {
	a := sharedApp(t)
	topic := a.newTopic("sluice.schema.validation=true")
	prefix := a.prefixFor(topic, guestV1)

	kafka := newClient(t, []string{a.nodes[0].KafkaAddr}, kgo.DefaultProduceTopic(topic))
	write := func(payload string) error {
		return kafka.ProduceSync(bounded(t), kgo.StringRecord(prefix+payload)).FirstErr()
	}
	must(t, write("\x02a"))
	if err := write("\x08bad"); !errors.Is(err, kerr.InvalidRecord) {
		t.Fatalf("Kafka got %v", err)
	}
	must(t, write("\x02b"))

	for i, nick := range []string{"c", "d"} {
		p := a.producer(pulsar.ProducerOptions{Topic: topic, Schema: pulsar.NewAvroSchema(guestV1, nil), DisableBatching: i == 1})
		_, err := p.Send(bounded(t), &pulsar.ProducerMessage{Payload: []byte("\x08bad")})
		if !errors.Is(err, pulsar.ErrProducerBlockedQuotaExceeded) || !strings.Contains(err.Error(), "nick") {
			t.Fatalf("Pulsar got %v", err)
		}
		_, err = p.Send(bounded(t), &pulsar.ProducerMessage{Value: guest{Nick: nick}})
		must(t, err)
	}

	refusals, err := a.nodes[0].Metric(bounded(t), "sluice_schema_refused_batches_total")
	if err != nil || refusals < 3 {
		t.Errorf("%v refusals were counted: %v", refusals, err)
	}
	var stored []string
	for _, r := range a.readByKafka(topic, 0) {
		stored = append(stored, strings.TrimPrefix(string(r.Value), prefix))
	}
	// Go's client may send twice what it is given as it reconnects.
	equal(t, "what is stored", strings.Join(slices.Compact(stored), ""), "\x02a\x02b\x02c\x02d")
}
