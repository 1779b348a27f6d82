/** Long copies, cut so that the page can answer input and its peers in between. */

/** Copying this much holds the page for a few milliseconds. */
const SLICE_BYTES = 4 << 20;

/** @internal */
export async function copyInSlices(bytes: Uint8Array): Promise<Uint8Array<ArrayBuffer>> {
  const copy = new Uint8Array(bytes.length);
  for (let start = 0; start < copy.length; start += SLICE_BYTES) {
    if (start > 0) await nextTask();
    copy.set(bytes.subarray(start, start + SLICE_BYTES), start);
  }
  return copy;
}

/** A hidden tab delays timers by a second or more, but not messages. */
function nextTask(): Promise<unknown> {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => {
    port1.onmessage = resolve;
  }).finally(() => port1.close());
}
