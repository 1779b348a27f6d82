/** The selected job: its progress, then its answer and verdict, above the viewer of its outputs. */

import { byId, setChildren, setStatus, setText } from "../../shared/dom.js";
import type { Run } from "../jobs/run.js";
import { answerView, VERDICTS, verdictView } from "./verdict.js";
import { Viewer } from "./viewer.js";

export class ResultPanel {
  readonly #viewer = new Viewer();
  #run: Run | null = null;
  #state = "empty";

  show(run: Run | null): void {
    const state = run?.state ?? "empty";
    if (run !== this.#run || state !== this.#state) {
      this.#run = run;
      this.#state = state;
      this.#layOut(run);
    }
    if (run?.state !== "running") return;
    byId("result-bar", HTMLProgressElement).value = run.job.progress.fraction;
    setText(byId("result-status"), run.status);
    this.#viewer.follow();
  }

  #layOut(run: Run | null): void {
    const report = run?.result?.report;
    byId("result").setAttribute("data-state", this.#state);
    byId("result-empty").hidden = run !== null;
    byId("result-state").hidden = run === null;
    byId("result-progress").hidden = run?.state !== "running";
    byId("summary").hidden = !report;
    setText(byId("result-title"), run?.recipe.name ?? "Result");
    setText(byId("result-error"), run?.state === "failed" ? run.status : "");
    setChildren(byId("answer"), ...(run?.answer.map((answer) => answerView(answer, run.recipe.name)) ?? []));
    setChildren(byId("verdict"), ...(run && report ? verdictView(run, report) : []));

    const verdict = report && VERDICTS[report.verification.verdict];
    if (verdict) setStatus(byId("result-state"), verdict.label, verdict.tone);
    else if (run?.state === "running") setStatus(byId("result-state"), "Running", "busy");
    else setStatus(byId("result-state"), run?.state === "failed" ? "Failed" : "Cancelled", "bad");
    this.#viewer.open(run?.state === "running" || report ? run : null);
  }
}
