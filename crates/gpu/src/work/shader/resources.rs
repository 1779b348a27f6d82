//! What one piece binds, in the order that its [`Rewritten`](tabswarm_kernel::Rewritten) lays down.

use std::{collections::BTreeMap, num::NonZeroU64, ops::Range, rc::Rc};

use tabswarm_data::ArrayData;
use tabswarm_kernel::{Contents, PiecePlan, ReadBack, Resource};
use tabswarm_protocol::{ErrorCode, PieceError, SwarmError};
use wgpu::BindingResource;

use super::plan::Plan;
use crate::{
    memory::Buffer,
    ops::{readback, upload},
    pipeline::Pipeline,
    stream::CommandStream,
    work::{
        executor::PieceRequest,
        rewritten::shadow_buffer,
        textures::{self, Texture},
    },
};

pub(in crate::work) struct Resources {
    plan: Rc<Plan>,
    /// Written before each dispatch.
    pub(super) parameters: Buffer,
    /// One for each slot.
    bound: Vec<Bound>,
    /// Absent where a slot hosts the status.
    status: Option<Buffer>,
    shadow: Option<Shadow>,
}

/// What [`Resources::read_back`] gives.
pub(super) struct Fetched {
    pub left: ReadBack,
    pub others: Vec<Vec<u8>>,
    pub mapped: readback::Mapped,
    /// The spans that are only in `mapped`, by the position of their slot.
    pub uncopied: BTreeMap<usize, usize>,
}

struct Shadow {
    buffer: Rc<Buffer>,
    /// The bytes that describe the outputs, and those for workgroup memory.
    outputs: Range<u64>,
    workgroups: Range<u64>,
}

enum Bound {
    Buffer { buffer: Rc<Buffer>, len_bytes: u64 },
    Texture(Rc<Texture>),
    Sampler(wgpu::Sampler),
}

impl Resources {
    pub(super) async fn upload(
        stream: &CommandStream,
        plan: &Rc<Plan>,
        piece: &PiecePlan<'_>,
        request: &PieceRequest<'_>,
    ) -> Result<Self, PieceError> {
        let rewritten = &plan.rewritten;
        let first_unit = request.units.start..request.units.start + 1;
        let parameters = stream.buffer(piece.dispatch(first_unit).parameters.len() as u64).await?;
        let mut bound = Vec::new();
        // Clears and copies go in one submit, ahead of the fills.
        let (mut fresh, mut fills) = (Vec::new(), Vec::new());
        for (position, slot) in rewritten.slots().iter().enumerate() {
            let shape = || slot.texture.expect("a texture's slot has its shape");
            bound.push(match slot.resource {
                Resource::Uniform(contents) | Resource::ReadOnly(contents) | Resource::Written(contents) => {
                    let len_bytes = piece.buffer_bytes(slot);
                    let source = match input(request, contents) {
                        Some(array) => Some(upload::array(stream, array).await?),
                        None => None,
                    };
                    let is_written = matches!(slot.resource, Resource::Written(_));
                    let buffer = match source {
                        Some(source) if !is_written && source.len_bytes.next_multiple_of(16) >= len_bytes => source,
                        source => {
                            let buffer = Rc::new(stream.buffer(len_bytes).await?);
                            fresh.push((buffer.clone(), slot.offset_bytes, source));
                            buffer
                        }
                    };
                    if let Contents::Fill(bits @ 1..) = contents {
                        fills.push((buffer.clone(), slot, bits));
                    }
                    Bound::Buffer { buffer, len_bytes }
                }
                Resource::Texture { array } => {
                    let known = plan.textures.borrow().get(&position).cloned();
                    let texture = match known {
                        Some(texture) => texture,
                        None => Rc::new(Texture::upload(stream, shape(), &request.arrays[array]).await?),
                    };
                    plan.textures.borrow_mut().insert(position, texture.clone());
                    Bound::Texture(texture)
                }
                Resource::StorageTexture => Bound::Texture(Rc::new(Texture::blank(stream, shape())?)),
                Resource::Sampler(spec) => Bound::Sampler(textures::sampler(stream, spec)),
                Resource::Counter(_) => unreachable!("only a program has loops"),
            });
        }
        let status =
            if rewritten.status_host().is_none() { Some(stream.buffer(rewritten.status_bytes()).await?) } else { None };
        let mut shadow = None;
        if let Some(len_bytes) = piece.shadow_bytes() {
            let host = rewritten.status_host().map(|position| &bound[position]);
            let (buffer, start) = match (rewritten.hosted_shadow(), host) {
                (Some(room), _) if room.start + len_bytes > room.end => {
                    let message = "the piece is too wide to be watched for races; give outputs a smaller `perItem`";
                    return Err(PieceError::Refused(SwarmError::new(ErrorCode::LimitExceeded, message)));
                }
                (Some(room), Some(Bound::Buffer { buffer, .. })) => (buffer.clone(), room.start),
                _ => {
                    let buffer = Rc::new(shadow_buffer(stream, len_bytes).await?);
                    fresh.push((buffer.clone(), 0, None));
                    (buffer, 0)
                }
            };
            let middle = start + piece.output_shadow_bytes();
            shadow = Some(Shadow { buffer, outputs: start..middle, workgroups: middle..start + len_bytes });
        }

        stream.encode(|encoder| {
            for buffer in fresh.iter().map(|(buffer, ..)| &**buffer).chain(&status) {
                encoder.clear_buffer(&buffer.raw, 0, Some(buffer.len_bytes.next_multiple_of(16)));
            }
            for (buffer, offset_bytes, source) in &fresh {
                if let Some(source) = source {
                    let len_bytes = source.len_bytes.next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
                    encoder.copy_buffer_to_buffer(&source.raw, 0, &buffer.raw, *offset_bytes, len_bytes);
                }
            }
        });
        for (buffer, slot, bits) in fills {
            upload::fill(stream, &buffer, slot.offset_bytes, bits).await;
        }
        Ok(Self { plan: plan.clone(), parameters, bound, status, shadow })
    }

