/** Scripts for a tab's `init` option, which make its browser misbehave underneath the unchanged product. */

const script = (body, ...args) => `(${body})(...${JSON.stringify(args)})`;

export const noWebGpu = script(() => {
  delete Navigator.prototype.gpu;
});

export const noWebRtc = script(() => {
  delete globalThis.RTCPeerConnection;
});

/** A GPU that computes wrongly: every `from` in the WGSL that reaches it becomes `to`. */
export const editShaders = (from, to) =>
  script(
    (from, to) => {
      const create = GPUDevice.prototype.createShaderModule;
      GPUDevice.prototype.createShaderModule = function (descriptor) {
        return create.call(this, { ...descriptor, code: descriptor.code.replaceAll(from, to) });
      };
    },
    from,
    to,
  );

/** Defines `loseDevices()`, which destroys the page's GPU devices. */
export const losableDevices = script(() => {
  const devices = [];
  const request = GPUAdapter.prototype.requestDevice;
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    const device = await request.call(this, descriptor);
    devices.push(device);
    return device;
  };
  globalThis.loseDevices = () => {
    for (const device of devices.splice(0)) device.destroy();
  };
});
