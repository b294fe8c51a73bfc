package ktrial

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// An Exploration describes a worker, and what it promises.
type Exploration struct {
	// Command is the worker and its arguments. It finds each run's cluster in the environment
	// variable KAFKA_BOOTSTRAP_SERVERS.
	Command []string
	// Env has further variables for it, as NAME=VALUE.
	Env []string
	// Records says how many records to write to each topic first.
	Records map[string]int
	// Inputs names a JSON Lines file of records to write to each topic first.
	Inputs map[string]string
	// Promise may name only an output, which must then hold what it held without faults.
	Promise Promise
	// Expect names a JSON Lines file of the records that each output must come to hold.
	Expect map[string]string
	// Final has the outputs in which each key must end on the value that it had without faults.
	Final []string
	// Sinks has the outputs outside Kafka, each with a shell command that prints what is there.
	Sinks map[string]string
	// Checks has shell commands that must succeed once the worker is at rest.
	Checks []string
	// Only and Skip choose faults, such as "kill_after:EndTxn:1" or "stalls".
	Only, Skip []string
	// Budget stops the search after this long, unless it is zero.
	Budget time.Duration
}

// A Report is what an exploration found.
type Report struct {
	Outcome Outcome
	// Tried is how many schedules of faults were run.
	Tried    int
	Failures []Failure
	// Text is what ktrial explore prints.
	Text string
}

// A Failure is a schedule of faults that broke the promise.
type Failure struct {
	// Fault is its name, such as "kill_after:EndTxn:1".
	Fault string
	// Verdict is that of its run, without the Text.
	Verdict Verdict
	// Replay is the command that runs it again.
	Replay string
}

// Held reports whether the promise held under every fault that was tried.
func (r Report) Held() bool { return r.Outcome == Held }

func (r Report) String() string { return r.Text }

// Explore searches for the faults that break a worker's promise, as ktrial explore does.
// Whatever it finds, it fails the test only if it cannot search.
func Explore(t testing.TB, exploration Exploration, options ...Option) Report {
	t.Helper()
	result := filepath.Join(t.TempDir(), "report.json")
	arguments := append(exploration.flags(), flagsOf(options)...)
	arguments = append(append(arguments, "--json="+result, "--"), exploration.Command...)
	process, err := startProcess("explore", arguments, exploration.Env)
	if err != nil {
		t.Fatalf("ktrial: %v", err)
	}
	// Whatever goes wrong with these leaves the report without an outcome.
	text, _ := io.ReadAll(process.output)
	_ = process.Wait()
	written, _ := os.ReadFile(result)
	report := Report{Text: strings.TrimSpace(string(text))}
	if json.Unmarshal(written, &report) != nil || report.Outcome == "" {
		t.Fatalf("ktrial: %v", process.failure())
	}
	return report
}

func (e Exploration) flags() []string {
	var flags []string
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				flags = append(flags, "--"+name+"="+value)
			}
		}
	}
	add("exactly-once", e.Promise.ExactlyOnce)
	add("at-least-once", e.Promise.AtLeastOnce)
	add("by", e.Promise.By)
	add("group", e.Promise.Group)
	add("only", e.Only...)
	add("skip", e.Skip...)
	add("records", pairs(e.Records, ":")...)
	add("input", pairs(e.Inputs, ":")...)
	add("expect", pairs(e.Expect, ":")...)
	add("sink", pairs(e.Sinks, "=")...)
	add("final", e.Final...)
	add("check", e.Checks...)
	if e.Promise.Ordered {
		flags = append(flags, "--ordered")
	}
	if e.Budget != 0 {
		add("budget", fmt.Sprint(e.Budget.Seconds()))
	}
	return flags
}

func pairs[V any](values map[string]V, separator string) []string {
	var joined []string
	for name, value := range values {
		joined = append(joined, fmt.Sprintf("%s%s%v", name, separator, value))
	}
	// A map's order would make one run differ from the next.
	slices.Sort(joined)
	return joined
}
