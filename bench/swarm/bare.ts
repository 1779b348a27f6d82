/** The benchmark's kernels with no tabswarm, which is the least that they can take. */

import heavyWgsl from "./heavy.wgsl";
import tinyWgsl from "./tiny.wgsl";

/** A grid of the heavy kernel, and its witness as a bare loop computed it. */
export interface Heavy {
  width: number;
  rows: number;
  rounds: number;
  witness?: number[];
}

export const WITNESS_WORDS = 256;

const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [1, 4, 8, 64, 128];

let opened: GPUDevice | undefined;

/** Compiles a kernel that binds one uniform and one output. */
async function prepare(code: string, outputWords: number) {
  opened ??= await (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" }))?.requestDevice();
  const device = opened;
  if (!device) throw new Error("this browser offers no WebGPU adapter");
  const module = device.createShaderModule({ code });
  const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
  const uniform = device.createBuffer({ size: 8, usage: UNIFORM | COPY_DST });
  const output = device.createBuffer({ size: outputWords * 4, usage: STORAGE | COPY_SRC });
  const staging = device.createBuffer({ size: output.size, usage: MAP_READ | COPY_DST });
  const entries = [uniform, output].map((buffer, binding) => ({ binding, resource: { buffer } }));
  const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  return {
    submit(words: number[], [x, y]: [number, number], isLast: boolean): void {
      device.queue.writeBuffer(uniform, 0, new Uint32Array(words));
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(x, y);
      pass.end();
      if (isLast) encoder.copyBufferToBuffer(output, 0, staging, 0, output.size);
      device.queue.submit([encoder.finish()]);
    },
    async read(): Promise<number[]> {
      await staging.mapAsync(MAP_READ);
      const words = [...new Uint32Array(staging.getMappedRange())];
      staging.unmap();
      return words;
    },
  };
}

/** The heavy kernel from `firstRow` on: every dispatch is queued at once, and read back once. */
export async function bareHeavy({ width, rows, rounds }: Heavy, rowsEach: number, firstRow = 0) {
  const kernel = await prepare(heavyWgsl, WITNESS_WORDS);
  const start = performance.now();
  for (let row = firstRow; row < rows; row += rowsEach) {
    kernel.submit([rounds, row], [width / 256, Math.min(rowsEach, rows - row)], row + rowsEach >= rows);
  }
  const witness = await kernel.read();
  return { ms: performance.now() - start, witness };
}

/** The tiny kernel as a function, which adds one. */
export async function bareTiny(): Promise<(x: number) => Promise<number>> {
  const kernel = await prepare(tinyWgsl, 1);
  return async (x) => {
    kernel.submit([x], [1, 1], true);
    return (await kernel.read())[0] ?? NaN;
  };
}
