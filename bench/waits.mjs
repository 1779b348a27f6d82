// @ts-check
/**
 * What a user waits for, from the call to the result, in one table. Arguments name the sections to run.
 *
 * BENCH_SECONDS is the length of a kernel's plain dispatch, and BENCH_SAMPLES how often a short row runs. A software
 * adapter gets smaller products and fewer steps. BENCH_SHADERS names a folder of further kernels, and BENCH_KERNELS is a
 * pattern for the names of those to run.
 */

import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { launchBrowser } from "../scripts/headless.mjs";
import { sentenceModelFolder } from "../scripts/models.mjs";
import { startServer } from "../scripts/server.mjs";
import { Failure, inRoot } from "../scripts/shell.mjs";
import { startProfile } from "./profile.mjs";
import { figure, median, table, withSpread } from "./report.mjs";
import { traceSubmits } from "./submits.mjs";
import { openModule } from "./swarm/tab.mjs";
import { timeLongPath } from "./waits/links.mjs";

/** @import { Shape } from "./matmul/measure.js" */
/** @import { Times } from "./waits/both.js" */
/** @typedef {import("./swarm/tab.mjs").Tab<typeof import("./waits/page.js")>} Tab */

const KERNEL_MS = Number(process.env.BENCH_SECONDS ?? 1) * 1000;
const SAMPLES = Number(process.env.BENCH_SAMPLES ?? 5);
/** Kernels and links take seconds each, and links vary more. */
const [KERNEL_SAMPLES, LINK_SAMPLES] = [Math.ceil(SAMPLES / 5), Math.ceil(SAMPLES / 2)];
const LIBRARIES = { tfjs: "TensorFlow.js", jax: "jax-js", onnx: "ONNX Runtime Web" };

/** @type {string[][]} */
const rows = [];

