/** Runs the real `tabswarm-server`, for `npm start`, the tests and the benchmarks. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { executable, Failure, inTarget } from "./shell.mjs";

/**
 * One of the project's programs: in $TABSWARM_BIN, or else as the dev profile builds it.
 * @param {"tabswarm-server" | "tabswarm"} name
 */
export function binary(name) {
  const file = path.resolve(process.env.TABSWARM_BIN ?? inTarget("debug"), executable(name));
  if (!existsSync(file)) throw new Failure(`${file} is missing; build it with \`cargo build\`, or set TABSWARM_BIN`);
  return file;
}

/**
 * Resolves once the server listens.
 * @param {object} options
 * @param {string[]} options.args
 * @param {string} [options.program]
 * @param {string[]} [options.prefix] A command to run it under, such as `nsenter`.
 * @param {NodeJS.ProcessEnv} [options.env]
 * @param {(line: string, stream: "stdout" | "stderr") => void} [options.onLine]
 */
export async function startServer({ args, program = binary("tabswarm-server"), prefix = [], env, onLine }) {
  const [first = "", ...words] = [...prefix, program, ...args];
  const child = spawn(first, words, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  const closed = once(child, "close").finally(() => process.off("exit", kill));

  /** @type {string[]} */
  const log = [];
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    for (const stream of /** @type {const} */ (["stdout", "stderr"])) {
      createInterface(child[stream]).on("line", (line) => {
        log.push(line);
        onLine?.(line, stream);
        const address = /^listening on (\S+)/.exec(line)?.[1];
        if (address) resolve(address);
      });
    }
    closed.then(() => reject(new Failure(`the server did not start:\n${log.join("\n")}`)), reject);
  });

  return {
    url,
    log,
    pid: child.pid,
    /** Resolves when it has ended, for whatever reason. */
    closed,
    /** @param {NodeJS.Signals} [signal] */
    async stop(signal = "SIGTERM") {
      child.kill(signal);
      await closed;
    },
  };
}
