import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import test from "node:test";
import { ask } from "./support.mjs";

const START = "const cluster = await (await import('./dist/index.js')).Cluster.start();";

function node(args, variables = {}) {
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined, NO_COLOR: "1", ...variables };
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { env, encoding: "utf8" });
  return { status, printed: stdout + stderr };
}

for (const [runner, args, totals] of [
  ["node:test", ["--test-reporter=tap", "test/runners/node.cjs"], /# pass 1\n# fail 3/],
  ["Jest", ["node_modules/.bin/jest", "--rootDir=test/runners", "jest"], /3 failed, 1 passed/],
  ["Vitest", ["node_modules/.bin/vitest", "run", "runners/vitest"], /3 failed \| 1 passed/],
]) {
  test(`under ${runner}, a test is checked and a failure shows the cluster`, () => {
    const { printed } = node(args);

    assert.match(printed, totals);
    assert.match(printed, /fault rule 1 never fired: {"action":"hold"}/);
    assert.match(printed, /the verdict on the promise is broken[^]*error\[duplicated\]/);
    assert.match(printed, /its own reason[\s\\n]*--- ktrial state/);
  });
}

test("a cluster that nobody stops does not keep its process alive", () => {
  assert.equal(node(["--input-type=module", "-e", START]).status, 0);
});

test("a cluster ends when its test process is killed", async () => {
  const program = `${START} console.log(cluster.bootstrapServers); process.stdin.resume();`;
  const tests = spawn(process.execPath, ["--input-type=module", "-e", program]);
  const client = ask(String(await once(tests.stdout, "data")).trim());
  await once(client, "data");

  tests.kill("SIGKILL");

  await once(client, "end");
});

test("a missing binary is explained", () => {
  const start = (KTRIAL_BIN) => node(["--input-type=module", "-e", START], { KTRIAL_BIN }).printed;

  assert.match(start(""), /no ktrial is installed for \w+-\w+;.*set KTRIAL_BIN/);
  assert.match(start("test/missing"), /ENOENT; set KTRIAL_BIN/);
});
