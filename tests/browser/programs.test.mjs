// `swarm.map`: what crosses the links, what a leaver or a fault costs, and what is refused.

import assert from "node:assert/strict";
import { faults, loadApi, rigTest, until } from "../support/index.mjs";
import { byName, stickableGpu, swarmOf } from "../support/jobs.mjs";
import { lavapipeDriver, unlikeSwarm } from "../support/native.mjs";

/** Defines `stencil(instances, steps, options)`, a program on rings of words, and `wrongIn(out, steps)`. */
function defineStencil(len) {
  const first = (instance) =>
    Uint32Array.from({ length: len }, (_, i) => Math.imul(i + 1 + len * instance, 2654435761));
  globalThis.stencil = (instances, steps, options) => ({
    wgsl: `
      @group(0) @binding(0) var<storage> now: array<u32>;
      @group(0) @binding(1) var<storage, read_write> next: array<u32>;
      @compute @workgroup_size(64)
      fn main(@builtin(global_invocation_id) id: vec3u) {
        let len = arrayLength(&now);
        next[id.x] = now[(id.x + len - 1u) % len] + 40503u * now[id.x] + now[(id.x + 1u) % len];
      }`,
    bindings: { a: tabswarm.output(tabswarm.each(first, { instances })), b: tabswarm.scratch(len) },
    steps: [
      {
        repeat: steps / 2,
        steps: [
          { items: len, bind: { now: "a", next: "b" } },
          { items: len, bind: { now: "b", next: "a" } },
        ],
      },
    ],
    ...options,
  });
  globalThis.wrongIn = (out, steps, from = 0) => {
    const expected = Array.from({ length: out.length / len }, (_, instance) => {
      let now = first(from + instance);
      for (let step = 0; step < steps; step++) {
        now = now.map((word, i, all) => all[(i + len - 1) % len] + Math.imul(40503, word) + all[(i + 1) % len]);
      }
      return now;
    });
    return out.filter((word, index) => word !== expected[Math.floor(index / len)][index % len]).length;
  };
}

async function stencilSwarm(rig, len, inits, options) {
  const tabs = await swarmOf(rig, inits, options);
  await tabs.coordinator.evaluate(defineStencil, len);
  return tabs;
}

rigTest("200 steps of a stencil move state only at the ends of legs, and share their submits", async (rig) => {
  const counting = `{
    const submit = GPUQueue.prototype.submit;
    GPUQueue.prototype.submit = function (commands) { globalThis.submits++; submit.call(this, commands); };
  }`;
  const stateBytes = 64 << 10;
  const { coordinator, a } = await stencilSwarm(rig, stateBytes / 4, { a: [counting] });
  const moved = async (options) => {
    const before = await a.evaluate(() => Object.assign(globalThis, { submits: 0 }).volunteer.stats());
    const wrong = await coordinator.evaluate(async (options) => {
      return wrongIn((await swarm.map(stencil(1, 200, { verify: "none", ...options })).result).outputs.a, 200);
    }, options);
    assert.equal(wrong, 0);
    const [after, submits] = await a.evaluate(() => [volunteer.stats(), submits]);
    return {
      submits,
      states: ["bytesReceived", "bytesSent"].map((way) => Math.round((after[way] - before[way]) / stateBytes)),
    };
  };
  const whole = await moved({});
  assert.deepEqual(whole.states, [1, 1]);
  assert.ok(whole.submits < 100, `${whole.submits} submits`);
  // Each of the three inner ends has both arrays.
  const [received, sent] = (await moved({ legSteps: 50 })).states;
  assert.ok(received <= 7 && sent === 7, `${received} in and ${sent} out`);
});

rigTest("instances arrive one by one, with progress by steps, and a faulty GPU changes none", async (rig) => {
  const inits = { good: [], other: [], faulty: [faults.editShaders("40503u", "40502u")] };
  const { coordinator } = await stencilSwarm(rig, 256, inits);
  const { wrong, arrived, early, report } = await coordinator.evaluate(async () => {
    const [arrived, early] = [[], []];
    const onInstance = (index, { a }) => arrived.push([index, wrongIn(a, 40, index)]);
    const options = { legSteps: 10, maxPieceWorkgroups: 2, strategy: "round-robin", onInstance };
    const job = swarm.map(stencil(12, 40, options));
    job.addEventListener("progress", () => job.progress.doneItems === 0 && early.push(job.progress.fraction));
    const { outputs, report } = await job.result;
    return { wrong: wrongIn(outputs.a, 40), arrived: arrived.sort(([a], [b]) => a - b), early, report };
  });
  assert.deepEqual([wrong, arrived], [0, Array.from({ length: 12 }, (_, index) => [index, 0])]);
  assert.ok(early.some((fraction) => fraction > 0));
  const statuses = ["good", "other", "faulty"].map((name) => byName(report)[name].status);
  assert.deepEqual([report.verification.verdict, ...statuses], ["exact", "ok", "ok", "rejected"]);
  assert.match(report.verification.disagreements[0].message, /instance \d+.*steps? \d+ to \d+/);
});

