import java.time.Duration;
import java.util.HashMap;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;

/**
 * Bills an order twice: it commits the offset of the last order that it read.
 *
 * <p>A committed offset names the next record to read, so each restart repeats one order.
 */
public class FlawedOffByOne {
    public static void main(String[] arguments) {
        var producer = Clients.producerWith("transactional.id", "billing-1");
        producer.initTransactions();
        var consumer = Clients.consumerOf("orders");
        while (true) {
            var orders = consumer.poll(Duration.ofMillis(100));
            if (orders.isEmpty()) {
                continue;
            }
            producer.beginTransaction();
            var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
            for (var order : orders) {
                producer.send(new ProducerRecord<>("invoices", order.key(), order.value()));
                offsets.put(
                        new TopicPartition(order.topic(), order.partition()),
                        new OffsetAndMetadata(order.offset())); // The flaw: it needs + 1.
            }
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            producer.commitTransaction();
        }
    }
}
