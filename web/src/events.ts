/** Event targets with typed listeners, and abort signals. */

/** An `EventTarget` whose events are those of `Events`, by type. */
export class Emitter<Events> extends EventTarget {
  declare addEventListener: (<Type extends keyof Events & string>(
    type: Type,
    listener: (event: Events[Type]) => void,
    options?: boolean | AddEventListenerOptions,
  ) => void) &
    EventTarget["addEventListener"];

  declare removeEventListener: (<Type extends keyof Events & string>(
    type: Type,
    listener: (event: Events[Type]) => void,
    options?: boolean | EventListenerOptions,
  ) => void) &
    EventTarget["removeEventListener"];
}

/** Calls `action` when `signal` aborts, or now if it has. The function that it returns stops listening. */
export function onAbort(signal: AbortSignal | undefined, action: (reason: unknown) => void): () => void {
  const listener = (): void => action(signal?.reason);
  if (signal?.aborted) listener();
  else signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}

/** Settles as `promise` does, unless `signal` aborts first. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject).finally(onAbort(signal, reject));
  });
}
