// Flawed: recovery deletes spooled orders before it sends them, so a second crash there loses them.
// With --fixed it is correct, at least once: recovery deletes them after the acknowledgement.

package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
)

type spooledOrder struct{ Key, Value []byte }

func fragileRecovery(fixed bool) {
	folder := os.Getenv("KTRIAL_RUN_DIR")
	producer := newClient()
	for _, path := range must(filepath.Glob(filepath.Join(folder, "*.orders"))) {
		orders := readSpool(path)
		if !fixed {
			removeSpool(path)
		}
		check(producer.ProduceSync(ctx, invoicesFor(orders)...).FirstErr())
		removeSpool(path)
	}
	consumer := ordersConsumer()
	for {
		orders := ordersIn(consumer.PollFetches(ctx))
		path := writeSpool(folder, orders)
		check(consumer.CommitRecords(ctx, orders...))
		check(producer.ProduceSync(ctx, invoicesFor(orders)...).FirstErr())
		removeSpool(path)
	}
}

func writeSpool(folder string, orders []*kgo.Record) string {
	var spooled []spooledOrder
	for _, order := range orders {
		spooled = append(spooled, spooledOrder{order.Key, order.Value})
	}
	draft := must(os.CreateTemp(folder, "draft"))
	check(json.NewEncoder(draft).Encode(spooled))
	check(draft.Close())
	check(os.Rename(draft.Name(), draft.Name()+".orders"))
	return draft.Name() + ".orders"
}

// readSpool and removeSpool allow for another instance that has just finished with the file.
func readSpool(path string) []*kgo.Record {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var spooled []spooledOrder
	check(json.Unmarshal(must(content, err), &spooled))
	var orders []*kgo.Record
	for _, order := range spooled {
		orders = append(orders, &kgo.Record{Key: order.Key, Value: order.Value})
	}
	return orders
}

func removeSpool(path string) {
	check(os.RemoveAll(path))
}
