//! What goes into a coordinator and what comes out.

use std::{ops::Range, time::Duration};

use serde::Serialize;
use tabswarm_protocol::{ArrayRef, ChunkRef, Difference, Hash, JobNumber, Message, PeerId, SwarmError};

use crate::{JobPlan, JobSnapshot, LinkKind, PieceRecord, Progress, Reliance, Report, Standing};

/// The most unfinished jobs. A waiting job costs about a kilobyte beside its task.
pub const MAX_JOBS: usize = 16_384;

#[derive(Debug, Clone)]
pub struct CoordinatorOptions {
    /// Shown to volunteers.
    pub name: String,
    /// Decides the audits and the epoch. It must be secret, and new for each run.
    pub seed: [u8; 32],
    /// Whether the peer on the [`LinkKind::Local`] link takes a share. It audits either way.
    pub is_local_working: bool,
    pub admit: Admit,
    /// Peers that may audit and settle disputes. They need no approval.
    pub trusted: Vec<PeerId>,
    /// Peers removed in earlier runs, and those approved.
    pub removed: Vec<PeerId>,
    pub approved: Vec<PeerId>,
    /// The most admitted peers, without the local one.
    pub max_peers: usize,
    /// Whether peers may be linked to each other to pass on inputs.
    pub is_peer_transfer_on: bool,
}

impl CoordinatorOptions {
    pub fn new(seed: [u8; 32]) -> Self {
        Self {
            name: String::new(),
            seed,
            is_local_working: true,
            admit: Admit::Link,
            trusted: Vec::new(),
            removed: Vec::new(),
            approved: Vec::new(),
            max_peers: 1024,
            is_peer_transfer_on: true,
        }
    }
}

/// Which of the peers that hold the join link get in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Admit {
    Link,
    /// Each waits for [`Event::PeerApproved`].
    Approve,
    List(Vec<PeerId>),
}

/// Names an array that stays in the swarm. The driver picks it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArrayId(pub u64);

/// What a job waits for and gives to others. It is known at submission, before its inputs need exist.
#[derive(Debug, Clone, Default)]
pub struct JobTerms {
    /// Earlier jobs that must succeed first. If one fails, so does this.
    pub after: Vec<JobNumber>,
    /// The stored arrays that it binds. It waits for them, and fails if one is lost first or turns out void.
    pub inputs: Vec<ArrayId>,
    /// New ids for the outputs that stay in the swarm.
    pub kept: Vec<ArrayId>,
    /// Counted from submission.
    pub timeout: Option<Duration>,
    /// Whether the timeout stops it, as [`Event::JobStopped`] does, and does not fail it.
    pub stops_at_timeout: bool,
}

/// Pairs an action with the event that answers it. An answer that is no longer needed does no harm.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub(crate) job: JobNumber,
    pub(crate) piece: u64,
    pub(crate) number: u64,
}

/// One of a job's accumulators, below its `max_accumulators`. The job's result is all of them merged.
///
/// Work is undone an accumulator at a time, so each holds the work of as few peers as can be.
pub type Accumulator = u16;

#[derive(Debug)]
pub enum Event {
    /// The time of [`poll_deadline`](crate::Coordinator::poll_deadline) has come.
    DeadlinePassed,

    /// A peer has proved its key. This replaces any link that it had.
    Linked {
        peer: PeerId,
        link: LinkKind,
        origin: Option<tabswarm_protocol::signal::Origin>,
    },
    /// The link now takes another route, and has lost nothing.
    Rerouted {
        peer: PeerId,
        link: LinkKind,
    },
    Unlinked {
        peer: PeerId,
    },
    /// Any decoded message but a chunk.
    Received {
        peer: PeerId,
        message: Message,
    },
    /// A chunk that [`wants_chunk`](crate::Coordinator::wants_chunk) asked for is now in the store.
    ChunkStored {
        peer: PeerId,
        chunk: ChunkRef,
    },

