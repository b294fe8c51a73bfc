// The plain data that a cluster takes and gives.

export interface ClusterOptions {
  brokers?: number;
  /** The topics to create, each with its number of partitions. */
  topics?: Record<string, number>;
  /** Broker settings, by Kafka's names. */
  settings?: Settings;
  /** Further flags of the command line. */
  flags?: string[];
}

export type Settings = Record<string, string | number | boolean>;

export interface NewRecord {
  key?: string | Uint8Array | null;
  value?: string | Uint8Array | null;
  headers?: [name: string, value: string | Uint8Array][];
  partition?: number;
  /** In milliseconds since the epoch. */
  timestamp?: number;
}

export interface StoredRecord {
  partition: number;
  offset: number;
  timestamp: number;
  key: Buffer | null;
  value: Buffer | null;
  headers: [name: string, value: Buffer | null][];
}

/** What happens to the requests that a rule strikes. */
export type Action =
  | { action: "error" | "error_after_apply"; error: string }
  | { action: "drop_request" | "drop_response" | "hold" | "hold_response" }
  | { action: "delay" | "delay_response" | "throttle"; ms: number }
  | { action: "hold_markers"; after?: number };

/** Which requests a rule strikes. Each field narrows the match from every request. */
export interface Match {
  /** Kafka's name for a request, such as `"Produce"`. */
  api?: string;
  clientId?: string;
  transactionalId?: string;
  group?: string;
  topic?: string;
  partition?: number;
  /** Brokers are numbered from 1. */
  broker?: number;
  /** Matches only fetches that find something. */
  nonempty?: boolean;
  /** The first match that the rule fires on. The default is 1. */
  nth?: number;
  /** On how many matches in a row it fires. The default is 1. */
  times?: number | "forever";
}

/** A failure to inject. */
export type Rule = Action & Match;

/** Something to wait for. The wait fails after 30 seconds, or after `timeoutMs`. */
export type Condition = { timeoutMs?: number } & (
  | { until: "fault_hit"; id: number; hits?: number }
  | { until: "transaction_open" | "transaction_ended"; transactionalId: string }
  | { until: "records_committed"; topic: string; records: number }
  | { until: "group_stable"; group: string; members: number }
  | { until: "group_drained"; group: string; topic: string }
);

/** A delivery guarantee. It names its topics, as `"orders:invoices"` or `"a,b:c,d"`. */
export type Guarantee = (
  | { exactlyOnce: string; atLeastOnce?: never }
  | { atLeastOnce: string; exactlyOnce?: never }
) & {
  /** What matches an output to its input. The default is the key. */
  by?: "key" | "value" | `header:${string}` | `json:${string}`;
  /** The group whose offsets say which input is done with, if several read it. */
  group?: string;
  /** Also promises that outputs which share an input and an output partition keep their order. */
  ordered?: boolean;
};

export type Outcome = "held" | "broken" | "inconclusive";

export interface Verdict {
  outcome: Outcome;
  /** Whether every promise was kept and every rule fired: `assert(verdict.held, verdict.text)`. */
  held: boolean;
  /** The violations, and then the warnings. */
  findings: Finding[];
  /** What could not be concluded, and why. */
  doubts: string[];
  /** The same, for people to read. */
  text: string;
}

/** Something that went wrong, or could have. */
export interface Finding {
  /** Such as `"lost"` or `"duplicated"`. */
  kind: string;
  severity: "violation" | "warning";
  blame: "application" | "protocol" | "fault" | "broker";
  summary: string;
  advice: string;
}

/** A cluster at one moment. Its other fields are those of `GET /state`. */
export interface State {
  /** Tables for people to read, and whatever is in a consumer's way. */
  text: string;
  [field: string]: unknown;
}
