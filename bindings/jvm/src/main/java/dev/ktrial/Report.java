package dev.ktrial;

import com.grack.nanojson.JsonObject;
import java.util.List;

/**
 * What an {@link Exploration} found.
 *
 * @param tried how many schedules of faults were run
 * @param text what {@code ktrial explore} prints
 */
public record Report(Outcome outcome, int tried, List<Failure> failures, String text) {
    /**
     * A schedule of faults that broke the promise.
     *
     * @param fault its name, such as {@code kill_after:EndTxn:1}
     * @param replay the command that runs it again
     */
    public record Failure(String fault, List<Finding> findings, String replay) {}

    static Report of(JsonObject json, String text) {
        List<Failure> failures = Json.list(json, "failures", it -> new Failure(
                it.getString("fault"),
                Json.list(it.getObject("verdict"), "findings", Finding::of),
                it.getString("replay")));
        return new Report(Outcome.of(json), json.getInt("tried"), failures, text);
    }

    /** Whether the promise held under every fault that was tried. */
    public boolean held() {
        return outcome == Outcome.HELD;
    }

    /** Throws {@link AssertionError} with the whole report unless the promise held. */
    public void assertHeld() {
        if (!held()) {
            throw new AssertionError(text);
        }
    }

    @Override
    public String toString() {
        return text;
    }
}
