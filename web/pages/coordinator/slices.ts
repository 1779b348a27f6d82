/** Long loops, cut so that the page can answer input and its peers in between. */

/** About a millisecond of simple arithmetic, before the compiler has warmed to it. */
const SLICE_STEPS = 1 << 14;
const TURN_MS = 8;

export async function inSlices(steps: number, work: (start: number, end: number) => void): Promise<void> {
  let turnStartMs = performance.now();
  for (let start = 0; start < steps; start += SLICE_STEPS) {
    if (performance.now() - turnStartMs > TURN_MS) {
      await nextTask();
      turnStartMs = performance.now();
    }
    work(start, Math.min(steps, start + SLICE_STEPS));
  }
}

/** A hidden tab delays timers by a second or more, but not messages. */
function nextTask(): Promise<unknown> {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => {
    port1.onmessage = resolve;
  }).finally(() => port1.close());
}
