#!/usr/bin/env node
// `npx ktrial` runs the binary of the platform's package.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { binary } from "./process";

function fail(error: unknown): void {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 3;
}

try {
  const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => child.kill(signal));
  }
  child.on("error", fail).on("exit", (status, signal) => {
    process.exitCode = signal ? 128 + constants.signals[signal] : (status ?? 3);
  });
} catch (error) {
  fail(error);
}
