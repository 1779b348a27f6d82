/** Shows one output of a job in the chosen view, as it fills in, and offers the downloads. */

import { writeNpy } from "tabswarm";
import { byId, h, setChildren, setText, smallButton } from "../../shared/dom.js";
import { messageOf, sentence } from "../../shared/format.js";
import type { OutputPlan } from "../jobs/plan.js";
import type { TrackedJob } from "../jobs/tracked-job.js";
import { download, options, segments } from "../widgets.js";
import { barsView, histogramView, MAX_BARS } from "./bars.js";
import { csvOf } from "./csv.js";
import { linesView } from "./lines.js";
import { DOWNLOAD_SIDE, isImage, PREVIEW_SIDE, paintHeat, paintImage } from "./picture.js";
import { readSheet, type Sheet } from "./sheet.js";
import { TableView } from "./table.js";

type View = OutputPlan["view"] | "histogram";

const VIEWS: [View, string, (sheet: Sheet) => boolean][] = [
  ["table", "Table", () => true],
  ["line", "Lines", ({ sweep, rows }) => sweep !== undefined && rows > 1],
  ["bars", "Bars", ({ data, isRecords }) => !isRecords && data.length > 1 && data.length <= MAX_BARS],
  ["histogram", "Histogram", ({ data, columns, isRecords }) => data.length > 1 && (!isRecords || columns === 1)],
  ["heat", "Heat map", ({ rows, columns, lanes, isRecords }) => !isRecords && rows > 1 && columns * lanes > 1],
  ["image", "Image", isImage],
];

/** Each look at a running job copies the whole output, so a larger one is shown only at the end. */
const MAX_LIVE_ELEMENTS = 1 << 23;

/** After a look, the viewer rests this many times as long, which leaves the page's time to the job. */
const REST_RATIO = 8;

export class Viewer {
  readonly #picker = byId("output", HTMLSelectElement);
  #tracked: TrackedJob | null = null;
  #output: OutputPlan | undefined;
  #view: View = "table";
  #table = new TableView();
  /** Counts draws, so that a slow one cannot paint over a later one. */
  #draws = 0;
  #drawnFraction = -1;
  #restUntilMs = 0;
  #offered = "";

  constructor() {
    this.#picker.addEventListener("change", () => {
      this.#choose(this.#tracked?.plan.outputs[this.#picker.selectedIndex]);
      void this.#draw();
    });
  }

  open(tracked: TrackedJob | null): void {
    const outputs = tracked?.plan.outputs ?? [];
    if (tracked !== this.#tracked) {
      this.#tracked = tracked;
      this.#choose(outputs.find(({ view }) => view !== "table") ?? outputs[0]);
      setChildren(
        this.#picker,
        ...options(
          outputs.map(({ name }) => [name, name]),
          this.#output?.name,
        ),
      );
    }
    byId("viewer").hidden = outputs.length === 0;
    void this.#draw();
  }

  /** Redraws a running job's output, if there is more of it and the last look has been paid for. */
  follow(): void {
    if (document.hidden || performance.now() < this.#restUntilMs) return;
    if (this.#tracked?.job.progress.fraction !== this.#drawnFraction) void this.#draw();
  }

  #choose(output: OutputPlan | undefined): void {
    this.#output = output;
    this.#view = output?.view ?? "table";
    this.#table = new TableView();
    this.#offered = "";
    for (const id of ["view", "view-choice", "downloads"]) setChildren(byId(id));
  }

  async #draw(): Promise<void> {
    const [tracked, output, draw, startMs] = [this.#tracked, this.#output, ++this.#draws, performance.now()];
    if (!tracked || !output) return;
    this.#drawnFraction = tracked.job.progress.fraction;
    this.#restUntilMs = Infinity;
    const shown = await this.#render(tracked, output, draw).catch((error) => [empty(sentence(messageOf(error)))]);
    if (draw !== this.#draws) return;
    if (shown[0] !== byId("view").firstChild) setChildren(byId("view"), ...shown);
    this.#restUntilMs = performance.now() + REST_RATIO * Math.min(1000, performance.now() - startMs);
  }

  async #render(tracked: TrackedJob, output: OutputPlan, draw: number): Promise<HTMLElement[]> {
    if (!tracked.result && output.length > MAX_LIVE_ELEMENTS)
      return [empty("This output is large, so it appears when the job ends.")];
    if (!tracked.result && output.sweep) return [empty("The plot appears when every run has ended.")];
    if (!tracked.result && tracked.job.progress.fraction === 0) return [empty("Values appear as pieces arrive.")];
    const sheet = await readSheet(output, async (name) => tracked.result?.outputs[name] ?? tracked.job.read(name));
    if (draw !== this.#draws) return [];
    this.#offer(tracked, output, sheet);
    // An example's answer says its one number already.
    if (sheet.data.length === 1 && tracked.answer.length > 0) return [];
    if (sheet.rows === 0) return [empty("No records.")];
    if (this.#view === "line") return [linesView(sheet)];
    if (this.#view === "bars") return [barsView(sheet)];
    if (this.#view === "histogram") return [histogramView(sheet)];
    if (this.#view === "table") {
      this.#table.show(sheet);
      return [this.#table.element];
    }
    const { canvas, caption } = await this.#paint(sheet, PREVIEW_SIDE);
    return [canvas, caption];
  }

  #paint(sheet: Sheet, maxSide: number): ReturnType<typeof paintHeat> {
    return (this.#view === "image" ? paintImage : paintHeat)(sheet, maxSide);
  }

  /** Sets out the views that suit the sheet and, for a finished job, the downloads. */
  #offer(tracked: TrackedJob, output: OutputPlan, sheet: Sheet): void {
    const views = VIEWS.filter(([, , suits]) => suits(sheet)).map(([view, label]) => [view, label] as const);
    if (!views.some(([view]) => view === this.#view)) this.#view = "table";
    if (views.join() !== this.#offered) {
      this.#offered = views.join();
      const choice = segments("View", views, this.#view, (view) => {
        this.#view = view;
        void this.#draw();
      });
      setChildren(byId("view-choice"), views.length > 1 && choice);
    }

    const { result } = tracked;
    if (!result) return;
    const button = (label: string, name: string, extension: string, make: () => Promise<Blob | null>) => {
      const element = smallButton(label, async () => {
        element.ariaBusy = "true";
        try {
          const blob = await make();
          if (!blob) throw new Error("the browser could not encode so large a picture. Download it as .npy");
          await download(blob, name, extension);
        } catch (error) {
          setText(byId("result-error"), sentence(messageOf(error)));
        }
        element.ariaBusy = null;
      });
      element.ariaLabel = `Download ${label}`;
      return element;
    };
    const png = async () => {
      const { canvas } = await this.#paint(sheet, DOWNLOAD_SIDE);
      return new Promise<Blob | null>((resolve) => canvas.toBlob(resolve));
    };
    setChildren(
      byId("downloads"),
      h("span", { class: "hint" }, "Download"),
      button("CSV", output.name, "csv", () => csvOf(sheet)),
      button(".npy", output.name, "npy", () => writeNpy(sheet.file)),
      (this.#view === "heat" || this.#view === "image") && button("PNG", output.name, "png", png),
      button("Report", "report", "json", async () => new Blob([JSON.stringify(result.report, null, 2)])),
    );
  }
}

function empty(text: string): HTMLElement {
  return h("p", { class: "empty" }, text);
}
