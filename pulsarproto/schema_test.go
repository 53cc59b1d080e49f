package pulsarproto

import (
	"context"
	"fmt"
	"testing"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/pulsar"
	"sluice/metadata"
	"sluice/pulsarproto/schemas"
	"sluice/pulsarproto/wire"
)

// The fields of an Order.
const (
	idField    = `{"name":"id","type":"long"}`
	noteField  = `{"name":"note","type":"string","default":""}`
	priceField = `{"name":"price","type":"double"}`
)

func typed(t pulsar.Type, data string) wire.Optional[wire.Schema] {
	return wire.Some(wire.Schema{Type: int32(t), SchemaData: data})
}

func order(fields string) wire.Optional[wire.Schema] {
	return typed(pulsar.Avro, `{"type":"record","name":"Order","fields":[`+fields+`]}`)
}

func producerOf(topic string, s wire.Optional[wire.Schema]) *wire.Producer {
	return &wire.Producer{Topic: topic, Schema: s}
}

func typedConsumer(topic string, s wire.Optional[wire.Schema]) *wire.Subscribe {
	cmd := consumerOf(topic, "typed")
	cmd.Schema = s
	return cmd
}

// writes fails unless a producer is let in with this version.
func (p *peer) writes(topic string, s wire.Optional[wire.Schema], version int64) {
	p.Helper()
	p.equal("the version on "+topic, []byte(ask[wire.ProducerSuccess](p, producerOf(topic, s)).SchemaVersion), []byte(stampOf(version)))
	ask[wire.Success](p, &wire.CloseProducer{})
}

func (p *peer) reads(topic string, s wire.Optional[wire.Schema]) {
	p.Helper()
	ask[wire.Success](p, typedConsumer(topic, s))
	p.closeConsumer()
}

func (p *peer) schemaAt(topic string, version int64) *wire.GetSchemaResponse {
	p.Helper()
	return ask[wire.GetSchemaResponse](p, &wire.GetSchema{Topic: topic, SchemaVersion: wire.Optional[string]{Value: stampOf(version), Set: version >= 0}})
}

func (p *peer) lacksSchema(topic string, version int64) {
	p.Helper()
	p.equal("the answer for a schema", p.schemaAt(topic, version).ErrorCode, wire.Some(wire.TopicNotFound))
}

func (r *rig) subject() schema.Name { return schema.OfTopic(r.Name) }

func (r *rig) setLevel(level schema.Level) {
	r.Helper()
	r.OK(r.Gateway.Schemas().Configure(r.Context(), r.subject(), func(c *schema.Config) error {
		c.Level = level
		return nil
	}))
}

const newest = schemas.NoVersion

func TestProducersEvolveTheSchemaAndClientsFetchEachVersion(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p := r.connect(javaClient)
	p.lacksSchema(orders, newest)
	first, second := order(idField), order(idField+","+noteField)
	first.Value.Properties = []wire.KeyValue{{Key: "owner", Value: "billing"}}
	p.writes(orders, first, 0)
	p.writes(orders, second, 1)
	p.writes(orders, typed(pulsar.Avro, `{"fields": [{"type": "long", "name": "id"}], "name": "Order", "type": "record"}`), 0)
	p.writes(orders, wire.Optional[wire.Schema]{}, schemas.NoVersion)

	p.refused(producerOf(orders, order(idField+","+priceField)), wire.IncompatibleSchema, "price")
	p.refused(producerOf(orders, order(idField+","+priceField)), wire.IncompatibleSchema, "READER_FIELD_MISSING_DEFAULT_VALUE")
	p.refused(producerOf(orders, order(noteField)), wire.IncompatibleSchema, "is FULL, and against its version 1")
	p.refused(producerOf(orders, typed(pulsar.String, "")), wire.IncompatibleSchema, "SCHEMA_TYPE_CHANGED")

	first.Value.Name, second.Value.Name = "public/default/orders", "public/default/orders"
	r.equal("version 0", p.schemaAt(orders, 0), &wire.GetSchemaResponse{Schema: first, SchemaVersion: wire.Some(stampOf(0))})
	r.equal("the latest", p.schemaAt(orders, newest), &wire.GetSchemaResponse{Schema: second, SchemaVersion: wire.Some(stampOf(1))})
	r.equal("an empty version", ask[wire.GetSchemaResponse](p, &wire.GetSchema{Topic: orders, SchemaVersion: wire.Some("")}).Schema, first)
	r.equal("a short one", ask[wire.GetSchemaResponse](p, &wire.GetSchema{Topic: orders, SchemaVersion: wire.Some("1")}).ErrorCode.Value, wire.IncompatibleSchema)
	p.lacksSchema(orders, 2)
	wrapping := &wire.GetSchema{Topic: orders, SchemaVersion: wire.Some("\x00\x00\x00\x01\x00\x00\x00\x00")}
	r.equal("version 1<<32", ask[wire.GetSchemaResponse](p, wrapping).ErrorCode.Value, wire.TopicNotFound)
	r.equal("stamped", r.Gateway.Schemas().Subject(r.subject()).Stamped, true)
}

