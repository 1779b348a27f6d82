/** A private network namespace in which WebRTC works and from which no packet can leave the machine. */

import { Failure, outputOf, run, which } from "./shell.mjs";

/**
 * Chromium gathers no candidates on loopback alone, so the namespace gets a dead-end interface and a default route.
 * An IPv6 address would arrive a second or two later, and Chromium drops its requests when addresses change.
 */
const ENTER = `
  PATH=$PATH:/usr/sbin:/sbin
  ip link set lo up
  ip link add swarm0 type veth peer name swarm1
  ip addr add 10.77.0.1/24 dev swarm0
  for end in swarm0 swarm1; do ip link set $end addrgenmode none 2>/dev/null || true; done
  ip link set swarm0 up
  ip link set swarm1 up
  ip route add default dev swarm0
  TABSWARM_ISOLATED=1 exec "$@"`;

/** The words to put before a command to isolate it, or nothing where no namespace can be made. */
export function isolationPrefix() {
  if (!which("unshare") || !which("ip")) return undefined;
  return [[], ["--user", "--map-root-user"]]
    .map((user) => ["unshare", ...user, "--net", "sh", "-ec", ENTER, "isolated"])
    .find((prefix) => outputOf([...prefix, "true"]) !== undefined);
}

/**
 * Runs tests, in a namespace where one can be made.
 * @param {string[]} command
 * @param {NodeJS.ProcessEnv} [env]
 */
export async function runIsolated(command, env) {
  const prefix = isolationPrefix();
  if (!prefix) console.error("No network namespace can be made here, so the tests that need one cannot run.");
  await run([...(prefix ?? []), ...command], { env }).catch(() => {
    throw new Failure("some tests failed");
  });
}
