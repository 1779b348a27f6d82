//! Run a WGSL compute shader on a swarm of browser tabs and native peers, and get the answer that one GPU would give.
//!
//! A [`Swarm`] coordinates: it hands out a join link, cuts each [`Run`] or [`Map`] over whoever opens it, and checks what comes
//! back. A [`Volunteer`] lends a GPU. Both need a running `tabswarm-server` to find each other.
//!
//! Natively each of them works on a thread of its own, so any executor can await the futures here.
//!
//! ```no_run
#![doc = include_str!("../examples/squares.rs")]
//! ```
//!
//! This crate is the driver. The decisions are made in `tabswarm-core`, whose actions it carries out on links, devices
//! and storage.

mod array;
mod chunked;
mod collective;
mod data_parallel;
mod driver;
mod engine;
pub mod events;
mod job;
mod launch;
mod map;
mod options;
mod output;
mod preload;
mod resident;
mod run;
mod sleep;
mod source;
mod spec;
mod stats;
pub mod store;
mod swarm;
mod volunteer;
mod work;

pub use array::StoredArray;
pub use collective::Reduction;
pub use data_parallel::{DataParallel, Update};
pub use job::{Job, JobEvent, JobId, JobResult};
pub use map::{Finished, MakeInstance, Map, MapBind, MapSpec};
pub use options::OptionSource;
pub use output::{Array, Element, Number, Output, Outputs};
pub use run::{Kernel, Run};
pub use source::{LateBytes, MakePart, Source};
pub use spec::{CheckPiece, JobOptions, JobSpec, PieceOutputs, RunSettings, VerifyOptions};
pub use stats::{Activity, PeerStats, SwarmStats};
pub use swarm::{Swarm, SwarmOptions};
pub use tabswarm_core::{
    Admit, Coverage, Deed, Disagreement, History, LinkKind, LogEntry, PeerReport, PeerStatus, PeerView, PieceKind,
    PieceOutcome, PieceRecord, Priority, Progress, QueueStats, Reliance, Report, Resolution, Route, ShareStatus,
    Standing, StopCause, Strategy, Verdict, Verification, VerifyMode, Waiting, WorkerStatus, WorkerView,
};
pub use tabswarm_data::Tolerance;
pub use tabswarm_gpu::{Adapter, DeviceOptions, adapters, check_support};
/// The WGSL side of a [`Run`] or a [`Map`]: reflection, and what can be bound.
pub use tabswarm_kernel as kernel;
pub use tabswarm_net::{Fingerprint, JoinLink};
pub use tabswarm_protocol::{
    AddressMode, Compare, DeviceInfo, Difference, ErrorCode, FilterMode, Hash, Leg, NonFinite, PeerId, ReduceOp,
    SwarmError,
};
pub use volunteer::{Depths, Volunteer, VolunteerOptions, VolunteerView};
pub use work::{MatmulOptions, MatmulSettings, Matrix, Operand, add_product_on_cpu};

/// Told that something has changed. It runs on the driver's thread, so it should return soon.
pub type Listener<T = ()> = std::sync::Arc<dyn Fn(T) + Send + Sync>;

fn invalid(message: impl Into<String>) -> SwarmError {
    SwarmError::new(ErrorCode::InvalidArgument, message)
}

/// The state behind a handle. A listener's panic leaves it whole, so poisoning is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
