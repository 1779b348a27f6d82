/// <reference path="./inline.d.ts" />
/** Files as arrays, and arrays as files. The work is done in a worker, whose wasm is fetched on first use. */

import workerSource from "inline:./files-worker.ts";
import type { RawBytes, TypedArray } from "./bindings.js";
import { type ErrorCode, SwarmError } from "./error.js";
import type { Reply, Request } from "./files-worker.js";
import { copyInSlices } from "./slices.js";

/** The array that holds each element type. `f16` is given as its bits, which is how a shader takes it. */
export interface ArrayTypes {
  u8: Uint8Array;
  i8: Int8Array;
  u16: Uint16Array;
  i16: Int16Array;
  u32: Uint32Array;
  i32: Int32Array;
  u64: BigUint64Array;
  i64: BigInt64Array;
  f32: Float32Array;
  f64: Float64Array;
  f16: Uint16Array;
  bool: Uint8Array;
}

export type DType = keyof ArrayTypes;

export interface NamedArray<D extends DType = DType> {
  /** Its name in the file, or else the file's name without the extension. */
  name: string;
  shape: number[];
  dtype: D;
  /** Row-major. */
  data: ArrayTypes[D];
  /** The columns' names, where the file has them. */
  columns: string[];
}

export interface FileContents<D extends DType = DType> {
  format: "npy" | "npz" | "safetensors" | "matrix-market" | "table";
  /** At least one. */
  arrays: [NamedArray<D>, ...NamedArray<D>[]];
  /** What was passed over or rounded. Show these to the user. */
  notes: string[];
}

export interface ReadOptions<D extends DType = DType> {
  /** The type to convert to; a value that does not fit is an error. By default the file's own, or f64 for a table. */
  dtype?: D;
  /** The one array to take from an .npz or safetensors file. */
  array?: string;
  /** The columns to keep: names, numbers from 1, or ranges such as `"1-64"`. */
  columns?: readonly (string | number)[];
  /** One punctuation mark, `"tab"` or `"space"`. */
  delimiter?: string;
  decimal?: "." | ",";
  /** Whether a table's first row holds names. */
  header?: boolean;
  /** Lines to pass over at the top of a table. */
  skipLines?: number;
  /** What an empty or "n/a" cell stands for. Without it, one is an error. */
  missing?: number;
  /** The most bytes that the arrays may take together. Defaults to 1 GiB. */
  maxBytes?: number;
  /** The file's name, for bytes and blobs, which have none. */
  name?: string;
}

export interface ArrayToWrite {
  /** Row-major. It is copied in steps, so leave it unchanged until the file is made. */
  data: TypedArray;
  /** Defaults to one axis. */
  shape?: readonly number[];
  /** Needed only for `"f16"` and `"bool"`. */
  dtype?: DType;
  /** Names for a CSV's header. */
  columns?: readonly string[];
}

/** Where two types share an array, the first is the one that is assumed. */
const ARRAYS: { [D in DType]: new (buffer: ArrayBuffer) => ArrayTypes[D] } = {
  u8: Uint8Array,
  i8: Int8Array,
  u16: Uint16Array,
  i16: Int16Array,
  u32: Uint32Array,
  i32: Int32Array,
  u64: BigUint64Array,
  i64: BigInt64Array,
  f32: Float32Array,
  f64: Float64Array,
  f16: Uint16Array,
  bool: Uint8Array,
};

/** Reads .npy, .npz, safetensors, Matrix Market or delimited text, gzipped or not. */
export async function readArrays<D extends DType = DType>(
  file: Blob | RawBytes,
  { name, ...options }: ReadOptions<D> = {},
): Promise<FileContents<D>> {
  type Raw = Omit<NamedArray<D>, "data"> & { bytes: Uint8Array<ArrayBuffer> };
  const { arrays, ...rest } = await ask<Omit<FileContents<D>, "arrays"> & { arrays: Raw[] }>({
    kind: "read",
    file: file instanceof Blob ? file : await copyOf(file),
    name: name ?? (file instanceof File ? file.name : "data"),
    options: Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
  });
  const typed = arrays.map(({ bytes, ...array }) => ({ ...array, data: new ARRAYS[array.dtype](bytes.buffer) }));
  return { ...rest, arrays: typed as FileContents<D>["arrays"] };
}

export function writeNpy(array: ArrayToWrite): Promise<Blob> {
  return writeArray("npy", array);
}

/** A row for each step of an array's first axis, or for each record. No cell is a live formula. */
export function writeCsv(table: ArrayToWrite | readonly unknown[]): Promise<Blob> {
  return Array.isArray(table) ? ask({ kind: "records", records: table }) : writeArray("csv", table as ArrayToWrite);
}

async function writeArray(kind: "npy" | "csv", { data, shape, dtype, columns = [] }: ArrayToWrite): Promise<Blob> {
  const bytes = await copyOf(data);
  const own =
    data instanceof Uint8ClampedArray ? "u8" : Object.entries(ARRAYS).find(([, of]) => data instanceof of)?.[0];
  return ask({ kind, bytes, description: { shape: shape ?? [data.length], dtype: dtype ?? own, columns } });
}

/** For the worker to take over. */
function copyOf(bytes: RawBytes): Promise<Uint8Array<ArrayBuffer>> {
  if (bytes instanceof ArrayBuffer) return copyInSlices(new Uint8Array(bytes));
  if (ArrayBuffer.isView(bytes)) return copyInSlices(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength));
  throw new SwarmError("invalid-argument", "expected a typed array, an ArrayBuffer or, for reading, a File or Blob");
}

let compiled: Promise<WebAssembly.Module> | undefined;

async function compile(): Promise<WebAssembly.Module> {
  try {
    const response = await fetch(new URL("./tabswarm-files_bg.wasm", import.meta.url));
    return await WebAssembly.compile(await response.arrayBuffer());
  } catch (error) {
    compiled = undefined;
    throw new SwarmError("server-unreachable", `cannot load tabswarm-files_bg.wasm (${error}); check the connection`);
  }
}

async function ask<Result>(request: Request): Promise<Result> {
  compiled ??= compile();
  const wasm = await compiled;
  // A worker's script must come from the page's own origin, and this package may not.
  const url = URL.createObjectURL(new Blob([workerSource], { type: "text/javascript" }));
  const worker = new Worker(url);
  const reply = await new Promise<Reply>((resolve) => {
    worker.onmessage = (event) => resolve(event.data);
    worker.onerror = () => resolve({ code: "internal", message: "cannot start a worker; allow `worker-src blob:`" });
    const copies = Object.values(request).filter((value) => value instanceof Uint8Array);
    worker.postMessage({ wasm, request }, { transfer: copies.map(({ buffer }) => buffer) });
  }).finally(() => {
    worker.terminate();
    URL.revokeObjectURL(url);
  });
  if ("result" in reply) return reply.result as Result;
  throw new SwarmError(reply.code as ErrorCode, reply.message);
}
