/**
 * The matrix kernel beside its peers, with the operands already on the GPU.
 *
 * Arguments are shapes such as `4096x4096x4096` (m, k, n). TABSWARM_VERBOSE=1 also shows every plan that was tried.
 */

import { once } from "node:events";
import { createReadStream, existsSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { launchBrowser } from "../scripts/headless.mjs";
import { executable, Failure, inRoot, inTarget, outputOf } from "../scripts/shell.mjs";
import { figure, median, table, withSpread } from "./report.mjs";

/** @import { Plan, Shape, Timing } from "./matmul/measure.js" */

const SHAPES = [
  "4096x4096x4096",
  "512x512x512",
  "1000x1000x1000",
  "2047x2047x2047",
  "16384x1024x64",
  "64x1024x16384",
  "128x65536x128",
  "4096x4096x1",
  "1x4096x4096",
];

const PEERS = { tfjs: "TensorFlow.js", jax: "jax-js", onnx: "ONNX Runtime Web" };

/** Chromium otherwise rounds the GPU's timestamps to 0.1 ms. */
const EXACT_TIMESTAMPS = "--enable-webgpu-developer-features";

/** @type {Record<string, string>} */
const TYPES = { ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm" };

const server = createServer((request, response) => {
  const file = inRoot("bench/build", path.basename(request.url ?? ""));
  const type = TYPES[path.extname(file)];
  response.setHeader("content-type", type ?? "text/html");
  if (type && existsSync(file)) createReadStream(file).pipe(response);
  else response.end();
}).listen(0, "127.0.0.1");
await once(server, "listening");
const browser = await launchBrowser({ args: [EXACT_TIMESTAMPS] });

try {
  const shapes = process.argv.length > 2 ? process.argv.slice(2) : SHAPES;
  const cublas = JSON.parse(outputOf(["python3", inRoot("bench/matmul/cublas.py"), ...shapes]) ?? "{}");
  const device = await inFreshTab("tabswarm", "describeDevice");
  console.log(
    `${device.adapter}, ${figure(device.gflops)} GFLOP/s of multiply-adds, Chromium ${browser.browser.version()}`,
  );

  const rows = [];
  for (const name of shapes) {
    const [m = 0, k = 0, n = 0] = name.split("x").map(Number);
    const shape = { m, k, n, isF16: false };
    /** @type {(Timing | undefined)[]} */
    const peers = [];
    for (const peer of Object.keys(PEERS)) {
      peers.push(await inFreshTab(peer, "time", shape).catch((error) => console.error(peer, name, error.message)));
    }
    const f16 = name === shapes[0] ? await timePlans({ ...shape, isF16: true }, device) : undefined;
    rows.push({ name, flops: 2 * m * k * n, peers, ...(await timePlans(shape, device)), f16: f16?.best });
  }

  for (const [clock, title] of /** @type {const} */ ([
    ["gpuMs", "TFLOP/s by the GPU's timestamps"],
    ["wallMs", "TFLOP/s by the clock, products back to back"],
  ])) {
    const columns = ["m x k x n", "tabswarm", "untuned", "batched", ...Object.values(PEERS), "cuBLAS"];
    const row = table(`${title}; * marks a batched library`, [...columns, "÷ best browser peer", "÷ cuBLAS"]);
    for (const { name, flops, peers, best, first, batched, f16 } of rows) {
      const rate = (/** @type {Timing | undefined} */ timing) =>
        timing ? withSpread(timing[clock].map((ms) => flops / ms / 1e9)) : "failed";
      const marked = (/** @type {Timing | undefined} */ timing) => `${rate(timing)}${timing?.isBatched ? " *" : ""}`;
      // Each library is set against the kernel launched in that library's way.
      const lead = (/** @type {Timing} */ other) =>
        median(other[clock]) / median((other.isBatched ? batched : best)[clock]);
      const native = cublas[name] && { ...cublas[name], isBatched: true };
      row(
        name,
        ...[best, first, batched].map(rate),
        ...peers.map(marked),
        native ? marked(native) : "not run",
        figure(Math.min(...peers.filter((peer) => peer !== undefined).map(lead))),
        native ? figure(lead(native)) : "",
      );
      if (f16) row(`${name}, f16 inputs`, rate(f16), ...Array(columns.length).fill(""));
    }
  }
} finally {
  await browser.close();
  server.close();
}

/**
 * Times the plans that the product would: its first guess, and the one that a search among them would keep.
 * @param {Shape} shape
 * @param {object} device
 * @returns {Promise<{ first: Timing, best: Timing, batched: Timing }>}
 */
async function timePlans(shape, device) {
  const program = inTarget("debug/examples", executable("matmul_plans"));
  const sides = [shape.m, shape.k, shape.n].map(String);
  const json = outputOf([program, JSON.stringify(device), ...sides, ...(shape.isF16 ? ["f16"] : [])]);
  if (!json) throw new Failure(`${program} failed; run this through \`npm run bench\``);
  /** @type {Plan[]} */
  const plans = JSON.parse(json);
  const { searchMs, ...timings } = await inFreshTab("tabswarm", "time", shape, plans);
  if (process.env.TABSWARM_VERBOSE) {
    for (const [index, { name }] of plans.entries())
      console.error(sides.join("x"), figure(searchMs[index]), "ms", name);
  }
  return timings;
}

/**
 * Calls an export of a contender's module in a tab of its own, so that nothing is left over from the last.
 * @param {string} contender
 * @param {string} name
 * @param {unknown[]} args
 */
async function inFreshTab(contender, name, ...args) {
  const page = await browser.newPage();
  try {
    await page.goto(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`);
    return await page.evaluate(async ({ url, name, args }) => (await import(url))[name](...args), {
      url: `/${contender}.js`,
      name,
      args,
    });
  } finally {
    await page.context().close();
  }
}
