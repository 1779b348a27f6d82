/** Measures the two pages as a user meets them. docs/pages.md gives the command and the figures. */

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launchBrowser } from "../scripts/headless.mjs";
import { startServer } from "../scripts/server.mjs";
import { inRoot } from "../scripts/shell.mjs";

/** @typedef {import("playwright-core").Page} Page */

const SETTLE_MS = 1500;
const WINDOW_MS = 5000;
const STARTS = 3;
const LARGE_JOB_VALUES = 64 << 20;

/** So many items of it last for days on any GPU. */
const ENDLESS = `@group(0) @binding(0) var<storage, read_write> witness: atomic<u32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
  var x = id.x ^ (id.y << 16u);
  for (var i = 0u; i < 4096u; i++) { x = (x ^ (x >> 15u)) * 0x2c1b3c6du + i; }
  if x < 0x10000u { atomicXor(&witness, x); }
}`;

const server = await startServer({ args: ["--port", "0", "--site", inRoot("dist")] });
const [ours, theirs] = await Promise.all([launchBrowser(), launchBrowser({ canHide: true })]);
const folder = mkdtempSync(path.join(os.tmpdir(), "tabswarm-bench-"));
try {
  const coordinator = await open(await ours.newPage(), server.url, "coordinator", { isLocal: false });
  await coordinator.getByLabel("Your kernel").check();
  await coordinator.getByLabel("Checking").selectOption("none");
  await coordinator.getByLabel("WGSL source").waitFor();
  const starter = await coordinator.getByLabel("WGSL source").innerText();
  await paste(coordinator, ENDLESS);
  await coordinator.locator("#items").fill("1073741824 x 1000000");
  await coordinator.click("#run");

  const volunteer = await measureArrival(await coordinator.locator("#join-url").inputValue());
  await measureShares(coordinator, volunteer);
  await coordinator.getByRole("button", { name: "Cancel" }).click();
  await paste(coordinator, starter);
  await measureLargeJob(coordinator, volunteer);
} finally {
  await Promise.all([ours.close(), theirs.close(), server.stop()]);
  rmSync(folder, { recursive: true });
}

/** @param {string} joinUrl */
async function measureArrival(joinUrl) {
  const page = await theirs.newPage();
  /** @type {Promise<{ responseBodySize: number, responseHeadersSize: number }>[]} */
  const sizes = [];
  page.on("requestfinished", (request) => request.url().startsWith("http") && sizes.push(request.sizes()));
  const startsMs = [];
  for (let start = 0; start < STARTS; start++) {
    await page.goto("about:blank");
    await open(page, joinUrl, "volunteer", { sharePercent: 100, easesOff: false });
    startsMs.push(
      await page.evaluate(async () => {
        const startMs = performance.now();
        document.getElementById("start")?.click();
        while (document.body.dataset.state !== "working") await new Promise((resolve) => setTimeout(resolve, 5));
        return Math.round(performance.now() - startMs);
      }),
    );
    if (start > 0) continue;
    const bytes = (await Promise.all(sizes)).reduce(
      (sum, size) => sum + size.responseBodySize + size.responseHeadersSize,
      0,
    );
    page.removeAllListeners("requestfinished");
    console.log(`adapter: ${await page.textContent("#adapter")}`);
    console.log(`volunteer page, first visit: ${(bytes / 1e6).toFixed(2)} MB`);
  }
  console.log(`Start to work, the first on a new profile: ${startsMs.join(", ")} ms`);
  return page;
}

/**
 * The rate of finished work shows the GPU time without relying on the volunteer's own clock.
 * @param {Page} coordinator
 * @param {Page} volunteer
 */
