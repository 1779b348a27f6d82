//! The instances of a program as bytes.
//!
//! Results are [deltas](crate::delta) from zeros, as if each instance were an item with its own part of each variable.
//! Without legs a result holds the outputs. With legs it holds the instances' [`States`], and so does a piece's last part.

mod gathered;
mod saved;

use std::ops::Range;

use tabswarm_protocol::{OutputKind, OutputSpec, ProgramTask, Share, Variable};

pub use self::gathered::{Gathered, Judge};
use crate::{
    OutputPlan, Outputs,
    delta::{Malformed, Pristine, ResultWriter},
    merge::fold,
};

/// What a difference in an instance's position is reported under.
const POSITION: &str = "position";
const POSITION_BYTES: u64 = size_of::<u64>() as u64;

/// Where some neighbouring instances stand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct States {
    pub first_instance: u64,
    pub positions: Vec<u64>,
    /// For each [carried](ProgramTask::carried) variable, every instance's copy in turn. An instance that has not
    /// started has zeros, and so has one that finished in an earlier leg. Scratch is zeros once an instance is finished.
    pub stacks: Vec<Vec<u8>>,
}

impl States {
    pub fn unstarted(task: &ProgramTask, instances: Range<u64>) -> Self {
        let count = (instances.end - instances.start) as usize;
        let stacks = task.carried().map(|(_, variable)| vec![0; count * variable.len_bytes as usize]).collect();
        Self { first_instance: instances.start, positions: vec![0; count], stacks }
    }

    /// Reads what [`encode`](Self::encode) wrote for a task with legs.
    pub fn decode(task: &ProgramTask, instances: Range<u64>, bytes: &[u8]) -> Result<Self, Malformed> {
        let first_instance = instances.start;
        let mut stacks = states_of(task, &|_| OutputPlan::default()).expand(instances, bytes)?;
        let positions = bytemuck::pod_collect_to_vec(&stacks.remove(0));
        Ok(Self { first_instance, positions, stacks })
    }

    /// As a piece's result.
    pub fn encode(&self, task: &ProgramTask) -> Vec<u8> {
        self.encode_by(task, |result, first_word, stack| result.push_changes(4, first_word, Pristine::Fill(0), stack))
    }

    /// As a private result, in which zeros are not worth leaving out.
    pub fn encode_whole(&self, task: &ProgramTask) -> Vec<u8> {
        self.encode_by(task, push_whole)
    }

    /// The bytes of the carried variable numbered `stack` that belong to the instance numbered `index`, both from 0.
    pub fn copy(&self, stack: usize, index: usize) -> &[u8] {
        &self.stacks[stack][self.place(stack, index)]
    }

    pub fn copy_mut(&mut self, stack: usize, index: usize) -> &mut [u8] {
        let place = self.place(stack, index);
        &mut self.stacks[stack][place]
    }

    fn encode_by(&self, task: &ProgramTask, push: PushStack) -> Vec<u8> {
        if task.leg_steps.is_none() {
            return self.encode_outputs(task, push);
        }
        let mut result = ResultWriter::default();
        let stacks = [bytemuck::cast_slice(&self.positions)].into_iter().chain(self.stacks.iter().map(Vec::as_slice));
        stacks.for_each(|stack| push(&mut result, self.first_word(stack), stack));
        result.finish()
    }

    /// As the result of a piece without legs.
    fn encode_outputs(&self, task: &ProgramTask, push: PushStack) -> Vec<u8> {
        let mut result = ResultWriter::default();
        let is_output = |((number, _), _): &((usize, &Variable), _)| task.outputs().any(|(other, _)| other == *number);
        for ((_, variable), stack) in task.carried().zip(&self.stacks).filter(is_output) {
            match variable.early_merge() {
                Some((op, scalar)) => {
                    let totals = fold((op, scalar), stack, variable.len_bytes as usize);
                    result.push_changes(op.word_bytes(), 0, Pristine::Fill(op.identity(scalar)), &totals);
                }
                None => push(&mut result, self.first_word(stack), stack),
            }
        }
        result.finish()
    }

    fn first_word(&self, stack: &[u8]) -> u64 {
        self.first_instance * (stack.len() / self.positions.len() / 4) as u64
    }

    fn place(&self, stack: usize, index: usize) -> Range<usize> {
        let len_bytes = self.stacks[stack].len() / self.positions.len();
        index * len_bytes..(index + 1) * len_bytes
    }
}

/// Adds a stack to a result, given the number of its first word.
type PushStack = fn(&mut ResultWriter, u64, &[u8]);

fn push_whole(result: &mut ResultWriter, first_word: u64, stack: &[u8]) {
    result.push_whole(4, first_word, stack);
}

/// The sections of a leg's result. `plan` describes each variable, by its position.
fn states_of(task: &ProgramTask, plan: &dyn Fn(usize) -> OutputPlan) -> Outputs {
    let positions = (POSITION.to_owned(), stacked(task, POSITION_BYTES), OutputPlan::default());
    let variables =
        task.carried().map(|(number, each)| (each.name.clone(), stacked(task, each.len_bytes), plan(number)));
    Outputs::unwatched(task.grid(), [positions].into_iter().chain(variables))
}

/// The sections of a result without legs.
fn outputs_of(task: &ProgramTask, plan: &dyn Fn(usize) -> OutputPlan) -> Outputs {
    let outputs = task.outputs().map(|(number, variable)| {
        let spec = match variable.early_merge() {
            Some((op, scalar)) => {
                let kind = OutputKind::Reduce { op, scalar };
                OutputSpec { len_bytes: variable.len_bytes, share: None, initial: None, kind }
            }
            None => stacked(task, variable.len_bytes),
        };
        (variable.name.clone(), spec, plan(number))
    });
    Outputs::unwatched(task.grid(), outputs)
}

fn stacked(task: &ProgramTask, each_bytes: u64) -> OutputSpec {
    let (len_bytes, share) = (each_bytes * u64::from(task.instances), Some(Share::Item(each_bytes)));
    OutputSpec { len_bytes, share, initial: None, kind: OutputKind::Plain { word_bytes: 4 } }
}
