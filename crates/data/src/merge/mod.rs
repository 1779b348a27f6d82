//! Joining accepted results so that a cheat's can be taken out again.

mod plain;
mod records;
mod reduction;
mod saved;

use std::{borrow::Cow, ops::Range, sync::Arc};

use tabswarm_protocol::{OutputKind, SwarmError};

pub(crate) use self::saved::misfit;
use self::{plain::Plain, records::Records, reduction::Reduction};
use crate::{Outputs, delta::Malformed};

/// A group of pieces that is undone as one. The scheduler chooses which pieces share a lot.
pub type Lot = u16;

/// What the lots of all of a job's reductions may take together.
const LOT_BUDGET_BYTES: u64 = 128 << 20;
/// With fewer, a conviction would undo most of a job.
const FEWEST_LOTS: Lot = 8;

/// Why a result was not merged. None of it was, unless the error is [`MergeError::Job`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MergeError {
    Malformed(Malformed),
    /// Pieces in `lots` wrote something else to the same word. `error` is for when all of them prove honest.
    Conflict {
        lots: Vec<Lot>,
        error: SwarmError,
    },
    /// The job cannot go on.
    Job(SwarmError),
}

/// The outputs of a shader job so far.
#[derive(Debug)]
pub struct Merger {
    outputs: Arc<Outputs>,
    accumulators: Vec<Accumulator>,
}

#[derive(Debug)]
enum Accumulator {
    Plain(Plain),
    Reduction(Reduction),
    Records(Records),
}

impl Merger {
    /// With more, reading a reduction would get slow.
    pub const MOST_LOTS: Lot = 1024;

    pub async fn new(outputs: Arc<Outputs>, pause: &impl AsyncFn()) -> Result<Self, SwarmError> {
        let mut accumulators = Vec::new();
        for output in &outputs.list {
            accumulators.push(match output.spec.kind {
                OutputKind::Plain { .. } | OutputKind::Texture(_) => {
                    Accumulator::Plain(Plain::new(output, pause).await?)
                }
                OutputKind::Reduce { op, scalar } => Accumulator::Reduction(Reduction::new(op, scalar)),
                OutputKind::Append { .. } => Accumulator::Records(Records::default()),
            });
        }
        Ok(Self { accumulators, outputs })
    }

    /// How many lots fit in memory at once.
    pub fn max_lots(&self) -> Lot {
        let reductions =
            self.outputs.list.iter().filter(|output| matches!(output.spec.kind, OutputKind::Reduce { .. }));
        let lot_bytes: u64 = reductions.map(|output| output.words() * 8).sum();
        (LOT_BUDGET_BYTES / lot_bytes.max(1)).clamp(FEWEST_LOTS.into(), Self::MOST_LOTS.into()) as Lot
    }

    /// Adds the result of `workgroups` to `lot`.
    pub fn merge(&mut self, lot: Lot, workgroups: Range<u64>, result: &[u8]) -> Result<(), MergeError> {
        let sections = self.outputs.read(workgroups, result).map_err(MergeError::Malformed)?;
        for ((accumulator, output), section) in self.accumulators.iter().zip(&self.outputs.list).zip(&sections) {
            if let Accumulator::Plain(plain) = accumulator {
                plain.find_conflict(output, section)?;
            }
        }
        for ((accumulator, output), section) in self.accumulators.iter_mut().zip(&self.outputs.list).zip(&sections) {
            match accumulator {
                Accumulator::Plain(plain) => plain.merge(output, lot, section),
                Accumulator::Reduction(reduction) => reduction.merge(output, lot, section).map_err(MergeError::Job)?,
                Accumulator::Records(records) => records.merge(output, lot, section.bytes).map_err(MergeError::Job)?,
            }
        }
        Ok(())
    }

    /// Undoes everything that was merged into `lot`.
    pub fn drop_lot(&mut self, lot: Lot) {
        for (accumulator, output) in self.accumulators.iter_mut().zip(&self.outputs.list) {
            match accumulator {
                Accumulator::Plain(plain) => plain.drop_lot(output, lot),
                Accumulator::Reduction(reduction) => reduction.drop_lot(lot),
                Accumulator::Records(records) => records.drop_lot(lot),
            }
        }
    }

    /// The merge so far of the output numbered `index`.
    pub fn read(&self, index: usize) -> Cow<'_, [u8]> {
        let output = &self.outputs.list[index];
        match &self.accumulators[index] {
            Accumulator::Plain(plain) => Cow::Borrowed(&plain.contents),
            Accumulator::Reduction(reduction) => reduction.read(output).into(),
            Accumulator::Records(records) => records.read(output).into(),
        }
    }

    /// Every output.
    pub fn finish(mut self) -> Vec<Vec<u8>> {
        let count = self.accumulators.len();
        let take = |index| match &mut self.accumulators[index] {
            Accumulator::Plain(plain) => std::mem::take(&mut plain.contents),
            _ => self.read(index).into_owned(),
        };
        (0..count).map(take).collect()
    }
}
