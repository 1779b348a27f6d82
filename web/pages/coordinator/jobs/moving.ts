/** Export and import of one job, or of a whole swarm with its unfinished jobs. */

import { checkpoints, rosters } from "tabswarm";
import { adoptSettings, currentSettings } from "../swarm/settings.js";
import { download } from "../widgets.js";
import { type ArchivedJob, packArchive, unpackArchive } from "./archive.js";
import type { History } from "./history.js";
import { RECIPE_VERSION } from "./recipe.js";
import { recipeOf, type StoredJob } from "./store.js";

/** A running job goes with its latest checkpoint. */
export async function exportJob(job: StoredJob): Promise<void> {
  await download(packArchive({ jobs: [await archived(job)] }), job.recipe.name, "tabswarm");
}

export async function exportSwarm(history: History): Promise<void> {
  const unfinished = history.jobs.filter(({ end, deletedAtMs }) => !end && !deletedAtMs);
  const swarm = { id: history.swarmId, settings: currentSettings(), roster: await rosters.export(history.swarmId) };
  await download(packArchive({ jobs: await Promise.all(unfinished.map(archived)), swarm }), "secret-swarm", "tabswarm");
}

export async function importFile(file: File, history: History): Promise<void> {
  const { jobs, swarm } = await unpackArchive(file);
  const isHere = ({ checkpoint }: ArchivedJob) =>
    history.jobs.some((job) => job.checkpoint === checkpoint && !job.deletedAtMs);
  const known = jobs.find(isHere);
  if (known && !swarm) throw new Error(`“${known.recipe.name}” is here already. To replace it, delete it first`);
  if (
    swarm &&
    !confirm(
      "Run the swarm in this file here, in place of this page's own? The present link will stop working, and the file's volunteers will see your jobs. Close its other page first.",
    )
  )
    return;

  // The roster goes in before the key, so that the key never runs without it.
  if (swarm) await rosters.import(swarm.roster);
  for (const { checkpoint, recipe, progress, isRunning } of jobs.filter((job) => !isHere(job))) {
    if (progress) await checkpoints.import(progress);
    await history.save({
      version: RECIPE_VERSION,
      checkpoint,
      recipe,
      runningIn: swarm && isRunning ? swarm.id : null,
    });
  }
  if (swarm && history.hasUnstored)
    throw new Error("this browser cannot store the swarm's jobs; free some space, and import it again");
  if (swarm) adoptSettings(swarm.settings);
}

async function archived(job: StoredJob): Promise<ArchivedJob> {
  const { checkpoint, runningIn } = job;
  const hasProgress = (await checkpoints.list().catch(() => [])).some((saved) => saved.checkpoint === checkpoint);
  const progress = hasProgress ? new File([await checkpoints.export(checkpoint)], "checkpoint") : null;
  return { checkpoint, recipe: await recipeOf(job), progress, isRunning: runningIn !== null };
}
