/** The report, in plain words. */

import type { Report, Verification } from "tabswarm";
import type { Answer } from "../../../examples/index.js";
import { h, type Tone } from "../../shared/dom.js";
import { formatPercent, sentence } from "../../shared/format.js";
import type { Run } from "../jobs/run.js";

export const VERDICTS: Record<Verification["verdict"], { label: string; tone: Tone; meaning: string }> = {
  exact: { label: "Checked: exact", tone: "good", meaning: "were checked by a trusted device and matched exactly" },
  tolerance: {
    label: "Checked: within tolerance",
    tone: "good",
    meaning: "were checked by a trusted device and matched within tolerance",
  },
  "peer-checked": {
    label: "Checked by peers",
    tone: "busy",
    meaning: "were checked, some only by other volunteers, who could be in league",
  },
  unverified: { label: "Not checked", tone: "busy", meaning: "were checked, so the result rests on their word" },
};

/** By a peer's status in the report. */
const MISHAPS = {
  rejected: "returned wrong values; all that work was thrown out and done again",
  benched: "disagreed with a check, perhaps only by rounding; that work was done again",
  refused: "could not run this kernel",
};

/** A short job has few pieces to sample, and so a bound that says little. */
const LOOSE_BOUND = 0.1;

/** Longer results are sentences, which read badly at headline size. */
const MAX_HEADLINE_CHARACTERS = 18;

/** Beyond these, the key names the largest shares and sums up the rest. */
const MAX_NAMED_SHARES = 8;

export function answerView({ label, value, published, isRight }: Answer, title: string): HTMLElement {
  const isWrong = isRight === false;
  return h(
    "div",
    {},
    label !== title && h("p", { class: "hint" }, label),
    h("p", { class: value.length > MAX_HEADLINE_CHARACTERS ? "value long" : "value" }, value),
    published &&
      h(
        "p",
        { class: "published", "data-tone": isWrong ? "bad" : "good" },
        `${isWrong ? "Differs from" : "Agrees with"} the published ${published}`,
      ),
  );
}

export function verdictView(run: Run, report: Report): HTMLElement[] {
  const shares = report.peers
    .map(({ id }) => ({ name: run.nameOf(id), share: run.shareOf(id) }))
    .filter(({ share }) => share > 0)
    .sort((a, b) => b.share - a.share);
  const rest = shares.splice(MAX_NAMED_SHARES);
  if (rest.length > 0)
    shares.push({ name: `${rest.length} more`, share: rest.reduce((sum, { share }) => sum + share, 0) });
  const bars = shares.map(({ share }) => {
    const bar = h("span");
    bar.style.flex = `${share * 100}`;
    return bar;
  });
  return [
    h("p", {}, explain(run, report).join(" ")),
    h("div", { class: "shares" }, ...bars),
    h(
      "ul",
      { class: "row share-key", "aria-label": "Shares of the work" },
      ...shares.map(({ name, share }) => h("li", {}, `${name} ${formatPercent(share)}`)),
    ),
  ];
}

function explain(run: Run, { peers, verification, stayedLocal, restoredItems, items }: Report): string[] {
  const { verdict, auditRate, extraWork, maxWrongFraction, confidence } = verification;
  const sentences: string[] = [];
  if (peers.every((peer) => peer.items === 0 || peer.isLocal) && maxWrongFraction === 0) {
    sentences.push("This tab computed the whole result, so it rests on no one else.");
    if (stayedLocal) sentences.push(sentence(stayedLocal));
  } else {
    sentences.push(
      `${auditRate > 0 ? formatPercent(auditRate) : "None"} of the volunteers' pieces ${VERDICTS[verdict].meaning}.`,
    );
    if (verdict !== "unverified" && maxWrongFraction >= 1) {
      sentences.push("These checks put no bound on how much could be wrong.");
    } else if (verdict !== "unverified" && maxWrongFraction > 0) {
      // Rounded outwards, so that the words claim no more than the figures.
      const bound = formatPercent(maxWrongFraction < 0.01 ? maxWrongFraction : Math.ceil(maxWrongFraction * 100) / 100);
      sentences.push(`With ${Math.floor(confidence * 1000) / 10}% confidence, at most ${bound} of the job is wrong.`);
      if (maxWrongFraction > LOOSE_BOUND && run.recipe.verify === "audit")
        sentences.push("The job had few pieces to sample. To catch a single wrong one, check every piece twice.");
    }
    if (extraWork > 0) sentences.push(`Checking added ${formatPercent(extraWork)} to the work.`);
  }
  if (restoredItems > 0) sentences.push(`${formatPercent(restoredItems / items)} came from a checkpoint.`);
  for (const [status, what] of Object.entries(MISHAPS)) {
    const names = peers.filter((peer) => peer.status === status).map(({ id }) => run.nameOf(id));
    if (names.length > 0) sentences.push(`${new Intl.ListFormat("en").format(names)} ${what}.`);
  }
  return sentences;
}
