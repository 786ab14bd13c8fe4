import type { components } from "./schema";

type Schemas = components["schemas"];

export type Alert = Schemas["Alert"];
export type AuditEvent = Schemas["AuditEvent"];
export type Counts = Schemas["Counts"];
export type DaemonSet = Schemas["DaemonSet"];
export type Deployment = Schemas["Deployment"];
export type Freeze = Schemas["Freeze"];
export type Info = Schemas["Info"];
export type Labels = Schemas["Labels"];
export type Node = Schemas["Node"];
export type Phase = Schemas["Phase"];
export type Pod = Schemas["Pod"];
export type PodCluster = Schemas["PodCluster"];
export type Preview = Schemas["Preview"];
export type Problem = Schemas["Problem"];
export type Rc = Schemas["Rc"];
export type Reason = Schemas["Reason"];
export type Release = Schemas["Release"];
export type ReleaseTag = Schemas["ReleaseTag"];
export type Role = Schemas["Role"];
export type Roll = Schemas["Roll"];
export type Sample = Schemas["Sample"];
export type Token = Schemas["Token"];
export type TokenSpec = Schemas["TokenSpec"];
export type WatchEvent = Schemas["Event"];

export type Workload = Deployment | DaemonSet;
export type WorkloadKind = Workload["kind"];

/** What a watch delivers under each `kind`. */
export interface Objects {
  alert: Alert;
  daemon_set: DaemonSet;
  deployment: Deployment;
  event: AuditEvent;
  freeze: Freeze;
  node: Node;
  pod: Pod;
  pod_cluster: PodCluster;
  rc: Rc;
  roll: Roll;
  token: Token;
}

export type Kind = keyof Objects;
