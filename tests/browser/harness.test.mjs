/** The harness's own promises. A fault that it only pretended to cause would let other tests pass for nothing. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { freeze, hide, Rig, rigTest, until } from "../support/index.mjs";

rigTest("a hidden tab is hidden, and a frozen tab runs nothing", async (rig) => {
  const page = await rig.open("about:blank", { browser: await rig.launch({ canHide: true }) });
  const show = await hide(page);
  assert.equal(await page.evaluate(() => document.visibilityState), "hidden");
  await show();
  await until(() => page.evaluate(() => document.visibilityState === "visible"));

  await page.evaluate(() => {
    globalThis.events = [];
    for (const type of ["freeze", "resume"]) document.addEventListener(type, () => events.push(type));
    setInterval(() => events.push("tick"), 10);
  });
  const wake = await freeze(page);
  await sleep(1500);
  await wake();
  await until(() => page.evaluate(() => events.includes("resume")));
  const events = await page.evaluate(() => events);
  assert.equal(events[events.indexOf("freeze") + 1], "resume");
});

rigTest("an uncaught error in a tab fails its test", async (outer) => {
  const rig = new Rig();
  const page = await rig.open("about:blank", { browser: await outer.launch({ prefix: ["env", "A=it's"] }) });
  await page.evaluate(() => void Promise.reject(new Error("nobody caught this")));
  await until(() => rig.errors.length > 0);
  await assert.rejects(rig.close(), /nobody caught this/);
});
