/** Counts primes with a sieve of Eratosthenes. It uses integers alone, so every GPU gives the same bits. */

import { output } from "tabswarm";
import type { Example, Size } from "./example.js";
import { spell } from "./figures.js";

const wgsl = /* wgsl */ `// Each invocation sieves 64 numbers in one word: bit b of word w stands for 64 w + 2 b + 1.
struct Range {
  words: u32,
  lastWordMask: u32,
}

@group(0) @binding(0) var<uniform> range: Range;
@group(0) @binding(1) var<storage, read> oddPrimes: array<u32>;
@group(0) @binding(2) var<storage, read_write> count: array<atomic<u32>>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let word = id.x;
  if word >= range.words { return; }

  // The number 1 is never crossed out, and is counted in place of 2.
  var left = select(0xffffffffu, range.lastWordMask, word == range.words - 1u);
  for (var i = 0u; i < arrayLength(&oddPrimes); i++) {
    let p = oddPrimes[i];
    if (p / 8u) * (p / 8u) > word { break; }

    // The bit of p's first multiple, found without leaving 32 bits. p itself stays.
    var bit = (32u * (p - word % p) + p / 2u) % p;
    if word == p / 64u { bit += p; }
    for (; bit < 32u; bit += p) { left &= ~(1u << bit); }
  }
  atomicAdd(&count[0], countOneBits(left));
}
`;

/** OEIS A006880 and A007053. */
const PUBLISHED = new Map([
  [1e6, 78_498],
  [1e7, 664_579],
  [1e8, 5_761_455],
  [1e9, 50_847_534],
  [1e10, 455_052_511],
  [2 ** 36, 2_874_398_515],
]);

/** GPUs have no integer divider, so trying one prime on one word costs about this many float operations. */
const FLOP_PER_TRIAL = 100;

function size(limit: number): Size {
  const root = Math.sqrt(limit);
  const trials = (limit / 64) * (root / Math.log(root));
  return { value: limit, label: `up to ${spell(limit)}`, gflop: (trials * FLOP_PER_TRIAL) / 1e9 };
}

function oddPrimesUpTo(limit: number): Uint32Array {
  const isComposite = new Uint8Array(limit + 1);
  const found: number[] = [];
  for (let n = 3; n <= limit; n += 2) {
    if (isComposite[n]) continue;
    found.push(n);
    for (let multiple = n * n; multiple <= limit; multiple += 2 * n) isComposite[multiple] = 1;
  }
  return Uint32Array.from(found);
}

export const primes: Example = {
  id: "primes",
  title: "Count primes",
  summary: "Sieves a range of whole numbers and counts the primes in it, exactly.",
  sizes: [size(1e6), size(1e7), size(1e8), size(1e9), size(1e10), size(2 ** 36)],

  job(limit) {
    const oddNumbers = Math.ceil(limit / 2);
    const words = Math.ceil(oddNumbers / 32);
    return {
      name: `Primes up to ${spell(limit)}`,
      wgsl,
      items: words,
      bindings: {
        range: { words, lastWordMask: 0xffffffff >>> (words * 32 - oddNumbers) },
        oddPrimes: oddPrimesUpTo(Math.max(3, Math.floor(Math.sqrt(limit)))),
        count: output(1, { merge: "sum64" }),
      },
    };
  },

  answer(outputs, limit) {
    const count = Number(outputs.count?.[0]);
    const published = PUBLISHED.get(limit);
    const answer = { label: `Primes up to ${spell(limit)}`, value: spell(count) };
    return [published ? { ...answer, published: spell(published), isRight: count === published } : answer];
  },
};
