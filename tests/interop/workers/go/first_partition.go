// Flawed: it takes each fetch to hold one partition, and passes over the orders of any other.

package main

import "github.com/twmb/franz-go/pkg/kgo"

func firstPartition() {
	client := newClient(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for {
		var orders []*kgo.Record
		client.PollFetches(ctx).EachPartition(func(fetched kgo.FetchTopicPartition) {
			if len(orders) == 0 {
				orders = fetched.Records
			}
		})
		check(client.ProduceSync(ctx, invoicesFor(orders)...).FirstErr())
		check(client.CommitUncommittedOffsets(ctx))
	}
}
