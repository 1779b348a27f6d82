//! What the coordinator is told about a job.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ArrayRef, JobId, PeerId, Task};

use crate::JobSnapshot;

/// A job. The driver keeps the chunks of its arrays in the store until the job has ended.
#[derive(Debug, Clone)]
pub struct JobPlan {
    pub task: Arc<Task>,
    /// Shown to volunteers.
    pub name: String,
    pub verify: Verify,
    /// Whether every honest device gives the same bits, so that digests can stand for results.
    pub is_exact: bool,
    /// One for each of [`Task::part_spans`].
    pub splits: Vec<SplitSource>,
    /// Whether later jobs are likely to use the same inputs, which makes sending them worth more.
    pub has_stored_inputs: bool,
    pub max_piece_units: Option<u64>,
    /// Counted from submission.
    pub timeout: Option<Duration>,
    /// How many [lots](crate::Lot) the driver will hold: two at least.
    pub max_lots: u16,
    pub priority: Priority,
    /// Jobs, submitted earlier, that must succeed first. If one fails, so does this.
    pub after: Vec<JobId>,
    /// The only peers that may take a share. Trusted devices still audit.
    pub peers: Option<Vec<PeerId>>,
    pub strategy: Strategy,
    /// Progress to go on from. The driver restores the lots that went with it.
    pub restored: Option<JobSnapshot>,
}

impl JobPlan {
    /// An exact, audited job with no split sources.
    pub fn new(task: Arc<Task>) -> Self {
        Self {
            task,
            name: String::new(),
            verify: Verify::default(),
            is_exact: true,
            splits: Vec::new(),
            has_stored_inputs: false,
            max_piece_units: None,
            timeout: None,
            max_lots: 256,
            priority: Priority::default(),
            after: Vec::new(),
            peers: None,
            strategy: Strategy::default(),
            restored: None,
        }
    }
}

/// Where a piece's part of a split source comes from.
#[derive(Debug, Clone)]
pub enum SplitSource {
    /// A slice of this.
    Array(ArrayRef),
    /// [`Action::MakeParts`](crate::Action::MakeParts).
    OnDemand,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Verify {
    pub mode: VerifyMode,
    /// The chance, from 0 to 1, that a piece is audited while nobody has been caught.
    pub rate: f64,
    /// Whether each result goes through [`Action::Check`](crate::Action::Check) before it is merged.
    pub check: Option<Check>,
}

impl Default for Verify {
    fn default() -> Self {
        Self { mode: VerifyMode::Audit, rate: 0.05, check: None }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerifyMode {
    /// A secret sample of the pieces is run again.
    #[default]
    Audit,
    /// Every piece from an untrusted peer is run by a second peer, and the sample is audited too.
    Replicate,
    None,
}

/// What passing the driver's check shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// That the result is right, as Freivalds' test does. No piece needs an audit.
    Proof,
    /// Only what the user's function looks at. The mode applies as well.
    User,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
    Critical,
}

/// Who gets a job's pieces.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// Every peer that is worth sending to, in proportion to its speed.
    #[default]
    Throughput,
    /// Every peer in turn, in equal pieces, whatever its speed.
    RoundRobin,
    /// Only peers with nothing else to do, those that have worked least first.
    LeastBusy,
    /// Only the peers that already hold the inputs, or a part of a split one; everyone, if none does.
    DataLocal,
    /// The fastest peer, as one piece.
    Single,
}

/// Whether a job is so small that its time goes on round trips. Many of those are sent, and submitted, together.
pub(crate) fn is_tiny(task: &Task) -> bool {
    const MOST_UNITS: u64 = 4;
    task.units() <= MOST_UNITS
}
