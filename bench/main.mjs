/** `npm run bench -- [--no-build] [SUITE [ARG...]]`. Without a suite it runs all but `corpus` and `soak`. See docs/performance.md. */

import { parseArgs } from "node:util";
import { buildNative, buildSite } from "../scripts/build.mjs";
import { isolationPrefix } from "../scripts/isolate.mjs";
import { fetchSentenceModel } from "../scripts/models.mjs";
import { setUpPython } from "../scripts/python.mjs";
import { Failure, inRoot, inTarget, nodeTool, npm, run, step } from "../scripts/shell.mjs";
import { setUpChromium } from "../scripts/system.mjs";
import { setUpToolchain } from "../scripts/toolchain.mjs";

async function buildProduct() {
  await buildSite(process.env.BENCH_PROFILE ? { needsNames: true } : { optimise: true });
  await buildNative("--release", "--package", "tabswarm-server");
}

async function buildCommand() {
  await buildProduct();
  await buildNative("--release", "--package", "tabswarm-cli");
}

async function bundlePages() {
  await step("Check types", () => run([...nodeTool("typescript/bin/tsc"), "--project", "bench"]));
  await (await import("./bundle.mjs")).bundlePages();
}

/**
 * What each suite, which is bench/NAME.mjs, needs built.
 * @type {Record<string, () => Promise<void>>}
 */
const SUITES = {
  async matmul() {
    await buildNative("--package", "tabswarm-gpu", "--example", "matmul_plans");
    await (await import("./bundle.mjs")).bundleContenders();
  },
  corpus: buildProduct,
  kernels: buildProduct,
  pages: buildProduct,
  async programs() {
    await buildProduct();
    await fetchSentenceModel();
  },
  async python() {
    await buildCommand();
    await setUpPython();
  },
  async soak() {
    await buildCommand();
    await buildNative("--release", "--package", "tabswarm-gpu", "--example", "resettable_driver");
  },
  async swarm() {
    await buildProduct();
    await bundlePages();
  },
  sweeps: buildCommand,
  async waits() {
    await buildCommand();
    await bundlePages();
    await (await import("./bundle.mjs")).bundleContenders();
    await fetchSentenceModel({ withOnnx: true });
  },
};

try {
  const { values, positionals } = parseArgs({ options: { "no-build": { type: "boolean" } }, allowPositionals: true });
  const [chosen, ...args] = positionals;
  const names = chosen ? [chosen] : Object.keys(SUITES).filter((name) => !["corpus", "soak"].includes(name));
  if (chosen && !SUITES[chosen]) throw new Failure(`the suites are ${Object.keys(SUITES).join(", ")}`);
  if (!values["no-build"]) {
    await setUpToolchain();
    await setUpChromium();
    await step("Install the peers", () => run([...npm, "ci", "--ignore-scripts"], { cwd: inRoot("bench") }));
    for (const build of new Set(names.map((name) => SUITES[name]))) await build?.();
  }
  const env = { TABSWARM_BIN: process.env.TABSWARM_BIN ?? inTarget("release") };
  for (const name of names) {
    await run([...(isolationPrefix() ?? []), process.execPath, `bench/${name}.mjs`, ...args], { env });
  }
} catch (error) {
  if (!(error instanceof Failure)) throw error;
  console.error(`\nerror: ${error.message}`);
  process.exitCode = 1;
}