func TestProducerGetsAVersionForEachSchemaThatItSends(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	get := func(client, topic string, s wire.Optional[wire.Schema]) *wire.GetOrCreateSchemaResponse {
		return ask[wire.GetOrCreateSchemaResponse](r.connect(client), &wire.GetOrCreateSchema{Topic: topic, Schema: s.Value})
	}
	r.equal("a new schema", get(goClient, orders, order(idField)).SchemaVersion, wire.Some(stampOf(0)))
	r.equal("a conflict", get(goClient, orders, order(priceField)).ErrorCode, wire.Some(wire.IncompatibleSchema))
	r.equal("no topic", get(javaClient, "absent", order(idField)).ErrorCode, wire.Some(wire.TopicNotFound))
	r.equal("bytes from Go", get(goClient, orders, typed(pulsar.None, "")), &wire.GetOrCreateSchemaResponse{})
	r.equal("bytes from Java", get(javaClient, orders, typed(pulsar.None, "")).SchemaVersion, wire.Some(""))
}

func TestPartitionsShareASchemaOnEveryGateway(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	for _, volatile := range []bool{false, true} {
		name := metadata.TopicName{Namespace: r.Name.Namespace, Name: fmt.Sprint("wide-", volatile), Volatile: volatile}
		wide, err := r.Gateway.Catalog().Make(r.Context(), catalog.Spec{Name: name, Partitions: 2})
		r.OK(err)
		p := r.connect(javaClient)
		p.writes(wide.Address(1).String(), order(idField), 0)
		p.refused(producerOf(wide.Address(0).String(), order(priceField)), wire.IncompatibleSchema, "price")
		r.equal("the topic's", p.schemaAt(wide.Address(-1).String(), 0).Schema.Set, true)
	}
	r.equal("elsewhere", serve(r.Topic, 2).connect(goClient).schemaAt("wide-false-partition-0", 0).Schema.Set, true)
}

func TestDeletedVersionsAreServedUnlessPulsarDeletedTheSchema(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p, of := r.connect(javaClient), schemas.Of(r.Gateway.Schemas(), r.Name)
	p.writes(orders, order(idField), 0)
	_, err := r.Gateway.Schemas().Delete(r.Context(), r.subject(), schema.Deletion{Version: schema.Whole})
	r.OK(err)
	p.lacksSchema(orders, newest)
	r.equal("deleted in the registry", p.schemaAt(orders, 0).Schema.Set, true)

	p.writes(orders, order(priceField), 1)
	_, err = of.Delete(r.Context(), false)
	r.OK(err)
	p.lacksSchema(orders, 1)
	p.writes(orders, typed(pulsar.String, ""), 2)
	r.contains(p.schemaAt(orders, 1).Schema.Value.SchemaData, "price")

	_, err = of.Delete(r.Context(), true)
	r.OK(err)
	p.writes(orders, order(idField), 3)
	p.lacksSchema(orders, 1)
}

