/** How the examples word their numbers. */

import type { Answer } from "./example.js";

/** A right estimate lies further out than this about once in 16,000 seeds. */
const ALLOWED_STANDARD_ERRORS = 4;

export const spell = (value: number): string => value.toLocaleString("en-US");

/** A Monte Carlo estimate beside a published value, which is right only to its last digit. */
export function estimate(label: string, mean: number, standardError: number, published: string): Answer {
  const rounding = 10 ** -(published.length - published.indexOf(".") - 1);
  const digits = Math.min(10, 1 - Math.floor(Math.log10(standardError)));
  return {
    label,
    value: `${mean.toFixed(digits)} ± ${standardError.toFixed(digits)}`,
    published,
    isRight: Math.abs(mean - Number(published)) <= ALLOWED_STANDARD_ERRORS * standardError + rounding,
  };
}