/** @type {Record<string, (tab: Tab) => Promise<void>>} */
const SECTIONS = {
  async kernels(tab) {
    const hub = await openTab();
    const joinUrl = await hub.coordinate({ local: false });
    const lenders = await Promise.all([1, 2, 3, 4].map(openTab));
    for (const lender of lenders) await lender.volunteer(joinUrl, {});
    await hub.waitForPeers(lenders.length);
    const row = table("Each kernel", [
      "kernel",
      "plain, ms",
      "GPU busy, ms",
      "speed, unchecked",
      "on 4 tabs, confirmed",
      "portable, times as long",
    ]);
    /** @type {[number[], number[], number[]]} */
    const [alone, confirmed, portable] = [[], [], []];
    const given = readKernels(process.env.BENCH_SHADERS);
    await hub.addKernels(given);
    for (const [index, { name, isFloat }] of (await tab.addKernels(given)).entries()) {
      if (!name.match(process.env.BENCH_KERNELS ?? "")) continue;
      const work = await tab.sizeKernel(index, KERNEL_MS);
      /** @type {(on: Tab, ways: Parameters<Tab["kernel"]>[2], part?: number) => Promise<(Times & { busy: number })[][]>} */
      const time = async (on, ways, part = 1) => {
        const run = (/** @type {boolean} */ isWarmUp) => on.kernel(index, (work * part) / (isWarmUp ? 32 : 1), ways);
        const pages = (on === hub ? [hub, ...lenders] : [on]).map(({ page }) => page);
        const samples = await sample(traced(pages, `${name}, ${JSON.stringify(ways)}`, run), KERNEL_SAMPLES);
        return ways.map((_, way) => samples.flatMap((times) => times[way] ?? []));
      };
      const [unchecked = []] = await time(tab, [{ verify: "none" }]);
      // The first of these pays for sending the inputs.
      const [checked = [], shared = []] = await time(hub, [{}, { verify: "none" }]);
      const [exact] = isFloat ? await time(tab, [{ verify: "none", deterministic: true }], 1 / 8) : [];
      alone.push(1 / ratio(unchecked));
      confirmed.push(ratio(shared) / ratio(checked));
      if (exact) portable.push(ratio(exact) / ratio(unchecked));
      const latest = [alone, confirmed, isFloat ? portable : []].map((all) => all.slice(-1).map(figure).join());
      const [plain, busy] = [unchecked.map(({ plain }) => plain), unchecked.map(({ busy }) => busy)];
      row(name, withSpread(plain), withSpread(busy), ...latest);
    }
    for (const other of [hub, ...lenders]) await other.close();
    /** @type {(all: number[]) => string} */
    const speeds = (all) => `${figure(median(all))} of its speed, and ${figure(Math.min(...all))} at worst`;
    const reaching = `; ${alone.filter((speed) => speed >= 0.95).length} reach the target`;
    const mean = portable.reduce((product, each) => product * each) ** (1 / portable.length);
    rows.push(
      [`${alone.length} kernels, unchecked`, "", "a plain dispatch", speeds(alone) + reaching, "0.95 for each"],
      ["The same on 4 tabs, confirmed", "", "unchecked", speeds(confirmed), "0.47"],
      [`The ${portable.length} float ones, portable`, "", "as written", `${figure(mean)} times as long`, "2.5"],
    );
  },

  async arrays(tab) {
    note("Square roots, 64 MiB in and out", await profiled(tab, () => tab.squareRoots(4096)), "1.2");
    note("A picture of 4096 x 4096", await profiled(tab, () => tab.picture(4096)), "1.2");
  },

  async products(tab) {
    for (const side of isSoftware ? [256, 512, 1024] : [1024, 2048, 4096]) {
      const ours = await profiled(tab, async () => tab.product(side));
      const others = [];
      for (const [module, name] of Object.entries(LIBRARIES)) {
        /** @type {import("./swarm/tab.mjs").Tab<{ timeCall(shape: Shape): Promise<number> }>} */
        const library = await openModule(browser, server.url, module);
        others.push({ name, times: await sample(() => library.timeCall({ m: side, k: side, n: side, isF16: false })) });
        await library.close();
      }
      const { name, times } = others.reduce((best, other) => (median(other.times) < median(best.times) ? other : best));
      const pairs = ours.map((ms, index) => ({ ours: ms, plain: times[index] ?? NaN }));
      note(`\`swarm.matmul\` at ${side}`, pairs, "under 1", `${name}, the fastest of ${others.length}`);
    }
  },

  async steps(tab) {
    const sweeps = isSoftware ? 10 : 1000;
    note(
      "100 stencil steps on 1024 x 1024, as a program",
      await profiled(tab, () => tab.stencil(1024, 100, false)),
      "1.2",
    );
    note("The same as jobs on kept arrays", await profiled(tab, () => tab.stencil(1024, 100, true)), "5");
    note("2,000 steps on 32 x 32, as a program", await profiled(tab, () => tab.stencil(32, 2000, false)), "");
    note(
      `${sweeps} sweeps of 4,096 Ising lattices, unchecked`,
      await profiled(tab, () => tab.ising(4096, sweeps)),
      "1.18",
    );
  },

  async sentences() {
    cpSync(sentenceModelFolder, path.join(site, "model"), { recursive: true });
    /** @type {import("./swarm/tab.mjs").Tab<{ timeSentences(count: number, rounds: number): Promise<Times[]> }>} */
    const tab = await openModule(browser, server.url, "sentences");
    const count = isSoftware ? 16 : 4096;
    note(`${count} sentence embeddings`, await tab.timeSentences(count, SAMPLES), "under 1", LIBRARIES.onnx);
    await tab.close();
  },

  async links() {
    for (const lossPercent of [0, 1]) {
      const rates = await timeLongPath({ lossPercent, mebibytes: lossPercent ? 8 : 32, rounds: LINK_SAMPLES });
      const [bare, relay, tab, native] = [rates.bare, rates.relay, rates.tab, rates.native].map(
        (all) => `${withSpread(all)} MB/s`,
      );
      const share = figure(median(rates.tab) / Math.max(median(rates.bare), median(rates.relay)));
      const first = figure(rates.first.tab / rates.first.relay);
      rows.push(
        [
          `An input over 150 ms with ${lossPercent}% loss`,
          `${tab}`,
          `a bare channel: ${bare}; the relay: ${relay}`,
          `${share} of the faster; the first job, ${first}`,
          "0.9",
        ],
        [
          "The same to a native peer",
          `${native}`,
          "a tab",
          `${figure(median(rates.native) / median(rates.tab))} of its speed`,
          "0.9",
        ],
      );
    }
  },
};

