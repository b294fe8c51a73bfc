// Flawed, as an ordered copy: an invoice that is refused goes to the back of the queue.
// With --fixed it is correct, at least once and in order: it is sent again before any other.

package main

import (
	"log"
	"time"
)

func orderedCopy(fixed bool) {
	client := ordersConsumer()
	for {
		orders := ordersIn(client.PollFetches(ctx))
		for queue := orders; len(queue) > 0; {
			err := client.ProduceSync(ctx, invoicesFor(queue[:1])...).FirstErr()
			if err == nil {
				queue = queue[1:]
				continue
			}
			log.Printf("the invoice for %s will be sent again: %v", queue[0].Key, err)
			time.Sleep(100 * time.Millisecond)
			if !fixed {
				queue = append(queue[1:], queue[0])
			}
		}
		check(client.CommitRecords(ctx, orders...))
	}
}
