package billing;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dev.ktrial.Ktrial;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import org.apache.kafka.common.TopicPartition;
import org.junit.jupiter.api.RepeatedTest;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.test.context.EmbeddedKafka;
import org.springframework.kafka.test.utils.KafkaTestUtils;
import org.springframework.test.annotation.DirtiesContext;

/** Ten tests that use only Spring's own clients, so that the broker is all that differs. */
@SpringBootTest(properties = "spring.kafka.consumer.fetch-max-wait=10ms")
abstract class Suite {
    @Autowired KafkaTemplate<String, String> kafka;
    @Autowired ConsumerFactory<String, String> consumers;

    @RepeatedTest(10)
    void anOrderIsBilled() {
        var invoices = List.of(new TopicPartition("invoices", 0));
        String order = UUID.randomUUID().toString();
        try (var consumer = consumers.createConsumer()) {
            consumer.assign(invoices);
            consumer.seek(invoices.get(0), consumer.endOffsets(invoices).get(invoices.get(0)));

            kafka.executeInTransaction(transaction -> transaction.send("orders", order, "two teas"));

            var invoice = KafkaTestUtils.getRecords(consumer, Duration.ofMinutes(2), 1).iterator().next();
            assertEquals(order, invoice.key());
        }
    }

    @Ktrial(topics = {"orders", "invoices"})
    static class KtrialForEach extends Suite {}

    @Ktrial(topics = {"orders", "invoices"}, shared = true)
    static class KtrialShared extends Suite {}

    @EmbeddedKafka(topics = {"orders", "invoices"}, partitions = 1, kraft = true, brokerProperties = {
        "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1"
    })
    static class EmbeddedShared extends Suite {}

    @DirtiesContext(classMode = DirtiesContext.ClassMode.AFTER_EACH_TEST_METHOD)
    static class EmbeddedForEach extends EmbeddedShared {}
}
