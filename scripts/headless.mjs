/**
 * Real headless Chromium with WebGPU and WebRTC, for `npm start`, the tests and the benchmarks.
 *
 * Playwright drives it but does not launch it: its launcher takes no command prefix, and turns off the throttling that
 * hidden tabs suffer in real life.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { chromium } from "playwright-core";
import { findChromium, gpuFlags } from "./chromium.mjs";
import { Failure } from "./shell.mjs";

const FLAGS = [
  "--headless",
  "--remote-debugging-pipe",
  "--no-startup-window",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-breakpad",
  "--disable-component-update",
  "--disable-dev-shm-usage",
  "--disable-extensions",
  "--disable-field-trial-config",
  "--disable-sync",
  "--password-store=basic",
  "--use-mock-keychain",
  // Chromium refuses to start as root with its sandbox.
  ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
];

/** These contact Google, or start a renderer for each window that no tab uses. */
const UNWANTED_FEATURES = [
  "AimEnabled",
  "MediaRouter",
  "NetworkTimeServiceQuerying",
  "OptimizationHints",
  "PreconnectToSearch",
  "SpareRendererForSitePerProcess",
  "Translate",
  "WebUIOmniboxAimPopup",
  "WebUIOmniboxPopup",
];

/** Enough of the browser's own output to explain why it did not start. */
const COMPLAINT_CHARS = 2000;

/**
 * @param {object} [options]
 * @param {string[]} [options.args] More flags.
 * @param {boolean} [options.gpu] With `false`, it has WebGPU but no adapter.
 * @param {string[]} [options.prefix] A command to run it under, such as `nsenter` or `ip netns exec`.
 * @param {boolean} [options.canHide] Its tabs share one window and profile, so that one can cover another.
 * @param {boolean} [options.mdns] It hides its addresses behind mDNS names, as it does for users.
 */
export async function launchBrowser({ args = [], gpu = true, prefix = [], canHide = false, mdns = false } = {}) {
  const executable = findChromium();
  if (!executable) throw new Failure("no Chromium was found; run `npm run setup`, or set CHROME");
  const profile = mkdtempSync(path.join(os.tmpdir(), "tabswarm-chromium-"));
  const unwanted = [...UNWANTED_FEATURES, ...(mdns ? [] : ["WebRtcHideLocalIpsWithMdns"])];
  const flags = [...FLAGS, `--user-data-dir=${profile}`, `--disable-features=${unwanted}`, ...(gpu ? gpuFlags() : [])];
  const [program = "", ...words] = [...prefix, executable, ...flags, ...args];

  // A process group of its own lets a GPU process that is stuck in a kernel be killed with the rest.
  const child = spawn(program, words, { stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"], detached: true });
  await once(child, "spawn");
  const exited = once(child, "exit");
  let complaints = "";
  child.stderr?.on("data", (text) => {
    complaints = `${complaints}${text}`.slice(-COMPLAINT_CHARS);
    if (process.env.TABSWARM_VERBOSE) process.stderr.write(text);
  });

  const destroy = () => {
    killGroup(child);
    rmSync(profile, { recursive: true, force: true, maxRetries: 10 });
  };
  process.once("exit", destroy);
  async function close() {
    process.off("exit", destroy);
    destroy();
    await exited;
  }

  const browser = await chromium
    .connectOverCDP(pipeTransport(child, canHide), { isLocal: true, timeout: 0 })
    .catch(async (error) => {
      await close();
      throw new Failure(`${executable} did not start: ${error.message}\n${complaints}`);
    });
  return {
    browser,
    pid: child.pid,
    close,
    /** @param {import("playwright-core").BrowserContextOptions} [options] */
    async newPage(options) {
      const shared = canHide ? browser.contexts()[0] : undefined;
      return (shared ?? (await browser.newContext({ ignoreHTTPSErrors: true, ...options }))).newPage();
    },
  };
}

/** @param {import("node:child_process").ChildProcess} child */
function killGroup(child) {
  try {
    process.kill(-Number(child.pid), "SIGKILL");
  } catch {
    // It has ended already, or this is Windows, which has no process groups.
    child.kill("SIGKILL");
  }
}

/**
 * The DevTools protocol over the browser's pipes: JSON messages, each ended by a zero byte.
 * @param {import("node:child_process").ChildProcess} child
 * @param {boolean} canHide
 */
function pipeTransport(child, canHide) {
  const input = /** @type {import("node:stream").Writable} */ (child.stdio[3]);
  const output = /** @type {import("node:stream").Readable} */ (child.stdio[4]);
  /** @type {import("playwright-core").ConnectOverCDPTransport} */
  const transport = {
    send(message) {
      // Playwright asks every page to act as if it were in front, which keeps it visible.
      const isFocus = "method" in message && message.method === "Emulation.setFocusEmulationEnabled";
      input.write(`${JSON.stringify(canHide && isFocus ? { ...message, params: { enabled: false } } : message)}\0`);
    },
    close: () => input.end(),
  };
  let unfinished = "";
  output.setEncoding("utf8").on("data", (/** @type {string} */ text) => {
    const messages = text.split("\0");
    messages[0] = unfinished + messages[0];
    unfinished = messages.pop() ?? "";
    // Playwright expects its promises to settle between one message and the next.
    for (const message of messages) setImmediate(() => transport.onmessage?.(JSON.parse(message)));
  });
  output.on("close", () => setImmediate(() => transport.onclose?.()));
  for (const pipe of [input, output]) pipe.on("error", () => output.destroy());
  return transport;
}
