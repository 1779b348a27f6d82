/** A live chart of how fast a running total grows. */

import { h, svg } from "./dom.js";

/** Work is counted when a piece ends, so a shorter average would jump between zero and double. */
const AVERAGE_MS = 3000;
const SPAN_MS = 60_000;

export class RateChart {
  readonly #area = svg("path", { class: "area" });
  readonly #curve = svg("path", { class: "curve" });
  readonly #rule = svg("path", { class: "rule" });
  #samples: { atMs: number; total: number; rate: number }[] = [];

  constructor(host: HTMLElement, label: string) {
    // The margin above 0 keeps the stroke of a full-height curve whole.
    const frame = {
      viewBox: `0 -3 ${SPAN_MS / 1000} 103`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
    };
    host.append(
      svg("svg", frame, this.#area, this.#rule, this.#curve),
      h("div", { class: "axis" }, h("span", {}, "a minute ago"), h("span", {}, "now")),
    );
  }

  /** Takes the total as it stands, and gives its recent growth per second. */
  sample(total: number): number {
    const atMs = performance.now();
    this.#samples = this.#samples.filter((sample) => sample.atMs > atMs - SPAN_MS);
    const since = this.#samples.filter((sample) => sample.atMs <= atMs - AVERAGE_MS).pop() ?? this.#samples[0];
    const rate = since ? (Math.max(0, total - since.total) * 1000) / Math.max(atMs - since.atMs, 1000) : 0;
    this.#samples.push({ atMs, total, rate });
    return rate;
  }

  get peak(): number {
    return Math.max(0, ...this.#samples.map((sample) => sample.rate));
  }

  /** `top` is the rate at the upper edge; a dashed rule is drawn at the rate `mark`. */
  draw(top: number, mark: number): void {
    const first = this.#samples[0];
    if (!first) return;
    const startMs = performance.now() - SPAN_MS;
    const x = (atMs: number) => ((atMs - startMs) / 1000).toFixed(2);
    const y = (rate: number) => (100 - 100 * Math.min(1, rate / (top || 1))).toFixed(1);
    const curve = `M${this.#samples.map(({ atMs, rate }) => `${x(atMs)} ${y(rate)}`).join("L")}`;
    this.#curve.setAttribute("d", curve);
    this.#area.setAttribute("d", `${curve}V100H${x(first.atMs)}Z`);
    this.#rule.setAttribute("d", `M0 ${y(mark)}H${SPAN_MS / 1000}`);
  }

  clear(): void {
    this.#samples = [];
  }
}
