// Runs the worker that the first argument names.
package main

import (
	"context"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	ctx     = context.Background()
	servers = strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")
)

func main() {
	fixed := slices.Contains(os.Args, "--fixed")
	switch os.Args[1] {
	case "transact-session":
		transactSession()
	case "sarama":
		saramaGroup()
	case "two-phase":
		twoPhase()
	case "uncommitted-input":
		uncommittedInput(fixed)
	case "first-partition":
		firstPartition()
	case "postgres-insert":
		postgresInsert()
	case "postgres-upsert":
		postgresUpsert(fixed)
	case "postgres-offsets":
		postgresOffsets(fixed)
	case "ordered-copy":
		orderedCopy(fixed)
	case "auto-commit":
		autoCommit(fixed)
	case "ignored-delivery-error":
		ignoredDeliveryError(fixed)
	case "kept-buffer":
		keptBuffer(fixed)
	case "careless-shutdown":
		carelessShutdown(fixed)
	case "fragile-recovery":
		fragileRecovery(fixed)
	default:
		log.Fatalf("there is no worker named %s", os.Args[1])
	}
}

// check ends the process on any error, and leaves recovery to its restart.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func newClient(options ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(append(options, kgo.SeedBrokers(servers...), kgo.AllowAutoTopicCreation())...))
}

func ordersOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup("billing"),
		kgo.ConsumeTopics("orders"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}
}

func ordersConsumer(options ...kgo.Opt) *kgo.Client {
	return newClient(slices.Concat(options, ordersOptions(), []kgo.Opt{kgo.DisableAutoCommit()})...)
}

func ordersIn(fetches kgo.Fetches) []*kgo.Record {
	check(fetches.Err())
	return fetches.Records()
}

func invoicesFor(orders []*kgo.Record) []*kgo.Record {
	var invoices []*kgo.Record
	for _, order := range orders {
		invoices = append(invoices, &kgo.Record{Topic: "invoices", Key: order.Key, Value: order.Value})
	}
	return invoices
}
