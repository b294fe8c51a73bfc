import java.time.Duration;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Bills every other order, exactly once.
 *
 * <p>It handles no error, and that is correct: an exception ends the process, and the next start
 * aborts what was left open and resumes from the committed offsets.
 */
public class Filter {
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
            for (var order : orders) {
                if (order.key().hashCode() % 2 == 0) {
                    producer.send(new ProducerRecord<>("invoices", order.key(), order.value()));
                }
            }
            // The offsets of orders that were dropped are committed too.
            producer.sendOffsetsToTransaction(orders.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
        }
    }
}
