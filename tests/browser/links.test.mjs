// Links between real tabs. TABSWARM_SOAK=1 runs the transfers at their full sizes, which takes minutes.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { sharedDevice } from "../../bench/shared-device.mjs";
import { findStockServer } from "../../scripts/toolchain.mjs";
import { binary, faults, freeze, inRoot, isolation, loadApi, prerequisite, rigTest, until } from "../support/index.mjs";
import { echo, interceptDescriptions, watchWebRtc } from "../support/links.mjs";
import { serve } from "../support/static-site.mjs";

const isSoak = process.env.TABSWARM_SOAK === "1";

/** The namespace's own dead-end address. */
const OWN_ADDRESS = "10.77.0.1";

const CHROMIUM_MAX_CONNECTIONS = 500;

const coordinate = (rig, init = []) => rig.coordinator({ local: false }, { init: [echo, ...init] });

const linkOf = (coordinator, id) => coordinator.evaluate((id) => swarm.peers.find((peer) => peer.id === id)?.link, id);

const linked = (coordinator, id, link) => until(async () => (await linkOf(coordinator, id)) === link);

async function recruit(rig, coordinator, link, options) {
  const volunteer = await rig.volunteer(coordinator.joinUrl, {}, options);
  await linked(coordinator, volunteer.peerId, link);
  return volunteer;
}

async function assertEchoes(coordinator, id, bytes = 100_000, options = {}) {
  const wrong = await coordinator.evaluate(
    ([bytes, options]) => echo(bytes, options),
    [bytes, { peers: [id], ...options }],
  );
  assert.equal(wrong, 0, `wrong words among ${bytes} bytes`);
}

/** Gives a function that says whether the peer has been in the swarm at every moment since. */
async function watchPresence(coordinator, id) {
  await coordinator.evaluate((id) => {
    globalThis.hasStayed = true;
    swarm.addEventListener("peerschange", () => (hasStayed &&= swarm.peers.some((peer) => peer.id === id)));
  }, id);
  return () => coordinator.evaluate(() => hasStayed);
}

rigTest("arrays of awkward sizes cross to a tab, a relayed tab and a native peer, and back", async (rig) => {
  const coordinator = await coordinate(rig);
  const ids = [
    (await recruit(rig, coordinator, "direct")).peerId,
    (await recruit(rig, coordinator, "relay", { init: faults.noWebRtc })).peerId,
  ];
  const args = [
    "volunteer",
    coordinator.joinUrl,
    "--name",
    "native",
    "--max-devices",
    "1",
    "--state-dir",
    rig.folder(),
  ];
  const native = spawn(binary("tabswarm"), args, { stdio: "ignore" });
  rig.defer(() => native.kill("SIGKILL"));
  ids.push(await until(() => coordinator.evaluate(() => swarm.peers.find(({ name }) => name === "native")?.id)));
  await linked(coordinator, ids[2], "direct");
  // Arrays hold whole words. The Rust tests send each size to the byte, and the empty message.
  for (const bytes of [4, 61_436, 61_440, 65_532, 65_536, 65_540, 262_148, isSoak ? 50e6 : 3e6]) {
    for (const id of ids) await assertEchoes(coordinator, id, bytes);
  }
});

rigTest("a slow receiver gets everything, with bounded buffers and its heartbeats", async (rig, t) => {
  const coordinator = await coordinate(rig, [watchWebRtc]);
  const volunteer = await recruit(rig, coordinator, "direct", { init: watchWebRtc });
  const hasStayed = await watchPresence(coordinator, volunteer.peerId);
  await volunteer.evaluate(() => {
    const HEARTBEAT = 4;
    globalThis.beatsMs = [];
    globalThis.onFrame = (frame) => {
      if (frame[0] === HEARTBEAT) beatsMs.push(performance.now());
      const untilMs = performance.now() + frame.length / 4000;
      while (performance.now() < untilMs);
    };
  });
  await coordinator.evaluate(() => {
    globalThis.mostBuffered = 0;
    const send = RTCDataChannel.prototype.send;
    RTCDataChannel.prototype.send = function (frame) {
      send.call(this, frame);
      globalThis.mostBuffered = Math.max(globalThis.mostBuffered, this.bufferedAmount);
    };
  });
  // A link may move its bulk to the relay, which is not slowed, so one transfer can end between two heartbeats.
  const [bytes, fewestRounds] = isSoak ? [100e6, 3] : [30e6, 1];
  const lacksBeats = () => volunteer.evaluate(() => beatsMs.length < 3);
  for (let round = 0; round < fewestRounds || (round < 30 && (await lacksBeats())); round++) {
    await assertEchoes(coordinator, volunteer.peerId, bytes, { isOneWay: true });
  }
  const mostBuffered = await coordinator.evaluate(() => mostBuffered);
  const beatsMs = await volunteer.evaluate(() => beatsMs);
  const longestGapMs = Math.max(...beatsMs.slice(1).map((ms, i) => ms - beatsMs[i]));
  t.diagnostic(`at most ${mostBuffered} bytes were buffered, and heartbeats came ${Math.round(longestGapMs)} ms apart`);
  assert.ok(mostBuffered > 0 && mostBuffered <= 4 * 2 ** 20);
  assert.ok(beatsMs.length >= 3 && (await hasStayed()));
});

