/** The recipes of unfinished jobs, in IndexedDB. The library keeps their progress under the same checkpoint name. */

import { createStore, del, set, type UseStore, values } from "idb-keyval";
import { checkpoints } from "tabswarm";
import type { Recipe } from "./recipe.js";

export const STORED_JOB_VERSION = 1;

export interface StoredJob {
  version: typeof STORED_JOB_VERSION;
  checkpoint: string;
  recipe: Recipe;
  /** The id of the swarm that is running it, and that resumes it after a reload. `null` once it is set aside. */
  runningIn: string | null;
}

let database: UseStore | undefined;

function jobs(): UseStore {
  database ??= createStore("tabswarm-page", "jobs");
  return database;
}

export async function storeJob(job: Omit<StoredJob, "version">): Promise<void> {
  await set(job.checkpoint, { version: STORED_JOB_VERSION, ...job }, jobs());
}

/** Jobs of other versions are left for the page that wrote them. */
export async function storedJobs(): Promise<StoredJob[]> {
  return (await values<StoredJob>(jobs())).filter((job) => job.version === STORED_JOB_VERSION);
}

export async function forgetJob(checkpoint: string): Promise<void> {
  await del(checkpoint, jobs());
  await checkpoints.delete(checkpoint);
}
