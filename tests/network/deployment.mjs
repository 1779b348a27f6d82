/** The files of deploy/, filled in as docs/server.md says, and running on one test host. */

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { inRoot } from "../support/index.mjs";

export const TOKEN = "a-token-for-tests";

export const SERVER_PORTS = [3536, 3537];

/** Starts coturn, two servers and nginx on `host`. A certificate made here stands in for Let's Encrypt's. */
export async function deploy(rig, host) {
  const folder = rig.folder();
  const inFolder = (name) => path.join(folder, name);
  const blanks = {
    "/etc/letsencrypt/live/swarm.example.org": folder,
    "swarm.example.org": host.address,
    REPLACE_WITH_TURN_SECRET: "a-secret-for-tests",
    REPLACE_WITH_TOKEN: TOKEN,
  };
  const fillIn = (name, edits = {}) => {
    let text = readFileSync(inRoot("deploy", name), "utf8");
    for (const old of Object.keys(edits)) assert.ok(text.includes(old), `deploy/${name} lacks "${old}"`);
    for (const [old, replacement] of Object.entries({ ...blanks, ...edits })) text = text.replaceAll(old, replacement);
    writeFileSync(inFolder(name), text);
    return text;
  };

  fillIn("turnserver.conf");
  const coturn = host.daemon(
    ...["turnserver", "-c", inFolder("turnserver.conf"), "--relay-threads=1"],
    ...[`--pidfile=${inFolder("turnserver.pid")}`, `--db=${inFolder("turndb")}`],
  );

  const env = Object.fromEntries([...fillIn("server.env").matchAll(/^(\w+)=(.*)$/gm)].map((match) => match.slice(1)));
  const startServer = (port) => rig.startServer({ prefix: host.prefix, port, env });
  const servers = await Promise.all(SERVER_PORTS.map(startServer));

  await host.sh(`cd "${folder}"; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj /CN=test -keyout privkey.pem -out fullchain.pem`);
  // These let it run as whoever runs the tests, and keep its files in the folder.
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path ${inFolder(kind)};`,
  );
  fillIn("nginx.conf", {
    "user www-data;": "user root; master_process off; daemon off;",
    "/run/nginx.pid": inFolder("nginx.pid"),
    "http {": `http { ${temporary.join(" ")}`,
  });
  const nginx = host.daemon("nginx", "-e", "stderr", "-c", inFolder("nginx.conf"));

  await Promise.all([host.listening(nginx, 443), host.listening(coturn, 3478)]);
  return { url: `https://${host.address}`, servers, startServer };
}

/** The value of a series on the server at `url`, as seen from `host`. */
export async function metric(host, url, name) {
  const { body } = await host.probe("get", `${url}/metrics`);
  return Number(body.match(new RegExp(`^tabswarm_${name} (\\d+)$`, "m"))[1]);
}
