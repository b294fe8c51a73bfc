const { expect, test } = require("@jest/globals");

require("./cases.cjs")(test, (actual, expected) => expect(actual).toStrictEqual(expected));
