//! A program's steps, checked against its variables and rewritten for batches.
//!
//! The coordinator runs this for its messages, and every worker runs it again for its own safety.

use std::sync::Arc;

use tabswarm_protocol::{
    ErrorCode, First, Grid, Limits, Manner, Needs, Numerics, PieceError, ProgramTask, ShaderTask, StepAction,
    SwarmError, Variable,
};

use super::{Turn, built_in::malformed, maker::Maker};
use crate::{
    Contents, Resource, Slot, Target, Type, analysis,
    kernel::Kernel,
    layout::{
        Layout,
        shadow::{WORKGROUP_SHADOW_WORDS, workgroup_variables},
    },
    rewrite::rewrite,
    status::{self, Status},
};

/// By step. A loop and its test have none, and nor has a product that the tuned kernel is to run.
pub struct Stages(Vec<Option<Stage>>);

/// A shader that runs one step for any workgroups of a batch.
///
/// Its entry point is `main`, and everything is in bind group 0: each of its [slots](Self::slots) but a counter at its
/// position, and the [`BatchBinding`](super::BatchBinding)s.
pub struct Stage {
    pub(super) kernel: Arc<Kernel>,
    pub(super) layout: Layout,
    /// The step as a job of its own, whose arrays are the program's variables.
    pub(super) shader: ShaderTask,
    pub(super) indirect: Option<usize>,
}

impl Stages {
    pub const STATUS_BYTES: u64 = status::STATUS_BYTES;

    /// `task` is valid, and may come from anyone. `arrays` are the sizes of its whole arrays.
    pub fn new(task: &ProgramTask, arrays: &[u64], manner: Manner) -> Result<Self, SwarmError> {
        let kernels = task.kernels.iter().map(|spec| {
            Kernel::load(task.shaders.get(spec.shader).ok_or_else(malformed)?, Some(&spec.entry), &spec.constants)
        });
        Self::of_kernels(task, &kernels.collect::<Result<Vec<_>, _>>()?, arrays, manner)
    }

    pub(super) fn of_kernels(
        task: &ProgramTask,
        kernels: &[Arc<Kernel>],
        arrays: &[u64],
        manner: Manner,
    ) -> Result<Self, SwarmError> {
        let is_supplied = |variable: &Variable| match variable.first {
            First::Whole(array) => arrays.get(array) == Some(&variable.len_bytes),
            First::Fill(_) | First::Each => true,
        };
        if !task.variables.iter().all(is_supplied) {
            return Err(malformed());
        }
        let (mut stages, mut loop_ends) = (Vec::new(), Vec::new());
        for (index, step) in task.steps.iter().enumerate() {
            loop_ends.retain(|&end| index < end);
            let maker = Maker { task, manner, depth: loop_ends.len() };
            stages.push(maker.stage(kernels, &step.action).map_err(|error| in_step(&step.label, error))?);
            if let StepAction::Repeat { len, .. } = step.action {
                loop_ends.push(index + 1 + len);
            }
        }
        Ok(Self(stages))
    }

    /// As [`Rewritten::fit_uniforms`](crate::Rewritten::fit_uniforms).
    pub fn fit_uniforms(&mut self, most: u32) {
        self.0.iter_mut().flatten().for_each(|stage| stage.layout.fit_uniforms(most));
    }

    pub fn of_step(&self, index: usize) -> Option<&Stage> {
        self.0[index].as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stage> {
        self.0.iter().flatten()
    }

    pub fn needs(&self) -> Needs {
        // The kernels that steer a batch need no more than this.
        let limits = Limits { storage_buffers: 4, workgroup_invocations: 256, ..Limits::default() };
        self.iter().map(Stage::needs).fold(Needs { limits, ..Needs::default() }, Needs::with)
    }

    /// Reads the status that a batch has left, and says whether it has the `mark` of every dispatch.
    pub fn check_status(&self, task: &ProgramTask, status: &[u8], mark: u32) -> Result<bool, PieceError> {
        let status = Status::read(status);
        if status.done != mark && !status.was_cut_short {
            return Ok(false);
        }
        let step = |label: u32| {
            let index = (label >> Turn::SLOT_BITS).checked_sub(1)? as usize;
            Some((&task.steps.get(index)?.label, self.0.get(index)?.as_ref()?))
        };
        // Each kernel notes its step there for as long as nothing has gone wrong. A refused size is noted after it.
        let ([latest, oversized], [past, past_index]) = (status.stray, status.past);
        if let Some((label, stage)) = step(latest) {
            status.check_loops(&stage.kernel).map_err(|error| error.map(|error| in_step(label, error)))?;
        }
        if let Some((label, stage)) = step(past)
            && let Some(slot) =
                (past as usize % (1 << Turn::SLOT_BITS)).checked_sub(1).and_then(|it| stage.slots().get(it))
        {
            let error = status::write_past(slot, stage.elements(slot), past_index);
            return Err(PieceError::Kernel(in_step(label, naming_bindings(task, stage.slots(), error))));
        }
        let (label, code, problem) = match (step(oversized), step(latest).filter(|_| status.race != 0)) {
            (Some((label, _)), _) => {
                let problem = "its `indirect` size has a side over 65,535, which WebGPU would skip, or over 2^30 \
                    workgroups; spread them over two sides";
                (label, ErrorCode::OutOfRange, problem)
            }
            (None, Some((label, _))) => {
                (label, ErrorCode::NotReproducible, "several invocations touch one word, and their order may matter")
            }
            (None, None) => return Ok(true),
        };
        Err(PieceError::Kernel(in_step(label, SwarmError::new(code, problem))))
    }

    /// What the steps leave open between devices, and how far the loosest lets a float stray.
    pub(super) fn numerics(&self) -> (Numerics, f64) {
        let each = self.iter().map(|stage| analysis::numerics(&stage.kernel, &stage.layout, &stage.shader));
        let (numerics, rounding) = each.fold((Numerics::default(), 0f64), |(all, most), (own, rounding)| {
            let (has_floats, variance) = (all.has_floats || own.has_floats, all.variance.or(own.variance));
            (Numerics { has_floats, is_tolerant: false, variance }, most.max(rounding))
        });
        (Numerics { is_tolerant: numerics.has_floats && numerics.variance.is_some(), ..numerics }, rounding)
    }
}

impl Stage {
    pub fn wgsl(&self, target: Target) -> Result<String, SwarmError> {
        let folded = if target.portable.is_some() { &self.shader.folded[..] } else { &[] };
        rewrite(&self.kernel, &self.layout, target, folded)
    }

