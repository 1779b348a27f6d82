/** An output as rows and columns, whatever it was made of. */

import type { Outputs, TypedArray, Value } from "tabswarm";
import type { OutputPlan } from "../jobs/plan.js";
import { inSlices } from "../slices.js";

export interface Sheet {
  data: TypedArray;
  rows: number;
  /** The cells of a row. Each has `lanes` values: a pixel's channels, or a vector's components. */
  columns: number;
  lanes: number;
  /** The names of a record's fields. */
  headings: string[] | null;
}

export async function readSheet(
  { name, shape, draw }: OutputPlan,
  read: (name: string) => Promise<Outputs[string]>,
): Promise<Sheet> {
  if (draw) {
    const { data, width, height } = await draw(read);
    return { data: new Uint8Array(data.buffer), rows: height, columns: width, lanes: 4, headings: null };
  }
  const output = await read(name);
  if (Array.isArray(output)) return sheetOfRecords(output);
  const [rows, columns] = shape && output.length % (shape[0] * shape[1]) === 0 ? shape : [output.length, 1];
  const data = output instanceof Uint16Array ? await widen(output) : output;
  return { data, rows, columns, lanes: output.length / (rows * columns) || 1, headings: null };
}

/** The shape to give a file: without sides of 1, but for the rows. */
export function shapeOf({ rows, columns, lanes }: Sheet): number[] {
  return [rows, ...[columns, lanes].filter((side) => side > 1)];
}

/** The API gives f16 values as their bits. An f32 holds each exactly. */
async function widen(halves: Uint16Array): Promise<Float32Array> {
  const floats = new Float32Array(halves.length);
  await inSlices(halves.length, (start, end) => {
    for (let at = start; at < end; at++) {
      const bits = halves[at] ?? 0;
      const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
      if (exponent === 31) floats[at] = fraction ? NaN : sign * Infinity;
      else floats[at] = sign * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
    }
  });
  return floats;
}

function sheetOfRecords(records: Value[]): Sheet {
  const headings = leaves(records[0] ?? 0, "").map(([path]) => path || "value");
  const data = Float64Array.from(records.flatMap((record) => leaves(record, "").map(([, value]) => value)));
  return { data, rows: records.length, columns: headings.length, lanes: 1, headings };
}

function leaves(value: Value, path: string): [path: string, value: number][] {
  if (typeof value !== "object") return [[path, Number(value)]];
  const step = (key: string) => (Array.isArray(value) ? `[${key}]` : path ? `.${key}` : key);
  return Object.entries(value).flatMap(([key, member]) => leaves(member, path + step(key)));
}

/** The fewest digits that tell an f32 from its neighbours, so that 0.1 does not read 0.10000000149. */
export function formatValue(value: number | bigint | undefined): string {
  if (typeof value !== "number" || Number.isInteger(value) || Math.fround(value) !== value) return String(value);
  const digits = [6, 7, 8].find((digits) => Math.fround(Number(value.toPrecision(digits))) === value) ?? 9;
  return String(Number(value.toPrecision(digits)));
}

/** Of the finite values; [0, 0] if there are none. */
export function rangeOf(values: Float64Array): [low: number, high: number] {
  let [low, high] = [Infinity, -Infinity];
  for (let at = 0; at < values.length; at++) {
    const value = values[at] ?? NaN;
    if (!Number.isFinite(value)) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low <= high ? [low, high] : [0, 0];
}
