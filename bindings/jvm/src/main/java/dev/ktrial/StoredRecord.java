package dev.ktrial;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.grack.nanojson.JsonArray;
import com.grack.nanojson.JsonObject;
import java.util.List;

/** A record in a topic. Its key and its value may be null. */
public record StoredRecord(
        int partition,
        long offset,
        long timestamp,
        byte[] keyBytes,
        byte[] valueBytes,
        List<Header> headers) {
    /** A header of a record. */
    public record Header(String name, byte[] valueBytes) {
        /** The value as UTF-8 text. */
        public String value() {
            return text(valueBytes);
        }
    }

    static StoredRecord of(JsonObject json) {
        List<Header> headers = json.getArray("headers").stream()
                .map(JsonArray.class::cast)
                .map(pair -> new Header(pair.getString(0), Json.decode(pair.get(1))))
                .toList();
        return new StoredRecord(
                json.getInt("partition"),
                json.getLong("offset"),
                json.getLong("timestamp"),
                Json.decode(json.get("key")),
                Json.decode(json.get("value")),
                headers);
    }

    /** The key as UTF-8 text. */
    public String key() {
        return text(keyBytes);
    }

    /** The value as UTF-8 text. */
    public String value() {
        return text(valueBytes);
    }

    @Override
    public String toString() {
        return key() + "=" + value() + " at " + partition + "@" + offset;
    }

    private static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, UTF_8);
    }
}
