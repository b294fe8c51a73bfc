// Exactly once, as Spring Boot sets it up when it is given a prefix for transactional ids.

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ContainerCustomizer;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.util.backoff.FixedBackOff;

@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class TransactionalListener {
    private final KafkaTemplate<String, String> template;

    TransactionalListener(KafkaTemplate<String, String> template) {
        this.template = template;
    }

    public static void main(String[] arguments) {
        new SpringApplicationBuilder(TransactionalListener.class)
                .properties(
                        "logging.level.root=warn",
                        "spring.kafka.bootstrap-servers=${KAFKA_BOOTSTRAP_SERVERS}",
                        "spring.kafka.producer.transaction-id-prefix=billing-",
                        "spring.kafka.consumer.auto-offset-reset=earliest",
                        "spring.kafka.consumer.isolation-level=read_committed")
                .run(arguments);
    }

    // The process ends once its only container has stopped.
    @Bean
    @ConditionalOnProperty("billing.careful")
    static ContainerCustomizer<Object, Object, ConcurrentMessageListenerContainer<Object, Object>> stopWhenFenced() {
        return container -> container.getContainerProperties().setStopContainerWhenFenced(true);
    }

    // By default, Spring repeats a record whose commit timed out, and skips one that has failed ten times.
    @Bean
    @ConditionalOnProperty("billing.careful")
    static DefaultAfterRollbackProcessor<Object, Object> exitAfterRollback() {
        return new DefaultAfterRollbackProcessor<>((order, error) -> Runtime.getRuntime().halt(1), new FixedBackOff(0, 0));
    }

    @KafkaListener(topics = "orders", groupId = "billing")
    void bill(ConsumerRecord<String, String> order) {
        template.send("invoices", order.key(), order.value());
    }
}