rigTest("a link opens on the relay when WebRTC is late, and turns direct mid-transfer", async (rig, t) => {
  const coordinator = await coordinate(rig);
  const holdOffers =
    "globalThis.onDescription = () => new Promise((go) => Object.assign(globalThis, { go, at: Date.now() }))";
  const volunteer = await recruit(rig, coordinator, "relay", { init: [interceptDescriptions, holdOffers] });
  t.diagnostic(`the relay took over ${await volunteer.evaluate(() => Date.now() - at)} ms after the offer`);
  const hasStayed = await watchPresence(coordinator, volunteer.peerId);
  const busy = coordinator.evaluate(async () => {
    let wrong = 0;
    while (swarm.peers[0].link === "relay") wrong += await echo(8e6, { isOneWay: true });
    return wrong;
  });
  await until(() => volunteer.evaluate(() => volunteer.stats().bytesReceived > 1e6));
  await volunteer.evaluate(() => go());
  assert.equal(await busy, 0);
  await assertEchoes(coordinator, volunteer.peerId);
  assert.ok(await hasStayed());
});

rigTest("a STUN server that never answers holds up no link", { needs: [isolation] }, async (rig, t) => {
  const stun = createSocket("udp4").bind(0, OWN_ADDRESS);
  rig.defer(() => stun.close());
  await once(stun, "listening");
  const asked = once(stun, "message");
  await rig.startServer({ args: ["--ice", `stun:${OWN_ADDRESS}:${stun.address().port}`] });
  const noteGathering = "globalThis.onDescription = () => { globalThis.gathering = connections[0].iceGatheringState; }";
  const coordinator = await coordinate(rig, [watchWebRtc, interceptDescriptions, noteGathering]);
  const tab = await rig.tab();
  const elapsedMs = await tab.evaluate(async (joinUrl) => {
    const startMs = performance.now();
    const volunteer = await tabswarm.joinSwarm(joinUrl);
    while (volunteer.stats().link !== "direct") await new Promise((resolve) => setTimeout(resolve, 10));
    return performance.now() - startMs;
  }, coordinator.joinUrl);
  t.diagnostic(`joining took ${Math.round(elapsedMs)} ms`);
  await asked;
  assert.equal(await coordinator.evaluate(() => gathering), "gathering", "the answer waited for the STUN server");
});

rigTest("a malformed offer, answer or candidate harms only its sender's link", async (rig) => {
  const coordinator = await coordinate(rig);
  const bystander = await recruit(rig, coordinator, "direct");
  const hasStayed = await watchPresence(coordinator, bystander.peerId);
  const badSdp = `Object.assign(RTCPeerConnection.prototype, {
    createOffer: async () => ({ sdp: "nonsense" }),
    createAnswer: async () => ({ sdp: "nonsense" }),
    setLocalDescription: async () => {},
  })`;
  const badCandidates = `RTCIceCandidate.prototype.toJSON = () => ({ candidate: "candidate:nonsense", sdpMid: "9" })`;
  await assertEchoes(coordinator, (await recruit(rig, coordinator, "relay", { init: badSdp })).peerId);
  await assertEchoes(coordinator, (await recruit(rig, coordinator, "direct", { init: badCandidates })).peerId);

  // The bystander's tab also volunteers for a coordinator whose offers are malformed.
  const rogue = await coordinate(rig, [badSdp]);
  const id = await bystander.evaluate(async (joinUrl) => (await tabswarm.joinSwarm(joinUrl)).id, rogue.joinUrl);
  await linked(rogue, id, "relay");
  await assertEchoes(coordinator, bystander.peerId);
  assert.ok(await hasStayed());
});

rigTest("a volunteer reloads 50 times, mid-handshake or mid-transfer, and nobody else is hurt", async (rig) => {
  const coordinator = await coordinate(rig);
  const bystander = await recruit(rig, coordinator, "direct");
  const hasStayed = await watchPresence(coordinator, bystander.peerId);
  const restless = await recruit(rig, coordinator, "direct", { init: [watchWebRtc, interceptDescriptions] });
  for (let round = 0; round < 50; round++) {
    await restless.reload();
    await loadApi(restless);
    const isMidTransfer = round % 2 === 1;
    const moment = restless.evaluate(
      ([joinUrl, isMidTransfer]) =>
        new Promise((resolve) => {
          if (isMidTransfer) globalThis.onFrame = (frame) => frame.length > 60_000 && resolve();
          else globalThis.onDescription = () => new Promise(() => resolve());
          tabswarm.joinSwarm(joinUrl).catch(() => {});
        }),
      [coordinator.joinUrl, isMidTransfer],
    );
    if (isMidTransfer) {
      await linked(coordinator, restless.peerId, "direct");
      await coordinator.evaluate((id) => {
        globalThis.transfer = new AbortController();
        echo(4e6, { isOneWay: true, peers: [id], signal: transfer.signal }).catch(() => {});
      }, restless.peerId);
    } else {
      await coordinator.evaluate(() => globalThis.transfer?.abort());
      await until(async () => !(await linkOf(coordinator, restless.peerId)));
    }
    await moment;
  }
  await assertEchoes(coordinator, restless.peerId);
  await assertEchoes(coordinator, bystander.peerId);
  assert.ok(await hasStayed());
  assert.equal(await coordinator.evaluate(() => swarm.peers.length), 2);
});

