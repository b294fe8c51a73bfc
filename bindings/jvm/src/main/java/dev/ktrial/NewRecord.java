package dev.ktrial;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** A record to write. Each method returns a changed copy. */
public final class NewRecord {
    private final Map<String, Object> fields;
    private final List<List<Object>> headers;

    private NewRecord(Map<String, Object> fields, List<List<Object>> headers) {
        this.fields = fields;
        this.headers = headers;
    }

    /** A record of text. Either part may be null. */
    public static NewRecord of(String key, String value) {
        return new NewRecord(Map.of(), List.of()).with("key", key).with("value", value);
    }

    /** A record of bytes. Either part may be null. */
    public static NewRecord ofBytes(byte[] key, byte[] value) {
        return of(null, null).with("key", Json.encode(key)).with("value", Json.encode(value));
    }

    /** Adds a header of text. */
    public NewRecord header(String name, String value) {
        return header(name, value.getBytes(UTF_8));
    }

    /** Adds a header of bytes. */
    public NewRecord header(String name, byte[] value) {
        List<List<Object>> more = new ArrayList<>(headers);
        more.add(List.of(name, Json.encode(value)));
        return new NewRecord(fields, more);
    }

    /** Chooses the partition. */
    public NewRecord partition(int partition) {
        return with("partition", partition);
    }

    /** Sets the timestamp, in milliseconds since the epoch. */
    public NewRecord timestamp(long timestamp) {
        return with("timestamp", timestamp);
    }

    static List<Map<String, Object>> fields(NewRecord... records) {
        return Arrays.stream(records).map(it -> Json.with(it.fields, "headers", it.headers)).toList();
    }

    private NewRecord with(String name, Object value) {
        return new NewRecord(Json.with(fields, name, value), headers);
    }
}
