//! Joining accepted results so that a cheat's can be taken out again.

mod hits;
mod mixed;
mod plain;
mod records;
mod reduction;
mod saved;
mod winner;
mod words;

use std::{borrow::Cow, ops::Range, sync::Arc};

use tabswarm_protocol::{OutputKind, SwarmError};

pub use self::plain::race_error;
use self::{
    hits::Hits,
    mixed::{Atomics, plain_changes},
    plain::Plain,
    records::Records,
    reduction::Reduction,
    winner::Winners,
};
pub(crate) use self::{reduction::fold, saved::misfit};
use crate::{Outputs, Sizes, delta::Malformed};

/// A group of pieces that is undone as one. The scheduler chooses which pieces share an accumulator.
pub type Accumulator = u16;

/// What the accumulators of all of a job's reductions may take together.
const ACCUMULATOR_BUDGET_BYTES: u64 = 128 << 20;
/// With fewer, a conviction would undo most of a job.
const FEWEST_ACCUMULATORS: Accumulator = 8;

/// Why a result was not merged. None of it was, unless the error is [`MergeError::Job`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MergeError {
    Malformed(Malformed),
    /// Pieces in `accumulators` wrote something else to the same word, or one side read what the other wrote.
    /// `error` is for when all of them prove honest.
    Conflict {
        accumulators: Vec<Accumulator>,
        error: SwarmError,
    },
    /// The job cannot go on.
    Job(SwarmError),
}

/// The outputs of a job so far.
#[derive(Debug)]
pub struct Merger {
    outputs: Arc<Outputs>,
    merged_outputs: Vec<Merged>,
    /// For each output. Only one that can end the job has any.
    hits: Vec<Hits>,
}

#[derive(Debug)]
enum Merged {
    Plain(Plain, Atomics),
    Reduction(Reduction),
    Records(Records),
    Winner(Winners),
}

impl Merger {
    /// With more, reading a reduction would get slow.
    pub const MOST_ACCUMULATORS: Accumulator = 1024;

    pub async fn new(outputs: Arc<Outputs>, pause: &impl AsyncFn()) -> Result<Self, SwarmError> {
        let mut merged_outputs = Vec::new();
        for output in &outputs.list {
            merged_outputs.push(match output.spec.kind {
                OutputKind::Plain { .. } | OutputKind::Texture(_) => {
                    Merged::Plain(Plain::new(output, pause).await?, Atomics::default())
                }
                OutputKind::Winner => Merged::Winner(Winners::default()),
                OutputKind::Reduce { op, scalar } => Merged::Reduction(Reduction::new(op, scalar)),
                OutputKind::Append { .. } => Merged::Records(Records::default()),
            });
        }
        Ok(Self { hits: outputs.list.iter().map(|_| Hits::default()).collect(), merged_outputs, outputs })
    }

    /// How many accumulators fit in memory at once.
    pub fn max_accumulators(&self) -> Accumulator {
        let reductions =
            self.outputs.list.iter().filter(|output| matches!(output.spec.kind, OutputKind::Reduce { .. }));
        let accumulator_bytes: u64 = reductions.map(|output| output.words() * 8).sum();
        (ACCUMULATOR_BUDGET_BYTES / accumulator_bytes.max(1))
            .clamp(FEWEST_ACCUMULATORS.into(), Self::MOST_ACCUMULATORS.into()) as Accumulator
    }

    /// Adds the result of `workgroups` to `accumulator`.
    pub fn merge(&mut self, accumulator: Accumulator, workgroups: Range<u64>, result: &[u8]) -> Result<(), MergeError> {
        let sections = self.outputs.read(workgroups.clone(), result).map_err(MergeError::Malformed)?;
        let stores: Vec<_> = (self.outputs.list.iter().zip(&sections))
            .map(|(output, section)| output.plan.merges.as_ref().map(|merges| plain_changes(merges, section)))
            .collect();
        let plain_part =
            |index: usize| sections[index].with_changes(stores[index].as_deref().unwrap_or(sections[index].bytes));
        let mut written = vec![Default::default(); sections.len()];
        for (index, (merged, output)) in self.merged_outputs.iter().zip(&self.outputs.list).enumerate() {
            if let Merged::Plain(plain, _) = merged {
                written[index] = plain.find_conflict(output, &plain_part(index))?;
            }
        }
        for (index, (merged, output)) in self.merged_outputs.iter_mut().zip(&self.outputs.list).enumerate() {
            let section = &sections[index];
            if output.plan.stop_after.is_some() {
                self.hits[index].note(accumulator, workgroups.end, (section.bytes.len() / output.word_bytes()) as u64);
            }
            match merged {
                Merged::Plain(plain, atomics) => {
                    plain.merge(output, accumulator, &plain_part(index), std::mem::take(&mut written[index]));
                    output.plan.merges.iter().for_each(|_| atomics.merge(output, accumulator, section));
                }
                Merged::Winner(winners) => winners.merge(accumulator, section.bytes),
                Merged::Reduction(reduction) => {
                    reduction.merge(output, accumulator, section).map_err(MergeError::Job)?
                }
                Merged::Records(records) => {
                    records.merge(output, accumulator, section.bytes).map_err(MergeError::Job)?
                }
            }
        }
        Ok(())
    }

