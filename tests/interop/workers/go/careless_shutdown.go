// Flawed: on SIGTERM it commits the offsets of buffered orders, whose invoices it has not written.
// With --fixed it is correct, at least once: it writes them first.

package main

import (
	"os/signal"
	"syscall"
)

func carelessShutdown(fixed bool) {
	running, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	client := ordersConsumer()
	defer client.Close()
	for running.Err() == nil {
		fetches := client.PollFetches(running)
		if running.Err() == nil {
			check(fetches.Err())
		}
		buffer := append(fetches.Records(), ordersWithin(running, bufferTime, client.PollFetches)...)
		if running.Err() == nil || fixed {
			check(client.ProduceSync(ctx, invoicesFor(buffer)...).FirstErr())
		}
		check(client.CommitRecords(ctx, buffer...))
	}
}
