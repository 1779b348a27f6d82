// Large work on the coordinator's own GPU, which goes without hashes until a volunteer is to have some of it.

import assert from "node:assert/strict";
import { rigTest } from "../support/index.mjs";

const WORDS = 1 << 16;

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

rigTest("large outputs with gaps are right however the own device's pieces are cut", async (rig) => {
  const page = await rig.coordinator();
  const wrong = await page.evaluate(async () => {
    const [width, height] = [1000, 400];
    const wgsl = `@group(0) @binding(0) var<storage, read_write> fresh: array<u32>;
      @group(0) @binding(1) var<storage, read_write> updated: array<u32>;
      @group(0) @binding(2) var<storage, read_write> scattered: array<u32>;
      @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
        let at = id.y * ${width} + id.x;
        if at % 3 == 0 { fresh[at] = at; updated[at] += at; scattered[${width * height - 1} - at] = at; }
      }`;
    const first = Uint32Array.from({ length: width * height }, (_, at) => at % 7);
    const mark = (at) => (at % 3 ? 0 : at);
    const expected = {
      fresh: mark,
      updated: (at) => first[at] + mark(at),
      scattered: (at) => mark(first.length - 1 - at),
    };
    const wrong = [];
    // A row has 125 workgroups, so some of these cuts give pieces windows of their own, and some do not.
    for (const maxPieceWorkgroups of [6250, 1250, 1301, 125]) {
      const { output } = tabswarm;
      const own = { perItem: 1 };
      const bindings = {
        fresh: output(first.length, own),
        updated: output(first, own),
        scattered: output(first.length),
      };
      const job = swarm.run({ wgsl, items: [width, height], bindings, maxPieceWorkgroups });
      for (const [name, found] of Object.entries((await job.result).outputs)) {
        if (found.some((value, at) => value !== expected[name](at))) wrong.push([maxPieceWorkgroups, name]);
      }
    }
    return wrong;
  });
  assert.deepEqual(wrong, []);
});
