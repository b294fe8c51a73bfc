// Consumers that write each order to PostgreSQL, and commit their offsets to Kafka.

package main

import (
	"os"

	"github.com/jackc/pgx/v5"
)

// connect finds the server by the PG variables, and uses the run's own schema.
func connect() *pgx.Conn {
	config := must(pgx.ParseConfig(""))
	config.RuntimeParams["search_path"] = pgx.Identifier{os.Getenv("KTRIAL_RUN_ID")}.Sanitize()
	return must(pgx.ConnectConfig(ctx, config))
}

const insertInvoice = "INSERT INTO invoices (order_id, body) VALUES ($1, $2)"

// Correct at least once, and flawed as exactly once: a crash before the commit inserts again.
func postgresInsert() {
	database, client := connect(), ordersConsumer()
	for {
		orders := ordersIn(client.PollFetches(ctx))
		for _, order := range orders {
			must(database.Exec(ctx, insertInvoice, string(order.Key), order.Value))
		}
		check(client.CommitRecords(ctx, orders...))
	}
}

// Flawed: it commits as soon as it has polled, so a crash before the upsert loses the orders.
// With --fixed it is correct, exactly once: it commits last, and a repeated upsert changes nothing.
func postgresUpsert(fixed bool) {
	const upsertInvoice = insertInvoice + " ON CONFLICT (order_id) DO UPDATE SET body = excluded.body"
	database, client := connect(), ordersConsumer()
	for {
		orders := ordersIn(client.PollFetches(ctx))
		if !fixed {
			check(client.CommitRecords(ctx, orders...))
		}
		for _, order := range orders {
			must(database.Exec(ctx, upsertInvoice, string(order.Key), order.Value))
		}
		if fixed {
			check(client.CommitRecords(ctx, orders...))
		}
	}
}
