package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

type franzDriver struct {
	connection         []kgo.Opt
	producer, consumer *kgo.Client
	worker             *kgo.GroupTransactSession
	polled             []*kgo.Record
}

func newFranzDriver(bootstrap string) *franzDriver {
	return &franzDriver{connection: []kgo.Opt{kgo.SeedBrokers(bootstrap)}}
}

func (d *franzDriver) with(options ...kgo.Opt) []kgo.Opt {
	return slices.Concat(d.connection, options)
}

func (d *franzDriver) useTLS(folder string) error {
	authority, err := os.ReadFile(folder + "/ca.pem")
	if err != nil {
		return err
	}
	identity, err := tls.LoadX509KeyPair(folder+"/client.pem", folder+"/client.key")
	if err != nil {
		return err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{identity}}
	config.RootCAs.AppendCertsFromPEM(authority)
	d.connection = d.with(kgo.DialTLSConfig(config))
	return nil
}

func (d *franzDriver) logIn(user, password string) {
	d.connection = d.with(kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
}

func (d *franzDriver) init(transactionalID, codec string) (err error) {
	d.producer, err = kgo.NewClient(d.with(
		kgo.TransactionalID(transactionalID),
		kgo.ProducerBatchCompression(franzCodecs[codec]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)...)
	if err == nil {
		_, _, err = d.producer.ProducerID(context.Background())
	}
	return err
}

func (d *franzDriver) begin() error {
	return d.producer.BeginTransaction()
}

func (d *franzDriver) send(topic string, partition int32, key, value string) (int64, error) {
	record := &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key), Value: []byte(value)}
	err := d.producer.ProduceSync(context.Background(), record).FirstErr()
	return record.Offset, err
}

func (d *franzDriver) commit() error {
	if d.worker == nil {
		return d.producer.EndTransaction(context.Background(), kgo.TryCommit)
	}
	committed, err := d.worker.End(context.Background(), kgo.TryCommit)
	if err == nil && !committed {
		return errors.New("the session aborted instead")
	}
	return err
}

func (d *franzDriver) abort() error {
	return d.producer.EndTransaction(context.Background(), kgo.TryAbort)
}

func (d *franzDriver) assign(topic string, readCommitted bool) (err error) {
	isolation := kgo.ReadUncommitted()
	if readCommitted {
		isolation = kgo.ReadCommitted()
	}
	d.consumer, err = kgo.NewClient(d.with(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation))...)
	return err
}

// Records can come together with an error, and are then kept for the next poll.
func (d *franzDriver) poll() (records []string, err error) {
	if len(d.polled) == 0 {
		if d.polled, err = nextFranzBatch(d.consumer.PollRecords); err != nil {
			return nil, err
		}
	}
	for _, record := range d.polled {
		records = append(records, recordWord(record.Offset, record.Key, record.Value))
	}
	d.polled = nil
	return records, nil
}

func (d *franzDriver) work(transactionalID, group, topic, groupProtocol string) (err error) {
	membership := kgo.InstanceID(transactionalID)
	if groupProtocol == "consumer" {
		membership = kgo.ServerSideBalancer()
	}
	d.worker, err = kgo.NewGroupTransactSession(d.with(
		kgo.TransactionalID(transactionalID),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		membership,
	)...)
	if err == nil {
		_, _, err = d.worker.Client().ProducerID(context.Background())
	}
	return err
}

// The session adds the offsets itself, as it commits.
func (d *franzDriver) relay(topic string) (keys []string, err error) {
	batch, err := nextFranzBatch(d.worker.PollRecords)
	if err != nil {
		return nil, err
	}
	if err := d.worker.Begin(); err != nil {
		return nil, err
	}
	var output []*kgo.Record
	for _, record := range batch {
		output = append(output, &kgo.Record{Topic: topic, Key: record.Key, Value: bytes.ToUpper(record.Value)})
		keys = append(keys, string(record.Key))
	}
	return keys, d.worker.ProduceSync(context.Background(), output...).FirstErr()
}

func nextFranzBatch(poll func(context.Context, int) kgo.Fetches) ([]*kgo.Record, error) {
	for {
		if fetches := poll(context.Background(), batchSize); fetches.Err() != nil || !fetches.Empty() {
			return fetches.Records(), fetches.Err()
		}
	}
}
