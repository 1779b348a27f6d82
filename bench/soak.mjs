/**
 * `npm run bench -- soak [MINUTES]`: a tab's swarm, a program's swarm and a tab on its own, under churn and GPU resets.
 * Coordinators restart during the first third, and memory is compared between the other two. Linux only.
 */

import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { faults, loadApi, Rig } from "../tests/support/index.mjs";
import { jobHelpers } from "../tests/support/jobs.mjs";
import { echo } from "../tests/support/links.mjs";
import { memoryOf, watchMemory } from "../tests/support/memory.mjs";
import { resettableGpu, startProgram } from "../tests/support/native.mjs";
import { figure, median, table } from "./report.mjs";

const THIRD_MS = Number(process.argv[2] ?? 30) * 20_000;
const TURN_MS = 10_000;
const MEMORY_LIMIT = 128e6;
/** Growth within a tenth, and this much more, is taken for the allocator's noise. */
const SLACK_BYTES = 16e6;
const SWEEP = { files: 40, factors: 250, words: 1 << 20, perItem: 1 << 14 };

/** Runs in the coordinator's tab: two jobs at a time, of four kinds, each on new inputs. */
function keepWorking() {
  const random = (most) => 1 + Math.floor(Math.random() * most);
  const kinds = [
    () => echo(4 * random(2e6), { verify: undefined }),
    async (checkpoint) => countWrong((await swarm.run(mixJob(64_000, { checkpoint })).result).outputs.out),
    async () => {
      const [starts, steps] = [Array.from({ length: random(40) }, () => random(1e6)), random(300)];
      const { outputs } = await swarm.map({
        wgsl: `@group(0) @binding(0) var<uniform> start: u32;
          @group(0) @binding(1) var<storage, read_write> sum: array<u32>;
          @compute @workgroup_size(1) fn main() { sum[0] += start; }`,
        bindings: { start: tabswarm.each(starts), sum: tabswarm.output(1) },
        steps: [{ repeat: steps, steps: [{ items: 1 }] }],
      }).result;
      return starts.filter((start, index) => outputs.sum[index] !== start * steps).length;
    },
    async () => {
      const side = 100 + random(200);
      const [a, b] = [0, 1].map(() => ({
        data: new Float32Array(side * side).map(() => random(8)),
        shape: [side, side],
      }));
      const { product } = (await swarm.matmul(a, b).result).outputs;
      const expected = (at) => {
        let sum = 0;
        for (let k = 0; k < side; k++) sum += a.data[at - (at % side) + k] * b.data[k * side + (at % side)];
        return sum;
      };
      return product.filter((value, at) => value !== expected(at)).length;
    },
  ];
  const loop = async (checkpoint) => {
    for (;;) {
      const wrong = await kinds[random(kinds.length) - 1](checkpoint).catch(String);
      await noteJob(wrong);
    }
  };
  for (const checkpoint of ["first", "second"]) loop(checkpoint);
}

/** Runs in a tab whose own GPU does all the work: chains of jobs on kept arrays. */
async function keepChaining() {
  const wgsl = `@group(0) @binding(0) var<storage> now: array<u32>;
    @group(0) @binding(1) var<storage, read_write> next: array<u32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { next[id.x] = now[id.x] + id.x; }`;
  const chain = async (items, steps, start) => {
    let now = await swarm.store(new Uint32Array(items).fill(start));
    for (let step = 0; step < steps; step++) {
      const job = swarm.run({ wgsl, items, bindings: { now, next: tabswarm.output(items, { keep: true }) } });
      now.release();
      now = job.kept("next");
    }
    const last = await now.read().finally(() => now.release());
    return last.filter((value, at) => value !== start + steps * at).length;
  };
  const random = (most) => Math.ceil(Math.random() * most);
  for (;;) await noteJob(await chain(2 ** 16 + random(2 ** 16), random(100), random(1e6)).catch(String));
}

