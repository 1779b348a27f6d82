/** What a volunteer whose browser gives no GPU can do about it. */

export function adviceForThisBrowser(): string[] {
  if (!isSecureContext) {
    return [
      "Ask for a link that starts with https. Browsers offer their GPU only to secure pages.",
      "Whoever runs the server gets one by starting it with --lan.",
    ];
  }
  if (!("gpu" in navigator)) {
    return [
      "Open this link in an up-to-date Chrome, Edge or Safari, or in Firefox on Windows.",
      "If the link opened inside another app, choose “Open in browser” from that app's menu.",
    ];
  }
  return [
    "Turn on graphics acceleration in the browser's settings, then restart the browser.",
    "Update the graphics driver: browsers block old ones. In Chrome, chrome://gpu gives the cause.",
    "If the GPU crashed a moment ago, restarting the browser lifts the block.",
  ];
}
