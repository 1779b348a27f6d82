/** What the swarm benchmark does inside a tab. Every function that runs a job checks its result, and gives its time. */

import {
  createSwarm,
  joinSwarm,
  output,
  type RunOptions,
  type Swarm,
  type SwarmOptions,
  type VolunteerOptions,
} from "tabswarm";
import { bareTiny, type Heavy, WITNESS_WORDS } from "./bare.js";
import { bareAsk, bareServe } from "./channel.js";
import heavyWgsl from "./heavy.wgsl";
import tinyWgsl from "./tiny.wgsl";

export let swarm: Swarm;
let b: Float32Array;

export async function coordinate(options: SwarmOptions): Promise<string> {
  swarm = await createSwarm(options);
  return swarm.joinUrl;
}

export async function volunteer(joinUrl: string, options: VolunteerOptions): Promise<string> {
  return (await joinSwarm(joinUrl, options)).id;
}

export async function waitForPeers(count: number): Promise<void> {
  await swarm.waitForPeers(count);
}

export async function adapter(): Promise<string> {
  return swarm.device?.adapter ?? "no adapter";
}

export async function isSoftware(): Promise<boolean> {
  return (await navigator.gpu.requestAdapter())?.info.isFallbackAdapter ?? true;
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
export function tinyJobs(count: number, atOnce: number): Promise<number[]> {
  return timeAddingOne(count, atOnce, async (x) => {
    const job = swarm.run({ wgsl: tinyWgsl, items: 1, bindings: { x, y: output(1) }, verify: "none" });
    return (await job.result).outputs.y[0] ?? NaN;
  });
}

/** The same one at a time with no tabswarm: here, or in the tab at the other end of the bare channel. */
export async function bareTinyJobs(count: number, isRemote: boolean): Promise<number[]> {
  return timeAddingOne(count, 1, isRemote ? bareAsk : await bareTiny());
}

export async function serveBareTinyJobs(): Promise<void> {
  bareServe(await bareTiny());
}

async function timeAddingOne(count: number, atOnce: number, addOne: (x: number) => Promise<number>) {
  const tinyJob = async () => {
    const x = Math.floor(Math.random() * 2 ** 31);
    const y = await addOne(x);
    if (y !== x + 1) throw new Error(`${x} + 1 came out as ${y}`);
  };
  const times = [];
  for (let done = 0; done < count; done += atOnce) {
    const start = performance.now();
    await Promise.all(Array.from({ length: atOnce }, tinyJob));
    times.push(performance.now() - start);
  }
  return times;
}

/** Throws unless some of its elements are right. `b` is square. */
export function checkProduct(a: Float32Array, b: Float32Array, product: Float32Array, side: number): void {
  for (let row = 0; row < a.length / side; row += 37) {
    const column = Math.floor(Math.random() * side);
    let sum = 0;
    for (let i = 0; i < side; i++) sum += (a[row * side + i] ?? NaN) * (b[i * side + column] ?? NaN);
    const error = Math.abs((product[row * side + column] ?? NaN) - sum);
    if (!(error < 1e-6 * side)) throw new Error(`element ${row}, ${column} of the product is off by ${error}`);
  }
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
  checkProduct(a, b, outputs.product, side);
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

export function randomWords(length: number): Uint32Array<ArrayBuffer> {
  const [words, mostAtOnce] = [new Uint32Array(length), 1 << 14];
  for (let at = 0; at < length; at += mostAtOnce) crypto.getRandomValues(words.subarray(at, at + mostAtOnce));
  return words;
}

export { bareHeavy } from "./bare.js";
export { bareAccept, bareSend, bareSignal } from "./channel.js";
