//! Joining accepted results so that a cheat's can be taken out again.

mod plain;
mod records;
mod reduction;

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ErrorCode, OutputKind, SwarmError};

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

#[derive(Debug, Serialize, Deserialize)]
enum Accumulator {
    Plain(Plain),
    Reduction(Reduction),
    Records(Records),
}

impl Merger {
    /// With more, reading a reduction would get slow.
    pub const MOST_LOTS: Lot = 1024;

    pub fn new(outputs: Arc<Outputs>) -> Result<Self, SwarmError> {
        let accumulators = outputs.list.iter().map(|output| {
            Ok(match output.spec.kind {
                OutputKind::Plain { .. } | OutputKind::Texture(_) => Accumulator::Plain(Plain::new(output)?),
                OutputKind::Reduce { op, scalar } => Accumulator::Reduction(Reduction::new(op, scalar)),
                OutputKind::Append { .. } => Accumulator::Records(Records::default()),
            })
        });
        Ok(Self { accumulators: accumulators.collect::<Result<_, SwarmError>>()?, outputs })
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
    pub fn read(&self, index: usize) -> Vec<u8> {
        let output = &self.outputs.list[index];
        match &self.accumulators[index] {
            Accumulator::Plain(plain) => plain.contents.clone(),
            Accumulator::Reduction(reduction) => reduction.read(output),
            Accumulator::Records(records) => records.read(output),
        }
    }

    /// Every output, without the copy that [`Merger::read`] makes.
    pub fn finish(mut self) -> Vec<Vec<u8>> {
        let count = self.accumulators.len();
        let take = |index| match &mut self.accumulators[index] {
            Accumulator::Plain(plain) => std::mem::take(&mut plain.contents),
            _ => self.read(index),
        };
        (0..count).map(take).collect()
    }

    /// Appends the state to `bytes`. The format is part of a checkpoint's, and changes with its version.
    pub fn save(&self, bytes: Vec<u8>) -> Vec<u8> {
        postcard::to_extend(&self.accumulators, bytes).expect("accumulators have known lengths")
    }

    /// Takes over the state that a merger of the same outputs saved.
    pub fn restore(&mut self, saved: &[u8]) -> Result<(), SwarmError> {
        let fits = |((saved, fresh), output): ((&Accumulator, &Accumulator), _)| match (saved, fresh) {
            (Accumulator::Plain(plain), Accumulator::Plain(_)) => plain.fits(output),
            (Accumulator::Reduction(reduction), Accumulator::Reduction(_)) => reduction.fits(output),
            (Accumulator::Records(records), Accumulator::Records(_)) => records.fits(output),
            _ => false,
        };
        self.accumulators = postcard::from_bytes::<Vec<Accumulator>>(saved)
            .ok()
            .filter(|saved| saved.len() == self.accumulators.len())
            .filter(|saved| saved.iter().zip(&self.accumulators).zip(&self.outputs.list).all(fits))
            .ok_or_else(misfit)?;
        Ok(())
    }
}

pub(crate) fn misfit() -> SwarmError {
    SwarmError::new(
        ErrorCode::InvalidCheckpoint,
        "the saved outputs do not fit this job; delete the checkpoint to start afresh",
    )
}
