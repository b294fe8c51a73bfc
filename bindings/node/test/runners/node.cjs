const { test } = require("node:test");

require("./cases.cjs")((name, body) => test(name, body), require("node:assert/strict").deepEqual);
