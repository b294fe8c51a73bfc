// Run with: ktrial run --topic orders:1 -- mvn test

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.Test;

class CheckoutTest {
    @Test
    void anOrderIsStoredOnceWhenTheReplyToItsCommitIsLost() throws Exception {
        var lostReply = control("POST", "/faults", "api=EndTxn,action=drop_response");

        Map<String, Object> settings = Map.of(
            "bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"),
            "transactional.id", "checkout");
        var text = new StringSerializer();
        try (var producer = new KafkaProducer<>(settings, text, text)) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>("orders", "17", "two teas"));
            producer.commitTransaction();
        }

        assertEquals(1, control("GET", "/faults/" + lostReply.get("id"), "").get("hits").asInt());
        var orders = control("GET", "/topics/orders/records", "");
        assertEquals(List.of("two teas"), orders.findValuesAsText("value"));
    }

    static JsonNode control(String method, String path, String body) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(System.getenv("KTRIAL_CONTROL_URL") + path))
            .method(method, BodyPublishers.ofString(body));
        var response = HttpClient.newHttpClient().send(request.build(), BodyHandlers.ofString());
        assertEquals(200, response.statusCode(), response.body());
        return new ObjectMapper().readTree(response.body());
    }
}
