/** What `reflect` says of a shader. */

import type { OutputOptions } from "./bindings.js";

export interface Reflection {
  entryPoints: EntryPoint[];
  overrides: { name: string; id: number | null; type: string; hasDefault: boolean }[];
}

export interface EntryPoint {
  name: string;
  /** `null` while one of its overrides has no value. */
  workgroupSize: [number, number, number] | null;
  /** Whether it uses no floats, so that every device gives the same bits. */
  isExact: boolean;
  /** The variables that it uses. */
  bindings: Variable[];
}

export interface Variable {
  name: string;
  group: number;
  binding: number;
  kind: "uniform" | "storage" | "texture" | "storage-texture" | "sampler";
  wgslType: string;
  /** For a buffer. */
  layout: Layout | null;
  isWritten: boolean;
  /** The merges that fit its atomics. */
  merges: NonNullable<OutputOptions["merge"]>[];
  /** Whether the kernel uses what `atomicAdd` returns from it, as with the counter of an `append`. */
  isCounter: boolean;
}

export type Scalar = "u32" | "i32" | "f32" | "f16";

/** A buffer's type. An array has no `len` where the buffer's size decides it. */
export type Layout =
  | { kind: "scalar"; scalar: Scalar; isAtomic: boolean }
  | { kind: "vector"; scalar: Scalar; len: number }
  | { kind: "matrix"; scalar: Scalar; columns: number; rows: number }
  | { kind: "array"; element: Layout; len: number | null; strideBytes: number }
  | { kind: "struct"; name: string; members: { name: string; offsetBytes: number; type: Layout }[]; sizeBytes: number };
