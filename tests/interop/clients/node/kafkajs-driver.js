// Drives kafkajs. harness/driver.py defines the commands.

import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";

const BATCH_SIZE = 5;
const CODECS = { none: kafkajs.CompressionTypes.None, gzip: kafkajs.CompressionTypes.GZIP };

const connection = {
  brokers: [process.argv[2]],
  logLevel: kafkajs.logLevel.WARN,
  // The default is longer than the sessions of the tests.
  reauthenticationThreshold: 500,
  // The default logger would write among the answers.
  logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
};

class Driver {
  #producer;
  #compression;
  #transaction;
  #group;
  #received = [];
  #arrivals = new EventEmitter();

  tls(folder) {
    const read = (name) => readFileSync(`${folder}/${name}`);
    connection.ssl = { ca: read("ca.pem"), cert: read("client.pem"), key: read("client.key") };
  }

  login(username, password) {
    connection.sasl = { mechanism: "scram-sha-512", username, password };
  }

  async init(transactionalId, codec) {
    this.#compression = CODECS[codec];
    this.#producer = new kafkajs.Kafka(connection).producer({
      transactionalId,
      idempotent: true,
      maxInFlightRequests: 1,
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    });
    await this.#producer.connect();
  }

  async begin() {
    this.#transaction = await this.#producer.transaction();
  }

  async send(topic, partition, key, value) {
    const messages = [{ partition: Number(partition), key, value }];
    const [sent] = await this.#transaction.send({ topic, messages, compression: this.#compression });
    return [sent.baseOffset];
  }

  async commit() {
    await this.#transaction.commit();
  }

  async abort() {
    await this.#transaction.abort();
  }

  // kafkajs reads only as a member of a group.
  async assign(topic, isolation) {
    await this.#join(crypto.randomUUID(), topic, isolation);
  }

  async poll() {
    return (await this.#nextBatch()).map(({ offset, key, value }) => `${offset}:${key}:${value}`);
  }

  async work(transactionalId, group, topic) {
    await this.init(transactionalId, "none");
    await this.#join(group, topic, "read_committed");
  }

  async relay(topic) {
    const batch = await this.#nextBatch();
    await this.begin();
    const messages = batch.map(({ key, value }) => ({ key, value: `${value}`.toUpperCase() }));
    await this.#transaction.send({ topic, messages });
    const next = new Map(batch.map(({ partition, offset }) => [partition, `${Number(offset) + 1}`]));
    const partitions = [...next].map(([partition, offset]) => ({ partition, offset }));
    await this.#transaction.sendOffsets({
      consumerGroupId: this.#group,
      topics: [{ topic: batch[0].topic, partitions }],
    });
    return batch.map(({ key }) => `${key}`);
  }

  async #join(groupId, topic, isolation) {
    this.#group = groupId;
    const consumer = new kafkajs.Kafka(connection).consumer({
      groupId,
      readUncommitted: isolation === "read_uncommitted",
      // Without static membership, a successor waits for this to run out.
      sessionTimeout: 6000,
      heartbeatInterval: 500,
      maxWaitTimeInMs: 500,
    });
    await consumer.connect();
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({
      autoCommit: false,
      eachBatch: async ({ batch: { partition, messages } }) => {
        this.#received.push(...messages.map((message) => ({ ...message, topic, partition })));
        this.#arrivals.emit("batch");
      },
    });
  }

  async #nextBatch() {
    while (this.#received.length === 0) {
      await once(this.#arrivals, "batch");
    }
    return this.#received.splice(0, BATCH_SIZE);
  }
}

function nameOf(error) {
  return error.cause ? nameOf(error.cause) : (error.type ?? error.name);
}

const driver = new Driver();
for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...words] = line.split(" ");
  try {
    console.log("ok", ...((await driver[command](...words)) ?? []));
  } catch (error) {
    console.error(error);
    console.log("error", nameOf(error));
  }
}
process.exit();