    PeerApproved {
        peer: PeerId,
    },
    /// What a store holds against a peer. It takes effect as if it had just been found out, unless worse is known.
    StandingRestored {
        peer: PeerId,
        standing: Standing,
    },
    /// Puts the peer back in good standing, for the jobs that have not thrown it out already.
    PeerPardoned {
        peer: PeerId,
    },
    /// Dismisses the peer, now and whenever it comes back. Its accepted work stands.
    PeerRemoved {
        peer: PeerId,
    },

    /// The driver picks numbers, in rising order. [`Action::JobEnded`] always follows, at once if the job is refused.
    JobSubmitted {
        job: JobNumber,
        terms: JobTerms,
    },
    /// Answers [`Action::Prepare`], unless the job has ended.
    JobPrepared {
        job: JobNumber,
        plan: Box<JobPlan>,
    },
    /// Answers [`Action::HashInputs`], in the order of [`JobPlan::inputs`]. Their chunks stay in the store as the others do.
    InputsHashed {
        job: JobNumber,
        inputs: Vec<ArrayRef>,
    },
    /// Answers [`Action::FetchInputs`]. The chunks of all the job's inputs are now in the store.
    InputsFetched {
        job: JobNumber,
    },
    /// Fails the job and its dependents, unless it has ended.
    JobAborted {
        job: JobNumber,
        error: SwarmError,
    },
    /// Ends the job with what has been merged. Jobs that wait for it fail, unless that is everything.
    JobStopped {
        job: JobNumber,
    },
    /// Asks for an [`Action::Snapshot`], which comes unless the job ends first.
    SnapshotWanted {
        job: JobNumber,
    },

    /// The user has an array under a new id, and wants it kept on `peers`. Its chunks must stay in the store until
    /// [`Action::Placed`].
    ArrayStored {
        array: ArrayId,
        contents: ArrayRef,
        reliance: Reliance,
        peers: Vec<PeerId>,
    },
    /// The driver has an output that a job kept. It comes after that job's success.
    ArrayMade {
        array: ArrayId,
        contents: ArrayRef,
    },
    /// The device that alone held an array lost it, and a job has made it again.
    ArrayRemade {
        array: ArrayId,
        reliance: Reliance,
    },
    /// No later job will bind the array, and peers may evict it. Jobs that already bind it still get it.
    ArrayReleased {
        array: ArrayId,
    },

    /// One array for each span asked for, with its chunks now in the store. An error fails the job.
    PartsMade {
        ticket: Ticket,
        parts: Result<Vec<ArrayRef>, SwarmError>,
    },
    /// Answers [`Action::Check`] and [`Action::Compare`]. An error, such as the user's function throwing, fails the
    /// job.
    Judged {
        ticket: Ticket,
        finding: Result<Finding, SwarmError>,
    },
    Merged {
        ticket: Ticket,
        outcome: MergeOutcome,
    },
}

/// What a check or a comparison found. A difference's first value is the reference's, or the true one.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    Passed,
    /// A malformed result fails too.
    Failed(Option<Difference>),
    /// A proof found an error that proves no fault. The driver has worked out the truth, and will merge that.
    Mended(Difference),
}

impl Finding {
    pub(crate) fn is_pass(&self) -> bool {
        !matches!(self, Self::Failed(_))
    }

