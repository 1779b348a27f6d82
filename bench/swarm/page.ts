/** What the swarm benchmark does inside a tab. Every function that runs a job checks its result, and gives its time. */

import { createSwarm, joinSwarm, output, type RunOptions, type Swarm, type SwarmOptions } from "tabswarm";
import heavyWgsl from "./heavy.wgsl";

/** A grid of the heavy kernel, and its witness as a bare loop computed it. */
export interface Heavy {
  width: number;
  rows: number;
  rounds: number;
  witness?: number[];
}

const WITNESS_WORDS = 256;

let swarm: Swarm;
let b: Float32Array;
let bareDevice: GPUDevice | undefined;

export async function coordinate(options: SwarmOptions): Promise<string> {
  swarm = await createSwarm(options);
  return swarm.joinUrl;
}

export async function volunteer(joinUrl: string, share: number): Promise<string> {
  return (await joinSwarm(joinUrl, { share })).id;
}

export async function waitForPeers(count: number): Promise<void> {
  await swarm.waitForPeers(count);
}

export async function isSoftware(): Promise<boolean> {
  return (await navigator.gpu.requestAdapter())?.info.isFallbackAdapter ?? true;
}

/** The heavy kernel from `firstRow` on, with no tabswarm: every dispatch is queued at once, and read back once. */
export async function bareHeavy({ width, rows, rounds }: Heavy, rowsEach: number, firstRow = 0) {
  bareDevice ??= await (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" }))?.requestDevice();
  const device = bareDevice;
  if (!device) throw new Error("this browser offers no WebGPU adapter");
  const module = device.createShaderModule({ code: heavyWgsl });
  const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
  const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [1, 4, 8, 64, 128];
  const search = device.createBuffer({ size: 8, usage: UNIFORM | COPY_DST });
  const witness = device.createBuffer({ size: WITNESS_WORDS * 4, usage: STORAGE | COPY_SRC });
  const staging = device.createBuffer({ size: witness.size, usage: MAP_READ | COPY_DST });
  const entries = [search, witness].map((buffer, binding) => ({ binding, resource: { buffer } }));
  const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });

  const start = performance.now();
  for (let row = firstRow; row < rows; row += rowsEach) {
    device.queue.writeBuffer(search, 0, new Uint32Array([rounds, row]));
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(width / 256, Math.min(rowsEach, rows - row));
    pass.end();
    if (row + rowsEach >= rows) encoder.copyBufferToBuffer(witness, 0, staging, 0, witness.size);
    device.queue.submit([encoder.finish()]);
  }
  await staging.mapAsync(MAP_READ);
  return { ms: performance.now() - start, witness: [...new Uint32Array(staging.getMappedRange())] };
}

export async function heavy({ width, rows, rounds, witness }: Heavy, options: Partial<RunOptions>) {
  const start = performance.now();
  const job = swarm.run({
    ...options,
    wgsl: heavyWgsl,
    items: [width, rows],
    bindings: { search: { rounds, first_row: 0 }, witness: output(WITNESS_WORDS, { merge: "xor" }) },
  });
  const pieces: (string | number)[][] = [];
  job.addEventListener("piece", ({ peer, kind, outcome, items, startMs, endMs, busyMs }) => {
    pieces.push([peer.slice(0, 4), kind, outcome, items, ...[startMs - start, endMs - start, busyMs].map(Math.round)]);
  });
  const { outputs, report } = await job.result;
  const ms = performance.now() - start;
  if (witness && `${witness}` !== `${outputs.witness}`) throw new Error("the swarm's witness is not the bare loop's");
  return { ms, pieces, extraWork: report.verification.extraWork };
}

