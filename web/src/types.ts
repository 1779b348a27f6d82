/** The plain data that goes into and comes out of the API. */

import type { Binding, Outputs } from "./bindings.js";
import type { StoredArray } from "./stored-array.js";

export interface SwarmOptions {
  /** The address of a `tabswarm-server`. Defaults to this page's origin. */
  server?: string;
  /** With `false`, this tab's GPU takes no share of the work. It still audits. */
  local?: boolean;
  /** A secret. The same key gives the same `joinUrl`, so volunteers come back after a reload. */
  key?: string;
  /** Who may join: anyone with the link (the default), those you `approve`, or the listed peer ids. */
  admit?: "link" | "approve" | readonly string[];
  /** Peer ids whose devices may audit and settle disputes, beside this tab's. */
  trusted?: readonly string[];
  /** With `false`, volunteers never pass data to each other, and so never learn each other's addresses. */
  peerTransfer?: boolean;
  /** The most volunteers at once. */
  maxPeers?: number;
  /** Shown to volunteers, in the join link and once they have joined. */
  name?: string;
  /** The server's token for creating swarms, if it has one. */
  token?: string;
  /** Aborts the creation, or closes the swarm later. */
  signal?: AbortSignal;
}

export interface Peer {
  /** Its Ed25519 public key. */
  id: string;
  /** Chosen by the peer: treat it, and `adapter`, as text. */
  name: string;
  /** Empty while it has no device. */
  adapter: string;
  isSoftware: boolean;
  /** What the peer says that it measured. */
  reportedGflops: number;
  /** Its speed on the last long job, on the same scale. */
  observedGflops: number | null;
  link: "local" | "direct" | "relay";
  roundTripMs: number | null;
  /** "pending" waits for approval, "stalled" has missed a deadline, and "rejected" was proved wrong. */
  status: "pending" | "idle" | "working" | "paused" | "no-device" | "stalled" | "rejected";
  isTrusted: boolean;
  /** The pieces that it holds and has not answered. */
  queuedPieces: number;
  /** How long it has been linked, over all its links. */
  linkedMs: number;
  affinity: string | null;
  history: History;
}

/** A peer's record with this coordinator, over all jobs and links. */
export interface History {
  /** Answered with a result, second opinions included. */
  pieces: number;
  items: number;
  /** Errors, missed deadlines and wrong results. */
  failures: number;
  auditsPassed: number;
  busyMs: number;
  /** From assignment to answer. */
  meanPieceMs: number;
  /** Of inputs that the coordinator sent it. */
  sentBytes: number;
  /** Of inputs that other volunteers sent it. */
  fromPeersBytes: number;
  /** How long chunks were on their way to or from it. */
  transferMs: number;
  /** The part of that in which it also had a piece to work on. */
  overlappedMs: number;
  /** Of results received from it. */
  receivedBytes: number;
}

export interface SwarmStats {
  /** Whether the signaling server is reachable. Running links do not need it. */
  isOnline: boolean;
  jobs: { queued: number; running: number; done: number; failed: number };
  /** Of all messages between the coordinator and volunteers. */
  bytesSent: number;
  bytesReceived: number;
  /** Over the devices that are linked now, this tab's included. */
  total: Activity;
  peers: (Peer & { activity: Activity })[];
}

/** Measured by the coordinator, over the time that the peers have been linked. */
export interface Activity {
  /** Pieces in hand, answered and failed. */
  queued: number;
  done: number;
  failed: number;
  /** From a piece's assignment to its answer. */
  latencyMs: number;
  itemsPerSecond: number;
  /** The part of the time that the GPUs worked, by the peers' account and capped by what the coordinator saw. */
  utilisation: number;
  bytesFromCoordinator: number;
  bytesFromPeers: number;
  resultBytes: number;
  /** The part of the transfers' time in which there was also a piece to work on. */
  transferOverlap: number;
}

