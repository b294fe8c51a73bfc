package main

import (
	"bytes"
	"context"
	"log"

	"github.com/IBM/sarama"
)

type saramaDriver struct {
	bootstrap []string
	producer  sarama.SyncProducer
	messages  <-chan *sarama.ConsumerMessage
	member    *sarama.ConsumerGroupMetadata
}

func saramaConfig(readCommitted bool) *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.V4_1_0_0
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	if readCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	return config
}

func (d *saramaDriver) init(transactionalID, codec string) (err error) {
	config := saramaConfig(false)
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Transaction.ID = transactionalID
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	d.producer, err = sarama.NewSyncProducer(d.bootstrap, config)
	return err
}

func (d *saramaDriver) begin() error  { return d.producer.BeginTxn() }
func (d *saramaDriver) commit() error { return d.producer.CommitTxn() }
func (d *saramaDriver) abort() error  { return d.producer.AbortTxn() }

func (d *saramaDriver) send(topic string, partition int32, key, value string) (int64, error) {
	_, offset, err := d.producer.SendMessage(&sarama.ProducerMessage{
		Topic: topic, Partition: partition, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value),
	})
	return offset, err
}

func (d *saramaDriver) assign(topic string, readCommitted bool) error {
	consumer, err := sarama.NewConsumer(d.bootstrap, saramaConfig(readCommitted))
	if err != nil {
		return err
	}
	partition, err := consumer.ConsumePartition(topic, 0, sarama.OffsetOldest)
	if err == nil {
		d.messages = partition.Messages()
	}
	return err
}

func (d *saramaDriver) poll() (records []string, err error) {
	for _, message := range d.nextBatch() {
		records = append(records, recordWord(message.Offset, message.Key, message.Value))
	}
	return records, nil
}

func (d *saramaDriver) work(transactionalID, group, topic, _ string) error {
	if err := d.init(transactionalID, "none"); err != nil {
		return err
	}
	config := saramaConfig(true)
	config.Consumer.Group.InstanceId = transactionalID
	consumer, err := sarama.NewConsumerGroup(d.bootstrap, group, config)
	if err != nil {
		return err
	}
	handler := claimMerger{make(chan sarama.ConsumerGroupSession), make(chan *sarama.ConsumerMessage, batchSize)}
	go func() {
		// The worker is alone in its group, so nothing should end its first session.
		log.Fatalln("the group session ended:", consumer.Consume(context.Background(), []string{topic}, handler))
	}()
	d.member = sarama.NewConsumerGroupMetadataFromSession(<-handler.sessions, group, &transactionalID)
	d.messages = handler.messages
	return nil
}

func (d *saramaDriver) relay(topic string) (keys []string, err error) {
	batch := d.nextBatch()
	if err := d.begin(); err != nil {
		return nil, err
	}
	for _, message := range batch {
		key, value := string(message.Key), string(bytes.ToUpper(message.Value))
		if _, err := d.send(topic, 0, key, value); err != nil {
			return nil, err
		}
		if err := d.producer.AddMessageToTxnWithGroupMetadata(message, d.member, nil); err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (d *saramaDriver) nextBatch() []*sarama.ConsumerMessage {
	batch := []*sarama.ConsumerMessage{<-d.messages}
	for len(batch) < batchSize && len(d.messages) > 0 {
		batch = append(batch, <-d.messages)
	}
	return batch
}

// claimMerger passes the messages of all a member's partitions to one channel.
type claimMerger struct {
	sessions chan sarama.ConsumerGroupSession
	messages chan *sarama.ConsumerMessage
}

func (m claimMerger) Setup(session sarama.ConsumerGroupSession) error {
	m.sessions <- session
	return nil
}

func (m claimMerger) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		m.messages <- message
	}
	return nil
}

func (claimMerger) Cleanup(sarama.ConsumerGroupSession) error { return nil }
