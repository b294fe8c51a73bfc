package dev.ktrial;

import java.util.Map;

/** A transaction that {@link Cluster#writeOpen} left open. */
public final class OpenTransaction {
    private final Server server;
    private final String transactionalId;

    OpenTransaction(Server server, String transactionalId) {
        this.server = server;
        this.transactionalId = transactionalId;
    }

    /** The id that ktrial chose for it. */
    public String transactionalId() {
        return transactionalId;
    }

    /** Commits it. Fails if it has timed out. */
    public void commit() {
        server.post(Map.of(), "transactions", transactionalId, "commit");
    }

    /** Aborts it. Fails if it has timed out. */
    public void abort() {
        server.post(Map.of(), "transactions", transactionalId, "abort");
    }
}
