// Correct, exactly once: franz-go's GroupTransactSession commits invoices and offsets together,
// and the process ends whenever a transaction does not commit.

package main

import (
	"log"

	"github.com/twmb/franz-go/pkg/kgo"
)

func transactSession() {
	session := must(kgo.NewGroupTransactSession(
		kgo.SeedBrokers(servers...),
		kgo.AllowAutoTopicCreation(),
		kgo.TransactionalID("billing"),
		kgo.ConsumerGroup("billing"),
		kgo.ConsumeTopics("orders"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	))
	for {
		orders := ordersIn(session.PollFetches(ctx))
		check(session.Begin())
		check(session.ProduceSync(ctx, invoicesFor(orders)...).FirstErr())
		if committed := must(session.End(ctx, kgo.TryCommit)); !committed {
			log.Fatal("the transaction was aborted")
		}
	}
}
