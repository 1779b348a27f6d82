/** One test's servers, browsers and tabs, all stopped when it ends. */

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { launchBrowser } from "../../scripts/headless.mjs";
import { startServer } from "../../scripts/server.mjs";
import { inRoot } from "../../scripts/shell.mjs";

/** For one step in a page. It only has to end a hang, so it is long enough for a machine that is badly overloaded. */
const STEP_TIMEOUT_MS = 120_000;

/** How much of the consoles' and servers' output a failed test shows. */
const LOG_LINES_SHOWN = 60;

export class Rig {
  /** Uncaught errors, panics and crashes in any tab or program. Closing fails unless the test has emptied it. */
  errors = [];
  #log = [];
  #cleanups = [];
  #server;
  #browser;
  #tabs = 0;

  /** Runs `cleanup` when the rig closes, latest first. */
  defer(cleanup) {
    this.#cleanups.push(cleanup);
  }

  /** An empty folder. */
  folder() {
    const folder = mkdtempSync(path.join(os.tmpdir(), "tabswarm-test-"));
    this.defer(() => rmSync(folder, { recursive: true, force: true }));
    return folder;
  }

  /** A server on a free port, unless `port` names one. Tabs use the first one started, unless told otherwise. */
  startServer({ args = [], port = 0, prefix, env } = {}) {
    const starting = startServer({
      args: ["--port", `${port}`, "--site", inRoot("dist"), ...args],
      prefix,
      env,
      onLine: (line) => this.note("server", line),
    });
    this.defer(async () => (await starting).stop("SIGKILL"));
    this.#server ??= starting;
    return starting;
  }

  /** The first server, started now if there is none. */
  server() {
    return this.#server ?? this.startServer();
  }

  /** A browser of its own, for the `browser` option of a tab. The options are `launchBrowser`'s. */
  launch(options) {
    const launching = launchBrowser(options);
    this.defer(async () => (await launching).close());
    return launching;
  }

  /**
   * Opens an address, or a path on the server, and gives Playwright's page.
   *
   * - `browser`: from `launch`. By default tabs share one browser, each with a profile of its own.
   * - `beside`: a page whose profile this one shares, with its identity and saved jobs.
   * - `init`: scripts that run before the page's own, such as those of faults.mjs.
   * - `context`: Playwright's context options, such as `viewport` and `colorScheme`.
   */
  async open(address, { browser, beside, init = [], context, label = `tab ${++this.#tabs}` } = {}) {
    if (!browser && !beside) this.#browser ??= this.launch();
    const page = await (beside ? beside.context().newPage() : (browser ?? (await this.#browser)).newPage(context));
    page.setDefaultTimeout(STEP_TIMEOUT_MS);
    page.on("pageerror", (error) => this.errors.push(`${label}: ${error.stack || error}`));
    page.on("crash", () => this.errors.push(`${label} crashed`));
    page.on("console", (message) => {
      this.note(label, message.text());
      if (message.text().includes("panicked at")) this.errors.push(`${label}: ${message.text()}`);
    });
    for (const script of [init].flat()) await page.addInitScript(script);
    await page.goto(URL.canParse(address) ? address : new URL(address, (await this.server()).url).href);
    return page;
  }

  /** A blank tab at the server's origin, with the modules `tabswarm` and `examples` as globals. */
  async tab({ origin = "", ...options } = {}) {
    const page = await this.open(`${origin}/healthz`, options);
    await loadApi(page);
    return page;
  }

  /** A `tab` whose global `swarm` is `createSwarm(swarmOptions)`. The page gains `joinUrl`. */
  async coordinator(swarmOptions = {}, options = {}) {
    const page = await this.tab({ label: "coordinator", ...options });
    page.joinUrl = await page.evaluate(async (swarmOptions) => {
      globalThis.swarm = await tabswarm.createSwarm({ server: location.origin, ...swarmOptions });
      return swarm.joinUrl;
    }, swarmOptions);
    return page;
  }

  /** A `tab` whose global `volunteer` is `joinSwarm(joinUrl, volunteerOptions)`. The page gains `peerId`. */
  async volunteer(joinUrl, volunteerOptions = {}, options = {}) {
    const page = await this.tab({ origin: new URL(joinUrl).origin, label: volunteerOptions.name, ...options });
    page.peerId = await page.evaluate(
      async ([joinUrl, volunteerOptions]) => {
        globalThis.volunteer = await tabswarm.joinSwarm(joinUrl, volunteerOptions);
        return volunteer.id;
      },
      [joinUrl, volunteerOptions],
    );
    return page;
  }

  /** A coordinator, and `count` volunteers named v1, v2, ... that it has seen. */
  async swarm(count, swarmOptions) {
    const coordinator = await this.coordinator(swarmOptions);
    const volunteers = [];
    for (let n = 1; n <= count; n++) volunteers.push(await this.volunteer(coordinator.joinUrl, { name: `v${n}` }));
    await coordinator.evaluate((count) => swarm.waitForPeers(count), count);
    return { coordinator, volunteers };
  }

  /** The end of what the tabs and servers have printed. */
  get recentLog() {
    return this.#log.slice(-LOG_LINES_SHOWN).join("\n");
  }

  async close() {
    const errors = [...this.errors];
    for (const cleanup of this.#cleanups.splice(0).reverse()) {
      await Promise.resolve()
        .then(cleanup)
        .catch((error) => errors.push(`teardown: ${error}`));
    }
    assert.ok(errors.length === 0, errors.join("\n"));
  }

  /** Adds a line to what a failed test shows. */
  note(source, line) {
    this.#log.push(`[${source}] ${line}`);
    if (process.env.TABSWARM_VERBOSE) console.error(this.#log.at(-1));
  }
}

/** Sets the globals `tabswarm` and `examples`. A reloaded tab needs this again. */
export function loadApi(page) {
  return page.evaluate(async () => {
    [globalThis.tabswarm, globalThis.examples] = await Promise.all([import("/tabswarm.js"), import("/examples.js")]);
  });
}
