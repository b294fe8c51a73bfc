package dev.ktrial;

import java.time.Duration;
import java.util.Map;

/** A condition for {@link Cluster#await}. It is checked after every request, so none is missed. */
public final class Until {
    private final Map<String, Object> fields;

    private Until(Map<String, Object> fields) {
        this.fields = fields;
    }

    /** The rule has struck at least this many requests. */
    public static Until faultHit(Fault fault, long hits) {
        return new Until(Map.of("until", "fault_hit", "id", fault.id(), "hits", hits));
    }

    /** The transactional id has a transaction open. */
    public static Until transactionOpen(String transactionalId) {
        return new Until(Map.of("until", "transaction_open", "transactional_id", transactionalId));
    }

    /** The id's latest transaction is committed or aborted, and its markers are written. */
    public static Until transactionEnded(String transactionalId) {
        return new Until(Map.of("until", "transaction_ended", "transactional_id", transactionalId));
    }

    /** A read-committed consumer would get at least this many records from the topic. */
    public static Until recordsCommitted(String topic, long records) {
        return new Until(Map.of("until", "records_committed", "topic", topic, "records", records));
    }

    /** The group has exactly this many members, and is not rebalancing. */
    public static Until groupStable(String group, int members) {
        return new Until(Map.of("until", "group_stable", "group", group, "members", members));
    }

    /** The group's offsets have passed every committed record of the topic. */
    public static Until groupDrained(String group, String topic) {
        return new Until(Map.of("until", "group_drained", "group", group, "topic", topic));
    }

    /** Gives up after this long, not after 30 seconds. */
    public Until timeout(Duration timeout) {
        return new Until(Json.with(fields, "timeout_ms", timeout.toMillis()));
    }

    Map<String, Object> fields() {
        return fields;
    }
}
