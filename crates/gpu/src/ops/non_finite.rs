//! Counting the NaNs and infinities of a buffer that is not read back.

use std::{num::NonZeroU64, rc::Rc};

use tabswarm_protocol::{NonFinite, PieceError};
use wgpu::BufferBindingType::Storage;

use crate::{memory::Buffer, pipeline::PipelineSource, stream::CommandStream};

const WGSL: &str = "@group(0) @binding(0) var<storage> floats: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>, 2>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  const INFINITY = vec4(0x7f800000u);
  var found = vec2u();
  for (var at = id.x; at < arrayLength(&floats); at += 64 * groups.x) {
    let sizes = floats[at] & vec4(0x7fffffffu);
    found += vec2(dot(vec4u(sizes > INFINITY), vec4(1u)), dot(vec4u(sizes == INFINITY), vec4(1u)));
  }
  if any(found != vec2u()) {
    atomicAdd(&counts[0], found.x);
    atomicAdd(&counts[1], found.y);
  }
}";

/// With this much each, an invocation makes 64 trips.
const WORKGROUP_BYTES: u64 = 64 * 64 * 16;

/// Queues the count of `floats`, which are followed by zeros up to a multiple of 16 bytes. [`read`] takes the bytes of
/// the buffer that it gives.
pub(crate) async fn count(stream: &CommandStream, floats: &Buffer) -> Result<Buffer, PieceError> {
    let source = PipelineSource::of_buffers(WGSL.into(), &[Storage { read_only: true }, Storage { read_only: false }]);
    let pipeline = stream.gpu.compiler.pipeline(&Rc::new(source)).await?;
    let counts = stream.buffer(8).await?;
    let size = NonZeroU64::new(floats.len_bytes.next_multiple_of(16));
    let padded = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &floats.raw, offset: 0, size });
    let group = stream.create(|device| pipeline.bind(device, &[padded, counts.binding()]));
    stream.encode(|encoder| {
        encoder.clear_buffer(&counts.raw, 0, Some(counts.len_bytes));
        pipeline.dispatch(encoder, &[group], [floats.len_bytes.div_ceil(WORKGROUP_BYTES).min(65_535) as u32, 1, 1]);
    });
    Ok(counts)
}

pub(crate) fn read(counts: &[u8]) -> NonFinite {
    let [nan, infinite] = bytemuck::pod_read_unaligned::<[u32; 2]>(counts).map(u64::from);
    NonFinite { nan, infinite }
}
