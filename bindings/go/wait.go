package ktrial

import (
	"maps"
	"net/http"
	"time"
)

// A Condition is something to wait for. It is checked after every request, so none is missed.
type Condition struct{ fields map[string]any }

// Wait returns as soon as the condition holds.
func (c *Cluster) Wait(until Condition) {
	c.t.Helper()
	c.call(http.MethodPost, "/wait", until.fields, nil)
}

// Within gives up after this long, not after 30 seconds.
func (c Condition) Within(timeout time.Duration) Condition {
	fields := map[string]any{}
	maps.Copy(fields, c.fields)
	fields["timeout_ms"] = timeout.Milliseconds()
	return Condition{fields}
}

// FaultHit holds once the rule has struck at least this many requests.
func FaultHit(fault *Fault, hits int) Condition {
	return Condition{map[string]any{"until": "fault_hit", "id": fault.ID, "hits": hits}}
}

// TransactionOpen holds while the transactional id has a transaction open.
func TransactionOpen(transactionalID string) Condition {
	return Condition{map[string]any{"until": "transaction_open", "transactional_id": transactionalID}}
}

// TransactionEnded holds once the id's latest transaction has ended, and its markers are written.
func TransactionEnded(transactionalID string) Condition {
	return Condition{map[string]any{"until": "transaction_ended", "transactional_id": transactionalID}}
}

// RecordsCommitted holds once a read-committed consumer would get at least this many records.
func RecordsCommitted(topic string, records int) Condition {
	return Condition{map[string]any{"until": "records_committed", "topic": topic, "records": records}}
}

// GroupStable holds while the group has exactly this many members, and is not rebalancing.
func GroupStable(group string, members int) Condition {
	return Condition{map[string]any{"until": "group_stable", "group": group, "members": members}}
}

// GroupDrained holds once the group's offsets have passed every committed record of the topic.
func GroupDrained(group, topic string) Condition {
	return Condition{map[string]any{"until": "group_drained", "group": group, "topic": topic}}
}
