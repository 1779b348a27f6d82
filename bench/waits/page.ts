/** What the benchmark of waits does inside a tab. Each function does some work both ways, and compares the results. */

import { type Binding, each, output, scratch } from "tabswarm";
import { checkProduct, randomWords, swarm } from "../swarm/page.js";
import { both, randomFloats, type Times, watched } from "./both.js";

export * from "../swarm/page.js";
export { longestTasks } from "./both.js";
export * from "./page-kernels.js";

export function squareRoots(side: number): Promise<Times> {
  const wgsl = `@group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
      y[id.y * ${side} + id.x] = sqrt(x[id.y * ${side} + id.x]);
    }`;
  const x = randomFloats(side * side);
  return both(
    { wgsl, buffers: [x, x.length], dispatches: [{ bind: [0, 1], workgroups: [side / 64, side] }] },
    async () => (await swarm.run({ wgsl, items: [side, side], bindings: { x, y: output(x.length) } }).result).outputs.y,
    1e-6,
  );
}

export function picture(side: number): Promise<Times> {
  const wgsl = `@group(0) @binding(0) var<storage, read_write> pixels: array<u32>;
    @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
      pixels[id.y * ${side} + id.x] = 0xff000000u | ((id.x ^ id.y) * 0x10203u);
    }`;
  const bindings = { pixels: output(side * side) };
  return both(
    { wgsl, buffers: [side * side], dispatches: [{ bind: [0], workgroups: [side / 8, side / 8] }] },
    async () => (await swarm.run({ wgsl, items: [side, side], bindings }).result).outputs.pixels,
  );
}

/** Only tabswarm's time, since the libraries beside it have tabs of their own. */
export async function product(side: number): Promise<number> {
  const signed = () => randomFloats(side * side).map((value) => 2 * value - 1);
  const [a, b] = [signed(), signed()];
  const shape: [number, number] = [side, side];
  const [ms, { outputs }] = await watched(() => swarm.matmul({ data: a, shape }, { data: b, shape }).result);
  checkProduct(a, b, outputs.product, side);
  return ms;
}

/** An even number of steps, as one program or as a chain of jobs. */
export function stencil(side: number, steps: number, isChain: boolean): Promise<Times> {
  const wgsl = `@group(0) @binding(0) var<storage> now: array<f32>;
    @group(0) @binding(1) var<storage, read_write> next: array<f32>;
    fn at(x: u32, y: u32) -> f32 { return now[y % ${side} * ${side} + x % ${side}]; }
    @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
      next[id.y * ${side} + id.x] = (at(id.x - 1, id.y) + at(id.x + 1, id.y) + at(id.x, id.y - 1) + at(id.x, id.y + 1)) / 4;
    }`;
  const [first, items] = [randomFloats(side * side), [side, side]];
  const program = async () => {
    const trip = [
      { items, bind: { now: "a", next: "b" } },
      { items, bind: { now: "b", next: "a" } },
    ];
    const bindings = { a: output(first), b: scratch(first.length) };
    const job = swarm.map({ wgsl, instances: 1, bindings, steps: [{ repeat: steps / 2, steps: trip }] });
    return (await job.result).outputs.a;
  };
  const chain = async () => {
    let now = await swarm.store(first);
    for (let step = 0; step < steps; step++) {
      const job = swarm.run({ wgsl, items, bindings: { now, next: output(first.length, { keep: true }) } });
      now.release();
      now = job.kept("next") as typeof now;
    }
    return now.read().finally(() => now.release());
  };
  const workgroups: [number, number] = [side / 8, side / 8];
  const dispatches = [
    { bind: [1, 0], workgroups },
    { bind: [0, 1], workgroups },
  ];
  const plainly = { wgsl, buffers: [first.length, first], dispatches, repeat: steps / 2 };
  return both(plainly, isChain ? chain : program, 1e-4);
}

/** Lattices of 32 x 32. A site's lowest bit is its spin, and the rest its random stream. */
export function ising(lattices: number, sweeps: number): Promise<Times> {
  const wgsl = (first: string) => `override COLOUR = 0u;
    @group(0) @binding(0) var<storage, read_write> sites: array<u32>;
    @compute @workgroup_size(16, 4) fn main(@builtin(local_invocation_id) id: vec3u, @builtin(workgroup_id) group: vec3u) {
      let first = ${first};
      let y = 4 * group.x + id.y;
      let x = 2 * id.x + (y + COLOUR) % 2;
      let site = sites[first + 32 * y + x];
      let unlike = ((site ^ sites[first + 32 * y + (x + 1) % 32]) & 1) + ((site ^ sites[first + 32 * y + (x + 31) % 32]) & 1)
        + ((site ^ sites[first + 32 * ((y + 1) % 32) + x]) & 1) + ((site ^ sites[first + 32 * ((y + 31) % 32) + x]) & 1);
      let drawn = (site & ~1u) * 747796405u + 2891336454u;
      let flips = unlike >= 2 || drawn < select(126000000u, 736000000u, unlike == 1);
      sites[first + 32 * y + x] = drawn | ((site & 1) ^ u32(flips));
    }`;
  const first = randomWords(1024 * lattices);
  const colours = [0, 1].map((COLOUR) => ({ constants: { COLOUR } }));
  const dispatches = colours.map((colour) => ({ ...colour, bind: [0], workgroups: [8, lattices] as [number, number] }));
  return both({ wgsl: wgsl("1024 * group.y"), buffers: [first], dispatches, repeat: sweeps }, async () => {
    const bindings: Record<string, Binding> = { sites: output(each(first, { perInstance: 1024 })) };
    const steps = [{ repeat: sweeps, steps: colours.map((colour) => ({ ...colour, workgroups: 8 })) }];
    return (await swarm.map({ wgsl: wgsl("0u"), bindings, steps, verify: "none" }).result).outputs.sites as Uint32Array;
  });
}
