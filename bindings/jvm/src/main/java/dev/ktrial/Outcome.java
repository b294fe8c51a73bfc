package dev.ktrial;

import com.grack.nanojson.JsonObject;
import java.util.Locale;

/** The conclusion of a verdict or an exploration. */
public enum Outcome {
    /** Every promise was kept, and every fault rule fired. There may be warnings. */
    HELD,
    /** There is a violation. */
    BROKEN,
    /** There is no violation, but something could not be checked. */
    INCONCLUSIVE;

    static Outcome of(JsonObject parent) {
        return valueOf(parent.getString("outcome").toUpperCase(Locale.ROOT));
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
