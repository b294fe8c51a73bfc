// Records in the control API's JSON.

import type { NewRecord, StoredRecord } from "./types";

type Bytes = string | { base64: string } | null;

/** @internal */
export interface JsonRecord extends Omit<StoredRecord, "key" | "value" | "headers"> {
  key: Bytes;
  value: Bytes;
  headers: [string, Bytes][];
}

/** @internal */
export function recordToJson({ key, value, headers = [], ...rest }: NewRecord): object {
  const pairs = headers.map(([name, part]) => [name, encode(part)]);
  return { ...rest, key: encode(key), value: encode(value), headers: pairs };
}

/** @internal */
export function recordFromJson({ key, value, headers, ...rest }: JsonRecord): StoredRecord {
  const pairs: StoredRecord["headers"] = headers.map(([name, part]) => [name, decode(part)]);
  return { ...rest, key: decode(key), value: decode(value), headers: pairs };
}

function encode(part: NewRecord["key"] = null): Bytes {
  return ArrayBuffer.isView(part) ? { base64: Buffer.from(part).toString("base64") } : part;
}

function decode(part: Bytes): Buffer | null {
  if (part === null) return null;
  return typeof part === "string" ? Buffer.from(part) : Buffer.from(part.base64, "base64");
}