/** Writes a sweep that sums stretches of many inputs, and gives the function that checks what it has written. */
function prepareSweep(folder) {
  const { files, factors, words, perItem } = SWEEP;
  const sums = Array.from({ length: files }, (_, file) => {
    const values = new Uint32Array(words).map(() => Math.random() * 16);
    writeFileSync(path.join(folder, `${file}.bin`), values);
    const stretches = Array.from({ length: words / perItem }, (_, item) =>
      values.subarray(item * perItem, (item + 1) * perItem),
    );
    return stretches.map((stretch) => stretch.reduce((sum, value) => sum + value));
  });
  const wgsl = `@group(0) @binding(0) var<storage> given: array<u32>;
    @group(0) @binding(1) var<uniform> factor: u32;
    @group(0) @binding(2) var<storage, read_write> sums: array<u32>;
    @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
      var sum = 0u;
      for (var at = 0u; at < ${perItem}; at++) { sum += given[id.x * ${perItem} + at]; }
      sums[id.x] = sum * factor;
    }`;
  const job = `wgsl = "sums.wgsl"
    items = ${words / perItem}
    sweep = { factor = [${[...Array(factors).keys()]}], file = [${[...Array(files).keys()]}] }
    bindings.given.file = "{file}.bin"
    bindings.factor = "{factor}"
    bindings.sums = { output = "out/{file}-{factor}.bin", length = ${words / perItem}, per_item = 1 }`;
  writeFileSync(path.join(folder, "sums.wgsl"), wgsl);
  writeFileSync(path.join(folder, "job.toml"), job);
  mkdirSync(path.join(folder, "out"));
  return () =>
    readdirSync(path.join(folder, "out")).flatMap((name) => {
      const [, file, factor] = name.match(/^(\d+)-(\d+)\.bin$/) ?? [];
      if (!file) return [];
      const expected = Uint32Array.from(sums[file], (sum) => sum * factor);
      return [readFileSync(path.join(folder, "out", name)).equals(new Uint8Array(expected.buffer)) ? 0 : name];
    });
}

function residentBytes({ child, events }) {
  const found = readFileSync(`/proc/${child.pid}/status`, "utf8").match(/RssAnon:\s*(\d+)/);
  assert.ok(found, `a program ended, after ${JSON.stringify(events.at(-1))}`);
  return 1024 * found[1];
}

async function tabBytes(page) {
  const session = await page.context().newCDPSession(page);
  await session.send("HeapProfiler.collectGarbage");
  const [{ usedSize }, { wasm, gpu }] = await Promise.all([session.send("Runtime.getHeapUsage"), memoryOf(page)]);
  await session.detach();
  return usedSize + wasm + gpu;
}

