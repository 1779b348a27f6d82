//! Every decision that a swarm makes, as two state machines: the [`Coordinator`] and the [`Worker`].
//!
//! Neither does I/O, reads a clock or touches bulk bytes, so a tab, the command line and the simulator run the same
//! code. A driver feeds events with `handle_event`, then drains `poll_action` and carries the actions out in order.
//! Time is a `Duration` since any fixed moment. Maps are ordered, so a seed and the events fix all that follows.
//!
//! Bytes stay in the driver's reference-counted chunk store. Each chunk that the driver stores for a machine, as an
//! event tells it, is given back by exactly one `ReleaseChunk` action.

mod context;
mod coordinator;
mod job;
mod peer;
mod plan;
mod ranges;
mod report;
mod transfer;
mod worker;

pub use coordinator::{
    Action, Admit, Coordinator, CoordinatorOptions, Event, Lot, MAX_JOBS, MergeOutcome, QueueStats, Ticket,
};
pub use job::JobSnapshot;
pub use peer::{History, LinkKind, PeerStatus, PeerView};
pub use plan::{Check, JobPlan, Priority, SplitSource, Strategy, Verify, VerifyMode};
pub use report::{
    PeerReport, PieceKind, PieceOutcome, PieceRecord, Progress, Report, ShareStatus, Verdict, Verification, Waiting,
};
pub use transfer::Route;
pub use worker::{Run, RunId, RunOutput, Worker, WorkerAction, WorkerEvent, WorkerOptions, WorkerStatus, WorkerView};
