package dev.ktrial;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ExplorationTest {
    private static final Promise EXACTLY_ONCE = Promise.exactlyOnce("orders", "invoices");

    @Test
    void findsTheFaultThatBreaksAPromise() {
        Report report = Exploration.of("python3", "../../examples/workers/python/at_least_once.py")
                .records("orders", 1)
                .promise(EXACTLY_ONCE.by("key").ordered())
                .only("kill_after:Produce:1")
                .run();

        assertEquals(Outcome.BROKEN, report.outcome(), report.text());
        assertEquals("kill_after:Produce:1", report.failures().get(0).fault());
        assertEquals("duplicated", report.failures().get(0).findings().get(0).kind());
        assertThrows(AssertionError.class, report::assertHeld);
    }

    @Test
    void aMainClassIsRunWithItsArgumentsAndEnvironment() {
        Report report = Exploration.ofMain(Failing.class, "two")
                .env("DRINK", "teas")
                .records("orders", 1)
                .promise(EXACTLY_ONCE)
                .run();

        assertEquals(Outcome.INCONCLUSIVE, report.outcome());
        assertTrue(report.text().contains("cannot make two teas"), report.text());
    }

    @Test
    void takesEveryKindOfPromiseAndLooksAtTheSinkFirst(@TempDir Path folder) throws IOException {
        Path records = Files.writeString(folder.resolve("a.jsonl"), "{\"key\": \"a\"}\n");

        Report report = Exploration.of("python3", "../../examples/workers/python/at_least_once.py")
                .input("orders", records)
                .expect("table", records)
                .sink("table", "echo leftover")
                .finalValues("invoices")
                .check("true")
                .run();

        assertTrue(report.text().contains("it has \"leftover\""), report.text());
    }

    @Test
    void wrongFlagsAreExplained() {
        ClusterTest.assertRefused("kill_aftr", () -> Exploration.of("true").only("kill_aftr").run());
    }

    static final class Failing {
        public static void main(String[] arguments) {
            System.out.println("cannot make " + arguments[0] + " " + System.getenv("DRINK"));
            System.exit(1);
        }
    }
}
