package e2e

import (
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"sluice/compat-tests/harness"
)

type parcel struct {
	ID int64 `avro:"id"`
}

func parcelSchema(idType string) pulsar.Schema {
	return pulsar.NewAvroSchema(`{"type":"record","name":"Parcel","fields":[{"name":"id","type":"`+idType+`"}]}`, nil)
}

// typedRoundTrip connects a producer, and a consumer that fetches the message's schema.
func (a *app) typedRoundTrip(topic string, id int64) {
	a.t.Helper()
	options := sharing(topic, "typed")
	options.Schema = parcelSchema("long")
	consumer := a.subscribe(options)
	defer consumer.Close()
	producer := a.producer(pulsar.ProducerOptions{Topic: topic, Schema: options.Schema})
	defer producer.Close()
	a.publish(producer, &pulsar.ProducerMessage{Value: parcel{id}})
	m, err := consumer.Receive(bounded(a.t))
	must(a.t, err)
	var got parcel
	must(a.t, m.GetSchemaValue(&got))
	equal(a.t, "the value", got, parcel{id})
	equal(a.t, "its version", string(m.SchemaVersion()), strings.Repeat("\x00", 8))
	a.ack(consumer, m)
}

func TestTypedClientsConnectThroughAProxyAndWhileEtcdIsStopped(t *testing.T) {
	sluiceOnly(t)
	c := harness.Run(t, func(dir string) (*harness.Cluster, error) {
		return harness.NewRoles(dir, []string{"metadata", "bookie,gateway"}, "--ensemble", "1", "--write-quorum", "1", "--ack-quorum", "1")
	})
	etcd, gateway := c.Nodes[0], c.Nodes[1]
	a := newApp(t, gateway)
	a.client = newPulsarClient(t, harness.RunProxy(t, c, "127.0.0.1").PulsarAddr)
	a.typedRoundTrip("parcels", 1)
	_, err := a.client.CreateProducer(pulsar.ProducerOptions{Topic: "parcels", Schema: parcelSchema("string")})
	if err == nil || !strings.Contains(err.Error(), "IncompatibleSchema") || !strings.Contains(err.Error(), "TYPE_MISMATCH at id") {
		t.Errorf("a producer whose schema conflicts: %v", err)
	}

	etcd.Kill()
	a.connect()
	a.typedRoundTrip("parcels", 2)
	a.rest("GET", "schemas/public/default/parcels/schema", "")
	a.rest("GET", "schemas/public/default/parcels/schema/0", "")
	must(t, etcd.Start(t.Context()))
}
