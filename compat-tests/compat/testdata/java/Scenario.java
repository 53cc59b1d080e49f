import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.apache.pulsar.client.admin.PulsarAdmin;
import org.apache.pulsar.client.api.*;

/** What the scenarios share. A scenario is a public method of a subclass, and throws if it fails. */
abstract class Scenario {
    static final int PATIENCE_SECONDS = 30;

    String serviceUrl;
    String httpUrl;
    PulsarClient client;
    PulsarAdmin admin;

    /** Arguments: a class and its method as Class.method, a pulsar:// URL and an http:// URL. */
    public static void main(String[] args) {
        String[] name = args[0].split("\\.");
        try (var client = PulsarClient.builder().serviceUrl(args[1]).build();
                var admin = PulsarAdmin.builder().serviceHttpUrl(args[2]).build()) {
            var scenario = (Scenario) Class.forName(name[0]).getDeclaredConstructor().newInstance();
            scenario.serviceUrl = args[1];
            scenario.httpUrl = args[2];
            scenario.client = client;
            scenario.admin = admin;
            scenario.getClass().getMethod(name[1]).invoke(scenario);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    /** A consumer from the start of the topic, whose acknowledgements are confirmed. */
    ConsumerBuilder<byte[]> consumer(String topic, SubscriptionType type) {
        return client.newConsumer().topic(topic).subscriptionName("s").subscriptionType(type)
                .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest)
                .isAckReceiptEnabled(true).acknowledgmentGroupTime(0, SECONDS);
    }

    Producer<byte[]> unbatched(String topic) throws Exception {
        return client.newProducer().topic(topic).enableBatching(false).create();
    }

    /** A producer whose batches end only at a flush. */
    ProducerBuilder<byte[]> batching(String topic) {
        return client.newProducer().topic(topic).batchingMaxPublishDelay(1000, SECONDS);
    }

    static List<Integer> range(int from, int to) {
        return IntStream.range(from, to).boxed().toList();
    }

    /** Sends numbers, under twenty keys. */
    static List<MessageId> send(Producer<byte[]> producer, List<Integer> numbers) throws Exception {
        var sends = new ArrayList<CompletableFuture<MessageId>>();
        for (int n : numbers) {
            sends.add(producer.newMessage().key("key" + n % 20).value(Integer.toString(n).getBytes()).sendAsync());
        }
        producer.flush();
        return sends.stream().map(CompletableFuture::join).toList();
    }

    static Message<byte[]> receive(Consumer<byte[]> consumer) throws Exception {
        return Objects.requireNonNull(consumer.receive(PATIENCE_SECONDS, SECONDS), "no message came");
    }

    static List<Message<byte[]>> receive(Consumer<byte[]> consumer, int count) throws Exception {
        var messages = new ArrayList<Message<byte[]>>();
        while (messages.size() < count) {
            messages.add(receive(consumer));
        }
        return messages;
    }

    /** Receives count messages in all, and returns each consumer's share. */
    static List<List<Message<byte[]>>> shares(List<Consumer<byte[]>> consumers, int count) throws Exception {
        List<List<Message<byte[]>>> shares = new ArrayList<>();
        consumers.forEach(c -> shares.add(new ArrayList<>()));
        eventually("messages received", count, () -> {
            for (int i = 0; i < consumers.size(); i++) {
                for (Message<byte[]> m; (m = consumers.get(i).receive(10, MILLISECONDS)) != null; ) {
                    shares.get(i).add(m);
                }
            }
            return shares.stream().mapToInt(List::size).sum();
        });
        return shares;
    }

    static int number(Message<byte[]> message) {
        return Integer.parseInt(new String(message.getData()));
    }

    static List<Integer> numbers(List<Message<byte[]>> messages) {
        return messages.stream().map(Scenario::number).toList();
    }

    static List<Integer> sorted(List<Message<byte[]>> messages) {
        return numbers(messages).stream().sorted().toList();
    }

    long backlog(String topic) throws Exception {
        return admin.topics().getStats(topic).getSubscriptions().get("s").getMsgBacklog();
    }

    static void expect(String what, Object want, Object got) {
        if (!Objects.deepEquals(want, got)) {
            throw new AssertionError(what + ": got " + got + ", want " + want);
        }
    }

    static void expectNothing(Consumer<byte[]> consumer) throws Exception {
        var message = consumer.receive(500, MILLISECONDS);
        expect("an extra message", null, message == null ? null : message.getMessageId());
    }

    static void eventually(String what, Object want, Callable<Object> got) throws Exception {
        long deadline = System.nanoTime() + SECONDS.toNanos(PATIENCE_SECONDS);
        Object last;
        while (!Objects.equals(want, last = got.call()) && System.nanoTime() < deadline) {
            Thread.sleep(20);
        }
        expect(what, want, last);
    }

    interface Action {
        void run() throws Exception;
    }

    static void expectThrow(Class<? extends Exception> want, Action action) {
        try {
            action.run();
        } catch (Exception e) {
            if (want.isInstance(e)) {
                return;
            }
            throw new AssertionError("want " + want, e);
        }
        throw new AssertionError("it succeeded; want " + want);
    }
}
