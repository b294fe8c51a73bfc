// The `ktrial` program: the one that `KTRIAL_BIN` names, or else that of the platform's package.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { ClusterOptions } from "./types";

const ADVICE = "set KTRIAL_BIN to the path of a ktrial that was built for this machine";

/** ktrial could not start, refused a call, or gave up on a wait. The message says why. */
export class KtrialError extends Error {
  override name = "KtrialError";
}

/** @internal */
export function binary(): string {
  const platform = `${process.platform}-${process.arch}`;
  try {
    return process.env.KTRIAL_BIN || require.resolve(`@ktrial/${platform}/ktrial`);
  } catch {
    throw new KtrialError(
      `no ktrial is installed for ${platform}; on macOS or on Linux with glibc, install the ` +
        `package @ktrial/${platform}, and otherwise ${ADVICE}`,
    );
  }
}

/** @internal */
export function clusterFlags({ brokers, topics, settings, flags = [] }: ClusterOptions): string[] {
  return [
    ...(brokers === undefined ? [] : [`--brokers=${brokers}`]),
    ...Object.entries(topics ?? {}).map(([name, partitions]) => `--topic=${name}:${partitions}`),
    ...Object.entries(settings ?? {}).map(([name, value]) => `--set=${name}=${value}`),
    ...flags,
  ];
}

/**
 * A command that ends when this process does, even if that is killed.
 * @internal
 */
export class Process {
  readonly child: ChildProcessWithoutNullStreams;
  readonly ended: Promise<void>;
  output = "";
  log = "";

  constructor(subcommand: string, args: string[], env: Record<string, string> = {}) {
    const options = { env: { ...process.env, ...env } };
    this.child = spawn(binary(), [subcommand, "--stop-on-eof", ...args], options);
    this.child.stdout.setEncoding("utf8").on("data", (text: string) => (this.output += text));
    this.child.stderr.setEncoding("utf8").on("data", (text: string) => (this.log += text));
    this.child.on("error", (error) => (this.log += `${error.message}; ${ADVICE}`));
    this.ended = new Promise((resolve) => this.child.on("close", () => resolve()));
  }

  /** Why it ended without doing its job. */
  failure(): KtrialError {
    const status = this.child.signalCode ?? this.child.exitCode;
    const reason = this.log.trim().replace(/^error: /, "");
    return new KtrialError(reason || `ktrial exited with status ${status}`);
  }
}
