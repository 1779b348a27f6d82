//! What the kinds of work that run a user's rewritten kernels share.

use std::rc::Rc;

use tabswarm_kernel::{Resource, Slot};
use tabswarm_protocol::{ErrorCode, Grid, PieceError, SwarmError};
use wgpu::{BindingType, BufferBindingType};

use super::textures;
use crate::{
    gpu::Gpu,
    memory::Buffer,
    pipeline::{Pipeline, PipelineSource},
    probe::CORE_FLOPS,
    scope::scoped,
    sizer::TARGET,
    stream::CommandStream,
};

pub(super) const IS_NATIVE: bool = cfg!(not(target_arch = "wasm32"));

pub(super) const UNIFORM: BindingType = buffer(BufferBindingType::Uniform);
pub(super) const READ: BindingType = buffer(BufferBindingType::Storage { read_only: true });
pub(super) const WRITTEN: BindingType = buffer(BufferBindingType::Storage { read_only: false });

/// The probe times fused multiply-adds with no loads or branches, and a kernel's instructions take many times as long.
const FLOPS_PER_INSTRUCTION: f64 = 32.0;

/// About the most that portable arithmetic, or an inspection, multiplies those by.
const MANNER_SLOWDOWN: f64 = 16.0;

/// A core runs this many in about the time of one, as they wait in turn.
const CORE_INVOCATIONS: f64 = 512.0;

/// The workgroups of a first submit: one that would be short even if every loop ran to its bound, or else that is hardly
/// longer than a single workgroup's.
pub(super) fn first_units(gpu: &Gpu, grid: &Grid, most_instructions: u64, is_slowed: bool) -> u64 {
    let invocations: f64 = grid.workgroup_size.into_iter().map(f64::from).product();
    let short = gpu.gflops.get() * 1e9 * TARGET.as_secs_f64() / most_flops(invocations, most_instructions, is_slowed);
    let cores = if gpu.adapter.is_software { 0.0 } else { gpu.gflops.get() * 1e9 / CORE_FLOPS };
    short.max(cores * (CORE_INVOCATIONS / invocations.max(32.0)).max(1.0)) as u64
}

/// The most that a workgroup can cost, in the operations that a device's speed is given in.
pub fn most_flops(invocations: f64, most_instructions: u64, is_slowed: bool) -> f64 {
    let slowdown = if is_slowed { MANNER_SLOWDOWN } else { 1.0 };
    invocations.max(32.0) * (most_instructions as f64 + 32.0) * FLOPS_PER_INSTRUCTION * slowdown
}

/// A browser refuses some shaders that naga takes. Its message about the `authors` own text has the right lines.
pub(super) async fn compile(
    gpu: &Gpu,
    source: &Rc<PipelineSource>,
    authors: Option<&str>,
) -> Result<Pipeline, PieceError> {
    let compiled = gpu.compiler.pipeline(source).await;
    if let Some(wgsl) = authors.filter(|_| compiled.is_err() && !IS_NATIVE) {
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(wgsl.into()) };
        if let Some(error) = scoped(&gpu.device, || gpu.device.create_shader_module(descriptor)).1.await {
            let message = format!("the shader does not compile in this browser: {}", error.trim());
            return Err(PieceError::Refused(SwarmError::new(ErrorCode::InvalidShader, message)));
        }
    }
    compiled
}

pub(super) fn binding_type(slot: &Slot) -> BindingType {
    match (&slot.resource, slot.texture) {
        (Resource::Uniform(_), _) => UNIFORM,
        (Resource::ReadOnly(_), _) => READ,
        (Resource::Texture { .. }, Some(shape)) => textures::sampled_binding(shape),
        (Resource::StorageTexture, Some(shape)) => textures::storage_binding(shape),
        (&Resource::Sampler(spec), _) => textures::sampler_binding(spec),
        _ => WRITTEN,
    }
}

/// No task's needs vouch for the size of a shadow.
pub(super) async fn shadow_buffer(stream: &CommandStream, len_bytes: u64) -> Result<Buffer, PieceError> {
    let most_bytes = stream.gpu.limits.max_storage_buffer_binding_size;
    if len_bytes > most_bytes {
        let message = format!(
            "watching for races takes a buffer of {len_bytes} bytes, but this device binds {most_bytes}; give \
             outputs `perItem`, or read from an array that the kernel does not write"
        );
        return Err(PieceError::Refused(SwarmError::new(ErrorCode::LimitExceeded, message)));
    }
    stream.buffer(len_bytes).await
}

const fn buffer(ty: BufferBindingType) -> BindingType {
    BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None }
}
