/** Under BENCH_PROFILE, prints when the submits of some tabs were made and ended. The value is how many rows. */

import { figure, table } from "./report.mjs";

const ROWS = Number(process.env.BENCH_PROFILE ?? 0);

/** @typedef {{ made: number, ended: number, dispatches: number, workgroups: number }} Submit */
/** @typedef {typeof globalThis & { submits?: Submit[] }} Traced */

/** Runs in a tab, and empties its list. */
function startTracing() {
  const tab = /** @type {Traced} */ (globalThis);
  const isTraced = tab.submits !== undefined;
  tab.submits = [];
  if (isTraced) return;
  const now = () => performance.timeOrigin + performance.now();
  const [pass, queue] = [GPUComputePassEncoder.prototype, GPUQueue.prototype];
  const [{ dispatchWorkgroups }, { submit }] = [pass, queue];
  let next = { dispatches: 0, workgroups: 0 };
  pass.dispatchWorkgroups = function (x, y = 1, z = 1) {
    next = { dispatches: next.dispatches + 1, workgroups: next.workgroups + x * y * z };
    return dispatchWorkgroups.call(this, x, y, z);
  };
  queue.submit = function (commands) {
    const made = { ...next, made: now() };
    next = { dispatches: 0, workgroups: 0 };
    submit.call(this, commands);
    this.onSubmittedWorkDone().then(() => tab.submits?.push({ ...made, ended: now() }));
  };
}

/**
 * @template T
 * @param {import("playwright-core").Page[]} pages
 * @param {string} label
 * @param {() => Promise<T>} work
 */
export async function traceSubmits(pages, label, work) {
  if (!ROWS) return work();
  for (const page of pages) await page.evaluate(startTracing);
  const outcome = await work();
  const lists = await Promise.all(pages.map((page) => page.evaluate(() => /** @type {Traced} */ (globalThis).submits)));
  const all = lists.flatMap((list = [], tab) => list.map((each) => ({ ...each, tab }))).sort((a, b) => a.made - b.made);
  const row = table(`${all.length} submits of ${label}`, [
    "tab",
    "made at, ms",
    "ended at",
    "dispatches",
    "workgroups",
  ]);
  for (const { tab, made, ended, dispatches, workgroups } of all.slice(0, ROWS)) {
    const times = [made, ended].map((time) => (time - (all[0]?.made ?? 0)).toFixed(1));
    row(`${tab}`, ...times, `${dispatches}`, figure(workgroups));
  }
  return outcome;
}
