/** Files as the contents of a shader's variables. */

import type { Layout, TypedArray } from "tabswarm";
import { formatBytes, formatCount } from "../../shared/format.js";
import { describeReading, readSource } from "../jobs/read-source.js";
import type { Source } from "../jobs/recipe.js";
import { inSlices } from "../slices.js";
import { arrayOf, bytesOf, type Lane, lanesOf } from "./layout.js";

export interface Input {
  data: TypedArray;
  /** The elements of the WGSL array. */
  length: number;
  /** The file's rows, or its elements where it has no rows. */
  rows: number;
  summary: string;
}

/** A `.bin` file is sent as it is. Any other is read as numbers and laid out as the type demands. */
export async function readInput(source: Source, layout: Layout): Promise<Input> {
  const { file } = source;
  const array = arrayOf(layout);
  const lanes = lanesOf(array?.element ?? layout);
  const strideBytes = array?.strideBytes ?? (layout.kind === "struct" ? layout.sizeBytes : endOf(lanes));
  const scalar = lanes[0]?.scalar ?? "u32";
  if (file.name.endsWith(".bin")) {
    if (file.size % bytesOf(scalar) !== 0)
      throw new Error(`${file.name} has ${file.size} bytes, which is no whole number of ${scalar} values`);
    const Kind = { f32: Float32Array, i32: Int32Array, u32: Uint32Array, f16: Uint16Array }[scalar];
    const length = Math.floor(file.size / strideBytes);
    return {
      data: new Kind(await file.arrayBuffer()),
      length,
      rows: length,
      summary: `${formatBytes(file.size)} of raw bytes.`,
    };
  }
  if (array && layout.kind === "struct" && layout.members.length > 1) {
    throw new Error(`${layout.name} has members before its array, so it needs a .bin file of its raw bytes`);
  }

  const isUniform = lanes.every((lane) => lane.scalar === scalar);
  const reading = await readSource(source, isUniform ? scalar : "f64");
  const length = reading.data.length / lanes.length;
  const width = reading.shape.length > 1 ? reading.data.length / (reading.shape[0] ?? 1) : lanes.length;
  if (!Number.isInteger(length) || (array && width > 1 && width % lanes.length !== 0)) {
    throw new Error(
      `${file.name} is ${reading.shape.map(formatCount).join(" × ")}, but each element takes ${lanes.length} values. Choose that many columns`,
    );
  }
  const isDense = isUniform && lanes.length * bytesOf(scalar) === strideBytes;
  const data = isDense ? reading.data : await pad(reading.data, lanes, strideBytes, file.name);
  return { data, length, rows: Math.min(length, reading.shape[0] ?? 1), summary: describeReading(reading) };
}

export async function readImage({ file }: Source): Promise<ImageData> {
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none", premultiplyAlpha: "none" }).catch(() => {
    throw new Error(`${file.name} is not an image that this browser can read`);
  });
  const { width, height } = bitmap;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error(`${file.name} is too large to decode`);
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

function endOf(lanes: Lane[]): number {
  const last = lanes.at(-1);
  return last ? last.offsetBytes + bytesOf(last.scalar) : 0;
}

/** Spreads packed values over elements that have padding, or fields of several types. */
async function pad(values: TypedArray, lanes: Lane[], strideBytes: number, fileName: string): Promise<TypedArray> {
  const isHalf = values instanceof Uint16Array;
  if (!isHalf && lanes.some(({ scalar }) => scalar === "f16"))
    throw new Error("elements that mix f16 with other types need a .bin file of their raw bytes");
  const { buffer } = new Uint8Array((values.length / lanes.length) * strideBytes);
  const views = isHalf
    ? { f16: new Uint16Array(buffer) }
    : { f32: new Float32Array(buffer), i32: new Int32Array(buffer), u32: new Uint32Array(buffer) };
  await inSlices(values.length, (start, end) => {
    for (let at = start; at < end; at++) {
      const [element, lane, value] = [Math.floor(at / lanes.length), lanes[at % lanes.length], Number(values[at])];
      const view = lane && views[lane.scalar];
      if (!view) continue;
      const index = (element * strideBytes + lane.offsetBytes) / view.BYTES_PER_ELEMENT;
      view[index] = value;
      if (lane.scalar !== "f32" && view[index] !== value)
        throw new Error(`${fileName}: ${value} in element ${element + 1} does not fit ${lane.scalar}`);
    }
  });
  return views[lanes[0]?.scalar ?? "u32"] ?? values;
}
