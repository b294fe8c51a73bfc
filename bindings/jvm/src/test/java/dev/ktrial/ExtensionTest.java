package dev.ktrial;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.RepetitionInfo;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.testkit.engine.EngineTestKit;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Configuration;
import org.springframework.test.context.junit.jupiter.SpringJUnitConfig;

/** Runs JUnit on the classes below, which Maven itself passes over. */
class ExtensionTest {
    /** Gives the stack trace of each test that failed, by its name. */
    private static Map<String, String> run(Class<?> tests, int expectedToPass) {
        var results = EngineTestKit.engine("junit-jupiter").selectors(selectClass(tests)).execute();
        Map<String, String> failures = new TreeMap<>();
        results.allEvents().failed().stream().forEach(event -> {
            var trace = new StringWriter();
            event.getRequiredPayload(TestExecutionResult.class).getThrowable().orElseThrow()
                    .printStackTrace(new PrintWriter(trace));
            failures.put(event.getTestDescriptor().getDisplayName(), trace.toString());
        });
        assertEquals(expectedToPass, results.testEvents().succeeded().count(), failures.toString());
        assertEquals(0, ProcessHandle.current().children().count(), "a cluster is left");
        return failures;
    }

    private static void assertShows(String trace, String... parts) {
        for (String part : parts) {
            assertTrue(trace.contains(part), trace);
        }
    }

    @Test
    void anUnfiredRuleOrABrokenPromiseFailsAndEveryFailureShowsTheCluster() {
        Map<String, String> failures = run(Checked.class, 1);

        assertShows(failures.get("unfired(Cluster)"), "fault rule 1 never fired", "hold", "ktrial state");
        assertShows(failures.get("broken(Cluster)"), "promise is broken", "error[duplicated]");
        assertShows(failures.get("failing()"), "its own reason", "orders-0", "ktrial verdict");
    }

    @Test
    void eachTestHasAClusterOfItsOwn() {
        assertEquals(Map.of(), run(Isolated.class, 4));
    }

    @Test
    void aSharedClusterKeepsRecordsButNotRules() {
        assertEquals(List.of("repetition 1 of 3"), List.copyOf(run(Shared.class, 2).keySet()));
    }

    @Test
    void underSpringEachTestHasAContextThatPointsAtItsOwnCluster() {
        Map<String, String> failures = run(WithSpring.class, 3);

        assertShows(failures.get("unfired(Cluster)"), "fault rule 1 never fired", "ktrial state");
    }

    @Ktrial(topics = {"orders", "invoices"})
    static class Checked {
        @Test
        void unfired(Cluster cluster) {
            cluster.addFault(Rule.hold());
        }

        @Test
        void broken(Cluster cluster) {
            cluster.promise(Promise.exactlyOnce("orders", "invoices"));
            cluster.write("orders", "a", "1");
            cluster.write("invoices", NewRecord.of("a", "1"), NewRecord.of("a", "1"));
        }

        @Test
        void brokenAsExpected(Cluster cluster) {
            broken(cluster);
            assertEquals(Outcome.BROKEN, cluster.verdict().outcome());
        }

        @Test
        void failing() {
            throw new IllegalStateException("its own reason");
        }
    }

    @Ktrial(topics = "orders")
    static class Isolated {
        @BeforeEach
        void write(Cluster cluster) {
            cluster.write("orders", "a", "1");
        }

        @RepeatedTest(2)
        void outer(Cluster cluster) {
            cluster.write("orders", "b", "2");
        }

        @AfterEach
        void read(Cluster cluster) {
            assertEquals(2, cluster.committedRecords("orders").size());
        }

        @Nested
        class Inner {
            @RepeatedTest(2)
            void inner(Cluster cluster) {
                outer(cluster);
            }
        }
    }

    @Ktrial(topics = "orders", shared = true)
    static class Shared {
        @BeforeAll
        static void write(Cluster cluster) {
            cluster.write("orders", "a", "1");
        }

        @RepeatedTest(3)
        void repeated(RepetitionInfo repetition, Cluster cluster) {
            assertEquals(repetition.getCurrentRepetition(), cluster.committedRecords("orders").size());
            write(cluster);
            if (repetition.getCurrentRepetition() == 1) {
                cluster.addFault(Rule.hold());
            }
        }
    }

    @Ktrial(topics = "orders", bootstrapServersProperty = "my.kafka")
    @SpringJUnitConfig(WithSpring.Application.class)
    @TestInstance(TestInstance.Lifecycle.PER_CLASS)
    static class WithSpring {
        @Autowired Cluster injected;
        @Value("${spring.kafka.bootstrap-servers} ${my.kafka}") String addresses;
        @Value("${ktrial.schema-registry-url}") String registry;

        @RepeatedTest(2)
        void repeated(Cluster cluster) {
            assertSame(injected, cluster);
            assertEquals(cluster.bootstrapServers() + " " + cluster.bootstrapServers(), addresses);
            assertEquals(cluster.schemaRegistryUrl(), registry);
            cluster.write("orders", "a", "1");
            assertEquals(1, cluster.committedRecords("orders").size());
        }

        @Test
        void unfired(Cluster cluster) {
            cluster.addFault(Rule.hold());
        }

        @Nested
        class Inner {
            @Test
            void inner(Cluster cluster) {
                assertEquals(List.of(), cluster.committedRecords("orders"));
            }
        }

        @Configuration(proxyBeanMethods = false)
        static class Application {}
    }
}
