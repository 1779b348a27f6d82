//! What the coordinator is told about a job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ArrayRef, Numerics, PeerId, Task};

use crate::JobSnapshot;

/// A job. The driver keeps the chunks of its arrays in the store until the job has ended.
#[derive(Debug, Clone)]
pub struct JobPlan {
    pub task: Arc<Task>,
    /// Shown to volunteers.
    pub name: String,
    pub verify: Verify,
    pub numerics: Numerics,
    /// Whether floats are in portable arithmetic from the start.
    pub is_deterministic: bool,
    /// One for each of [`Task::part_spans`].
    pub splits: Vec<SplitSource>,
    /// Whether later jobs are likely to use the same inputs, which makes sending them worth more.
    pub has_stored_inputs: bool,
    /// Whether the driver lacks the bytes of an input that the coordinator's own device made.
    pub has_inputs_on_device: bool,
    /// Roughly the most operations that one unit can take, where the task itself does not say.
    pub most_flops_per_unit: Option<f64>,
    pub max_piece_units: Option<u64>,
    /// How many [accumulators](crate::Accumulator) the driver will hold: two at least.
    pub max_accumulators: u16,
    /// Whose job it is. Clients get equal shares of each device, and a priority counts within a share.
    pub client: u32,
    pub priority: Priority,
    /// The only peers that may take a share. Trusted devices still audit.
    pub peers: Option<Vec<PeerId>>,
    pub strategy: Strategy,
    /// Progress to go on from. The driver restores the accumulators that went with it.
    pub restored: Option<JobSnapshot>,
    /// Whether a snapshot is taken when all is done.
    pub saves_when_done: bool,
}

impl JobPlan {
    /// A job without floats or split sources, checked in the default way.
    pub fn new(task: Arc<Task>) -> Self {
        Self {
            task,
            name: String::new(),
            verify: Verify::default(),
            numerics: Numerics::default(),
            is_deterministic: false,
            splits: Vec::new(),
            has_stored_inputs: false,
            has_inputs_on_device: false,
            most_flops_per_unit: None,
            max_piece_units: None,
            max_accumulators: 256,
            client: 0,
            priority: Priority::default(),
            peers: None,
            strategy: Strategy::default(),
            restored: None,
            saves_when_done: false,
        }
    }

    /// The inputs that are at hand: the whole ones, then the split ones.
    pub fn inputs(&self) -> impl Iterator<Item = &ArrayRef> {
        self.task.arrays.iter().chain(self.splits.iter().filter_map(|source| match source {
            SplitSource::Array(array) => Some(array),
            SplitSource::OnDemand => None,
        }))
    }

    /// The same job, with other labels on its [`inputs`](Self::inputs).
    pub fn with_inputs(&self, inputs: Vec<ArrayRef>) -> Self {
        let (mut plan, mut inputs) = (self.clone(), inputs.into_iter());
        Arc::make_mut(&mut plan.task).arrays = inputs.by_ref().take(self.task.arrays.len()).collect();
        let at_hand = plan.splits.iter_mut().filter(|source| matches!(source, SplitSource::Array(_)));
        at_hand.zip(inputs).for_each(|(source, array)| *source = SplitSource::Array(array));
        plan
    }

    /// How much must be hashed before a volunteer can have a piece.
    pub(crate) fn named_bytes(&self) -> u64 {
        self.inputs().filter(|array| array.name().is_some()).map(|array| array.len_bytes).sum()
    }

    /// Whether draws decide which pieces are audited.
    pub(crate) fn is_sampled(&self) -> bool {
        self.verify.mode != VerifyMode::None && !self.is_proved()
    }

    pub(crate) fn is_proved(&self) -> bool {
        self.verify.check == Some(Check::Proof)
    }

    /// Whether only the same bits agree, so that digests can stand for results.
    pub(crate) fn needs_bits(&self, is_portable: bool) -> bool {
        !self.numerics.is_tolerant && (is_portable || !self.numerics.has_floats)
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
        Self { mode: VerifyMode::default(), rate: 0.05, check: None }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum VerifyMode {
    /// Every piece from an untrusted peer is run on a second device, if there is one, and a secret sample is audited.
    #[default]
    Confirm,
    /// The same, but the job waits for a second device.
    Replicate,
    /// Only the secret sample is run again.
    Audit,
    None,
}

impl VerifyMode {
    pub(crate) fn confirms(self) -> bool {
        matches!(self, Self::Confirm | Self::Replicate)
    }
}

/// What passing the driver's check shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// That the result is right, as Freivalds' test does. No piece needs an audit.
    Proof,
    /// Only what the user's function looks at. The mode applies as well.
    User,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
    Critical,
}

/// Who gets a job's pieces.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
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
