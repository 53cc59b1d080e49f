import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Adds the share consumer, which only 4.x has. */
public class ShareDriver extends Driver {
    private final List<ConsumerRecord<String, String>> polled = new ArrayList<>();
    private KafkaShareConsumer<String, String> sharer;

    ShareDriver(String seeds) {
        super(seeds);
    }

    public static void main(String[] args) throws Exception {
        new ShareDriver(args[0]).serve();
    }

    @Override
    void obey(String order, String[] args, List<Object> answer) throws Exception {
        if (sharer != null && order.equals("poll")) {
            polled.clear();
            sharer.poll(POLL_WAIT).forEach(polled::add);
            polled.forEach(r -> answer.add(format(r)));
        } else if (order.equals("settle")) {
            for (int i = 0; i < args.length; i++) {
                sharer.acknowledge(polled.get(i), AcknowledgeType.valueOf(args[i].toUpperCase(Locale.ROOT)));
            }
            for (var failure : sharer.commitSync().values()) {
                if (failure.isPresent()) {
                    throw failure.get();
                }
            }
        } else {
            super.obey(order, args, answer);
        }
    }

    @Override
    void openConsumer(String group, String topic, String protocol) {
        if (!protocol.equals("share")) {
            super.openConsumer(group, topic, protocol);
            return;
        }
        var config = config();
        config.put("group.id", group);
        config.put("share.acknowledgement.mode", "explicit");
        sharer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        sharer.subscribe(List.of(topic));
    }

    @Override
    void close() {
        if (sharer != null) {
            sharer.close();
        }
        sharer = null;
        super.close();
    }
}
