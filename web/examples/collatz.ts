/** Finds the longest Collatz chain below a limit, in 64-bit integers from tabswarm's WGSL library. */

import { output } from "tabswarm";
import type { Example, Size } from "./example.js";
import { spell } from "./figures.js";

const STARTS_PER_ITEM = 16;

/** An atomic has 32 bits: 11 for a chain's steps, and the rest for its start's place in a block. */
const PLACE_BITS = 21;
const BLOCK = 2 ** PLACE_BITS;

const wgsl = /* wgsl */ `const STARTS_PER_ITEM = ${STARTS_PER_ITEM}u;
const PLACE_BITS = ${PLACE_BITS}u;

@group(0) @binding(0) var<uniform> items: u32;
// For each block of starts: the most steps, above the inverted place, so that the smaller start wins a tie.
@group(0) @binding(1) var<storage, read_write> longest: array<atomic<u32>>;
@group(0) @binding(2) var<storage, read_write> overflowed: atomic<u32>;

fn chainSteps(start: vec2u) -> u32 {
  var n = start;
  var steps = 0u;
  while n.x > 1u || n.y > 0u {
    if n.x % 2u == 1u {
      if n.y >= 0x55555555u {
        atomicOr(&overflowed, 1u);
        break;
      }
      n = u64_add(u64_shl(n, 1u) | u64_from(1u), n);
      steps++;
    }
    let halvings = countTrailingZeros(n.x);
    n = u64_shr(n, halvings);
    steps += halvings;
  }
  return steps;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x >= items { return; }
  let first = u64_mul_wide(id.x, STARTS_PER_ITEM);
  var best = 0u;
  for (var i = 0u; i < STARTS_PER_ITEM; i++) {
    let start = u64_add(first, u64_from(i));
    best = max(best, insertBits(~start.x, chainSteps(start), PLACE_BITS, 32u - PLACE_BITS));
  }
  atomicMax(&longest[u64_shr(first, PLACE_BITS).x], best);
}
`;

/** The start (OEIS A284668) and its steps. */
const PUBLISHED = new Map<number, [number, number]>([
  [1e5, [77_031, 350]],
  [1e6, [837_799, 524]],
  [1e7, [8_400_511, 685]],
  [1e8, [63_728_127, 949]],
  [1e9, [670_617_279, 986]],
  [1e10, [9_780_657_630, 1132]],
]);

const FLOP_PER_START = 10_000;

function size(limit: number): Size {
  return { value: limit, label: `below ${spell(limit)}`, gflop: (limit * FLOP_PER_START) / 1e9 };
}

export const collatz: Example = {
  id: "collatz",
  title: "Longest Collatz chain",
  summary: "Halves or triples every start below a limit until it reaches 1, and finds the one that takes longest.",
  sizes: [size(1e5), size(1e6), size(1e7), size(1e8), size(1e9), size(1e10)],

  job(limit) {
    const items = Math.ceil(limit / STARTS_PER_ITEM);
    return {
      name: `Longest Collatz chain below ${spell(limit)}`,
      wgsl,
      library: true,
      items,
      bindings: {
        items,
        longest: output(Math.ceil(limit / BLOCK), { merge: "max" }),
        overflowed: output(1, { merge: "or" }),
      },
    };
  },

  answer(outputs, limit) {
    let [start, steps] = [0, 0];
    for (const [block, best] of (outputs.longest as Uint32Array).entries()) {
      if (best >>> PLACE_BITS > steps) [start, steps] = [(block + 1) * BLOCK - 1 - (best % BLOCK), best >>> PLACE_BITS];
    }
    if (outputs.overflowed?.[0]) return [{ label: "Longest chain", value: "a chain left 64 bits", isRight: false }];
    return [
      { label: `Start of the longest chain below ${spell(limit)}`, found: start },
      { label: "Steps", found: steps },
    ].map(({ label, found }, index) => {
      const known = PUBLISHED.get(limit)?.[index];
      return { label, value: spell(found), ...(known && { published: spell(known), isRight: found === known }) };
    });
  },
};
