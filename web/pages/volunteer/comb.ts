/** The honeycomb beside the headline: the middle cell is this tab, and another lights up for work done. */

import { svg } from "../shared/dom.js";

const RINGS = 2;
const LIT_MS = 900;

export class Comb {
  readonly #cells: SVGElement[] = [];

  constructor(host: HTMLElement) {
    const picture = svg("svg", { viewBox: "-50 -46 100 92" });
    for (let row = -RINGS; row <= RINGS; row++) {
      const width = 2 * RINGS + 1 - Math.abs(row);
      for (let column = 0; column < width; column++) {
        const [x, y] = [20 * (column - (width - 1) / 2), 17.3 * row];
        const isOwn = x === 0 && y === 0;
        const cell = svg("path", { class: isOwn && "own", d: `M${x} ${y - 10}l8.7 5v10l-8.7 5l-8.7-5v-10z` });
        picture.append(cell);
        if (!isOwn) this.#cells.push(cell);
      }
    }
    host.append(picture);
  }

  light(count: number): void {
    for (let lit = 0; lit < Math.min(count, 4); lit++) {
      const cell = this.#cells[Math.floor(Math.random() * this.#cells.length)];
      cell?.classList.add("lit");
      setTimeout(() => cell?.classList.remove("lit"), LIT_MS);
    }
  }
}
