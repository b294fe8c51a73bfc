package ktrial_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"ktrial.dev/ktrial"
)

// A recorder stands in for a test whose failure is expected.
type recorder struct {
	testing.TB
	log      strings.Builder
	failed   bool
	cleanups []func()
}

func (r *recorder) Cleanup(cleanup func())            { r.cleanups = append(r.cleanups, cleanup) }
func (r *recorder) Failed() bool                      { return r.failed }
func (r *recorder) Logf(format string, args ...any)   { fmt.Fprintf(&r.log, format, args...) }
func (r *recorder) Errorf(format string, args ...any) { r.Logf(format, args...); r.failed = true }
func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...); runtime.Goexit() }

func assertFails(t *testing.T, test func(testing.TB), shown ...string) {
	t.Helper()
	r, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			for _, cleanup := range r.cleanups {
				cleanup()
			}
		}()
		test(r)
	}()
	<-done
	assertEqual(t, r.failed, true)
	for _, part := range shown {
		if !strings.Contains(r.log.String(), part) {
			t.Errorf("%q is not in:\n%s", part, &r.log)
		}
	}
}

func assertEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

// ask connects, and sends an ApiVersions request from the client "c".
func ask(t *testing.T, address string) net.Conn {
	connection, err := net.Dial("tcp", address)
	assertEqual(t, err, nil)
	t.Cleanup(func() { connection.Close() })
	_, err = connection.Write([]byte("\x00\x00\x00\x0b\x00\x12\x00\x00\x00\x00\x00\x07\x00\x01c"))
	assertEqual(t, err, nil)
	return connection
}

func awaitAnswer(t *testing.T, connection net.Conn) {
	_, err := io.ReadFull(connection, make([]byte, 8))
	assertEqual(t, err, nil)
}

func duplicate(t testing.TB) *ktrial.Cluster {
	cluster := ktrial.Start(t, ktrial.Topic("orders", 1), ktrial.Topic("invoices", 1))
	cluster.Promise(ktrial.Promise{ExactlyOnce: "orders:invoices", By: "value", Ordered: true})
	cluster.Write("orders", ktrial.Text("a", "1"))
	cluster.Write("invoices", ktrial.Text("b", "1"), ktrial.Text("c", "1"))
	return cluster
}

func TestRecordsKeepTheirBytesAndOnlyCommittedOnesAreRead(t *testing.T) {
	cluster, one, at := ktrial.Start(t), 1, time.UnixMilli(5)
	settings := map[string]any{"retention.ms": -1}
	cluster.CreateTopic(ktrial.NewTopic{Name: "t", Partitions: 2, Settings: settings})
	headers := []ktrial.Header{{Name: "h", Value: []byte("é")}}
	cluster.WriteCommitted("t", ktrial.NewRecord{Key: []byte{255}, Headers: headers, Partition: &one, Timestamp: at})
	cluster.WriteAborted("t", ktrial.Text("a", "never"))
	undecided := cluster.WriteOpen("t", ktrial.NewRecord{Value: []byte{}, Partition: &one})

	want := ktrial.Record{Partition: 1, Timestamp: at, Key: []byte{255}, Headers: headers}
	assertEqual(t, cluster.CommittedRecords("t"), []ktrial.Record{want})
	undecided.Commit()
	assertEqual(t, cluster.CommittedRecords("t")[1].Value, []byte{})
	assertEqual(t, cluster.GroupOffsets("a group/with odd letters", "t"), map[int]int64{})
}

func TestWhatARuleHoldsIsAwaitedAndReleased(t *testing.T) {
	cluster := ktrial.Start(t)
	fault := cluster.AddFault(ktrial.Rule{Action: ktrial.Hold, ClientID: "c", Times: ktrial.Forever})
	first, second := ask(t, cluster.Brokers()[0]), ask(t, cluster.Brokers()[0])

	cluster.Wait(ktrial.FaultHit(fault, 2))

	assertEqual(t, []int{fault.Hits(), fault.Release()}, []int{2, 2})
	awaitAnswer(t, first)
	awaitAnswer(t, second)
}

func TestEveryFieldOfARuleReachesTheCluster(t *testing.T) {
	cluster, zero := ktrial.Start(t), 0
	fault := cluster.AddFault(ktrial.Rule{
		Action: ktrial.Delay, Duration: 2 * time.Second, API: "Fetch", TransactionalID: "t", Group: "g",
		Topic: "orders", Partition: &zero, Broker: 1, Nonempty: true, Nth: 2, Times: 3,
	})

	want := "rule 1 never fired: api=Fetch,transactional_id=t,group=g,topic=orders,partition=0," +
		"broker=1,nonempty=true,nth=2,times=3,action=delay,ms=2000"
	assertEqual(t, slices.Contains(cluster.Verdict().Doubts, want), true)
	fault.Remove()
}

func TestTheClockAndOperationsChangeTheState(t *testing.T) {
	cluster := ktrial.Start(t, ktrial.Brokers(3), ktrial.Flags("--topic", "orders"))
	undecided := cluster.WriteOpen("orders", ktrial.Text("a", "1"))
	cluster.Wait(ktrial.TransactionOpen(undecided.TransactionalID))

	cluster.MoveLeader("orders", 0, 3)
	cluster.AdvanceClock(901_000)

	cluster.Wait(ktrial.TransactionEnded(undecided.TransactionalID))
	assertEqual(t, strings.Contains(string(cluster.State().JSON), `"leader":3`), true)
	cluster.Reset()
	assertEqual(t, strings.Contains(cluster.State().Text, undecided.TransactionalID), false)
}

