// Flawed: it logs an invoice that could not be written, and commits its order.
// With --fixed it is correct, at least once: such an error ends the process.

package main

import "log"

func ignoredDeliveryError(fixed bool) {
	client := ordersConsumer()
	for {
		orders := ordersIn(client.PollFetches(ctx))
		if err := client.ProduceSync(ctx, invoicesFor(orders)...).FirstErr(); err != nil {
			if fixed {
				log.Fatal(err)
			}
			log.Print(err)
		}
		check(client.CommitRecords(ctx, orders...))
	}
}
