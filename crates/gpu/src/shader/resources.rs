//! What one piece binds, in the order that [`Program`] lays down.

use std::{num::NonZeroU64, rc::Rc};

use tabswarm_data::ArrayData;
use tabswarm_kernel::{Contents, Piece, Program, Resource, STATUS_BYTES, Slot};
use tabswarm_platform::breathe;
use tabswarm_protocol::PieceError;
use wgpu::{BindingResource, BindingType, BufferBindingType};

use super::{
    Plan,
    textures::{self, Texture},
};
use crate::{memory::Buffer, run::Run};

/// How much of a fill is written between turns of other tasks.
const FILL_SLICE_BYTES: u64 = 1 << 20;

/// A piece's bytes, whose number and sizes have been checked against its task.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub arrays: &'a [ArrayData],
    pub parts: &'a [ArrayData],
}

impl<'a> Inputs<'a> {
    pub fn get(self, contents: Contents) -> Option<&'a ArrayData> {
        match contents {
            Contents::Fill(_) => None,
            Contents::Array(index) => self.arrays.get(index),
            Contents::Part(index) => self.parts.get(index),
        }
    }
}

pub(super) struct Resources<'a> {
    program: &'a Program,
    /// One for each slot.
    bound: Vec<Bound>,
    /// Absent where a slot hosts the status.
    status: Option<Buffer>,
}

enum Bound {
    Buffer { buffer: Rc<Buffer>, len_bytes: u64 },
    Texture(Rc<Texture>),
    Sampler(wgpu::Sampler),
}

pub(super) fn layout(program: &Program) -> Vec<wgpu::BindGroupLayoutEntry> {
    let buffer = |ty| BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    let (uniform, written) =
        (buffer(BufferBindingType::Uniform), buffer(BufferBindingType::Storage { read_only: false }));
    let slots = program.slots().iter().map(|slot| match slot.resource {
        Resource::Uniform(_) => uniform,
        Resource::ReadOnly(_) => buffer(BufferBindingType::Storage { read_only: true }),
        Resource::Written(_) => written,
        Resource::Texture { format, .. } => textures::sampled_binding(format),
        Resource::StorageTexture { format, .. } => textures::storage_binding(format),
        Resource::Sampler(spec) => textures::sampler_binding(spec),
    });
    let types = slots.chain([uniform]).chain(program.status_host().is_none().then_some(written));
    let visibility = wgpu::ShaderStages::COMPUTE;
    (0..).zip(types).map(|(binding, ty)| wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None }).collect()
}

impl<'a> Resources<'a> {
    pub async fn new(run: &Run, plan: &'a Plan, piece: &Piece<'_>, inputs: Inputs<'_>) -> Result<Self, PieceError> {
        let program = &plan.program;
        let mut bound = Vec::new();
        // Clears and copies go in one submit, ahead of the fills.
        let (mut fresh, mut fills) = (Vec::new(), Vec::new());
        for (position, slot) in program.slots().iter().enumerate() {
            bound.push(match slot.resource {
                Resource::Uniform(contents) | Resource::ReadOnly(contents) | Resource::Written(contents) => {
                    let len_bytes = piece.buffer_bytes(slot);
                    let source = match inputs.get(contents) {
                        Some(array) => Some(run.array(array).await?),
                        None => None,
                    };
                    let is_written = matches!(slot.resource, Resource::Written(_));
                    let buffer = match source {
                        Some(source) if !is_written && source.len_bytes.next_multiple_of(16) >= len_bytes => source,
                        source => {
                            let buffer = Rc::new(run.buffer(len_bytes).await?);
                            fresh.push((buffer.clone(), slot.offset_bytes, source));
                            buffer
                        }
                    };
                    if let Contents::Fill(bits @ 1..) = contents {
                        fills.push((buffer.clone(), slot, bits));
                    }
                    Bound::Buffer { buffer, len_bytes }
                }
                Resource::Texture { array, size, format } => {
                    let known = plan.textures.borrow().get(&position).cloned();
                    let texture = match known {
                        Some(texture) => texture,
                        None => Rc::new(Texture::upload(run, size, format, &inputs.arrays[array]).await?),
                    };
                    plan.textures.borrow_mut().insert(position, texture.clone());
                    Bound::Texture(texture)
                }
                Resource::StorageTexture { size, format } => {
                    Bound::Texture(Rc::new(Texture::blank(run, size, format)?))
                }
                Resource::Sampler(spec) => Bound::Sampler(textures::sampler(run, spec)),
            });
        }
        let status = if program.status_host().is_none() { Some(run.buffer(STATUS_BYTES).await?) } else { None };

        run.submit(|encoder| {
            for buffer in fresh.iter().map(|(buffer, ..)| &**buffer).chain(&status) {
                encoder.clear_buffer(&buffer.raw, 0, Some(buffer.len_bytes));
            }
            for (buffer, offset_bytes, source) in &fresh {
                if let Some(source) = source {
                    let len_bytes = source.len_bytes.next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
                    encoder.copy_buffer_to_buffer(&source.raw, 0, &buffer.raw, *offset_bytes, len_bytes);
                }
            }
        });
        for (buffer, slot, bits) in fills {
            fill(run, &buffer, slot, bits).await;
        }
        Ok(Self { program, bound, status })
    }

