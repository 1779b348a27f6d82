/** Heavy kernels, of any length, inside a tab: the benchmark's own, and any that it is given. */

import { type Binding, output, type RunOptions } from "tabswarm";
import { randomWords, swarm } from "../swarm/page.js";
import { check, randomFloats, type Times, timed } from "./both.js";
import { BINS, KERNELS, TABLE_WORDS } from "./kernels.js";
import { type Plain, runPlainly } from "./plain.js";

/** A shader over a line of items, whose bindings are all in group 0 and hold floats. */
export interface GivenKernel {
  name: string;
  wgsl: string;
  workgroupSize: number;
  /** The power of the items to which its work is in proportion. */
  order: number;
  /** In their order: a uniform's values, or how many random floats each item has. The last is the output, whose
   * array has one element for each item. */
  bindings: Record<string, number[] | number>;
}

interface Kernel {
  name: string;
  isFloat: boolean;
  /** Its job, with about this much `work`. */
  make(work: number): { plainly: Plain; bindings: Record<string, Binding> };
}

const table = randomWords(TABLE_WORDS).fill(2000, 0, 1);

const kernels: Kernel[] = KERNELS.map(({ name, isFloat, wgsl }) => ({
  name,
  isFloat,
  make(work) {
    const columns = Math.min(Math.ceil(work), 4096);
    const workgroups: [number, number] = [columns, Math.ceil(work / columns)];
    const plainly = { wgsl, buffers: [table, BINS], dispatches: [{ bind: [0, 1], workgroups }] };
    return { plainly, bindings: { table, bins: output(BINS, { merge: "sum" }) } };
  },
}));

/** Gives all the kernels that there are then. */
export async function addKernels(given: GivenKernel[]): Promise<{ name: string; isFloat: boolean }[]> {
  for (const { name, wgsl, workgroupSize, order, bindings } of given) {
    const make = (work: number) => {
      const [count, entries] = [Math.ceil(work ** (1 / order)), Object.entries(bindings)];
      const made = entries.map(([name, floats], at) => {
        if (Array.isArray(floats)) return [name, new Float32Array(floats)] as const;
        const length = floats * count * workgroupSize;
        return [name, at === entries.length - 1 ? length : randomFloats(length)] as const;
      });
      const dispatches = [{ bind: [...made.keys()], workgroups: [count, 1] as [number, number] }];
      const bound = made.map(([name, first]) => [
        name,
        typeof first === "number" ? output(count * workgroupSize) : first,
      ]);
      return {
        plainly: { wgsl, buffers: made.map(([, first]) => first), dispatches },
        bindings: Object.fromEntries(bound),
      };
    };
    kernels.push({ name, isFloat: true, make });
  }
  return kernels.map(({ name, isFloat }) => ({ name, isFloat }));
}

/** How much work makes a plain dispatch last about `ms`. */
export async function sizeKernel(index: number, ms: number): Promise<number> {
  const time = async (work: number) => {
    const { plainly } = (kernels[index] as Kernel).make(work);
    return (await timed(() => runPlainly(plainly)))[0];
  };
  await time(1);
  let work = 4;
  // A second try passes over a stall in the driver.
  while ((await time(work)) < ms / 12 || (await time(work)) < ms / 12) work *= 4;
  return (work * ms) / (await time(work));
}

/** Runs it plainly once, and then as a job with each of `ways`. `busy` is how long that kept GPUs busy. */
export async function kernel(
  index: number,
  work: number,
  ways: Partial<RunOptions>[],
): Promise<(Times & { busy: number })[]> {
  const { make, isFloat } = kernels[index] as Kernel;
  const { plainly, bindings } = make(work);
  const job = { wgsl: plainly.wgsl, workgroups: plainly.dispatches[0]?.workgroups ?? 1, bindings };
  const [plain, expected] = await timed(() => runPlainly(plainly));
  const times = [];
  for (const options of ways) {
    const [ours, { outputs, report }] = await timed(() => swarm.run({ ...options, ...job }).result);
    // Other rounding moves a few values across a threshold.
    const outliers = options.deterministic ? 0.02 : 0;
    check(Object.values(outputs)[0] as Float32Array | Uint32Array, expected, isFloat ? 0.02 : 0, outliers);
    times.push({ ours, plain, busy: report.peers.reduce((sum, { busyMs }) => sum + busyMs, 0) });
  }
  return times;
}
