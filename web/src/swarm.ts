import type { JobHandle, SwarmHandle } from "../generated/tabswarm-browser.js";
import type { Binding, OutputsOf } from "./bindings.js";
import { abortable, Emitter, onAbort } from "./events.js";
import { Job, type Notice } from "./job.js";
import type { JobOptions, Matrix, Peer, RunOptions, SwarmOptions, SwarmStats } from "./types.js";
import { loadWasm } from "./wasm.js";

export interface SwarmEvents {
  /** A peer came, went or changed its standing, or the server was lost or found. */
  peerschange: Event;
}

/** An open swarm must not be collected, even if the app has let go of it. */
const openSwarms = new Set<Swarm>();

/**
 * Makes this tab the coordinator of a new swarm. A tab without WebGPU can coordinate too.
 *
 * Rejects with `server-unreachable`, `server-refused`, or `swarm-taken` where the `key` is in use.
 */
export function createSwarm(options: SwarmOptions = {}): Promise<Swarm> {
  const create = async (): Promise<Swarm> => {
    options.signal?.throwIfAborted();
    const { SwarmHandle } = await loadWasm();
    let swarm: Swarm | undefined;
    const notify = (): unknown => swarm?.dispatchEvent(new Event("peerschange"));
    swarm = new Swarm(await SwarmHandle.create({ ...options, server: options.server ?? location.origin }, notify));
    openSwarms.add(swarm);
    onAbort(options.signal, () => swarm.close());
    return swarm;
  };
  return abortable(create(), options.signal);
}

/** A coordinator, from `createSwarm`. */
export class Swarm extends Emitter<SwarmEvents> {
  /** The coordinator's public key. Its own GPU has this id in reports. */
  readonly id: string;
  readonly #handle: SwarmHandle;
  readonly #unfinished = new Map<number, Job<never>>();

  /** @internal */
  constructor(handle: SwarmHandle) {
    super();
    this.#handle = handle;
    this.id = handle.id;
  }

  /** Whoever opens this can lend a GPU, and sees the kernels and their data. */
  get joinUrl(): string {
    return this.#handle.joinUrl();
  }

  /** The linked volunteers, those that wait for approval included. */
  get peers(): Peer[] {
    return this.#handle.peers();
  }

  /** This tab's own GPU, or `null` without WebGPU. `checkSupport` says why. */
  get device(): Peer | null {
    return this.#handle.device();
  }

  stats(): SwarmStats {
    return this.#handle.stats();
  }

  /** Resolves once `count` admitted volunteers have a GPU ready. */
  waitForPeers(count: number, options: { signal?: AbortSignal } = {}): Promise<void> {
    return abortable(this.#handle.waitForPeers(count), options.signal);
  }

  /** Lets in a peer that waits under `admit: "approve"`. */
  approve(peerId: string): void {
    this.#handle.approve(peerId);
  }

  /** Dismisses a peer for good. Under a `key` that outlasts a reload, once the promise has resolved. */
  remove(peerId: string): Promise<void> {
    return this.#handle.remove(peerId);
  }

  /** Makes a fresh `joinUrl`. The old one lets nobody in any more; linked peers stay. */
  async renewLink(): Promise<string> {
    await this.#handle.renewLink();
    return this.joinUrl;
  }

  /** Runs a compute shader over the swarm. Inputs are copied at the call. */
  run<B extends Record<string, Binding>>(options: RunOptions<B>): Job<OutputsOf<B>> {
    return this.#submit(options, (plain, notify) => this.#handle.run(plain, notify));
  }

  /** Multiplies `a` by `b`. Every tile from a volunteer is checked by Freivalds' test. */
  matmul(a: Matrix, b: Matrix, options?: JobOptions): Job<{ product: Float32Array }> {
    return this.#submit(options, (plain, notify) => this.#handle.matmul(a, b, plain, notify));
  }

  /** The unfinished job with this id. */
  job(id: number): Job | undefined {
    return this.#unfinished.get(id);
  }

  /** Resolves once no job is left to run, whether they succeeded or not. */
  synchronize(): Promise<void> {
    return this.#handle.synchronize();
  }

  /** Saves checkpoints, fails unfinished jobs and ends the links. Volunteers of a swarm with a `key` wait for it. */
  async close(): Promise<void> {
    await this.#handle.close();
    openSwarms.delete(this);
  }

  #submit<O>(
    options: JobOptions | undefined,
    submit: (plain: object, notify: (notice: Notice) => void) => JobHandle,
  ): Job<O> {
    const after = options?.after && [options.after].flat().map((job) => job?.id);
    const job = new Job<never>((notify) => submit({ ...options, after }, notify), options);
    this.#unfinished.set(job.id, job);
    const forget = (): boolean => this.#unfinished.delete(job.id);
    job.result.then(forget, forget);
    return job;
  }
}
