//! What lasts from one piece of a program to the next: its kernels, and what has been learnt of their speed.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use futures::future::try_join_all;
use tabswarm_kernel::{BatchBinding, Dimension, Resource, Stage, Stages, Subnormals, Target};
use tabswarm_protocol::{ErrorCode, Manner, PieceError, ProgramTask, StepAction, SwarmError, Task};

use super::{
    pace::{Pace, Timings},
    steering::{self, Steering},
};
use crate::{
    gpu::Gpu,
    pipeline::{Pipeline, PipelineSource},
    work::{
        matmul::BatchedProduct,
        rewritten::{self, IS_NATIVE, READ, WRITTEN},
        textures::Texture,
    },
};

/// For one manner of running the task.
pub(super) struct Plan {
    pub stages: Stages,
    /// By step. A loop and its test have none.
    pub kernels: Vec<Option<StepKernel>>,
    pub is_inspected: bool,
    pub timings: Timings,
    /// The shared textures that have been uploaded, by their variables and how they are viewed.
    pub textures: RefCell<BTreeMap<(usize, Dimension), Rc<Texture>>>,
    pipelines: RefCell<Option<Pipelines>>,
}

pub(super) struct StepKernel {
    source: Rc<PipelineSource>,
    /// For each instance.
    pub workgroups: u64,
    pub pace: Rc<Pace>,
}

#[derive(Clone)]
pub(super) struct Pipelines {
    /// As [`Plan::kernels`].
    pub of_steps: Rc<[Option<Pipeline>]>,
    pub steering: Option<Steering>,
}

impl Plan {
    pub fn new(
        gpu: &Gpu,
        task: &Task,
        program: &ProgramTask,
        manner: Manner,
        portable: Option<Subnormals>,
    ) -> Result<Self, SwarmError> {
        let arrays: Vec<_> = task.arrays.iter().map(|array| array.len_bytes).collect();
        let mut stages = Stages::new(program, &arrays, manner)?;
        stages.fit_uniforms(gpu.limits.max_uniform_buffers_per_shader_stage);
        if let Some(lacking) = stages.needs().lacking(&gpu.info()).first() {
            return Err(SwarmError::new(ErrorCode::NoCapablePeer, format!("running the program so needs {lacking}")));
        }
        let target = Target { is_native: IS_NATIVE, is_software: gpu.adapter.is_software, portable };
        let kernel = |(index, step): (usize, &tabswarm_protocol::Step)| {
            let (wgsl, entries, workgroups, first_units) = match (stages.of_step(index), &step.action) {
                (Some(stage), _) => {
                    let (grid, is_slowed) = (stage.grid(), manner != Manner::default());
                    let first_units = rewritten::first_units(gpu, &grid, stage.most_instructions(), is_slowed);
                    (stage.wgsl(target)?, layout(stage, manner), grid.workgroup_count(), first_units)
                }
                (None, StepAction::Product(product)) => {
                    let product = BatchedProduct::new(program, product, &gpu.info());
                    let entries = (0..).zip([READ, READ, WRITTEN]).chain(batch_entries()).collect();
                    (product.wgsl(), entries, product.workgroups(), product.first_units(gpu))
                }
                (None, _) => return Ok(None),
            };
            let source = Rc::new(PipelineSource::of_entries(wgsl, "main", entries));
            Ok(Some(StepKernel { source, workgroups, pace: Rc::new(Pace::new(first_units)) }))
        };
        let kernels = program.steps.iter().enumerate().map(kernel).collect::<Result<_, SwarmError>>()?;
        let (timings, textures, pipelines) = Default::default();
        Ok(Self { stages, kernels, is_inspected: manner.is_inspected, timings, textures, pipelines })
    }

    pub async fn compile(&self, gpu: &Gpu, program: &ProgramTask) -> Result<Pipelines, PieceError> {
        if let Some(pipelines) = self.pipelines.borrow().clone() {
            return Ok(pipelines);
        }
        let compile = async |(kernel, step): (&Option<StepKernel>, &tabswarm_protocol::Step)| {
            let Some(kernel) = kernel else { return Ok(None) };
            let authors = match step.action {
                StepAction::Dispatch { kernel, .. } => Some(&*program.shaders[program.kernels[kernel].shader]),
                _ => None,
            };
            let in_step = |error: SwarmError| SwarmError { message: format!("{}: {error}", step.label), ..error };
            rewritten::compile(gpu, &kernel.source, authors).await.map(Some).map_err(|error| error.map(in_step))
        };
        let is_steered = self.is_inspected
            || self.stages.iter().any(|stage| stage.indirect().is_some())
            || program.steps.iter().any(|step| matches!(step.action, StepAction::Until(_)));
        let steering = async { if is_steered { steering::compile(gpu).await.map(Some) } else { Ok(None) } };
        let (of_steps, steering) =
            futures::try_join!(try_join_all(self.kernels.iter().zip(&program.steps).map(compile)), steering)?;
        Ok(self.pipelines.borrow_mut().insert(Pipelines { of_steps: of_steps.into(), steering }).clone())
    }
}

/// The turn is one of many in its buffer.
pub(super) const TURN: wgpu::BindingType = wgpu::BindingType::Buffer {
    ty: wgpu::BufferBindingType::Uniform,
    has_dynamic_offset: true,
    min_binding_size: None,
};

fn batch_entries() -> impl Iterator<Item = (u32, wgpu::BindingType)> {
    let entries =
        [(BatchBinding::Turn, TURN), (BatchBinding::Seats, rewritten::UNIFORM), (BatchBinding::Status, WRITTEN)];
    entries.into_iter().map(|(binding, ty)| (binding as u32, ty))
}

fn layout(stage: &Stage, manner: Manner) -> Vec<(u32, wgpu::BindingType)> {
    let slots = (0..).zip(stage.slots()).filter(|(_, slot)| !matches!(slot.resource, Resource::Counter(_)));
    let slots = slots.map(|(binding, slot)| (binding, rewritten::binding_type(slot)));
    slots.chain(batch_entries()).chain(manner.is_inspected.then_some((BatchBinding::Shadow as u32, WRITTEN))).collect()
}
