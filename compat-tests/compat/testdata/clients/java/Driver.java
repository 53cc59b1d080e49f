import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Kafka's Java client, 3.x or 4.x, by the orders of driver_test.go. */
public class Driver {
    static final Duration POLL_WAIT = Duration.ofMillis(200);
    private static final String RETENTION = "retention.ms";

    private String seeds;
    private final Admin admin;
    private KafkaProducer<String, String> producer;
    private KafkaConsumer<String, String> consumer;

    Driver(String seeds) {
        this.seeds = seeds;
        admin = Admin.create(config());
    }

    public static void main(String[] args) throws Exception {
        new Driver(args[0]).serve();
    }

    void serve() throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            var words = line.split(" ");
            var answer = new ArrayList<Object>(List.of("ok"));
            try {
                obey(words[0], Arrays.copyOfRange(words, 1, words.length), answer);
                System.out.println(String.join(" ", answer.stream().map(Object::toString).toList()));
            } catch (Exception e) {
                e.printStackTrace();
                System.out.println(("error " + e + ", from " + e.getCause()).replace('\n', ' '));
            }
        }
    }

    Map<String, Object> config() {
        return new HashMap<>(Map.of("bootstrap.servers", seeds));
    }

    // 3.x has only the call to list groups that 4.x deprecates.
    @SuppressWarnings({"deprecation", "removal"})
    void obey(String order, String[] args, List<Object> answer) throws Exception {
        var name = args.length > 0 ? args[0] : "";
        var names = List.of(name);
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
        switch (order) {
            case "create_topic" -> {
                var topic = new NewTopic(name, Integer.parseInt(args[1]), (short) 3).configs(Map.of(RETENTION, args[2]));
                admin.createTopics(List.of(topic)).all().get();
            }
            case "add_partitions" ->
                admin.createPartitions(Map.of(name, NewPartitions.increaseTo(Integer.parseInt(args[1])))).all().get();
            case "set_retention" -> {
                var change = new AlterConfigOp(new ConfigEntry(RETENTION, args[1]), AlterConfigOp.OpType.SET);
                admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
            }
            case "describe_topic" -> {
                answer.add(admin.describeTopics(names).allTopicNames().get().get(name).partitions().size());
                answer.add(admin.describeConfigs(List.of(resource)).all().get().get(resource).get(RETENTION).value());
            }
            case "list_topics" -> answer.addAll(admin.listTopics().names().get());
            case "delete_topic" -> admin.deleteTopics(names).all().get();
            case "list_groups" -> admin.listConsumerGroups().all().get().forEach(g -> answer.add(g.groupId()));
            case "count_members" -> answer.add(admin.describeConsumerGroups(names).all().get().get(name).members().size());
            case "delete_group" -> admin.deleteConsumerGroups(names).all().get();
            case "seeds" -> seeds = name;
            case "open" -> {
                openProducer(args[0], args[1]);
                openConsumer(args[2], args[3], args[4]);
            }
            case "close" -> close();
            case "send" -> send(name, Arrays.copyOfRange(args, 1, args.length), answer);
            case "poll" -> consumer.poll(POLL_WAIT).forEach(r -> answer.add(format(r)));
            case "save" -> consumer.commitSync();
            case "begin" -> producer.beginTransaction();
            case "send_offsets" -> {
                var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
                consumer.assignment().forEach(p -> offsets.put(p, new OffsetAndMetadata(consumer.position(p))));
                producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            }
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            default -> throw new IllegalArgumentException("no order is named " + order);
        }
    }

    private void openProducer(String codec, String transactionalId) {
        if (codec.equals("-")) {
            return;
        }
        var config = config();
        config.put("compression.type", codec);
        config.put("transactional.id", transactionalId.equals("-") ? null : transactionalId);
        producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        if (!transactionalId.equals("-")) {
            producer.initTransactions();
        }
    }

    void openConsumer(String group, String topic, String protocol) {
        if (group.equals("-")) {
            return;
        }
        var config = config();
        config.putAll(Map.of(
            "group.id", group, "group.protocol", protocol, "enable.auto.commit", false,
            "auto.offset.reset", "earliest", "isolation.level", "read_committed"));
        if (protocol.equals("classic")) {
            config.put("heartbeat.interval.ms", 500);
        }
        consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
    }

    void close() {
        if (producer != null) {
            producer.close();
        }
        if (consumer != null) {
            consumer.close();
        }
        producer = null;
        consumer = null;
    }

    private void send(String topic, String[] records, List<Object> offsets) throws Exception {
        var receipts = new ArrayList<Future<RecordMetadata>>();
        for (var text : records) {
            var f = text.split(",");
            var record = new ProducerRecord<>(topic, Integer.valueOf(f[0]), Long.valueOf(f[2]), f[3], f[4]);
            record.headers().add("h", f[5].getBytes(UTF_8));
            receipts.add(producer.send(record));
        }
        for (var receipt : receipts) {
            offsets.add(receipt.get().offset());
        }
    }

    static String format(ConsumerRecord<String, String> r) {
        var header = new String(r.headers().lastHeader("h").value(), UTF_8);
        return "%d,%d,%d,%s,%s,%s".formatted(r.partition(), r.offset(), r.timestamp(), r.key(), r.value(), header);
    }
}
