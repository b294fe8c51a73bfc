import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Process, clusterFlags } from "./process";
import type { ClusterOptions, Guarantee, Outcome, Verdict } from "./types";

export interface Exploration extends ClusterOptions {
  /** The worker and its arguments. It finds each run's cluster in `KAFKA_BOOTSTRAP_SERVERS`. */
  command: string[];
  /** Further variables for its environment. */
  env?: Record<string, string>;
  /** How many records to write to each topic first. */
  records?: Record<string, number>;
  /** For each topic, a JSON Lines file of records to write first. */
  inputs?: Record<string, string>;
  /** If it names only an output, that must hold what it held without faults. */
  promise?: Guarantee;
  /** For each output, a JSON Lines file of the records that it must come to hold. */
  expect?: Record<string, string>;
  /** The outputs in which each key must end on the value that it had without faults. */
  final?: string[];
  /** The outputs outside Kafka, each with a shell command that prints what is there. */
  sinks?: Record<string, string>;
  /** Shell commands that must succeed once the worker is at rest. */
  checks?: string[];
  /** Tries only these faults, such as `"kill_after:EndTxn:1"` or `"stalls"`. */
  only?: string[];
  /** Leaves out these faults. */
  skip?: string[];
  /** Stops after this long, having tried the most promising faults first. */
  budgetMs?: number;
}

export interface Report {
  outcome: Outcome;
  /** Whether the promise held under every fault tried: `assert(report.held, report.text)`. */
  held: boolean;
  /** How many schedules of faults were run. */
  tried: number;
  failures: Failure[];
  /** What `ktrial explore` prints. */
  text: string;
}

/** A schedule of faults that broke the promise. */
export interface Failure {
  /** Its name, such as `"kill_after:EndTxn:1"`. */
  fault: string;
  verdict: Omit<Verdict, "held" | "text">;
  /** The command that runs it again. */
  replay: string;
}

/** Searches for the faults that break a worker's promise, as `ktrial explore` does. */
export async function explore(exploration: Exploration): Promise<Report> {
  const folder = await mkdtemp(join(tmpdir(), "ktrial-"));
  try {
    const result = join(folder, "report.json");
    const args = [...flags(exploration), `--json=${result}`, "--", ...exploration.command];
    const process = new Process("explore", args, exploration.env);
    await process.ended;
    const written = await readFile(result, "utf8").catch(() => "null");
    const found = JSON.parse(written) as Omit<Report, "held" | "text"> | null;
    if (!found) throw process.failure();
    return { ...found, held: found.outcome === "held", text: process.output.trim() };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function flags(exploration: Exploration): string[] {
  const { promise, final, only, skip, budgetMs } = exploration;
  const pairs = (separator: string, values: Record<string, string | number> = {}) =>
    Object.entries(values).map((pair) => pair.join(separator));
  const named = {
    "exactly-once": promise?.exactlyOnce,
    "at-least-once": promise?.atLeastOnce,
    by: promise?.by,
    group: promise?.group,
    records: pairs(":", exploration.records),
    input: pairs(":", exploration.inputs),
    expect: pairs(":", exploration.expect),
    sink: pairs("=", exploration.sinks),
    check: exploration.checks,
    final,
    only,
    skip,
    budget: budgetMs && budgetMs / 1000,
  };
  const own = Object.entries(named).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `--${name}=${value}`),
  );
  return [...own, ...(promise?.ordered ? ["--ordered"] : []), ...clusterFlags(exploration)];
}