func TestARuleThatNeverFiredFailsTheTest(t *testing.T) {
	test := func(t testing.TB) { ktrial.Start(t).AddFault(ktrial.Rule{Action: ktrial.Hold}) }

	assertFails(t, test, `fault rule 1 never fired: {"action":"hold"}`, "ktrial state")
}

func TestAPromiseIsCheckedUnlessTheTestAsksForTheVerdict(t *testing.T) {
	assertFails(t, func(t testing.TB) { duplicate(t) }, "is broken", "invoices-0", "error[duplicated]")

	assertEqual(t, duplicate(t).Verdict().Findings[0].Kind, "duplicated")
}

func TestASinkStandsForAnOutput(t *testing.T) {
	cluster := ktrial.Start(t, ktrial.Topic("orders", 1))
	cluster.Promise(ktrial.Promise{ExactlyOnce: "orders:table"})
	cluster.Write("orders", ktrial.Text("a", "1"))

	cluster.SetSink("table", "a", "a")
	assertEqual(t, cluster.Verdict().Outcome, ktrial.Broken)
	cluster.SetSinkRecords("table", ktrial.Text("a", "1"))
	assertEqual(t, cluster.Verdict().Outcome, ktrial.Held)
}

func TestTheSchemaRegistryAnswersAtItsURL(t *testing.T) {
	response, err := http.Get(ktrial.Start(t).SchemaRegistryURL() + "/subjects")

	assertEqual(t, err, nil)
	defer response.Body.Close()
	assertEqual(t, response.StatusCode, http.StatusOK)
}

func TestRefusalsSayWhatIsWrong(t *testing.T) {
	assertFails(t, func(t testing.TB) { ktrial.Start(t, ktrial.Set("num.partition", 3)) }, "the nearest is")
	assertFails(t, func(t testing.TB) { ktrial.Start(t).StopBroker(2) }, "there is no broker")
	for _, until := range []ktrial.Condition{
		ktrial.RecordsCommitted("orders", 2), ktrial.GroupStable("g", 1), ktrial.GroupDrained("g", "orders"),
	} {
		assertFails(t, func(t testing.TB) { duplicate(t).Wait(until.Within(time.Millisecond)) }, "gave up after 1ms")
	}
	t.Setenv("KTRIAL_BIN", t.TempDir()+"/missing")
	assertFails(t, func(t testing.TB) { ktrial.Start(t) }, "missing", "set KTRIAL_BIN")
}

func TestAClusterEndsWithItsTest(t *testing.T) {
	var address string
	t.Run("test", func(t *testing.T) { address = ktrial.Start(t).BootstrapServers() })

	_, err := net.Dial("tcp", address)

	assertEqual(t, err != nil, true)
}

func TestAClusterEndsWhenItsTestProcessIsKilled(t *testing.T) {
	if os.Getenv("IS_TO_BE_KILLED") != "" {
		fmt.Println(ktrial.Start(t).BootstrapServers())
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	tests := exec.Command(os.Args[0], "-test.run="+t.Name())
	tests.Env = append(os.Environ(), "IS_TO_BE_KILLED=1")
	_, _ = tests.StdinPipe()
	output, _ := tests.StdoutPipe()
	assertEqual(t, tests.Start(), nil)
	address, _, _ := bufio.NewReader(output).ReadLine()
	connection := ask(t, string(address))
	awaitAnswer(t, connection)

	assertEqual(t, tests.Process.Kill(), nil)

	// This returns only once the broker has closed the connection.
	_, err := io.ReadAll(connection)
	assertEqual(t, err, nil)
	_ = tests.Wait()
}

func TestExploreFindsTheFaultThatBreaksAPromise(t *testing.T) {
	report := ktrial.Explore(t, ktrial.Exploration{
		Command: []string{"python3", "../../examples/workers/python/at_least_once.py"},
		Records: map[string]int{"orders": 1},
		Promise: ktrial.Promise{ExactlyOnce: "orders:invoices", Ordered: true},
		Only:    []string{"kill_after:Produce:1"},
	})

	if report.Outcome != ktrial.Broken {
		t.Fatal(report)
	}
	assertEqual(t, report.Failures[0].Fault, "kill_after:Produce:1")
	assertEqual(t, report.Failures[0].Verdict.Findings[0].Kind, "duplicated")
	wrong := ktrial.Exploration{Command: []string{"true"}, Skip: []string{"kill_aftr"}}
	assertFails(t, func(t testing.TB) { ktrial.Explore(t, wrong) }, "kill_aftr")
}

func TestExploreTakesEveryKindOfPromiseAndLooksAtTheSinkFirst(t *testing.T) {
	records := t.TempDir() + "/a.jsonl"
	assertEqual(t, os.WriteFile(records, []byte(`{"key": "a"}`), 0o600), nil)

	report := ktrial.Explore(t, ktrial.Exploration{
		Command: []string{"python3", "../../examples/workers/python/at_least_once.py"},
		Inputs:  map[string]string{"orders": records},
		Expect:  map[string]string{"table": records},
		Sinks:   map[string]string{"table": "echo leftover"},
		Final:   []string{"invoices"},
		Checks:  []string{"true"},
	})

	if !strings.Contains(report.Text, `it has "leftover"`) {
		t.Fatal(report)
	}
}