    pub(crate) fn into_difference(self) -> Option<Difference> {
        match self {
            Self::Passed => None,
            Self::Failed(difference) => difference,
            Self::Mended(difference) => Some(difference),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum MergeOutcome {
    Merged,
    /// Merged, and a search now has its hits among the units `before` this one.
    Enough {
        before: u64,
    },
    /// The units have ended a leg, and have more to run. The driver holds their states, and the accumulator got nothing.
    Leg,
    /// Nothing was merged: no honest worker makes such a result.
    Malformed,
    /// Nothing was merged: it and pieces in these accumulators write one word differently, or one reads what another writes.
    ///
    /// The job fails with `error` if trusted devices confirm both sides.
    Conflict {
        accumulators: Vec<Accumulator>,
        error: SwarmError,
    },
    /// The job cannot go on.
    Failed(SwarmError),
}

/// Chunks named by an action are in the store when it is polled; a later action may release them.
///
/// `Merge`, `DropAccumulator`, `Restart`, `MakeParts`, `Snapshot` and `JobEnded` must take effect in order. Other answers may come in any order.
#[derive(Debug)]
pub enum Action {
    /// On the lane that [`Message::is_bulk`] names.
    Send {
        peer: PeerId,
        message: Message,
    },
    /// As a [`Message::Chunk`].
    SendChunk {
        peer: PeerId,
        hash: Hash,
    },
    ReleaseChunk {
        hash: Hash,
    },
    /// Close the link once what was sent has left. The coordinator has already let go of it.
    Disconnect {
        peer: PeerId,
    },

    /// The job's stored inputs are all made. Answer with [`Event::JobPrepared`], or abort it.
    Prepare {
        job: JobNumber,
    },
    /// A volunteer is to have a piece of a job whose inputs have names. Answer with [`Event::InputsHashed`].
    HashInputs {
        job: JobNumber,
    },
    /// The job needs the bytes of its [inputs on the device](JobPlan::has_inputs_on_device), and has no new pieces run
    /// meanwhile. Answer with [`Event::InputsFetched`], or abort it.
    FetchInputs {
        job: JobNumber,
    },
    /// Read bytes of the job's on-demand split sources, each given by its index in `splits`.
    MakeParts {
        ticket: Ticket,
        job: JobNumber,
        units: Range<u64>,
        spans: Vec<(usize, Range<u64>)>,
        /// They are for this device alone, so names will do.
        is_private: bool,
    },
    /// Run the job's check on a piece's result.
    Check {
        ticket: Ticket,
        job: JobNumber,
        units: Range<u64>,
        result: ArrayRef,
    },
    /// Find where the second result differs from the first: at all if it `needs_bits`, or else by more than the job allows.
    Compare {
        ticket: Ticket,
        job: JobNumber,
        units: Range<u64>,
        results: [ArrayRef; 2],
        needs_bits: bool,
    },
    /// Merge all of `result` into `accumulator`, or none of it.
    Merge {
        ticket: Ticket,
        job: JobNumber,
        accumulator: Accumulator,
        units: Range<u64>,
        result: ArrayRef,
    },
    /// Undo everything merged into `accumulator`, which may then be used again.
    DropAccumulator {
        job: JobNumber,
        accumulator: Accumulator,
    },
    /// Forget the legs that these units have run.
    Restart {
        job: JobNumber,
        units: Range<u64>,
    },
    /// Describes the accumulators as they are after the actions before this one.
    Snapshot {
        job: JobNumber,
        snapshot: Box<JobSnapshot>,
    },

    Progress {
        job: JobNumber,
        progress: Progress,
    },
    PieceEnded {
        job: JobNumber,
        record: PieceRecord,
    },
    /// The job's last action. On success the accumulators together hold every unit once.
    JobEnded {
        job: JobNumber,
        result: Result<Box<Report>, SwarmError>,
    },
    /// The peers that now hold the array: those that were asked, less any that left or fell silent.
    Placed {
        array: ArrayId,
        result: Result<Vec<PeerId>, SwarmError>,
    },
    /// The volunteers that hold all of the array are now these.
    HoldersChanged {
        array: ArrayId,
        peers: Vec<PeerId>,
    },
    /// The array will never be made, or is void.
    ArrayLost {
        array: ArrayId,
        error: SwarmError,
    },
    /// The array's last action: nothing needs it any more.
    DropArray {
        array: ArrayId,
    },
    /// To be stored. Whatever rested on a convicted peer's word in this swarm is undone or lost.
    StandingChanged {
        peer: PeerId,
        standing: Standing,
    },
    /// A peer came or went, or its device or standing changed. Counters, and working or idle, change without this.
    PeersChanged,
}

/// Counts of jobs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueStats {
    pub queued: u64,
    pub running: u64,
    pub done: u64,
    pub failed: u64,
}
