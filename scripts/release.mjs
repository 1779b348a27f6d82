/** Packs the release binaries into an archive that needs neither Rust nor Node to run. */

import { cpSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { executable, inRoot, inTarget, outputOf, run } from "./shell.mjs";

const PROGRAMS = ["tabswarm-server", "tabswarm"];
const PAPERS = ["LICENSE", "README.md", "docs", "deploy"];

/** Gives the archive's path. */
export async function packRelease() {
  const { version } = JSON.parse(readFileSync(inRoot("package.json"), "utf8"));
  const name = `tabswarm-${version}-${outputOf(["rustc", "--print", "host-tuple"])}`;
  const staging = inTarget("archive", name);
  rmSync(path.dirname(staging), { recursive: true, force: true });
  mkdirSync(staging, { recursive: true });
  for (const program of PROGRAMS.map(executable)) cpSync(inTarget("release", program), path.join(staging, program));
  for (const paper of PAPERS) cpSync(inRoot(paper), path.join(staging, paper), { recursive: true });
  await run(["tar", "-czf", `${name}.tar.gz`, name], { cwd: path.dirname(staging) });
  rmSync(staging, { recursive: true });
  return `${staging}.tar.gz`;
}
