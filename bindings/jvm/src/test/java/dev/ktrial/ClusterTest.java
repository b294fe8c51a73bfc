package dev.ktrial;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

@Ktrial(topics = {"orders:2", "invoices"})
@Timeout(value = 300, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ClusterTest {
    /** Connects, and sends an ApiVersions request from the client {@code c}. */
    static Socket ask(String address) throws IOException {
        var socket = new Socket(address.split(":")[0], Integer.parseInt(address.split(":")[1]));
        socket.getOutputStream().write(HexFormat.of().parseHex("0000000b0012000000000007000163"));
        return socket;
    }

    @Test
    void recordsKeepTheirBytesAndOnlyCommittedOnesAreRead(Cluster cluster) {
        var raw = NewRecord.ofBytes(new byte[] {-1}, null).header("h", "é").partition(1).timestamp(5);
        cluster.createTopic("kept", 2, 1, Map.of("retention.ms", -1));
        cluster.writeAborted("kept", NewRecord.of("a", "never"));
        cluster.writeCommitted("kept", raw);
        var undecided = cluster.writeOpen("kept", NewRecord.of(null, "\"☕\" 🍵\n").partition(1));

        assertEquals(1, cluster.committedRecords("kept").size());
        StoredRecord stored = cluster.committedRecords("kept").get(0);
        assertArrayEquals(new byte[] {-1}, stored.keyBytes());
        assertNull(stored.value());
        assertEquals(List.of(1, 5L), List.of(stored.partition(), stored.timestamp()));
        assertEquals("é", stored.headers().get(0).value());
        undecided.commit();
        assertEquals("\"☕\" 🍵\n", cluster.committedRecords("kept").get(1).value());
        assertEquals(Map.of(), cluster.groupOffsets("a group/with odd letters", "kept"));
    }

    @Test
    void whatARuleHoldsIsAwaitedAndReleased(Cluster cluster) throws IOException {
        Fault fault = cluster.addFault(Rule.hold().api("ApiVersions").clientId("c").untilRemoved());
        try (Socket client = ask(cluster.bootstrapServers())) {
            fault.await();

            assertEquals(1, fault.hits());
            assertEquals(1, fault.release());
            assertEquals(8, client.getInputStream().readNBytes(8).length);
        }
    }

    @Test
    void everyKindOfRuleIsAccepted(Cluster cluster) {
        Duration time = Duration.ofSeconds(2);
        var rules = List.of(
                Rule.error("NOT_COORDINATOR").group("g").broker(1).nth(2).times(3),
                Rule.errorAfterApply("REQUEST_TIMED_OUT").topic("orders").partition(0),
                Rule.dropRequest().transactionalId("t"),
                Rule.dropResponse().nonempty(),
                Rule.delay(time), Rule.delayResponse(time), Rule.throttle(time),
                Rule.holdResponse(), Rule.holdMarkersAfter(1));

        List<Fault> faults = rules.stream().map(cluster::addFault).toList();

        assertEquals(rules.size(), cluster.verdict().doubts().stream()
                .filter(doubt -> doubt.contains("never fired")).count());
        faults.forEach(Fault::remove);
    }

    @Test
    @Ktrial(brokers = 3, settings = "num.partitions=2", flags = {"--topic", "orders"})
    void theClockAndOperationsChangeTheState(Cluster cluster) {
        var undecided = cluster.writeOpen("orders", NewRecord.of("a", "1"));
        cluster.await(Until.transactionOpen(undecided.transactionalId()));

        cluster.moveLeader("orders", 0, 3);
        cluster.advanceClock(901_000);

        cluster.await(Until.transactionEnded(undecided.transactionalId()));
        assertTrue(cluster.state().fields().get("topics").toString().contains("leader=3"));
        cluster.reset();
        assertEquals(List.of(), cluster.state().fields().get("transactions"));
    }

    @Test
    void theVerdictNamesWhatBrokeThePromise(Cluster cluster) {
        cluster.promise(Promise.exactlyOnce("orders", "invoices").by("value").ordered());
        cluster.write("orders", "a", "1");
        cluster.write("invoices", NewRecord.of("b", "1"), NewRecord.of("c", "1"));

        Verdict verdict = cluster.verdict();

        assertEquals(Outcome.BROKEN, verdict.outcome());
        assertEquals("duplicated", verdict.findings().get(0).kind());
        assertThrows(AssertionError.class, verdict::assertHeld);
    }

    @Test
    void aSinkStandsForAnOutput(Cluster cluster) {
        cluster.promise(Promise.exactlyOnce("orders", "table"));
        cluster.write("orders", "a", "1");

        cluster.setSink("table", List.of("a", "a"));
        assertEquals(Outcome.BROKEN, cluster.verdict().outcome());
        cluster.setSink("table", NewRecord.of("a", "1"));
        cluster.verdict().assertHeld();
    }

    @Test
    void theSchemaRegistryAnswersAtItsUrl(Cluster cluster) throws IOException {
        try (var subjects = URI.create(cluster.schemaRegistryUrl() + "/subjects").toURL().openStream()) {
            assertEquals("[]", new String(subjects.readAllBytes(), UTF_8));
        }
    }

    @Test
    void refusalsSayWhatIsWrong(Cluster cluster) {
        assertRefused("the nearest is \"EndTxn\"", () -> cluster.addFault(Rule.hold().api("EndTx")));
        assertRefused("there is no route", () -> cluster.perform("stop", Map.of()));
        assertRefused("the nearest is", () -> Cluster.builder().set("num.partition", 3).start());
        assertRefused("no ktrial for Windows 11 on amd64", () -> Binary.unpack("Windows 11", "amd64"));
        cluster.write("orders", "a", "1");
        for (Until until : List.of(
                Until.recordsCommitted("orders", 2),
                Until.groupStable("g", 1),
                Until.groupDrained("g", "orders"))) {
            assertRefused("gave up after 1ms", () -> cluster.await(until.timeout(Duration.ofMillis(1))));
        }
    }

    @Test
    void aClusterEndsWhenItsJvmIsKilled() throws IOException {
        String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
        String classPath = System.getProperty("java.class.path");
        Process tests = new ProcessBuilder(java, "-cp", classPath, Forgetful.class.getName()).start();

        try (Socket client = ask(tests.inputReader().readLine())) {
            assertEquals(8, client.getInputStream().readNBytes(8).length);
            tests.toHandle().destroyForcibly();

            // This returns only once the broker has closed the connection.
            client.getInputStream().readAllBytes();
        }
    }

    static void assertRefused(String reason, Executable call) {
        String message = assertThrows(KtrialException.class, call).getMessage();
        assertTrue(message.contains(reason), message);
    }

    static final class Forgetful {
        public static void main(String[] arguments) throws IOException {
            System.out.println(Cluster.builder().start().bootstrapServers());
            System.in.read();
        }
    }
}
