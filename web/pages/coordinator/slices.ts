/** Long loops, cut so that the page can answer input and its peers in between. */

/** Some ten milliseconds of simple arithmetic. */
const SLICE_STEPS = 1 << 18;

export async function inSlices(steps: number, work: (start: number, end: number) => void): Promise<void> {
  for (let start = 0; start < steps; start += SLICE_STEPS) {
    if (start > 0) await nextTask();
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
