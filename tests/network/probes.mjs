/** Small clients that `Host.probe` runs inside a test network. */

import { createSocket } from "node:dgram";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const STUN_COOKIE = 0x2112a442;

/** Fetches a page, whatever its certificate. */
export async function get(url) {
  const [response] = await once(
    (url.startsWith("https") ? https : http).get(url, { rejectUnauthorized: false }),
    "response",
  );
  return { status: response.statusCode, body: await text(response) };
}

/** Sends `count` STUN requests. Gives how many were answered, the best round trip, and the address that they named. */
export async function stun(address, port, count) {
  const socket = createSocket("udp4");
  const sentAt = [];
  const result = { answered: 0, bestMs: Infinity };
  socket.on("message", (answer) => {
    result.answered++;
    result.bestMs = Math.min(result.bestMs, performance.now() - sentAt[answer.readUInt32BE(8)]);
    result.address = [0, 1, 2, 3].map((i) => answer[28 + i] ^ answer[4 + i]).join(".");
  });
  for (let n = 0; n < count; n++) {
    const request = Buffer.alloc(20);
    request.writeUInt16BE(1);
    request.writeUInt32BE(STUN_COOKIE, 4);
    request.writeUInt32BE(n, 8);
    sentAt.push(performance.now());
    socket.send(request, port, address);
    await sleep(2);
  }
  await sleep(1000);
  return result;
}

/** Asks the local network for a name's IPv4 address until someone answers. */
export async function resolveByMdns(name) {
  const group = "224.0.0.251";
  const socket = createSocket({ type: "udp4", reuseAddr: true });
  await once(socket.bind(5353), "listening");
  socket.addMembership(group);
  const labels = name.split(".").flatMap((label) => [label.length, ...Buffer.from(label)]);
  const query = Buffer.from([0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, ...labels, 0, 0, 1, 0, 1]);
  setInterval(() => socket.send(query, 5353, group), 300);
  for (;;) {
    const [packet] = await once(socket, "message");
    // A response whose first record is this name's: type A, class, lifetime, length, and then the address.
    const record = Buffer.from([...labels, 0, 0, 1]);
    if (packet[2] & 0x80 && packet.indexOf(record) === 12)
      return packet
        .subarray(20 + record.length)
        .subarray(0, 4)
        .join(".");
  }
}
