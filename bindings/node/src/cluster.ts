import { Operations } from "./operations";
import { clusterFlags } from "./process";
import { type JsonRecord, recordFromJson, recordToJson } from "./records";
import { Server } from "./server";
import type {
  ClusterOptions,
  Condition,
  Guarantee,
  NewRecord,
  Rule,
  Settings,
  State,
  StoredRecord,
  Verdict,
} from "./types";

interface FaultStatus {
  id: number;
  hits: number;
  held: number;
}

/** A rule that is in force. */
export class Fault {
  readonly id: number;
  readonly #server: Server;

  /** @internal */
  constructor(server: Server, id: number) {
    this.id = id;
    this.#server = server;
  }

  /** How many requests it has struck. */
  async hits(): Promise<number> {
    return (await this.#server.get<FaultStatus>("faults", this.id)).hits;
  }

  /** Settles once it has struck that many. */
  async wait(hits = 1, options: { timeoutMs?: number } = {}): Promise<void> {
    await this.#server.post(["wait"], { until: "fault_hit", id: this.id, hits, ...options });
  }

  /** Lets go of what it holds, and says how many things that was. */
  async release(): Promise<number> {
    return (await this.#server.post<{ released: number }>(["faults", this.id, "release"])).released;
  }

  /** Takes it out of force. The requests and responses that it holds are lost. */
  async remove(): Promise<void> {
    await this.#server.delete("faults", this.id);
  }
}

/** A transaction that `writeOpen` left open. */
export class OpenTransaction {
  readonly transactionalId: string;
  readonly #server: Server;

  /** @internal */
  constructor(server: Server, transactionalId: string) {
    this.transactionalId = transactionalId;
    this.#server = server;
  }

  /** Commits it. Fails if it has timed out. */
  async commit(): Promise<void> {
    await this.#server.post(["transactions", this.transactionalId, "commit"]);
  }

  /** Aborts it. Fails if it has timed out. */
  async abort(): Promise<void> {
    await this.#server.post(["transactions", this.transactionalId, "abort"]);
  }
}

/**
 * A Kafka cluster in a process of its own, on free ports. A test gets one from `withCluster`.
 * If ktrial refuses a call or a wait times out, the method rejects with a `KtrialError`.
 */
export class Cluster extends Operations {
  /** The brokers' addresses, with commas between them. */
  readonly bootstrapServers: string;
  /** The brokers' addresses. */
  readonly brokers: string[];
  /** The address of the control API. In a browser, it shows the timeline. */
  readonly controlUrl: string;
  /** The address of the schema registry, for serializers. */
  readonly schemaRegistryUrl: string;
  readonly #server: Server;
  #hasUncheckedPromise = false;

  private constructor(server: Server) {
    super();
    this.#server = server;
    this.bootstrapServers = server.bootstrapServers;
    this.brokers = server.bootstrapServers.split(",");
    this.controlUrl = server.controlUrl;
    this.schemaRegistryUrl = `${server.controlUrl}/registry`;
  }

  /** Starts a cluster. It ends with this process at the latest. */
  static async start(options: ClusterOptions = {}): Promise<Cluster> {
    return new Cluster(await Server.start(clusterFlags(options)));
  }

  /** Ends its process, and with it its data. */
  stop(): Promise<void> {
    return this.#server.stop();
  }

  /**
   * Returns it to how it started, on the same ports. Close its clients first: a consumer that lives
   * through this keeps its position, and so skips records or reads them out of order.
   */
  async reset(): Promise<void> {
    await this.#server.post(["reset"]);
    this.#hasUncheckedPromise = false;
  }

  async createTopic(
    name: string,
    partitions = 1,
    options: { replicas?: number; settings?: Settings } = {},
  ): Promise<void> {
    await this.#server.post(["topics"], { name, partitions, ...options });
  }

  /** Writes records outside any transaction. Fault rules do not strike these writes. */
  async write(topic: string, records: NewRecord[]): Promise<void> {
    await this.#write(topic, records);
  }

  /** Writes records in a transaction, and commits it. */
  async writeCommitted(topic: string, records: NewRecord[]): Promise<void> {
    await this.#write(topic, records, "committed");
  }

  /** Writes records in a transaction, and aborts it. */
  async writeAborted(topic: string, records: NewRecord[]): Promise<void> {
    await this.#write(topic, records, "aborted");
  }

  /** Writes records in a transaction that holds back read-committed consumers until it ends. */
  async writeOpen(topic: string, records: NewRecord[]): Promise<OpenTransaction> {
    const answer = await this.#write<{ transactional_id: string }>(topic, records, "open");
    return new OpenTransaction(this.#server, answer.transactional_id);
  }

  /** What a read-committed consumer would get now, by partition and then offset. */
  async committedRecords(topic: string): Promise<StoredRecord[]> {
    const answer = await this.#server.get<{ records: JsonRecord[] }>("topics", topic, "records");
    return answer.records.map(recordFromJson);
  }

  /** A group's committed offsets in a topic, by partition. */
  async groupOffsets(group: string, topic: string): Promise<Record<number, number>> {
    type Answer = { offsets: { topic: string; partition: number; offset: number }[] };
    const { offsets } = await this.#server.get<Answer>("groups", group, "offsets");
    const inTopic = offsets.filter((at) => at.topic === topic);
    return Object.fromEntries(inTopic.map((at) => [at.partition, at.offset]));
  }

  /** Puts a rule in force. The test fails if it is still there at the end and has never fired. */
  async addFault(rule: Rule): Promise<Fault> {
    return new Fault(this.#server, (await this.#server.post<FaultStatus>(["faults"], rule)).id);
  }

  /** Performs an operation by its name in the control API. */
  async perform(operation: string, fields: object = {}): Promise<void> {
    await this.#server.post(["operations", operation], fields);
  }

  /** Settles as soon as a condition holds. */
  async wait(condition: Condition): Promise<void> {
    await this.#server.post(["wait"], condition);
  }

  /** Adds a promise. Unless the test asks for the verdict, it fails if the promise did not hold. */
  async promise(guarantee: Guarantee): Promise<void> {
    await this.#server.post(["promises"], guarantee);
    this.#hasUncheckedPromise = true;
  }

  /** Says which identities or records a place outside Kafka holds now, as a promise's output. */
  async setSink(name: string, rows: (string | NewRecord)[]): Promise<void> {
    const encoded = rows.map((row) => (typeof row === "string" ? row : recordToJson(row)));
    await this.#server.put(["sinks", name], { rows: encoded });
  }

  /** Judges what has happened so far. */
  async verdict(): Promise<Verdict> {
    this.#hasUncheckedPromise = false;
    const verdict = await this.#server.get<Omit<Verdict, "held">>("verdict");
    return { ...verdict, held: verdict.outcome === "held" };
  }

  /** The topics, groups, transactions and rules. Print its `text` to see why a consumer is stuck. */
  state(): Promise<State> {
    return this.#server.get("state");
  }

  /**
   * Rejects if a rule never fired, or if a promise whose verdict nobody asked for did not hold.
   * `withCluster` calls this after each test.
   */
  async check(): Promise<void> {
    const { faults } = await this.#server.get<{ faults: FaultStatus[] }>("faults");
    const unfired = faults.find((fault) => fault.hits === 0);
    if (unfired) {
      const rule = JSON.stringify({ ...unfired, id: undefined, hits: undefined, held: undefined });
      throw new Error(`fault rule ${unfired.id} never fired: ${rule}`);
    }
    const outcome = this.#hasUncheckedPromise ? (await this.verdict()).outcome : "held";
    if (outcome !== "held") {
      throw new Error(`the verdict on the promise is ${outcome}`);
    }
  }

  /**
   * What a failed test shows.
   * @internal
   */
  async report(): Promise<string> {
    const section = async (name: string) => {
      const report = this.#server.get<{ text: string }>(name);
      return `--- ktrial ${name}\n${await report.then(({ text }) => text, String)}`;
    };
    const { log } = this.#server.process;
    const sections = [await section("state"), await section("verdict")];
    return [...sections, ...(log ? [`--- ktrial log\n${log}`] : [])].join("\n");
  }

  #write<T>(topic: string, records: NewRecord[], transaction?: string): Promise<T> {
    const body = { records: records.map(recordToJson), transaction };
    return this.#server.post(["topics", topic, "records"], body);
  }
}
