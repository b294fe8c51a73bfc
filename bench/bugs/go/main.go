// Workers that turn orders into invoices with franz-go. The argument names the one to run.
package main

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

var ctx = context.Background()

func main() {
	workers := map[string]func(){"idempotent": idempotent, "transactional": transactional}
	if len(os.Args) != 2 || workers[os.Args[1]] == nil {
		log.Fatal("give one argument: idempotent or transactional")
	}
	workers[os.Args[1]]()
}

func options(own ...kgo.Opt) []kgo.Opt {
	return append(own,
		kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...),
		kgo.AllowAutoTopicCreation(),
		kgo.ConsumerGroup("billing"),
		kgo.ConsumeTopics("orders"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)
}

func invoiceFor(order *kgo.Record) *kgo.Record {
	return &kgo.Record{Topic: "invoices", Key: order.Key, Value: order.Value}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
