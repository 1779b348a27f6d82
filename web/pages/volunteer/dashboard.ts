/** What a volunteer sees once it has started: the job, the GPU's load and the contribution so far. */

import type { Volunteer, VolunteerState, VolunteerStats } from "tabswarm";
import { byId, setStatus, setText, type Tone } from "../shared/dom.js";
import { formatBytes, formatCount, formatDuration, formatFlops, formatPercent, shortKey } from "../shared/format.js";
import { RateChart } from "../shared/rate-chart.js";
import { Comb } from "./comb.js";

const LABELS: Record<VolunteerState, [string, Tone]> = {
  connecting: ["Connecting", "plain"],
  pending: ["Waiting for approval", "plain"],
  idle: ["Connected", "good"],
  working: ["Working", "busy"],
  paused: ["Paused", "plain"],
  left: ["Stopped", "plain"],
};

export class Dashboard {
  readonly #comb = new Comb(byId("comb"));
  readonly #chart = new RateChart(byId("chart"), "The share of the GPU's time used over the last minute");
  #pieces = 0;

  reset(): void {
    this.#pieces = 0;
    this.#chart.clear();
  }

  show(volunteer: Volunteer, dataLimitBytes = Infinity): void {
    const { state, adapter } = volunteer;
    const stats = volunteer.stats();
    const bytes = stats.bytesSent + stats.bytesReceived;
    const [headline, detail] = describe(volunteer, stats, bytes >= dataLimitBytes);
    setStatus(byId("state"), ...LABELS[state]);
    setText(byId("headline"), headline);
    setText(byId("detail"), detail);
    document.title = `${LABELS[state][0]} · tabswarm`;

    const busyMsPerSecond = this.#chart.sample(stats.busyMs);
    this.#chart.draw(1000, 1000 * volunteer.share);
    setText(byId("load"), state === "left" ? "" : `${formatPercent(Math.min(1, busyMsPerSecond / 1000))} busy`);
    setText(byId("adapter"), `${adapter.name} · ${formatFlops(adapter.gflops)}`);
    setText(byId("pieces"), formatCount(stats.pieces));
    setText(byId("busy"), formatDuration(stats.busyMs));
    setText(byId("data"), formatBytes(bytes));
    this.#comb.light(stats.pieces - this.#pieces);
    this.#pieces = stats.pieces;
  }
}

function describe(volunteer: Volunteer, stats: VolunteerStats, isOverLimit: boolean): [string, string] {
  const coordinator = stats.coordinator || "the coordinator";
  switch (volunteer.state) {
    case "connecting":
      return ["Looking for the swarm", "This tab keeps trying, and joins as soon as the coordinator's page is open."];
    case "pending":
      return ["Waiting to be let in", `Ask ${coordinator} to approve the key ${shortKey(volunteer.id)}.`];
    case "idle":
      return ["Ready for work", `Waiting for a job from ${coordinator}. You can switch to another tab.`];
    case "working":
      return [
        stats.job || "Computing",
        `For ${coordinator}, ${stats.link === "relay" ? "through the server" : "over a direct link"}.`,
      ];
    case "paused":
      return isOverLimit
        ? ["Data limit reached", "To go on, press Stop, raise the limit and start again."]
        : ["Taking a break", "Your GPU is all yours until you resume."];
    case "left":
      return [stats.pieces > 0 ? "Thank you" : "Stopped", "Nothing is running, and this tab has left the swarm."];
  }
}
