// One faulty GPU changes no result, and no honest one is blamed.

import assert from "node:assert/strict";
import { faults, rigTest } from "../support/index.mjs";
import { byName, jobHelpers, swarmOf } from "../support/jobs.mjs";

const ITEMS = 64 * 64;

/** Runs `out[i] = start + step * i` in pieces of 256 items, and counts the values that are off by more than rounding. */
async function runFloats({ line: [start, step], items, options }) {
  const wgsl = `
    @group(0) @binding(0) var<storage, read_write> out: array<f32>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) { out[id.x] = ${start} + ${step} * f32(id.x); }`;
  const bindings = { out: tabswarm.output(items, { perItem: 1 }) };
  const { outputs, report } = await swarm.run({ wgsl, items, bindings, maxPieceWorkgroups: 4, ...options }).result;
  const isRight = (value, i) => Math.abs(value / (start + step * i) - 1) < 1e-5;
  return { wrong: outputs.out.filter((value, i) => !isRight(value, i)).length, report };
}

rigTest("a volunteer that is wrong on one piece in twenty changes no result", async (rig) => {
  const rarelyWrong = faults.editResults((range) => {
    globalThis.pieces = (globalThis.pieces ?? 0) + 1;
    if (range.byteLength >= 256 && pieces % 20 === 0) new Uint32Array(range)[7] ^= 0x10000;
  });
  const { coordinator, flaky } = await swarmOf(rig, { flaky: rarelyWrong, a: [], b: [] });
  const reports = [];
  for (let job = 0; job < 10; job++) {
    const { wrong, report } = await coordinator.evaluate(async (items) => {
      const { outputs, report } = await swarm.run(mixJob(items, { maxPieceWorkgroups: 1 })).result;
      return { wrong: countWrong(outputs.out), report };
    }, ITEMS);
    assert.deepEqual([wrong, report.verification.verdict], [0, "exact"]);
    reports.push(report.verification);
  }
  assert.deepEqual([...new Set(reports.flatMap(({ rejectedPeers }) => rejectedPeers))], [flaky.peerId]);

  const [{ peers, adapters, difference, resolution, message }] = reports.flatMap(({ disagreements }) => disagreements);
  assert.deepEqual(
    [peers[1], resolution, difference.output, difference.index % 64],
    [flaky.peerId, "rejected", "out", 7],
  );
  assert.equal(difference.values[0] ^ difference.values[1], 0x10000);
  for (const part of [...adapters, ...difference.values, `out[${difference.index}]`]) assert.ok(message.includes(part));
  assert.match(reports.at(-1).summary, /^A second device confirmed each of the volunteers' \d+ pieces bit for bit/);
});

// Each touches only a readback of one to two KiB, as that of a piece is.
const FLOAT_FAULTS = {
  "one 1e30 in every piece": {
    line: [1.5, 1e-4],
    fault: (range) => range.byteLength >> 10 === 1 && new Float32Array(range).fill(1e30, 9, 10),
  },
  "zeros for values near 4e-5": {
    line: [4e-5, 1e-9],
    fault: (range) => range.byteLength >> 10 === 1 && new Float32Array(range).fill(0, 0, 256),
  },
  "a NaN": {
    line: [2, 0.3],
    fault: (range) => range.byteLength >> 10 === 1 && new Float32Array(range).fill(Number.NaN, 9, 10),
  },
};

for (const [name, { line, fault }] of Object.entries(FLOAT_FAULTS)) {
  rigTest(`${name} cannot pass for rounding`, async (rig) => {
    const { coordinator, faulty } = await swarmOf(rig, { faulty: faults.editResults(fault), a: [], b: [] });
    for (const verify of [undefined, "replicate"]) {
      const { wrong, report } = await coordinator.evaluate(runFloats, { line, items: ITEMS, options: { verify } });
      assert.deepEqual([wrong, report.verification.rejectedPeers], [0, [faulty.peerId]]);
      await coordinator.evaluate((id) => swarm.pardon(id).then(() => swarm.waitForPeers(3)), faulty.peerId);
    }
  });
}

rigTest("a GPU too broken for portable arithmetic is overruled, even under spot checks", async (rig) => {
  const broken = faults.editResults((range) => {
    globalThis.pieces = (globalThis.pieces ?? 0) + (range.byteLength >= 1024);
    if (range.byteLength >= 1024 && pieces > 3) new Float32Array(range)[9] = 1e30;
  });
  const { coordinator } = await swarmOf(rig, { broken, a: [], b: [] });
  const options = { verify: { mode: "audit", rate: 0.5 }, strategy: "round-robin" };
  const { wrong, report } = await coordinator.evaluate(runFloats, { line: [1, 1], items: 16 * ITEMS, options });
  assert.deepEqual([wrong, byName(report).broken.status], [0, "refused"]);
  assert.match(report.verification.disagreements[0].message, /is \d+\.0 on .+ and 1e30 on .+portable arithmetic/);
});

rigTest("floats that differ by a rounding agree, and a user's own tolerance keeps its meaning", async (rig) => {
  const roundsUp = faults.editResults((range) => {
    const words = new Uint32Array(range, 0, range.byteLength >> 10 === 1 ? 256 : 0);
    words.set(words.map((word) => word + (globalThis.steps ?? 2)));
  });
  const { coordinator, rounds } = await swarmOf(rig, { rounds: roundsUp, other: [] });
  const run = (options) => coordinator.evaluate(runFloats, { line: [1, 1], items: ITEMS, options });
  const assertAgreed = ({ report: { verification } }) =>
    assert.deepEqual([verification.verdict, verification.disagreements], ["tolerance", []]);
  assertAgreed(await run());
  await rounds.evaluate(() => (globalThis.steps = 4000));
  assertAgreed(await run({ verify: { tolerance: { rel: 1e-3 } } }));
  const { wrong, report } = await run({ verify: { tolerance: { rel: 1e-5 } } });
  assert.deepEqual([wrong, byName(report).rounds.status], [0, "rejected"]);
});

rigTest("a GPU that drops submits gives no older piece's bytes, be it the coordinator's own", async (rig) => {
  const coordinator = await rig.coordinator({}, { init: [jobHelpers, faults.dropSubmits(11)] });
  const volunteer = await rig.volunteer(coordinator.joinUrl, {}, { init: faults.dropSubmits(11) });
  await coordinator.evaluate(() => swarm.waitForPeers(1));
  const run = (options) =>
    coordinator.evaluate(
      async ([items, options]) => {
        const { outputs, report } = await swarm.run(mixJob(items, { maxPieceWorkgroups: 1, ...options })).result;
        return [countWrong(outputs.out), report.verification.rejectedPeers];
      },
      [ITEMS, options],
    );
  const own = await coordinator.evaluate(() => swarm.id);
  for (const [page, options] of [
    [coordinator, { peers: [own] }],
    [volunteer, { peers: [volunteer.peerId], verify: "none" }],
  ]) {
    await page.evaluate(() => (globalThis.isDropping = true));
    assert.deepEqual(await run(options), [0, []]);
    assert.ok((await page.evaluate(() => dropped)) > 3);
  }
});

rigTest("two peers that disagree with nobody to decide end the job with what each said", async (rig) => {
  const coordinator = await rig.coordinator({}, { init: [jobHelpers, faults.noWebGpu] });
  await rig.volunteer(coordinator.joinUrl);
  await rig.volunteer(coordinator.joinUrl, {}, { init: faults.editShaders("2654435761u", "0u") });
  await coordinator.evaluate(() => swarm.waitForPeers(2));
  const error = await coordinator.evaluate(() => outcome(swarm.run(mixJob(640, { timeoutMs: 60_000 })).result));
  assert.equal(error.code, "not-reproducible");
  assert.match(error.message, /`out\[\d+\]` is \d+ on .+ and \d+ on .+add a trusted device/);
});

rigTest("a lone volunteer is left out, a trusted one costs nothing extra, and spot checks say so", async (rig) => {
  const { coordinator, only } = await swarmOf(rig, { only: [] }, {});
  const run = (options) =>
    coordinator.evaluate(async (options) => (await swarm.run(mixJob(64 * 256, options)).result).report, options);
  const alone = await run();
  assert.deepEqual([byName(alone).only, alone.verification.extraWork], [undefined, 0]);
  assert.match(alone.stayedLocal, /lone volunteer/);
  assert.equal((await run({ verify: "audit", peers: [only.peerId] })).verification.verdict, "sampled");

  const joinUrl = await coordinator.evaluate(async (id) => {
    globalThis.swarm = await tabswarm.createSwarm({ local: false, trusted: [id] });
    return swarm.joinUrl;
  }, only.peerId);
  await only.evaluate(async (joinUrl) => {
    await volunteer.leave();
    await tabswarm.joinSwarm(joinUrl);
  }, joinUrl);
  const { verdict, extraWork } = (await run()).verification;
  assert.deepEqual([verdict, extraWork], ["exact", 0]);
});

rigTest("a report counts each output's NaNs and infinities", async (rig) => {
  const page = await rig.coordinator();
  const nonFinite = await page.evaluate(async () => {
    const wgsl = `
      @group(0) @binding(0) var<storage> top: array<f32>;
      @group(0) @binding(1) var<storage, read_write> out: array<f32>;
      @compute @workgroup_size(1)
      fn main(@builtin(global_invocation_id) id: vec3u) { out[id.x] = top[id.x] / top[0]; }`;
    const bindings = { top: Float32Array.of(0, 1, -1), out: tabswarm.output(4) };
    return (await swarm.run({ wgsl, items: 3, bindings, deterministic: true }).result).report.nonFinite;
  });
  assert.deepEqual(nonFinite, { out: { nan: 1, infinite: 2 } });
});

rigTest("a lone NaN or infinity is found anywhere in a large operand, product or program's output", async (rig) => {
  const page = await rig.coordinator();
  const found = await page.evaluate(async () => {
    const length = 100_003;
    const spoilt = (at, value) => new Float32Array(length).fill(1).fill(value, at, at + 1);
    const product = (data) =>
      swarm.matmul({ data: Float32Array.of(4), shape: [1, 1] }, { data, shape: [1, length] }).result.then(
        ({ report }) => report.nonFinite.product,
        (error) => error.message.split(",")[0],
      );
    const wgsl = `@group(0) @binding(0) var<storage, read_write> state: array<f32>;
      @compute @workgroup_size(1) fn main() { state[1] = 2.0; }`;
    const program = async (first) => {
      const bindings = { state: tabswarm.output(first) };
      return (await swarm.map({ wgsl, instances: 1, bindings, steps: [{ items: 1 }] }).result).report.nonFinite.state;
    };
    const found = [await product(spoilt(0, 1)), await program(spoilt(0, 1))];
    for (const at of [0, 32_768, length - 1]) {
      found.push(await product(spoilt(at, -Infinity)), await product(spoilt(at, 3e38)), await program(spoilt(at, NaN)));
    }
    return found;
  });
  const counts = (nan, infinite) => ({ nan, infinite });
  const each = (at) => [`B[0][${at}] is -inf`, counts(0, 1), counts(1, 0)];
  assert.deepEqual(found, [counts(0, 0), counts(0, 0), ...[0, 32_768, 100_002].flatMap(each)]);
});
