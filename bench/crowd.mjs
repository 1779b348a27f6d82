/**
 * One coordinator tab gives work to a crowd of linked volunteers, who live in a few other browsers.
 *
 *   node bench/crowd.mjs [volunteers] [browsers]
 *
 * It needs `npm run site` and a server binary. The volunteers of one tab share a GPU device.
 */

import { launchBrowser } from "../scripts/headless.mjs";
import { startServer } from "../scripts/server.mjs";
import { inRoot } from "../scripts/shell.mjs";
import { sharedDevice } from "./shared-device.mjs";

const [count = 300, browserCount = 5] = process.argv.slice(2).map(Number);
const PIECES_EACH = 20;
const IDLE_MS = 5000;

/** @param {Awaited<ReturnType<typeof launchBrowser>>} browser */
async function open(browser) {
  const page = await browser.newPage();
  page.on("pageerror", console.error);
  await page.addInitScript(sharedDevice);
  await page.goto(`${server.url}/healthz`);
  await page.evaluate("import('/tabswarm.js').then((module) => { globalThis.tabswarm = module; })");
  return page;
}

/** @param {{ joinUrl: string, count: number }} options */
async function join({ joinUrl, count }) {
  const { tabswarm } = /** @type {any} */ (globalThis);
  await Promise.all(Array.from({ length: count }, () => tabswarm.joinSwarm(joinUrl)));
}

/** @param {number} workgroups */
async function work(workgroups) {
  const { swarm, tabswarm } = /** @type {any} */ (globalThis);
  const items = workgroups * 64;
  const { outputs, report } = await swarm.run({
    wgsl: `@group(0) @binding(0) var<storage, read_write> out: array<u32>;
      @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { out[id.x] = id.x * 7u + 1u; }`,
    items,
    bindings: { out: tabswarm.output(items, { perItem: 1 }) },
    strategy: "round-robin",
    maxPieceWorkgroups: 1,
  }).result;
  if (outputs.out.some((/** @type {number} */ value, /** @type {number} */ i) => value !== i * 7 + 1)) {
    throw new Error("the result is wrong");
  }
  const workers = report.peers.filter((/** @type {{ items: number }} */ peer) => peer.items > 0).length;
  return `${workers} peers worked, verdict ${report.verification.verdict}`;
}

const server = await startServer({ args: ["--port", "0", "--site", inRoot("dist")] });
const own = await launchBrowser();
const others = await Promise.all(Array.from({ length: browserCount }, () => launchBrowser()));
try {
  const [coordinator, tabs] = await Promise.all([open(own), Promise.all(others.map(open))]);
  const joinUrl = await coordinator.evaluate(
    "tabswarm.createSwarm({ local: false }).then((made) => (globalThis.swarm = made).joinUrl)",
  );
  const devtools = await coordinator.context().newCDPSession(coordinator);
  await devtools.send("Performance.enable");
  const busySeconds = async () =>
    Number((await devtools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration")?.value);

  /** @type {(title: string, phase: () => Promise<unknown>) => Promise<void>} */
  const time = async (title, phase) => {
    const [busyBefore, startMs] = [await busySeconds(), performance.now()];
    const outcome = await phase();
    const seconds = (performance.now() - startMs) / 1000;
    const busy = (100 * ((await busySeconds()) - busyBefore)) / seconds;
    console.log(`${title}: ${seconds.toFixed(1)} s, main thread ${busy.toFixed(0)}% busy; ${outcome}`);
  };
  const links = () =>
    coordinator.evaluate("swarm.peers.filter(({ link }) => link === 'direct').length + ' links are direct'");

  await time(`${count} volunteers join`, async () => {
    const share = (/** @type {number} */ index) => Math.floor((count + index) / browserCount);
    await Promise.all(tabs.map((tab, index) => tab.evaluate(join, { joinUrl: String(joinUrl), count: share(index) })));
    await coordinator.evaluate(`swarm.waitForPeers(${count})`);
    return links();
  });
  await time(`${count * PIECES_EACH} pieces`, () => coordinator.evaluate(work, count * PIECES_EACH));
  await time("idle", () => coordinator.waitForTimeout(IDLE_MS).then(links));
} finally {
  await Promise.all([server.stop(), ...[own, ...others].map((browser) => browser.close())]);
}
