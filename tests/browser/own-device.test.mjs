// Large work on the coordinator's own GPU, which goes without hashes until a volunteer is to have some of it.

import assert from "node:assert/strict";
import { faults, rigTest } from "../support/index.mjs";

const WORDS = 1 << 16;

/** Adds up in `uploaded` the bytes of large writes to the GPU. */
const countUploads = `{
  const write = GPUQueue.prototype.writeBuffer;
  globalThis.uploaded = 0;
  GPUQueue.prototype.writeBuffer = function (buffer, offset, data, ...rest) {
    const bytes = rest[1] ?? data.byteLength;
    if (bytes > 4096) uploaded += bytes;
    return write.call(this, buffer, offset, data, ...rest);
  };
}`;

/** Defines `step(array)`, a job on a kept array that leaves every fifth word zero, and `stepped(values)`, its result. */
function defineSteps(words) {
  const wgsl = `@group(0) @binding(0) var<storage> now: array<u32>;
    @group(0) @binding(1) var<storage, read_write> next: array<u32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
      if id.x % 5 > 0 { next[id.x] = 3 * now[(id.x + 77) % ${words}] + id.x; }
    }`;
  globalThis.step = (now, options) =>
    swarm.run({ wgsl, items: words, bindings: { now, next: tabswarm.output(words, { keep: true }) }, ...options });
  globalThis.stepped = (now) => now.map((_, at) => (at % 5 ? Math.imul(3, now[(at + 77) % words]) + at : 0));
  globalThis.first = Uint32Array.from({ length: words }, (_, at) => at ^ 0x5a5a);
  globalThis.areEqual = (a, b) => a.length === b.length && a.every((value, at) => value === b[at]);
}

/** Runs `steps` of them, calling the global `between(n)` after each. */
async function runChain(steps) {
  let [kept, expected] = [first, first];
  for (let count = 0; count < steps; count++) {
    [kept, expected] = [(await step(kept).result).outputs.next, stepped(expected)];
    globalThis.between?.(count);
  }
  return areEqual(await kept.read(), expected);
}

rigTest("a chain of jobs on kept arrays uploads only its first", async (rig) => {
  const page = await rig.coordinator({}, { init: [countUploads] });
  await page.evaluate(defineSteps, WORDS);
  assert.ok(await page.evaluate(runChain, 12));
  assert.equal(await page.evaluate(() => uploaded), 4 * WORDS);
});

rigTest("a kept array outlives the device that holds it, and one that drops submits", async (rig) => {
  const page = await rig.coordinator({}, { init: [faults.losableDevices, faults.dropSubmits(7)] });
  await page.evaluate(defineSteps, WORDS);
  await page.evaluate(() => {
    globalThis.between = (count) => {
      if (count === 2) loseDevices();
      globalThis.isDropping = count > 4;
    };
  });
  assert.ok(await page.evaluate(runChain, 20));
  assert.ok((await page.evaluate(() => dropped)) > 0);
});

rigTest("a kept output that has atomics among its words is bound as it was merged", async (rig) => {
  const page = await rig.coordinator();
  const [merged, copied] = await page.evaluate(async (words) => {
    const { output } = tabswarm;
    const tally = `struct Tally { count: atomic<u32>, least: atomic<u32>, marks: array<u32> }
      @group(0) @binding(0) var<storage, read_write> tally: Tally;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
        atomicAdd(&tally.count, 1);
        atomicMin(&tally.least, id.x + 9);
        tally.marks[id.x] = id.x;
      }`;
    const bindings = { tally: output(new Uint32Array(words).fill(4), { keep: true }) };
    const from = swarm.run({ wgsl: tally, items: words - 2, bindings }).kept("tally");
    const wgsl = `@group(0) @binding(0) var<storage> x: array<u32>;
      @group(0) @binding(1) var<storage, read_write> y: array<u32>;
      @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = x[id.x]; }`;
    const { y } = (await swarm.run({ wgsl, items: 4, bindings: { x: from, y: output(4) } }).result).outputs;
    return [[...(await from.read()).subarray(0, 4)], [...y]];
  }, WORDS);
  assert.deepEqual(merged, [WORDS + 2, 4, 0, 1]);
  assert.deepEqual(copied, merged);
});

