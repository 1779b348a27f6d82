/** What can be bound to a shader's variables. */

import type { StoredArray } from "./stored-array.js";
import type { Tolerance } from "./types.js";

/** Laid out by WGSL's rules for the variable's type. */
export type Value = number | boolean | readonly Value[] | { readonly [field: string]: Value };

/** Sent as they are. */
export type RawBytes = ArrayBuffer | ArrayBufferView;

export type TypedArray =
  | Uint8Array
  | Uint8ClampedArray
  | Int8Array
  | Uint16Array
  | Int16Array
  | Uint32Array
  | Int32Array
  | Float32Array
  | Float64Array
  | BigUint64Array
  | BigInt64Array;

/** Makes the elements from `start` up to `end` of a split input. It must give the same bytes each time. */
export type MakePart = (start: number, end: number) => RawBytes | Promise<RawBytes>;

export interface SplitOptions {
  /** How many elements belong to each item. Defaults to 1. */
  perItem?: number;
  /** For a function: the elements of the whole array. Defaults to `perItem` for each item. */
  length?: number;
}

export interface OutputOptions {
  /** Each item writes only its own this many elements, so that a peer holds only its piece's part. */
  perItem?: number;
  /** How the pieces' atomics combine. */
  merge?: "sum" | "sum64" | "min" | "max" | "and" | "or" | "xor";
  /** The atomic words hold floats. */
  as?: "f32";
  /** It stays in the swarm, as a `StoredArray`. */
  keep?: boolean;
  tolerance?: Tolerance;
}

export interface AppendOptions {
  /** The `atomic<u32>` variable that hands out the slots. It needs no binding of its own. */
  counter: string;
  /** Fields to sort by; a leading `-` sorts downwards. */
  orderBy?: readonly string[];
  /** Keeps only this many of the first records. */
  limit?: number;
  tolerance?: Tolerance;
}

export interface TextureOptions {
  width: number;
  height: number;
  /** A WebGPU format name. A sampled texture defaults to "rgba8unorm"; a storage texture has it in its type. */
  format?: string;
  /** Tightly packed texels of a sampled texture. Leave it out for a storage texture, which is an output. */
  data?: RawBytes;
  tolerance?: Tolerance;
}

type AddressMode = "clamp-to-edge" | "repeat" | "mirror-repeat";

export interface SamplerOptions {
  filter?: "nearest" | "linear";
  /** For both axes, or for u and v. */
  addressMode?: AddressMode | readonly [AddressMode, AddressMode];
}

/** A binding made by one of this module's functions. `Result` is what it gives back, if it is an output. */
export class Descriptor<Result = never> {
  /** Carries the type alone. */
  declare readonly result?: [Result];

  /** @internal */
  constructor(
    readonly kind: "split" | "output" | "append" | "texture" | "sampler",
    readonly options: object,
    readonly contents?: unknown,
  ) {}
}

export type Binding = Value | RawBytes | StoredArray | Descriptor<unknown>;

/** A job's outputs by name: typed arrays, or the records of an `append`. */
export type Outputs = Record<string, TypedArray | Value[]>;

type ResultOf<B> = B extends Descriptor<infer Result> ? Result : never;

/** The outputs that the bindings `B` give. */
export type OutputsOf<B> = string extends keyof B
  ? Outputs
  : { [Name in keyof B as [ResultOf<B[Name]>] extends [never] ? never : Name]: ResultOf<B[Name]> };

/** An input of which each peer gets only its items' part. The shader keeps its global indices. */
export function split(source: RawBytes | StoredArray | MakePart, options: SplitOptions = {}): Descriptor {
  return new Descriptor("split", options, source);
}

/** An output that stays in the swarm. `job.kept` gives it to later jobs at once. */
export function output(
  contents: number | TypedArray | StoredArray,
  options: OutputOptions & { keep: true },
): Descriptor<StoredArray>;
/** An output that starts with the given contents, and comes back as the same kind of array. */
export function output<T extends TypedArray>(initial: T | StoredArray<T>, options?: OutputOptions): Descriptor<T>;
/** An exact sum of `length` atomics. */
export function output(
  length: number,
  options: OutputOptions & { merge: "sum64" },
): Descriptor<BigUint64Array | BigInt64Array>;
/** An output of `length` elements that starts as zeros, or as its merge's identity. */
export function output(
  length: number,
  options?: OutputOptions,
): Descriptor<Exclude<TypedArray, BigUint64Array | BigInt64Array>>;
export function output(
  contents: number | TypedArray | StoredArray,
  options: OutputOptions = {},
): Descriptor<TypedArray | StoredArray> {
  return new Descriptor("output", options, contents);
}

/** An output that collects records. `capacity` is the slots that one piece has; a piece that needs more is cut smaller. */
export function append<Item = Value>(capacity: number, options: AppendOptions): Descriptor<Item[]> {
  return new Descriptor("append", options, capacity);
}

/** A sampled 2D texture. An `ImageData` will do. */
export function texture(options: TextureOptions & { data: RawBytes }): Descriptor;
/** A write-only 2D storage texture, which comes back as tightly packed texels. */
export function texture(options: TextureOptions): Descriptor<TypedArray>;
export function texture({ width, height, format, data, tolerance }: TextureOptions): Descriptor<TypedArray> {
  return new Descriptor("texture", { width, height, format, tolerance }, data);
}

export function sampler(options: SamplerOptions = {}): Descriptor {
  return new Descriptor("sampler", options);
}
