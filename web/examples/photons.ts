/** Follows photons through a slab that scatters and absorbs them: van de Hulst's test of tissue optics. */

import { output } from "tabswarm";
import type { Example, Size } from "./example.js";
import { estimate, spell } from "./figures.js";

const PHOTONS_PER_ITEM = 50;

const wgsl = /* wgsl */ `struct Slab {
  thickness: f32,   // cm
  absorption: f32,  // per cm
  scattering: f32,  // per cm
  anisotropy: f32,  // Henyey and Greenstein's g
}

const PHOTONS_PER_ITEM = ${PHOTONS_PER_ITEM}u;

@group(0) @binding(0) var<uniform> slab: Slab;
@group(0) @binding(1) var<uniform> seed: u32;
@group(0) @binding(2) var<storage, read_write> fates: array<atomic<u32>, 3>;

// The cosine of the angle to the slab's normal after one scattering.
fn scatter(cosine: f32, draws: vec2f) -> f32 {
  let g = slab.anisotropy;
  let ratio = (1.0 - g * g) / (1.0 - g + 2.0 * g * draws.x);
  let turn = (1.0 + g * g - ratio * ratio) / (2.0 * g);
  let sines = sqrt(max(0.0, (1.0 - turn * turn) * (1.0 - cosine * cosine)));
  return cosine * turn + sines * cos(3.14159265 * draws.y);
}

// Reflected, transmitted or absorbed: one of the three is 1.
fn follow(rng: ptr<function, Rng>) -> vec3u {
  let attenuation = slab.absorption + slab.scattering;
  var depth = 0.0;
  var cosine = 1.0;
  loop {
    let draws = rng_uniform4(rng);
    depth -= cosine * log(draws.x) / attenuation;
    if depth < 0.0 { return vec3u(1, 0, 0); }
    if depth > slab.thickness { return vec3u(0, 1, 0); }
    if draws.y * attenuation < slab.absorption { break; }
    cosine = scatter(cosine, draws.zw);
  }
  return vec3u(0, 0, 1);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  var counts = vec3u();
  for (var photon = 0u; photon < PHOTONS_PER_ITEM; photon++) {
    var rng = rng_new64(u64_from(seed), vec2u(photon, id.x));
    counts += follow(&rng);
  }
  for (var fate = 0u; fate < 3u; fate++) { atomicAdd(&fates[fate], counts[fate]); }
}
`;

const FLOP_PER_PHOTON = 10_000;

function size(count: number): Size {
  return { value: count, label: `${spell(count)} photons`, gflop: (count * FLOP_PER_PHOTON) / 1e9 };
}

export const photons: Example = {
  id: "photons",
  title: "Photon transport",
  summary: "Follows photons through a thin slab of tissue, and counts those reflected and those let through.",
  sizes: [size(1e5), size(1e6), size(1e7), size(1e8), size(1e9), size(1e10)],

  job: (count) => ({
    name: `${spell(count)} photons through a slab`,
    wgsl,
    library: true,
    items: Math.ceil(count / PHOTONS_PER_ITEM),
    bindings: {
      slab: { thickness: 0.02, absorption: 10, scattering: 90, anisotropy: 0.75 },
      seed: 1,
      // Another GPU's rounding changes the fate of a photon here and there.
      fates: output(3, { merge: "sum64", tolerance: { abs: 4, rel: 1e-4 } }),
    },
  }),

  answer(outputs) {
    const [reflected = 0, transmitted = 0, absorbed = 0] = Array.from(outputs.fates as BigUint64Array, Number);
    const total = reflected + transmitted + absorbed;
    const share = (label: string, count: number, published: string) =>
      estimate(label, count / total, Math.sqrt((count * (1 - count / total)) / total ** 2), published);
    return [share("Diffuse reflectance", reflected, "0.09739"), share("Total transmittance", transmitted, "0.66096")];
  },
};
