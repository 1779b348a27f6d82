/** Under BENCH_PROFILE, samples a tab's main thread and prints where its time went. The value is how many rows. */

import { figure, table } from "./report.mjs";

const ROWS = Number(process.env.BENCH_PROFILE ?? 0);
const INTERVAL_US = 200;
/** Well under the 50 ms at which the browser calls a task long, so that near misses show too. */
const LONG_STRETCH_MS = 30;
const CALLERS_SHOWN = 4;
/** What the profiler calls the time in which no script runs. */
const BETWEEN_SCRIPTS = ["(idle)", "(program)"];

/** @typedef {{ stack: string[], ms: number }} Sample The stack begins with the innermost function. */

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
    // A delta is the time before its sample, so the next one is how long this sample's stack stood.
    const timed = samples.map((id, index) => ({ stack: stacks.get(id) ?? [], ms: (timeDeltas[index + 1] ?? 0) / 1e3 }));
    printFunctions(timed, label);
    printLongStretches(timed, label);
  };
}

/** @param {Sample[]} samples @param {string} label */
function printFunctions(samples, label) {
  /** @type {[Map<string, number>, Map<string, number>]} */
  const [own, whole] = [new Map(), new Map()];
  for (const { stack, ms } of samples) {
    add(own, stack[0] ?? "", ms);
    for (const name of new Set(stack)) add(whole, name, ms);
  }
  const row = table(`Profile of the ${label}`, ["function", "own ms", "ms with what it calls"]);
  for (const [name, ms] of largestFirst(own).slice(0, ROWS)) row(name, figure(ms), figure(whole.get(name) ?? 0));
}

/** The totals hide a call that blocks the page once. @param {Sample[]} samples @param {string} label */
function printLongStretches(samples, label) {
  const begin = () => ({ ms: 0, calls: /** @type {Map<string, number>} */ (new Map()) });
  let stretch = begin();
  const stretches = [stretch];
  for (const { stack, ms } of samples) {
    if (!BETWEEN_SCRIPTS.includes(stack[0] ?? "")) {
      stretch.ms += ms;
      add(stretch.calls, stack.slice(0, 1 + CALLERS_SHOWN).join(" ← "), ms);
    } else if (stretch.ms > 0) {
      stretch = begin();
      stretches.push(stretch);
    }
  }
  const long = stretches.filter(({ ms }) => ms > LONG_STRETCH_MS).sort((a, b) => b.ms - a.ms);
  if (long.length === 0) return;
  const row = table(`Longest stretches of script in the ${label}`, ["ms", "costliest call, and its callers", "its ms"]);
  for (const { ms, calls } of long.slice(0, ROWS)) {
    const [call = "", callMs = 0] = largestFirst(calls)[0] ?? [];
    row(figure(ms), call, figure(callMs));
  }
}

/** @param {Map<string, number>} totals */
function largestFirst(totals) {
  return [...totals].sort((a, b) => b[1] - a[1]);
}

/** @param {Map<string, number>} totals @param {string} name @param {number} ms */
function add(totals, name, ms) {
  totals.set(name, (totals.get(name) ?? 0) + ms);
}

/** Without the hash that ends a Rust symbol. */
function nameOf(name = "") {
  return name.replace(/::h[0-9a-f]{16}$/, "").replaceAll(/\[[0-9a-f]+\]/g, "") || "(anonymous)";
}
