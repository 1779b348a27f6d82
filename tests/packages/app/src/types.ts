/** Never run: it only has to compile against the package's declarations. */

import { createSwarm, output, SwarmError } from "tabswarm";

export async function count(wgsl: string): Promise<bigint | undefined> {
  const swarm = await createSwarm();
  const { outputs } = await swarm.run({ wgsl, items: 1, bindings: { n: output(1, { merge: "sum64" }) } }).result;
  // @ts-expect-error There is no such output.
  outputs.m;
  // @ts-expect-error There is no such merge.
  output(1, { merge: "average" });
  document.querySelector("tabswarm-volunteer")?.stop();
  return outputs.n[0];
}

export const codeOf = (error: unknown): string | null => (error instanceof SwarmError ? error.code : null);
