// Correct, exactly once: a checkpoint on disk decides each transaction, and a restart commits the
// one that was prepared or aborts the one that was not. It has no consumer group.

package main

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	startUp = 7 * time.Second
	// A prepared transaction must outlast any restart, or its invoices are lost.
	transactionTimeout = 15 * time.Minute
)

func twoPhase() {
	time.Sleep(startUp)
	admin := newClient()
	state := latestCheckpoint()
	// From here on, a predecessor that is still alive cannot prepare its transaction.
	state.save()
	if pending := state.Transaction; pending != nil {
		if pending.Prepared {
			commitPrepared(admin, pending)
		} else {
			// A new producer with the same id aborts the transaction and fences its owner.
			producer, _ := newProducer(pending.ID)
			producer.Close()
		}
		state.Transaction = nil
		state.save()
	}

	consumer := newClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"orders": positions(admin, state)}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)
	for {
		if orders := ordersIn(consumer.PollRecords(ctx, 3)); len(orders) > 0 {
			prepare(state, orders)
			commitPrepared(admin, state.Transaction)
			state.Transaction = nil
			state.save()
		}
	}
}

func prepare(state *checkpoint, orders []*kgo.Record) {
	// No id is used twice, so ending an old transaction can never end a newer one.
	producer, opened := newProducer("billing-" + rand.Text())
	defer producer.Close()
	state.Transaction = opened
	state.save()

	check(producer.BeginTransaction())
	check(producer.ProduceSync(ctx, invoicesFor(orders)...).FirstErr())
	for _, order := range orders {
		state.Offsets[order.Partition] = order.Offset + 1
	}
	opened.Prepared = true
	state.save()
}

func newProducer(id string) (*kgo.Client, *transaction) {
	producer := newClient(kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout))
	producerID, epoch, err := producer.ProducerID(ctx)
	check(err)
	return producer, &transaction{ID: id, ProducerID: producerID, Epoch: epoch}
}

// commitPrepared may be repeated, since Kafka accepts the retry of a commit that succeeded.
func commitPrepared(admin *kgo.Client, prepared *transaction) {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID = prepared.ID
	request.ProducerID = prepared.ProducerID
	request.ProducerEpoch = prepared.Epoch
	request.Commit = true
	var err error
	for range 100 {
		err = kerr.ErrorForCode(must(request.RequestWith(ctx, admin)).ErrorCode)
		if !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	check(err)
}

func positions(admin *kgo.Client, state *checkpoint) map[int32]kgo.Offset {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: kmsg.StringPtr("orders")}}
	topic := must(request.RequestWith(ctx, admin)).Topics[0]
	check(kerr.ErrorForCode(topic.ErrorCode))
	offsets := map[int32]kgo.Offset{}
	for _, each := range topic.Partitions {
		offsets[each.Partition] = kgo.NewOffset().At(state.Offsets[each.Partition])
	}
	return offsets
}
