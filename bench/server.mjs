/**
 * Loads one real server with 10,000 signaling connections, then floods it, and reports memory and delay. Linux only.
 *
 *   TABSWARM_BIN=target/release node bench/server.mjs [--tls]
 */

import { generateKeyPairSync, randomBytes, sign } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { WebSocket } from "ws";
import { isolationPrefix } from "../scripts/isolate.mjs";
import { startServer } from "../scripts/server.mjs";
import { run } from "../scripts/shell.mjs";

const SWARMS = 100;
const PEERS_PER_SWARM = 100;
const TARGET_MB = 300;

/** About the size of a data channel's offer with its candidates. */
const OFFER = { Offer: "x".repeat(1000) };

/** Slow enough to stay within a volunteer's rate. */
const PROBE_INTERVAL_MS = 12;
const PROBES = 500;

/** Node would otherwise make a context for each connection, which costs more than the handshake. */
const TLS = { rejectUnauthorized: false, secureContext: createSecureContext() };

/** @typedef {{ socket: WebSocket, id: string }} Peer */
/** @typedef {{ room: string, coordinator: Peer }} Swarm */

/**
 * @param {string} url
 * @param {(nonce: string) => object} [answerChallenge]
 * @returns {Promise<Peer>}
 */
function connect(url, answerChallenge) {
  const socket = new WebSocket(url, TLS);
  return new Promise((resolve, reject) => {
    socket.on("error", reject).on("message", function greet(message) {
      const event = JSON.parse(`${message}`);
      if (event.Challenge) socket.send(JSON.stringify(answerChallenge?.(event.Challenge.nonce)));
      if (event.Refused) reject(new Error(event.Refused.message));
      if (event.IdAssigned) resolve({ socket: socket.off("message", greet), id: event.IdAssigned });
    });
  });
}

/**
 * @param {string} receiver
 * @param {unknown} data
 */
const signal = (receiver, data) => JSON.stringify({ Signal: { receiver, data } });

/**
 * A swarm whose coordinator answers every offer.
 * @param {string} server
 * @returns {Promise<Swarm>}
 */
async function host(server) {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const key = publicKey.export({ format: "jwk" }).x ?? "";
  const room = `${server}/swarm-${key}?tabswarm=1`;
  const coordinator = await connect(`${room}&seat=coordinator`, (nonce) => {
    const statement = [
      Buffer.from("tabswarm host 1\0"),
      Buffer.from(key, "base64url"),
      Buffer.from(nonce, "base64url"),
    ];
    const signature = [...sign(null, Buffer.concat(statement), privateKey)];
    return { Host: { signature, instance: randomBytes(32).toString("base64url") } };
  });
  coordinator.socket.on("message", (message) => {
    const { sender, data } = JSON.parse(`${message}`).Signal ?? {};
    if (data?.Offer) coordinator.socket.send(signal(sender, { Answer: data.Offer }));
  });
  return { room, coordinator };
}

/**
 * Sends an offer, and gives the milliseconds until its answer.
 * @param {Peer} volunteer
 * @param {Swarm} swarm
 */
async function roundTrip({ socket }, { coordinator }) {
  const start = performance.now();
  socket.send(signal(coordinator.id, OFFER));
  await once(socket, "message");
  return performance.now() - start;
}

/** @param {Swarm} swarm */
async function join(swarm) {
  const volunteer = await connect(`${swarm.room}&seat=volunteer`);
  await roundTrip(volunteer, swarm);
  return volunteer;
}

/**
 * @param {Peer} volunteer
 * @param {Swarm} swarm
 */
async function describeDelay(volunteer, swarm) {
  const times = [];
  while (times.length < PROBES) {
    times.push(await roundTrip(volunteer, swarm));
    await sleep(PROBE_INTERVAL_MS);
  }
  times.sort((a, b) => a - b);
  return `median ${times[PROBES / 2]?.toFixed(2)} ms, 99th percentile ${times[PROBES * 0.99]?.toFixed(2)} ms`;
}

/**
 * Signals the coordinator as fast as the server takes it, until the socket is ended.
 * @param {Peer} flooder
 * @param {Swarm} swarm
 */
async function flood({ socket }, { coordinator }) {
  const message = signal(coordinator.id, "x".repeat(1000));
  while (socket.readyState === WebSocket.OPEN) {
    for (let n = 0; n < 1000 && socket.bufferedAmount < 1 << 20; n++) socket.send(message);
    await sleep(10);
  }
}

/** @param {boolean} isSecure */
async function measure(isSecure) {
  const state = mkdtempSync(path.join(os.tmpdir(), "tabswarm-bench-"));
  // Every connection comes from one address.
  const limits = ["--max-per-address", "16000", "--joins-per-second", "16000"];
  const tls = isSecure ? ["--self-signed", "--state-dir", state] : [];
  const server = await startServer({ args: ["--port", "0", ...limits, ...tls] });
  rmSync(state, { recursive: true });
  const peakKib = () => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))?.[1]);
  const url = server.url.replace("http", "ws");

  const start = performance.now();
  const peers = [];
  let swarm;
  do {
    swarm = await host(url);
    peers.push(
      swarm.coordinator,
      ...(await Promise.all(
        Array(PEERS_PER_SWARM - 1)
          .fill(swarm)
          .map(join),
      )),
    );
  } while (peers.length < SWARMS * PEERS_PER_SWARM);
  const seconds = (performance.now() - start) / 1000;
  console.log(`${peers.length} joined, and had an offer answered, in ${seconds.toFixed(1)} s`);

  const [honest, flooder] = [await join(swarm), await join(swarm)];
  console.log(`Offer and answer, quiet:   ${await describeDelay(honest, swarm)}`);
  const flooding = flood(flooder, swarm);
  console.log(`Offer and answer, flooded: ${await describeDelay(honest, swarm)}`);
  flooder.socket.terminate();
  await flooding;

  // Long enough for every socket to have been pinged.
  await sleep(10_000);
  const open = peers.filter(({ socket }) => socket.readyState === WebSocket.OPEN).length;
  const peakMb = (peakKib() * 1024) / 1e6;
  console.log(`${open} still open; the server's peak resident memory is ${peakMb.toFixed(0)} MB`);
  process.exitCode = open === peers.length && peakMb < TARGET_MB ? 0 : 1;
  await server.stop();
}

const prefix = process.env.TABSWARM_ISOLATED ? undefined : isolationPrefix();
await (prefix ? run([...prefix, ...process.argv]) : measure(process.argv.includes("--tls")));
