//! What lasts from one piece of a task to the next: its rewritten kernel, and what has been learnt of its speed.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use tabswarm_kernel::{Rewritten, Subnormals, Target};
use tabswarm_protocol::{ErrorCode, ShaderTask, SwarmError, Task};

use crate::{
    gpu::Gpu,
    pipeline::PipelineSource,
    sizer::SubmitSizer,
    work::{
        rewritten::{IS_NATIVE, UNIFORM, WRITTEN, binding_type, first_units},
        textures::Texture,
    },
};

/// For one manner of running the task.
pub(super) struct Plan {
    pub rewritten: Rewritten,
    pub source: Rc<PipelineSource>,
    pub sizer: Rc<SubmitSizer>,
    /// The sampled textures that have been uploaded, by slot.
    pub textures: RefCell<BTreeMap<usize, Rc<Texture>>>,
}

impl Plan {
    pub fn new(
        gpu: &Gpu,
        task: &Task,
        shader: &ShaderTask,
        portable: Option<Subnormals>,
        is_inspected: bool,
    ) -> Result<Self, SwarmError> {
        let mut rewritten = Rewritten::new(task, shader, is_inspected)?;
        rewritten.fit_uniforms(gpu.limits.max_uniform_buffers_per_shader_stage);
        if let Some(lacking) = rewritten.needs(shader).lacking(&gpu.info()).first() {
            return Err(SwarmError::new(ErrorCode::NoCapablePeer, format!("running the shader so needs {lacking}")));
        }
        let wgsl = rewritten.wgsl(Target { is_native: IS_NATIVE, is_software: gpu.adapter.is_software, portable })?;
        let source = PipelineSource::of_entries(wgsl, "main", (0..).zip(layout(&rewritten)).collect());
        let is_slowed = portable.is_some() || rewritten.has_shadow();
        let first_units = first_units(gpu, &shader.grid, rewritten.most_instructions(), is_slowed);
        Ok(Self {
            rewritten,
            source: Rc::new(source),
            sizer: Rc::new(SubmitSizer::new(first_units)),
            textures: RefCell::default(),
        })
    }
}

fn layout(rewritten: &Rewritten) -> impl Iterator<Item = wgpu::BindingType> {
    let types = rewritten.slots().iter().map(binding_type).chain([UNIFORM]);
    let types = types.chain(rewritten.status_host().is_none().then_some(WRITTEN));
    types.chain((rewritten.has_shadow() && rewritten.hosted_shadow().is_none()).then_some(WRITTEN))
}
