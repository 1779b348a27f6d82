/**
 * Runs the product's generated kernels in two ways: singly, with a pass for each dispatch and a submit for each product
 * as its executor does, and batched as TensorFlow.js runs its own.
 */

import {
  type Contender,
  kernel,
  measure,
  type Plan,
  probeMs,
  randomOperands,
  readBuffer,
  type Shape,
  storageBuffer,
  submit,
  USAGE,
} from "./measure.js";

/** As in crates/gpu/src/probe.rs. */
const PROBE_FLOPS_PER_WORKGROUP = 64 * 64 * 128 * 2;

/** How many products TensorFlow.js puts in one compute pass. */
const BATCH = 15;

const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
if (!adapter) throw new Error("this browser offers no WebGPU adapter");
const { info, limits } = adapter;
const { maxComputeWorkgroupStorageSize, maxComputeInvocationsPerWorkgroup, maxComputeWorkgroupSizeX } = limits;
const subgroups = adapter.features.has("subgroups");
const device = await adapter.requestDevice({
  requiredFeatures: subgroups ? ["subgroups"] : [],
  requiredLimits: { maxComputeWorkgroupStorageSize, maxComputeInvocationsPerWorkgroup, maxComputeWorkgroupSizeX },
});

/** The `DeviceInfo` from which the product picks its candidates. */
export async function describeDevice() {
  // The first dispatch may include compiling.
  await probeMs(1);
  let gflops = 0;
  for (let side = 4, ms = 0; ms < 40; side = Math.ceil(side * 1.5)) {
    ms = await probeMs(side);
    gflops = (side * side * PROBE_FLOPS_PER_WORKGROUP) / ms / 1e6;
  }
  return {
    adapter: info.description || `${info.vendor} ${info.architecture}`,
    vendor: info.vendor,
    is_software: info.isFallbackAdapter,
    gflops,
    features: { f16: false, subgroups, large_variables: false },
    limits: {
      storage_binding_bytes: device.limits.maxStorageBufferBindingSize,
      uniform_binding_bytes: device.limits.maxUniformBufferBindingSize,
      storage_buffers: device.limits.maxStorageBuffersPerShaderStage,
      uniform_buffers: device.limits.maxUniformBuffersPerShaderStage,
      sampled_textures: device.limits.maxSampledTexturesPerShaderStage,
      storage_textures: device.limits.maxStorageTexturesPerShaderStage,
      texture_side: device.limits.maxTextureDimension2D,
      texture_3d_side: device.limits.maxTextureDimension3D,
      texture_layers: device.limits.maxTextureArrayLayers,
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
  const contenders = await Promise.all(plans.map((plan) => contendersOf(shape, plan, buffers)));
  const searchMs: number[] = [];
  for (const { single } of contenders) searchMs.push(...(await measure(shape, operands, single, 1)).gpuMs);
  const [first, best] = [0, searchMs.indexOf(Math.min(...searchMs))].map((index) => contenders[index]);
  if (!first || !best) throw new Error("there is no plan");
  const timed = (contender: Contender) => measure(shape, operands, contender);
  return {
    searchMs,
    first: await timed(first.single),
    best: await timed(best.single),
    batched: await timed(best.batched),
  };
}

async function contendersOf({ m, n }: Shape, plan: Plan, operands: GPUBuffer[]) {
  const parameters = storageBuffer(new Uint32Array(plan.parameters), USAGE.uniform);
  const product = storageBuffer(m * n * 4);
  const output = plan.slices > 1 ? storageBuffer(plan.slices * m * n * 4) : product;
  const dispatches = [(await kernel(plan.wgsl, [parameters, ...operands, output, storageBuffer(4)]))(plan.workgroups)];
  if (plan.slices > 1) dispatches.push((await kernel(plan.sumWgsl, [parameters, output, product]))(plan.sumWorkgroups));
  const contender = (multiply: (count: number) => void): Contender => ({
    multiply,
    async read() {
      multiply(1);
      return new Float32Array(await readBuffer(product));
    },
  });
  return {
    single: contender((count) => {
      for (let i = 0; i < count; i++) submit(dispatches.map((dispatch) => [dispatch]));
    }),
    batched: contender((count) => {
      for (let left = count; left > 0; left -= BATCH) submit([Array(Math.min(left, BATCH)).fill(dispatches).flat()]);
    }),
  };
}
