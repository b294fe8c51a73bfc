package dev.ktrial;

import com.grack.nanojson.JsonParser;
import com.grack.nanojson.JsonParserException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * A search for the faults that break a worker's promise, as {@code ktrial explore} makes it. The
 * worker finds each run's cluster in the environment variable {@code KAFKA_BOOTSTRAP_SERVERS}.
 *
 * <pre>{@code
 * Exploration.ofMain(Billing.class)
 *         .records("orders", 6)
 *         .promise(Promise.exactlyOnce("orders", "invoices"))
 *         .run()
 *         .assertHeld();
 * }</pre>
 */
public final class Exploration extends ClusterFlags<Exploration> {
    private final List<String> worker;
    private final Map<String, String> environment = new HashMap<>();

    private Exploration(List<String> worker) {
        this.worker = worker;
    }

    /** Explores a program with these arguments. */
    public static Exploration of(String... command) {
        return new Exploration(List.of(command));
    }

    /** Explores a class's {@code main} method, in new JVMs that have this one's class path. */
    public static Exploration ofMain(Class<?> main, String... arguments) {
        String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
        // The worker is started many times and never runs for long.
        List<String> command = new ArrayList<>(List.of(java, "-XX:TieredStopAtLevel=1"));
        command.add(main.getName());
        command.addAll(List.of(arguments));
        return new Exploration(command).env("CLASSPATH", System.getProperty("java.class.path"));
    }

    @Override
    Exploration self() {
        return this;
    }

    /** First writes this many records to a topic, with the keys {@code TOPIC-1} and so on. */
    public Exploration records(String topic, int count) {
        return flags("--records=" + topic + ":" + count);
    }

    /** First writes the records of a JSON Lines file to a topic. */
    public Exploration input(String topic, Path records) {
        return flags("--input=" + topic + ":" + records);
    }

    /**
     * Adds a promise. All of them share one identity, group and order, so give those with only one.
     */
    public Exploration promise(Promise promise) {
        return flags(promise.flags());
    }

    /** Promises that an output comes to hold the records of a JSON Lines file. */
    public Exploration expect(String output, Path records) {
        return flags("--expect=" + output + ":" + records);
    }

    /** Promises that each key of an output ends on the value that it had without faults. */
    public Exploration finalValues(String output) {
        return flags("--final=" + output);
    }

    /** Lets a name stand for an output outside Kafka. The shell command prints what is there. */
    public Exploration sink(String name, String command) {
        return flags("--sink=" + name + "=" + command);
    }

    /** Promises that a shell command succeeds once the worker is at rest. */
    public Exploration check(String command) {
        return flags("--check=" + command);
    }

    /** Tries only these faults, such as {@code "kill_after:EndTxn:1"} or {@code "stalls"}. */
    public Exploration only(String faults) {
        return flags("--only=" + faults);
    }

    /** Leaves out these faults, named as for {@link #only}. */
    public Exploration skip(String faults) {
        return flags("--skip=" + faults);
    }

    /** Stops after this long, having tried the most promising faults first. */
    public Exploration budget(Duration time) {
        return flags("--budget=" + time.toMillis() / 1000.0);
    }

    /** Sets a variable in the worker's environment. */
    public Exploration env(String name, String value) {
        environment.put(name, value);
        return this;
    }

    /** Searches until a violation is found or nothing is left to try. */
    public Report run() {
        try (var json = TempFile.create(); var text = TempFile.create(); var log = TempFile.create()) {
            List<String> arguments = new ArrayList<>(given());
            arguments.addAll(List.of("--json=" + json.file(), "--"));
            arguments.addAll(worker);
            ProcessBuilder command = Binary.command("explore", arguments);
            command.redirectOutput(text.file()).redirectError(log.file());
            command.environment().putAll(environment);
            await(Binary.start(command));
            try {
                return Report.of(JsonParser.object().from(json.text()), text.text());
            } catch (JsonParserException noReport) {
                throw new KtrialException(log.text().replaceFirst("^error: ", ""));
            }
        }
    }

    private static void await(Process process) {
        try {
            process.waitFor();
        } catch (InterruptedException interruption) {
            throw KtrialException.interrupted(interruption);
        } finally {
            process.destroy();
        }
    }
}
