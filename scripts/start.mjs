/** `npm start`: builds and serves the product, and runs the default job on real tabs. */

import { spawn } from "node:child_process";
import { buildNative, buildSite } from "./build.mjs";
import { findChromium } from "./chromium.mjs";
import { startServer } from "./server.mjs";
import { Failure, inRoot, isWindows, step } from "./shell.mjs";
import { setUpChromium } from "./system.mjs";
import { setUpToolchain } from "./toolchain.mjs";

/** @param {string[]} argv `--once`, and flags for the server. */
export async function start(argv) {
  const isOnce = argv.includes("--once");
  const opensPage = !isOnce && hasDisplay();
  await setUpToolchain();
  if (!opensPage) await setUpChromium();
  await buildSite();
  await buildNative("--package", "tabswarm-server");

  const flags = argv.filter((word) => word !== "--once");
  // Nobody will visit a server that exits at once, so it need not fight another for the usual port.
  const port = isOnce && !flags.some((word) => word.startsWith("--port")) ? ["--port", "0"] : [];
  const server = await startServer({
    args: ["--site", inRoot("dist"), ...port, ...flags],
    env: { TABSWARM_LOG: process.env.TABSWARM_LOG ?? "warn" },
    onLine: (line) => console.error(line),
  });

  if (isOnce) return showDefaultJob(server.url).finally(() => server.stop());
  // The server stays useful if this fails, and the page can run the job too.
  if (findChromium()) await showDefaultJob(server.url).catch((error) => console.error(`error: ${error.message}`));
  if (opensPage) openInBrowser(`${server.url}/?run=primes`);
  console.log(
    `\nThe coordinator page is at ${server.url}/ and shows the link for volunteers. Ctrl-C stops the server.`,
  );
  const [code] = await server.closed;
  if (code) throw new Failure(`the server stopped with exit code ${code}`);
}

/** @param {string} serverUrl */
async function showDefaultJob(serverUrl) {
  const { describe, runDefaultJob } = await import("./default-job.mjs");
  const outcome = await step("Run the default job in headless tabs", () => runDefaultJob(serverUrl));
  console.log(`\n${describe(outcome)}`);
  if (!outcome.answer.every(({ isRight }) => isRight)) throw new Failure("the result is not the published value");
}

function hasDisplay() {
  if (process.env.CI) return false;
  if (isWindows || process.platform === "darwin") return !process.env.SSH_CONNECTION;
  return Boolean(process.env.DISPLAY || process.env.WAYLAND_DISPLAY);
}

/** @param {string} url */
function openInBrowser(url) {
  const [program = "", ...args] = isWindows
    ? ["rundll32", "url.dll,FileProtocolHandler"]
    : [process.platform === "darwin" ? "open" : "xdg-open"];
  spawn(program, [...args, url], { stdio: "ignore", detached: true })
    .on("error", () => console.error(`No browser could be opened; visit ${url}`))
    .unref();
}