rigTest("a reload resumes an instance from the end of its last leg", async (rig) => {
  const options = { local: false, key: "a key for the test of legs" };
  const { coordinator, a } = await stencilSwarm(rig, 64, { a: [stickableGpu] }, options);
  const start = async () => {
    const job = swarm.map(stencil(1, 400, { legSteps: 20, checkpoint: "ring", verify: "none" }));
    return wrongIn((await job.result).outputs.a, 400);
  };
  await a.evaluate(() => {
    Object.defineProperty(globalThis, "isStuck", { get: () => !globalThis.isFree && volunteer.stats().pieces >= 15 });
  });
  coordinator.evaluate(start).catch(() => {});
  await until(() => coordinator.evaluate(async () => (await tabswarm.checkpoints.list())[0]?.fraction >= 0.75));

  await coordinator.reload();
  await a.evaluate(() => void Object.assign(globalThis, { isFree: true }));
  await loadApi(coordinator);
  await coordinator.evaluate(defineStencil, 64);
  await coordinator.evaluate(async (options) => {
    globalThis.swarm = await tabswarm.createSwarm(options);
  }, options);
  assert.equal(await coordinator.evaluate(start), 0);
  const legs = await a.evaluate(() => volunteer.stats().pieces);
  assert.ok(legs <= 20 + 1, `${legs} legs`);
});

rigTest("a program has `check`, kept and merged outputs, `stop`, and an end to an endless `until`", async (rig) => {
  const { coordinator } = await stencilSwarm(rig, 64, { a: [], b: [] });
  const found = await coordinator.evaluate(async () => {
    const { each, output, scratch } = tabswarm;
    const wgsl = `
      @group(0) @binding(0) var<storage> given: array<f32>;
      @group(0) @binding(1) var<storage, read_write> halves: array<f32>;
      @group(0) @binding(2) var<storage, read_write> total: f32;
      @group(0) @binding(3) var<storage, read_write> most: u32;
      @group(0) @binding(4) var<storage, read_write> never: u32;
      @compute @workgroup_size(1) fn halve() { for (var i = 0; i < 2; i++) { halves[i] = given[i] / 2; } }
      @compute @workgroup_size(1) fn add() { total += given[0] + given[1]; most += instance_index(); never = 0u; }`;
    const given = each(Float32Array.of(2, 4, 6, 8, 10, 12), { perInstance: 2 });
    const halving = swarm.map({
      wgsl,
      library: true,
      bindings: { given, halves: output(2, { keep: true }) },
      steps: [{ entry: "halve", items: 1 }],
    });
    const adding = swarm.map({
      wgsl,
      library: true,
      bindings: {
        given: each(halving.kept("halves"), { perInstance: 2 }),
        total: output(1, { merge: "sum" }),
        most: output(1, { merge: "max" }),
        never: scratch(),
      },
      steps: [{ repeat: 1000, until: "never", steps: [{ entry: "add", items: 1 }] }],
      maxPieceWorkgroups: 1,
    });
    const { total, most } = (await adding.result).outputs;

    const checked = [];
    const check = ({ items: [start], outputs }) => checked.push(wrongIn(outputs.a, 8, start)) > 0;
    await swarm.map(stencil(4, 8, { legSteps: 3, verify: { check } })).result;
    const refused = await outcome(swarm.map(stencil(4, 8, { verify: { check: () => false } })).result);

    const held = gate(3);
    const job = swarm.map(stencil(40, 8, { maxPieceWorkgroups: 1, verify: { check: held.check } }));
    await held.reached;
    while (job.progress.doneItems === 0) await new Promise((resolve) => setTimeout(resolve, 10));
    job.stop();
    const { outputs, report } = await job.result;
    const stopped = report.stopped.workgroups.map(([from, to]) =>
      wrongIn(outputs.a.slice(64 * from, 64 * to), 8, from),
    );
    return [[...total, ...most], [...new Set(checked)], refused.code, [...new Set(stopped)]];
  });
  assert.deepEqual(found, [[21_000, 2000], [0], "check-failed", [0]]);
});

