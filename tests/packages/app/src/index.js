import { createSwarm, joinSwarm, output, readArrays } from "tabswarm";

const wgsl = `
  @group(0) @binding(0) var<storage, read> factors: array<u32>;
  @group(0) @binding(1) var<storage, read_write> total: array<atomic<u32>>;

  @compute @workgroup_size(50)
  fn main(@builtin(global_invocation_id) id: vec3u) {
    atomicAdd(&total[0], factors[0] * factors[1] * id.x);
  }`;

/**
 * Adds up 2 * 3 * n for every n below 1,000, on a volunteer in this same page.
 * @param {string} server
 */
export async function runJob(server) {
  const swarm = await createSwarm({ server, local: false });
  await joinSwarm(swarm.joinUrl);
  const { arrays } = await readArrays(new File(["2,3\n"], "factors.csv"), { dtype: "u32" });
  const bindings = { factors: arrays[0].data, total: output(1, { merge: "sum" }) };
  const { outputs } = await swarm.run({ wgsl, items: 1000, bindings }).result;
  await swarm.close();
  return outputs.total[0];
}

Object.assign(globalThis, { runJob });
