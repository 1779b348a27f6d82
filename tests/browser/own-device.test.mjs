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