    /// The workgroup from which on nothing need be run, since a search has its hits before it.
    pub fn enough_before(&self) -> Option<u64> {
        let each = self.hits.iter().zip(&self.outputs.list);
        each.filter_map(|(hits, output)| hits.enough_before(output.plan.stop_after?)).min()
    }

    /// Undoes everything that was merged into `accumulator`.
    pub fn drop_accumulator(&mut self, accumulator: Accumulator) {
        self.hits.iter_mut().for_each(|hits| hits.drop_accumulator(accumulator));
        for (merged, output) in self.merged_outputs.iter_mut().zip(&self.outputs.list) {
            match merged {
                Merged::Plain(plain, atomics) => {
                    plain.drop_accumulator(output, accumulator);
                    atomics.drop_accumulator(accumulator);
                }
                Merged::Winner(winners) => winners.drop_accumulator(accumulator),
                Merged::Reduction(reduction) => reduction.drop_accumulator(accumulator),
                Merged::Records(records) => records.drop_accumulator(accumulator),
            }
        }
    }

    /// The merge so far of the output numbered `index`.
    pub fn read(&self, index: usize) -> Cow<'_, [u8]> {
        let output = &self.outputs.list[index];
        match &self.merged_outputs[index] {
            Merged::Plain(plain, _) if output.plan.merges.is_none() => plain.contents.whole(),
            Merged::Plain(plain, atomics) => atomics.lay_over(output, plain.contents.whole().into_owned()).into(),
            Merged::Winner(winners) => winners.read(output).into(),
            Merged::Reduction(reduction) => reduction.read(output).into(),
            Merged::Records(records) => records.read(output).into(),
        }
    }

    /// Whether that output has floats, and is known to have no NaN or infinity among them.
    pub fn is_finite(&self, index: usize) -> bool {
        let is_unmixed = self.outputs.list[index].plan.merges.is_none();
        matches!(&self.merged_outputs[index], Merged::Plain(plain, _) if is_unmixed && plain.contents.is_finite)
    }

    /// A copy of some of its bytes.
    pub fn read_span(&self, index: usize, span: Range<usize>) -> Vec<u8> {
        match &self.merged_outputs[index] {
            Merged::Plain(plain, _) if self.outputs.is_stored_plainly(index) => plain.contents.read(span).into_owned(),
            _ => self.read(index)[span].to_vec(),
        }
    }

    /// How large each plain output's floats have been so far.
    pub fn sizes(&self) -> Vec<Sizes> {
        let sizes = self.merged_outputs.iter().zip(&self.outputs.list).map(|(merged, output)| match merged {
            Merged::Plain(plain, _) => plain.sizes(output),
            _ => Sizes::default(),
        });
        sizes.collect()
    }

    /// Has a plain output [`finish`](Self::finish) empty, and not as it started.
    pub fn leave_out(&mut self, index: usize) {
        if let Merged::Plain(plain, _) = &mut self.merged_outputs[index] {
            plain.contents = Vec::new().into();
        }
    }

    /// Every output.
    pub fn finish(mut self) -> Vec<Vec<u8>> {
        let count = self.merged_outputs.len();
        let take = |index: usize| match &mut self.merged_outputs[index] {
            Merged::Plain(plain, atomics) => {
                atomics.lay_over(&self.outputs.list[index], std::mem::take(plain.contents.whole_mut()))
            }
            _ => self.read(index).into_owned(),
        };
        (0..count).map(take).collect()
    }
}
