import assert from "node:assert/strict";
import test from "node:test";
import { Kafka, Partitioners } from "kafkajs";
import { withCluster } from "ktrial";

test(
  "an order is stored once when the reply to its write is lost",
  withCluster({ topics: { orders: 3 } }, async (cluster) => {
    await cluster.addFault({ api: "Produce", action: "drop_response" });

    const producer = new Kafka({ brokers: cluster.brokers }).producer({
      transactionalId: "checkout",
      idempotent: true,
      createPartitioner: Partitioners.DefaultPartitioner,
    });
    await producer.connect();
    const transaction = await producer.transaction();
    await transaction.send({ topic: "orders", messages: [{ key: "17", value: "two teas" }] });
    await transaction.commit();
    await producer.disconnect();

    assert.equal((await cluster.committedRecords("orders")).length, 1);
  }),
);
