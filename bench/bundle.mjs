import { copyFileSync } from "node:fs";
import { build } from "esbuild";
import { inRoot } from "../scripts/shell.mjs";

/** @type {import("esbuild").BuildOptions} */
const OPTIONS = { bundle: true, format: "esm", loader: { ".wgsl": "text" } };

/** The swarm benchmark's module, which imports the product from the server. */
export async function bundleSwarmPage() {
  await build({
    entryPoints: [inRoot("bench/swarm/page.ts")],
    outfile: inRoot("bench/build/swarm.js"),
    alias: { tabswarm: "/tabswarm.js" },
    external: ["/tabswarm.js"],
    ...OPTIONS,
  });
}

/** One module for each contender, and the wasm that ONNX Runtime loads. */
export async function bundleContenders() {
  await build({
    entryPoints: ["tabswarm", "tfjs", "jax", "onnx"].map((name) => inRoot(`bench/matmul/${name}.ts`)),
    outdir: inRoot("bench/build"),
    ...OPTIONS,
  });
  const wasm = "ort-wasm-simd-threaded.asyncify.wasm";
  copyFileSync(inRoot("bench/node_modules/onnxruntime-web/dist", wasm), inRoot("bench/build", wasm));
}
