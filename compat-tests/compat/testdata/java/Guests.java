import static java.util.concurrent.TimeUnit.SECONDS;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.api.schema.GenericRecord;
import org.apache.pulsar.common.schema.SchemaType;

/** A topic with both schema policies, to which a Kafka producer has written Avro of two versions. */
public class Guests extends Scenario {
    static final String TOPIC = "guests";
    static final byte[] BAD = {8, 'b', 'a', 'd'};

    public void readAndWrite() throws Exception {
        var consumer = client.newConsumer(Schema.AUTO_CONSUME()).topic(TOPIC).subscriptionName("s")
                .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest).subscribe();
        expectGuest(consumer, "version 0: nick=ann");
        expectGuest(consumer, "version 1: nick=bob age=42");

        // A batch is refused whole, and those around it are stored.
        var second = Schema.generic(admin.schemas().getSchemaInfo(TOPIC, 1));
        var unchecked = new Unchecked(second.getSchemaInfo());
        var batching = client.newProducer(unchecked).topic(TOPIC).compressionType(CompressionType.LZ4)
                .batchingMaxMessages(2).batchingMaxPublishDelay(1000, SECONDS).sendTimeout(0, SECONDS).create();
        var innocent = batching.sendAsync(new byte[] {0, 0});
        var guilty = batching.sendAsync(BAD);
        var behind = batching.sendAsync(new byte[] {6, 'c', 'a', 't', 2});
        batching.flushAsync();
        expectRefusal(innocent, "record 1 of the batch");
        expectRefusal(guilty, "nick");
        behind.get(PATIENCE_SECONDS, SECONDS);

        var chunking = client.newProducer(unchecked).topic(TOPIC).enableBatching(false).enableChunking(true)
                .chunkMaxMessageSize(1000).sendTimeout(0, SECONDS).create();
        expectRefusal(chunking.sendAsync(new byte[5000]), "chunked");
        expectRefusal(chunking.sendAsync(BAD), "nick");
        chunking.sendAsync(new byte[] {6, 'd', 'a', 'n', 4}).get(PATIENCE_SECONDS, SECONDS);

        expectRefusal(unbatched(TOPIC).sendAsync("text".getBytes()), "names no schema");
        var first = Schema.generic(admin.schemas().getSchemaInfo(TOPIC, 0));
        client.newProducer(first).topic(TOPIC).create().send(first.newRecordBuilder().set("nick", "eve").build());

        expectGuest(consumer, "version 1: nick=cat age=1");
        expectGuest(consumer, "version 1: nick=dan age=2");
        expectGuest(consumer, "version 0: nick=eve");
    }

    static void expectGuest(Consumer<GenericRecord> consumer, String want) throws Exception {
        var message = Objects.requireNonNull(consumer.receive(PATIENCE_SECONDS, SECONDS), "no message came");
        GenericRecord guest = message.getValue();
        expect("the type", SchemaType.AVRO, guest.getSchemaType());
        List<String> fields = new ArrayList<>();
        guest.getFields().forEach(f -> fields.add(f.getName() + "=" + guest.getField(f)));
        expect("a guest", want, "version " + ByteBuffer.wrap(message.getSchemaVersion()).getLong() + ": " + String.join(" ", fields));
    }

    static void expectRefusal(CompletableFuture<MessageId> send, String cause) throws Exception {
        try {
            send.get(PATIENCE_SECONDS, SECONDS);
        } catch (ExecutionException e) {
            if (e.getCause() instanceof PulsarClientException.NotAllowedException && e.getMessage().contains(cause)) {
                return;
            }
            throw e;
        }
        throw new AssertionError("it was stored; want a refusal that says " + cause);
    }

    /** Claims a schema and sends any bytes. */
    record Unchecked(org.apache.pulsar.common.schema.SchemaInfo getSchemaInfo) implements Schema<byte[]> {
        @Override public byte[] encode(byte[] message) {
            return message;
        }

        @Override public Schema<byte[]> clone() {
            return this;
        }
    }
}
