// At least once: the listener says which order of a batch failed. Spring commits those before it, and
// delivers the rest again for as long as it takes.

import java.util.List;
import java.util.concurrent.CompletionException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.KafkaException;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.BatchListenerFailedException;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.util.backoff.FixedBackOff;

@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class BatchListener {
    private final KafkaTemplate<String, String> template;

    BatchListener(KafkaTemplate<String, String> template) {
        this.template = template;
    }

    public static void main(String[] arguments) {
        new SpringApplicationBuilder(BatchListener.class)
                .properties(
                        "logging.level.root=warn",
                        "spring.kafka.bootstrap-servers=${KAFKA_BOOTSTRAP_SERVERS}",
                        "spring.kafka.listener.type=batch",
                        "spring.kafka.consumer.auto-offset-reset=earliest",
                        "spring.kafka.consumer.isolation-level=read_committed",
                        "spring.kafka.consumer.max-poll-records=3",
                        "spring.kafka.consumer.properties.partition.assignment.strategy="
                                + CooperativeStickyAssignor.class.getName())
                .run(arguments);
    }

    @Bean
    static DefaultErrorHandler errorHandler() {
        return new DefaultErrorHandler(new FixedBackOff(100, FixedBackOff.UNLIMITED_ATTEMPTS));
    }

    @KafkaListener(topics = "orders", groupId = "billing")
    void bill(List<ConsumerRecord<String, String>> orders) {
        for (var order : orders) {
            try {
                template.send("invoices", order.key(), order.value()).join();
            } catch (CompletionException | KafkaException error) {
                throw new BatchListenerFailedException("The invoice was not sent", error, order);
            }
        }
    }
}