func TestConsumerIsCheckedAsTheStrategySays(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p := r.connect(javaClient)
	r.setLevel(schema.None)
	p.writes(orders, order(idField), 0)
	p.writes(orders, order(idField+","+priceField), 1)
	readers := []wire.Optional[wire.Schema]{
		order(idField), order(idField + "," + priceField), order(noteField), order(`{"name":"id","type":"int"}`), typed(pulsar.String, ""),
		typed(pulsar.None, ""), typed(wire.AutoConsume, ""),
	}
	for level, want := range map[schema.Level]string{
		schema.None: "+++++++", schema.Frozen: "++---++", schema.Backward: "+++--++", schema.Full: "+++--++", schema.Forward: "+++--++",
		schema.ForwardTransitive: "+++--++", schema.BackwardTransitive: "+-+--++", schema.FullTransitive: "-----++",
	} {
		r.setLevel(level)
		for i, reader := range readers {
			if want[i] == '+' {
				p.reads(orders, reader)
			} else {
				p.refused(typedConsumer(orders, reader), wire.IncompatibleSchema, string(level))
			}
		}
	}
	r.setLevel("")
	p.refused(typedConsumer(orders, readers[3]), wire.IncompatibleSchema, "TYPE_MISMATCH at id")
	r.equal("versions", len(r.Gateway.Schemas().Subject(r.subject()).Versions), 2)
}

func TestConsumerGivesItsSchemaOnlyToAnUnusedTopicThatItMayWrite(t *testing.T) {
	r := newSecured(t, nil)
	owner, reader := r.as("owner"), r.as("reader")
	r.allow("reader", "invoices", auth.Read)
	reader.reads(invoices, order(priceField))
	owner.lacksSchema(invoices, newest)

	ask[wire.ProducerSuccess](owner, &wire.Producer{Topic: invoices})
	owner.reads(invoices, order(priceField))
	owner.lacksSchema(invoices, newest)
	owner.send(0, message(0).Bytes())
	owner.receipt(0, 0)
	ask[wire.Success](owner, &wire.CloseProducer{})
	owner.reads(invoices, order(priceField))
	owner.lacksSchema(invoices, newest)

	r.make("wide", 2)
	owner.reads("acme/billing/wide-partition-1", order(priceField))
	owner.reads("acme/billing/wide-partition-0", order(idField))
	r.equal("the schema", owner.schemaAt("acme/billing/wide", newest).Schema.Value.SchemaData, order(idField).Value.SchemaData)
}

func TestPoliciesKeepOutUntypedProducersAndNewSchemas(t *testing.T) {
	r := newRig(t, metadata.Policies{SchemaRequired: new(true), SchemaAutoUpdate: new(false)})
	p, untyped := r.connect(javaClient), wire.Optional[wire.Schema]{}
	p.writes(orders, untyped, schemas.NoVersion)
	p.refused(producerOf(orders, order(idField)), wire.IncompatibleSchema, "isAllowAutoUpdateSchema")
	p.refused(typedConsumer(orders, order(idField)), wire.IncompatibleSchema, "isAllowAutoUpdateSchema")

	_, err := r.Gateway.Schemas().Register(r.Context(), r.subject(), schema.Registration{
		Definition: schema.Definition{Kind: lang.Avro, Text: order(idField).Value.SchemaData},
	})
	r.OK(err)
	p.writes(orders, order(idField), 0)
	p.reads(orders, order(idField+","+noteField))
	p.refused(producerOf(orders, order(idField+","+noteField)), wire.IncompatibleSchema, "isAllowAutoUpdateSchema")
	p.refused(producerOf(orders, untyped), wire.IncompatibleSchema, "schemaValidationEnforced")
	p.refused(producerOf(orders, order("{")), wire.IncompatibleSchema, "invalid schema")
	r.equal("bytes from a typed producer", ask[wire.GetOrCreateSchemaResponse](p, &wire.GetOrCreateSchema{Topic: orders}).ErrorCode.Value, wire.IncompatibleSchema)
}

