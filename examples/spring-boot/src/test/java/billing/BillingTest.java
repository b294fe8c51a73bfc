package billing;

import dev.ktrial.Cluster;
import dev.ktrial.Ktrial;
import dev.ktrial.Promise;
import dev.ktrial.Rule;
import dev.ktrial.Until;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.context.SpringBootTest;

@SpringBootTest
@Ktrial(topics = {"orders", "invoices"})
class BillingTest {
    @ParameterizedTest
    @ValueSource(strings = {"Produce", "EndTxn"})
    void aLostReplyDoesNotRepeatAnInvoice(String request, Cluster cluster) {
        cluster.promise(Promise.exactlyOnce("orders", "invoices"));
        cluster.addFault(Rule.dropResponse().api(request));
        cluster.write("orders", "order-1", "two coffees");
        cluster.await(Until.groupDrained("billing", "orders"));
    } // It fails if the rule never fired, or if the invoice was lost or repeated.
}
