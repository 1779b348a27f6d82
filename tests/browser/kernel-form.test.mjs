// Each way to use a variable that the coordinator page's form offers, from the form to the downloaded file.

import assert from "node:assert/strict";
import { rigTest } from "../support/index.mjs";
import {
  button,
  download,
  downloadCsv,
  dropFile,
  openCoordinator,
  pasteKernel,
  run,
  variable,
} from "../support/pages.mjs";

const numbersOf = async (page) => (await downloadCsv(page)).map((row) => row.map(Number));

const UPDATE = `@group(0) @binding(0) var<storage, read> pairs: array<vec2i>;
@group(0) @binding(1) var<storage, read_write> totals: array<i32>;
@compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
  totals[id.x] += pairs[id.x].x * pairs[id.x].y;
}`;

const APPEND = `struct Hit { item: u32, score: f32 }
@group(0) @binding(0) var<storage, read_write> hits: array<Hit>;
@group(0) @binding(1) var<storage, read_write> count: atomic<u32>;
@compute @workgroup_size(10) fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x % 7u == 0u { hits[atomicAdd(&count, 1u)] = Hit(id.x, f32(id.x) / 2.0); }
}`;

/** Reads one texel further on, so that the last column shows how the sampler treats the edge. */
const SHIFT = `@group(0) @binding(0) var photo: texture_2d<f32>;
@group(0) @binding(1) var edges: sampler;
@group(0) @binding(2) var shifted: texture_storage_2d<rgba16float, write>;
@compute @workgroup_size(1, 1) fn main(@builtin(global_invocation_id) id: vec3u) {
  let texel = textureSampleLevel(photo, edges, vec2f((f32(id.x) + 1.5) / 2.0, 0.5), 0.0);
  textureStore(shifted, id.xy, texel * vec4f(-1.5, 1.0, 0.25, 1.0));
}`;

/** A red pixel and a blue one. */
async function makePng() {
  const canvas = new OffscreenCanvas(2, 1);
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.of(255, 0, 0, 255, 0, 0, 255, 255), 2), 0, 0);
  return [...new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer())];
}

rigTest("the form splits and updates files, collects records, and samples an image into f16", async (rig) => {
  const page = await openCoordinator(rig);
  const rows = Array.from({ length: 40 }, (_, n) => n);

  await pasteKernel(page, UPDATE);
  await variable(page, "pairs").getByLabel("Use as").selectOption("split");
  await dropFile(page, "pairs", "pairs.csv", rows.map((n) => `${n};${n - 9}`).join("\n"));
  await variable(page, "totals").getByLabel("Use as").selectOption("update");
  await variable(page, "totals").getByLabel("Elements per item").fill("1");
  await dropFile(page, "totals", "totals.csv", rows.map((n) => 1000 * n).join("\n"));
  await page.getByText("Tolerance and piece size").click();
  await page.getByLabel("Largest piece").fill("3");
  await run(page);
  assert.deepEqual(
    await numbersOf(page),
    rows.map((n) => [1000 * n + n * (n - 9)]),
  );

  await pasteKernel(page, APPEND);
  await variable(page, "hits").getByLabel("Order by").fill("-score");
  await variable(page, "hits").getByLabel("Keep the first").fill("3");
  await page.getByRole("textbox", { name: "Items" }).fill("100");
  await run(page);
  assert.deepEqual((await downloadCsv(page)).map(String), ["item,score", "98,49", "91,45.5", "84,42"]);

  await pasteKernel(page, SHIFT);
  const buffer = Buffer.from(await page.evaluate(makePng));
  await page.getByLabel("File for photo").setInputFiles({ name: "photo.png", mimeType: "image/png", buffer });
  await variable(page, "edges").getByLabel("Edges").selectOption("repeat");
  await page.getByRole("textbox", { name: "Items" }).fill("2 x 1");
  await run(page);
  const [blue, red] = ["0,0,0.25,1", "-1.5,0,0,1"];
  assert.equal(`${await numbersOf(page)}`, `${blue},${red}`);
  const { bytes } = await download(page, button(page, "Download PNG"));
  assert.deepEqual([bytes.readUInt32BE(16), bytes.readUInt32BE(20)], [2, 1]);
});
