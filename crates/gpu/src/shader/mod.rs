//! Runs a piece of a user's kernel: a range of its workgroups, from pristine outputs.

mod resources;
mod textures;

use std::{cell::RefCell, collections::BTreeMap, ops::Range, rc::Rc, sync::Arc};

use bytes::Bytes;
use tabswarm_data::{
    ArrayData,
    delta::{Pristine, ResultWriter},
};
use tabswarm_kernel::{Contents, MAX_DISPATCH_WORKGROUPS, Piece, Program, Resource, Target};
use tabswarm_platform::breathe;
use tabswarm_protocol::{ErrorCode, PieceError, ShaderTask, SwarmError, Task};

use self::{
    resources::{Inputs, Resources},
    textures::Texture,
};
use crate::{
    gpu::{Gpu, device_failed, scoped},
    pace::{Pace, TARGET},
    pipeline::{Pipeline, PipelineSource},
    run::Run,
};

const IS_NATIVE: bool = cfg!(not(target_arch = "wasm32"));

/// The probe times fused multiply-adds with no loads or branches, and a kernel's instructions take many times as long.
const FLOPS_PER_INSTRUCTION: f64 = 32.0;

/// What lasts from one piece of a task to the next.
struct Plan {
    program: Program,
    source: Rc<PipelineSource>,
    pace: Rc<Pace>,
    /// The sampled textures that have been uploaded, by slot.
    textures: RefCell<BTreeMap<usize, Rc<Texture>>>,
}

pub(crate) async fn run(
    run: &Run,
    task: &Arc<Task>,
    shader: &ShaderTask,
    units: Range<u64>,
    arrays: &[ArrayData],
    parts: &[ArrayData],
) -> Result<Bytes, PieceError> {
    let plan = run.gpu.task_state(task, || Plan::new(&run.gpu, task, shader));
    let plan = plan.as_ref().as_ref().map_err(|error| PieceError::Refused(error.clone()))?;
    let pipeline = compile(&run.gpu, plan, shader).await?;

    let piece = Piece::new(&plan.program, shader, units.clone());
    let inputs = Inputs { arrays, parts };
    let parameters = run.buffer(piece.dispatch(units.start..units.start + 1).parameters.len() as u64).await?;
    let resources = Resources::new(run, plan, &piece, inputs).await?;
    let groups = [run.create(|device| pipeline.bind(device, &resources.bindings(&parameters)))];
    run.dispatch(&plan.pace, units, |queue, encoder, wanted| {
        let end = wanted.end.min(wanted.start + MAX_DISPATCH_WORKGROUPS);
        let dispatch = piece.dispatch(wanted.start..end);
        queue.write_buffer(&parameters.raw, 0, &dispatch.parameters);
        pipeline.dispatch(encoder, &groups, dispatch.size);
        end
    })
    .await?;

    let (status, after) = resources.read_back(run).await?;
    if !piece.check_status(&status)? {
        return Err(device_failed("the kernel did not run to its end"));
    }
    let mut result = ResultWriter::default();
    for (position, slot) in plan.program.slots().iter().enumerate() {
        let joined;
        let before = match slot.resource {
            Resource::Written(Contents::Fill(bits)) => Pristine::Fill(bits),
            Resource::Written(contents) => {
                joined = match inputs.get(contents) {
                    Some(initial) => initial.joined_in_steps(&breathe).await,
                    None => Bytes::new(),
                };
                Pristine::Bytes(&joined)
            }
            _ => Pristine::Fill(0),
        };
        breathe().await;
        piece.write_output(&mut result, position, before, &after)?;
    }
    Ok(result.finish().into())
}

impl Plan {
    fn new(gpu: &Gpu, task: &Task, shader: &ShaderTask) -> Result<Self, SwarmError> {
        let program = Program::new(task, shader)?;
        let wgsl = program.wgsl(Target { is_native: IS_NATIVE, is_software: gpu.adapter.is_software })?;
        let groups = vec![resources::layout(&program)];
        let source = PipelineSource { wgsl, entry: "main".into(), constants: Vec::new(), groups };

        // The first submit is one that would be short even if every loop ran to its bound.
        let invocations: f64 = shader.grid.workgroup_size.into_iter().map(f64::from).product();
        let workgroup_flops = invocations.max(32.0) * (program.most_instructions() + 32) as f64 * FLOPS_PER_INSTRUCTION;
        let first_units = (gpu.gflops.get() * 1e9 * TARGET.as_secs_f64() / workgroup_flops) as u64;
        Ok(Self {
            program,
            source: Rc::new(source),
            pace: Rc::new(Pace::new(first_units)),
            textures: RefCell::default(),
        })
    }
}

/// A browser refuses some shaders that naga takes. Its message about the author's own text has the right lines.
async fn compile(gpu: &Gpu, plan: &Plan, shader: &ShaderTask) -> Result<Pipeline, PieceError> {
    let compiled = gpu.pipeline(&plan.source).await;
    if compiled.is_err() && !IS_NATIVE {
        let source = wgpu::ShaderSource::Wgsl(shader.wgsl.as_str().into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
        if let Some(error) = scoped(&gpu.device, || gpu.device.create_shader_module(descriptor)).1.await {
            let message = format!("the shader does not compile in this browser: {}", error.trim());
            return Err(PieceError::Refused(SwarmError::new(ErrorCode::InvalidShader, message)));
        }
    }
    compiled
}
