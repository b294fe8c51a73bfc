import static org.junit.jupiter.api.Assertions.assertEquals;

import dev.ktrial.Cluster;
import dev.ktrial.Ktrial;
import dev.ktrial.Rule;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.Test;

@Ktrial(topics = "orders:3")
class CheckoutTest {
    @Test
    void anOrderIsStoredOnceWhenTheReplyToItsCommitIsLost(Cluster cluster) {
        cluster.addFault(Rule.dropResponse().api("EndTxn"));

        Map<String, Object> settings =
                Map.of("bootstrap.servers", cluster.bootstrapServers(), "transactional.id", "checkout");
        var text = new StringSerializer();
        try (var producer = new KafkaProducer<>(settings, text, text)) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>("orders", "17", "two teas"));
            producer.commitTransaction();
        }

        assertEquals(1, cluster.committedRecords("orders").size());
    }
}
