/** Runs the examples in the README and docs/. docs/development.md gives the rules that they follow. */

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { transform } from "esbuild";
import { inRoot, rigTest } from "../support/index.mjs";

const IMPORT = /^import (\{[^}]*\}) from "(?:tabswarm|[^"]*\/tabswarm\.js)";?/gm;
const DOCUMENTED_SERVER = /http:\/\/(localhost|127\.0\.0\.1):3536/g;

const pages = ["README.md", ...readdirSync(inRoot("docs")).map((name) => `docs/${name}`)]
  .filter((file) => file.endsWith(".md"))
  .map((file) => ({ file, text: readFileSync(inRoot(file), "utf8") }));

const blocks = pages.flatMap(({ file, text }) =>
  [...text.matchAll(/^( *)```(\w*) ?(\w*)\n(.*?)^\1```/gms)].map(({ 2: language, 3: tag, 4: code, index }) => ({
    place: `${file}:${text.slice(0, index).split("\n").length}`,
    isScript: ["js", "ts", "javascript", "typescript"].includes(language),
    tag,
    code,
  })),
);

const runnable = blocks.filter(({ isScript, tag }) => isScript && !tag);

/** Runs in the tab. `lend` has a volunteer join, and the result is what the example logged. */
async function runExample(example, isWhole) {
  const swarms = [];
  const createSwarm = async (options) => {
    const swarm = await tabswarm.createSwarm(options);
    swarms.push(swarm);
    await lend(swarm.joinUrl);
    return swarm;
  };
  const api = { ...tabswarm, createSwarm };
  const scope = isWhole ? {} : { ...api, swarm: await createSwarm() };
  await scope.swarm?.waitForPeers(1);

  const printed = [];
  const console = { log: (...values) => printed.push(values.join(" ")) };
  const AsyncFunction = (async () => {}).constructor;
  try {
    await new AsyncFunction("api", "console", ...Object.keys(scope), `{${example}}`)(
      api,
      console,
      ...Object.values(scope),
    );
  } finally {
    for (const swarm of swarms) await swarm.close();
  }
  return printed;
}

rigTest("the examples in the docs run, and print what they say", async (rig, t) => {
  const { url } = await rig.server();
  const page = await rig.tab({ context: { bypassCSP: true } });
  const lender = await rig.tab();
  await page.exposeFunction("lend", (joinUrl) =>
    lender.evaluate(async (joinUrl) => {
      await globalThis.volunteer?.leave();
      globalThis.volunteer = await tabswarm.joinSwarm(joinUrl);
    }, joinUrl),
  );

  for (const { place, code } of runnable) {
    await t.test(place, async () => {
      const linked = code.replace(IMPORT, "const $1 = api;");
      const example = await transform(linked.replace(DOCUMENTED_SERVER, url), { loader: "ts" });
      const printed = await page.evaluate(`(${runExample})(${JSON.stringify(example.code)}, ${linked !== code})`);
      for (const [, promised] of code.matchAll(/\/\/ prints (.+)$/gm)) {
        assert.ok(printed.includes(promised), `it printed ${JSON.stringify(printed)}, not "${promised}"`);
      }
    });
  }
});

test("the README has an example that is run", () => {
  assert.ok(runnable.some(({ place }) => place.startsWith("README.md")));
});

test("the fragments in the docs parse", async () => {
  for (const { place, code } of blocks.filter(({ isScript, tag }) => isScript && tag === "fragment")) {
    await assert.doesNotReject(transform(code, { loader: "ts", sourcefile: place }));
  }
});

test("the docs link only to files that exist", () => {
  const broken = pages.flatMap(({ file, text }) =>
    [...text.replace(/```.*?```|`[^`\n]*`/gs, "").matchAll(/\]\((?!\w+:)([^)#\s]+)/g)]
      .filter(([, target]) => !existsSync(inRoot(path.dirname(file), target)))
      .map(([, target]) => `${file}: ${target}`),
  );
  assert.deepEqual(broken, []);
});