rigTest("a product that is kept is a factor of the next without an upload", async (rig) => {
  const page = await rig.coordinator({}, { init: [countUploads] });
  const [corner, uploadedBytes] = await page.evaluate(async () => {
    const ones = (rows, columns) => ({ data: new Float32Array(rows * columns).fill(1), shape: [rows, columns] });
    const data = swarm.matmul(ones(256, 2), ones(2, 256), { keep: true }).kept("product");
    const square = { data, shape: [256, 256] };
    return [(await swarm.matmul(square, square).result).outputs.product.at(-1), uploaded];
  });
  assert.deepEqual([corner, uploadedBytes], [1024, 0]);
});

rigTest("an array that was kept in private goes to a volunteer once, and is known to be there", async (rig) => {
  const coordinator = await rig.coordinator();
  await coordinator.evaluate(defineSteps, WORDS);
  await coordinator.evaluate(async () => {
    globalThis.kept = (await step(first).result).outputs.next;
  });
  await rig.volunteer(coordinator.joinUrl);
  const { isRight, sent, holders } = await coordinator.evaluate(async () => {
    await swarm.waitForPeers(1);
    const [peers, sent] = [swarm.peers.filter(({ isLocal }) => !isLocal).map(({ id }) => id), []];
    let isRight = true;
    while (sent.length < 2) {
      const before = swarm.stats().bytesSent;
      const { next } = (await step(kept, { peers }).result).outputs;
      isRight &&= areEqual(await next.read(), stepped(stepped(first)));
      sent.push(swarm.stats().bytesSent - before);
    }
    return { isRight, sent, holders: kept.peers.length };
  });
  assert.deepEqual([isRight, holders], [true, 1]);
  assert.ok(sent[0] > 4 * WORDS && sent[1] < WORDS, `${sent}`);
});

rigTest("volunteers that come after a job has started alone take part in it", async (rig) => {
  const coordinator = await rig.coordinator();
  await coordinator.evaluate(async (words) => {
    const wgsl = `@group(0) @binding(0) var<storage> table: array<u32>;
      @group(0) @binding(1) var<storage, read_write> seen: array<u32>;
      @group(0) @binding(2) var<storage, read_write> count: atomic<u32>;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
        var at = id.x % ${words};
        for (var trip = 0; trip < 500; trip++) { at = table[at]; }
        if id.x % 64 == 0 { atomicAdd(&count, 1u); }
        if at != (id.x + 500) % ${words} { seen[id.x % ${words}] = 1; }
      }`;
    const table = Uint32Array.from({ length: words }, (_, at) => (at + 1) % words);
    const bindings = { table, seen: tabswarm.output(words), count: tabswarm.output(1, { merge: "sum" }) };
    globalThis.job = swarm.run({ wgsl, items: 2 ** 31, bindings });
    await new Promise((resolve) => job.addEventListener("piece", resolve));
    globalThis.helped = new Promise((resolve) =>
      job.addEventListener("piece", ({ peer, kind, outcome }) => {
        if (peer !== swarm.id && kind === "work" && outcome === "accepted") resolve();
      }),
    );
  }, WORDS);
  await Promise.all([rig.volunteer(coordinator.joinUrl), rig.volunteer(coordinator.joinUrl)]);
  const { faulty, count, report } = await coordinator.evaluate(async () => {
    await helped;
    job.stop();
    const { outputs, report } = await job.result;
    return { faulty: outputs.seen.filter(Boolean).length, count: Number(outputs.count[0]), report };
  });
  assert.deepEqual([faulty, 64 * count, report.verification.disagreements], [0, report.items, []]);
  assert.ok(report.peers.every(({ status }) => status === "ok"));
});
