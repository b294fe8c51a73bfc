// A consumer that keeps its offsets in PostgreSQL, in the transaction that inserts the invoice.
// It commits nothing to Kafka.
//
// Flawed: it saves the offset of the order that it has billed, so it resumes one order too early.
// With --fixed it is correct, exactly once: it saves the offset of the next order.

package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

// It changes no row if another instance has got past the order.
const saveOffset = `
	INSERT INTO offsets (partition, resume_at) VALUES ($1, $2)
	ON CONFLICT (partition) DO UPDATE SET resume_at = $2 WHERE offsets.resume_at <= $3`

type startOffsets = map[string]map[int32]kgo.Offset

func postgresOffsets(fixed bool) {
	database, client := connect(), ordersConsumer(kgo.AdjustFetchOffsetsFn(savedOffsets))
	for {
		for _, order := range ordersIn(client.PollFetches(ctx)) {
			resumeAt := order.Offset
			if fixed {
				resumeAt++
			}
			check(pgx.BeginFunc(ctx, database, func(transaction pgx.Tx) error {
				saved, err := transaction.Exec(ctx, saveOffset, order.Partition, resumeAt, order.Offset)
				if err == nil && saved.RowsAffected() == 1 {
					_, err = transaction.Exec(ctx, insertInvoice, string(order.Key), order.Value)
				}
				return err
			}))
		}
	}
}

// savedOffsets runs on the group's goroutine at each assignment, so it has its own connection.
func savedOffsets(_ context.Context, assigned startOffsets) (startOffsets, error) {
	database := connect()
	defer database.Close(ctx)

	var partition int32
	var resumeAt int64
	rows := must(database.Query(ctx, "SELECT partition, resume_at FROM offsets"))
	_, err := pgx.ForEachRow(rows, []any{&partition, &resumeAt}, func() error {
		if _, isOurs := assigned["orders"][partition]; isOurs {
			assigned["orders"][partition] = kgo.NewOffset().At(resumeAt)
		}
		return nil
	})
	return assigned, err
}
