import { expect, test } from "vitest";
import addCases from "./cases.cjs";

addCases(test, (actual, expected) => expect(actual).toStrictEqual(expected));
