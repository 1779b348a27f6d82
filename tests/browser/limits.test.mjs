/** A volunteer's limits hold whatever the coordinator asks, and memory does not grow with use. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { rigTest, until } from "../support/index.mjs";
import { jobHelpers } from "../support/jobs.mjs";
import { echo, watchWebRtc } from "../support/links.mjs";
import { memoryOf, watchMemory } from "../support/memory.mjs";
import { lavapipe, lavapipeDriver, startProgram, withDrivers } from "../support/native.mjs";
import { button, shows, startVolunteer } from "../support/pages.mjs";

const MB = 1e6;

/** Defines `noise(bytes)`, an array that shares no chunk with any other, and `spread(bytes)`, which broadcasts one. */
const arrays = `(${() => {
  globalThis.noise = (bytes) => {
    const salt = Math.random() * 2 ** 32;
    return new Uint32Array(bytes / 4).map((_, index) => Math.imul(index ^ salt, 2654435761));
  };
  globalThis.spread = async (bytes, options) => {
    const stored = await swarm.store(noise(bytes));
    try {
      (await swarm.broadcast(stored, options)).release();
    } finally {
      stored.release();
    }
  };
}})()`;

const coordinate = (rig, init = []) => rig.coordinator({ local: false }, { init: [jobHelpers, echo, arrays, ...init] });

const trafficOf = (page) => page.evaluate(() => volunteer.stats().bytesSent + volunteer.stats().bytesReceived);

rigTest("no kind of call takes a volunteer 1 MB past its data limit", async (rig) => {
  const coordinator = await coordinate(rig);
  const calls = {
    "small broadcasts": async () => {
      for (let round = 0; round < 12; round++) await outcome(spread(3e6, { timeoutMs: 2500 }));
    },
    "broadcasts at once": () => Promise.all([1, 2, 3, 4].map(() => outcome(spread(20e6, { timeoutMs: 2500 })))),
    "large inputs": () => Promise.all([1, 2, 3].map(() => outcome(echo(20e6, { isOneWay: true, timeoutMs: 2500 })))),
    "large results": () =>
      outcome(swarm.run(mixJob(8e6, { maxPieceWorkgroups: undefined, verify: "none", timeoutMs: 2500 })).result),
  };
  for (const [name, call] of Object.entries(calls)) {
    const page = await rig.volunteer(coordinator.joinUrl, { name, dataLimitBytes: 10 * MB });
    await coordinator.evaluate(() => swarm.waitForPeers(1));
    while (!(await page.evaluate(() => volunteer.stats().isOverDataLimit))) await coordinator.evaluate(call);
    await coordinator.evaluate(call);
    const bytes = await trafficOf(page);
    assert.ok(bytes > 2 * MB && bytes < 11 * MB, `${name}: ${bytes}`);
    await page.evaluate(() => volunteer.leave());
    await until(() => coordinator.evaluate(() => swarm.peers.length === 0));
  }
});

rigTest("Pause stops a broadcast that is under way", async (rig) => {
  const coordinator = await coordinate(rig);
  const page = await rig.volunteer(coordinator.joinUrl, {}, { init: watchWebRtc });
  await until(() => coordinator.evaluate(() => swarm.peers[0]?.link === "direct"));
  await page.evaluate(() => {
    let bytes = 0;
    globalThis.onFrame = (frame) => {
      bytes += frame.length;
      if (bytes < 2e6) return;
      globalThis.onFrame = undefined;
      volunteer.pause();
    };
  });
  await coordinator.evaluate(() => outcome(spread(80e6)));
  assert.equal(await page.evaluate(() => volunteer.state), "paused");
  await sleep(2000);
  assert.ok((await trafficOf(page)) < 30 * MB, `${await trafficOf(page)}`);
});

rigTest("Stop and Start give a volunteer no new allowance", async (rig) => {
  const coordinator = await coordinate(rig);
  const page = await startVolunteer(rig, coordinator.joinUrl, { settings: { dataLimitMb: 10 } });
  const spendAll = async () => {
    await coordinator.evaluate(() => outcome(spread(30e6)));
    await shows(page, "h1", "Data limit reached");
  };
  await spendAll();
  await button(page, "Stop").click();
  await page.getByRole("button", { name: /^Start/ }).click();
  await spendAll();
  const bytes = await coordinator.evaluate(() => swarm.stats().bytesSent + swarm.stats().bytesReceived);
  assert.ok(bytes < 11 * MB, `${bytes}`);
});

/** Work of each kind that is near or past what 128 MB can hold at once. Counts the wrong values. */
async function strainMemory() {
  let wrong = 0;
  for (const bytes of [30e6, 9e6, 20e6]) {
    wrong += await echo(bytes, { isOneWay: true });
    await spread(bytes);
  }
  for (const count of await Promise.all([12e6, 14e6, 16e6, 10e6].map((bytes) => echo(bytes)))) wrong += count;
  const { outputs } = await swarm.run(mixJob(18e6, { maxPieceWorkgroups: undefined, verify: "none" })).result;
  return wrong + countWrong(outputs.out);
}

