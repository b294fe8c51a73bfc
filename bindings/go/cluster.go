// Package ktrial gives each test a Kafka cluster of its own, in which it can make rare failures
// happen and ask whether a record was lost or repeated.
//
//	cluster := ktrial.Start(t, ktrial.Topic("orders", 3))
//	cluster.AddFault(ktrial.Rule{API: "EndTxn", Action: ktrial.DropResponse})
//	// Connect any Kafka client to cluster.Brokers().
//
// It runs the ktrial program that the variable KTRIAL_BIN names, or else the one on the PATH.
// If ktrial refuses a call or a wait times out, the test fails at once, as with t.Fatal.
package ktrial

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// A Cluster is a Kafka cluster in a process of its own, on free ports.
type Cluster struct {
	t                   testing.TB
	server              *server
	hasUncheckedPromise atomic.Bool
}

// Start starts a cluster, and stops it when the test ends.
//
// The test then fails if a fault rule never fired, or if a promise whose verdict it never asked
// for did not hold. If it has failed for any reason, it logs the cluster's state and verdict.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	server, err := startServer(flagsOf(options))
	if err != nil {
		t.Fatalf("ktrial: %v", err)
	}
	c := &Cluster{t: t, server: server}
	t.Cleanup(func() {
		t.Helper()
		defer c.stop()
		if !t.Failed() && !t.Skipped() {
			c.check()
		}
	})
	return c
}

// BootstrapServers returns the brokers' addresses, with commas between them.
func (c *Cluster) BootstrapServers() string { return c.server.bootstrapServers }

// Brokers returns the brokers' addresses.
func (c *Cluster) Brokers() []string { return strings.Split(c.BootstrapServers(), ",") }

// ControlURL returns the address of the control API. In a browser, it shows the timeline.
func (c *Cluster) ControlURL() string { return c.server.controlURL }

// SchemaRegistryURL returns the address of the schema registry, for serializers.
func (c *Cluster) SchemaRegistryURL() string { return c.ControlURL() + "/registry" }

// Perform performs an operation by its name in the control API.
func (c *Cluster) Perform(operation string, arguments map[string]any) {
	c.t.Helper()
	if arguments == nil {
		arguments = map[string]any{}
	}
	c.call(http.MethodPost, route("operations", operation), arguments, nil)
}

// Reset returns the cluster to how it started, on the same ports. Close its clients first: a
// consumer that lives through this keeps its position, and so skips records or reads them out of
// order.
func (c *Cluster) Reset() {
	c.t.Helper()
	c.call(http.MethodPost, "/reset", nil, nil)
	c.hasUncheckedPromise.Store(false)
}

// A State is a cluster at one moment.
type State struct {
	// Text has tables for people to read, and whatever is in a consumer's way.
	Text string
	// JSON is the whole answer of GET /state.
	JSON json.RawMessage `json:"-"`
}

func (s State) String() string { return s.Text }

// State returns the topics, groups, transactions and rules. Print it to see why a consumer is stuck.
func (c *Cluster) State() State {
	c.t.Helper()
	var state State
	c.call(http.MethodGet, "/state", nil, &state.JSON)
	c.must(json.Unmarshal(state.JSON, &state))
	return state
}

func (c *Cluster) check() {
	c.t.Helper()
	var answer struct{ Faults []map[string]any }
	c.call(http.MethodGet, "/faults", nil, &answer)
	for _, fault := range answer.Faults {
		if id := fault["id"]; fault["hits"] == 0.0 {
			for _, count := range []string{"id", "hits", "held"} {
				delete(fault, count)
			}
			rule, _ := json.Marshal(fault)
			c.t.Errorf("ktrial: fault rule %v never fired: %s", id, rule)
		}
	}
	if !c.t.Failed() && c.hasUncheckedPromise.Load() {
		if verdict := c.Verdict(); !verdict.Held() {
			c.t.Errorf("ktrial: the verdict on the promise is %s", verdict.Outcome)
		}
	}
}

func (c *Cluster) stop() {
	c.t.Helper()
	if !c.t.Failed() {
		c.server.stop()
		return
	}
	for _, report := range []string{"state", "verdict"} {
		var answer struct{ Text string }
		if c.server.call(http.MethodGet, route(report), nil, &answer) == nil {
			c.t.Logf("ktrial %s\n%s", report, answer.Text)
		}
	}
	if log := c.server.stop(); log != "" {
		c.t.Logf("ktrial log\n%s", log)
	}
}

func (c *Cluster) call(method, path string, body, answer any) {
	c.t.Helper()
	c.must(c.server.call(method, path, body, answer))
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("ktrial: %v", err)
	}
}
