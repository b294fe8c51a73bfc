package dev.ktrial;

import com.grack.nanojson.JsonObject;

/**
 * Something that went wrong, or could have.
 *
 * @param kind such as {@code lost} or {@code duplicated}
 * @param severity {@code violation} or {@code warning}
 * @param blame {@code application}, {@code protocol}, {@code fault} or {@code broker}
 * @param advice the mistake and the way out, or nothing if the history does not show them
 */
public record Finding(String kind, String severity, String blame, String summary, String advice) {
    static Finding of(JsonObject json) {
        return new Finding(
                json.getString("kind"),
                json.getString("severity"),
                json.getString("blame"),
                json.getString("summary"),
                json.getString("advice"));
    }
}
