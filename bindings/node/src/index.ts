export { Cluster, Fault, OpenTransaction } from "./cluster";
export { explore } from "./explore";
export type { Exploration, Failure, Report } from "./explore";
export { KtrialError } from "./process";
export { withCluster } from "./test";
export type * from "./types";
