// At least once: a batch of orders is committed after all its invoices have been acknowledged, and
// any error ends the process. The invoices are sent all at once, or one by one with --in-turn.

import kafkajs from "kafkajs";

function die(error) {
  console.error(error);
  process.exit(1);
}

const kafka = new kafkajs.Kafka({ brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(",") });
const producer = kafka.producer({ idempotent: true, maxInFlightRequests: 1 });
const consumer = kafka.consumer({ groupId: "billing" });
consumer.on(consumer.events.CRASH, ({ payload }) => die(payload.error));

function bill({ key, value }) {
  return producer.send({ topic: "invoices", messages: [{ key, value }] });
}

async function billAll(orders) {
  if (process.argv.includes("--in-turn")) {
    for (const order of orders) await bill(order);
  } else {
    await Promise.all(orders.map(bill));
  }
}

await producer.connect();
await consumer.connect();
await consumer.subscribe({ topic: "orders", fromBeginning: true });
await consumer.run({ eachBatch: ({ batch }) => billAll(batch.messages).catch(die) });
