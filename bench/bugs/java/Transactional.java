// Exactly once: an invoice and its offset share a transaction. Any error closes the clients and ends
// the process.

import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

public final class Transactional {
    public static void main(String[] arguments) {
        var servers = System.getenv("KAFKA_BOOTSTRAP_SERVERS");
        // As with the defaults, a call gives up in half the time that a delivery does.
        Map<String, Object> producing = Map.of(
                "bootstrap.servers", servers,
                "transactional.id", "billing",
                "request.timeout.ms", 2_500,
                "max.block.ms", 5_000,
                "delivery.timeout.ms", 10_000);
        Map<String, Object> consuming = Map.of(
                "bootstrap.servers", servers,
                "group.id", "billing",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "isolation.level", "read_committed");

        try (var producer = new KafkaProducer<>(producing, new StringSerializer(), new StringSerializer());
                var consumer = new KafkaConsumer<>(consuming, new StringDeserializer(), new StringDeserializer())) {
            producer.initTransactions();
            consumer.subscribe(List.of("orders"));
            while (true) {
                for (var order : consumer.poll(Duration.ofSeconds(1))) {
                    var partition = new TopicPartition(order.topic(), order.partition());
                    var offsets = Map.of(partition, new OffsetAndMetadata(order.offset() + 1));
                    producer.beginTransaction();
                    producer.send(new ProducerRecord<>("invoices", order.key(), order.value()));
                    producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
                    producer.commitTransaction();
                }
            }
        }
    }
}
