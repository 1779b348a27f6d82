/** Builds the site, the npm package and the binaries. */

import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { compressFiles } from "./compress.mjs";
import { inRoot, inTarget, run, step } from "./shell.mjs";
import { WASM_TARGET } from "./toolchain.mjs";

/** When the wasm in web/generated was begun, and whether it is the optimised one. */
const STAMP = inRoot("web/generated/stamp.json");

/**
 * Makes dist/. While the wasm is fresh, only the TypeScript is bundled again.
 * @param {object} [options]
 * @param {boolean} [options.optimise] Make the small site that is shipped, which takes minutes.
 * @param {boolean} [options.needsNames] Do not reuse an optimised wasm, which has no function names for a profile.
 */
export async function buildSite({ optimise = false, needsNames = false } = {}) {
  const dist = inRoot("dist");
  if (!needsNames && isWasmFresh(optimise)) {
    const { bundleSite } = await import("./bundle.mjs");
    rmSync(dist, { recursive: true, force: true });
    await step("Bundle the pages", () => bundleSite(dist));
  } else {
    await runTrunk(optimise);
  }
  if (optimise) await step("Compress the pages", () => compressFiles(dist));
}

/** @param {boolean} isOptimised */
const profileOf = (isOptimised) => (isOptimised ? "web" : "release");

/** @param {boolean} optimise */
async function runTrunk(optimise) {
  const stamp = { startMs: Date.now(), isOptimised: optimise };
  // Trunk reads NO_COLOR as a flag that takes "true" or "false", where the convention is any value.
  const env = process.env.NO_COLOR ? { NO_COLOR: "true" } : {};
  const trunk = [
    "trunk",
    "build",
    "--skip-version-check",
    `--release=${optimise}`,
    `--cargo-profile=${profileOf(optimise)}`,
  ];
  await step("Build the wasm and the pages", () => run(trunk, { env }));
  writeFileSync(STAMP, JSON.stringify(stamp));
}

/** Makes pkg/, which is what `npm pack` packs, around the wasm that `buildSite` left. */
export async function buildPackage() {
  const { bundlePackage } = await import("./bundle.mjs");
  await step("Bundle the npm package", bundlePackage);
}

/** The package as it is shipped, without the rest of a release. */
export async function buildOptimisedPackage() {
  if (!isWasmFresh(true)) await runTrunk(true);
  await buildPackage();
}

/** @param {string[]} flags */
export function buildNative(...flags) {
  return step("Build the native programs", () => run(["cargo", "build", ...flags]));
}

/** Everything that is shipped, fully optimised. */
export async function buildRelease() {
  await buildSite({ optimise: true });
  await buildPackage();
  await buildNative("--release", "--package", "tabswarm-server", "--package", "tabswarm-cli");
}

/** @param {boolean} mustBeOptimised */
function isWasmFresh(mustBeOptimised) {
  if (!existsSync(STAMP)) return false;
  const { startMs, isOptimised } = JSON.parse(readFileSync(STAMP, "utf8"));
  if (mustBeOptimised && !isOptimised) return false;

  const crates = readdirSync(inRoot("web/generated")).flatMap((name) => /^(.+)_bg\.wasm$/.exec(name)?.[1] ?? []);
  const sources = crates.flatMap((crate) => sourcesOf(crate, profileOf(isOptimised)));
  const manifests = readdirSync(inRoot("crates")).map((crate) => `crates/${crate}/Cargo.toml`);
  const settings = ["Cargo.toml", "Cargo.lock", ".cargo/config.toml", "Trunk.toml", "web/trunk.html"];
  return [...sources, ...manifests, ...settings].every(
    (file) => (statSync(inRoot(file), { throwIfNoEntry: false })?.mtimeMs ?? Infinity) < startMs,
  );
}

/**
 * Every source file of a crate's wasm, as cargo lists them in make's syntax.
 * @param {string} crate
 * @param {string} profile
 */
function sourcesOf(crate, profile) {
  const list = inTarget(WASM_TARGET, profile, `${crate.replaceAll("-", "_")}.d`);
  // A missing file counts as a changed one.
  if (!existsSync(list)) return [list];
  const [, ...sources] = readFileSync(list, "utf8")
    .trim()
    .split(/(?<!\\)\s+/);
  return sources.map((file) => file.replaceAll("\\ ", " "));
}
