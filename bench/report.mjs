/** Medians, spreads and Markdown tables. */

/** @param {number[]} samples */
export function median(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

/** @param {number} value */
export const figure = (value) => `${Number(value.toPrecision(3))}`;

/**
 * The median, and half the range as a share of it.
 * @param {number[]} samples
 */
export function withSpread(samples) {
  const spread = (Math.max(...samples) - Math.min(...samples)) / 2 / median(samples);
  return `${figure(median(samples))} ±${Math.round(spread * 100)}%`;
}

/**
 * Prints a table's head, and gives the function that prints a row. Rows appear as they are measured.
 * @param {string} title
 * @param {string[]} columns
 */
export function table(title, columns) {
  /** @param {(string | number)[]} cells */
  const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
  console.log(`\n${title}\n`);
  row(...columns);
  row(...columns.map(() => "---"));
  return row;
}
