/** `npm run bench -- programs [SENTENCES]`: sentence embeddings across tabs. */

import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { launchBrowser } from "../scripts/headless.mjs";
import { sentenceModelFolder } from "../scripts/models.mjs";
import { startServer } from "../scripts/server.mjs";
import { inRoot } from "../scripts/shell.mjs";
import { figure, table } from "./report.mjs";

/** @import * as Tabswarm from "../web/src/index.js" */
/** @import * as Examples from "../web/examples/index.js" */

const VOLUNTEERS = 3;
const SENTENCES = Number(process.argv[2] ?? 10_000);

/**
 * Runs in a tab. The `known` sentences are spread among the others, and checked.
 * @param {Tabswarm.Swarm} swarm
 * @param {{ url: string, count: number, peers: number, known: { sentences: string[], embeddings: number[][] } }} options
 */
async function timeEmbeddings(swarm, { url, count, peers, known }) {
  const { embed, loadSentenceModel } = /** @type {typeof Examples} */ (await import(url));
  const model = await loadSentenceModel("/model/");
  const sentence = (/** @type {number} */ index) => known.sentences[(index / 8) % known.sentences.length];
  const sentences = Array.from(
    { length: count },
    (_, index) => sentence(index) ?? `Entry ${index} of the ledger was copied by a clerk in ${1500 + (index % 499)}.`,
  );
  await swarm.waitForPeers(peers);
  const start = performance.now();
  const vectors = await embed(swarm, model, sentences);
  const [seconds, { bytesSent, bytesReceived }] = [(performance.now() - start) / 1000, swarm.stats()];
  const errors = vectors.map((vector, index) => {
    const expected = known.embeddings[(index / 8) % known.sentences.length] ?? [];
    return Math.max(0, ...expected.map((value, at) => Math.abs(value - (vector[at] ?? Number.NaN))));
  });
  return { seconds, bytesSent, bytesReceived, error: Math.max(...errors) };
}

const site = mkdtempSync(path.join(os.tmpdir(), "tabswarm-bench-"));
cpSync(inRoot("dist"), site, { recursive: true });
cpSync(sentenceModelFolder, path.join(site, "model"), { recursive: true });
const server = await startServer({ args: ["--port", "0", "--site", site] });
const browser = await launchBrowser();

async function openTab() {
  const page = await browser.newPage();
  await page.goto(`${server.url}/healthz`);
  return page;
}

try {
  const coordinator = await openTab();
  const swarm = await coordinator.evaluateHandle(async (url) => {
    return /** @type {typeof Tabswarm} */ (await import(url)).createSwarm({ server: location.origin, local: false });
  }, "/tabswarm.js");
  const joinUrl = await swarm.evaluate((swarm) => swarm.joinUrl);
  for (let count = 0; count < VOLUNTEERS; count++) {
    await (await openTab()).evaluate(
      async ({ url, joinUrl }) => void (await /** @type {typeof Tabswarm} */ (await import(url)).joinSwarm(joinUrl)),
      { url: "/tabswarm.js", joinUrl },
    );
  }
  const known = JSON.parse(readFileSync(inRoot("tests/fixtures/embeddings.json"), "utf8"));
  const found = await swarm.evaluate(timeEmbeddings, {
    url: "/examples.js",
    count: SENTENCES,
    peers: VOLUNTEERS,
    known,
  });
  table(`${SENTENCES} sentence embeddings on ${VOLUNTEERS} tabs`, [
    "seconds",
    "MB sent",
    "MB received",
    "largest error",
  ])(
    ...[found.seconds, found.bytesSent / 1e6, found.bytesReceived / 1e6].map((value) => figure(value)),
    found.error.toExponential(1),
  );
  if (!(found.error < 1e-4)) process.exitCode = 1;
} finally {
  await browser.close();
  await server.stop();
  rmSync(site, { recursive: true });
}
