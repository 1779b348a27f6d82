/** Turns a recipe into a call of the API, and into what the result panel must know of its outputs. */

import type { Job, JobOptions, Matrix, Outputs, RunOptions, Swarm } from "tabswarm";
import { type Answer, examples } from "../../../examples/index.js";
import { kernelOptions } from "../compose/kernel-options.js";
import { describeBinding } from "./descriptors.js";
import { readMatrix } from "./read-source.js";
import type { Recipe } from "./recipe.js";

export interface Plan {
  start(swarm: Swarm, options: JobOptions): Job;
  outputs: OutputPlan[];
  answer?(outputs: Outputs): Answer[];
}

export interface OutputPlan {
  name: string;
  /** The elements that it holds, or may hold. */
  length: number;
  /** Its rows and columns, where the job implies them. */
  shape: readonly [number, number] | null;
  /** How it is best shown at first. */
  view: "table" | "bars" | "heat" | "image";
  /** For a picture that is made from the job's outputs, and is not one of them. */
  draw?(read: (name: string) => Promise<Outputs[string]>): Promise<ImageData>;
}

export async function planOf(recipe: Recipe): Promise<Plan> {
  if (recipe.kind === "matmul") return planProduct(await readMatrix(recipe.a), await readMatrix(recipe.b));
  if (recipe.kind === "kernel") return planKernel(await kernelOptions(recipe), recipe);

  const example = examples.find(({ id }) => id === recipe.id);
  if (!example) throw new Error(`this page has no example called "${recipe.id}"`);
  const plan = planKernel(example.job(recipe.size), recipe);
  const { picture } = example;
  if (picture) {
    const length = plan.outputs.reduce((sum, output) => sum + output.length, 0);
    plan.outputs.unshift({
      name: "picture",
      length,
      shape: null,
      view: "image",
      draw: (read) => picture(read, recipe.size),
    });
  }
  return { ...plan, answer: (outputs) => example.answer(outputs, recipe.size) };
}

function planProduct(a: Matrix, b: Matrix): Plan {
  const shape = [a.shape[0], b.shape[1]] as const;
  const length = shape[0] * shape[1];
  return {
    start: (swarm, options) => swarm.matmul(a, b, options),
    outputs: [{ name: "product", length, shape, view: Math.min(...shape) > 12 ? "heat" : "table" }],
  };
}

function planKernel(run: RunOptions, { verify: mode }: Recipe): Plan {
  const verify = typeof run.verify === "object" ? { ...run.verify, mode } : mode;
  const [width = 1, height = 1, depth = 1] = [run.items ?? 1].flat();
  const outputs = Object.entries(run.bindings ?? {}).flatMap(([name, binding]): OutputPlan[] => {
    const made = describeBinding(binding);
    if (made.kind === "append") return [{ name, length: made.capacity, shape: null, view: "table" }];
    if (made.kind === "texture" && !made.texels) {
      const { width, height } = made.options;
      return [{ name, length: 4 * width * height, shape: [height, width], view: "image" }];
    }
    if (made.kind !== "output") return [];
    const { length } = made;
    const isPerItem = length % (width * height * depth) === 0 && !made.options.merge;
    if (isPerItem && height > 1) return [{ name, length, shape: [height * depth, width], view: "heat" }];
    if (isPerItem && width > 1) return [{ name, length, shape: [width, 1], view: "table" }];
    return [{ name, length, shape: [length, 1], view: made.options.merge && length > 12 ? "bars" : "table" }];
  });
  return { start: (swarm, options) => swarm.run({ ...run, ...options, verify }), outputs };
}
