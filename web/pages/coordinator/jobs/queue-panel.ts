/** The list of running and finished jobs. */

import { byId, h, setText, smallButton } from "../../shared/dom.js";
import { keyedRows, type Row } from "../widgets.js";
import type { Queue } from "./queue.js";
import type { Run } from "./run.js";

/** Gives the function that refreshes the list. */
export function mountQueuePanel(queue: Queue): () => void {
  const showRows = keyedRows<Run>(
    byId("queue"),
    (run) => `${run.checkpoint} ${run.startMs}`,
    (run) => runRow(queue, run),
  );
  return () => {
    showRows(queue.runs);
    byId("queue-empty").hidden = queue.runs.length > 0;
  };
}

function runRow(queue: Queue, run: Run): Row<Run> {
  const title = h("button", { type: "button", class: "title" }, run.recipe.name);
  title.addEventListener("click", () => queue.select(run));
  const end = smallButton("", () => (run.state === "running" ? run.cancel() : queue.dismiss(run)));
  const bar = h("progress", { "aria-label": `Progress of ${run.recipe.name}` });
  const status = h("p", { class: "hint" });
  const element = h("li", {}, h("div", { class: "row spread" }, title, end), bar, status);
  return {
    element,
    update() {
      element.ariaCurrent = String(run === queue.selected);
      setText(end, run.state === "running" ? "Cancel" : "Clear");
      setText(status, run.state === "failed" ? "Failed" : run.status);
      bar.hidden = run.state !== "running";
      bar.value = run.job.progress.fraction;
    },
  };
}
