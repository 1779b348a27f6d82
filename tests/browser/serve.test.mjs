/** `tabswarm serve`, from JavaScript and from its page. The Python package's tests cover the service itself. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { binary, faults, inRoot, isolation, rigTest, until } from "../support/index.mjs";
import { jobHelpers } from "../support/jobs.mjs";
import { lavapipeDriver, resettableGpu, startProgram } from "../support/native.mjs";
import { assertAccessible, button, reaches, shows } from "../support/pages.mjs";

const execute = promisify(execFile);

async function serve(rig, args = [], { folder = rig.folder(), port = 0, env } = {}) {
  const flags = ["--port", `${port}`, "--data-dir", folder, "--site", inRoot("dist"), ...args];
  const program = startProgram(rig, ["serve", ...flags], env);
  const [{ joinUrl }, { clientUrl }] = await Promise.all([program.event("link"), program.event("serving")]);
  const restart = async () => {
    program.child.kill("SIGKILL");
    await program.exited;
    return serve(rig, args, { folder, port: new URL(clientUrl).port });
  };
  const tokens = async (...words) =>
    (await execute(binary("tabswarm"), ["tokens", ...words, "--connect", clientUrl])).stdout.trim();
  return { joinUrl, clientUrl, restart, tokens };
}

/** Runs in a tab and in Node. */
async function useEverything({ connect, each, output, split, append }, url) {
  const swarm = await connect(url);
  const wgsl = `@group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = 2 * x[id.x]; }`;
  const double = (x, y = output(5000)) => swarm.run({ wgsl, items: 5000, bindings: { x, y } });
  const given = Float64Array.from({ length: 5000 }, (_, at) => at);
  const first = double(split(given), output(5000, { keep: true }));
  given.fill(0);
  const stored = await swarm.store(Float32Array.of(1, 2, 3, 4));
  const list = `@group(0) @binding(0) var<storage, read_write> hits: array<u32>;
    @group(0) @binding(1) var<storage, read_write> count: atomic<u32>;
    @compute @workgroup_size(1) fn main() { hits[atomicAdd(&count, 1u)] = 7u; }`;
  const outputs = async (job) => (await job.result).outputs;
  const code = (job) => job.result.catch((error) => [error.code, error.line].join());
  const aborting = new AbortController();
  const held = swarm.run({
    wgsl,
    items: 1,
    bindings: { x: [1], y: output(1) },
    peers: ["A".repeat(43)],
    signal: aborting.signal,
  });
  await held.stored;
  aborting.abort("enough");
  const found = {
    chained: (await outputs(double(first.kept("y")))).y[4999],
    kept: (await (await outputs(first)).y.read())[3],
    again: (await (await (await swarm.job(first.id)).result).outputs.y.read()).length,
    product: [
      ...(await outputs(swarm.matmul({ data: stored, shape: [2, 2] }, { data: await stored.read(), shape: [2, 2] })))
        .product,
    ],
    mapped: [
      ...(
        await outputs(
          swarm.map({ wgsl, bindings: { x: each([[1], [Infinity]]), y: output(1) }, steps: [{ items: 1 }] }),
        )
      ).y,
    ].join(),
    hits: (await outputs(swarm.run({ wgsl: list, items: 1, bindings: { hits: append(4, { counter: "count" }) } })))
      .hits,
    errors: [
      await code(swarm.run({ wgsl: "\nfn", items: 1 })),
      await code(double(split(() => given))),
      await code(double(new Uint32Array(5000).fill(2 ** 31))),
    ],
    aborted: await held.result.catch((reason) => reason),
  };
  return found;
}

const EVERYTHING = {
  chained: 19_996,
  kept: 6,
  again: 5000,
  product: [7, 10, 15, 22],
  mapped: "2,Infinity",
  hits: [7],
  errors: ["invalid-shader,2", "invalid-argument,", "invalid-binding,"],
  aborted: "enough",
};

rigTest(
  "a page of another origin submits, and so does Node over a pinned certificate",
  { needs: [isolation] },
  async (rig) => {
    const [plain, lan] = await Promise.all([serve(rig), serve(rig, ["--lan"])]);
    const tab = await rig.tab({ context: { bypassCSP: true } });
    assert.deepEqual(
      await tab.evaluate(`(${useEverything})(tabswarm, ${JSON.stringify(plain.clientUrl)})`),
      EVERYTHING,
    );

    // It must end by itself, though it never closes the client.
    const inNode = async (url) => {
      const script = `const api = await import(${JSON.stringify(inRoot("dist/tabswarm.js"))});
      console.log(JSON.stringify(await (${useEverything})(api, ${JSON.stringify(url)}).catch((error) => error.code)));`;
      return JSON.parse((await execute(process.execPath, ["--input-type=module", "--eval", script])).stdout);
    };
    assert.deepEqual(await inNode(lan.clientUrl), EVERYTHING);
    assert.equal(await inNode(lan.clientUrl.replace(/.{4}$/, "0000")), "server-unreachable");
    assert.equal(await inNode(`${plain.clientUrl}x`), "access-denied");
    assert.equal(await inNode(plain.clientUrl.replace("127.0.0.1", "10.77.0.1")), "invalid-link");
  },
);

