// A `ktrial serve` process, and its control API.

import { type IncomingMessage, request } from "node:http";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { KtrialError, Process } from "./process";

const STOP_TIMEOUT_MS = 10_000;

type Path = (string | number)[];

/** @internal */
export class Server {
  private constructor(
    readonly process: Process,
    readonly bootstrapServers: string,
    readonly controlUrl: string,
  ) {
    // A test that times out never stops its cluster, which must not keep the test run from ending.
    this.keepEventLoopAlive(false);
  }

  static start(flags: string[]): Promise<Server> {
    return new Promise((resolve, reject) => {
      const process = new Process("serve", ["--port=0", ...flags]);
      void process.ended.then(() => reject(process.failure()));
      process.child.stdout.on("data", () => {
        const [, bootstrapServers, controlUrl] = /^(.+)\n(.+)\n/.exec(process.output) ?? [];
        if (bootstrapServers && controlUrl) {
          resolve(new Server(process, bootstrapServers, controlUrl));
        }
      });
    });
  }

  get<T>(...path: Path): Promise<T> {
    return this.call("GET", path);
  }

  /** The names of the fields are given in camel case, and the API gets them in snake case. */
  post<T = void>(path: Path, fields: object = {}): Promise<T> {
    const snakeCase = (name: string) => name.replace(/[A-Z]/g, (it) => `_${it.toLowerCase()}`);
    const body = Object.entries(fields).map(([name, value]: [string, unknown]) => [
      snakeCase(name),
      value,
    ]);
    return this.call("POST", path, JSON.stringify(Object.fromEntries(body)));
  }

  put(path: Path, body: object): Promise<void> {
    return this.call("PUT", path, JSON.stringify(body));
  }

  delete(...path: Path): Promise<void> {
    return this.call("DELETE", path);
  }

  async stop(): Promise<void> {
    const { child, ended } = this.process;
    this.keepEventLoopAlive(true);
    child.kill();
    const overdue = setTimeout(() => child.kill("SIGKILL"), STOP_TIMEOUT_MS);
    await ended;
    clearTimeout(overdue);
  }

  private async call<T>(method: string, path: Path, body?: string): Promise<T> {
    const url = [this.controlUrl, ...path.map(encodeURIComponent)].join("/");
    // Unlike `fetch`, this has no time limit of its own to cut a long wait short.
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { method, agent: false }, resolve)
        .on("error", ({ message }) => reject(new KtrialError(`the cluster has stopped: ${message}`)))
        .end(body);
    });
    // Under Jest, objects that Node itself parsed would not equal those of the test.
    const answer: unknown = JSON.parse(await text(response));
    if (response.statusCode !== 200) {
      throw new KtrialError((answer as { error: string }).error);
    }
    return answer as T;
  }

  private keepEventLoopAlive(keep: boolean): void {
    const { child } = this.process;
    for (const handle of [child, ...([child.stdin, child.stdout, child.stderr] as Socket[])]) {
      handle[keep ? "ref" : "unref"]();
    }
  }
}
