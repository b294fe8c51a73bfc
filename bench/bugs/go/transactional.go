// Exactly once: a session commits invoices and offsets together. When it aborts, it rewinds and the
// worker goes on. Any error ends the process.

package main

import (
	"log"

	"github.com/twmb/franz-go/pkg/kgo"
)

func transactional() {
	session, err := kgo.NewGroupTransactSession(options(kgo.TransactionalID("billing"))...)
	check(err)
	for {
		fetches := session.PollFetches(ctx)
		check(fetches.Err())
		var invoices []*kgo.Record
		for _, order := range fetches.Records() {
			invoices = append(invoices, invoiceFor(order))
		}
		check(session.Begin())
		check(session.ProduceSync(ctx, invoices...).FirstErr())
		committed, err := session.End(ctx, kgo.TryCommit)
		check(err)
		if !committed {
			log.Print("the transaction was aborted, and its orders will come again")
		}
	}
}
