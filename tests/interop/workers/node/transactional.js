// Correct, exactly once: invoices and offsets share a transaction, and any error ends the process.
// kafkajs commits offsets without the member's generation, so a fixed transactional id fences
// zombies, and the producer takes it before the consumer reads its offsets.

import kafkajs from "kafkajs";

function die(error) {
  console.error(error);
  process.exit(1);
}

const kafka = new kafkajs.Kafka({ brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(",") });
const producer = kafka.producer({
  transactionalId: "billing",
  idempotent: true,
  maxInFlightRequests: 1,
  createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  // The default for an idempotent producer is to retry for ever.
  retry: { retries: 5 },
});
const consumer = kafka.consumer({ groupId: "billing" });
consumer.on(consumer.events.CRASH, ({ payload }) => die(payload.error));

// After a rebalance, kafkajs can read an offset from before a commit that is still completing.
const committed = new Map();

async function bill({ topic, partition, message: { key, value, offset } }) {
  if (BigInt(offset) < (committed.get(partition) ?? 0n)) return;
  const next = BigInt(offset) + 1n;
  await transaction.send({ topic: "invoices", messages: [{ key, value }] });
  await transaction.sendOffsets({
    consumerGroupId: "billing",
    topics: [{ topic, partitions: [{ partition, offset: `${next}` }] }],
  });
  await transaction.commit();
  committed.set(partition, next);
  transaction = await producer.transaction();
}

await producer.connect();
// It is the first transaction that takes the producer id. Opening a later one sends nothing.
let transaction = await producer.transaction();
await consumer.connect();
await consumer.subscribe({ topic: "orders", fromBeginning: true });
await consumer.run({ autoCommit: false, eachMessage: (order) => bill(order).catch(die) });
