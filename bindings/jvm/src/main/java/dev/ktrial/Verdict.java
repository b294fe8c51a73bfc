package dev.ktrial;

import com.grack.nanojson.JsonObject;
import java.util.List;

/**
 * Whether the promises held.
 *
 * @param findings the violations, and then the warnings
 * @param doubts what could not be concluded, and why
 * @param text the same, for people to read
 */
public record Verdict(Outcome outcome, List<Finding> findings, List<String> doubts, String text) {
    static Verdict of(JsonObject json) {
        return new Verdict(
                Outcome.of(json),
                Json.list(json, "findings", Finding::of),
                json.getArray("doubts").stream().map(String.class::cast).toList(),
                json.getString("text"));
    }

    /** Whether every promise was kept and every rule fired. */
    public boolean held() {
        return outcome == Outcome.HELD;
    }

    /** Throws {@link AssertionError} with the whole verdict unless it is "held". */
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
