import java.util.Properties;
import java.util.concurrent.Semaphore;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Counts the values of one topic into another, through a repartition topic and a RocksDB store.
 *
 * <p>Arguments: BOOTSTRAP APPLICATION_ID STATE_DIR SOURCE SINK [COUNT]. Once it has written COUNT
 * for some word it prints "stalled" and stands still, with its transaction open.
 */
public final class WordCount {
    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", args[1]);
        settings.put("group.instance.id", args[1]);
        settings.put("state.dir", args[2]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("transaction.timeout.ms", 60_000);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // A cache would merge updates, and each one is evidence.
        settings.put("statestore.cache.max.bytes", 0);

        var topology = new StreamsBuilder();
        var counts = topology.<String, String>stream(args[3])
                .groupBy((key, word) -> word)
                .count(Materialized.as("counts"))
                .toStream()
                .mapValues(count -> count.toString());
        counts.to(args[4]);
        if (args.length > 5) {
            counts.filter((word, count) -> count.equals(args[5])).foreach((word, count) -> {
                System.out.println("stalled");
                new Semaphore(0).acquireUninterruptibly();
            });
        }
        new KafkaStreams(topology.build(), settings).start();
    }
}
