// Floats on unlike adapters: SwiftShader and lavapipe, and with TABSWARM_REAL_GPU=1 a GPU under Chromium and natively.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { bitsOf, errorInUlps, evaluatePortably, expressions, floatsOf, operands, seeded } from "../support/floats.mjs";
import { inRoot, rigTest } from "../support/index.mjs";
import { isRealGpu, lavapipeDriver, unlikeSwarm } from "../support/native.mjs";

const OPTIONS = { needs: [lavapipeDriver] };
const KERNELS = readFileSync(inRoot("tests/kernels/floats.wgsl"), "utf8");
const entries = (kind) => KERNELS.match(new RegExp(`(?<=fn )${kind}_\\w+`, "g"));
/** Compilers are slow on long shaders. */
const EXPRESSIONS_PER_SHADER = 16;

async function runKernel({ wgsl, entry, peers }) {
  const bindings = { out: tabswarm.output(4096, { perItem: 1 }) };
  const job = swarm.run({ wgsl, entry, library: true, items: 4096, bindings, peers, maxPieceWorkgroups: 8 });
  const { outputs, report } = await job.result;
  return { out: [...outputs.out], report };
}

/** Runs each kernel with default checking on each peer alone beside the coordinator's device, each pair, and all. */
async function* runOnEveryMix(rig, kind) {
  const { coordinator, peers } = await unlikeSwarm(rig);
  const pairs = peers.flatMap((first, index) => peers.slice(index + 1).map((second) => [first, second]));
  for (const mix of [...peers.map((peer) => [peer]), ...pairs, ...(peers.length > 2 ? [peers] : [])]) {
    for (const entry of entries(kind)) {
      const label = `${entry} on ${mix.map(({ name }) => name).join(", ")}`;
      const { out, report } = await coordinator.evaluate(runKernel, {
        wgsl: KERNELS,
        entry,
        peers: mix.map(({ id }) => id),
      });
      const { verdict, disagreements } = report.verification;
      const unsound = report.peers.filter(({ status, overruled }) => status !== "ok" || overruled > 0);
      const evidence = `${label}: ${JSON.stringify({ verdict, unsound, disagreements })}`;
      assert.ok(unsound.length === 0 && ["exact", "tolerance"].includes(verdict), evidence);
      yield { entry, label, out, ...report.verification };
    }
  }
}

rigTest("sensitive kernels end with every peer ok on any mix of adapters", OPTIONS, async (rig, t) => {
  const portable = new Set();
  for await (const { entry, out, portableFraction } of runOnEveryMix(rig, "sensitive")) {
    if (portableFraction > 0) portable.add(entry);
    if (entry !== "sensitive_double_well") continue;
    // The mean square under the density exp(x^2 - x^4 / 2) is 0.893, less a little for the time step.
    const meanSquare = out.reduce((sum, x) => sum + x * x, 0) / out.length;
    assert.ok(Math.abs(meanSquare - 0.88) < 0.04, `${meanSquare}`);
  }
  t.diagnostic(`${portable.size} of ${entries("sensitive").length} needed portable arithmetic: ${[...portable]}`);
  assert.ok(portable.size >= 6);
});

rigTest(
  "well-conditioned kernels never pay for portable arithmetic, and tanh does not overflow",
  OPTIONS,
  async (rig) => {
    for await (const { entry, label, out, portableFraction, disagreements } of runOnEveryMix(rig, "steady")) {
      assert.equal(portableFraction, 0, `${label}: ${disagreements[0]?.message}`);
      if (entry === "steady_tanh")
        assert.ok(
          out.every((value, i) => Math.abs(value - Math.tanh(i)) < 1e-5),
          label,
        );
    }
  },
);

rigTest("generated expressions give the same bits on every adapter", OPTIONS, async (rig, t) => {
  const { coordinator, peers } = await unlikeSwarm(rig);
  const random = seeded(1);
  const [all, bits] = [expressions(random, isRealGpu ? 400 : 24), operands(random, 4 * 2048)];
  const faults = [];
  const compare = async (some) => {
    const run = ({ id }) => coordinator.evaluate(evaluatePortably, { expressions: some, operands: bits, peers: [id] });
    const [first, ...others] = await Promise.all(peers.map(run));
    for (const [position, other] of others.entries()) {
      for (const [index, expression] of some.entries()) {
        const item = first[index].findIndex((word, item) => word !== other[index][item]);
        if (item < 0) continue;
        const [x, values] = [bits.slice(4 * item, 4 * item + 4), [first[index][item], other[index][item]]];
        faults.push(
          `${expression} at ${floatsOf(x)} is ${values.map((word) => word.toString(16))} on ${peers[0].name} and ${peers[position + 1].name}`,
        );
      }
    }
  };
  const queue = [...all];
  const lane = async () => {
    while (queue.length > 0) await compare(queue.splice(0, EXPRESSIONS_PER_SHADER));
  };
  await Promise.all(Array.from({ length: Math.ceil(availableParallelism() / 3) }, lane));
  assert.deepEqual(faults, []);
  t.diagnostic(`${all.length} expressions agree on ${peers.map(({ adapter }) => adapter).join("; ")}`);
});

