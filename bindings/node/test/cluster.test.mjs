import assert from "node:assert/strict";
import { once } from "node:events";
import test from "node:test";
import { Cluster, explore, withCluster } from "../dist/index.js";
import { ask } from "./support.mjs";

test("records keep their bytes, and only committed ones are read", withCluster({}, async (cluster) => {
  await cluster.createTopic("t", 2, { settings: { "retention.ms": -1 } });
  const raw = { key: Buffer.of(255), headers: [["h", "é"]], partition: 1, timestamp: 5 };
  await cluster.writeCommitted("t", [raw]);
  await cluster.writeAborted("t", [{ value: "never" }]);
  const undecided = await cluster.writeOpen("t", [{ value: "later", partition: 1 }]);

  const stored = { ...raw, offset: 0, value: null, headers: [["h", Buffer.from("é")]] };
  assert.deepEqual(await cluster.committedRecords("t"), [stored]);
  await undecided.commit();
  assert.equal(String((await cluster.committedRecords("t"))[1].value), "later");
  assert.deepEqual(await cluster.groupOffsets("a group/with odd letters", "t"), {});
}));

test("what a rule holds is awaited and released", withCluster({}, async (cluster) => {
  const fault = await cluster.addFault({ action: "hold", clientId: "c", times: "forever" });
  const answered = once(ask(cluster.brokers[0]), "data");

  await fault.wait();

  assert.deepEqual([await fault.hits(), await fault.release()], [1, 1]);
  await answered;
  await fault.remove();
  assert.deepEqual((await cluster.state()).faults, []);
}));

const TOPICS = { topics: { orders: 1, invoices: 1 } };
const THREE_BROKERS = { brokers: 3, flags: ["--topic", "orders"] };

test("the clock and operations change the state", withCluster(THREE_BROKERS, async (cluster) => {
  const { transactionalId } = await cluster.writeOpen("orders", [{ key: "a" }]);

  await cluster.moveLeader("orders", 0, 3);
  await cluster.cutOff("c");
  await cluster.advanceClock(901_000);

  await cluster.wait({ until: "transaction_ended", transactionalId });
  const state = await cluster.state();
  assert.deepEqual([state.topics[0].partitions[0].leader, state.cut_off], [3, ["c"]]);
  await cluster.reset();
  assert.deepEqual((await cluster.state()).transactions, []);
}));

test("a test that asks for the verdict may expect it broken", withCluster(TOPICS, async (cluster) => {
  await cluster.promise({ exactlyOnce: "orders:invoices", by: "value", ordered: true });
  await cluster.write("orders", [{ value: "1" }]);
  await cluster.write("invoices", [{ value: "1" }, { value: "1" }]);

  const verdict = await cluster.verdict();

  assert.deepEqual([verdict.held, verdict.findings[0].kind], [false, "duplicated"]);
}));

test("a sink stands for an output", withCluster(TOPICS, async (cluster) => {
  await cluster.promise({ exactlyOnce: "orders:table" });
  await cluster.write("orders", [{ key: "a" }, { key: "b" }]);

  await cluster.setSink("table", ["a", { key: "b" }]);

  assert.ok((await cluster.verdict()).held);
}));

test("the schema registry answers at its URL", withCluster({}, async (cluster) => {
  const subjects = await fetch(`${cluster.schemaRegistryUrl}/subjects`);

  assert.deepEqual(await subjects.json(), []);
}));

test("refusals say what is wrong", withCluster({}, async (cluster) => {
  await assert.rejects(cluster.addFault({ api: "EndTx", action: "hold" }), /nearest is "EndTxn"/);
  const open = { until: "transaction_open", transactionalId: "t", timeoutMs: 1 };
  await assert.rejects(cluster.wait(open), /KtrialError: gave up after 1ms/);
  await assert.rejects(Cluster.start({ settings: { "num.partition": 3 } }), /the nearest is/);
  await assert.rejects(explore({ command: ["true"], skip: ["kill_aftr"] }), /kill_aftr/);
}));

test("explore finds the fault that breaks a promise", async () => {
  const report = await explore({
    command: ["python3", "../../examples/workers/python/at_least_once.py"],
    records: { orders: 1 },
    promise: { exactlyOnce: "orders:invoices", ordered: true },
    only: ["kill_after:Produce:1"],
  });

  assert.equal(report.outcome, "broken", report.text);
  assert.equal(report.failures[0].fault, "kill_after:Produce:1");
  assert.equal(report.failures[0].verdict.findings[0].kind, "duplicated");
});

test("explore takes every kind of promise, and looks at the sink first", async () => {
  const report = await explore({
    command: ["python3", "../../examples/workers/python/at_least_once.py"],
    inputs: { orders: "test/one-record.jsonl" },
    expect: { table: "test/one-record.jsonl" },
    sinks: { table: "echo leftover" },
    final: ["invoices"],
    checks: ["true"],
  });

  assert.match(report.text, /it has "leftover"/);
});
