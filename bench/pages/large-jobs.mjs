// @ts-check
/** Jobs of 256 MiB on the pages, from choosing the file to downloading the result, with each page's longest tasks. */

import { writeFileSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../scripts/shell.mjs";
import { button, download, pasteKernel, run, variable } from "../../tests/support/pages.mjs";
import { startProfile } from "../profile.mjs";
import { table } from "../report.mjs";

/** @import { Page } from "playwright-core" */
/** @typedef {(name: string, shape: number[]) => string} FileOf Writes an array of `valueAt`, and gives its path. */

const VALUES = 64 << 20;
const SIDE = Math.sqrt(VALUES);

/** @param {number} index */
const valueAt = (index) => 2 + (index % 1000);

const SQUARES = `@group(0) @binding(0) var<storage, read> values: array<f32>;
@group(0) @binding(1) var<storage, read_write> squares: array<f32>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
  squares[id.x] = values[id.x] * values[id.x];
}`;

const IN_PLACE = `@group(0) @binding(0) var<storage, read_write> values: array<f32>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) { values[id.x] *= values[id.x]; }`;

/**
 * Each fills in the form, and gives the value that the result must have at an index.
 * @type {Record<string, (page: Page, fileOf: FileOf) => Promise<(index: number) => number>>}
 */
export const LARGE_JOBS = {
  split: (page, fileOf) => square(page, fileOf, SQUARES, "split", "squares"),
  whole: (page, fileOf) => square(page, fileOf, SQUARES, "file", "squares"),
  update: (page, fileOf) => square(page, fileOf, IN_PLACE, "update", "values"),

  async product(page, fileOf) {
    await page.getByLabel("Matrices").check();
    await page.getByLabel("File for A").setInputFiles(fileOf("a.npy", [SIDE, 1]));
    await page.getByLabel("File for B").setInputFiles(fileOf("b.npy", [1, SIDE]));
    return (index) => valueAt(Math.floor(index / SIDE)) * valueAt(index % SIDE);
  },
};

/** @param {Page} page @param {FileOf} fileOf @param {string} wgsl @param {string} role @param {string} output */
async function square(page, fileOf, wgsl, role, output) {
  await pasteKernel(page, wgsl);
  await variable(page, "squares").waitFor({ state: output === "squares" ? "visible" : "detached" });
  await variable(page, "values").getByLabel("Use as").selectOption(role);
  await variable(page, output).getByLabel("Elements per item").fill("1");
  await page.getByLabel("File for values").setInputFiles(fileOf("values.npy", [VALUES]));
  return (/** @type {number} */ index) => valueAt(index) ** 2;
}

/** @param {string} name @param {string} folder @param {{ coordinator: Page, volunteer: Page }} pages */
export async function measureLargeJob(name, folder, pages) {
  const { coordinator } = pages;
  // The editor is loaded when it is first shown, which is no part of a job.
  await pasteKernel(coordinator, SQUARES);
  await variable(coordinator, "squares").waitFor();
  const watches = await Promise.all(Object.values(pages).map((page) => page.evaluateHandle(watchLongTasks)));
  const stopProfiles = await Promise.all(Object.entries(pages).map(([name, page]) => startProfile(page, name)));
  const expected = await LARGE_JOBS[name]?.(coordinator, (name, shape) => writeNpy(path.join(folder, name), shape));
  const { report } = await run(coordinator);
  const { bytes } = await download(coordinator, button(coordinator, "Download .npy"));
  const tasksMs = await Promise.all(watches.map((watch) => watch.jsonValue()));
  for (const stop of stopProfiles) await stop();

  const values = new Float32Array(Uint8Array.from(bytes.subarray(-4 * VALUES)).buffer);
  const wrong = values.findIndex((value, index) => value !== expected?.(index));
  if (wrong >= 0) throw new Failure(`element ${wrong} of the ${name} job is ${values[wrong]}`);
  const title = `256 MiB, ${name}, in ${(report.elapsedMs / 1e3).toFixed(1)} s`;
  const row = table(title, ["page", "tasks over 50 ms", "the longest, ms"]);
  for (const [index, page] of Object.keys(pages).entries()) {
    const longest = tasksMs[index]?.toSorted((a, b) => b - a) ?? [];
    row(page, longest.length, longest.slice(0, 5).join(", "));
  }
}

/** @param {string} file @param {number[]} shape */
function writeNpy(file, shape) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${shape.join()},), }`.padEnd(117);
  const values = new Float32Array(shape.reduce((product, side) => product * side)).map((_, index) => valueAt(index));
  writeFileSync(file, `\x93NUMPY\x01\x00\x76\x00${header}\n`, "latin1");
  writeFileSync(file, values, { flag: "a" });
  return file;
}

/** The browser reports tasks of over 50 ms, by the clock, so any wait for a core is included. */
function watchLongTasks() {
  /** @type {number[]} */
  const tasksMs = [];
  /** @param {PerformanceObserverEntryList} list */
  const note = (list) => tasksMs.push(...list.getEntries().map((task) => task.duration));
  new PerformanceObserver(note).observe({ type: "longtask" });
  return tasksMs;
}
