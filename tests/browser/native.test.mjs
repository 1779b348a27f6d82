// The `tabswarm` program beside real tabs. With TABSWARM_REAL_GPU=1, no peer may be a software adapter.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { inRoot, prerequisite, rigTest, until } from "../support/index.mjs";
import { isRealGpu, lavapipe, lavapipeDriver, resettableGpu, startProgram, withDrivers } from "../support/native.mjs";

const KERNEL = inRoot("crates/cli/tests/fixtures/steps.wgsl");
const ITEMS = 1 << 16;
const ROUNDS = isRealGpu ? 100_000 : 500;

const SWIFTSHADER = "/usr/lib/chromium/vk_swiftshader_icd.json";

function expectedStates() {
  const end = (state) => {
    for (let round = 0; round < ROUNDS; round++) state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state;
  };
  const [base, slope] = [end(0), end(1) - end(0)];
  return Array.from({ length: ITEMS }, (_, item) => (base + Math.imul(slope, item)) >>> 0);
}

function runInTab(coordinator) {
  return coordinator.evaluate(
    async ([wgsl, items, rounds]) => {
      const bindings = { rounds, states: tabswarm.output(items, { perItem: 1 }) };
      const job = swarm.run({ wgsl, items, bindings, strategy: "round-robin", maxPieceWorkgroups: 32 });
      const { outputs, report } = await job.result;
      return { states: [...outputs.states], report };
    },
    [readFileSync(KERNEL, "utf8"), ITEMS, ROUNDS],
  );
}

function assertShared(t, { states, report }, names) {
  assert.deepEqual(states, expectedStates());
  assert.equal(report.verification.verdict, "exact");
  for (const name of names) {
    const peer = report.peers.find((peer) => peer.name === name);
    t.diagnostic(`${name}: ${peer?.items} items on ${peer?.adapter}`);
    assert.ok(peer?.items > 0, `${name} did nothing: ${JSON.stringify(report.peers)}`);
    if (isRealGpu) assert.doesNotMatch(peer.adapter, /swiftshader|llvmpipe/i);
  }
}

rigTest("a native volunteer and two tabs share a job under a browser coordinator", async (rig, t) => {
  const { coordinator } = await rig.swarm(2, { local: false });
  const native = startProgram(rig, ["volunteer", coordinator.joinUrl, "--name", "native", "--max-devices", "1"]);
  await native.event("started");
  await coordinator.evaluate(() => swarm.waitForPeers(3));
  assertShared(t, await runInTab(coordinator), ["native", "v1", "v2"]);

  native.child.kill("SIGINT");
  assert.deepEqual(await native.exited, [0, null]);
  await until(() => coordinator.evaluate(() => swarm.peers.length === 2));
});

rigTest("a native volunteer and two tabs share a job under a native coordinator", async (rig, t) => {
  const inFolder = path.join.bind(null, rig.folder());
  writeFileSync(
    inFolder("job.toml"),
    `wgsl = '${KERNEL}'
     items = ${ITEMS}
     strategy = "round-robin"
     max_piece_workgroups = 32
     bindings.rounds = ${ROUNDS}
     bindings.states = { output = "states.csv", length = ${ITEMS}, per_item = 1 }`,
  );
  const { url } = await rig.server();
  const coordinator = startProgram(rig, ["run", inFolder("job.toml"), "--server", url, "--peers", "3", "--no-local"]);
  const { joinUrl } = await coordinator.event("link");
  startProgram(rig, ["volunteer", joinUrl, "--name", "native", "--max-devices", "1"]);
  for (const name of ["v1", "v2"]) await rig.volunteer(joinUrl, { name });

  await coordinator.event("done");
  assert.deepEqual(await coordinator.exited, [0, null]);
  const states = readFileSync(inFolder("states.csv"), "utf8").trim().split("\n").map(Number);
  const report = JSON.parse(readFileSync(inFolder("job.report.json"), "utf8"));
  assertShared(t, { states, report }, ["native", "v1", "v2"]);
});

rigTest(
  "one process lends two adapters as two peers",
  {
    skip: isRealGpu && "it runs on software adapters, which TABSWARM_REAL_GPU rules out",
    needs: [lavapipeDriver, prerequisite("Debian's SwiftShader", existsSync(SWIFTSHADER))],
  },
  async (rig, t) => {
    const coordinator = await rig.coordinator({ local: false });
    const args = ["volunteer", coordinator.joinUrl, "--name", "box", "--min-devices", "2"];
    const native = startProgram(rig, args, withDrivers(lavapipe, SWIFTSHADER));
    await native.event("started");
    await coordinator.evaluate(() => swarm.waitForPeers(2));
    const result = await runInTab(coordinator);
    assertShared(t, result, ["box #0", "box #1"]);
    const adapters = await coordinator.evaluate(() =>
      swarm.peers
        .map((peer) => peer.adapter)
        .sort()
        .join(),
    );
    assert.match(adapters, /SwiftShader.*llvmpipe/);
  },
);

rigTest("the only volunteer, a program, goes on after each GPU reset", { needs: [lavapipeDriver] }, async (rig) => {
  const [coordinator, gpu] = [await rig.coordinator({ local: false }), resettableGpu(rig)];
  const native = startProgram(rig, ["volunteer", coordinator.joinUrl], gpu.env);
  await native.event("started");
  for (let round = 0; round < 5; round++) {
    gpu.reset();
    assert.deepEqual((await runInTab(coordinator)).states, expectedStates());
    assert.ok(gpu.wasReset());
  }
  native.child.kill("SIGINT");
  assert.deepEqual(await native.exited, [0, null]);
});

rigTest("a program goes on with its own job after a GPU reset", { needs: [lavapipeDriver] }, async (rig) => {
  const [inFolder, gpu] = [path.join.bind(null, rig.folder()), resettableGpu(rig)];
  writeFileSync(
    inFolder("job.toml"),
    `wgsl = '${KERNEL}'
     items = ${ITEMS}
     bindings.rounds = ${ROUNDS}
     bindings.states = { output = "states.csv", length = ${ITEMS}, per_item = 1 }`,
  );
  const { url } = await rig.server();
  const coordinator = startProgram(rig, ["run", inFolder("job.toml"), "--server", url, "--peers", "1"], gpu.env);
  const { joinUrl } = await coordinator.event("link");
  gpu.reset();
  await rig.volunteer(joinUrl, { share: 0.05 });
  await coordinator.event("done");
  assert.deepEqual(await coordinator.exited, [0, null]);
  assert.ok(gpu.wasReset());
  assert.deepEqual(readFileSync(inFolder("states.csv"), "utf8").trim().split("\n").map(Number), expectedStates());
});