    /// One for each variable of the kernel. An array's number in one is that of a variable of the program.
    pub fn slots(&self) -> &[Slot] {
        &self.layout.slots
    }

    pub fn variable_of(slot: &Slot) -> Option<usize> {
        match slot.resource {
            Resource::Uniform(Contents::Array(variable))
            | Resource::ReadOnly(Contents::Array(variable))
            | Resource::Written(Contents::Array(variable))
            | Resource::Texture { array: variable } => Some(variable),
            _ => None,
        }
    }

    /// How much of its buffer a slot binds, in a batch of `seats`.
    pub fn binding_bytes(&self, slot: &Slot, seats: u64) -> u64 {
        slot.stride_bytes.map_or_else(|| slot.buffer_bytes(&self.kernel, slot.len_bytes), |stride| stride * seats)
    }

    /// Of one instance. An indirect dispatch has one workgroup here.
    pub fn grid(&self) -> Grid {
        self.shader.grid
    }

    /// The variable that holds its size.
    pub fn indirect(&self) -> Option<usize> {
        self.indirect
    }

    /// Roughly the most GPU instructions that one invocation can run.
    pub fn most_instructions(&self) -> u64 {
        self.kernel.loops.entry().most_cost()
    }

    /// What the kernel is to be told of `turn`, in a batch of `seats`.
    pub fn turn(&self, turn: Turn, seats: u64) -> Turn {
        let has_counter = self.slots().iter().any(|slot| matches!(slot.resource, Resource::Counter(_)));
        let mut turn = if has_counter { turn } else { turn.without_counters() };
        turn.shadow_words = self.shadow_words(seats) as u32;
        if self.indirect.is_none() {
            (turn.groups, turn.items) = (self.grid().workgroups(), self.grid().items);
        }
        turn
    }

    /// What follows [`Turn::words`].
    pub fn spans(&self, seats: u64) -> Vec<[u32; 4]> {
        let mut shadow_start = 0;
        let spans = self.slots().iter().map(|slot| {
            let words = slot.shadow_words(slot.len_bytes);
            shadow_start += words * seats;
            [0, words, self.elements(slot), shadow_start - words * seats].map(|word| word as u32)
        });
        spans.chain(self.slots().is_empty().then_some([0; 4])).collect()
    }

    /// In an inspection, the words of the shadow that describe what the step writes. They must be zeros when it starts.
    pub fn shadow_words(&self, seats: u64) -> u64 {
        self.slots().iter().map(|slot| slot.shadow_words(slot.len_bytes) * seats).sum()
    }

    /// In an inspection of a kernel with workgroup memory: the most workgroups in a dispatch, and the words of each.
    /// Those follow the others, and must be zeros when each dispatch starts.
    pub fn shadowed_workgroups(&self) -> Option<(u64, u64)> {
        let words = self.layout.is_inspected.then(|| workgroup_variables(&self.kernel).1)?;
        Some((WORKGROUP_SHADOW_WORDS.checked_div(words)?.max(1), words))
    }

    pub(super) fn needs(&self) -> Needs {
        let mut needs = self.layout.needs(&self.kernel, &self.shader);
        let widest = self.slots().iter().filter_map(|slot| slot.stride_bytes).max().unwrap_or(0);
        let batch_bytes = widest * u64::from(self.layout.batch.unwrap_or(1));
        needs.limits.storage_binding_bytes = needs.limits.storage_binding_bytes.max(batch_bytes);
        needs.limits.uniform_binding_bytes =
            needs.limits.uniform_binding_bytes.max(16 * u64::from(ProgramTask::MAX_BATCH));
        needs
    }

    /// Of the slot's runtime-sized array.
    fn elements(&self, slot: &Slot) -> u64 {
        let tail = self.kernel.globals[slot.global].ty().and_then(Type::tail);
        tail.map_or(0, |tail| (slot.len_bytes - tail.offset_bytes) / tail.stride_bytes)
    }
}

/// `error`, as one about the step with this label.
pub(super) fn in_step(label: &str, error: SwarmError) -> SwarmError {
    SwarmError { message: format!("{label}: {}", error.message), ..error }
}

/// Adds the binding's name to an error about a WGSL variable that has another.
fn naming_bindings(task: &ProgramTask, slots: &[Slot], error: SwarmError) -> SwarmError {
    let pairs = slots.iter().filter_map(|slot| Some((&*slot.name, &task.variables[Stage::variable_of(slot)?])));
    naming(pairs, error)
}

pub(super) fn naming<'a>(mut pairs: impl Iterator<Item = (&'a str, &'a Variable)>, error: SwarmError) -> SwarmError {
    let is_named = |name: &str| ['`', '['].iter().any(|end| error.message.contains(&format!("`{name}{end}")));
    match pairs.find(|(name, variable)| *name != variable.name && is_named(name)) {
        Some((name, variable)) => {
            SwarmError { message: format!("{} (`{name}` is the binding `{}`)", error.message, variable.name), ..error }
        }
        None => error,
    }
}
