package billing;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;

/** Writes an invoice for each order, in the transaction that commits the order's offset. */
@SpringBootApplication
public class Billing {
    private final KafkaTemplate<String, String> kafka;

    Billing(KafkaTemplate<String, String> kafka) {
        this.kafka = kafka;
    }

    @KafkaListener(topics = "orders", groupId = "billing")
    void bill(ConsumerRecord<String, String> order) {
        kafka.send("invoices", order.key(), "invoice for " + order.value());
    }

    /** Runs until it is stopped. */
    public static void main(String[] arguments) {
        SpringApplication.run(Billing.class, arguments);
    }
}
