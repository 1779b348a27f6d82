import type { VolunteerHandle } from "../generated/tabswarm-browser.js";
import type { SwarmError } from "./error.js";
import { abortable, Emitter, onAbort } from "./events.js";
import type { Adapter, VolunteerOptions, VolunteerState, VolunteerStats } from "./types.js";
import { loadWasm } from "./wasm.js";

export interface VolunteerEvents {
  statechange: Event;
}

/**
 * Lends this tab's GPU to a swarm, and reconnects by itself until it leaves. Call it only once the person has agreed.
 *
 * Rejects with `invalid-link`, `no-webgpu`, `server-unreachable`, `not-admitted` or `version-mismatch`. If the
 * coordinator is away it resolves all the same, in the state "connecting".
 */
export function joinSwarm(joinUrl: string, options: VolunteerOptions = {}): Promise<Volunteer> {
  const join = async (): Promise<Volunteer> => {
    options.signal?.throwIfAborted();
    const { VolunteerHandle } = await loadWasm();
    let volunteer: Volunteer | undefined;
    volunteer = new Volunteer(
      await VolunteerHandle.join(String(joinUrl), options, () => volunteer?.refresh()),
      options,
    );
    onAbort(options.signal, () => volunteer.leave());
    return volunteer;
  };
  return abortable(join(), options.signal);
}

/** A member of a swarm, from `joinSwarm`. */
export class Volunteer extends Emitter<VolunteerEvents> {
  /** Its public key, which this browser keeps. A coordinator admits or trusts it by this. */
  readonly id: string;
  readonly adapter: Adapter;
  readonly #handle: VolunteerHandle;
  #state: VolunteerState;
  #error: SwarmError | null = null;
  #share: number;
  #dataLimitBytes: number | null;

  /** @internal */
  constructor(handle: VolunteerHandle, options: VolunteerOptions) {
    super();
    this.#handle = handle;
    this.id = handle.id;
    this.adapter = handle.adapter();
    this.#state = handle.state();
    this.#share = options.share ?? 1;
    this.#dataLimitBytes = options.dataLimitBytes ?? null;
    handle.ended().then((reason: SwarmError) => {
      if (this.#state !== "left") this.#error = reason;
      this.#enter("left");
    });
  }

  get state(): VolunteerState {
    return this.#state;
  }

  /** Why it has left, unless it did so by its own `leave`. */
  get error(): SwarmError | null {
    return this.#error;
  }

  /** The fraction of the GPU's time that is lent. */
  get share(): number {
    return this.#share;
  }

  set share(share: number) {
    this.#handle.setShare(share);
    this.#share = share;
  }

  /** Past this many bytes sent and received it pauses, until the limit is raised. */
  get dataLimitBytes(): number | null {
    return this.#dataLimitBytes;
  }

  set dataLimitBytes(limit: number | null) {
    this.#handle.setDataLimit(limit);
    this.#dataLimitBytes = limit;
  }

  stats(): VolunteerStats {
    return this.#handle.stats();
  }

  /** Gives back the pieces in hand, and takes no more until `resume`. */
  pause(): void {
    this.#handle.pause();
  }

  resume(): void {
    this.#handle.resume();
  }

  /** Stops the work at once. It resolves when the coordinator has been told. */
  leave(): Promise<void> {
    const leaving = this.#handle.leave();
    this.#enter("left");
    return leaving;
  }

  /** @internal */
  refresh(): void {
    this.#enter(this.#handle.state());
  }

  #enter(state: VolunteerState): void {
    if (this.#state === state || this.#state === "left") return;
    this.#state = state;
    this.dispatchEvent(new Event("statechange"));
  }
}
