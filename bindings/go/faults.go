package ktrial

import (
	"net/http"
	"time"
)

// An Action is what a [Rule] does to the requests that it strikes.
type Action string

const (
	// Error answers with the rule's Error, and does not apply the request.
	Error Action = "error"
	// ErrorAfterApply applies the request, and answers with the rule's Error all the same.
	ErrorAfterApply Action = "error_after_apply"
	// DropRequest closes the connection, and does not apply the request.
	DropRequest Action = "drop_request"
	// DropResponse applies the request, and closes the connection in place of answering.
	DropResponse Action = "drop_response"
	// Delay applies and answers the request after the rule's Duration, by the cluster's clock.
	Delay Action = "delay"
	// DelayResponse applies the request at once, and answers after the rule's Duration.
	DelayResponse Action = "delay_response"
	// Throttle does what Kafka does to a client over its quota, for the rule's Duration.
	Throttle Action = "throttle"
	// Hold keeps the request until [Fault.Release], which applies it even if its client has gone.
	Hold Action = "hold"
	// HoldResponse applies the request, and keeps its response until [Fault.Release].
	HoldResponse Action = "hold_response"
	// HoldMarkers answers EndTxn, and keeps all but After of its markers until [Fault.Release].
	HoldMarkers Action = "hold_markers"
)

// Forever as a rule's Times makes it fire on every match until it is removed.
const Forever = -1

// A Rule is a failure to inject. Its fields from API on narrow the match from every request.
type Rule struct {
	Action Action `json:"action"`
	// Error is Kafka's name for an error, such as NOT_COORDINATOR.
	Error    string        `json:"error,omitempty"`
	Duration time.Duration `json:"-"`
	After    int           `json:"after,omitempty"`

	// API is Kafka's name for a request, such as Produce.
	API             string `json:"api,omitempty"`
	ClientID        string `json:"client_id,omitempty"`
	TransactionalID string `json:"transactional_id,omitempty"`
	Group           string `json:"group,omitempty"`
	Topic           string `json:"topic,omitempty"`
	Partition       *int   `json:"partition,omitempty"`
	// Broker counts from 1.
	Broker int `json:"broker,omitempty"`
	// Nonempty matches only fetches that find something.
	Nonempty bool `json:"nonempty,omitempty"`
	// Nth is the first match that the rule fires on, and Times is on how many in a row. Both are 1
	// unless given.
	Nth   int `json:"nth,omitempty"`
	Times int `json:"-"`
}

// A Fault is a rule that is in force.
type Fault struct {
	cluster *Cluster
	ID      int64
}

// AddFault puts a rule in force. The test fails if it is still there at the end and has never fired.
func (c *Cluster) AddFault(rule Rule) *Fault {
	c.t.Helper()
	body := struct {
		Rule
		Milliseconds int64 `json:"ms,omitempty"`
		Times        any   `json:"times,omitempty"`
	}{Rule: rule, Milliseconds: rule.Duration.Milliseconds()}
	if rule.Times == Forever {
		body.Times = "forever"
	} else if rule.Times != 0 {
		body.Times = rule.Times
	}
	fault := &Fault{cluster: c}
	c.call(http.MethodPost, "/faults", body, fault)
	return fault
}

// Hits returns how many requests the rule has struck.
func (f *Fault) Hits() int {
	f.cluster.t.Helper()
	var answer struct{ Hits int }
	f.cluster.call(http.MethodGet, route("faults", f.ID), nil, &answer)
	return answer.Hits
}

// Wait returns once the rule has struck. To wait for more hits, use [FaultHit].
func (f *Fault) Wait() {
	f.cluster.t.Helper()
	f.cluster.Wait(FaultHit(f, 1))
}

// Release lets go of what the rule holds, and returns how many things that was.
func (f *Fault) Release() int {
	f.cluster.t.Helper()
	var answer struct{ Released int }
	f.cluster.call(http.MethodPost, route("faults", f.ID, "release"), nil, &answer)
	return answer.Released
}

// Remove takes the rule out of force. The requests and responses that it holds are lost.
func (f *Fault) Remove() {
	f.cluster.t.Helper()
	f.cluster.call(http.MethodDelete, route("faults", f.ID), nil, nil)
}
