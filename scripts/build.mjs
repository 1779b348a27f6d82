/** Builds the site, the npm package and the binaries. */

import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { inRoot, inTarget, run, step } from "./shell.mjs";
import { WASM_TARGET } from "./toolchain.mjs";

/** When the wasm in web/generated was begun, and whether wasm-opt has seen it. */
const STAMP = inRoot("web/generated/stamp.json");

/**
 * Makes dist/, or $TABSWARM_DIST. While the wasm is fresh, only the TypeScript is bundled again.
 * @param {{ optimise?: boolean }} [options]
 */
export async function buildSite({ optimise = false } = {}) {
  const dist = inRoot(process.env.TABSWARM_DIST ?? "dist");
  if (isWasmFresh(optimise)) {
    const { bundleSite } = await import("./bundle.mjs");
    rmSync(dist, { recursive: true, force: true });
    return step("Bundle the pages", () => bundleSite(dist));
  }
  const stamp = { startMs: Date.now(), isOptimised: optimise };
  const trunk = ["trunk", "build", "--skip-version-check", "--dist", dist, `--release=${optimise}`];
  // Trunk reads NO_COLOR as a flag that takes "true" or "false", where the convention is any value.
  const env = process.env.NO_COLOR ? { NO_COLOR: "true" } : {};
  await step("Build the wasm and the pages", () => run(trunk, { env }));
  writeFileSync(STAMP, JSON.stringify(stamp));
}

/** Makes pkg/, which is what `npm pack` packs, around the wasm that `buildSite` left. */
export async function buildPackage() {
  const { bundlePackage } = await import("./bundle.mjs");
  await step("Bundle the npm package", bundlePackage);
}

/** @param {string[]} flags */
export function buildNative(...flags) {
  return step("Build the native programs", () => run(["cargo", "build", ...flags]));
}

/** @param {boolean} mustBeOptimised */
function isWasmFresh(mustBeOptimised) {
  const dependencyFile = inTarget(WASM_TARGET, "release/tabswarm_browser.d");
  if (!existsSync(STAMP) || !existsSync(dependencyFile)) return false;
  const { startMs, isOptimised } = JSON.parse(readFileSync(STAMP, "utf8"));
  if (mustBeOptimised && !isOptimised) return false;

  // Cargo lists every source file of the wasm there, in make's syntax.
  const [, ...sources] = readFileSync(dependencyFile, "utf8")
    .trim()
    .split(/(?<!\\)\s+/)
    .map((file) => file.replaceAll("\\ ", " "));
  const manifests = readdirSync(inRoot("crates")).map((crate) => `crates/${crate}/Cargo.toml`);
  const settings = ["Cargo.toml", "Cargo.lock", ".cargo/config.toml", "Trunk.toml", "web/trunk.html"];
  return [...sources, ...manifests, ...settings, "scripts/trunk-hook.mjs"].every(
    (file) => (statSync(inRoot(file), { throwIfNoEntry: false })?.mtimeMs ?? Infinity) < startMs,
  );
}
