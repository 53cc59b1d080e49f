import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.protobuf.Timestamp;
import java.time.LocalDate;
import java.util.*;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.api.PulsarClientException.IncompatibleSchemaException;
import org.apache.pulsar.client.api.schema.*;
import org.apache.pulsar.common.policies.data.SchemaCompatibilityStrategy;
import org.apache.pulsar.common.schema.*;

/** Typed producers and consumers, and the administration of their schemas. */
public class Schemas extends Scenario {
    public static class Order {
        public long id;
        public String note;

        static Order of(long id) {
            var order = new Order();
            order.id = id;
            order.note = "note " + id;
            return order;
        }
    }

    static final String ID = "{'name':'id','type':'long'}";
    static final String NOTE = ID + ",{'name':'note','type':'string','default':'none'}";
    static final String PRICE = ID + ",{'name':'price','type':'double'}";

    static GenericSchema<GenericRecord> avro(String fields) {
        var text = ("{'type':'record','namespace':'Schemas','name':'Order','fields':[" + fields + "]}").replace('\'', '"');
        return Schema.generic(SchemaInfo.builder().name("").type(SchemaType.AVRO).schema(text.getBytes()).properties(Map.of()).build());
    }

    <T> ConsumerBuilder<T> typed(String topic, Schema<T> schema) {
        return client.newConsumer(schema).topic(topic).subscriptionName(UUID.randomUUID().toString())
                .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest);
    }

    static <T> Message<T> next(Consumer<T> consumer) throws Exception {
        return Objects.requireNonNull(consumer.receive(PATIENCE_SECONDS, SECONDS), "no message came");
    }

    /** Sends a value, and returns it as a consumer of its schema reads it and as AUTO_CONSUME does. */
    <T> KeyValue<T, GenericRecord> carry(String topic, Schema<T> schema, T value) throws Exception {
        try (var consumer = typed(topic, schema).subscribe();
                var producer = client.newProducer(schema).topic(topic).create();
                var automatic = typed(topic, Schema.AUTO_CONSUME()).subscribe()) {
            producer.send(value);
            var message = next(consumer);
            expect(topic + ": the version", new byte[8], message.getSchemaVersion());
            expect(topic + ": the versions", 1, admin.schemas().getAllSchemas(topic).size());
            var stored = admin.schemas().getSchemaInfo(topic);
            expect(topic + ": the type", schema.getSchemaInfo().getType(), stored.getType());
            expect(topic + ": the version of what is stored", 0L, admin.schemas().getVersionBySchema(topic, stored));
            return new KeyValue<>(message.getValue(), next(automatic).getValue());
        }
    }

    /** Over both kinds of service URL, since schemas are fetched through it. */
    public void everyType() throws Exception {
        everyType("binary-");
        try (var overHttp = PulsarClient.builder().serviceUrl(httpUrl).build()) {
            client = overHttp;
            everyType("http-");
        }
    }

    void everyType(String prefix) throws Exception {
        admin.topics().createPartitionedTopic(prefix + "AVRO", 3);
        for (var schema : List.of(Schema.AVRO(Order.class), Schema.JSON(Order.class))) {
            var got = carry(prefix + schema.getSchemaInfo().getType(), schema, Order.of(7));
            expect("typed", "note 7", got.getKey().note);
            expect("automatic", "note 7", got.getValue().getField("note"));
        }
        for (var encoding : KeyValueEncodingType.values()) {
            var schema = Schema.KeyValue(Schema.STRING, Schema.AVRO(Order.class), encoding);
            var got = carry(prefix + encoding, schema, new KeyValue<>("key", Order.of(8)));
            expect("typed", List.of("key", 8L), List.of(got.getKey().getKey(), got.getKey().getValue().id));
            var pair = (KeyValue<?, ?>) got.getValue().getNativeObject();
            expect("automatic", List.of("key", 8L), List.of(pair.getKey(), ((GenericRecord) pair.getValue()).getField("id")));
        }
        var time = Timestamp.newBuilder().setSeconds(9).build();
        var protobuf = carry(prefix + "native", Schema.PROTOBUF_NATIVE(Timestamp.class), time);
        expect("typed", time, protobuf.getKey());
        expect("automatic", 9L, protobuf.getValue().getField("seconds"));
        expect("a string", "é", carry(prefix + "string", Schema.STRING, "é").getValue().getNativeObject());
        expect("a number", 5L, carry(prefix + "int64", Schema.INT64, 5L).getValue().getNativeObject());
        expect("a date", LocalDate.EPOCH, carry(prefix + "date", Schema.LOCAL_DATE, LocalDate.EPOCH).getValue().getNativeObject());
    }

    public void evolution() throws Exception {
        var topic = "evolving";
        GenericSchema<GenericRecord> first = avro(ID), second = avro(NOTE), priced = avro(PRICE);
        var producer = client.newProducer(first).topic(topic).create();
        producer.send(first.newRecordBuilder().set("id", 1L).build());
        producer.newMessage(second).value(second.newRecordBuilder().set("id", 2L).set("note", "new").build()).send();
        var encoded = second.encode(second.newRecordBuilder().set("id", 3L).set("note", "bytes").build());
        client.newProducer(Schema.AUTO_PRODUCE_BYTES()).topic(topic).create().send(encoded);

        var automatic = typed(topic, Schema.AUTO_CONSUME()).subscribe();
        expect("the first's fields", 1, next(automatic).getValue().getFields().size());
        expect("the second", "new", next(automatic).getValue().getField("note"));
        expect("the third's version", 1, (int) next(automatic).getSchemaVersion()[7]);
        var definition = SchemaDefinition.<Order>builder().withJsonDef(second.getSchemaInfo().getSchemaDefinition()).build();
        var newer = typed(topic, Schema.<Order>AVRO(definition)).subscribe();
        expect("the default of an added field", "none", next(newer).getValue().note);

        try {
            client.newProducer(priced).topic(topic).create();
            throw new AssertionError("a field with no default was added");
        } catch (IncompatibleSchemaException e) {
            expect(e.getMessage(), true, e.getMessage().contains("READER_FIELD_MISSING_DEFAULT_VALUE at price"));
        }
        var record = priced.newRecordBuilder().set("id", 4L).set("price", 1.5).build();
        expectThrow(IncompatibleSchemaException.class, () -> producer.newMessage(priced).value(record).send());
        expectThrow(IncompatibleSchemaException.class, () -> typed(topic, Schema.STRING).subscribe());
        expectThrow(PulsarAdminException.ConflictException.class, () -> admin.schemas().testCompatibility(topic, priced.getSchemaInfo()));

        admin.topicPolicies().setSchemaCompatibilityStrategy(topic, SchemaCompatibilityStrategy.ALWAYS_COMPATIBLE);
        expect("the verdict", true, admin.schemas().testCompatibility(topic, priced.getSchemaInfo()).isCompatibility());
        client.newProducer(priced).topic(topic).create().send(record);
        expect("the latest", 2L, admin.schemas().getSchemaInfoWithVersion(topic).getVersion());
        expect("the index", 3, admin.schemas().getSchemaMetadata(topic).index.size());
    }

    public void policies() throws Exception {
        String namespace = "public/strict", topic = namespace + "/t";
        admin.namespaces().createNamespace(namespace);
        admin.namespaces().setIsAllowAutoUpdateSchema(namespace, false);
        admin.namespaces().setSchemaValidationEnforced(namespace, true);
        admin.namespaces().setSchemaCompatibilityStrategy(namespace, SchemaCompatibilityStrategy.BACKWARD);
        var whole = admin.namespaces().getPolicies(namespace);
        expect("the policies", List.of(false, true, SchemaCompatibilityStrategy.BACKWARD),
                List.of(whole.is_allow_auto_update_schema, whole.schema_validation_enforced, whole.schema_compatibility_strategy));

        var schema = Schema.KeyValue(Schema.INT32, Schema.JSON(Order.class), KeyValueEncodingType.SEPARATED);
        expectThrow(IncompatibleSchemaException.class, () -> client.newProducer(schema).topic(topic).create());
        admin.schemas().createSchema(topic, schema.getSchemaInfo());
        client.newProducer(schema).topic(topic).create().close();
        expectThrow(IncompatibleSchemaException.class, () -> unbatched(topic));
        expect("on the topic", false, admin.topics().getSchemaValidationEnforced(topic, false));

        admin.topics().delete(topic);
        expectThrow(PulsarAdminException.NotFoundException.class, () -> admin.schemas().getSchemaInfo(topic));
    }

    public void retryAndDeadLetters() throws Exception {
        var schema = Schema.AVRO(Order.class);
        var consumer = typed("failing", schema).subscriptionName("s").subscriptionType(SubscriptionType.Shared).enableRetry(true)
                .deadLetterPolicy(DeadLetterPolicy.builder().maxRedeliverCount(1).build()).subscribe();
        client.newProducer(schema).topic("failing").create().send(Order.of(1));
        for (int i = 0; i < 2; i++) {
            var message = next(consumer);
            expect("try " + i, "note 1", message.getValue().note);
            consumer.reconsumeLater(message, 1, MILLISECONDS);
        }
        expect("the dead letter", "note 1", next(typed("failing-s-DLQ", Schema.AUTO_CONSUME()).subscribe()).getValue().getField("note"));
    }

    /** Such messages are what a build without schemas stored. */
    public void messagesWithoutAVersion() throws Exception {
        var schema = Schema.AVRO(Order.class);
        unbatched("older").send(schema.encode(Order.of(1)));
        expect("before there is a schema", 1L, next(typed("older", schema).subscribe()).getValue().id);
        client.newProducer(schema).topic("older").create().send(Order.of(2));
        var consumer = typed("older", schema).subscribe();
        expect("once there is", List.of(1L, 2L), List.of(next(consumer).getValue().id, next(consumer).getValue().id));
    }
}
