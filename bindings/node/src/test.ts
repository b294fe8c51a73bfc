import { types } from "node:util";
import { Cluster } from "./cluster";
import type { ClusterOptions } from "./types";

type Body<Args extends unknown[]> = (cluster: Cluster, ...args: Args) => unknown;

/**
 * Makes a test for `node:test`, Jest or Vitest that has a cluster of its own. The body gets the
 * cluster, and then whatever the runner gives a test.
 *
 * The test fails if it does not pass `cluster.check()`, and any failure shows the cluster's state
 * and verdict.
 *
 * ```js
 * test("billing", withCluster({ topics: { orders: 3 } }, async (cluster) => { … }));
 * ```
 */
export function withCluster<Args extends unknown[]>(
  options: ClusterOptions,
  body: Body<Args>,
): (...args: Args) => Promise<void> {
  // A named parameter would make some runners wait for a callback.
  return async (...args) => {
    const cluster = await Cluster.start(options);
    try {
      await body(cluster, ...args);
      await cluster.check();
    } catch (failure) {
      throw explained(failure, await cluster.report());
    } finally {
      await cluster.stop();
    }
  };
}

/** Keeps the error itself, since a runner draws its diff from it. */
function explained(failure: unknown, report: string): unknown {
  if (!(failure instanceof Error || types.isNativeError(failure))) {
    return new Error(`${String(failure)}\n\n${report}`, { cause: failure });
  }
  // Some runners print the message, and others the stack, which has its own copy of that.
  const { message, stack = "" } = failure;
  const longer = `${message}\n\n${report}`;
  const hasCopy = message !== "" && stack.includes(message);
  return Object.defineProperties(failure, {
    message: { value: longer, writable: true, configurable: true },
    stack: {
      value: hasCopy ? stack.replace(message, () => longer) : `${stack}\n\n${report}`,
      writable: true,
      configurable: true,
    },
  });
}
