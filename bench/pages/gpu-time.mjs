// @ts-check

/**
 * A tab's init script. It puts the GPU's own timestamps around every compute pass, and defines `takeGpuMs()`: the time
 * in the passes since the last call, of which there may be 2,048.
 */
export function timeComputePasses() {
  const QUERIES = 4096;
  const [MAP_READ, COPY_SRC, COPY_DST, QUERY_RESOLVE] = [1, 4, 8, 512];
  /** @type {GPUDevice} */
  let device;
  /** @type {GPUQuerySet} */
  let querySet;
  let count = 0;

  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (descriptor = {}) {
    const requiredFeatures = /** @type {GPUFeatureName[]} */ ([
      "timestamp-query",
      ...(descriptor.requiredFeatures ?? []),
    ]);
    device = await requestDevice.call(this, { ...descriptor, requiredFeatures });
    querySet = device.createQuerySet({ type: "timestamp", count: QUERIES });
    return device;
  };

  const { beginComputePass } = GPUCommandEncoder.prototype;
  GPUCommandEncoder.prototype.beginComputePass = function (descriptor) {
    const [beginningOfPassWriteIndex, endOfPassWriteIndex] = [count++ % QUERIES, count++ % QUERIES];
    const timestampWrites = { querySet, beginningOfPassWriteIndex, endOfPassWriteIndex };
    return beginComputePass.call(this, { ...descriptor, timestampWrites });
  };

  async function takeGpuMs() {
    const used = count;
    count = 0;
    if (used > QUERIES) throw new Error(`${used / 2} passes are too many to time`);
    const resolved = device.createBuffer({ size: 8 * QUERIES, usage: QUERY_RESOLVE | COPY_SRC });
    const staging = device.createBuffer({ size: resolved.size, usage: MAP_READ | COPY_DST });
    const encoder = device.createCommandEncoder();
    encoder.resolveQuerySet(querySet, 0, used, resolved, 0);
    encoder.copyBufferToBuffer(resolved, 0, staging, 0, resolved.size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(MAP_READ);
    const stamps = new BigInt64Array(staging.getMappedRange(), 0, used);
    return Number(stamps.reduce((sum, stamp, index) => (index % 2 ? sum + stamp : sum - stamp), 0n)) / 1e6;
  }
  Object.assign(globalThis, { takeGpuMs });
}
