/** Runs the product's generated kernels as its executor does: a pass for each dispatch, a submit for each product. */

import probeWgsl from "../../crates/gpu/src/probe.wgsl";
import {
  type Contender,
  measure,
  type Plan,
  randomOperands,
  readBuffer,
  type Shape,
  storageBuffer,
  USAGE,
} from "./measure.js";

/** As in crates/gpu/src/probe.rs. */
const PROBE_FLOPS_PER_WORKGROUP = 64 * 64 * 128 * 2;

const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
if (!adapter) throw new Error("this browser offers no WebGPU adapter");
const { info, limits } = adapter;
const { maxComputeWorkgroupStorageSize } = limits;
const subgroups = adapter.features.has("subgroups");
const device = await adapter.requestDevice({
  requiredFeatures: subgroups ? ["subgroups"] : [],
  requiredLimits: { maxComputeWorkgroupStorageSize },
});

/** The `DeviceInfo` from which the product picks its candidates. */
export async function describeDevice() {
  const probe = await kernel(probeWgsl, [storageBuffer(4)]);
  let gflops = 0;
  for (let side = 4, ms = 0; ms < 40; side = Math.ceil(side * 1.5)) {
    const encoder = device.createCommandEncoder();
    probe(encoder, side, side);
    const start = performance.now();
    device.queue.submit([encoder.finish()]);
    await device.queue.onSubmittedWorkDone();
    // The first dispatch may include compiling.
    ms = side === 4 ? 0 : performance.now() - start;
    gflops = (side * side * PROBE_FLOPS_PER_WORKGROUP) / ms / 1e6;
  }
  return {
    adapter: info.description || `${info.vendor} ${info.architecture}`,
    vendor: info.vendor,
    is_software: info.isFallbackAdapter,
    gflops,
    features: { f16: false, subgroups },
    limits: {
      storage_binding_bytes: device.limits.maxStorageBufferBindingSize,
      uniform_binding_bytes: device.limits.maxUniformBufferBindingSize,
      storage_buffers: device.limits.maxStorageBuffersPerShaderStage,
      uniform_buffers: device.limits.maxUniformBuffersPerShaderStage,
      sampled_textures: device.limits.maxSampledTexturesPerShaderStage,
      storage_textures: device.limits.maxStorageTexturesPerShaderStage,
      texture_side: device.limits.maxTextureDimension2D,
      workgroup_memory_bytes: maxComputeWorkgroupStorageSize,
      workgroup_invocations: device.limits.maxComputeInvocationsPerWorkgroup,
      workgroup_size: [device.limits.maxComputeWorkgroupSizeX, 256, 64],
    },
  };
}

/** The fastest plan is measured afresh, so that its luck in the search does not count. */
export async function time(shape: Shape, plans: Plan[]) {
  const operands = randomOperands(shape);
  const buffers = [operands.a, operands.b].map((values) => {
    if (!shape.isF16) return storageBuffer(values);
    const halves = new Float16Array(values.length + (values.length % 2));
    halves.set(values);
    values.set(halves.subarray(0, values.length));
    return storageBuffer(halves);
  });
  const contenders = await Promise.all(plans.map((plan) => contender(shape, plan, buffers)));
  const searchMs: number[] = [];
  for (const each of contenders) searchMs.push(...(await measure(shape, operands, each, 1)).gpuMs);
  const [first, best] = [0, searchMs.indexOf(Math.min(...searchMs))].map((index) => contenders[index]);
  if (!first || !best) throw new Error("there is no plan");
  return { searchMs, first: await measure(shape, operands, first), best: await measure(shape, operands, best) };
}

async function contender({ m, n }: Shape, plan: Plan, operands: GPUBuffer[]): Promise<Contender> {
  const parameters = storageBuffer(new Uint32Array(plan.parameters), USAGE.uniform);
  const product = storageBuffer(m * n * 4);
  const output = plan.slices > 1 ? storageBuffer(plan.slices * m * n * 4) : product;
  const main = await kernel(plan.wgsl, [parameters, ...operands, output, storageBuffer(4)]);
  const sum = plan.slices > 1 ? await kernel(plan.sumWgsl, [parameters, output, product]) : undefined;
  const multiply = (count: number) => {
    for (let i = 0; i < count; i++) {
      const encoder = device.createCommandEncoder();
      main(encoder, plan.workgroups);
      sum?.(encoder, plan.sumWorkgroups);
      device.queue.submit([encoder.finish()]);
    }
  };
  return {
    multiply,
    async read() {
      multiply(1);
      return new Float32Array(await readBuffer(product));
    },
  };
}

async function kernel(code: string, buffers: GPUBuffer[]) {
  const module = device.createShaderModule({ code });
  const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  return (encoder: GPUCommandEncoder, x: number, y = 1) => {
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(x, y);
    pass.end();
  };
}
