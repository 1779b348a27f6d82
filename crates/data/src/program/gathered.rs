//! A program's results on the coordinator: the outputs of finished instances, and the states of those between legs.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use tabswarm_protocol::{Difference, Leg, ProgramTask, Purpose, Schedule, SwarmError};

use super::{States, outputs_of, states_of};
use crate::{Accumulator, MergeError, Merger, OutputPlan, Outputs, Sizes, delta::Malformed, merge::fold};

pub struct Gathered {
    pub(super) task: Arc<ProgramTask>,
    pub(super) total_steps: u64,
    outputs: Arc<Outputs>,
    /// What a piece's result is made of.
    sections: Arc<Outputs>,
    pub(super) merger: Merger,
    /// The instances whose outputs each accumulator holds.
    pub(super) finished: BTreeMap<Accumulator, Vec<Range<u64>>>,
    /// By instance. One that is finished stays here until all of its piece are, since those are merged as one.
    pub(super) started: BTreeMap<u64, Started>,
}

pub(super) struct Started {
    pub position: u64,
    /// Its copies of the carried variables, in turn.
    pub bytes: Vec<u8>,
}

/// Compares the results of one piece. It borrows nothing, so that can take its time.
pub struct Judge {
    task: Arc<ProgramTask>,
    sections: Arc<Outputs>,
    instances: Range<u64>,
    /// The steps that each instance is to run.
    legs: Vec<[u64; 2]>,
    sizes: Vec<Sizes>,
}

impl Gathered {
    /// `task` must be valid, and `plans` describe a stack of each of its variables.
    pub async fn new(task: Arc<ProgramTask>, plans: &[OutputPlan], pause: &impl AsyncFn()) -> Result<Self, SwarmError> {
        let plan = |number: usize| plans[number].clone();
        let outputs = Arc::new(outputs_of(&task, &plan));
        Ok(Self {
            total_steps: schedule(&task).total_steps(),
            sections: if task.leg_steps.is_some() { Arc::new(states_of(&task, &plan)) } else { outputs.clone() },
            merger: Merger::new(outputs.clone(), pause).await?,
            outputs,
            task,
            finished: BTreeMap::new(),
            started: BTreeMap::new(),
        })
    }

    pub fn max_accumulators(&self) -> Accumulator {
        self.merger.max_accumulators()
    }

    /// The last part of a piece with legs.
    pub fn part(&self, instances: Range<u64>) -> Vec<u8> {
        let mut states = States::unstarted(&self.task, instances.clone());
        for (instance, started) in self.started.range(instances) {
            let index = (instance - states.first_instance) as usize;
            states.positions[index] = started.position;
            if started.position < self.total_steps {
                started.copy_to(&mut states, index);
            }
        }
        states.encode(&self.task)
    }

    pub fn judge(&self, instances: Range<u64>) -> Judge {
        let schedule = schedule(&self.task);
        let leg = |instance| [self.position(instance), schedule.leg_end(self.position(instance))];
        let sizes = match self.task.leg_steps {
            Some(_) => vec![Sizes::default(); self.sections.list.len()],
            None => self.merger.sizes(),
        };
        let (task, sections) = (self.task.clone(), self.sections.clone());
        Judge { task, sections, legs: instances.clone().map(leg).collect(), instances, sizes }
    }

    /// Each output of `instances` alone, if `result` finishes them all.
    pub fn outputs_after(&self, instances: Range<u64>, result: &[u8]) -> Result<Option<Vec<Vec<u8>>>, Malformed> {
        let outputs = match self.after(instances.clone(), result)? {
            After::Finished(result) => self.outputs.expand(instances, &result)?,
            After::Leg(_) => return Ok(None),
        };
        Ok(Some(
            outputs.into_iter().enumerate().map(|(output, bytes)| self.folded(output, bytes.into()).into()).collect(),
        ))
    }

    /// Takes a piece's result, and says whether its instances are finished. Only then does `accumulator` get anything.
    pub fn merge(
        &mut self,
        accumulator: Accumulator,
        instances: Range<u64>,
        result: &[u8],
    ) -> Result<bool, MergeError> {
        match self.after(instances.clone(), result).map_err(MergeError::Malformed)? {
            After::Finished(result) => {
                self.merger.merge(accumulator, instances.clone(), &result)?;
                self.restart(instances.clone());
                match self.finished.entry(accumulator).or_default() {
                    ranges if ranges.last().is_none_or(|last| last.end != instances.start) => ranges.push(instances),
                    ranges => ranges.last_mut().into_iter().for_each(|last| last.end = instances.end),
                }
                Ok(true)
            }
            After::Leg(states) => {
                self.started
                    .extend(instances.zip(0..).map(|(instance, index)| (instance, Started::of(&states, index))));
                Ok(false)
            }
        }
    }

    /// Forgets the legs that `instances` have run.
    pub fn restart(&mut self, instances: Range<u64>) {
        let known: Vec<_> = self.started.range(instances).map(|(&instance, _)| instance).collect();
        known.iter().for_each(|instance| _ = self.started.remove(instance));
    }

    pub fn drop_accumulator(&mut self, accumulator: Accumulator) {
        self.merger.drop_accumulator(accumulator);
        self.finished.remove(&accumulator);
    }

