// Flawed, as exactly once: it counts under at_least_once, so a crash between its output and its
// commit counts orders again. The cache holds the output until the first commit, after 30 s.
// With --fixed it is correct: it counts under exactly_once_v2. Its first argument is its output.

import java.util.List;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;

public final class StreamsCount {
    public static void main(String[] arguments) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream("orders")
                .groupByKey()
                // RocksDB would leave a copy of its native library behind at each kill.
                .count(Materialized.as(Stores.inMemoryKeyValueStore("counts")))
                .toStream()
                .mapValues(count -> "{\"count\":" + count + "}")
                .to(arguments[0]);
        var fixed = List.of(arguments).contains("--fixed");
        StreamsApp.run(builder, fixed ? StreamsConfig.EXACTLY_ONCE_V2 : StreamsConfig.AT_LEAST_ONCE);
    }
}
