// Flawed: stock auto-commit covers orders whose invoices are still on their way.
// With --fixed it is correct, at least once: it commits only what it marks after the acknowledgement.

package main

import "github.com/twmb/franz-go/pkg/kgo"

func autoCommit(fixed bool) {
	options := ordersOptions()
	if fixed {
		options = append(options, kgo.AutoCommitMarks())
	}
	client := newClient(options...)
	for {
		orders := ordersIn(client.PollFetches(ctx))
		for _, invoice := range invoicesFor(orders) {
			client.Produce(ctx, invoice, func(_ *kgo.Record, err error) { check(err) })
		}
		if fixed {
			check(client.Flush(ctx))
			client.MarkCommitRecords(orders...)
		}
	}
}
