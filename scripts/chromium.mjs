/** Where Chromium is, and the flags that give its headless tabs WebGPU. */

import { existsSync } from "node:fs";
import { Failure, which } from "./shell.mjs";

const BROWSERS = [
  "chromium",
  "chromium-browser",
  "google-chrome",
  "google-chrome-stable",
  "microsoft-edge",
  "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
  "/Applications/Chromium.app/Contents/MacOS/Chromium",
  "C:\\Program Files\\Google\\Chrome\\Application\\chrome.exe",
  "C:\\Program Files (x86)\\Microsoft\\Edge\\Application\\msedge.exe",
];

/** Without the first, a headless browser that has no GPU offers no adapter; with it, SwiftShader. */
const WEBGPU_FLAGS = ["--enable-unsafe-webgpu", "--enable-gpu", "--ignore-gpu-blocklist"];
const LINUX_GPU_FLAGS = ["--enable-features=Vulkan", "--use-angle=vulkan", "--disable-vulkan-surface"];

export function findChromium() {
  const chosen = process.env.CHROME;
  if (!chosen) return BROWSERS.map(which).find(Boolean);
  const found = which(chosen);
  if (!found) throw new Failure(`CHROME is set to ${chosen}, which is not a program; correct it or unset it`);
  return found;
}

export function gpuFlags() {
  const chosen = process.env.CHROME_GPU_FLAGS;
  if (chosen !== undefined) return chosen.split(/\s+/).filter(Boolean);
  if (process.platform !== "linux") return WEBGPU_FLAGS;
  const hasGpu = existsSync("/dev/dri") || existsSync("/dev/nvidiactl");
  return hasGpu ? [...WEBGPU_FLAGS, ...LINUX_GPU_FLAGS] : WEBGPU_FLAGS.slice(0, 1);
}