/** A value is close if it differs from the trusted `t` by at most `abs + rel * |t|`. */
export interface Tolerance {
  abs?: number;
  rel?: number;
  /** The fraction of a piece's written values that need not be close. */
  outliers?: number;
}

/** What one piece produced, for `check`. */
export interface PieceOutputs {
  /** The first workgroup and the one after the last, numbered with x fastest. */
  workgroups: [number, number];
  /** The smallest range of item numbers that covers them. */
  items: [number, number];
  /**
   * Each output as this piece alone left it. A `perItem` output holds only the elements of `items`, a reduction only
   * this piece's contribution, and an `append` only its records.
   */
  outputs: Outputs;
}

export type VerifyMode = "audit" | "replicate" | "none";

export interface VerifyOptions {
  mode?: VerifyMode;
  /** The fraction of pieces audited. Defaults to 0.05. */
  rate?: number;
  /** For kernels that compute with floats. An output's own tolerance overrides it. */
  tolerance?: Tolerance;
  /** Accepts or rejects each piece before it is merged. If it throws, the job fails with that error. */
  check?: (piece: PieceOutputs) => boolean | Promise<boolean>;
}

/** What `run` and `matmul` have in common. */
export interface JobOptions {
  /** Shown to volunteers. */
  name?: string;
  priority?: "low" | "normal" | "high" | "critical";
  /** Jobs that must succeed first. If one fails, so does this one. */
  after?: readonly { readonly id: number }[];
  strategy?: "throughput" | "round-robin" | "least-busy" | "data-local" | "single";
  /** Only these peers work on the job. */
  peers?: readonly string[];
  timeoutMs?: number;
  /** Saves progress under this name every few seconds. Running the same job with the same name resumes it. */
  checkpoint?: string;
  /**
   * Copies the input arrays in short steps after the call, and not at it, so that large ones do not stall the page.
   * Leave them unchanged until the job has ended.
   */
  copyLater?: boolean;
  signal?: AbortSignal;
}

export interface Shader {
  wgsl: string;
  /** Needed when the shader has several compute entry points. */
  entry?: string;
  /** Values for `override` declarations. */
  constants?: Record<string, number | boolean>;
  /** Adds tabswarm's WGSL functions for random numbers and 64-bit integers. */
  library?: boolean;
}

export interface RunOptions<B extends Record<string, Binding> = Record<string, Binding>> extends Shader, JobOptions {
  /** The grid in invocations. It is rounded up to whole workgroups, and the surplus invocations run. */
  items?: number | readonly number[];
  /** The grid in workgroups, instead of `items`. */
  workgroups?: number | readonly number[];
  /** By WGSL variable name. */
  bindings?: B;
  verify?: VerifyMode | VerifyOptions;
  maxPieceWorkgroups?: number;
}

/** Row-major. */
export interface Matrix {
  /** Two `Float16Array`s take half the bytes to send. The sums and the product are f32 either way. */
  data:
    | Float32Array
    | StoredArray<Float32Array>
    | (ArrayBufferView & { readonly [Symbol.toStringTag]: "Float16Array" });
  shape: readonly [rows: number, columns: number];
}

/** Of integers, sums and products wrap, and a mean is exact and rounded down. */
export type Reduction = "sum" | "product" | "min" | "max" | "mean";

export interface PeerReport {
  id: string;
  name: string;
  adapter: string;
  reportedGflops: number;
  /** Accepted work: grid items, or elements of a product. */
  items: number;
  pieces: number;
  /** Second opinions that it gave. */
  audits: number;
  busyMs: number;
  /** Whether this is the coordinator's own GPU. */
  isLocal: boolean;
  /** "refused" could not run the kernel, "benched" was set aside without proof, and "rejected" was proved wrong. */
  status: "ok" | "left" | "refused" | "benched" | "rejected";
}

