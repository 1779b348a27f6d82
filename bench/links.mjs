/**
 * Times a link against a bare data channel, between the same two browsers, in turns.
 *
 *   node bench/links.mjs [--no-build] [MiB] [rounds]
 *
 * It needs `npm run setup` and a server binary; set TABSWARM_BIN=target/release for a fair figure of the relay.
 */

import { parseArgs } from "node:util";
import { launchBrowser } from "../scripts/headless.mjs";
import { startServer } from "../scripts/server.mjs";
import { inTarget, run } from "../scripts/shell.mjs";
import { setUpToolchain } from "../scripts/toolchain.mjs";

const { values, positionals } = parseArgs({ options: { "no-build": { type: "boolean" } }, allowPositionals: true });
const [mebibytes = 64, rounds = 5] = positionals.map(Number);
const site = inTarget("link-meter");

/** @typedef {import("playwright-core").Page} Page */

async function build() {
  await setUpToolchain();
  const target = "wasm32-unknown-unknown";
  await run(["cargo", "build", "--release", "--target", target, "-p", "tabswarm-net", "--example", "link_meter"]);
  await run([
    "wasm-bindgen",
    "--target",
    "web",
    "--out-dir",
    site,
    inTarget(target, "release/examples/link_meter.wasm"),
  ]);
}

/**
 * Sets up one end of both kinds of connection. `expect(count)` resolves once that many more MiB have come.
 * @param {{ link?: string, relayOnly?: boolean }} options
 */
async function start({ link, relayOnly }) {
  const tab = /** @type {any} */ (globalThis);
  const { default: init, Meter } = await import(`${tab.location.origin}/link_meter.js`);
  await init();
  let missing = 0;
  let done = () => {};
  const count = (/** @type {number} */ bytes) => {
    missing -= bytes;
    if (missing <= 0) done();
  };
  tab.expect = (/** @type {number} */ mebibytes) => {
    missing = mebibytes * 2 ** 20;
    tab.arrival = new Promise((resolve) => {
      done = () => resolve(0);
    });
  };
  tab.peers = {};
  const listen = (/** @type {string} */ kind, /** @type {string} */ peer) => {
    if (kind === "message") count(2 ** 20);
    else tab.peers[kind] = peer;
  };
  tab.meter = await (link ? Meter.join(link, relayOnly, listen) : Meter.host(tab.location.origin, listen));
  tab.connection = new tab.RTCPeerConnection();
  tab.channel = tab.connection.createDataChannel("bare", { negotiated: true, id: 0 });
  tab.channel.onmessage = (/** @type {any} */ event) => count(event.data.byteLength);
  return tab.meter.link();
}

/** @param {unknown} remote The other end's description, if it has one. */
async function describe(remote) {
  const { connection } = /** @type {any} */ (globalThis);
  if (remote) await connection.setRemoteDescription(remote);
  if (!connection.localDescription) await connection.setLocalDescription();
  while (connection.iceGatheringState !== "complete") await new Promise((resolve) => setTimeout(resolve, 20));
  return connection.localDescription.toJSON();
}

/** @param {{ route: string, mebibytes: number }} options */
async function send({ route, mebibytes }) {
  const { channel, meter, peers } = /** @type {any} */ (globalThis);
  if (route !== "bare") return meter.send(peers[route], mebibytes);
  const frame = new Uint8Array(60 * 1024);
  channel.bufferedAmountLowThreshold = 2 ** 21;
  for (let sent = 0; sent < mebibytes * 2 ** 20; sent += frame.length) {
    if (channel.bufferedAmount > 2 ** 22) await new Promise((resolve) => (channel.onbufferedamountlow = resolve));
    channel.send(frame);
  }
}

/** @type {(sender: Page, receiver: Page, route: string) => Promise<number>} */
async function megabytesPerSecond(sender, receiver, route) {
  await receiver.evaluate(`expect(${mebibytes})`);
  const startMs = performance.now();
  await Promise.all([sender.evaluate(send, { route, mebibytes }), receiver.evaluate("arrival")]);
  return (mebibytes * 2 ** 20) / 1e3 / (performance.now() - startMs);
}

if (!values["no-build"]) await build();
const server = await startServer({ args: ["--port", "0", "--site", site] });
const launch = () => launchBrowser({ gpu: false });
const browsers = await Promise.all([launch(), launch(), launch()]);
try {
  const [sender, direct, relayed] = await Promise.all([
    browsers[0].newPage(),
    browsers[1].newPage(),
    browsers[2].newPage(),
  ]);
  for (const page of [sender, direct, relayed]) {
    page.on("pageerror", console.error);
    await page.goto(`${server.url}/healthz`);
  }
  const link = await sender.evaluate(start, {});
  await direct.evaluate(start, { link, relayOnly: false });
  await sender.waitForFunction(() => /** @type {any} */ (globalThis).peers.direct);
  await relayed.evaluate(start, { link, relayOnly: true });
  await sender.evaluate(describe, await direct.evaluate(describe, await sender.evaluate(describe, undefined)));
  await sender.waitForFunction(() => {
    const { peers, channel } = /** @type {any} */ (globalThis);
    return peers.relay && peers.relay !== peers.direct && channel.readyState === "open";
  });

  /** @type {Record<string, number[]>} */
  const rates = { bare: [], direct: [], relay: [] };
  for (let round = 0; round < rounds; round++) {
    for (const [route, seen] of Object.entries(rates)) {
      seen.push(await megabytesPerSecond(sender, route === "relay" ? relayed : direct, route));
    }
  }
  for (const [route, seen] of Object.entries(rates)) {
    const sorted = seen.toSorted((a, b) => a - b).map((rate) => rate.toFixed(1));
    console.log(`${route}: median ${sorted[sorted.length >> 1]} MB/s, from ${sorted[0]} to ${sorted.at(-1)}`);
  }
} finally {
  await Promise.all([server.stop(), ...browsers.map((browser) => browser.close())]);
}
