/** Scripts for a tab's `init` option that load its links, or step into their WebRTC. */

/**
 * Defines `echo(bytes, options)`. It sends that many random bytes to a volunteer and has them sent back, or with
 * `isOneWay` only their sums, and gives the number of wrong words.
 */
export const echo = `(${() => {
  globalThis.echo = async (bytes, { isOneWay = false, ...options } = {}) => {
    const words = new Uint32Array(Math.max(1, Math.ceil(bytes / 4)));
    const salt = Math.random() * 2 ** 32;
    for (let i = 0; i < words.length; i++) words[i] = Math.imul(i ^ salt, 2654435761) ^ (i >>> 9);
    const perItem = 1024;
    const items = Math.ceil(words.length / perItem);
    const expected = isOneWay ? new Uint32Array(items) : words;
    if (isOneWay) for (let i = 0; i < words.length; i++) expected[Math.floor(i / perItem)] += words[i];
    const { outputs } = await swarm.run({
      wgsl: `
        @group(0) @binding(0) var<storage> sent: array<u32>;
        @group(0) @binding(1) var<storage, read_write> back: array<u32>;
        @compute @workgroup_size(16) fn main(@builtin(global_invocation_id) id: vec3u) {
          for (var i = id.x * ${perItem}u; i < min((id.x + 1u) * ${perItem}u, arrayLength(&sent)); i++) {
            ${isOneWay ? "back[id.x] += sent[i];" : "back[i] = sent[i];"}
          }
        }`,
      items,
      bindings: { sent: words, back: tabswarm.output(expected.length, { perItem: isOneWay ? 1 : perItem }) },
      verify: "none",
      ...options,
    }).result;
    return expected.filter((word, i) => word !== outputs.back[i]).length;
  };
}})()`;

/** Lists the tab's `connections` and `channels`, and calls `onFrame(bytes)`, if defined, for each frame that comes. */
export const watchWebRtc = `(${() => {
  Object.assign(globalThis, { connections: [], channels: [] });
  const create = RTCPeerConnection.prototype.createDataChannel;
  RTCPeerConnection.prototype.createDataChannel = function (...args) {
    const channel = create.apply(this, args);
    channel.addEventListener("message", ({ data }) => globalThis.onFrame?.(new Uint8Array(data)));
    if (!connections.includes(this)) connections.push(this);
    channels.push(channel);
    return channel;
  };
}})()`;

/** Awaits `onDescription()`, if defined, before the tab takes an offer or answer: the middle of a handshake. */
export const interceptDescriptions = `(${() => {
  const set = RTCPeerConnection.prototype.setRemoteDescription;
  RTCPeerConnection.prototype.setRemoteDescription = async function (description) {
    await globalThis.onDescription?.();
    return set.call(this, description);
  };
}})()`;