func TestClientWhoseSchemaCannotBeStoredWorksWithoutAVersion(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p, odd, external := r.connect(javaClient), order(`{"name":"id","type":"Unheard"}`), typed(22, "")
	for _, s := range []wire.Optional[wire.Schema]{odd, external} {
		p.reads(orders, s)
		p.writes(orders, s, schemas.NoVersion)
	}
	p.lacksSchema(orders, newest)
	p.writes(orders, order(idField), 0)
	p.writes(orders, odd, schemas.NoVersion)
	p.reads(orders, odd)
	p.refused(producerOf(orders, external), wire.IncompatibleSchema, "SCHEMA_TYPE_CHANGED")
	p.refused(typedConsumer(orders, external), wire.IncompatibleSchema, "SCHEMA_TYPE_CHANGED")
}

func TestWhatKafkasSideRegisteredIsSentBackAsTheSameVersion(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	store, p := r.Gateway.Schemas(), r.connect(javaClient)
	register := func(subject string, d schema.Definition) {
		_, err := store.Register(r.Context(), schema.Name{Namespace: r.Name.Namespace, Subject: subject}, schema.Registration{Definition: d})
		r.OK(err)
	}
	register("money", schema.Definition{Kind: lang.Avro, Text: `{"type":"record","name":"Money","fields":[` + priceField + `]}`})
	for topic, d := range map[string]schema.Definition{
		"referring": {
			Kind: lang.Avro, Text: order(`{"name":"total","type":"Money"}`).Value.SchemaData,
			References: []schema.Reference{{Name: "Money", Subject: "money", Version: 1}},
		},
		"protobuf": {Kind: lang.Protobuf, Text: `syntax = "proto3"; message Order { int64 id = 1; }`},
		"json":     {Kind: lang.JSONSchema, Text: `{"type":"object","properties":{"id":{"type":"integer"}}}`},
	} {
		register(topic+"-value", d)
		answer := p.schemaAt(topic, newest)
		r.equal("the complaint", answer.ErrorMessage, "")
		fetched := answer.Schema
		p.writes(topic, fetched, 0)
		p.reads(topic, fetched)
	}
	_, err := avro.Parse(lang.Source{Kind: lang.Avro, Text: p.schemaAt("json", 0).Schema.Value.SchemaData})
	r.OK(err)
	p.reads("json", typed(pulsar.JSON, order(idField).Value.SchemaData))
}

func TestNoVersionIsGivenWhileAGatewayHasNoSchemas(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p := r.connect(javaClient)
	p.writes(orders, order(idField), 0)
	older, err := r.Cluster.Store.RegisterGateway(r.Context(), metadata.Gateway{Node: 2}, patience, false)
	r.OK(err)
	r.OK(r.Gateway.Slots().Sync(r.Context()))
	// Half of the slots now go to a node that serves none, so this asks for no partition.
	version := func() wire.Optional[string] {
		return ask[wire.GetOrCreateSchemaResponse](p, &wire.GetOrCreateSchema{Topic: orders, Schema: order(idField).Value}).SchemaVersion
	}
	r.equal("beside an older gateway", version(), wire.Some(""))
	r.equal("what is stored", p.schemaAt(orders, 0).Schema.Set, true)
	r.OK(older.End(r.Context()))
	r.OK(r.Gateway.Slots().Sync(r.Context()))
	r.equal("once it has gone", version(), wire.Some(stampOf(0)))
}

func TestClientWhoseSchemaGetsNoTurnIsToldToTryAgain(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.connect(javaClient).writes(orders, order(idField), 0)
	for {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		done, err := r.Gateway.Schemas().Turn(ctx, r.Name.Namespace)
		if cancel(); err != nil {
			break
		}
		defer done()
	}
	r.connect(javaClient).writes(orders, order(idField), 0) // which is kept parsed

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	of, next := schemas.Of(r.Gateway.Schemas(), r.Name), order(idField+","+noteField)
	_, err := r.server.admitWriter(ctx, r.Record(), infoOf(&next.Value))
	r.equal("a producer's answer", errorCode(err), wire.ServiceNotReady)
	known := order(idField)
	offer, err := of.Parse(ctx, infoOf(&known.Value))
	r.OK(err)
	waiting, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err = of.CheckReader(waiting, offer)
	r.equal("a consumer's answer", err != nil && errorCode(err) == wire.ServiceNotReady, true)
}
