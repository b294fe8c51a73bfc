// At least once: Flume's Kafka sink takes the orders from its Kafka channel.

import java.util.List;
import java.util.Map;
import org.apache.flume.Context;
import org.apache.flume.SinkRunner;
import org.apache.flume.channel.kafka.KafkaChannel;
import org.apache.flume.conf.Configurables;
import org.apache.flume.sink.DefaultSinkProcessor;
import org.apache.flume.sink.kafka.KafkaSink;

public final class FlumeCopy {
    public static void main(String[] arguments) {
        var servers = System.getenv("KAFKA_BOOTSTRAP_SERVERS");
        var channel = new KafkaChannel();
        channel.setName("orders");
        Configurables.configure(channel, new Context(Map.of(
                "kafka.bootstrap.servers", servers,
                "kafka.topic", "orders",
                "kafka.consumer.group.id", "billing",
                "kafka.consumer.auto.offset.reset", "earliest",
                "kafka.consumer.isolation.level", "read_committed",
                "parseAsFlumeEvent", "false")));
        channel.start();

        var sink = new KafkaSink();
        sink.setName("invoices");
        sink.setChannel(channel);
        Configurables.configure(sink, new Context(Map.of(
                "kafka.bootstrap.servers", servers,
                "kafka.topic", "invoices",
                "kafka.producer.acks", "all")));
        var processor = new DefaultSinkProcessor();
        processor.setSinks(List.of(sink));
        new SinkRunner(processor).start();
    }
}
