/** The page's jobs. Each is stored before it starts and forgotten when it succeeds, so a reload loses none. */

import type { Swarm } from "tabswarm";
import { messageOf } from "../../shared/format.js";
import { randomHex } from "../swarm/settings.js";
import { planOf } from "./plan.js";
import type { Recipe } from "./recipe.js";
import { Run } from "./run.js";
import { forgetJob, storedJobs, storeJob } from "./store.js";

export interface QueueListener {
  /** A job started or ended, or another was selected. */
  changed(): void;
  ended(run: Run): void;
  storageFailed(message: string): void;
}

export class Queue {
  /** The newest first. */
  runs: Run[] = [];
  selected: Run | null = null;
  #dismissedItems = 0;

  constructor(
    readonly swarm: Swarm,
    readonly listener: QueueListener,
  ) {}

  /** The items accepted since the page opened. */
  get items(): number {
    return this.runs.reduce((sum, run) => sum + run.items, this.#dismissedItems);
  }

  /** Rejects if the recipe cannot be made into a job. The job's own errors end up in its `Run`. */
  async start(recipe: Recipe, resumed?: string): Promise<void> {
    const checkpoint = resumed ?? `page-${Date.now()}-${randomHex(4)}`;
    const plan = await planOf(recipe);
    const isSaved = await this.#keep(`“${recipe.name}” will not survive a reload`, () =>
      storeJob({ checkpoint, recipe, runningIn: this.swarm.id }),
    );
    const run = new Run(this.swarm, recipe, plan, checkpoint, isSaved);
    this.runs.unshift(run);
    this.select(run);
    void run.ended.then(() => this.#settle(run, isSaved, resumed !== undefined));
  }

  /** Starts again whatever this swarm was running when its page closed. */
  async resume(): Promise<void> {
    await this.#keep("saved jobs cannot be read", async () => {
      for (const { recipe, checkpoint, runningIn } of await storedJobs()) {
        if (runningIn !== this.swarm.id) continue;
        await this.#keep(`“${recipe.name}” could not carry on`, () => this.start(recipe, checkpoint));
      }
    });
    this.listener.changed();
  }

  select(run: Run | null): void {
    this.selected = run;
    this.listener.changed();
  }

  dismiss(run: Run): void {
    this.#dismissedItems += run.items;
    this.runs = this.runs.filter((other) => other !== run);
    this.select(this.selected === run ? (this.runs[0] ?? null) : this.selected);
  }

  async #settle(run: Run, isSaved: boolean, isResumed: boolean): Promise<void> {
    const { checkpoint, recipe, state } = run;
    // A resumed job that fails at once may still have work in its checkpoint.
    const isResumable = state === "cancelled" || (state === "failed" && (run.job.progress.fraction > 0 || isResumed));
    if (isSaved) {
      await this.#keep("saved jobs cannot be updated", () =>
        isResumable ? storeJob({ checkpoint, recipe, runningIn: null }) : forgetJob(checkpoint),
      );
    }
    if (state === "cancelled") this.dismiss(run);
    else this.listener.changed();
    this.listener.ended(run);
  }

  async #keep(consequence: string, action: () => Promise<void>): Promise<boolean> {
    try {
      await action();
      return true;
    } catch (error) {
      this.listener.storageFailed(`${consequence}: ${messageOf(error)}`);
      return false;
    }
  }
}
