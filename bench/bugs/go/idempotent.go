// At least once: an order whose invoice fails goes to the back of the queue, so that it does not hold
// up the others. Offsets are committed only when the queue is empty.

package main

import (
	"log"

	"github.com/twmb/franz-go/pkg/kgo"
)

func idempotent() {
	client, err := kgo.NewClient(options(kgo.DisableAutoCommit(), kgo.RecordRetries(1))...)
	check(err)
	for {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		for queue := fetches.Records(); len(queue) > 0; queue = queue[1:] {
			if err := client.ProduceSync(ctx, invoiceFor(queue[0])).FirstErr(); err != nil {
				log.Printf("%s will be tried again: %v", queue[0].Key, err)
				queue = append(queue, queue[0])
			}
		}
		check(client.CommitRecords(ctx, fetches.Records()...))
	}
}
