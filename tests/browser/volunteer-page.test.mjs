import assert from "node:assert/strict";
import { faults, rigTest } from "../support/index.mjs";
import { assertAccessible, button, openVolunteer, reaches, shows, startVolunteer } from "../support/pages.mjs";

/** A battery that `unplug()` takes off the mains, no pressure sensor, and a wake lock that `isAwake` follows. */
const laptop = `
  const battery = Object.assign(new EventTarget(), { charging: true });
  navigator.getBattery = async () => battery;
  globalThis.unplug = () => Object.assign(battery, { charging: false }).dispatchEvent(new Event("chargingchange"));
  delete globalThis.PressureObserver;
  WakeLock.prototype.request = async () => {
    globalThis.isAwake = true;
    return { released: false, release() { this.released = true; globalThis.isAwake = false; } };
  };`;

rigTest("a volunteer consents, works, pauses and stops by keyboard, and its settings are remembered", async (rig) => {
  const coordinator = await rig.coordinator({ name: "The lab", local: false });
  const page = await openVolunteer(rig, coordinator.joinUrl, { settings: { easesOff: true }, init: [laptop] });
  await shows(page, "h1", "The lab would like to borrow your GPU");
  await page.getByText("Name and limits").click();
  await page.getByLabel("Your name").fill("lab desktop");
  await page.getByLabel("Keep the screen awake").check();
  await page.getByLabel("GPU share").press("ArrowLeft");
  await assertAccessible(page);
  assert.equal(await coordinator.evaluate(() => swarm.peers.length), 0, "it joined before Start");

  await page.reload();
  await shows(page, "#share-value", "95%");
  await button(page, "Start").press("Enter");
  await reaches(page, "idle");
  await page.waitForFunction(() => globalThis.isAwake);
  const { peers } = await coordinator.evaluate(async () => (await swarm.run(examples.primes.job(1e6)).result).report);
  assert.deepEqual(
    peers.filter(({ items }) => items > 0).map(({ name }) => name),
    ["lab desktop"],
  );
  await shows(page, "#pieces", /^[1-9]/);
  await assertAccessible(page);

  await page.evaluate(() => unplug());
  await shows(page, "#share-note", "Eased to 25% while on battery");

  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  await coordinator.waitForFunction(() => swarm.peers[0].status === "paused");
  await button(page, "Resume").press("Enter");
  await reaches(page, "idle");
  await button(page, "Stop").press("Enter");
  await shows(page, "h1", "Thank you");
  await page.waitForFunction(() => !isAwake);
  await coordinator.waitForFunction(() => swarm.peers.length === 0);

  await page.keyboard.press("Enter");
  await coordinator.evaluate(() => swarm.waitForPeers(1));
});

rigTest("a volunteer that cannot join is told why, and what to do", async (rig) => {
  const { joinUrl } = await rig.coordinator();
  const withoutGpu = await rig.launch({ gpu: false, args: ["--host-resolver-rules=MAP lan.test 127.0.0.1"] });
  const insecure = Object.assign(new URL(joinUrl), { hostname: "lan.test" }).href;
  for (const [address, options, reason, advice] of [
    [joinUrl, { init: faults.noWebGpu }, /no WebGPU/i, "up-to-date Chrome"],
    [joinUrl, { browser: withoutGpu }, /adapter/, "graphics acceleration"],
    [insecure, { browser: withoutGpu }, /secure|https/i, "--lan"],
  ]) {
    const page = await rig.open(address, options);
    await reaches(page, "unsupported");
    assert.match(await page.locator("#error").textContent(), reason);
    await shows(page, "#advice", advice);
    assert.ok(await button(page, "Start").isHidden());
    await page.close();
  }

  const page = await rig.open(joinUrl.slice(0, joinUrl.indexOf("#") + 20));
  await shows(page, "h1", "This link does not work");
  await assertAccessible(page);
  await page.getByLabel("Join link").fill(joinUrl);
  await button(page, "Open link").click();
  await reaches(page, "ready");
});

rigTest("a volunteer pauses at its data limit, and goes on when that is raised", async (rig) => {
  const coordinator = await rig.coordinator({ local: false });
  const page = await startVolunteer(rig, coordinator.joinUrl, { settings: { dataLimitMb: 10 } });
  const last = coordinator.evaluate(async () => {
    const wgsl = `@group(0) @binding(0) var<storage> table: array<u32>;
      @group(0) @binding(1) var<storage, read_write> last: u32;
      @compute @workgroup_size(1) fn main() { last = table[arrayLength(&table) - 1u]; }`;
    const bindings = { table: new Uint32Array(4e6).map((_, index) => index), last: tabswarm.output(1) };
    return (await swarm.run({ wgsl, items: 1, bindings, verify: "none" }).result).outputs.last[0];
  });
  await shows(page, "h1", "Data limit reached");
  await page.getByText("Name and limits", { exact: true }).click();
  await page.getByLabel("Data limit").selectOption("100");
  assert.equal(await last, 4e6 - 1);
});
