package ktrial

import "net/http"

// A Promise is a delivery guarantee for the verdict to check. Give ExactlyOnce or AtLeastOnce.
type Promise struct {
	// ExactlyOnce names the input and output topics, as "orders:invoices" or "a,b:c,d".
	ExactlyOnce string `json:"exactly_once,omitempty"`
	// AtLeastOnce does the same, but lets records be repeated.
	AtLeastOnce string `json:"at_least_once,omitempty"`
	// By matches an output to its input by "value", "header:NAME" or "json:POINTER", not by its key.
	By string `json:"by,omitempty"`
	// Group is the group whose offsets say which input is done with, if several read it.
	Group string `json:"group,omitempty"`
	// Ordered also promises that outputs which share an input and an output partition keep their order.
	Ordered bool `json:"ordered,omitempty"`
}

// An Outcome is the conclusion of a verdict or an exploration.
type Outcome string

const (
	// Held means that every promise was kept and every rule fired. There may be warnings.
	Held Outcome = "held"
	// Broken means that there is a violation.
	Broken Outcome = "broken"
	// Inconclusive means that there is no violation, but something could not be checked.
	Inconclusive Outcome = "inconclusive"
)

// A Verdict says whether the promises held.
type Verdict struct {
	Outcome Outcome
	// Findings has the violations, and then the warnings.
	Findings []Finding
	// Doubts says what could not be concluded, and why.
	Doubts []string
	// Text is the same, for people to read.
	Text string
}

// A Finding is something that went wrong, or could have.
type Finding struct {
	// Kind is a name such as "lost" or "duplicated".
	Kind string
	// Severity is "violation" or "warning".
	Severity string
	// Blame is "application", "protocol", "fault" or "broker".
	Blame           string
	Summary, Advice string
}

// Held reports whether every promise was kept and every rule fired.
func (v Verdict) Held() bool { return v.Outcome == Held }

func (v Verdict) String() string { return v.Text }

// Promise adds a promise. Unless the test asks for the verdict, it fails if the promise did not hold.
func (c *Cluster) Promise(promise Promise) {
	c.t.Helper()
	c.call(http.MethodPost, "/promises", promise, nil)
	c.hasUncheckedPromise.Store(true)
}

// SetSink says which identities a place outside Kafka holds now. Its name can be a promise's output.
func (c *Cluster) SetSink(name string, identities ...string) {
	c.t.Helper()
	rows := append([]string{}, identities...)
	c.call(http.MethodPut, route("sinks", name), map[string]any{"rows": rows}, nil)
}

// SetSinkRecords says which records a place outside Kafka holds now.
func (c *Cluster) SetSinkRecords(name string, records ...NewRecord) {
	c.t.Helper()
	c.call(http.MethodPut, route("sinks", name), map[string]any{"rows": encode(records)}, nil)
}

// Verdict judges what has happened so far.
func (c *Cluster) Verdict() Verdict {
	c.t.Helper()
	var verdict Verdict
	c.hasUncheckedPromise.Store(false)
	c.call(http.MethodGet, "/verdict", nil, &verdict)
	return verdict
}