const rig = new Rig();
try {
  const [tabJobs, chains, runs, folder] = [[], [], [], rig.folder()];
  const checkSweep = prepareSweep(folder);
  const counts = { restarts: 0, resets: 0, nativeResets: 0, replacements: 0 };

  const tab = await rig.tab({ init: [jobHelpers, echo, watchMemory] });
  await tab.exposeFunction("noteJob", (wrong) => tabJobs.push(wrong));
  const startTab = async () => {
    const joinUrl = await tab.evaluate(async () => {
      globalThis.swarm = await tabswarm.createSwarm({ key: "the key of the soak's tab", local: false });
      return swarm.joinUrl;
    });
    await tab.evaluate(keepWorking);
    return joinUrl;
  };
  const alone = await rig.coordinator({}, { init: [watchMemory, faults.losableDevices] });
  await alone.exposeFunction("noteJob", (wrong) => chains.push(wrong));
  await alone.evaluate(`void (${keepChaining})()`);
  const server = (await rig.server()).url;
  const limit = ["--memory-limit", `${MEMORY_LIMIT}`];
  const [sweepsGpu, ...lentGpus] = [0, 1, 2].map(() => resettableGpu(rig));
  const sweepWords = [
    ...["run", path.join(folder, "job.toml"), "--server", server, "--key", "the key of the soak's program"],
    ...["--checkpoint-dir", path.join(folder, "saved"), "--no-local", "--peers", "1", ...limit],
  ];
  const startSweep = () => startProgram(rig, sweepWords, sweepsGpu.env);
  let sweep = startSweep();
  const links = [await startTab(), (await sweep.event("link")).joinUrl];

  const lendTab = (link) =>
    rig.volunteer(link, { memoryLimitBytes: MEMORY_LIMIT }, { init: [watchMemory, faults.losableDevices] });
  const lendProgram = (link, env) => startProgram(rig, ["volunteer", link, "--max-devices", "1", ...limit], env);
  const tabs = await Promise.all(links.map(lendTab));
  const programs = links.map((link, index) => lendProgram(link, lentGpus[index].env));
  const measures = {
    "coordinator, native": () => residentBytes(sweep),
    "its volunteer, tab": () => tabBytes(tabs[1]),
    "its volunteer, native": () => residentBytes(programs[1]),
    "coordinator, tab": () => tabBytes(tab),
    "its volunteer, tab ": () => tabBytes(tabs[0]),
    "its volunteer, native ": () => residentBytes(programs[0]),
    "a tab on its own": () => tabBytes(alone),
  };
  const samples = Object.keys(measures).map(() => [[], [], []]);

  const began = performance.now();
  let endVisit = () => {};
  for (let turn = 1, third = 0; third < 3; turn++, third = Math.floor((performance.now() - began) / THIRD_MS)) {
    await endVisit();
    const visitor = turn % 4 < 2 ? await lendTab(links[turn % 2]) : lendProgram(links[turn % 2]);
    endVisit = () => (visitor.child ? visitor.child.kill("SIGKILL") : visitor.context().close());
    counts.replacements++;
    if (turn % 5 === 0) {
      for (const page of [tabs[turn % 2], alone]) await page.evaluate(() => loseDevices());
      counts.resets += 2;
      // A reset comes with its device's next submit, so one that is still waiting is not counted again.
      for (const gpu of [lentGpus[turn % 2], sweepsGpu].filter((gpu) => gpu.wasReset())) {
        gpu.reset();
        counts.nativeResets++;
      }
    }
    if (third === 0 && turn % 6 === 0) {
      sweep.child.kill("SIGKILL");
      await Promise.all([sweep.exited, tab.reload().then(() => loadApi(tab))]);
      await startTab();
      sweep = startSweep();
      counts.restarts++;
    }
    await sleep(TURN_MS);
    // A fast machine finishes the largest sweep that a file may hold.
    if (sweep.child.exitCode === 0) {
      runs.push(...checkSweep());
      rmSync(path.join(folder, "out"), { recursive: true });
      mkdirSync(path.join(folder, "out"));
      sweep = startSweep();
      await sweep.event("link");
    }
    assert.equal(sweep.child.exitCode, null, JSON.stringify(sweep.events.at(-1)));
    for (const [index, measure] of Object.values(measures).entries()) samples[index][third].push(await measure());
  }
  sweep.child.kill("SIGKILL");
  await sweep.exited;

  runs.push(...checkSweep());
  counts.nativeResets -= [sweepsGpu, ...lentGpus].filter((gpu) => !gpu.wasReset()).length;
  const [jobs, chained] = [[...tabJobs], [...chains]];
  const faulty = [...jobs, ...chained, ...runs].filter((wrong) => wrong !== 0);
  console.log(
    `${jobs.length} jobs from the tab, ${runs.length} from the program and ${chained.length} chains; ${faulty.length} wrong or failed.`,
  );
  console.log(
    `${counts.replacements} visitors, ${counts.resets} GPU resets in tabs and ${counts.nativeResets} in programs, ${counts.restarts} restarts of each coordinator.`,
  );
  const row = table("Median memory, in MB", ["peer", "first third", "second", "last"]);
  const growing = Object.keys(measures).filter((name, index) => {
    const medians = samples[index].map(median);
    row(name.trim(), ...medians.map((bytes) => figure(bytes / 1e6)));
    return medians[2] > 1.1 * medians[1] + SLACK_BYTES;
  });
  assert.deepEqual({ faulty, growing }, { faulty: [], growing: [] });
  assert.ok(jobs.length > 0 && chained.length > 0 && runs.length > 0);
} finally {
  await rig.close();
}
