import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The clients that the Java workers share. */
final class Clients {
    private static final String SERVERS = System.getenv("KAFKA_BOOTSTRAP_SERVERS");

    static KafkaConsumer<String, String> consumerOf(String topic) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", SERVERS,
                "group.id", "billing",
                "isolation.level", "read_committed",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "max.poll.records", 2);
        var text = new StringDeserializer();
        var consumer = new KafkaConsumer<>(settings, text, text);
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    static KafkaProducer<String, String> producerWith(String name, Object value) {
        Map<String, Object> settings = Map.of("bootstrap.servers", SERVERS, name, value);
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }
}
