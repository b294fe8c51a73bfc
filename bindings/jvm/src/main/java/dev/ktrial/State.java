package dev.ktrial;

import java.util.Map;

/**
 * A cluster at one moment.
 *
 * @param text tables for people to read, and whatever is in a consumer's way
 * @param fields the JSON of {@code GET /state}, as maps and lists
 */
public record State(String text, Map<String, Object> fields) {
    @Override
    public String toString() {
        return text;
    }
}