rigTest("after 600 joins and leaves, some abandoned half way, the next volunteer gets work", async (rig, t) => {
  const countConnections = `{
    const create = RTCPeerConnection.prototype.createOffer;
    globalThis.offers = 0;
    RTCPeerConnection.prototype.createOffer = function () { offers++; return create.call(this); };
  }`;
  const coordinator = await coordinate(rig, [countConnections]);
  const crowd = await rig.tab({ init: [sharedDevice, interceptDescriptions] });
  const [batch, batches] = [20, 30];
  for (let round = 0; round < batches; round++) {
    await crowd.evaluate(
      async ([joinUrl, batch, isAbandoned]) => {
        const pause = () => new Promise((resolve) => setTimeout(resolve, 20));
        let offers = 0;
        globalThis.onDescription = () => {
          offers++;
          return isAbandoned ? new Promise(() => {}) : undefined;
        };
        const leaving = new AbortController();
        const reportUnlessLeaving = (error) => leaving.signal.aborted || reportError(error);
        const volunteers = [];
        for (let n = 0; n < batch; n++) {
          const joining = tabswarm.joinSwarm(joinUrl, { signal: leaving.signal });
          joining.then((volunteer) => volunteers.push(volunteer), reportUnlessLeaving);
        }
        const countLinked = () => volunteers.filter((volunteer) => volunteer.stats().link).length;
        while (countLinked() < batch && !(isAbandoned && offers === batch)) await pause();
        leaving.abort();
      },
      [coordinator.joinUrl, batch, round % 5 === 4],
    );
  }
  const last = await recruit(rig, coordinator, "direct");
  await assertEchoes(coordinator, last.peerId);
  await until(() => coordinator.evaluate(() => swarm.peers.length === 1));
  // Where a collection came late, a few links were relayed.
  const connections = await coordinator.evaluate(() => offers);
  assert.ok(connections > CHROMIUM_MAX_CONNECTIONS, `${connections} connections`);

  const devtools = await coordinator.context().newCDPSession(coordinator);
  await devtools.send("Performance.enable");
  const { metrics } = await devtools.send("Performance.getMetrics");
  const uncollected = metrics.find(({ name }) => name === "RTCPeerConnections").value;
  t.diagnostic(`${connections} connections were made, and ${uncollected} are not yet collected`);
});

rigTest("a coordinator that was frozen keeps its links, and takes newcomers", async (rig) => {
  const browser = await rig.launch({ canHide: true });
  const coordinator = await rig.coordinator({ local: false }, { init: echo, browser });
  const volunteer = await recruit(rig, coordinator, "direct");
  const hasStayed = await watchPresence(coordinator, volunteer.peerId);
  const thaw = await freeze(coordinator);
  await sleep(isSoak ? 30_000 : 10_000);
  await thaw();
  await assertEchoes(coordinator, volunteer.peerId);
  await recruit(rig, coordinator, "direct");
  assert.ok(await hasStayed());
});

rigTest("a browser that is killed is noticed long before its heartbeats are missed", async (rig, t) => {
  const coordinator = await coordinate(rig);
  const browser = await rig.launch();
  await recruit(rig, coordinator, "direct", { browser });
  await browser.close();
  const startMs = performance.now();
  await until(() => coordinator.evaluate(() => swarm.peers.length === 0), { timeoutMs: 50_000 });
  t.diagnostic(`it took ${Math.round(performance.now() - startMs)} ms`);
});

rigTest(
  "a swarm forms through the stock matchbox_server",
  { needs: [isolation, prerequisite("matchbox_server", findStockServer())] },
  async (rig) => {
    const address = "127.0.0.1:3536";
    const stock = spawn(findStockServer(), [address], { stdio: "ignore" });
    rig.defer(() => stock.kill("SIGKILL"));
    await until(() => fetch(`http://${address}/health`).catch(() => {}));
    const site = await serve(rig, inRoot("dist"));
    const [coordinator, ...volunteers] = await Promise.all(
      [0, 1, 2].map(() => rig.open(`${site}tabswarm.js`, { init: echo })),
    );
    await Promise.all([coordinator, ...volunteers].map(loadApi));
    const joinUrl = await coordinator.evaluate(async (server) => {
      globalThis.swarm = await tabswarm.createSwarm({ server, local: false });
      return swarm.joinUrl;
    }, `ws://${address}`);
    for (const volunteer of volunteers) {
      const id = await volunteer.evaluate(async (joinUrl) => (await tabswarm.joinSwarm(joinUrl)).id, joinUrl);
      await linked(coordinator, id, "direct");
      await assertEchoes(coordinator, id);
    }
  },
);