    /// The instances whose outputs are merged.
    pub fn finished(&self) -> impl Iterator<Item = Range<u64>> {
        self.finished.values().flatten().cloned()
    }

    /// Of all the instances' steps. Those that a loop's `until` has spared count as done.
    pub fn fraction(&self) -> f64 {
        let finished: u64 = self.finished().map(|instances| instances.end - instances.start).sum();
        let steps: f64 = self.started.values().map(|started| started.position as f64).sum();
        (finished as f64 + steps / self.total_steps as f64) / f64::from(self.task.instances)
    }

    /// The merge so far of the output numbered `output`.
    pub fn read(&self, output: usize) -> Cow<'_, [u8]> {
        self.folded(output, self.merger.read(output))
    }

    /// As [`Merger::is_finite`]. A sum of finite copies may not be.
    pub fn is_finite(&self, output: usize) -> bool {
        let is_stacked = self.task.outputs().nth(output).is_some_and(|(_, it)| it.purpose == Purpose::Output(None));
        is_stacked && self.merger.is_finite(output)
    }

    /// The copies that finished `instances` have left of an output, unless it is merged over them.
    pub fn stacked(&self, output: usize, instances: Range<u64>) -> Option<Vec<u8>> {
        let (_, variable) =
            self.task.outputs().nth(output).filter(|(_, each)| each.purpose == Purpose::Output(None))?;
        let [start, end] = [instances.start, instances.end].map(|instance| (instance * variable.len_bytes) as usize);
        Some(self.merger.read_span(output, start..end))
    }

    /// Every output.
    pub fn finish(self) -> Vec<Vec<u8>> {
        let task = self.task;
        let outputs = self.merger.finish().into_iter().enumerate();
        outputs.map(|(output, bytes)| folded(&task, output, bytes.into()).into_owned()).collect()
    }

    fn folded<'a>(&self, output: usize, bytes: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        folded(&self.task, output, bytes)
    }

    fn position(&self, instance: u64) -> u64 {
        self.started.get(&instance).map_or(0, |started| started.position)
    }

    fn after<'a>(&self, instances: Range<u64>, result: &'a [u8]) -> Result<After<'a>, Malformed> {
        if self.task.leg_steps.is_none() {
            return Ok(After::Finished(result.into()));
        }
        let (mut states, schedule) = (States::decode(&self.task, instances.clone(), result)?, schedule(&self.task));
        for (index, instance) in instances.enumerate() {
            if !(schedule.leg_end(self.position(instance))..=self.total_steps).contains(&states.positions[index]) {
                return Err(Malformed("an instance has not reached the end of its leg"));
            }
            if let Some(started) = self.started.get(&instance).filter(|started| started.position == self.total_steps) {
                started.copy_to(&mut states, index);
            }
        }
        Ok(match states.positions.iter().all(|&position| position == self.total_steps) {
            true => After::Finished(states.encode_outputs(&self.task, super::push_whole).into()),
            false => After::Leg(states),
        })
    }
}

/// What a result leaves its instances at.
enum After<'a> {
    /// With the result that a piece without legs would have.
    Finished(Cow<'a, [u8]>),
    Leg(States),
}

impl Started {
    fn of(states: &States, index: usize) -> Self {
        let copies: Vec<_> = (0..states.stacks.len()).map(|stack| states.copy(stack, index)).collect();
        Self { position: states.positions[index], bytes: copies.concat() }
    }

    fn copy_to(&self, states: &mut States, index: usize) {
        let mut rest = &self.bytes[..];
        for stack in 0..states.stacks.len() {
            let copy = states.copy_mut(stack, index);
            let (own, others) = rest.split_at(copy.len());
            copy.copy_from_slice(own);
            rest = others;
        }
    }
}

impl Judge {
    /// Where two results part: at all if they `need_bits`, and otherwise by more than rounding or a tolerance explains.
    pub async fn difference(
        &self,
        results: [&[u8]; 2],
        need_bits: bool,
        pause: &impl AsyncFn(),
    ) -> Result<Option<Difference>, Malformed> {
        let sizes = (!need_bits).then_some(&self.sizes[..]);
        let Some((section, difference)) = self.sections.locate(self.instances.clone(), results, sizes, pause).await?
        else {
            return Ok(None);
        };
        let output = &self.sections.list[section];
        if output.spec.share.is_none() {
            return Ok(Some(difference));
        }
        let each = (output.spec.len_bytes / u64::from(self.task.instances) / output.element_bytes() as u64).max(1);
        let instance = difference.index / each;
        let steps = instance.checked_sub(self.instances.start).and_then(|index| self.legs.get(index as usize));
        let leg = steps.map(|&steps| Leg { instance, steps });
        Ok(Some(Difference { index: difference.index % each, leg, ..difference }))
    }
}

/// Applies a merge that workers leave to the coordinator.
fn folded<'a>(task: &ProgramTask, output: usize, bytes: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
    match task.outputs().nth(output).map(|(_, variable)| (variable, variable.purpose)) {
        Some((variable, Purpose::Output(Some(merge)))) if variable.early_merge().is_none() => {
            fold(merge, &bytes, variable.len_bytes as usize).into()
        }
        _ => bytes,
    }
}

fn schedule(task: &ProgramTask) -> Schedule<'_> {
    Schedule::new(task).expect("the task is valid")
}
