/** Installs the packed tarball in an app outside the checkout. It needs the registry, so it runs before the tests. */

import { readdirSync } from "node:fs";
import path from "node:path";
import { npm, run } from "../../scripts/shell.mjs";
import { installApp, scratch } from "./app.mjs";

await run([...npm, "pack", "--ignore-scripts", "--loglevel=error", "--pack-destination", scratch]);
const tarball = readdirSync(scratch).find((name) => name.endsWith(".tgz"));
await installApp(path.join(scratch, tarball));
