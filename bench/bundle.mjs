import { copyFileSync } from "node:fs";
import { build } from "esbuild";
import { inRoot } from "../../scripts/shell.mjs";

/** Makes bench/build: one module for each contender, and the wasm that ONNX Runtime loads. */
export async function bundleContenders() {
  await build({
    entryPoints: ["tabswarm", "tfjs", "jax", "onnx"].map((name) => inRoot(`bench/matmul/${name}.ts`)),
    outdir: inRoot("bench/build"),
    bundle: true,
    format: "esm",
    loader: { ".wgsl": "text" },
  });
  const wasm = "ort-wasm-simd-threaded.asyncify.wasm";
  copyFileSync(inRoot("bench/node_modules/onnxruntime-web/dist", wasm), inRoot("bench/build", wasm));
}
