// Flawed: it keeps its buffer when a rebalance aborts the transaction, and reads the same orders again.
// With --fixed it is correct, exactly once: it empties the buffer whatever became of the transaction.

package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const bufferTime = 500 * time.Millisecond

func keptBuffer(fixed bool) {
	options := append(ordersOptions(), kgo.SeedBrokers(servers...), kgo.TransactionalID("billing"))
	session := must(kgo.NewGroupTransactSession(options...))
	var buffer []*kgo.Record
	for {
		buffer = append(buffer, ordersIn(session.PollFetches(ctx))...)
		buffer = append(buffer, ordersWithin(ctx, bufferTime, session.PollFetches)...)
		check(session.Begin())
		check(session.ProduceSync(ctx, invoicesFor(buffer)...).FirstErr())
		if committed := must(session.End(ctx, kgo.TryCommit)); committed || fixed {
			buffer = nil
		}
	}
}

// ordersWithin polls until the time is up, or the parent context ends.
func ordersWithin(parent context.Context, wait time.Duration, poll func(context.Context) kgo.Fetches) []*kgo.Record {
	window, cancel := context.WithTimeout(parent, wait)
	defer cancel()
	var orders []*kgo.Record
	for window.Err() == nil {
		fetches := poll(window)
		if window.Err() == nil {
			check(fetches.Err())
		}
		orders = append(orders, fetches.Records()...)
	}
	return orders
}
