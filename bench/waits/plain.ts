/** Work in bare WebGPU, from arrays to an array. Its device and pipelines are kept, as a swarm's are. */

export interface Dispatch {
  /** For each binding, its position among the buffers. */
  bind: number[];
  workgroups: [number, number];
  constants?: Record<string, number>;
}

export interface Plain {
  wgsl: string;
  /** First contents, or a length in words. The last one is the result. */
  buffers: (ArrayBufferView<ArrayBuffer> | number)[];
  dispatches: Dispatch[];
  repeat?: number;
}

const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [1, 4, 8, 64, 128];

let opened: GPUDevice | undefined;
const pipelines = new Map<string, GPUComputePipeline>();

export async function runPlainly({ wgsl, buffers: contents, dispatches, repeat = 1 }: Plain): Promise<ArrayBuffer> {
  opened ??= await (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" }))?.requestDevice();
  const device = opened;
  if (!device) throw new Error("this browser offers no WebGPU adapter");
  device.pushErrorScope("validation");
  const buffers = contents.map((first) => {
    const size = typeof first === "number" ? 4 * first : first.byteLength;
    const buffer = device.createBuffer({ size, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST });
    if (typeof first !== "number") device.queue.writeBuffer(buffer, 0, first);
    return buffer;
  });
  const steps = dispatches.map(({ bind, workgroups, constants = {} }) => {
    const key = JSON.stringify([wgsl, constants]);
    const pipeline =
      pipelines.get(key) ??
      device.createComputePipeline({
        layout: "auto",
        compute: { module: device.createShaderModule({ code: wgsl }), constants },
      });
    pipelines.set(key, pipeline);
    const entries = bind.map((at, binding) => ({ binding, resource: { buffer: buffers[at] as GPUBuffer } }));
    return { pipeline, workgroups, group: device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }) };
  });

  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  for (let trip = 0; trip < repeat; trip++) {
    for (const { pipeline, group, workgroups } of steps) {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(...workgroups);
    }
  }
  pass.end();
  const result = buffers.at(-1) as GPUBuffer;
  const staging = device.createBuffer({ size: result.size, usage: MAP_READ | COPY_DST });
  encoder.copyBufferToBuffer(result, 0, staging, 0, result.size);
  device.queue.submit([encoder.finish()]);
  const [error] = await Promise.all([device.popErrorScope(), staging.mapAsync(MAP_READ)]);
  if (error) throw new Error(error.message);
  const bytes = staging.getMappedRange().slice(0);
  for (const buffer of [staging, ...buffers]) buffer.destroy();
  return bytes;
}
