/** The `npm pack` tarball, installed in an app that has no configuration. */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import path from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { nodeTool } from "../../scripts/shell.mjs";
import { rigTest } from "../support/index.mjs";
import { serve } from "../support/static-site.mjs";
import { app, assertAppRunsJob, servePlainly } from "./app.mjs";

const WEBPACK = "node_modules/webpack/bin/webpack.js";

const inApp = { cwd: app, env: { ...process.env, NO_COLOR: "1" }, encoding: "utf8" };
const node = (...args) => execFileSync(process.execPath, args, inApp);

// Version 8 has another bundler inside.
for (const name of ["vite7", "vite"]) {
  const script = `node_modules/${name}/bin/vite.js`;

  rigTest(`it runs a job under the dev server of ${name}`, async (rig) => {
    const vite = spawn(process.execPath, [script, "--force"], { ...inApp, stdio: ["ignore", "pipe", "inherit"] });
    rig.defer(() => vite.kill());
    const address = await new Promise((resolve, reject) => {
      createInterface(vite.stdout).on("line", (line) => line.includes("Local:") && resolve(/http\S+/.exec(line)[0]));
      vite.on("exit", () => reject(new Error("Vite ended")));
    });
    await assertAppRunsJob(rig, address);
  });

  rigTest(`it runs a job when ${name} builds it`, async (rig) => {
    node(script, "build", "--outDir", `from-${name}`);
    await assertAppRunsJob(rig, await serve(rig, path.join(app, `from-${name}`)));
  });
}

rigTest("it runs a job when webpack builds it", async (rig) => {
  node(WEBPACK, "--mode", "production", "--output-path", "from-webpack");
  const page = { "index.html": `<!doctype html><script defer src="main.js"></script>` };
  await assertAppRunsJob(rig, await serve(rig, path.join(app, "from-webpack"), page));
});

rigTest("it runs a job from a plain module script", async (rig) => {
  await assertAppRunsJob(rig, await servePlainly(rig));
});

test("Node imports it, and is told that it needs a browser", () => {
  const program = `
    import { checkSupport, createSwarm, SwarmError } from "tabswarm";
    const error = await createSwarm({ server: "http://127.0.0.1:1" }).catch((error) => error);
    console.log(JSON.stringify({ ...(await checkSupport()), message: error instanceof SwarmError && error.message }));`;
  const { supported, reason, message } = JSON.parse(node("--input-type=module", "--eval", program));
  assert.equal(supported, false);
  assert.match(reason, /browser/);
  assert.match(message, /browser/);
});

for (const module of ["nodenext", "preserve"]) {
  test(`its declarations compile with "module": "${module}"`, () => {
    const [, tsc] = nodeTool("typescript/bin/tsc");
    const flags = ["--noEmit", "--strict", "--target", "es2022", "--lib", "es2022,dom", "--module", module];
    assert.equal(node(tsc, ...flags, "src/types.ts"), "");
  });
}
