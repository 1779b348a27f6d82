/** Prices a geometric Asian call by Monte Carlo. This option has a formula too, which checks the estimate. */

import { output } from "tabswarm";
import type { Example, Size } from "./example.js";
import { estimate, spell } from "./figures.js";

const PATHS_PER_ITEM = 50;

/** Money is summed as whole 1024ths: exact sums do not depend on their order, or lose small terms. */
const SCALE = 1024;

const wgsl = /* wgsl */ `struct Option {
  spot: f32,
  strike: f32,
  rate: f32,
  dividend: f32,
  volatility: f32,
  years: f32,
  fixings: u32,
}

const PATHS_PER_ITEM = ${PATHS_PER_ITEM}u;
const SCALE = ${SCALE}.0;

@group(0) @binding(0) var<uniform> option: Option;
@group(0) @binding(1) var<uniform> seed: u32;
// The paths, the sum of their discounted payoffs, and the sum of the squares.
@group(0) @binding(2) var<storage, read_write> sums: array<atomic<u32>, 3>;

fn payoff(rng: ptr<function, Rng>) -> f32 {
  let interval = option.years / f32(option.fixings);
  let drift = (option.rate - option.dividend - 0.5 * option.volatility * option.volatility) * interval;
  var logReturn = 0.0;
  var total = 0.0;
  for (var fixing = 0u; fixing < option.fixings; fixing++) {
    logReturn += drift + option.volatility * sqrt(interval) * rng_normal(rng);
    total += logReturn;
  }
  let average = option.spot * exp(total / f32(option.fixings));
  return exp(-option.rate * option.years) * max(average - option.strike, 0.0);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  var rng = rng_new(seed, id.x);
  var moments = vec2f();
  for (var path = 0u; path < PATHS_PER_ITEM; path++) {
    let value = payoff(&rng);
    moments += vec2f(value, value * value);
  }
  atomicAdd(&sums[0], PATHS_PER_ITEM);
  atomicAdd(&sums[1], u32(round(moments.x * SCALE)));
  atomicAdd(&sums[2], u32(round(moments.y * SCALE)));
}
`;

/** By the formula, as in QuantLib's tests. */
const PUBLISHED = "5.3425606635";

const FLOP_PER_PATH = 5000;

function size(paths: number): Size {
  return { value: paths, label: `${spell(paths)} paths`, gflop: (paths * FLOP_PER_PATH) / 1e9 };
}

export const asian: Example = {
  id: "asian",
  title: "Asian option",
  summary: "Prices an option on a share's average price from simulated years of the market.",
  sizes: [size(1e5), size(1e6), size(1e7), size(1e8), size(1e9), size(1e10)],

  job: (paths) => ({
    name: `Asian call over ${spell(paths)} paths`,
    wgsl,
    library: true,
    items: Math.ceil(paths / PATHS_PER_ITEM),
    bindings: {
      option: { spot: 100, strike: 100, rate: 0.06, dividend: 0.03, volatility: 0.2, years: 1, fixings: 10 },
      seed: 1,
      sums: output(3, { merge: "sum64" }),
    },
  }),

  answer(outputs) {
    const [paths = 0, sum = 0, squares = 0] = Array.from(outputs.sums as BigUint64Array, Number);
    const price = sum / SCALE / paths;
    return [estimate("Price", price, Math.sqrt((squares / SCALE / paths - price ** 2) / paths), PUBLISHED)];
  },
};