rigTest("through variables, a copied NaN keeps its bits and a computed one has one form", OPTIONS, async (rig) => {
  const { coordinator, peers } = await unlikeSwarm(rig);
  const wgsl = `
    @group(0) @binding(0) var<storage> given: array<f32>;
    @group(0) @binding(1) var<storage, read_write> out: array<f32, 8>;
    fn double(x: ptr<function, f32>) { *x *= 2.0; }
    @compute @workgroup_size(1) fn main() {
      var untouched = given[0];
      var halved = given[0];
      var mixed = vec3(given[0], given[0], given[1]);
      var lent = given[1] + 1.0;
      var grid = mat2x2f(1.0, 2.0, 3.0, 4.0);
      for (var i = 0; i < i32(given[1]); i++) {
        if i > 99 { untouched *= 0.5; }
        halved *= 0.5;
        mixed = vec3(mixed.y + 1.0, mixed.x, mixed.z * 2.0).yxz;
        double(&lent);
        lent += 1.0;
        grid[i % 2][1] += mixed[2];
      }
      let picked = select(vec2(given[0], 0.0), vec2(halved, lent * 1.0), vec2(false, true));
      out = array(untouched, halved, mixed.x, mixed.y, mixed.z, picked.x, picked.y, determinant(grid));
    }`;
  const [marked, plain] = [0xffc12345, 0x7fc00000];
  for (const { id, name } of peers) {
    const found = await coordinator.evaluate(
      async ({ wgsl, given, id }) => {
        const bindings = { given: Uint32Array.from(given).buffer, out: tabswarm.output() };
        const job = swarm.run({ wgsl, items: 1, bindings, peers: [id], deterministic: true, verify: "none" });
        return [...new Uint32Array((await job.result).outputs.out.slice().buffer)];
      },
      { wgsl, given: [marked, ...bitsOf([3])], id },
    );
    assert.deepEqual(found, [marked, plain, marked, plain, ...bitsOf([24]), marked, ...bitsOf([39, -80])], name);
  }
});

/** Each function in f64, and what WGSL calls it. */
const FUNCTIONS = {
  "x / y": (x, y) => x / y,
  "inverseSqrt(x)": (x) => 1 / Math.sqrt(x),
  "exp2(x)": (x) => 2 ** x,
  "atan2(x, y)": Math.atan2,
  "pow(x, y)": Math.pow,
  ...Object.fromEntries(
    "sqrt exp log log2 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
      .split(" ")
      .map((name) => [`${name}(x)`, Math[name]]),
  ),
};

rigTest("each portable function is as close to f64 as the manual says", async (rig, t) => {
  const rows = readFileSync(inRoot("docs/floats.md"), "utf8").matchAll(/^\| (`.+`) \| ([\d.]+) \|$/gm);
  const limits = Object.fromEntries(
    [...rows].flatMap(([, names, limit]) => names.match(/(?<=`)\w[^`]*(?=`)/g).map((name) => [name, Number(limit)])),
  );
  const page = await rig.coordinator();
  const random = seeded(2);
  const anySize = () => (random() < 0.3 ? -1 : 1) * 2 ** (random() * 253 - 126);
  const draws = [
    anySize,
    () => random() * 2 - 1,
    () => (random() * 2 - 1) * 90,
    () => 1 + (random() - 0.5) * 2 ** (-24 * random()),
  ];
  const values = Array.from({ length: 1 << 16 }, (_, item) =>
    [draws[item % 4](), draws[(item >> 2) % 4](), 0, 0].map(Math.fround),
  );
  // Sines lose most next to whole quarter turns, and small whole powers have a way of their own.
  for (let turns = 1; turns < 3000; turns++) values.push([Math.fround((turns * Math.PI) / 2), 2 + (turns % 4), 0, 0]);
  for (let item = 0; item < 4096; item++) values.push([Math.fround(anySize()), 2 + (item % 4), 0, 0]);
  const bits = bitsOf(values.flat());

  const faults = [];
  for (const [name, exact] of Object.entries(FUNCTIONS)) {
    const expression = name.replace(/\b[xy]\b/g, "x.$&");
    const [found] = await page.evaluate(evaluatePortably, { expressions: [expression], operands: bits });
    const errors = Array.from(floatsOf(found), (value, item) =>
      errorInUlps(value, exact(...values[item].slice(0, exact.length))),
    );
    const worst = errors.reduce((a, b) => Math.max(a, b));
    t.diagnostic(`${name}: ${worst.toFixed(2)} ULP`);
    if (!(worst <= limits[name])) faults.push(`${name} is off by ${worst} at ${values[errors.indexOf(worst)]}`);
  }
  assert.deepEqual(faults, []);
});