    pub(super) fn buffer(&self, position: usize) -> Option<Rc<Buffer>> {
        if let Bound::Buffer { buffer, .. } = &self.bound[position] { Some(buffer.clone()) } else { None }
    }

    pub(super) fn clear_workgroup_shadow(&self, encoder: &mut wgpu::CommandEncoder) {
        if let Some(Shadow { buffer, workgroups, .. }) =
            self.shadow.as_ref().filter(|shadow| !shadow.workgroups.is_empty())
        {
            encoder.clear_buffer(&buffer.raw, workgroups.start, Some(workgroups.end - workgroups.start));
        }
    }

    pub(super) fn bind(&self, stream: &CommandStream, pipeline: &Pipeline) -> [wgpu::BindGroup; 1] {
        let slots = self.bound.iter().map(|bound| match bound {
            Bound::Buffer { buffer, len_bytes } => {
                stream.rely_on(buffer);
                BindingResource::Buffer(wgpu::BufferBinding {
                    buffer: &buffer.raw,
                    offset: 0,
                    size: NonZeroU64::new(*len_bytes),
                })
            }
            Bound::Texture(texture) => BindingResource::TextureView(&texture.view),
            Bound::Sampler(sampler) => BindingResource::Sampler(sampler),
        });
        let shadow = self.shadow.as_ref().filter(|_| self.plan.rewritten.hosted_shadow().is_none());
        let own = [Some(&self.parameters), self.status.as_ref(), shadow.map(|shadow| &*shadow.buffer)];
        let bindings: Vec<_> = slots.chain(own.into_iter().flatten().map(Buffer::binding)).collect();
        [stream.create(|device| pipeline.bind(device, &bindings))]
    }

    /// Leaves out the slots at the positions `unread`, and gives the bytes of `others` too. A slot that `is_uncopied` is
    /// left in the mapping.
    pub(super) async fn read_back(
        &self,
        stream: &CommandStream,
        unread: &[usize],
        others: &[Buffer],
        is_uncopied: impl Fn(usize) -> bool,
    ) -> Result<Fetched, PieceError> {
        let mut written = Vec::new();
        for (position, (slot, bound)) in self.plan.rewritten.slots().iter().zip(&self.bound).enumerate() {
            let buffer = match (&slot.resource, bound) {
                _ if unread.contains(&position) => continue,
                (Resource::Written(_), Bound::Buffer { buffer, .. }) => buffer.clone(),
                (Resource::StorageTexture, Bound::Texture(texture)) => Rc::new(texture.copy_out(stream).await?),
                _ => continue,
            };
            written.push((position, slot.offset_bytes..buffer.len_bytes, buffer));
        }
        let host = written.iter().find(|(position, ..)| Some(*position) == self.plan.rewritten.status_host());
        let status = self.status.as_ref().or(host.map(|(.., buffer)| &**buffer));
        let shadow = self.shadow.as_ref().map(|shadow| (&*shadow.buffer, shadow.outputs.clone()));
        let spans = others.iter().map(|buffer| (buffer, 0..buffer.len_bytes));
        let spans = spans.chain(written.iter().map(|(_, span, buffer)| (&**buffer, span.clone())));
        let spans: Vec<_> =
            spans.chain(status.map(|buffer| (buffer, 0..self.plan.rewritten.status_bytes()))).chain(shadow).collect();

        let mapped = readback::fetch(stream, &spans).await?;
        let (mut contents, mut uncopied) = (Vec::new(), BTreeMap::new());
        for index in 0..spans.len() {
            let position = index.checked_sub(others.len()).and_then(|index| written.get(index)).map(|slot| slot.0);
            let position = position.filter(|&position| is_uncopied(position));
            uncopied.extend(position.map(|position| (position, index)));
            contents.push(if position.is_some() { Vec::new() } else { mapped.to_vec(index).await? });
        }
        let mut contents = contents.into_iter();
        let others = contents.by_ref().take(others.len()).collect();
        let mut after = vec![Vec::new(); self.bound.len()];
        for ((position, ..), mut bytes) in written.iter().zip(&mut contents) {
            if let Bound::Texture(texture) = &self.bound[*position] {
                texture.pack_rows(&mut bytes);
            }
            after[*position] = bytes;
        }
        let [status, shadow] = [(); 2].map(|()| contents.next().unwrap_or_default());
        Ok(Fetched { left: ReadBack { status, shadow, after }, others, mapped, uncopied })
    }
}

/// The bytes that a slot starts with, unless it is filled.
pub(super) fn input<'a>(request: &PieceRequest<'a>, contents: Contents) -> Option<&'a ArrayData> {
    match contents {
        Contents::Fill(_) => None,
        Contents::Array(index) => request.arrays.get(index),
        Contents::Part(index) => request.parts.get(index),
    }
}
