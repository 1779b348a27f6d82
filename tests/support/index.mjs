/** The harness of the browser and network tests. docs/development.md shows how to use it. */

import { existsSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inRoot } from "../../scripts/shell.mjs";
import { Rig } from "./rig.mjs";

export { binary } from "../../scripts/server.mjs";
export { inRoot, which } from "../../scripts/shell.mjs";
export * as faults from "./faults.mjs";
export { loadApi, Rig } from "./rig.mjs";
export { freeze, hide } from "./visibility.mjs";

/** These only have to end a hang, so they are long enough for a machine that is badly overloaded. */
const TEST_TIMEOUT_MS = 240_000;
const WAIT_TIMEOUT_MS = 120_000;

/** For the `skip` option of a test that floods or reconfigures the network. */
export const unlessIsolated = process.env.TABSWARM_ISOLATED ? false : "it needs a private network namespace";

const samples = process.env.TABSWARM_SAMPLES ?? inRoot("../shared/samples");

/** For the `skip` option of a test that reads a `sample`. */
export const unlessSamples = existsSync(samples) ? false : "it needs the sample files; set TABSWARM_SAMPLES";

export const sample = (name) => path.join(samples, name);

/** `test(name, [options], body)` of node:test, whose body gets a rig and then the test's context. */
export function rigTest(name, ...rest) {
  const body = rest.pop();
  return test(name, { timeout: TEST_TIMEOUT_MS, ...rest[0] }, async (t) => {
    const rig = new Rig();
    let hasPassed = false;
    t.after(() => {
      if (!hasPassed) console.error([`Before "${name}" failed:`, rig.recentLog, ...rig.errors].join("\n"));
      return rig.close();
    });
    await body(rig, t);
    hasPassed = true;
  });
}

/** Polls until `probe` gives something truthy, and gives that. Unlike Playwright's waits, it needs no painting. */
export async function until(probe, { timeoutMs = WAIT_TIMEOUT_MS } = {}) {
  const deadline = performance.now() + timeoutMs;
  while (performance.now() < deadline) {
    const value = await probe();
    if (value) return value;
    await sleep(100);
  }
  throw new Error(`still false after ${timeoutMs} ms: ${probe}`);
}
