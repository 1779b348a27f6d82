/** The app in app/, copied outside the checkout. */

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import path from "node:path";
import { inRoot, npm, run } from "../../scripts/shell.mjs";
import { serve } from "../support/static-site.mjs";

/** The folder that a part's prepare.mjs fills for its tests. */
export const scratch = process.env.TABSWARM_SCRATCH;
assert.ok(scratch, "run these tests through `npm test`, which prepares their folder");

export const app = path.join(scratch, "app");

/** `source` is whatever `npm install` takes. */
export async function installApp(source) {
  cpSync(inRoot("tests/packages/app"), app, { recursive: true });
  await run([...npm, "install", "--include=dev", "--prefer-offline", source], { cwd: app });
}

export async function assertAppRunsJob(rig, address) {
  const page = await rig.open(address);
  await page.waitForFunction(() => globalThis.runJob);
  assert.equal(await page.evaluate((server) => runJob(server), (await rig.server()).url), 2 * 3 * 499_500);
}

/** Serves the app as it is, with no bundler. */
export async function servePlainly(rig) {
  const site = await serve(rig, app, {
    "plain.html": `<!doctype html>
      <script type="importmap">{ "imports": { "tabswarm": "/node_modules/tabswarm/pkg/tabswarm.js" } }</script>
      <script type="module" src="/src/index.js"></script>`,
  });
  return `${site}plain.html`;
}