/**
 * Each is a `.wgsl` file beside a `.json` file of the same name.
 * @param {string | undefined} folder
 * @returns {import("./waits/page.js").GivenKernel[]}
 */
function readKernels(folder) {
  const names = folder ? readdirSync(folder).flatMap((file) => file.match(/(.*)\.wgsl$/)?.[1] ?? []) : [];
  const read = (/** @type {string} */ file) => readFileSync(path.join(folder ?? "", file), "utf8");
  return names.map((name) => ({ ...JSON.parse(read(`${name}.json`)), name, wgsl: read(`${name}.wgsl`) }));
}

/**
 * Runs `work` once to compile, and then for each sample.
 * @template T
 * @param {(isWarmUp: boolean) => Promise<T>} work
 */
async function sample(work, count = SAMPLES) {
  await work(true);
  const samples = [];
  while (samples.length < count) samples.push(await work(false));
  return samples;
}

/** @type {<T>(tab: Tab, work: () => Promise<T>) => Promise<T[]>} */
async function profiled(tab, work) {
  const stop = await startProfile(tab.page, "tab");
  const samples = await sample(work).finally(stop);
  if (process.env.BENCH_PROFILE) await traceSubmits([tab.page], "one more run", work);
  return samples;
}

/** @type {<T>(pages: Tab["page"][], label: string, work: (isWarmUp: boolean) => Promise<T>) => typeof work} */
function traced(pages, label, work) {
  return (isWarmUp) => (isWarmUp ? work(true) : traceSubmits(pages, label, () => work(false)));
}

/** @param {Times[]} times */
function ratio(times) {
  return median(times.map(({ ours }) => ours)) / median(times.map(({ plain }) => plain));
}

/** @type {(what: string, times: Times[], target: string, beside?: string) => void} */
function note(what, times, target, beside = "bare WebGPU") {
  const [ours, plain] = [times.map(({ ours }) => ours), times.map(({ plain }) => plain)].map(withSpread);
  rows.push([what, `${ours} ms`, `${beside}: ${plain} ms`, `${figure(ratio(times))} times as long`, target]);
}

/** @returns {Promise<Tab>} */
function openTab() {
  return openModule(browser, server.url, "waits");
}

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SECTIONS);
if (chosen.some((name) => !SECTIONS[name])) throw new Failure(`the sections are ${Object.keys(SECTIONS).join(", ")}`);
const site = mkdtempSync(path.join(os.tmpdir(), "tabswarm-bench-"));
cpSync(inRoot("dist"), site, { recursive: true });
const server = await startServer({ args: ["--port", "0", "--site", site] });
const browser = await launchBrowser({ canHide: true });
let [isSoftware, adapter] = [true, ""];
/** @type {number[]} */
const longestTasksMs = [];
try {
  for (const name of chosen) {
    const tab = await openTab();
    await tab.coordinate({});
    [isSoftware, adapter] = [await tab.isSoftware(), await tab.adapter()];
    const before = rows.length;
    await SECTIONS[name]?.(tab);
    for (const cells of rows.slice(before)) console.error(cells.filter(Boolean).join("; "));
    longestTasksMs.push(...(await tab.longestTasks()));
    await tab.close();
  }
} finally {
  if (longestTasksMs.length > 0) {
    const long = longestTasksMs.filter(Boolean);
    const count = `${long.length} of ${longestTasksMs.length} jobs had one over 50 ms`;
    rows.push(["The page's longest task", long.length ? `${Math.max(...long)} ms` : "under 50 ms", "", count, "50 ms"]);
  }
  const machine = `${os.availableParallelism()} cores of ${os.cpus()[0]?.model}`;
  const title = `${adapter}${isSoftware ? ", a software adapter" : ""}, Chromium ${browser.browser.version()}, ${machine}`;
  const settings = Object.entries(process.env).filter(([name]) => name.startsWith("BENCH_"));
  const command = [...settings.map((pair) => pair.join("=")), "npm run bench -- waits", ...process.argv.slice(2)];
  const row = table(`\`${command.join(" ")}\`: ${title}`, ["What", "tabswarm", "Beside", "Ratio", "Target"]);
  for (const cells of rows) row(...cells);
  await browser.close();
  await server.stop();
  rmSync(site, { recursive: true });
}
