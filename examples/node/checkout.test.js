// Run with: npm ci && ktrial run --topic orders:1 -- node --test

import assert from "node:assert/strict";
import test from "node:test";
import { Kafka, Partitioners } from "kafkajs";

// kafkajs does not retry a commit whose connection closes, so this loses the reply to a write.
test("an order is stored once when the reply to its write is lost", async (t) => {
  const lostReply = await control("POST", "/faults", { api: "Produce", action: "drop_response" });

  const kafka = new Kafka({ brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(",") });
  const producer = kafka.producer({
    transactionalId: "checkout",
    idempotent: true,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  t.after(() => producer.disconnect());
  const transaction = await producer.transaction();
  await transaction.send({ topic: "orders", messages: [{ key: "17", value: "two teas" }] });
  await transaction.commit();

  assert.equal((await control("GET", `/faults/${lostReply.id}`)).hits, 1);
  const { records } = await control("GET", "/topics/orders/records");
  assert.deepEqual(records.map((order) => order.value), ["two teas"]);
});

async function control(method, path, body) {
  const url = process.env.KTRIAL_CONTROL_URL + path;
  const response = await fetch(url, { method, body: JSON.stringify(body) });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}
