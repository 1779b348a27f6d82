/** Keeps the screen on while that is wanted. */

export const canKeepAwake = "wakeLock" in navigator;

let isWanted = false;
let lock: WakeLockSentinel | undefined;
let changing = Promise.resolve();

export function keepAwake(wanted: boolean): void {
  isWanted = wanted && canKeepAwake;
  // A refusal, as in battery-saver mode, only means that the screen sleeps as usual.
  changing = changing.then(apply).catch(() => {});
}

async function apply(): Promise<void> {
  if (!isWanted) await lock?.release();
  else if (!document.hidden && (lock?.released ?? true)) lock = await navigator.wakeLock.request("screen");
}

// The browser drops the lock whenever the page is hidden.
document.addEventListener("visibilitychange", () => keepAwake(isWanted));
