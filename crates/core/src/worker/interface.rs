//! What goes into a worker and what comes out.

use std::{ops::Range, sync::Arc, time::Duration};

use serde::Serialize;
use tabswarm_protocol::{ArrayRef, ChunkRef, DeviceInfo, Hash, Manner, Message, PeerId, PieceError, SwarmError, Task};

#[derive(Debug, Clone)]
pub struct WorkerOptions {
    /// Shown to the coordinator.
    pub name: String,
    /// The most bytes of inputs that are kept. Results that wait to be pulled may take a quarter as much again.
    pub memory_bytes: u64,
    /// How many pieces it asks for at once, so that the inputs of some arrive while others run.
    pub max_pieces: u8,
    /// How many pieces are with the device at once, so that it works while one is read back.
    pub max_runs: usize,
    /// How many large results may wait to be pulled before it starts no more runs.
    pub max_results: usize,
    /// Peers with the same one share a host or a LAN, and get inputs from each other first.
    pub affinity: Option<String>,
    /// Whether it may be linked to any other peer that says so too, and not only to those on its network.
    pub is_open_to_peers: bool,
    /// The only shaders that may run, by the BLAKE3 hash of their text. The built-in matrix product always may.
    pub allowed_kernels: Option<Vec<Hash>>,
    /// Whether this is the coordinator's own device, which bans none of its owner's kernels and keeps no inputs.
    pub is_local: bool,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            name: String::new(),
            memory_bytes: 1 << 30,
            max_pieces: 6,
            max_runs: 2,
            max_results: 32,
            affinity: None,
            is_open_to_peers: false,
            allowed_kernels: None,
            is_local: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub u64);

#[derive(Debug)]
pub enum WorkerEvent {
    /// There is a new link to the coordinator. The chunk cache outlives links; nothing else does.
    Linked,
    Unlinked,
    /// Any decoded message but a chunk.
    Received(Message),
    /// A chunk from the coordinator or a peer is now in the store. Every one is taken, and released at once if unwanted.
    ChunkStored(ChunkRef),
    /// One of these two answers each [`WorkerAction::Meet`]. The second also comes when such a link ends.
    PeerLinked(PeerId),
    PeerUnlinked(PeerId),
    DeviceOpened(DeviceInfo),
    /// The runs that it had must still be finished, with [`PieceError::Device`].
    DeviceLost,
    Paused,
    Resumed,
    /// How many more bytes may cross its links, if there is a limit. A link that had none must be ended first.
    DataLeft(Option<u64>),
    /// Answers every [`WorkerAction::Run`], cancelled or not.
    RunFinished {
        run: RunId,
        outcome: Result<RunOutput, PieceError>,
    },
}

#[derive(Debug, Clone)]
pub struct RunOutput {
    /// Whole chunks as `chunks_of` cuts them, now in the store.
    pub result: ArrayRef,
    /// How long the device worked on it.
    pub busy: Duration,
}

/// One piece for the device. Its arrays' chunks stay in the store until it is finished.
#[derive(Debug, Clone)]
pub struct Assignment {
    pub id: RunId,
    /// The same allocation for all runs of a job. It is valid, and the device meets the needs that it states.
    pub task: Arc<Task>,
    /// A piece of the task.
    pub units: Range<u64>,
    pub manner: Manner,
    /// Its result is to have a name in place of a hash.
    pub is_private: bool,
    /// One for each of [`Task::part_spans`], and no longer than it.
    pub parts: Vec<ArrayRef>,
}

#[derive(Debug)]
pub enum WorkerAction {
    /// On the lane that [`Message::is_bulk`] names.
    Send(Message),
    /// As a [`Message::Chunk`]. It is in the store when this is polled; the next action may release it.
    SendChunk(Hash),
    ReleaseChunk(Hash),
    /// Open a link to another worker, which is told the same.
    Meet(PeerId),
    /// As `SendChunk`, over such a link.
    SendChunkTo {
        peer: PeerId,
        hash: Hash,
    },
    Run(Assignment),
    /// Finish this run as soon as can be.
    CancelRun(RunId),
    /// Close the link and do not reconnect: the coordinator dismissed this worker, or broke the protocol.
    Leave(SwarmError),
    /// [`Worker::view`](crate::Worker::view) has changed.
    ViewChanged,
}

/// What a volunteer is shown.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerView {
    pub status: WorkerStatus,
    pub coordinator_name: Option<String>,
    /// The name of the job that it holds pieces of.
    pub job_name: Option<String>,
    pub pieces: u64,
    pub items: u64,
    pub busy_ms: f64,
    pub cached_bytes: u64,
    /// Whether it is paused because the next piece or input might pass the data limit.
    pub is_over_data_limit: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkerStatus {
    /// It has no link, or no answer yet.
    #[default]
    Connecting,
    AwaitingApproval,
    Idle,
    Working,
    Paused,
    NoDevice,
    /// The coordinator found one of its results wrong.
    Rejected,
}
