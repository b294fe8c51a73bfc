package dev.ktrial;

import com.grack.nanojson.JsonObject;
import com.grack.nanojson.JsonWriter;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A Kafka cluster in a process of its own, on free ports. A test gets one from {@link Ktrial}.
 * Elsewhere, start one with {@link #builder()} and close it.
 *
 * <p>If ktrial refuses a call or a wait times out, the method throws {@link KtrialException}.
 */
public final class Cluster extends Operations implements AutoCloseable {
    private final Server server;
    private volatile boolean hasUncheckedPromise;
    private volatile boolean isClosed;

    private Cluster(Server server) {
        this.server = server;
    }

    /** Describes a cluster of one broker. */
    public static Builder builder() {
        return new Builder();
    }

    static Cluster start(Ktrial annotation) {
        Builder builder = builder().brokers(annotation.brokers()).flags(annotation.flags());
        Arrays.stream(annotation.topics()).forEach(topic -> builder.flags("--topic=" + topic));
        Arrays.stream(annotation.settings()).forEach(setting -> builder.flags("--set=" + setting));
        return builder.start();
    }

    /** The value for a client's {@code bootstrap.servers}. */
    public String bootstrapServers() {
        return server.bootstrapServers();
    }

    /** The address of the control API. In a browser, it shows the timeline. */
    public String controlUrl() {
        return server.controlUrl();
    }

    /** The value for a serializer's {@code schema.registry.url}. */
    public String schemaRegistryUrl() {
        return controlUrl() + "/registry";
    }

    /** Creates a topic. */
    public void createTopic(String name, int partitions) {
        server.post(Map.of("name", name, "partitions", partitions), "topics");
    }

    /** Creates a topic with settings of its own, by Kafka's names. */
    public void createTopic(String name, int partitions, int replicas, Map<String, ?> settings) {
        server.post(
                Map.of("name", name, "partitions", partitions, "replicas", replicas,
                        "settings", settings),
                "topics");
    }

    /** Writes one record outside any transaction. Fault rules do not strike these writes. */
    public void write(String topic, String key, String value) {
        write(topic, NewRecord.of(key, value));
    }

    /** Writes records outside any transaction. */
    public void write(String topic, NewRecord... records) {
        writeIn(null, topic, records);
    }

    /** Writes records in a transaction, and commits it. */
    public void writeCommitted(String topic, NewRecord... records) {
        writeIn("committed", topic, records);
    }

    /** Writes records in a transaction, and aborts it. */
    public void writeAborted(String topic, NewRecord... records) {
        writeIn("aborted", topic, records);
    }

    /** Writes records in a transaction that holds back read-committed consumers until it ends. */
    public OpenTransaction writeOpen(String topic, NewRecord... records) {
        String id = writeIn("open", topic, records).getString("transactional_id");
        return new OpenTransaction(server, id);
    }

    private JsonObject writeIn(String transaction, String topic, NewRecord... records) {
        Map<String, Object> body = Map.of("records", NewRecord.fields(records));
        return server.post(Json.with(body, "transaction", transaction), "topics", topic, "records");
    }

    /** What a read-committed consumer would get now, by partition and then offset. */
    public List<StoredRecord> committedRecords(String topic) {
        return Json.list(server.get("topics", topic, "records"), "records", StoredRecord::of);
    }

    /** A group's committed offsets in a topic, by partition. */
    public Map<Integer, Long> groupOffsets(String group, String topic) {
        Map<Integer, Long> offsets = new LinkedHashMap<>();
        for (JsonObject at : Json.list(server.get("groups", group, "offsets"), "offsets", it -> it)) {
            if (at.getString("topic").equals(topic)) {
                offsets.put(at.getInt("partition"), at.getLong("offset"));
            }
        }
        return offsets;
    }

    /** Puts a rule in force. The test fails if it is still there at the end and has never fired. */
    public Fault addFault(Rule rule) {
        return new Fault(server, server.post(rule.fields(), "faults").getLong("id"));
    }

    @Override
    public void perform(String operation, Map<String, ?> arguments) {
        server.post(arguments, "operations", operation);
    }

    /** Returns as soon as a condition holds. */
    public void await(Until condition) {
        server.post(condition.fields(), "wait");
    }

    /** Adds a promise. Unless the test asks for the verdict, it fails if the promise did not hold. */
    public void promise(Promise promise) {
        server.post(promise.fields(), "promises");
        hasUncheckedPromise = true;
    }

    /** Says which identities a place outside Kafka holds now. Its name can be a promise's output. */
    public void setSink(String name, List<String> identities) {
        server.put(Map.of("rows", identities), "sinks", name);
    }

    /** Says which records a place outside Kafka holds now. */
    public void setSink(String name, NewRecord... records) {
        server.put(Map.of("rows", NewRecord.fields(records)), "sinks", name);
    }

    /** Judges what has happened so far. */
    public Verdict verdict() {
        hasUncheckedPromise = false;
        return Verdict.of(server.get("verdict"));
    }

    /** The topics, groups, transactions and rules. Print it to see why a consumer is stuck. */
    public State state() {
        JsonObject state = server.get("state");
        return new State((String) state.remove("text"), state);
    }

    /**
     * Returns the cluster to how it started, on the same ports. Close its clients first: a consumer
     * that lives through this keeps its position, and so skips records or reads them out of order.
     */
    public void reset() {
        server.post(Map.of(), "reset");
        hasUncheckedPromise = false;
    }

    /**
     * Throws {@link AssertionError} if a rule never fired, or if a promise whose verdict nobody asked
     * for did not hold. {@link Ktrial} calls this after each test.
     */
    public void check() {
        for (JsonObject fault : faults()) {
            if (fault.getLong("hits") == 0) {
                Object id = fault.get("id");
                fault.keySet().removeAll(List.of("id", "hits", "held"));
                throw new AssertionError(
                        "fault rule " + id + " never fired: " + JsonWriter.string(fault));
            }
        }
        if (hasUncheckedPromise) {
            Verdict verdict = verdict();
            if (!verdict.held()) {
                throw new AssertionError("the verdict on the promise is " + verdict.outcome());
            }
        }
    }

    /** Ends its process, and with it its data. */
    @Override
    public void close() {
        isClosed = true;
        server.close();
    }

    boolean isClosed() {
        return isClosed;
    }

    /** Keeps one test's rules and promises from failing the next on a shared cluster. */
    void forgetTest() {
        faults().forEach(fault -> server.delete("faults", fault.getLong("id")));
        hasUncheckedPromise = false;
    }

    String report() {
        String log = server.log().isEmpty() ? "" : "\n--- ktrial log\n" + server.log();
        try {
            return "--- ktrial state\n" + state() + "\n--- ktrial verdict\n" + verdict() + log;
        } catch (KtrialException stopped) {
            return stopped.getMessage() + log;
        }
    }

    private List<JsonObject> faults() {
        return Json.list(server.get("faults"), "faults", fault -> fault);
    }

    /** The flags of a cluster. */
    public static final class Builder extends ClusterFlags<Builder> {
        private Builder() {
            flags("--port=0");
        }

        @Override
        Builder self() {
            return this;
        }

        /** Starts the cluster. It ends with this JVM at the latest. */
        public Cluster start() {
            return new Cluster(new Server(given()));
        }
    }
}
