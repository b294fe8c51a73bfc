package dev.ktrial;

import java.util.Map;

/** A delivery guarantee for the verdict to check. Each method returns a changed copy. */
public final class Promise {
    private final Map<String, Object> fields;

    private Promise(Map<String, Object> fields) {
        this.fields = fields;
    }

    /**
     * Each committed record of the input yields one committed record of the output. Either may be
     * several topics, with commas between them.
     */
    public static Promise exactlyOnce(String input, String output) {
        return exactlyOnce(input + ":" + output);
    }

    /** For an {@link Exploration}: the output holds what it held in the run without faults. */
    public static Promise exactlyOnce(String output) {
        return new Promise(Map.of("exactly_once", output));
    }

    /** Like {@link #exactlyOnce(String, String)}, but a record may be repeated. */
    public static Promise atLeastOnce(String input, String output) {
        return atLeastOnce(input + ":" + output);
    }

    /** Like {@link #exactlyOnce(String)}, but a record may be repeated. */
    public static Promise atLeastOnce(String output) {
        return new Promise(Map.of("at_least_once", output));
    }

    /**
     * Matches an output to its input by {@code "value"}, {@code "header:NAME"} or {@code
     * "json:POINTER"}, not by its key.
     */
    public Promise by(String identity) {
        return new Promise(Json.with(fields, "by", identity));
    }

    /** Names the group whose offsets say which input is done with, if several read it. */
    public Promise group(String group) {
        return new Promise(Json.with(fields, "group", group));
    }

    /** Also promises that outputs which share an input and an output partition keep their order. */
    public Promise ordered() {
        return new Promise(Json.with(fields, "ordered", true));
    }

    Map<String, Object> fields() {
        return fields;
    }

    /** The command line has a flag for each field. */
    String[] flags() {
        return fields.entrySet().stream()
                .map(field -> "--" + field.getKey().replace('_', '-')
                        + (field.getValue() instanceof String value ? "=" + value : ""))
                .toArray(String[]::new);
    }
}
