import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.api.transaction.Transaction;
import org.apache.pulsar.client.api.transaction.TransactionCoordinatorClientException;

/** Sends and acknowledgements in transactions. */
public class Transactions extends Scenario {
    /** Moves messages from one topic to two, one of them partitioned: first aborted, then committed. */
    public void acrossTopics() throws Exception {
        transact(httpUrl);
        admin.topics().createPartitionedTopic("txn-left", 3);
        admin.topics().createNonPartitionedTopic("txn-right");
        admin.topicPolicies().setDeduplicationStatus("txn-right", true);
        var in = consumer("txn-in", SubscriptionType.Shared).enableBatchIndexAcknowledgment(true).subscribe();
        var left = consumer("txn-left", SubscriptionType.Shared).subscribe();
        var producers = List.of(batching("txn-left").create(), batching("txn-right").create());
        send(batching("txn-in").create(), range(0, 100));

        for (boolean commit : List.of(false, true)) {
            var txn = begin();
            var messages = receive(in, 100);
            expect("input", range(0, 100), sorted(messages));
            var steps = new ArrayList<CompletableFuture<?>>();
            for (var message : messages) {
                steps.add(in.acknowledgeAsync(message.getMessageId(), txn));
            }
            for (var producer : producers) {
                // Messages wait for the first to have added its partition, and a flush would miss them.
                var sends = messages.stream().map(m -> producer.newMessage(txn).key(m.getKey()).value(m.getData()).sendAsync()).toList();
                eventually("sends answered", true, () -> {
                    producer.flush();
                    return sends.stream().allMatch(CompletableFuture::isDone);
                });
                steps.addAll(sends);
            }
            steps.forEach(CompletableFuture::join);
            expectNothing(left);
            (commit ? txn.commit() : txn.abort()).get();
        }
        expect("left", range(0, 100), sorted(receive(left, 100)));
        expect("right", range(0, 100), readAll("txn-right").stream().sorted().toList());
        expect("backlog", 0L, backlog("txn-in"));
        expectNothing(in);
        expectNothing(left);
    }

    public void conflictsAndCumulativeAcks() throws Exception {
        transact(serviceUrl);
        var consumer = consumer("txn-acks", SubscriptionType.Exclusive).subscribe();
        var ids = send(unbatched("txn-acks"), range(0, 5));
        receive(consumer, 5);
        Transaction first = begin(), second = begin();
        consumer.acknowledgeCumulativeAsync(ids.get(2), first).get();
        expectCause(PulsarClientException.TransactionConflictException.class, consumer.acknowledgeAsync(ids.get(1), second));
        first.abort().get();
        second.abort().get();
        expect("given back", range(0, 3), numbers(receive(consumer, 3)));

        var third = begin();
        consumer.acknowledgeCumulativeAsync(ids.get(3), third).get();
        third.commit().get();
        consumer.close();
        expect("what is left", 4, number(receive(consumer("txn-acks", SubscriptionType.Exclusive).subscribe())));
        expectCause(TransactionCoordinatorClientException.class, client.newTransaction().withTransactionTimeout(10_000, MINUTES).build());
    }

    /** A reader stops at the last committed message, behind which are one aborted and one timed out (Pulsar's 11877). */
    public void readerAfterAbortAndTimeout() throws Exception {
        transact(serviceUrl);
        var producer = client.newProducer().topic("txn-read").enableBatching(false).enableChunking(true).chunkMaxMessageSize(500).create();
        var committed = begin();
        producer.newMessage(committed).value(("0".repeat(2000) + "1").getBytes()).send();
        committed.commit().get();
        var aborted = begin();
        producer.newMessage(aborted).value("2".getBytes()).send();
        aborted.abort().get();
        expect("read", List.of(1), readAll("txn-read"));

        var late = client.newTransaction().withTransactionTimeout(3000, MILLISECONDS).build().get();
        producer.newMessage(late).value("3".getBytes()).send();
        producer.send("4".getBytes());
        eventually("read", List.of(1, 4), () -> readAll("txn-read"));
    }

    /** Commits without pause. Its first line of output has a node killed, and no call may fail. */
    public void failover() throws Exception {
        transact(serviceUrl);
        admin.namespaces().setDeduplicationStatus("public/default", true);
        var producer = unbatched("txn-failover");
        var open = new ArrayList<Transaction>();
        while (open.size() < 16) { // one at each coordinator
            open.add(begin());
        }
        for (int n : range(0, 200)) {
            if (n == 5) {
                System.out.println("under way");
            }
            var txn = n < 184 ? begin() : open.get(n - 184);
            producer.newMessage(txn).value(Integer.toString(n).getBytes()).send();
            txn.commit().get();
        }
        expect("read", range(0, 200), readAll("txn-failover"));
    }

    private void transact(String url) throws Exception {
        client = PulsarClient.builder().serviceUrl(url).enableTransaction(true).build();
    }

    private Transaction begin() throws Exception {
        return client.newTransaction().withTransactionTimeout(5, MINUTES).build().get();
    }

    private List<Integer> readAll(String topic) throws Exception {
        var numbers = new ArrayList<Integer>();
        try (var reader = client.newReader().topic(topic).startMessageId(MessageId.earliest).create()) {
            while (reader.hasMessageAvailable()) {
                numbers.add(number(reader.readNext()));
            }
        }
        return numbers;
    }

    private static void expectCause(Class<? extends Exception> want, CompletableFuture<?> future) {
        expectThrow(want, () -> {
            try {
                future.get();
            } catch (ExecutionException e) {
                throw (Exception) e.getCause();
            }
        });
    }
}