rigTest("a wrong program is refused by step and binding, and nothing is sent", async (rig, t) => {
  const { coordinator, a } = await stencilSwarm(rig, 64, { a: [] });
  const ab = { items: 64, bind: { now: "a", next: "b" } };
  const back = { items: 64, bind: { now: "b", next: "a" } };
  const cases = [
    [
      [back, { repeat: 2, steps: [{ ...ab, bind: { now: "a", next: "c" } }] }],
      /steps\[1\]\.steps\[0\].*`c` has no binding/,
    ],
    [[back, { ...ab, bind: { now: "a", nxet: "b" } }], /steps\[1\].*`nxet` is not in the shader/],
    [[back, { ...ab, bind: { now: "a", next: "a" } }], /steps\[1\].*`a` is bound to both/],
    [[back, { ...ab, entry: "absent" }], /steps\[1\].*absent/],
    [[back, { ...ab, wgsl: "@compute fn main( {" }], /steps\[1\].*line 1/],
    [[back, { ...ab, itmes: 3 }], /steps\[1\].*itmes/],
    [[back, { bind: ab.bind }], /steps\[1\].*needs one of/],
    [[back, { ...ab, clear: "a" }], /steps\[1\].*does not go with/],
    [[back, { copy: "a" }], /steps\[1\].*`into`/],
    [[back, { copy: "a", into: "a" }], /steps\[1\].*`a` is copied into itself/],
    [[back, { matmul: ["a", "a"], shape: [9, 9, 9], into: "b" }], /steps\[1\].*`a` has 64 values/],
    [[back, { repeat: 9, until: "a", steps: [ab] }], /steps\[1\].*`a` is to end the loop/],
    [[back, { repeat: 9, counter: "b", steps: [ab] }], /steps\[1\].*`b` is a counter/],
    [[back, { repeat: -1, steps: [ab] }], /steps\[1\].*whole number/],
    [[ab], /`a` is an output, but no step writes it/],
    [[{ clear: "a" }], /`b` is used by no step/],
    [[], /`steps` is empty/],
  ];
  const received = () => a.evaluate(() => volunteer.stats().pieces);
  const before = await received();
  for (const [steps, error] of cases) {
    const { message } = await coordinator.evaluate(
      (steps) => outcome(swarm.map(stencil(2, 2, { steps })).result),
      steps,
    );
    await t.test(String(error), () => assert.match(message, error));
  }
  assert.deepEqual([before, await received()], [0, 0]);
});

rigTest(
  "a step that races or writes past its array is named, and nobody is blamed",
  { needs: [lavapipeDriver] },
  async (rig) => {
    const { coordinator, peers } = await unlikeSwarm(rig);
    const run = (body) =>
      coordinator.evaluate(
        ([body, peer]) => {
          const wgsl = `
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { ${body} }`;
          const steps = [{ clear: "out" }, { items: 64 }];
          const job = swarm.map({ wgsl, instances: 8, bindings: { out: tabswarm.output(8) }, steps, peers: [peer] });
          return job.result.then(({ report }) => report.verification.disagreements[0]?.message, String);
        },
        [body, peers.find(({ name }) => name === "lavapipe").id],
      );
    assert.match(await run("if id.x < 9u { out[id.x] = 1u; }"), /steps\[1\].*`out/);
    const racy = await run("out[id.x % 8u] = out[(id.x + 1u) % 8u] * 3u + id.x;");
    assert.match(racy, /steps\[1\].*order/);
    assert.deepEqual(
      await coordinator.evaluate(() => swarm.peers.map(({ status }) => status === "rejected")),
      peers.map(() => false),
    );
  },
);

rigTest("a step may have twelve uniform buffers, on every kind of peer", { needs: [lavapipeDriver] }, async (rig) => {
  const { coordinator, peers } = await unlikeSwarm(rig);
  const run = async ({ id }) => {
    const names = Array.from({ length: 12 }, (_, n) => `u${n}`);
    const wgsl = `
      ${names.map((name, n) => `@group(0) @binding(${n}) var<uniform> ${name}: u32;`).join("\n")}
      @group(0) @binding(12) var<storage, read_write> out: array<u32>;
      @compute @workgroup_size(1) fn main() { ${names.map((name) => `if ${name} > 2u { out[0] += ${name}; }`).join(" ")} }`;
    const bindings = { ...Object.fromEntries(names.map((name, n) => [name, n])), out: tabswarm.output(1) };
    const job = swarm.map({ wgsl, instances: 2, bindings, steps: [{ items: 1 }], peers: [id], verify: "none" });
    return [...(await job.result).outputs.out];
  };
  for (const peer of peers) assert.deepEqual(await coordinator.evaluate(run, peer), [63, 63], peer.name);
});

rigTest("`matmul` takes transposes, and keeps its product", async (rig) => {
  const { coordinator } = await swarmOf(rig, { a: [] });
  const products = await coordinator.evaluate(async () => {
    const matrix = (shape, ...values) => ({ shape, data: Float32Array.from(values) });
    const [a, at] = [matrix([2, 3], 1, 2, 3, 4, 5, 6), matrix([3, 2], 1, 4, 2, 5, 3, 6)];
    const [b, bt] = [matrix([3, 1], 1, 10, 100), matrix([1, 3], 1, 10, 100)];
    const kept = swarm.matmul(at, b, { transpose: "a", keep: true }).kept("product");
    const jobs = [
      swarm.matmul(a, bt, { transpose: "b" }),
      swarm.matmul(at, bt, { transpose: ["a", "b"] }),
      swarm.matmul(matrix([2, 2], 1, 0, 0, 1), { shape: [2, 1], data: kept }),
    ];
    return Promise.all(jobs.map(async (job) => [...(await job.result).outputs.product]));
  });
  assert.deepEqual(products, new Array(3).fill([321, 654]));
});
