// Three tests that fail and one that passes, for lifecycle.test.mjs to run under each runner.

const { withCluster } = require("../../dist/index.js");

module.exports = (test, assertEqual) => {
  const add = (name, body) => {
    test(name, withCluster({ topics: { orders: 1, invoices: 1 } }, body), 120_000);
  };
  add("unfired", (cluster) => cluster.addFault({ action: "hold" }));
  add("broken", async (cluster) => {
    await cluster.promise({ exactlyOnce: "orders:invoices" });
    await cluster.write("orders", [{ key: "a" }]);
    await cluster.write("invoices", [{ key: "a" }, { key: "a" }]);
  });
  add("failing", () => {
    throw new Error("its own reason");
  });
  add("passing", async (cluster) => assertEqual(await cluster.committedRecords("orders"), []));
};
