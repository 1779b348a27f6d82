//! Checks one step against the program's variables, and makes its [`Stage`].

use std::sync::Arc;

use tabswarm_protocol::{
    Binding, ErrorCode, Limits, Manner, OutputKind, OutputSpec, ProgramTask, Purpose, Role, Scalar, ShaderTask, Source,
    StepAction, StepOperand, StepSize, SwarmError, Variable,
};

use super::{
    Placing, Stage, Turn,
    built_in::{self, BuiltIn, malformed, variable},
    stage::naming,
};
use crate::{
    Contents, Extent, Resource, Slot, Type,
    analysis::{Class, Global},
    binding_error,
    kernel::Kernel,
    layout::{Layout, misfit, plain_word_bytes},
    prepare::grid,
};

pub(super) struct Maker<'a> {
    pub task: &'a ProgramTask,
    pub manner: Manner,
    /// How many loops the step is in.
    pub depth: usize,
}

impl Maker<'_> {
    pub fn stage(&self, kernels: &[Arc<Kernel>], action: &StepAction) -> Result<Option<Stage>, SwarmError> {
        let task = self.task;
        match *action {
            StepAction::Dispatch { kernel, size, ref operands } => {
                let (kernel, spec) = kernels.get(kernel).zip(task.kernels.get(kernel)).ok_or_else(malformed)?;
                self.dispatch(kernel.clone(), size, operands, spec.folded.clone()).map(Some)
            }
            StepAction::Product(ref product) if self.manner.is_portable => {
                self.built_in(built_in::product(task, product)?)
            }
            StepAction::Product(ref product) => built_in::check_product(task, product).map(|()| None),
            StepAction::Clear(into) => self.built_in(built_in::clear(task, into)?),
            StepAction::Copy { from, into } if from == into => {
                Err(binding_error(&variable(task, from)?.name, "is copied into itself; name another binding in `into`"))
            }
            StepAction::Copy { from, into } => self.built_in(built_in::copy(task, from, into)?),
            StepAction::Until(flag) => self.check_words(flag, 1, "a u32 that says when to stop").map(|()| None),
            StepAction::Repeat { .. } => Ok(None),
        }
    }

    fn built_in(&self, (kernel, size, names): BuiltIn) -> Result<Option<Stage>, SwarmError> {
        let operand = |global: &Global| names.iter().find(|(name, _)| *name == global.name).map(|&(_, number)| number);
        let operands: Vec<_> = kernel.globals.iter().filter_map(operand).map(StepOperand::Variable).collect();
        self.dispatch(kernel, size, &operands, Vec::new()).map(Some)
    }

    fn dispatch(
        &self,
        kernel: Arc<Kernel>,
        size: StepSize,
        operands: &[StepOperand],
        folded: Vec<u32>,
    ) -> Result<Stage, SwarmError> {
        if operands.len() != kernel.globals.len() || operands.len() >= 1 << Turn::SLOT_BITS {
            return Err(malformed());
        }
        let (extent, indirect) = match size {
            StepSize::Items(sides) => (Extent::Items(sides), None),
            StepSize::Workgroups(sides) => (Extent::Workgroups(sides), None),
            StepSize::Indirect(sizes) => {
                self.check_words(sizes, 3, "three u32, the workgroups along x, y and z")?;
                (Extent::Workgroups([1; 3]), Some(sizes))
            }
        };
        let grid = grid(extent, kernel.entry().workgroup_size)?;
        if grid.workgroup_count() > Turn::MAX_WORKGROUPS {
            let message = "a step has 2^30 workgroups at most; make them several instances, or use `run`";
            return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
        }
        let mut pairs = Vec::new();
        for (global, &operand) in kernel.globals.iter().zip(operands) {
            if let StepOperand::Variable(number) = operand {
                pairs.push((global, variable(self.task, number)?));
            }
        }
        check_aliases(&pairs)?;
        let named = |error| naming(pairs.iter().map(|&(global, variable)| (&*global.name, variable)), error);

        // A counter stands in as one more array.
        let lens: Vec<_> = self.task.variables.iter().map(|variable| variable.len_bytes).chain([4]).collect();
        let bindings = kernel
            .globals
            .iter()
            .zip(operands)
            .map(|(global, &operand)| Ok(Binding { name: global.name.clone(), role: self.role(global, operand)? }));
        let shader = ShaderTask {
            wgsl: String::new(),
            entry: String::new(),
            constants: Vec::new(),
            grid,
            counts_items: matches!(extent, Extent::Items(_)),
            bindings: bindings.collect::<Result<_, _>>().map_err(named)?,
            watched: Vec::new(),
            folded,
            is_one_piece: true,
            staying: Vec::new(),
        };
        let mut layout = Layout::bind(&kernel, &shader, &lens, self.manner.is_inspected).map_err(named)?;
        for (slot, &operand) in layout.slots.iter_mut().zip(operands) {
            self.seat(&kernel, slot, operand)?;
        }
        layout.batch = Some(self.task.batch);
        layout.placing = Some(Placing::new(self.task, indirect.is_none().then(|| grid.workgroups()[2])));
        layout.fit_uniforms(Limits::WEBGPU_DEFAULT.uniform_buffers);
        Ok(Stage { kernel, layout, shader, indirect })
    }

    fn role(&self, global: &Global, operand: StepOperand) -> Result<Role, SwarmError> {
        let number = match operand {
            StepOperand::Variable(number) => number,
            StepOperand::Counter(depth) if depth >= self.depth => return Err(malformed()),
            StepOperand::Counter(_) if global.is_written || !global.ty().is_some_and(is_one_u32) => {
                return Err(binding_error(&global.name, "is a loop's counter; declare it as a `var<uniform>` of u32"));
            }
            StepOperand::Counter(_) => {
                return Ok(Role::Input(Source::Whole { array: self.task.variables.len() as u32 }));
            }
        };
        let (Variable { len_bytes, purpose, texture, .. }, array) = (variable(self.task, number)?, number as u32);
        let output = |kind| match self.task.variables[number].is_written() {
            true => Ok(Role::Output(OutputSpec {
                len_bytes: *len_bytes,
                share: None,
                initial: Some(Source::Whole { array }),
                kind,
            })),
            false => Err(binding_error(&global.name, "is written, so it needs `scratch(...)` or `output(...)`")),
        };
        match (&global.class, purpose, texture.clone()) {
            (_, &Purpose::Sampler(spec), _) => Ok(Role::Sampler(spec)),
            (Class::Storage(ty), ..) if global.is_written => {
                output(OutputKind::Plain { word_bytes: plain_word_bytes(ty) })
            }
            (Class::Storage(_) | Class::Uniform(_), ..) => Ok(Role::Input(Source::Whole { array })),
            (Class::StorageTexture(..), _, Some(spec)) => output(OutputKind::Texture(spec)),
            (Class::Texture(_), _, Some(spec)) => Ok(Role::Texture { array, spec }),
            _ => Err(misfit(global)),
        }
    }

    /// Makes the slot that of each instance's own copy, where there is one.
    fn seat(&self, kernel: &Kernel, slot: &mut Slot, operand: StepOperand) -> Result<(), SwarmError> {
        let number = match operand {
            StepOperand::Variable(number) if self.task.variables[number].is_own() => number,
            StepOperand::Variable(_) => return Ok(()),
            StepOperand::Counter(depth) => {
                slot.resource = Resource::Counter(depth);
                return Ok(());
            }
        };
        // An instance's own texture is kept in a buffer. A step that needs more than its texels gets a copy of that.
        let handle = kernel.globals[slot.global].handle;
        let is_sampled = kernel.info.get_entry_point(0).sampling_set.iter().any(|pair| pair.image == handle);
        let is_plain = !is_sampled && slot.texture.is_none_or(|shape| !shape.format.name.ends_with("srgb"));
        let is_batched = self.task.batch > 1;
        match slot.resource {
            _ if slot.texture.is_some_and(|shape| shape.mip_levels > 1) => return Err(malformed()),
            Resource::Texture { .. } if !is_plain && is_batched => return Err(malformed()),
            Resource::Texture { .. } if is_plain => slot.resource = Resource::ReadOnly(Contents::Array(number)),
            Resource::Uniform(contents) if is_batched => slot.resource = Resource::ReadOnly(contents),
            _ => {}
        }
        slot.stride_bytes = is_batched.then(|| self.task.variables[number].stride_bytes());
        Ok(())
    }

    fn check_words(&self, number: usize, words: u64, meaning: &str) -> Result<(), SwarmError> {
        match variable(self.task, number)? {
            variable if variable.len_bytes >= 4 * words && variable.texture.is_none() => Ok(()),
            variable => Err(binding_error(&variable.name, format!("must be a buffer that starts with {meaning}"))),
        }
    }
}

/// WebGPU refuses a dispatch that reaches a buffer by two ways and may write it.
fn check_aliases(pairs: &[(&Global, &Variable)]) -> Result<(), SwarmError> {
    let writes = |global: &Global| global.is_written || matches!(global.class, Class::StorageTexture(..));
    for &(written, variable) in pairs.iter().filter(|(global, _)| writes(global)) {
        let is_other =
            |(other, its): &&(&Global, &Variable)| std::ptr::eq(*its, variable) && other.name != written.name;
        if let Some((other, _)) = pairs.iter().find(is_other) {
            let problem = format!(
                "is bound to both `{}` and `{}`, and the first is written; give one of them a second binding",
                written.name, other.name
            );
            return Err(binding_error(&variable.name, problem));
        }
    }
    Ok(())
}

fn is_one_u32(ty: &Type) -> bool {
    let is_u32 = |ty: &Type| *ty == Type::Scalar { scalar: Scalar::U32, is_atomic: false };
    matches!(ty, Type::Struct { members, size_bytes: 4, .. } if members.iter().all(|member| is_u32(&member.ty)))
        || is_u32(ty)
}
