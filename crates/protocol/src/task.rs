//! What a worker must know to run any piece of a job.

use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

use crate::{ArrayRef, ErrorCode, Geometry, Needs, SwarmError, Work};

/// A job's work. The scheduler sees only the [`Geometry`] to which it dereferences.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub work: Work,
    /// The inputs that every piece needs whole.
    pub arrays: Vec<ArrayRef>,
    pub needs: Needs,
}

impl Task {
    /// Whether the other methods can be used. Ask this of a task that came over a link.
    pub fn is_valid(&self) -> bool {
        self.arrays.iter().all(ArrayRef::is_well_formed) && self.work.geometry().is_valid()
    }

    /// Whether a coordinator may hand out `units` in one go, and so whether a worker takes them.
    pub fn is_piece(&self, units: &Range<u64>) -> bool {
        !units.is_empty() && units.end <= self.units() && self.fit(units.clone()) == *units
    }

    /// Whether a device that gave this `refusal` of the piece `units` might have the memory for a smaller one.
    pub fn might_fit_smaller(&self, units: Range<u64>, refusal: &SwarmError) -> bool {
        refusal.code == ErrorCode::LimitExceeded
            && !self.is_one_piece()
            && self.widest_window_bytes(units.start..units.start + 1) < self.widest_window_bytes(units)
    }
}

impl Deref for Task {
    type Target = dyn Geometry;

    fn deref(&self) -> &Self::Target {
        self.work.geometry()
    }
}

/// How one attempt at a piece is run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Manner {
    /// In arithmetic that gives the same bits on every sound GPU, and not as the author wrote it.
    pub is_portable: bool,
    /// With every access watched. It gives the usual result only if no two invocations raced.
    pub is_inspected: bool,
}

/// Why a worker has no result for a piece. From an untrusted peer, each is only a claim.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum PieceError {
    /// An append output ran out of slots. Fewer units may fit; the error is for when one unit does not.
    Overflow(SwarmError),
    /// The kernel is at fault and would fail anywhere: it passed its loop bound, left its part, or raced.
    Kernel(SwarmError),
    /// This worker will not run this task: it does not compile here, needs too much, or is not allowed. It still takes
    /// smaller pieces where those [might fit](Task::might_fit_smaller).
    Refused(SwarmError),
    /// The device was lost or failed while running the piece, perhaps because of it.
    Device(SwarmError),
    /// The worker gave the piece back unfinished: it was cancelled, or the volunteer paused.
    Cancelled,
    /// The coordinator's own device was given an input without its bytes, and no longer holds it.
    InputGone,
}

impl PieceError {
    /// The same kind of failure, in other words.
    pub fn map(self, change: impl FnOnce(SwarmError) -> SwarmError) -> Self {
        match self {
            Self::Overflow(error) => Self::Overflow(change(error)),
            Self::Kernel(error) => Self::Kernel(change(error)),
            Self::Refused(error) => Self::Refused(change(error)),
            Self::Device(error) => Self::Device(change(error)),
            Self::Cancelled | Self::InputGone => self,
        }
    }
}

/// What lets the results of two sound devices differ on a task.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Numerics {
    /// Rounding does, unless the arithmetic is portable.
    pub has_floats: bool,
    /// Whether results that are not the same bits may agree even in portable arithmetic.
    pub is_tolerant: bool,
    /// What else does, in words. No device can be proved wrong on such a task.
    pub variance: Option<String>,
}
