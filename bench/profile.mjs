/** Under BENCH_PROFILE, samples a tab's main thread and prints where its time went. The value is how many rows. */

import { figure, table } from "./report.mjs";

const ROWS = Number(process.env.BENCH_PROFILE ?? 0);
const INTERVAL_US = 200;

/**
 * Gives the function that stops and prints.
 * @param {import("playwright-core").Page} page
 * @param {string} label
 */
export async function startProfile(page, label) {
  if (!ROWS) return async () => {};
  const session = await page.context().newCDPSession(page);
  await session.send("Profiler.enable");
  await session.send("Profiler.setSamplingInterval", { interval: INTERVAL_US });
  await session.send("Profiler.start");
  return async () => {
    const { nodes, samples = [], timeDeltas = [] } = (await session.send("Profiler.stop")).profile;
    const byId = new Map(nodes.map((node) => [node.id, node]));
    const parents = new Map(nodes.flatMap((node) => (node.children ?? []).map((child) => [child, node.id])));
    /** @type {(id: number | undefined) => string[]} */
    const stackOf = (id) => (id ? [nameOf(byId.get(id)?.callFrame.functionName), ...stackOf(parents.get(id))] : []);
    const stacks = new Map(nodes.map(({ id }) => [id, stackOf(id)]));

    /** @type {[Map<string, number>, Map<string, number>]} */
    const [own, whole] = [new Map(), new Map()];
    for (const [index, id] of samples.entries()) {
      const [stack = [], ms] = [stacks.get(id), (timeDeltas[index] ?? 0) / 1e3];
      add(own, stack[0] ?? "", ms);
      for (const name of new Set(stack)) add(whole, name, ms);
    }
    const row = table(`Profile of the ${label}`, ["function", "own ms", "ms with what it calls"]);
    for (const [name, ms] of [...own].sort((a, b) => b[1] - a[1]).slice(0, ROWS)) {
      row(name, figure(ms), figure(whole.get(name) ?? 0));
    }
  };
}

/** @param {Map<string, number>} totals @param {string} name @param {number} ms */
function add(totals, name, ms) {
  totals.set(name, (totals.get(name) ?? 0) + ms);
}

/** Without the hash that ends a Rust symbol. */
function nameOf(name = "") {
  return name.replace(/::h[0-9a-f]{16}$/, "").replaceAll(/\[[0-9a-f]+\]/g, "") || "(anonymous)";
}
