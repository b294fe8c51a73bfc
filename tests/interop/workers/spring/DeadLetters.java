// Correct, at least once: an order is billed, or goes to orders-dlt after Spring's ten attempts.
//
// With --billing.dead-letters=false it is flawed: Spring's own error handler logs the order and
// goes on. With --billing.await-send=false it is flawed too: the offset is committed whatever
// becomes of the invoice.

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.json.JsonParserFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;

@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class DeadLetters {
    private final KafkaTemplate<String, String> template;
    private final boolean awaitSend;

    DeadLetters(KafkaTemplate<String, String> template, @Value("${billing.await-send:true}") boolean awaitSend) {
        this.template = template;
        this.awaitSend = awaitSend;
    }

    public static void main(String[] arguments) {
        new SpringApplicationBuilder(DeadLetters.class)
                .properties(
                        "logging.level.root=warn",
                        "spring.kafka.bootstrap-servers=${KAFKA_BOOTSTRAP_SERVERS}",
                        "spring.kafka.consumer.auto-offset-reset=earliest")
                .run(arguments);
    }

    @Bean
    @ConditionalOnProperty(name = "billing.dead-letters", matchIfMissing = true)
    DefaultErrorHandler errorHandler() {
        return new DefaultErrorHandler(new DeadLetterPublishingRecoverer(template));
    }

    @KafkaListener(topics = "orders", groupId = "billing")
    void bill(ConsumerRecord<String, String> order) {
        var cents = (Number) JsonParserFactory.getJsonParser().parseMap(order.value()).get("cents");
        if (cents.longValue() < 0) {
            throw new IllegalArgumentException("order " + order.key() + " has a negative amount");
        }
        var sent = template.send("invoices", order.key(), order.value());
        if (awaitSend) {
            sent.join();
        }
    }
}
