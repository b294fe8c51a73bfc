// Correct, exactly once: Kafka Streams copies each order under exactly_once_v2.

import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

public final class StreamsPassThrough {
    public static void main(String[] arguments) {
        var builder = new StreamsBuilder();
        builder.stream("orders").to("invoices");
        StreamsApp.run(builder, StreamsConfig.EXACTLY_ONCE_V2);
    }
}
