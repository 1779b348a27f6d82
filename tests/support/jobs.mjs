/** Small jobs with answers that a test can work out, and ways to step into one that is running. */

import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { sample } from "./index.mjs";

/**
 * A tab's `init` script. It defines:
 *
 * - `mixJob(items, options)`: `swarm.run`'s argument for a job that sets `out[i]` to a hash of `i`.
 * - `countWrong(out)`: how many elements of its result differ from the CPU's.
 * - `gate()`: a `check` that holds every piece from its `after`th on until `open()`, so that a job is surely unfinished.
 * - `outcome(promise)`: the code and message of its error, or `{ code: "ok" }`.
 */
export const jobHelpers = `(${() => {
  globalThis.mixJob = (items, options = {}) => ({
    wgsl: `
      @group(0) @binding(0) var<storage, read_write> out: array<u32>;
      @compute @workgroup_size(64)
      fn main(@builtin(global_invocation_id) id: vec3u) {
        let mixed = (id.x + 1u) * 2654435761u;
        out[id.x] = mixed ^ (mixed >> 15u);
      }`,
    items,
    bindings: { out: tabswarm.output(items, { perItem: 1 }) },
    maxPieceWorkgroups: 4,
    ...options,
  });

  globalThis.countWrong = (out) =>
    out.filter((value, index) => {
      const mixed = Math.imul(index + 1, 2654435761);
      return value !== (mixed ^ (mixed >>> 15)) >>> 0;
    }).length;

  globalThis.gate = (after) => {
    const [reached, opened] = [Promise.withResolvers(), Promise.withResolvers()];
    let pieces = 0;
    const check = () => {
      if (++pieces <= after) return true;
      reached.resolve();
      return opened.promise;
    };
    return { check, reached: reached.promise, open: () => opened.resolve(true) };
  };

  globalThis.outcome = (promise) =>
    promise.then(
      () => ({ code: "ok" }),
      ({ code, message, line, column }) => ({ code, message, line, column }),
    );
}})()`;

/** A tab's `init` script whose GPU reads back nothing while the global `isStuck` is set, and counts in `stuckReads`. */
export const stickableGpu = `(${() => {
  const map = GPUBuffer.prototype.mapAsync;
  globalThis.stuckReads = 0;
  GPUBuffer.prototype.mapAsync = async function (...args) {
    if (globalThis.isStuck) globalThis.stuckReads++;
    while (globalThis.isStuck) await new Promise((resolve) => setTimeout(resolve, 20));
    return map.apply(this, args);
  };
}})()`;

/** A coordinator with `jobHelpers`, and a volunteer for each entry of `inits`, named by its key. */
export async function swarmOf(rig, inits, swarmOptions = { local: false }) {
  const coordinator = await rig.coordinator(swarmOptions, { init: jobHelpers });
  const volunteers = {};
  for (const [name, init] of Object.entries(inits)) {
    volunteers[name] = await rig.volunteer(coordinator.joinUrl, { name }, { init });
  }
  await coordinator.evaluate((count) => swarm.waitForPeers(count), Object.keys(inits).length);
  return { coordinator, ...volunteers };
}

/** A report's peers by name. */
export const byName = (report) => Object.fromEntries(report.peers.map((peer) => [peer.name, peer]));

/** The UCI optical digits from the samples: 1,797 rows of 64 pixels and a digit. */
export function digitRows() {
  const text = gunzipSync(readFileSync(sample("csv/sklearn/digits.csv.gz"))).toString();
  return text
    .trim()
    .split("\n")
    .map((line) => line.split(",").map(Number));
}
