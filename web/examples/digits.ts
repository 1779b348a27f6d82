/** Trains a small network on 8 x 8 pictures of digits, with the batch spread over the swarm and Adam as the update. */

import { output, type StoredArray, type Swarm, split } from "tabswarm";

const [PIXELS, HIDDEN, DIGITS] = [64, 32, 10];
const FIRST_LAYER = (PIXELS + 1) * HIDDEN;
const PARAMETERS = FIRST_LAYER + (HIDDEN + 1) * DIGITS;

const network = /* wgsl */ `
const PIXELS = ${PIXELS}u;
const HIDDEN = ${HIDDEN}u;
const DIGITS = ${DIGITS}u;

// A row is its pixels, from 0 to 16, and then its digit.
@group(0) @binding(0) var<storage> rows: array<f32>;
@group(0) @binding(1) var<storage> parameters: array<f32>;
@group(0) @binding(2) var<storage, read_write> gradient: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> loss: array<f32>;
@group(0) @binding(4) var<storage, read_write> correct: atomic<u32>;

// Each layer's last input is the constant 1, whose weight is the bias.
var<private> input: array<f32, PIXELS + 1>;
var<private> hidden: array<f32, HIDDEN + 1>;
var<private> chance: array<f32, DIGITS>;

fn first(unit: u32, pixel: u32) -> u32 { return unit * (PIXELS + 1) + pixel; }
fn second(digit: u32, unit: u32) -> u32 { return ${FIRST_LAYER} + digit * (HIDDEN + 1) + unit; }

// Fills in the layers, and gives the row's true digit.
fn forward(row: u32) -> u32 {
  for (var p = 0u; p < PIXELS; p++) { input[p] = rows[row * (PIXELS + 1) + p] / 16; }
  input[PIXELS] = 1;
  hidden[HIDDEN] = 1;
  for (var h = 0u; h < HIDDEN; h++) {
    for (var p = 0u; p <= PIXELS; p++) { hidden[h] += parameters[first(h, p)] * input[p]; }
    hidden[h] = max(hidden[h], 0);
  }
  var total = 0.0;
  for (var d = 0u; d < DIGITS; d++) {
    for (var h = 0u; h <= HIDDEN; h++) { chance[d] += parameters[second(d, h)] * hidden[h]; }
    chance[d] = exp(clamp(chance[d], -40, 40));
    total += chance[d];
  }
  for (var d = 0u; d < DIGITS; d++) { chance[d] /= total; }
  return u32(rows[row * (PIXELS + 1) + PIXELS]);
}

fn addGradient(index: u32, amount: f32) {
  if amount == 0 { return; }
  var old = atomicLoad(&gradient[index]);
  loop {
    let swap = atomicCompareExchangeWeak(&gradient[index], old, bitcast<u32>(bitcast<f32>(old) + amount));
    if swap.exchanged { break; }
    old = swap.old_value;
  }
}

@compute @workgroup_size(32)
fn learn(@builtin(global_invocation_id) id: vec3u) {
  if id.x >= arrayLength(&loss) { return; }
  let digit = forward(id.x);
  loss[id.x] = -log(chance[digit]);
  chance[digit] -= 1;
  for (var h = 0u; h <= HIDDEN; h++) {
    var blame = 0.0;
    for (var d = 0u; d < DIGITS; d++) {
      addGradient(second(d, h), chance[d] * hidden[h]);
      blame += chance[d] * parameters[second(d, h)];
    }
    if h == HIDDEN || hidden[h] == 0 { continue; }
    for (var p = 0u; p <= PIXELS; p++) { addGradient(first(h, p), blame * input[p]); }
  }
}

@compute @workgroup_size(32)
fn judge(@builtin(global_invocation_id) id: vec3u) {
  if id.x >= arrayLength(&rows) / (PIXELS + 1) { return; }
  let digit = forward(id.x);
  for (var d = 0u; d < DIGITS; d++) {
    if chance[d] > chance[digit] { return; }
  }
  atomicAdd(&correct, 1u);
}
`;

const adam = /* wgsl */ `
@group(0) @binding(0) var<storage, read_write> parameters: array<f32>;
@group(0) @binding(1) var<storage, read_write> mean: array<f32>;
@group(0) @binding(2) var<storage, read_write> square: array<f32>;
@group(0) @binding(3) var<storage> gradient: array<f32>;
@group(0) @binding(4) var<uniform> rate: f32;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if i >= arrayLength(&parameters) { return; }
  mean[i] = mix(gradient[i], mean[i], 0.8);
  square[i] = mix(gradient[i] * gradient[i], square[i], 0.99);
  parameters[i] -= rate * mean[i] / (sqrt(square[i]) + 1e-6);
}
`;

const rowCount = (rows: StoredArray): number => (rows.length ?? 0) / (PIXELS + 1);
const byRow = (rows: StoredArray) => split(rows, { perItem: PIXELS + 1 });

/** Takes `steps` steps over all `rows`, each of 64 pixels and its digit. Gives the mean loss before each step. */
export async function trainDigits(
  swarm: Swarm,
  rows: StoredArray<Float32Array>,
  steps: number,
): Promise<{ parameters: StoredArray<Float32Array>; losses: number[] }> {
  const start = Float32Array.from({ length: PARAMETERS }, (_, index) => 0.2 * Math.sin(index * index));
  const trainer = await swarm.dataParallel(start, { state: ["mean", "square"] });
  const [items, losses] = [rowCount(rows), [] as number[]];
  for (let step = 1; step <= steps; step++) {
    const bindings = { rows: byRow(rows), loss: output(new Float32Array(items), { perItem: 1 }) };
    const rate = (0.04 * Math.sqrt(1 - 0.99 ** step)) / (1 - 0.8 ** step);
    const { outputs } = await trainer.step(
      { name: "Digits", wgsl: network, entry: "learn", items, bindings },
      { wgsl: adam, bindings: { rate } },
    );
    losses.push(outputs.loss.reduce((sum, loss) => sum + loss) / items);
  }
  return { parameters: await trainer.parameters(), losses };
}

/** The fraction of `rows` whose digit the network gets right. */
export async function digitAccuracy(swarm: Swarm, parameters: StoredArray, rows: StoredArray): Promise<number> {
  const bindings = { parameters, rows: byRow(rows), correct: output(1, { merge: "sum" }) };
  const { outputs } = await swarm.run({ wgsl: network, entry: "judge", items: rowCount(rows), bindings }).result;
  return Number(outputs.correct[0]) / rowCount(rows);
}