rigTest("the memory limit covers the tab and its GPU together", async (rig, t) => {
  const limit = 128 * MB;
  const coordinator = await coordinate(rig);
  const page = await rig.volunteer(coordinator.joinUrl, { memoryLimitBytes: limit }, { init: watchMemory });
  await coordinator.evaluate(() => swarm.waitForPeers(1));
  const idle = await memoryOf(page);
  const wrong = await coordinator.evaluate(strainMemory);
  const { wasm, gpuPeak } = await memoryOf(page);
  t.diagnostic(`${wasm - idle.wasm} bytes of wasm, and ${gpuPeak} of buffers`);
  assert.equal(wrong, 0);
  assert.ok(wasm - idle.wasm + gpuPeak < 1.1 * limit);
  assert.equal((await coordinator.evaluate(() => outcome(echo(100e6, { isOneWay: true })))).code, "no-capable-peer");
});

rigTest(
  "the memory limit covers a program and its software GPU together",
  { needs: [lavapipeDriver] },
  async (rig, t) => {
    const limit = 160 * MB;
    const coordinator = await coordinate(rig);
    const args = ["volunteer", coordinator.joinUrl, "--max-devices", "1", "--memory-limit", `${limit}`];
    const { child } = startProgram(rig, args, withDrivers(lavapipe));
    const bytesOf = (field) => 1024 * readFileSync(`/proc/${child.pid}/status`, "utf8").match(`${field}:\\s*(\\d+)`)[1];
    // The program's own code is paged in as it is first used.
    const peakBytes = () => bytesOf("VmHWM") - bytesOf("RssFile");
    // The driver's compiler is loaded with the first kernels.
    await coordinator.evaluate(() => Promise.all([echo(4096), swarm.run(mixJob(64)).result]).then(() => {}));
    const idleBytes = peakBytes();
    assert.equal(await coordinator.evaluate(strainMemory), 0);
    t.diagnostic(`${peakBytes() - idleBytes} bytes more than ${idleBytes}`);
    assert.ok(peakBytes() - idleBytes < 1.1 * limit);
  },
);

rigTest("a phone lends less memory by default", async (rig) => {
  const coordinator = await coordinate(rig);
  await rig.volunteer(coordinator.joinUrl, {}, { context: { hasTouch: true, isMobile: true } });
  await coordinator.evaluate(() => swarm.waitForPeers(1));
  const run = () =>
    swarm.run({
      wgsl: `@group(0) @binding(0) var<storage> a: array<u32>;
        @group(0) @binding(1) var<storage> b: array<u32>;
        @group(0) @binding(2) var<storage, read_write> out: u32;
        @compute @workgroup_size(1) fn main() { out = a[0] + b[0]; }`,
      items: 1,
      bindings: { a: noise(100e6), b: noise(100e6), out: tabswarm.output(1) },
    }).result;
  assert.match((await coordinator.evaluate(`outcome((${run})())`)).message, /it offers 153600000/);
});

rigTest("GPU time counts a piece that has not ended", async (rig) => {
  const coordinator = await coordinate(rig);
  const page = await rig.volunteer(coordinator.joinUrl);
  await coordinator.evaluate(() => {
    const wgsl = `@group(0) @binding(0) var<storage, read_write> out: array<u32>;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
        var state = id.x;
        for (var round = 0u; round < 50000u; round++) { state = state * state + round; }
        out[id.x] = state;
      }`;
    const bindings = { out: tabswarm.output(4e6, { perItem: 1 }) };
    outcome(swarm.run({ wgsl, items: 4e6, bindings, strategy: "single", verify: "none" }).result);
  });
  await until(() => page.evaluate(() => volunteer.stats().busyMs > 1000));
  assert.equal(await page.evaluate(() => volunteer.stats().pieces), 0);
});

rigTest("jobs on a large input with one word changed leave nothing behind", async (rig) => {
  const page = await rig.coordinator({}, { init: [watchMemory, arrays] });
  const runJobs = (count) =>
    page.evaluate(async (count) => {
      globalThis.table ??= noise(120 * 2 ** 20);
      const wgsl = `@group(0) @binding(0) var<storage> table: array<u32>;
        @group(0) @binding(1) var<uniform> at: u32;
        @group(0) @binding(2) var<storage, read_write> found: u32;
        @compute @workgroup_size(1) fn main() { found = table[at]; }`;
      let wrong = 0;
      for (let job = 0; job < count; job++) {
        const at = Math.floor(Math.random() * table.length);
        table[at]++;
        const { outputs } = await swarm.run({ wgsl, items: 1, bindings: { table, at, found: tabswarm.output(1) } })
          .result;
        wrong += outputs.found[0] !== table[at];
      }
      return wrong;
    }, count);
  assert.equal(await runJobs(4), 0);
  const before = await memoryOf(page);
  assert.equal(await runJobs(10), 0);
  const grownBytes = (await memoryOf(page)).wasm - before.wasm;
  assert.ok(grownBytes < 150 * MB, `${grownBytes}`);
});

rigTest("with the wasm heap nearly full, a job ends with an error, and a small one still runs", async (rig) => {
  const page = await rig.coordinator({}, { init: [watchMemory, jobHelpers, echo] });
  const outcomes = await page.evaluate(async () => {
    await echo(1e6);
    const outcomes = [];
    for (const freeMib of [500, 300, 150, 60]) {
      const pages = 2 ** 16 - 16 * freeMib - wasmMemory.buffer.byteLength / 2 ** 16;
      wasmMemory.grow(Math.max(0, pages));
      outcomes.push(await outcome(echo(120 * 2 ** 20)));
    }
    return [outcomes, await echo(1000)];
  });
  const [ends, wrong] = outcomes;
  assert.ok(
    ends.every(({ code, message }) => code === "ok" || /no room/.test(message)),
    JSON.stringify(ends),
  );
  assert.notEqual(ends.at(-1).code, "ok");
  assert.equal(wrong, 0);
});
