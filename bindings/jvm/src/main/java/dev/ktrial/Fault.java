package dev.ktrial;

import java.util.Map;

/** A rule that is in force. */
public final class Fault {
    private final Server server;
    private final long id;

    Fault(Server server, long id) {
        this.server = server;
        this.id = id;
    }

    /** The rule's number. */
    public long id() {
        return id;
    }

    /** How many requests it has struck. */
    public long hits() {
        return server.get("faults", id).getLong("hits");
    }

    /** Returns once it has struck. To wait for more hits, use {@link Until#faultHit}. */
    public void await() {
        server.post(Until.faultHit(this, 1).fields(), "wait");
    }

    /** Lets go of what it holds, and says how many things that was. */
    public int release() {
        return server.post(Map.of(), "faults", id, "release").getInt("released");
    }

    /** Takes it out of force. The requests and responses that it holds are lost. */
    public void remove() {
        server.delete("faults", id);
    }
}
