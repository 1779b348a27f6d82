/**
 * A tab's `init` script. It defines `plainDispatch`: one ordinary WebGPU dispatch, with none of tabswarm in the way.
 *
 * Each of `resources` has a `group` and a `binding`, and is a buffer (`words`), a texture (`format`, with `words` or
 * `texelWords`) or a sampler (`filter`). It gives the words that each buffer and storage texture holds afterwards.
 */
export const plainDispatch = `(${() => {
  let opening;

  async function openDevice() {
    const adapter = await navigator.gpu.requestAdapter();
    const requiredFeatures = ["shader-f16", "subgroups"].filter((feature) => adapter.features.has(feature));
    return adapter.requestDevice({ requiredFeatures });
  }

  function make(device, { words, width, height, format, filter, addressMode }) {
    if (filter) {
      return device.createSampler({
        magFilter: filter,
        minFilter: filter,
        addressModeU: addressMode,
        addressModeV: addressMode,
      });
    }
    if (format) {
      const { TEXTURE_BINDING, STORAGE_BINDING, COPY_SRC, COPY_DST } = GPUTextureUsage;
      const usage = words ? TEXTURE_BINDING | COPY_DST : STORAGE_BINDING | COPY_SRC;
      const texture = device.createTexture({ size: [width, height], format, usage });
      if (words) device.queue.writeTexture({ texture }, words, { bytesPerRow: 4 * width }, [width, height]);
      return texture;
    }
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
    const buffer = device.createBuffer({ size: words.byteLength, usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST });
    device.queue.writeBuffer(buffer, 0, words);
    return buffer;
  }

  async function readBack(device, made, { words, width, height = 1, texelWords }) {
    const rowWords = words?.length ?? width * texelWords;
    const bytesPerRow = 256 * Math.ceil(rowWords / 64);
    const buffer = device.createBuffer({
      size: bytesPerRow * height,
      usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
    });
    const encoder = device.createCommandEncoder();
    if (words) encoder.copyBufferToBuffer(made, 0, buffer, 0, made.size);
    else encoder.copyTextureToBuffer({ texture: made }, { buffer, bytesPerRow }, [width, height]);
    device.queue.submit([encoder.finish()]);
    await buffer.mapAsync(GPUMapMode.READ);
    return new Uint32Array(buffer.getMappedRange()).filter((_, index) => index % (bytesPerRow / 4) < rowWords);
  }

  globalThis.plainDispatch = async ({ wgsl, entry, constants, workgroups, resources }) => {
    opening ??= openDevice();
    const device = await opening;
    device.pushErrorScope("validation");
    const compute = { module: device.createShaderModule({ code: wgsl }), entryPoint: entry, constants };
    const pipeline = device.createComputePipeline({ layout: "auto", compute });
    const all = Object.entries(resources).map(([name, spec]) => ({ name, spec, made: make(device, spec) }));

    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    for (const [group, members] of Map.groupBy(all, ({ spec }) => spec.group)) {
      const entries = members.map(({ spec, made }) => ({
        binding: spec.binding,
        resource: made instanceof GPUBuffer ? { buffer: made } : (made.createView?.() ?? made),
      }));
      pass.setBindGroup(group, device.createBindGroup({ layout: pipeline.getBindGroupLayout(group), entries }));
    }
    pass.dispatchWorkgroups(...workgroups);
    pass.end();
    device.queue.submit([encoder.finish()]);
    const error = await device.popErrorScope();
    if (error) throw new Error(`the plain dispatch failed: ${error.message}`);

    const written = all.filter(({ spec, made }) => made instanceof GPUBuffer || spec.texelWords);
    const read = async ({ name, spec, made }) => [name, await readBack(device, made, spec)];
    return Object.fromEntries(await Promise.all(written.map(read)));
  };
}})()`;
