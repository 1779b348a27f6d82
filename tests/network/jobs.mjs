/** The swarms and jobs that the network tests run. Coordinators take no share, so all work crosses the network. */

import assert from "node:assert/strict";
import { until } from "../support/index.mjs";

/** OEIS A006880. */
const PRIMES_UP_TO_A_MILLION = 78_498;

/** A coordinator on one host and a volunteer on another, linked. */
export async function formSwarm(rig, origin, coordinatorHost, volunteerHost, swarmOptions = {}) {
  const [near, far] = await Promise.all([coordinatorHost.launch(), volunteerHost.launch()]);
  const coordinator = await rig.coordinator({ local: false, ...swarmOptions }, { origin, browser: near });
  const volunteer = await rig.volunteer(coordinator.joinUrl, { name: "first" }, { browser: far });
  await coordinator.evaluate(() => swarm.waitForPeers(1));
  const addVolunteer = (name) => rig.volunteer(coordinator.joinUrl, { name }, { browser: far });
  return { coordinator, volunteer, addVolunteer };
}

export const linksOf = (coordinator) =>
  coordinator.evaluate(() => Object.fromEntries(swarm.peers.map(({ name, link }) => [name, link])));

/** Counts primes, then runs a job that sends 1 MB each way, and checks both. */
export async function assertJobsEndRight(coordinator) {
  const outcome = await coordinator.evaluate(async () => {
    const primes = await swarm.run({ ...examples.primes.job(1e6), maxPieceWorkgroups: 32 }).result;
    const items = 1 << 18;
    const values = Uint32Array.from({ length: items }, () => Math.random() * 2 ** 32);
    const { outputs, report } = await swarm.run({
      wgsl: `
        @group(0) @binding(0) var<storage, read> values: array<u32>;
        @group(0) @binding(1) var<storage, read_write> mixed: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
          mixed[id.x] = values[id.x] ^ id.x;
        }`,
      items,
      bindings: { values, mixed: tabswarm.output(items, { perItem: 1 }) },
      // An audited piece's result need not travel, and every word is checked below.
      verify: "none",
    }).result;
    return {
      primes: Number(primes.outputs.count[0]),
      rightWords: values.filter((value, i) => outputs.mixed[i] === (value ^ i) >>> 0).length,
      verdicts: [primes.report, report].map(({ verification }) => verification.verdict),
      statuses: [...new Set([...primes.report.peers, ...report.peers].map(({ status }) => status))],
      hasCrossed: swarm.stats().bytesSent > 4 * items && swarm.stats().bytesReceived > 4 * items,
    };
  });
  assert.deepEqual(outcome, {
    primes: PRIMES_UP_TO_A_MILLION,
    rightWords: 1 << 18,
    verdicts: ["exact", "unverified"],
    statuses: ["ok"],
    hasCrossed: true,
  });
}

/** Keeps a job running at every moment, so that whatever happens next happens mid-job on a machine of any speed. */
export async function keepBusy(coordinator) {
  await coordinator.evaluate(() => {
    const busy = { counts: [], workers: new Set(), isStopped: false };
    const runInTurn = async () => {
      while (!busy.isStopped) {
        const { outputs, report } = await swarm.run({ ...examples.primes.job(1e6), maxPieceWorkgroups: 32 }).result;
        busy.counts.push(Number(outputs.count[0]));
        for (const peer of report.peers) if (peer.items > 0) busy.workers.add(peer.name);
      }
    };
    globalThis.busy = Object.assign(busy, { ended: Promise.all([runInTurn(), runInTurn()]) });
  });
  const jobsDone = () => coordinator.evaluate(() => busy.counts.length);
  return {
    /** Waits for a job that both starts and ends from now on. */
    async progress() {
      const before = await jobsDone();
      await until(async () => (await jobsDone()) > before + 2);
    },
    workBy: (name) => until(() => coordinator.evaluate((name) => busy.workers.has(name), name)),
    async assertAllRight() {
      const counts = await coordinator.evaluate(async () => {
        busy.isStopped = true;
        await busy.ended;
        return [...new Set(busy.counts)];
      });
      assert.deepEqual(counts, [PRIMES_UP_TO_A_MILLION]);
    },
  };
}
