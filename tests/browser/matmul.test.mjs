import assert from "node:assert/strict";

import { faults, loadApi, rigTest, samples, until } from "../support/index.mjs";
import { byName, digitRows, swarmOf } from "../support/jobs.mjs";

/** Multiplies matrices of small integers, whose products f32 holds exactly, and counts the wrong elements. */
async function multiply({ a, b, shape: [m, k, n], options }) {
  const filled = (length, seed) =>
    Float32Array.from({ length }, (_, i) => (Math.imul(i + seed, 2654435761) >>> 28) - 8);
  const [left, right] = [a ? Float32Array.from(a) : filled(m * k, 1), b ? Float32Array.from(b) : filled(k * n, 7)];
  const { outputs, report } = await swarm.matmul({ data: left, shape: [m, k] }, { data: right, shape: [k, n] }, options)
    .result;
  let wrong = Math.abs(outputs.product.length - m * n);
  for (let row = 0; row < m; row++) {
    for (let column = 0; column < n; column++) {
      let sum = 0;
      for (let i = 0; i < k; i++) sum += left[row * k + i] * right[i * n + column];
      if (outputs.product[row * n + column] !== sum) wrong++;
    }
  }
  return { wrong, report };
}

/** Runs in a tab: the text of its stored tuning, if there is any. */
async function readTuning() {
  const settled = (request) =>
    new Promise((resolve, reject) =>
      Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }),
    );
  const database = await settled(indexedDB.open("tabswarm"));
  const [table] = database.objectStoreNames;
  const record = await settled(database.transaction(table).objectStore(table).get("tuning"));
  database.close();
  return record && new Response(record).text();
}

const nudgeResults = faults.editResults((range) => {
  if (range.byteLength > 4096) new Float32Array(range)[500] += 1;
});

rigTest("the digits' Gram matrix, computed across tabs, is exact", { needs: [samples] }, async (rig) => {
  const rows = digitRows().map((row) => row.slice(0, 64));
  const [a, b] = [rows.flat(), rows[0].flatMap((_, column) => rows.map((row) => row[column]))];
  const { coordinator } = await swarmOf(rig, { first: [], second: [] });
  const { wrong, report } = await coordinator.evaluate(multiply, { a, b, shape: [1797, 64, 1797] });
  assert.equal(wrong, 0);
  const { first, second } = byName(report);
  assert.ok(first.items > 0 && second.items > 0);
  assert.deepEqual([first.items + second.items, report.verification.auditRate], [1797 ** 2, 1]);
});

rigTest("products of any shape are right, and a peer that is off in one element is caught", async (rig) => {
  const { coordinator, wrong } = await swarmOf(rig, { honest: [], wrong: nudgeResults });
  const caught = await coordinator.evaluate(multiply, { shape: [700, 33, 131] });
  assert.deepEqual([caught.wrong, caught.report.verification.rejectedPeers], [0, [wrong.peerId]]);

  for (const shape of [
    [1, 1, 1],
    [1, 300, 1],
    [300, 1, 257],
    [1, 37, 129],
    [129, 67, 1],
    [131, 257, 67],
    [3, 5, 16_390],
  ]) {
    assert.equal((await coordinator.evaluate(multiply, { shape })).wrong, 0, shape.join(" x "));
  }
});

rigTest("a long product whose every element is halved is mended, though no bound proves it wrong", async (rig) => {
  const halves = faults.editResults((range) => {
    const floats = new Float32Array(range, 0, range.byteLength >= 1024 ? 256 : 0);
    floats.set(floats.map((value) => (Math.abs(value) > 1e-3 ? value / 2 : value)));
  });
  const { coordinator } = await swarmOf(rig, { halves });
  const worstError = await coordinator.evaluate(
    async ([side, k]) => {
      const noise = (seed) => Float32Array.from({ length: side * k }, (_, i) => (Math.sin(i + seed) * 1e4) % 1);
      const [a, b] = [noise(0.5), noise(1e7)];
      const { outputs } = await swarm.matmul({ data: a, shape: [side, k] }, { data: b, shape: [k, side] }).result;
      const errors = outputs.product.map((value, index) => {
        const [row, column] = [Math.floor(index / side), index % side];
        let sum = 0;
        for (let i = 0; i < k; i++) sum += a[row * k + i] * b[i * side + column];
        return Math.abs(value - sum);
      });
      return Math.max(...errors);
    },
    [16, 262_144],
  );
  assert.ok(worstError < 0.05, `${worstError}`);
});

rigTest("a coordinator with no WebGPU and no peers multiplies on its CPU", async (rig) => {
  const page = await rig.coordinator({}, { init: faults.noWebGpu });
  for (const shape of [
    [300, 530, 600],
    [1, 1, 1],
  ]) {
    const { wrong, report } = await page.evaluate(multiply, { shape });
    assert.deepEqual([wrong, report.peers.map((peer) => peer.adapter)], [0, ["CPU"]]);
  }
});

rigTest("what a search found is used after a reload, with no search", async (rig) => {
  // A software adapter is never tuned, so this one passes for a card. The text of each shader is noted.
  const disguise = `{
    Object.defineProperty(GPUAdapterInfo.prototype, "architecture", { get: () => "card" });
    Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { get: () => false });
    const create = GPUDevice.prototype.createShaderModule;
    globalThis.kernels = new Set();
    GPUDevice.prototype.createShaderModule = function (descriptor) {
      if (descriptor.code.includes("p: Parameters")) kernels.add(descriptor.code);
      return create.call(this, descriptor);
    };
  }`;
  const page = await rig.tab({ init: disguise });
  const start = () =>
    page.evaluate(async () => {
      globalThis.swarm = await tabswarm.createSwarm();
    });
  const isRight = async (shape) =>
    (await page.evaluate(multiply, { shape, options: { strategy: "single" } })).wrong === 0;
  const classesTuned = () => page.evaluate(readTuning).then((text) => text?.match(/: product /g)?.length ?? 0);
  const [first, second] = [
    [256, 256, 128],
    [2048, 4096, 1],
  ];

  await start();
  assert.ok(await isRight(first));
  await until(async () => (await classesTuned()) === 1);
  const tried = await page.evaluate(() => [...kernels]);
  assert.ok(tried.length > 2, `${tried.length}`);

  await page.reload();
  await loadApi(page);
  await start();
  assert.ok(await isRight(first));
  const used = await page.evaluate(() => [...kernels]);
  // Searches take turns, so once a later one has ended, any for the first shape would have too.
  assert.ok(await isRight(second));
  await until(async () => (await classesTuned()) === 2);
  assert.deepEqual(
    (await page.evaluate(() => [...kernels])).filter((code) => tried.includes(code)),
    used,
  );
});
