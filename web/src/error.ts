/** Why something failed. docs/errors.md says what to do about each. */
export type ErrorCode =
  | "invalid-argument"
  | "invalid-shader"
  | "invalid-binding"
  | "shape-mismatch"
  | "not-splittable"
  | "out-of-part"
  | "kernel-overrun"
  | "piece-failed"
  | "not-reproducible"
  | "check-failed"
  | "no-capable-peer"
  | "limit-exceeded"
  | "timeout"
  | "aborted"
  | "closed"
  | "no-webgpu"
  | "device-lost"
  | "server-unreachable"
  | "server-refused"
  | "invalid-link"
  | "not-admitted"
  | "swarm-taken"
  | "version-mismatch"
  | "protocol-violation"
  | "invalid-checkpoint"
  | "storage-failed"
  | "invalid-file"
  | "array-gone"
  | "internal";

/** Its code is stable. Its message names the cause and the next step, and may change. */
export class SwarmError extends Error {
  override readonly name = "SwarmError";
  /** The place in the shader, from 1, where the error has one. */
  readonly line: number | undefined;
  readonly column: number | undefined;

  constructor(
    readonly code: ErrorCode,
    message: string,
    position?: { line: number; column: number },
  ) {
    super(message);
    this.line = position?.line;
    this.column = position?.column;
  }
}
