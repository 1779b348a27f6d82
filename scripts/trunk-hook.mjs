/** Trunk runs this once it has staged the wasm and its glue. They move to web/generated, and the site is bundled. */

import { cpSync, readdirSync, rmSync } from "node:fs";
import path from "node:path";
import { bundleSite } from "./bundle.mjs";
import { inRoot } from "./shell.mjs";

const staging = process.env.TRUNK_STAGING_DIR;
if (!staging) throw new Error("this is a hook for `trunk build`; run `npm run site` instead");

const generated = inRoot("web/generated");
rmSync(generated, { recursive: true, force: true });
rmSync(path.join(staging, "index.html"));
cpSync(staging, generated, { recursive: true });
for (const name of readdirSync(staging)) rmSync(path.join(staging, name), { recursive: true });

await bundleSite(staging);
