// Outputs that are kept on the coordinator's own GPU: what moves, and what a lost device costs.

import assert from "node:assert/strict";
import { faults, rigTest, until } from "../support/index.mjs";

const WORDS = 1 << 16;

/** Adds up in `uploaded` the bytes of large writes to the GPU, and counts in `readbacks` the large reads from it. */
const countTraffic = `{
  const [write, map] = [GPUQueue.prototype.writeBuffer, GPUBuffer.prototype.mapAsync];
  Object.assign(globalThis, { uploaded: 0, readbacks: 0 });
  GPUBuffer.prototype.mapAsync = function (...args) {
    if (this.size >= ${4 * WORDS}) readbacks++;
    return map.apply(this, args);
  };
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

/** Runs `steps` of them, releasing each array once it is bound, and calling the global `between(n)` after each. */
async function runChain(steps) {
  let [kept, expected] = [first, first];
  for (let count = 0; count < steps; count++) {
    const job = step(kept);
    kept.release?.();
    [kept, expected] = [(await job.result).outputs.next, stepped(expected)];
    globalThis.between?.(count);
  }
  return areEqual(await kept.read(), expected);
}

/** Ends the page's GPU for good. */
function loseGpu() {
  GPU.prototype.requestAdapter = async () => null;
  loseDevices();
}

rigTest("a chain of jobs on kept arrays uploads only its first, and reads few back", async (rig) => {
  const page = await rig.coordinator({}, { init: [countTraffic] });
  await page.evaluate(defineSteps, WORDS);
  assert.ok(await page.evaluate(runChain, 150));
  assert.equal(await page.evaluate(() => uploaded), 4 * WORDS);
  // Two end recipes that have grown long, one is the result, and the rest are for jobs that a busy machine held up.
  const readbacks = await page.evaluate(() => globalThis.readbacks);
  assert.ok(readbacks >= 3 && readbacks < 50, `${readbacks}`);
});

rigTest("a long chain is run again after a loss at any point", async (rig) => {
  const page = await rig.coordinator({}, { init: [faults.losableDevices] });
  await page.evaluate(defineSteps, WORDS);
  await page.evaluate(() => {
    globalThis.between = (count) => [0, 60, 69].includes(count) && loseDevices();
  });
  assert.ok(await page.evaluate(runChain, 70));
});

rigTest("volunteers make arrays again when the GPU is gone for good, and a wrong one changes nothing", async (rig) => {
  const page = await rig.coordinator({}, { init: [faults.losableDevices] });
  await page.evaluate(defineSteps, WORDS);
  const volunteers = [];
  for (const init of [faults.editShaders("77u", "78u"), [], []]) {
    volunteers.push(await rig.volunteer(page.joinUrl, {}, { init }));
  }
  await Promise.all(volunteers.map((tab) => tab.evaluate(() => volunteer.pause())));
  await until(() => page.evaluate(() => swarm.peers.filter(({ status }) => status === "paused").length === 3));
  await page.evaluate(async () => {
    const before = step(first, { verify: "none" }).kept("next");
    globalThis.kept = (await step(before, { verify: "none" }).result).outputs.next;
    before.release();
  });
  await page.evaluate(loseGpu);
  await Promise.all(volunteers.map((tab) => tab.evaluate(() => volunteer.resume())));
  assert.ok(await page.evaluate(async () => areEqual(await kept.read(), stepped(stepped(first)))));
});

rigTest("an array that is not soon released is copied, so it outlives every device", async (rig) => {
  const page = await rig.coordinator({}, { init: [countTraffic, faults.losableDevices] });
  await page.evaluate(defineSteps, WORDS);
  await page.evaluate(async () => {
    const unmap = GPUBuffer.prototype.unmap;
    const isCopied = new Promise((resolve) => {
      GPUBuffer.prototype.unmap = function () {
        if (readbacks > 0) resolve();
        unmap.call(this);
      };
    });
    globalThis.kept = (await step(first).result).outputs.next;
    await isCopied;
    // The device answers in order, so it has then vouched for that copy.
    await step(first).result;
  });
  await page.evaluate(loseGpu);
  assert.ok(await page.evaluate(async () => areEqual(await kept.read(), stepped(first))));
});

rigTest("a kept array can be read once its swarm has closed", async (rig) => {
  const page = await rig.coordinator();
  await page.evaluate(defineSteps, WORDS);
  const areRight = await page.evaluate(async () => {
    const [early, late] = await Promise.all([step(first).result, step(first).result]);
    const [reading] = [early.outputs.next.read(), await swarm.close()];
    return [await reading, await late.outputs.next.read()].map((found) => areEqual(found, stepped(first)));
  });
  assert.deepEqual(areRight, [true, true]);
});

rigTest("the report counts the NaNs and infinities of an array that is not read back", async (rig) => {
  const page = await rig.coordinator();
  const counts = await page.evaluate(async (words) => {
    const wgsl = `@group(0) @binding(0) var<storage> bits: array<u32>;
      @group(0) @binding(1) var<storage, read_write> whole: array<u32>;
      @group(0) @binding(2) var<storage, read_write> floats: array<f32>;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
        whole[id.x] = bits[id.x % 5];
        floats[id.x] = bitcast<f32>(bits[id.x % 5]);
      }`;
    const bits = Uint32Array.of(0x7fc00000, 0xff800000, 0x7f7fffff, 0xffc00000, 0);
    const counts = [];
    // The shorter outputs get the longer ones' buffers, with those words still after their ends.
    for (const [items, keep] of [
      [words + 8, false],
      [words + 5, true],
      [words + 5, false],
    ]) {
      const bindings = { bits, whole: tabswarm.output(items, { keep }), floats: tabswarm.output(items, { keep }) };
      const { report, outputs } = await swarm.run({ wgsl, items, bindings }).result;
      counts.push([report.nonFinite, outputs.floats.length]);
    }
    return counts.slice(1);
  }, WORDS);
  assert.deepEqual(counts, Array(2).fill([{ floats: { nan: 26_217, infinite: 13_108 } }, WORDS + 5]));
});

rigTest("an array that stayed on the GPU serves every kind of binding", async (rig) => {
  const page = await rig.coordinator();
  await page.evaluate(defineSteps, WORDS);
  const wrong = await page.evaluate(async (words) => {
    const { output, split, texture } = tabswarm;
    const expected = stepped(first);
    const kernel = (input, body) => `@group(0) @binding(0) ${input};
      @group(0) @binding(1) var<storage, read_write> y: array<u32>;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { let i = id.x; ${body} }`;
    const [buffer, y] = ["var<storage> x: array<u32>", () => output(words)];
    const copy = kernel(buffer, "y[i] = x[i];");
    const run = async (wgsl, bindings, more) =>
      (await swarm.run({ wgsl, items: words, bindings, ...more }).result).outputs.y;
    const uses = {
      split: (x) => run(copy, { x: split(x), y: y() }),
      "split in pieces": (x) => run(copy, { x: split(x), y: y() }, { maxPieceWorkgroups: 300 }),
      "whole in pieces": (x) => run(copy, { x, y: y() }, { maxPieceWorkgroups: 300 }),
      "one piece": (x) => run(copy, { x, y: y() }, { strategy: "single" }),
      checkpointed: (x) => run(copy, { x, y: y() }, { checkpoint: "copy" }),
      "first contents": (x) => run(kernel(buffer, "y[i] += x[i % 2];"), { x: new Uint32Array(2), y: output(x) }),
      texture: (x) =>
        run(kernel("var x: texture_2d<u32>", "y[i] = textureLoad(x, vec2(i % 256, i / 256), 0).x;"), {
          x: texture({ data: x, width: 256, height: 256, format: "r32uint" }),
          y: y(),
        }),
      // Only the array's bytes show that each item has two elements of `pairs`.
      stride: (x) =>
        run(
          kernel(
            `${buffer}; @group(0) @binding(2) var<storage> pairs: array<u32>`,
            `y[i] = x[i] + pairs[i * (x[1] - ${expected[1] - 2}u) + 1];`,
          ),
          {
            x,
            pairs: split(new Uint32Array(2 * words)),
            y: y(),
          },
        ),
      program: async (x) =>
        (await swarm.map({ wgsl: copy, instances: 1, bindings: { x, y: y() }, steps: [{ items: words }] }).result)
          .outputs.y,
      collective: async (x) => (await swarm.gather([x])).read(),
    };
    const wrong = [];
    for (const [name, use] of Object.entries(uses)) {
      const found = await use(step(first).kept("next")).catch(String);
      if (!areEqual(found, expected)) wrong.push(`${name}: ${found.slice(0, 200)}`);
    }
    return wrong;
  }, WORDS);
  assert.deepEqual(wrong, []);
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
  const page = await rig.coordinator({}, { init: [countTraffic] });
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
