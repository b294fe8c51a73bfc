import java.time.Duration;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Bills orders twice: it takes an idempotent producer for exactly-once processing.
 *
 * <p>Idempotence removes the repeats of one producer's retries. A restarted worker is a new one.
 */
public class FlawedIdempotenceOnly {
    public static void main(String[] arguments) throws Exception {
        var producer = Clients.producerWith("enable.idempotence", true); // The flaw: no transaction.
        var consumer = Clients.consumerOf("orders");
        while (true) {
            var orders = consumer.poll(Duration.ofMillis(100));
            if (orders.isEmpty()) {
                continue;
            }
            for (var order : orders) {
                producer.send(new ProducerRecord<>("invoices", order.key(), order.value())).get();
            }
            consumer.commitSync();
        }
    }
}
