/** Lowers the share while the device runs on its battery or reports compute pressure. */

interface Battery extends EventTarget {
  charging: boolean;
}

type PressureObserverClass = new (
  callback: (records: { state: string }[]) => void,
) => { observe(source: "cpu", options: { sampleInterval: number }): Promise<void> };

const getBattery = (navigator as { getBattery?: () => Promise<Battery> }).getBattery?.bind(navigator);
const { PressureObserver } = globalThis as { PressureObserver?: PressureObserverClass };

/** The most that is lent in each condition. */
const BATTERY_SHARE = 0.25;
const PRESSURE_SHARES: Record<string, number> = { serious: 0.5, critical: 0.25 };

/** Easing off lowers the pressure itself, so a quicker look would make the share swing. */
const PRESSURE_INTERVAL_MS = 10_000;

export const canSenseStrain = Boolean(getBattery ?? PressureObserver);

export interface Ceiling {
  share: number;
  reason: string;
}

/** Calls back with the ceiling on the share whenever it changes. A sensor that the browser refuses is left out. */
export function watchStrain(onChange: (ceiling: Ceiling | null) => void): void {
  let isOnBattery = false;
  let pressure = "nominal";
  const report = () => {
    const share = PRESSURE_SHARES[pressure];
    if (isOnBattery) onChange({ share: BATTERY_SHARE, reason: "on battery" });
    else onChange(share ? { share, reason: "this device is under strain" } : null);
  };

  getBattery?.().then(
    (battery) => {
      const read = () => {
        isOnBattery = !battery.charging;
        report();
      };
      battery.addEventListener("chargingchange", read);
      read();
    },
    () => {},
  );

  if (!PressureObserver) return;
  const observer = new PressureObserver((records) => {
    pressure = records.at(-1)?.state ?? pressure;
    report();
  });
  observer.observe("cpu", { sampleInterval: PRESSURE_INTERVAL_MS }).catch(() => {});
}