async function measureShares(coordinator, volunteer) {
  const rate = async () => {
    const done = () =>
      coordinator.locator("#result-bar").evaluate((/** @type {HTMLProgressElement} */ bar) => bar.value);
    await sleep(SETTLE_MS);
    const [before, startMs] = [await done(), performance.now()];
    await sleep(WINDOW_MS);
    return ((await done()) - before) / (performance.now() - startMs);
  };
  /** @param {number} part @param {number} whole */
  const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;

  const visible = new Map();
  for (const share of ["100", "25"]) {
    await volunteer.getByLabel("GPU share").fill(share);
    visible.set(share, await rate());
    console.log(
      `share ${share}%: ${percent(visible.get(share), visible.get("100"))} of the full rate; the page says ${await volunteer.textContent("#load")}`,
    );
    const cover = await volunteer.context().newPage();
    await cover.bringToFront();
    await volunteer.waitForFunction(() => document.hidden, null, { polling: 100 });
    console.log(`share ${share}%, hidden: ${percent(await rate(), visible.get(share))} of its visible rate`);
    await volunteer.bringToFront();
    await cover.close();
  }
  await volunteer.getByLabel("GPU share").fill("100");
}

/**
 * Squares 256 MiB of f32, from choosing the file to downloading the result.
 * @param {Page} coordinator
 * @param {Page} volunteer
 */
async function measureLargeJob(coordinator, volunteer) {
  const file = path.join(folder, "values.npy");
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${LARGE_JOB_VALUES},), }`.padEnd(117);
  writeFileSync(file, `\x93NUMPY\x01\x00\x76\x00${header}\n`, "latin1");
  writeFileSync(
    file,
    new Float32Array(LARGE_JOB_VALUES).map((_, index) => 2 + (index % 1000)),
    { flag: "a" },
  );

  const pages = { coordinator, volunteer };
  await coordinator.locator("#items").fill("");
  await coordinator.getByLabel("Checking").selectOption("audit");
  await coordinator.locator('[data-variable="values"]').getByLabel("Use as").selectOption("split");
  await coordinator.locator('[data-variable="squares"]').getByLabel("Elements per item").fill("1");
  const watches = await Promise.all(Object.values(pages).map((page) => page.evaluateHandle(watchLongTasks)));
  await coordinator.getByLabel("File for values").setInputFiles(file);
  await coordinator.click("#run");
  await coordinator.locator('#result:is([data-state="done"], [data-state="failed"])').waitFor();
  const cells = await coordinator.locator("#result-error:not(:empty), #view td").first().textContent();
  if (cells !== "4") throw new Error(`the large job gave ${cells}`);
  await Promise.all([coordinator.waitForEvent("download"), coordinator.getByLabel("Download .npy").click()]);

  console.log(`256 MiB in and out: ${await coordinator.locator("#queue .hint").first().textContent()}`);
  for (const [index, name] of Object.keys(pages).entries()) {
    const tasksMs = (await watches[index]?.jsonValue()) ?? [];
    console.log(
      `${name} page, tasks over 50 ms: ${
        tasksMs
          .sort((a, b) => b - a)
          .slice(0, 12)
          .join(", ") || "none"
      }`,
    );
  }
}

function watchLongTasks() {
  /** @type {number[]} */
  const tasksMs = [];
  new PerformanceObserver((list) => tasksMs.push(...list.getEntries().map((task) => task.duration))).observe({
    type: "longtask",
  });
  return tasksMs;
}

/** @param {Page} page @param {string} address @param {string} name @param {object} settings */
async function open(page, address, name, settings) {
  page.setDefaultTimeout(240_000);
  const stored = JSON.stringify(JSON.stringify({ version: 1, ...settings }));
  await page.addInitScript(`if (location.host) localStorage["tabswarm.${name}"] ??= ${stored}`);
  await page.goto(address);
  await page.locator('body[data-state="ready"]').waitFor();
  return page;
}

/** @param {Page} page @param {string} wgsl */
async function paste(page, wgsl) {
  await page.getByLabel("WGSL source").focus();
  await page.keyboard.press("ControlOrMeta+A");
  await page.keyboard.insertText(wgsl);
}
