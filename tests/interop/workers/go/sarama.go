// Correct, at least once: it marks an order for sarama's auto-commit only after the invoice's
// acknowledgement.

package main

import "github.com/IBM/sarama"

func saramaGroup() {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true

	handler := invoicer{must(sarama.NewSyncProducer(servers, config))}
	group := must(sarama.NewConsumerGroup(servers, "billing", config))
	for {
		// Consume returns at each rebalance.
		check(group.Consume(ctx, []string{"orders"}, handler))
	}
}

type invoicer struct{ producer sarama.SyncProducer }

func (invoicer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (invoicer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (i invoicer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for {
		select {
		case order, open := <-claim.Messages():
			if !open {
				return nil
			}
			_, _, err := i.producer.SendMessage(&sarama.ProducerMessage{
				Topic: "invoices",
				Key:   sarama.ByteEncoder(order.Key),
				Value: sarama.ByteEncoder(order.Value),
			})
			check(err)
			session.MarkMessage(order, "")
		case <-session.Context().Done():
			return nil
		}
	}
}
