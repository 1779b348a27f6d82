//! Runs a piece of a user's kernel: a range of its workgroups, from pristine outputs.

mod plan;
mod resources;
mod staying;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use bytes::Bytes;
use tabswarm_data::delta::{Pristine, ResultWriter};
use tabswarm_kernel::{Contents, PiecePlan};
use tabswarm_platform::{random_bytes, yield_if_due};
use tabswarm_protocol::{Manner, OutputKind, PieceError, Role, ShaderTask, SwarmError};

use self::{
    plan::Plan,
    resources::{Fetched, Resources, input},
    staying::Unread,
};
use super::{
    executor::{Executor, PieceRequest},
    rewritten, trial,
};
use crate::{memory::Buffer, ops::dispatch, pipeline::Pipeline, stream::CommandStream};

type Plans = RefCell<BTreeMap<Manner, Result<Rc<Plan>, SwarmError>>>;

pub(super) struct ShaderExecutor<'a> {
    request: &'a PieceRequest<'a>,
    shader: &'a ShaderTask,
    plan: Rc<Plan>,
    pipeline: Pipeline,
    /// The kernel leaves a mark made from it, which no earlier piece's bytes can pass for.
    nonce: u32,
}

impl<'a> Executor<'a> for ShaderExecutor<'a> {
    type Task = ShaderTask;
    type Buffers = Resources;

    async fn prepare(
        stream: &CommandStream,
        request: &'a PieceRequest<'a>,
        shader: &'a ShaderTask,
    ) -> Result<Self, PieceError> {
        let (gpu, PieceRequest { task, manner, .. }) = (&stream.gpu, request);
        let portable = if manner.is_portable { Some(trial::subnormals(stream).await?) } else { None };
        let make = || Plan::new(gpu, task, shader, portable, manner.is_inspected).map(Rc::new);
        let plan = gpu.states.of_task(task, Plans::default).borrow_mut().entry(*manner).or_insert_with(make).clone();
        let plan = plan.map_err(PieceError::Refused)?;
        let pipeline = rewritten::compile(gpu, &plan.source, Some(&shader.wgsl)).await?;
        Ok(Self { request, shader, plan, pipeline, nonce: u32::from_le_bytes(random_bytes()) })
    }

    async fn upload(&self, stream: &CommandStream) -> Result<Resources, PieceError> {
        Resources::upload(stream, &self.plan, &self.piece(), self.request).await
    }

    async fn dispatch(&self, stream: &CommandStream, resources: &Resources) -> Result<(), PieceError> {
        let (piece, groups) = (self.piece(), resources.bind(stream, &self.pipeline));
        dispatch::in_submits(stream, &self.plan.sizer, self.request.units.clone(), |queue, encoder, wanted| {
            let dispatch = piece.dispatch(wanted);
            resources.clear_workgroup_shadow(encoder);
            queue.write_buffer(&resources.parameters.raw, 0, &dispatch.parameters);
            self.pipeline.dispatch(encoder, &groups, dispatch.size);
            dispatch.end
        })
        .await
    }

    /// The result is the deltas of the outputs that do not stay.
    async fn read_back(&self, stream: &CommandStream, resources: &Resources) -> Result<Bytes, PieceError> {
        let piece = self.piece();
        let may_stay = self.request.is_private && self.request.is_whole_job() && !self.shader.staying.is_empty();
        let unread = match may_stay {
            true => {
                Unread::choose(stream, &self.shader.staying, &Vec::from_iter(self.verbatim_outputs(resources))).await?
            }
            false => Unread::default(),
        };
        let whole = |position| self.request.is_private.then(|| piece.whole_window(position)).flatten();
        let Fetched { mut left, others: counts, mapped, uncopied } = resources
            .read_back(stream, &unread.positions, &unread.counts, |position| whole(position).is_some())
            .await?;
        if !piece.check_status(&left.status)? {
            return Err(stream.left_undone("a dispatch"));
        }
        piece.check_shadow(&left.shadow)?;
        if self.request.manner.is_portable {
            piece.settle_textures(&mut left.after);
        }
        let mut result = if may_stay { ResultWriter::after(&unread.stayed(&counts)) } else { ResultWriter::default() };
        for (position, slot) in self.plan.rewritten.slots().iter().enumerate() {
            if unread.positions.contains(&position) {
                result.push_nothing();
                continue;
            }
            yield_if_due().await;
            if let Some((word_bytes, window)) = whole(position) {
                let len_bytes = window.end - window.start;
                let bytes = result.begin_whole(word_bytes as usize, window.start / word_bytes, len_bytes as usize);
                mapped.append(uncopied[&position], len_bytes, bytes).await?;
                continue;
            }
            let joined;
            let before = match slot.first_contents() {
                Some(Contents::Fill(bits)) => Pristine::Fill(bits),
                Some(contents) => {
                    joined = match input(self.request, contents) {
                        Some(initial) => initial.joined_in_steps(&yield_if_due).await,
                        None => Bytes::new(),
                    };
                    Pristine::Bytes(&joined)
                }
                None => Pristine::Fill(0),
            };
            yield_if_due().await;
            piece.write_output(&mut result, position, before, &left)?;
        }
        mapped.release();
        piece.write_reads(&mut result, &left.shadow);
        Ok(result.finish().into())
    }

    fn whole_outputs(&self, resources: &Resources) -> Vec<Option<Rc<Buffer>>> {
        self.verbatim_outputs(resources).map(|(_, buffer)| buffer).collect()
    }
}

impl ShaderExecutor<'_> {
    /// For each output, the position of its slot, and its buffer if that holds just the output.
    fn verbatim_outputs(&self, resources: &Resources) -> impl Iterator<Item = (usize, Option<Rc<Buffer>>)> {
        let slots = self.shader.bindings.iter().zip(self.plan.rewritten.slots()).enumerate();
        slots.filter_map(|(position, (binding, slot))| {
            let Role::Output(output) = &binding.role else { return None };
            let is_verbatim = matches!(output.kind, OutputKind::Plain { .. }) && slot.offset_bytes == 0;
            let is_just_that = |buffer: &Rc<Buffer>| is_verbatim && buffer.len_bytes == output.len_bytes;
            Some((position, resources.buffer(position).filter(is_just_that)))
        })
    }

    fn piece(&self) -> PiecePlan<'_> {
        PiecePlan::new(&self.plan.rewritten, self.shader, self.request.units.clone(), self.nonce)
    }
}
