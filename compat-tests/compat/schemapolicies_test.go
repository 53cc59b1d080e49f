package compat

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// guests is a topic with both policies and two versions of an Avro schema, written through one node and read through others.
type guests struct {
	*testing.T
	topic    string
	kafka    *kgo.Client
	prefixes []string // of each version
}

func newGuests(t *testing.T, c *harness.Cluster, topic string) guests {
	g := guests{T: t, topic: topic}
	change(t, c.Nodes[0], http.MethodPut, "/admin/v2/persistent/public/default/"+topic, "")
	for _, fields := range []string{"", `,{"name":"age","type":"int","default":0}`} {
		body, err := json.Marshal(map[string]string{"schema": `{"type":"record","name":"Guest","fields":[{"name":"nick","type":"string"}` + fields + `]}`})
		must(t, err)
		var answer struct{ ID uint32 }
		must(t, json.Unmarshal(change(t, c.Nodes[2], http.MethodPost, "/subjects/"+topic+"-value/versions", string(body)), &answer))
		g.prefixes = append(g.prefixes, string(binary.BigEndian.AppendUint32([]byte{0}, answer.ID)))
	}
	var err error
	g.kafka, err = kgo.NewClient(kgo.SeedBrokers(c.KafkaAddrs()...), kgo.DefaultProduceTopic(topic), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(t, err)
	t.Cleanup(g.kafka.Close)
	must(t, g.kafka.ProduceSync(bounded(t), kgo.StringRecord(g.prefixes[0]+"\x06ann"), kgo.StringRecord(g.prefixes[1]+"\x06bob\x54")).FirstErr())
	return g
}

// expectAfterKafkas fails unless a Kafka consumer reads just these after the two that Kafka wrote.
func (g guests) expectAfterKafkas(want ...string) {
	g.Helper()
	var got []string
	for ctx := bounded(g.T); len(got) < 2+len(want); {
		fetches := g.kafka.PollFetches(ctx)
		must(g.T, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got[2:], want) {
		g.Errorf("Kafka reads %q, want %q", got[2:], want)
	}
}

func TestSchemaPoliciesWithPulsarsClients(t *testing.T) {
	c := harness.RunServe(t, 3)
	for _, policy := range []string{"schemaValidation", "schemaPrefix"} {
		change(t, c.Nodes[0], http.MethodPost, "/api/v1/namespaces/public/default/"+policy, "true")
	}
	pulsarURL := "pulsar://" + c.Nodes[1].PulsarAddr

	t.Run("java", func(t *testing.T) {
		pom, err := os.ReadFile("testdata/java/pom.xml")
		must(t, err)
		jars, err := harness.Classpath(t.Context(), "pulsar-client", pom)
		must(t, err)
		classes := t.TempDir()
		output(t, harness.Command(bounded(t), "javac", "-proc:none", "-cp", jars, "-d", classes, "testdata/java/Scenario.java", "testdata/java/Guests.java"), "")
		g := newGuests(t, c, "guests")
		output(t, harness.JavaTool(bounded(t), classes+string(filepath.ListSeparator)+jars, "Scenario", "Guests.readAndWrite", pulsarURL, "http://"+c.Nodes[1].HTTPAddr), "")
		g.expectAfterKafkas(g.prefixes[1]+"\x06cat\x02", g.prefixes[1]+"\x06dan\x04", g.prefixes[0]+"\x06eve")
	})
	t.Run("python", func(t *testing.T) {
		g := newGuests(t, c, "python-guests")
		output(t, harness.Command(bounded(t), pulsarPython(t), "testdata/python/guests.py", pulsarURL, g.topic), "")
		g.expectAfterKafkas(g.prefixes[0]+"\x06cat", g.prefixes[0]+"\x06cat")
	})
}
