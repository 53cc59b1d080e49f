import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Joins orders (id: customer) to payments (id: amount), and writes paid (id: "customer amount"),
 * counts ("customer@minute": orders so far) and totals (customer: amount so far).
 * Its arguments are the bootstrap servers and a directory for state.
 */
public class Totals implements StateRestoreListener {
  private static final Duration GRACE = Duration.ofHours(6); // nothing is ever too late to count

  public static void main(String[] args) {
    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, String> paid = builder.<String, String>stream("orders").join(
        builder.<String, String>stream("payments"),
        (customer, amount) -> customer + " " + amount,
        JoinWindows.ofTimeDifferenceAndGrace(Duration.ofMinutes(1), GRACE),
        StreamJoined.as("join"));
    paid.to("paid");

    KGroupedStream<String, String> amounts = paid
        .map((id, both) -> KeyValue.pair(both.split(" ")[0], both.split(" ")[1]))
        .groupByKey(Grouped.as("by-customer"));
    amounts.windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), GRACE))
        .count(Materialized.as("counts"))
        .toStream()
        .map((at, count) -> KeyValue.pair(at.key() + "@" + at.window().start(), count.toString()))
        .to("counts");
    amounts.reduce((sum, amount) -> Long.toString(Long.parseLong(sum) + Long.parseLong(amount)), Materialized.as("totals"))
        .toStream()
        .to("totals");

    Properties config = new Properties();
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, "totals");
    config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
    config.put(StreamsConfig.STATE_DIR_CONFIG, args[1]);
    config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    config.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, 2);
    config.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    config.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    // Every step of a count is written, so that one repeated or lost shows.
    config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
    // A restart takes the place of the killed members, and need not wait out their sessions.
    config.put("main.consumer.group.instance.id", "only");

    KafkaStreams streams = new KafkaStreams(builder.build(), config);
    streams.setGlobalStateRestoreListener(new Totals());
    streams.setStateListener((now, before) -> {
      System.out.println("state " + now);
      if (now == KafkaStreams.State.ERROR) {
        Runtime.getRuntime().halt(1);
      }
    });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  @Override
  public void onRestoreStart(TopicPartition changelog, String store, long from, long to) {}

  @Override
  public void onBatchRestored(TopicPartition changelog, String store, long upTo, long records) {}

  @Override
  public void onRestoreEnd(TopicPartition changelog, String store, long records) {
    System.out.println("restored " + records + " records of " + store);
  }
}
