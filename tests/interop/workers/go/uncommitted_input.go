// Flawed: franz-go reads uncommitted records by default, so it bills orders that were aborted.
// With --fixed it is correct, at least once: it reads only committed records.

package main

import "github.com/twmb/franz-go/pkg/kgo"

func uncommittedInput(fixed bool) {
	options := []kgo.Opt{kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit()}
	if fixed {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client := newClient(options...)
	for {
		orders := ordersIn(client.PollFetches(ctx))
		check(client.ProduceSync(ctx, invoicesFor(orders)...).FirstErr())
		check(client.CommitRecords(ctx, orders...))
	}
}