rigTest("the page submits, is closed, and finds the result after a restart", async (rig) => {
  const swarm = await serve(rig, ["--no-local", "--approve"]);
  const first = await rig.open(swarm.clientUrl);
  await reaches(first, "ready");
  assert.equal(new URL(first.url()).hash, "");
  assert.equal(await first.getByLabel("Join link", { exact: true }).inputValue(), swarm.joinUrl);
  await first.getByLabel("Count primes").check();
  await first.getByLabel("Size").selectOption({ index: 0 });
  await button(first, "Run").click();
  await shows(first, "#queue li", "waiting for a peer");
  await rig.volunteer(swarm.joinUrl, { name: "<i>Ada</i>" }).then((tab) => tab.evaluate(() => volunteer.pause()));
  await button(first, "Approve <i>Ada</i>").click();
  await shows(first, "#peers", "Paused");
  const later = await rig.open(new URL("/healthz", swarm.clientUrl).href, { beside: first });
  await first.close();

  await swarm.restart();
  await later.goto(new URL("/", swarm.clientUrl).href);
  await reaches(later, "ready");
  await rig.volunteer(swarm.joinUrl, { name: "Bob" });
  await button(later, "Approve Bob").click();
  await shows(later, "#queue li", "Done");
  await later.locator("#queue .title").click();
  await shows(later, "#answer", "78,498");
  await assertAccessible(later);
  later.on("dialog", (dialog) => dialog.accept());
  await button(later, "Delete").click();
  await later.locator("#queue-empty").waitFor();
});

rigTest("the page asks for a client URL, and shows a client nothing of an owner's", async (rig) => {
  const swarm = await serve(rig);
  const page = await rig.open(new URL("/", swarm.clientUrl).href);
  await reaches(page, "detached");
  await assertAccessible(page);
  const enter = (url) =>
    page
      .getByLabel("Your client URL")
      .fill(url)
      .then(() => button(page, "Attach").click());
  await enter(swarm.joinUrl);
  await shows(page, "#attach-error", "not the join link");
  await enter(`${swarm.clientUrl}x`);
  await shows(page, "#attach-error", "does not know this token");
  await enter(await swarm.tokens("create", "ada"));
  await shows(page, "#usage", "ada uses");
  assert.equal(await page.locator("#invite").isVisible(), false);
  await swarm.tokens("revoke", "ada");
  await shows(page, "#no-gpu", "does not know this token");
});

rigTest(
  "a stored result that rests on a peer who is convicted later is made again, with what came of it",
  async (rig) => {
    const swarm = await serve(rig, ["--no-local"]);
    const client = await rig.tab({ origin: new URL(swarm.clientUrl).origin, init: [jobHelpers] });
    const cheat = await rig.volunteer(
      swarm.joinUrl,
      {},
      { init: [faults.editResults((range) => range.byteLength >> 10 === 1 && new Uint32Array(range).fill(7, 9, 10))] },
    );
    const [id, wrong] = await client.evaluate(async (url) => {
      globalThis.swarm = await tabswarm.connect(url);
      await swarm.waitForPeers(1);
      const job = swarm.run(mixJob(4096, { verify: "none", maxPieceWorkgroups: 4 }));
      return [job.id, countWrong((await job.result).outputs.out)];
    }, swarm.clientUrl);
    assert.ok(wrong > 0);
    await client.evaluate(() => swarm.run(mixJob(4096, { maxPieceWorkgroups: 4 })).stored);
    await until(() =>
      client.evaluate((id) => swarm.refresh().then(() => swarm.standing(id) === "convicted"), cheat.peerId),
    );
    await rig.volunteer(swarm.joinUrl);
    await until(() =>
      client.evaluate(async (id) => countWrong((await (await swarm.job(id)).result).outputs.out) === 0, id),
    );
  },
);

rigTest("every kind of job outlasts a reset of the swarm's own GPU", { needs: [lavapipeDriver] }, async (rig) => {
  const gpu = resettableGpu(rig);
  const { clientUrl } = await serve(rig, [], { env: gpu.env });
  const tab = await rig.open(new URL("/join", clientUrl).href);
  const distinctValues = async ([url, kind]) => {
    const { connect, output } = await import("/tabswarm.js");
    const [swarm, items] = [await connect(url), 1 << 17];
    const wgsl = `@group(0) @binding(0) var<storage> now: array<u32>;
      @group(0) @binding(1) var<storage, read_write> next: array<u32>;
      @compute @workgroup_size(64) fn ${kind}(@builtin(global_invocation_id) id: vec3u) { next[id.x] = now[id.x] + 1; }`;
    const kinds = {
      chain() {
        const step = (now) => swarm.run({ wgsl, items, bindings: { now, next: output(items, { keep: true }) } });
        return step(step(new Uint32Array(items)).kept("next"))
          .kept("next")
          .read();
      },
      async program() {
        const steps = [
          { items, bind: { now: "a", next: "b" } },
          { items, bind: { now: "b", next: "a" } },
        ];
        const bindings = { a: output(items), b: output(items) };
        return (await swarm.map({ wgsl, instances: 2, bindings, steps: [{ repeat: 20, steps }] }).result).outputs.a;
      },
      async product() {
        const ones = { data: new Float32Array(1 << 16).fill(1), shape: [256, 256] };
        return (await swarm.matmul(ones, ones).result).outputs.product;
      },
    };
    return [...new Set(await kinds[kind]())];
  };
  for (const [kind, value] of Object.entries({ chain: 2, program: 40, product: 256 })) {
    gpu.reset();
    assert.deepEqual(await tab.evaluate(distinctValues, [clientUrl, kind]), [value]);
    assert.ok(gpu.wasReset());
  }
});
