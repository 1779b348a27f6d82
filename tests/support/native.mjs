/** The `tabswarm` program, and volunteers on every kind of adapter that this machine has. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { binary, prerequisite, until } from "./index.mjs";

/** With TABSWARM_REAL_GPU=1, tabs and programs are taken to run on a real GPU unless a test says otherwise. */
export const isRealGpu = process.env.TABSWARM_REAL_GPU === "1";

const DRIVERS = "/usr/share/vulkan/icd.d";
const installed = existsSync(DRIVERS) && readdirSync(DRIVERS).find((name) => name.startsWith("lvp_icd"));

/** The manifest of Mesa's software driver. */
export const lavapipe = process.env.TABSWARM_LAVAPIPE ?? (installed && path.join(DRIVERS, installed));

/** For the `needs` of a test that uses it, as `unlikeSwarm` does. */
export const lavapipeDriver = prerequisite("lavapipe", lavapipe && existsSync(lavapipe));

/** The environment that keeps a program to these Vulkan drivers. */
export function withDrivers(...manifests) {
  return { VK_DRIVER_FILES: manifests.join(":"), VK_ICD_FILENAMES: manifests.join(":") };
}

/** The `env` of a program on lavapipe. After `reset()` its device is lost at its next submit, and then `wasReset()`. */
export function resettableGpu(rig) {
  const [manifest, trigger] = ["driver.json", "reset"].map((name) => path.join(rig.folder(), name));
  const real = JSON.parse(readFileSync(lavapipe, "utf8"));
  const ICD = { ...real.ICD, library_path: binary("examples/libresettable_driver.so") };
  writeFileSync(manifest, JSON.stringify({ ...real, ICD }));
  return {
    env: { ...withDrivers(manifest), RESETTABLE_DRIVER: real.ICD.library_path, RESETTABLE_TRIGGER: trigger },
    reset: () => writeFileSync(trigger, ""),
    wasReset: () => !existsSync(trigger),
  };
}

const CRASHES = ["SIGABRT", "SIGBUS", "SIGILL", "SIGSEGV"];

/** Starts `tabswarm`. `event(name)` waits for the first of its JSON events that has that name. */
export function startProgram(rig, args, env, prefix = []) {
  const [program, ...words] = [...prefix, binary("tabswarm"), ...args, "--json"];
  const child = spawn(program, words, {
    env: { ...process.env, XDG_STATE_HOME: rig.folder(), ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  createInterface(child.stderr).on("line", (line) => {
    rig.note(args[0], line);
    if (line.includes("panicked at")) rig.errors.push(`tabswarm ${args[0]}: ${line}`);
  });
  child.on("exit", (_, signal) => {
    if (CRASHES.includes(signal)) rig.errors.push(`tabswarm ${args[0]} crashed with ${signal}`);
  });
  rig.defer(() => child.kill("SIGKILL"));
  const events = [];
  createInterface(child.stdout).on("line", (line) => {
    rig.note(args[0], line);
    events.push(JSON.parse(line));
  });
  const event = (name) =>
    until(() => {
      assert.ifError(events.find(({ event }) => event === "error")?.message);
      return events.find(({ event }) => event === name);
    });
  return { child, events, event, exited: once(child, "close") };
}

/** A coordinator that takes no share, and its `peers`: one on SwiftShader, one on lavapipe, and any real GPU's. */
export async function unlikeSwarm(rig) {
  const coordinator = await rig.coordinator({ local: false });
  const startNative = (name, env) =>
    startProgram(rig, ["volunteer", coordinator.joinUrl, "--name", name, "--max-devices", "1"], env).event("started");
  await rig.volunteer(coordinator.joinUrl, { name: "tab" });
  await startNative("lavapipe", withDrivers(lavapipe));
  if (isRealGpu) {
    const browser = await rig.launch({
      gpu: false,
      args: ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"],
    });
    await rig.volunteer(coordinator.joinUrl, { name: "swiftshader" }, { browser });
    await startNative("native");
  }
  const peers = await coordinator.evaluate(
    async (count) => {
      await swarm.waitForPeers(count);
      return swarm.peers.map(({ id, name, adapter }) => ({ id, name, adapter }));
    },
    isRealGpu ? 4 : 2,
  );
  const software = peers.flatMap(({ adapter }) => adapter.toLowerCase().match(/swiftshader|llvmpipe/)?.[0] ?? []);
  assert.deepEqual(software.toSorted(), ["llvmpipe", "swiftshader"]);
  return { coordinator, peers };
}
