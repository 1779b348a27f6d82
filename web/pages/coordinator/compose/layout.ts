/** What the form needs to know of a WGSL type. */

import type { Layout, Scalar, Value } from "tabswarm";

export interface Lane {
  offsetBytes: number;
  scalar: Scalar;
}

export function bytesOf(scalar: Scalar): number {
  return scalar === "f16" ? 2 : 4;
}

/** The array whose elements a binding's sizes count: the type itself, or a struct's last member. */
export function arrayOf(layout: Layout | null): Extract<Layout, { kind: "array" }> | null {
  if (layout?.kind === "array") return layout;
  const last = layout?.kind === "struct" ? layout.members.at(-1)?.type : undefined;
  return last?.kind === "array" && (!last.len || (layout?.kind === "struct" && layout.members.length === 1))
    ? last
    : null;
}

/** The scalars of one value, in order. A runtime-sized array has none. */
export function lanesOf(layout: Layout, offsetBytes = 0): Lane[] {
  const repeat = (count: number, strideBytes: number, part: Layout) =>
    Array.from({ length: count }, (_, index) => lanesOf(part, offsetBytes + index * strideBytes)).flat();
  switch (layout.kind) {
    case "scalar":
      return [{ offsetBytes, scalar: layout.scalar }];
    case "vector":
      return repeat(layout.len, bytesOf(layout.scalar), { kind: "scalar", scalar: layout.scalar, isAtomic: false });
    case "matrix": {
      const { scalar, rows, columns } = layout;
      return repeat(columns, bytesOf(scalar) * (rows === 2 ? 2 : 4), { kind: "vector", scalar, len: rows });
    }
    case "array":
      return repeat(layout.len ?? 0, layout.strideBytes, layout.element);
    case "struct":
      return layout.members.flatMap((member) => lanesOf(member.type, offsetBytes + member.offsetBytes));
  }
}

/** Longer arrays are for files, and their zeros would not fit a text field. */
export const MAX_TYPED_ELEMENTS = 64;

export function zeroOf(layout: Layout): Value {
  switch (layout.kind) {
    case "scalar":
      return 0;
    case "vector":
      return Array(layout.len).fill(0);
    case "matrix":
      return Array(layout.columns).fill(Array(layout.rows).fill(0));
    case "array":
      return Array(Math.min(layout.len ?? 1, MAX_TYPED_ELEMENTS)).fill(zeroOf(layout.element));
    case "struct":
      return Object.fromEntries(layout.members.map(({ name, type }) => [name, zeroOf(type)]));
  }
}

/** The parts of a value that get a text field each: a struct's members, or all of it under "". */
export function membersOf(layout: Layout): [name: string, layout: Layout][] {
  return layout.kind === "struct" ? layout.members.map(({ name, type }) => [name, type]) : [["", layout]];
}

/** JSON, without a list's outer brackets. */
export function valueText(value: Value): string {
  const text = JSON.stringify(value).replaceAll(",", ", ");
  return Array.isArray(value) ? text.slice(1, -1) : text;
}

/** Reads what `valueText` writes, with the outer brackets or without. */
export function parseValue(text: string, layout: Layout, what: string): Value {
  const isList = layout.kind !== "scalar" && layout.kind !== "struct";
  try {
    // JSON refuses ".5" and "5.", which people type.
    const items: Value[] = JSON.parse(`[${text.replace(/(^|\D)\.(?=\d)/g, "$10.").replace(/(\d)\.(?!\d)/g, "$1")}]`);
    const [first] = items;
    if (first !== undefined && items.length === 1 && depthOf(first) === depthOf(zeroOf(layout))) return first;
    if (isList) return items;
  } catch {
    // The message below says more than the parser's.
  }
  throw new Error(`${what} cannot be read from “${text}”. Write it like ${valueText(zeroOf(layout))}`);
}

function depthOf(value: Value | undefined): number {
  return Array.isArray(value) ? 1 + depthOf(value[0]) : 0;
}
