/** The ways in which a shader's variable can be used, and which of them suit it. */

import type { EntryPoint, Variable } from "tabswarm";
import type { Field, Role } from "../jobs/recipe.js";
import { arrayOf, MAX_TYPED_ELEMENTS } from "./layout.js";

export const ROLE_LABELS: Record<Role, string> = {
  value: "Typed values",
  file: "A file, sent whole",
  split: "A file, split by item",
  output: "An output",
  update: "A file, changed in place",
  reduce: "An output of atomics",
  append: "A list of records",
  counter: "The counter of a list",
  texture: "An image file",
  image: "An output image",
  sampler: "A sampler",
};

/** The likeliest first. */
export function rolesFor(
  { kind, layout, isWritten, isCounter, merges }: Variable,
  entry: EntryPoint,
): [Role, ...Role[]] {
  if (kind === "sampler" || kind === "texture") return [kind];
  if (kind === "storage-texture") return ["image"];
  const array = arrayOf(layout);
  if (isCounter) return array && layout?.kind === "struct" ? ["append"] : ["counter"];
  if (merges.length > 0) return ["reduce"];
  if (isWritten) return array && counterOf(entry) ? ["append", "output", "update"] : ["output", "update"];
  if (kind === "uniform" || !array) return ["value", "file"];
  return array.len && array.len <= MAX_TYPED_ELEMENTS ? ["value", "file", "split"] : ["file", "split", "value"];
}

/** The variable that counts for a list which has no counter among its own members. */
export function counterOf(entry: EntryPoint): string | undefined {
  return entry.bindings.find((variable) => variable.isCounter && rolesFor(variable, entry)[0] === "counter")?.name;
}

/** What was entered for the variable, as far as that still suits it. */
export function fieldFor(variable: Variable, entry: EntryPoint, entered: Field | undefined): Field {
  const roles = rolesFor(variable, entry);
  if (entered && roles.includes(entered.role)) return entered;
  return { role: roles[0], settings: {}, members: {}, source: null };
}
