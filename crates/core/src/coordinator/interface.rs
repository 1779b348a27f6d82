//! What goes into a coordinator and what comes out.

use std::ops::Range;

use serde::Serialize;
use tabswarm_protocol::{ArrayRef, ChunkRef, Hash, JobId, Message, PeerId, SwarmError};

use crate::{JobPlan, JobSnapshot, LinkKind, PieceRecord, Progress, Report};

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
    /// Peers removed in earlier runs.
    pub removed: Vec<PeerId>,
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

/// Pairs an action with the event that answers it. An answer that is no longer needed does no harm.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub(crate) job: JobId,
    pub(crate) piece: u64,
    pub(crate) number: u64,
}

/// One of a job's accumulators, below its `max_lots`. The job's result is all of them merged.
///
/// Work is undone a lot at a time, so each holds the work of as few peers as can be.
pub type Lot = u16;

#[derive(Debug)]
pub enum Event {
    /// The time of [`poll_deadline`](crate::Coordinator::poll_deadline) has come.
    DeadlinePassed,

    /// A peer has proved its key. This replaces any link that it had.
    Linked {
        peer: PeerId,
        link: LinkKind,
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
    /// Dismisses the peer, now and whenever it comes back. Its accepted work stands.
    PeerRemoved {
        peer: PeerId,
    },

    /// The driver picks ids, in rising order. [`Action::JobEnded`] always follows, at once if the job is refused.
    JobSubmitted {
        job: JobId,
        plan: Box<JobPlan>,
    },
    /// Fails the job and its dependents. For a job that was never submitted, it fails later dependents only.
    JobAborted {
        job: JobId,
        error: SwarmError,
    },
    /// Asks for an [`Action::Snapshot`], which comes unless the job ends first.
    SnapshotWanted {
        job: JobId,
    },

    /// Puts `array` on `peers` and keeps it there, under an `id` that is new. Its chunks must stay in the store until
    /// [`Action::Placed`].
    Place {
        id: u64,
        array: ArrayRef,
        peers: Vec<PeerId>,
    },
    /// Lets the peers evict what was placed.
    Release {
        id: u64,
    },

    /// One array for each span asked for, with its chunks now in the store. An error fails the job.
    PartsMade {
        ticket: Ticket,
        parts: Result<Vec<ArrayRef>, SwarmError>,
    },
    /// Answers [`Action::Check`] and [`Action::Compare`]: whether the result passed. A malformed one does not. An
    /// error, such as the user's function throwing, fails the job.
    Judged {
        ticket: Ticket,
        has_passed: Result<bool, SwarmError>,
    },
    Merged {
        ticket: Ticket,
        outcome: MergeOutcome,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum MergeOutcome {
    Merged,
    /// Nothing was merged: no honest worker makes such a result.
    Malformed,
    /// Nothing was merged: these lots hold other values for words that it writes.
    ///
    /// The job fails with `error` if trusted devices confirm both writers.
    Conflict {
        lots: Vec<Lot>,
        error: SwarmError,
    },
    /// The job cannot go on.
    Failed(SwarmError),
}

/// Chunks named by an action are in the store when it is polled; a later action may release them.
///
/// `Merge`, `DropLot`, `Snapshot` and `JobEnded` must take effect in order. Other answers may come in any order.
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

    /// Read bytes of the job's on-demand split sources, each given by its index in `splits`.
    MakeParts {
        ticket: Ticket,
        job: JobId,
        spans: Vec<(usize, Range<u64>)>,
    },
    /// Run the job's check on a piece's result.
    Check {
        ticket: Ticket,
        job: JobId,
        units: Range<u64>,
        result: ArrayRef,
    },
    /// Decide whether `result` is within the job's tolerance of `reference`.
    Compare {
        ticket: Ticket,
        job: JobId,
        units: Range<u64>,
        reference: ArrayRef,
        result: ArrayRef,
    },
    /// Merge all of `result` into `lot`, or none of it.
    Merge {
        ticket: Ticket,
        job: JobId,
        lot: Lot,
        units: Range<u64>,
        result: ArrayRef,
    },
    /// Undo everything merged into `lot`, which may then be used again.
    DropLot {
        job: JobId,
        lot: Lot,
    },
    /// Describes the lots as they are after the actions before this one.
    Snapshot {
        job: JobId,
        snapshot: Box<JobSnapshot>,
    },

    Progress {
        job: JobId,
        progress: Progress,
    },
    PieceEnded {
        job: JobId,
        record: PieceRecord,
    },
    /// The job's last action. On success the lots together hold every unit once.
    JobEnded {
        job: JobId,
        result: Result<Box<Report>, SwarmError>,
    },
    /// The peers that now hold the array: those that were asked, less any that left or fell silent.
    Placed {
        id: u64,
        result: Result<Vec<PeerId>, SwarmError>,
    },
    /// Running jobs have undone this peer's work. Finished ones that it had a part in may be wrong.
    PeerConvicted {
        peer: PeerId,
    },
    /// A peer came or went, or its device or standing changed. Counters, and working or idle, change without this.
    PeersChanged,
}

/// Counts of jobs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueStats {
    pub queued: u64,
    pub running: u64,
    pub done: u64,
    pub failed: u64,
}