/** Runs `count` jobs of one workgroup, `atOnce` at a time, and gives the time of each round. */
export async function tinyJobs(count: number, atOnce: number): Promise<number[]> {
  const wgsl = `@group(0) @binding(0) var<uniform> x: u32;
    @group(0) @binding(1) var<storage, read_write> y: array<u32>;
    @compute @workgroup_size(1) fn main() { y[0] = x + 1u; }`;
  const tinyJob = async () => {
    const x = Math.floor(Math.random() * 2 ** 31);
    const { outputs } = await swarm.run({ wgsl, items: 1, bindings: { x, y: output(1) }, verify: "none" }).result;
    if (outputs.y[0] !== x + 1) throw new Error(`${x} + 1 came out as ${outputs.y[0]}`);
  };
  const times = [];
  for (let done = 0; done < count; done += atOnce) {
    const start = performance.now();
    await Promise.all(Array.from({ length: atOnce }, tinyJob));
    times.push(performance.now() - start);
  }
  return times;
}

/** A product of `rows` random rows and a random square, which is the last one again if `reusesB`. */
export async function matmul(side: number, rows = side, reusesB = false) {
  const random = (length: number) => {
    const values = new Float32Array(length);
    const words = randomWords(length);
    for (let i = 0; i < length; i++) values[i] = (words[i] ?? NaN) / 2 ** 31 - 1;
    return values;
  };
  const a = random(rows * side);
  if (!reusesB) b = random(side * side);
  const [start, before] = [performance.now(), swarm.stats()];
  const { outputs, report } = await swarm.matmul({ data: a, shape: [rows, side] }, { data: b, shape: [side, side] })
    .result;
  const ms = performance.now() - start;
  for (let row = 0; row < rows; row += 37) {
    const column = Math.floor(Math.random() * side);
    let sum = 0;
    for (let i = 0; i < side; i++) sum += (a[row * side + i] ?? NaN) * (b[i * side + column] ?? NaN);
    const error = Math.abs((outputs.product[row * side + column] ?? NaN) - sum);
    if (!(error < 1e-6 * side)) throw new Error(`element ${row}, ${column} of the product is off by ${error}`);
  }
  const { bytesSent, bytesReceived } = swarm.stats();
  const linkBytes = bytesSent + bytesReceived - before.bytesSent - before.bytesReceived;
  return { ms, linkBytes, busyMs: report.peers.reduce((sum, peer) => sum + peer.busyMs, 0) };
}

/** Sends `mebibytes` of random words as one input, which a volunteer's GPU folds with xor. */
export async function largeInput(mebibytes: number) {
  const wgsl = `@group(0) @binding(0) var<storage, read> words: array<u32>;
    @group(0) @binding(1) var<storage, read_write> folded: array<atomic<u32>>;
    @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
      var sum = 0u;
      for (var i = 0u; i < 64u; i++) { sum ^= words[id.x * 64u + i]; }
      atomicXor(&folded[0], sum);
    }`;
  const words = randomWords(mebibytes << 18);
  let expected = 0;
  for (let i = 0; i < words.length; i++) expected ^= words[i] ?? 0;
  const bindings = { words, folded: output(1, { merge: "xor" }) };
  const [start, sentBefore] = [performance.now(), swarm.stats().bytesSent];
  let [sent, firstSendMs, lastSendMs] = [sentBefore, 0, 0];
  const watch = setInterval(() => {
    const { bytesSent } = swarm.stats();
    if (bytesSent - sent < 1 << 20) return;
    [sent, lastSendMs] = [bytesSent, performance.now() - start];
    firstSendMs ||= lastSendMs;
  }, 10);
  const job = swarm.run({ wgsl, items: words.length / 64, bindings, verify: "none" });
  const { outputs } = await job.result.finally(() => clearInterval(watch));
  if (outputs.folded[0] !== expected >>> 0) throw new Error("the input did not arrive intact");
  return { ms: performance.now() - start, firstSendMs, lastSendMs };
}

function randomWords(length: number): Uint32Array<ArrayBuffer> {
  const [words, mostAtOnce] = [new Uint32Array(length), 1 << 14];
  for (let at = 0; at < length; at += mostAtOnce) crypto.getRandomValues(words.subarray(at, at + mostAtOnce));
  return words;
}

export { bareAccept, bareSend, bareSignal } from "./channel.js";
