/** Doing some work in bare WebGPU and in a swarm, and comparing the results. */

import { type Plain, runPlainly } from "./plain.js";

export interface Times {
  ours: number;
  plain: number;
}

type Numbers = ArrayLike<number | bigint>;

export async function timed<T>(work: () => Promise<T>): Promise<[number, T]> {
  const start = performance.now();
  const result = await work();
  return [performance.now() - start, result];
}

/** A value may be off by `tolerance` of its size or of the mean size, and the fraction `outliers` of them by more. */
export function check(found: Numbers, bytes: ArrayBuffer, tolerance: number, outliers = 0): void {
  const expected = found instanceof Float32Array ? new Float32Array(bytes) : new Uint32Array(bytes);
  let [meanSize, faults] = [0, 0];
  for (const value of expected) meanSize += Math.abs(value) / expected.length;
  const at = expected.findIndex((value, at) => {
    const isClose = Math.abs(value - Number(found[at])) <= tolerance * Math.max(meanSize, Math.abs(value));
    return !isClose && ++faults > outliers * expected.length;
  });
  if (at >= 0) throw new Error(`value ${at} is ${found[at]}, and ${expected[at]} in bare WebGPU`);
}

const longestTasksMs: number[] = [];

/** The longest task of the page's thread in each work that was `watched`, or 0 if none took over 50 ms. */
export async function longestTasks(): Promise<number[]> {
  return longestTasksMs;
}

/** Times `work`, in tasks that it shares with nothing else. */
export async function watched<T>(work: () => Promise<T>): Promise<[number, T]> {
  const nextTask = () => new Promise((resolve) => setTimeout(resolve));
  let longestMs = 0;
  const note = (tasks: PerformanceEntry[]) => {
    longestMs = Math.max(longestMs, ...tasks.map((task) => (task.startTime >= start - 1 ? task.duration : 0)));
  };
  await nextTask();
  const [start, observer] = [performance.now(), new PerformanceObserver((list) => note(list.getEntries()))];
  observer.observe({ type: "longtask" });
  const outcome = await timed(work);
  await nextTask();
  note(observer.takeRecords());
  observer.disconnect();
  longestTasksMs.push(longestMs);
  return outcome;
}

export async function both(plainly: Plain, work: () => Promise<Numbers>, tolerance = 0): Promise<Times> {
  const [[plain, expected], [ours, found]] = [await timed(() => runPlainly(plainly)), await watched(work)];
  check(found, expected, tolerance);
  return { ours, plain };
}

export function randomFloats(length: number): Float32Array<ArrayBuffer> {
  const values = new Float32Array(length);
  for (let at = 0; at < length; at++) values[at] = Math.random();
  return values;
}
