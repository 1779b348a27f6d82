/** Reads a dropped file as the array that its settings choose. */

import { type DType, type NamedArray, readArrays } from "tabswarm";
import { formatCount, messageOf, sentence } from "../../shared/format.js";
import { inSlices } from "../slices.js";
import type { Source } from "./recipe.js";

export interface Reading extends NamedArray {
  /** What the reader decided or skipped. */
  notes: string[];
}

type Matrix = { data: Float32Array; shape: readonly [rows: number, columns: number] };

/** The form shows a file and the job then uses it, so the latest reading of each is kept for as long as the file is. */
const readings = new WeakMap<File, { key: string; reading: Promise<Reading> }>();

export function readSource(source: Source, dtype: DType): Promise<Reading> {
  const key = JSON.stringify([source, dtype]);
  const known = readings.get(source.file);
  if (known?.key === key) return known.reading;
  const reading = read(source, dtype).catch((error) => {
    const { name } = source.file;
    throw messageOf(error).includes(name) ? error : new Error(`${name}: ${messageOf(error)}`);
  });
  readings.set(source.file, { key, reading });
  return reading;
}

export async function readMatrix(source: Source): Promise<Matrix> {
  const { data, shape } = await readSource(source, "f32");
  if (shape.length > 2)
    throw new Error(`${source.file.name} has the shape ${shape.join(" × ")}, and a matrix has two sides`);
  const [rows = 1, columns = 1] = shape;
  const matrix: Matrix = { data: data as Float32Array, shape: [rows, columns] };
  return source.isTransposed ? transpose(matrix) : matrix;
}

export function describeReading({ shape, dtype, notes }: Reading): string {
  return [`${shape.map(formatCount).join(" × ") || "One value"} as ${dtype}.`, ...notes.map(sentence)].join(" ");
}

async function read({ file, array, columns, decimal, header }: Source, dtype: DType): Promise<Reading> {
  const { arrays, notes } = await readArrays(file, {
    dtype,
    ...(array && { array }),
    ...(columns.trim() && { columns: columns.split(",").map((column) => column.trim()) }),
    ...(decimal && { decimal }),
    ...(header && { header: header === "yes" }),
  });
  const [only] = arrays;
  if (arrays.length === 1) return { ...only, notes };
  throw new Error(
    `it holds several arrays. Enter one of these under Array: ${arrays.map(({ name }) => name).join(", ")}`,
  );
}

async function transpose({ data, shape: [rows, columns] }: Matrix): Promise<Matrix> {
  const turned = new Float32Array(data.length);
  await inSlices(data.length, (start, end) => {
    for (let at = start; at < end; at++) turned[(at % columns) * rows + Math.floor(at / columns)] = data[at] ?? 0;
  });
  return { data: turned, shape: [columns, rows] };
}