export interface Verification {
  verdict: "exact" | "tolerance" | "peer-checked" | "unverified";
  /** The fraction of volunteers' pieces that was checked. */
  auditRate: number;
  /** Work spent on checking, as a fraction of the job. */
  extraWork: number;
  /** The ids of the peers whose results were thrown out: those rejected and those benched. */
  rejectedPeers: string[];
  /** With probability `confidence`, at most this fraction of the work is wrong. */
  maxWrongFraction: number;
  /** The same bound, in pieces. */
  maxWrongPieces: number;
  confidence: number;
}

export interface Report {
  peers: PeerReport[];
  verification: Verification;
  elapsedMs: number;
  items: number;
  /** How many pieces the result is made of. */
  pieces: number;
  /** The items that came from a checkpoint. */
  restoredItems: number;
  /** Why the work stayed on this device, if it did although volunteers were there. */
  stayedLocal: string | null;
}

export interface JobResult<O = Outputs> {
  outputs: O;
  report: Report;
}

export interface Progress {
  /** Of the work merged so far. It falls when a cheat's work is undone. */
  fraction: number;
  doneItems: number;
  totalItems: number;
  /** Why nothing is running, in words; `null` while work goes on. */
  waiting: string | null;
}

/** One run of a piece on one peer. */
export interface Piece {
  peer: string;
  /** The first workgroup and the one after the last. For a product, they count bands of rows. */
  workgroups: [number, number];
  items: number;
  /** An "audit" is any second opinion. A "duplicate" races a straggler. */
  kind: "work" | "retry" | "audit" | "duplicate";
  outcome: "accepted" | "rejected" | "failed" | "lost" | "cancelled";
  /** When it was handed out and when it was settled, on the clock of `performance.now()`. */
  startMs: number;
  endMs: number;
  /** The part of that time that the peer says its GPU worked. */
  busyMs: number;
}

export interface VolunteerOptions {
  /** The fraction of the GPU's time to lend, above 0 and up to 1 (the default). */
  share?: number;
  name?: string;
  /** The most memory that the swarm's data may take. */
  memoryLimitBytes?: number;
  /** Pauses once this much has been sent and received. */
  dataLimitBytes?: number;
  /** Runs only kernels with these hashes, as `kernelHash` gives them. */
  kernels?: readonly string[];
  /** Volunteers that give the same one, such as the name of a lab, get their data from each other first. */
  affinity?: string;
  /** The most pieces that may be arriving (4), with the GPU (2), and waiting to send a large result (32). */
  depths?: { download?: number; compute?: number; upload?: number };
  /** Goes through the server and never uses WebRTC, so that no peer learns this machine's address. */
  relayOnly?: boolean;
  /** Aborts the joining, or leaves later. */
  signal?: AbortSignal;
}

/** "no-device" is reopening a lost GPU. "rejected" gets no more work, as the coordinator found a result wrong. */
export type VolunteerState =
  "connecting" | "awaiting-approval" | "idle" | "working" | "paused" | "no-device" | "rejected" | "left";

export interface VolunteerStats {
  /** The name that the coordinator gave itself, once linked. */
  coordinator: string | null;
  /** The name of the job in hand. */
  job: string | null;
  link: "direct" | "relay" | null;
  pieces: number;
  items: number;
  busyMs: number;
  bytesSent: number;
  bytesReceived: number;
  /** Whether it is paused because of `dataLimitBytes`. */
  isOverDataLimit: boolean;
}

export interface Adapter {
  name: string;
  isSoftware: boolean;
  gflops: number;
}

export type Support = { supported: true } | { supported: false; reason: string };

/** What a join link says, before anything is contacted. */
export interface Invitation {
  server: string;
  /** The coordinator's public key. */
  coordinator: string;
  /** What the link calls the coordinator. Whoever sent the link could have changed it. */
  name: string | null;
}

export interface SavedJob {
  /** The `checkpoint` option that it was run with. */
  checkpoint: string;
  name: string;
  fraction: number;
}
