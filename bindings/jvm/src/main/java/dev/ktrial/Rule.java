package dev.ktrial;

import java.time.Duration;
import java.util.Map;

/**
 * A failure to inject, and the requests that it strikes. Start from the action, and narrow the match
 * from every request: {@code Rule.dropResponse().api("EndTxn").nth(2)}. Each method returns a changed
 * copy.
 */
public final class Rule {
    private final Map<String, Object> fields;

    private Rule(Map<String, Object> fields) {
        this.fields = fields;
    }

    private static Rule action(String name) {
        return new Rule(Map.of("action", name));
    }

    /** Answers with a Kafka error, such as {@code "NOT_COORDINATOR"}, and does not apply the request. */
    public static Rule error(String name) {
        return action("error").with("error", name);
    }

    /** Applies the request, and answers with a Kafka error all the same. */
    public static Rule errorAfterApply(String name) {
        return action("error_after_apply").with("error", name);
    }

    /** Closes the connection, and does not apply the request. */
    public static Rule dropRequest() {
        return action("drop_request");
    }

    /** Applies the request, and closes the connection in place of answering. */
    public static Rule dropResponse() {
        return action("drop_response");
    }

    /** Applies and answers the request late, by the cluster's clock. */
    public static Rule delay(Duration by) {
        return action("delay").with("ms", by.toMillis());
    }

    /** Applies the request at once, and sends its response late, by the cluster's clock. */
    public static Rule delayResponse(Duration by) {
        return action("delay_response").with("ms", by.toMillis());
    }

    /** Does what Kafka does to a client that is over its quota. */
    public static Rule throttle(Duration by) {
        return action("throttle").with("ms", by.toMillis());
    }

    /** Keeps the request until {@link Fault#release}, which applies it even if its client has gone. */
    public static Rule hold() {
        return action("hold");
    }

    /** Applies the request, and keeps its response until {@link Fault#release}. */
    public static Rule holdResponse() {
        return action("hold_response");
    }

    /** Answers EndTxn, and keeps its markers until {@link Fault#release}. */
    public static Rule holdMarkers() {
        return action("hold_markers");
    }

    /** Like {@link #holdMarkers}, once this many of them are written. */
    public static Rule holdMarkersAfter(int markers) {
        return holdMarkers().with("after", markers);
    }

    /** Matches only this kind of request, by Kafka's name for it, such as {@code "Produce"}. */
    public Rule api(String name) {
        return with("api", name);
    }

    /** Matches only requests from clients with this {@code client.id}. */
    public Rule clientId(String id) {
        return with("client_id", id);
    }

    /** Matches only requests that name this transactional id. */
    public Rule transactionalId(String id) {
        return with("transactional_id", id);
    }

    /** Matches only requests that name this group. */
    public Rule group(String id) {
        return with("group", id);
    }

    /** Matches only requests that name this topic. An error spares the others. */
    public Rule topic(String name) {
        return with("topic", name);
    }

    /** Matches only requests that name this partition. An error spares the others. */
    public Rule partition(int index) {
        return with("partition", index);
    }

    /** Matches only requests to this broker. Brokers are numbered from 1. */
    public Rule broker(int id) {
        return with("broker", id);
    }

    /** Matches only fetches that find something, since the number of empty ones depends on timing. */
    public Rule nonempty() {
        return with("nonempty", true);
    }

    /** Fires on this match, not the first. */
    public Rule nth(long match) {
        return with("nth", match);
    }

    /** Fires on this many matches in a row, not one. */
    public Rule times(long matches) {
        return with("times", matches);
    }

    /** Fires on every match until {@link Fault#remove}. */
    public Rule untilRemoved() {
        return with("times", "forever");
    }

    @Override
    public String toString() {
        return fields.toString();
    }

    Map<String, Object> fields() {
        return fields;
    }

    private Rule with(String name, Object value) {
        return new Rule(Json.with(fields, name, value));
    }
}
