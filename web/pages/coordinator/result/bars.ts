/** An output as bars: a histogram of its values, or one bar for each value. */

import { h, svg } from "../../shared/dom.js";
import { formatCount, plural } from "../../shared/format.js";
import { formatValue, rangeOf, type Sheet } from "./sheet.js";

/** About one for each pixel of the chart. */
export const MAX_BARS = 1024;

const BINS = 64;

/** A larger output is sampled, which keeps a redraw to a few milliseconds. */
const MAX_SAMPLES = 1 << 18;

export function barsView({ data }: Sheet): HTMLElement {
  const values = Float64Array.from({ length: data.length }, (_, index) => Number(data[index]));
  const [low, high] = rangeOf(values);
  return chart(
    values,
    ["0", String(data.length - 1)],
    `One bar for each element. Values run from ${formatValue(low)} to ${formatValue(high)}.`,
  );
}

export function histogramView({ data }: Sheet): HTMLElement {
  const count = Math.min(data.length, MAX_SAMPLES);
  const stride = data.length / count;
  const values = new Float64Array(count);
  // The golden-ratio offset keeps the sample from landing on the same columns in every row.
  for (let at = 0; at < count; at++)
    values[at] = Number(data[Math.floor((at + (stride > 1 ? (at * 0.618034) % 1 : 0)) * stride)]);

  const [low, high] = rangeOf(values);
  // Bins of whole numbers are equally wide in whole numbers, or some would catch more than others.
  const isWhole = values.every(Number.isInteger);
  const binWidth = isWhole ? Math.ceil((high - low + 1) / BINS) : (high - low) / BINS || 1;
  const bins = new Float64Array(Math.min(BINS, Math.floor((high - low) / binWidth) + 1));
  let skipped = 0;
  for (const value of values) {
    const bin = Math.min(bins.length - 1, Math.floor((value - low) / binWidth));
    if (Number.isFinite(value)) bins[bin] = (bins[bin] ?? 0) + 1;
    else skipped += 1;
  }
  const scope =
    count < data.length
      ? `A sample of ${formatCount(count)} of ${plural(data.length, "value")}`
      : plural(count, "value");
  const caption = `${scope} in ${plural(bins.length, "bin")}; the fullest holds ${formatCount(rangeOf(bins)[1])}.`;
  return chart(
    bins,
    [formatValue(low), formatValue(high)],
    skipped > 0 ? `${caption} Not finite, and left out: ${formatCount(skipped)}.` : caption,
  );
}

function chart(values: Float64Array, ends: string[], caption: string): HTMLElement {
  const [low, high] = rangeOf(values);
  const [bottom, top] = [Math.min(0, low), Math.max(0, high)];
  const y = (value: number) => ((100 * (top - value)) / (top - bottom || 1)).toFixed(2);
  const width = values.length > 2 * BINS ? 1 : 0.86;
  const bars = Array.from(values, (value, x) =>
    Number.isFinite(value) ? `M${x} ${y(0)}V${y(value)}h${width}V${y(0)}z` : "",
  );
  const frame = { viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return h(
    "figure",
    { class: "chart" },
    svg("svg", frame, svg("path", { class: "bars", d: bars.join("") })),
    h("div", { class: "axis" }, ...ends.map((end) => h("span", {}, end))),
    h("figcaption", { class: "hint" }, caption),
  );
}