    pub fn bindings<'b>(&'b self, parameters: &'b Buffer) -> Vec<BindingResource<'b>> {
        let slots = self.bound.iter().map(|bound| match bound {
            Bound::Buffer { buffer, len_bytes } => BindingResource::Buffer(wgpu::BufferBinding {
                buffer: &buffer.raw,
                offset: 0,
                size: NonZeroU64::new(*len_bytes),
            }),
            Bound::Texture(texture) => BindingResource::TextureView(&texture.view),
            Bound::Sampler(sampler) => BindingResource::Sampler(sampler),
        });
        slots.chain([parameters.binding()]).chain(self.status.as_ref().map(Buffer::binding)).collect()
    }

    /// The status, and for each slot what the kernel left in it: nothing, for an input.
    pub async fn read_back(&self, run: &Run) -> Result<(Vec<u8>, Vec<Vec<u8>>), PieceError> {
        let mut written = Vec::new();
        for (position, (slot, bound)) in self.program.slots().iter().zip(&self.bound).enumerate() {
            let buffer = match (&slot.resource, bound) {
                (Resource::Written(_), Bound::Buffer { buffer, .. }) => buffer.clone(),
                (Resource::StorageTexture { .. }, Bound::Texture(texture)) => Rc::new(texture.copy_out(run).await?),
                _ => continue,
            };
            written.push((position, slot.offset_bytes..buffer.len_bytes, buffer));
        }
        let host = written.iter().find(|(position, ..)| Some(*position) == self.program.status_host());
        let status = self.status.as_ref().or(host.map(|(.., buffer)| &**buffer));
        let spans = written.iter().map(|(_, span, buffer)| (&**buffer, span.clone()));
        let spans: Vec<_> = spans.chain(status.map(|buffer| (buffer, 0..STATUS_BYTES))).collect();

        let mut contents = run.read_spans(&spans).await?.into_iter();
        let mut after = vec![Vec::new(); self.bound.len()];
        for ((position, ..), mut bytes) in written.iter().zip(&mut contents) {
            if let Bound::Texture(texture) = &self.bound[*position] {
                texture.pack_rows(&mut bytes);
            }
            after[*position] = bytes;
        }
        Ok((contents.next().unwrap_or_default(), after))
    }
}

/// Sets every word of the slot's contents to `bits`.
async fn fill(run: &Run, buffer: &Buffer, slot: &Slot, bits: u32) {
    let slice = bits.to_le_bytes().repeat(buffer.len_bytes.min(FILL_SLICE_BYTES) as usize / 4);
    let mut offset = slot.offset_bytes;
    while offset < buffer.len_bytes {
        let len_bytes = (buffer.len_bytes - offset).min(FILL_SLICE_BYTES);
        run.checked(|_, queue| queue.write_buffer(&buffer.raw, offset, &slice[..len_bytes as usize]));
        offset += len_bytes;
        breathe().await;
    }
}
