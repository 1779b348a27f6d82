//! What a coordinator and a worker say to each other over a link.
//!
//! A message is its postcard encoding. A variant's position is its tag, so new ones go at the end.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    ArrayRef, ChunkRef, DeviceInfo, ErrorCode, Hash, JobNumber, Manner, PeerId, PieceError, SwarmError, Task,
    limits::{CHUNK_BYTES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES},
};

/// A result of up to this size follows its [`Message::Done`] unasked, which saves a round trip.
pub const SMALL_RESULT_BYTES: u64 = 64 << 10;

/// A chunk of up to this size goes on the control lane, where it shares a packet with the message that it is for.
pub const TINY_CHUNK_BYTES: u64 = 1 << 10;

/// The most leases that a worker holds, counting those whose results wait to be pulled.
pub const MAX_LEASES: usize = 64;

/// The most tasks that a worker knows at once. It is above [`MAX_LEASES`], so one can always be forgotten.
pub const MAX_TASKS: usize = 96;

/// The most chunks in a worker's cache, and so the most hashes in one message.
pub const MAX_CACHED_CHUNKS: usize = 32_768;

/// The most workers that a coordinator has one worker meet.
pub const MAX_NEIGHBOURS: usize = 24;

/// The longest text of an error. A compiler's message fits.
pub const MAX_ERROR_BYTES: usize = 8 << 10;

/// Names one attempt at one piece. It does not tell a worker whether the attempt rechecks another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LeaseId {
    /// Differs between runs of a coordinator, so that an answer meant for an earlier one counts for nothing.
    pub epoch: u32,
    pub number: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// Either way: part of an input or a result. The receiver knows it by its hash.
    Chunk(Bytes),

    /// From a worker, first on every link.
    Hello {
        name: String,
        device: Option<DeviceInfo>,
        is_paused: bool,
        /// How many bytes of inputs it will hold.
        memory_bytes: u64,
        /// The chunks that it still has from earlier links.
        cached: Vec<Hash>,
        /// How many pieces it takes before it has answered the first. Those of tiny jobs may count for less.
        max_pieces: u8,
        /// Peers with the same one share a host or a LAN.
        affinity: Option<String>,
        /// Whether it agrees to links with peers on other networks, which learn its address.
        is_open_to_peers: bool,
        /// Whether it has a data limit. Then it is sent chunks and work only on [`Message::Credit`].
        is_metered: bool,
    },
    /// From a worker: its device was opened, or lost.
    Device(Option<DeviceInfo>),
    /// From a worker: the volunteer paused, or resumed.
    Paused(bool),
    /// From a worker: this chunk has arrived.
    Stored(Hash),
    /// From a worker: it no longer has these chunks. Those that its leases need are sent again.
    Evicted(Vec<Hash>),
    /// From a worker, which is now committed to `result`. The chunks follow if it is small.
    Done { lease: LeaseId, result: ArrayRef, busy: Duration },
    /// From a worker.
    Failed { lease: LeaseId, error: PieceError },
    /// From a worker, in answer to [`Message::Ping`].
    Pong,

    /// From the coordinator: someone must approve this worker first.
    AwaitApproval,
    /// From the coordinator: the worker is in.
    Welcome { name: String },
    /// From the coordinator, before it closes the link. The worker should not come back by itself.
    Dismiss(SwarmError),
    /// From the coordinator: a result was wrong, so no more work will come.
    Rejected,
    /// From the coordinator, before a job's first lease.
    Task { job: JobNumber, name: String, task: Arc<Task> },
    /// From the coordinator, with every chunk that the worker is not known to have, in either order.
    Assign {
        lease: LeaseId,
        job: JobNumber,
        units: Range<u64>,
        parts: Vec<ArrayRef>,
        manner: Manner,
        /// Its result needs no hash. Only the coordinator's own device is told so.
        #[serde(skip)]
        is_private: bool,
    },
    /// From the coordinator: send the chunks of this result, then forget it.
    Pull(LeaseId),
    /// From the coordinator: stop this piece, or forget its result, as when a pulled one has arrived. There is no answer.
    Cancel(LeaseId),
    /// From the coordinator: forget this task and its leases.
    Forget(JobNumber),
    /// From the coordinator, to time the link or learn whether a silent worker is back.
    Ping,

    /// From the coordinator: make room for these chunks, and do not evict them until they are released.
    Keep { id: u64, chunks: Vec<ChunkRef> },
    /// From a worker, in answer to [`Message::Keep`].
    Kept { id: u64, has_room: bool },
    /// From the coordinator.
    Release(u64),
    /// From the coordinator, to two workers: open a link to each other. It carries only chunks.
    Meet(PeerId),
    /// From a worker: that link is open, or is of no use.
    Met { peer: PeerId, is_linked: bool },
    /// From the coordinator: send this chunk over that link.
    Forward { to: PeerId, hash: Hash },
    /// From a metered worker: it takes this much more [weight](Self::weight), or from now on any amount.
    Credit(Option<u64>),
}

impl Message {
    /// Whether it goes on the bulk lane. A small result's `Done` takes its chunk's lane, so that it is not overtaken.
    pub fn is_bulk(&self) -> bool {
        match self {
            Self::Chunk(bytes) => bytes.len() as u64 > TINY_CHUNK_BYTES,
            Self::Done { result, .. } => (TINY_CHUNK_BYTES + 1..=SMALL_RESULT_BYTES).contains(&result.len_bytes),
            _ => false,
        }
    }

    /// Its size as credit counts it: that of its parts that can be large. A chunk weighs its length.
    pub fn weight(&self) -> u64 {
        let listed = |chunks: usize| chunks * size_of::<ChunkRef>();
        let arrays = |arrays: &[ArrayRef]| listed(arrays.iter().map(|array| array.chunks.len()).sum());
        (match self {
            Self::Chunk(bytes) => bytes.len(),
            Self::Task { task, .. } => task.shaders().iter().map(String::len).sum::<usize>() + arrays(&task.arrays),
            Self::Assign { parts, .. } => arrays(parts),
            Self::Keep { chunks, .. } => listed(chunks.len() + 1),
            _ => 0,
        }) as u64
    }

    pub fn encode(&self) -> Bytes {
        let capacity = if let Self::Chunk(bytes) = self { bytes.len() + 8 } else { 128 };
        postcard::to_extend(self, Vec::with_capacity(capacity)).expect("every message has an encoding").into()
    }

    /// Reads what a peer sent. A chunk is a view of `bytes`; anything else takes a small multiple of their size.
    pub fn decode(bytes: &Bytes) -> Result<Self, SwarmError> {
        let violation = |what: &str| {
            let advice = "check that both ends run the same tabswarm";
            SwarmError::new(ErrorCode::ProtocolViolation, format!("a peer sent {what}; {advice}"))
        };
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Err(violation("a message over the size limit"));
        }
        let decoded = match bytes.split_first() {
            Some((0, rest)) => {
                postcard::take_from_bytes(rest).map(|(chunk, rest)| (Self::Chunk(bytes.slice_ref(chunk)), rest))
            }
            _ => postcard::take_from_bytes(bytes),
        };
        match decoded {
            Ok((message, [])) if message.is_within_bounds() => Ok(message),
            Ok((_, [])) => Err(violation("a message with a value out of range")),
            _ => Err(violation("bytes that are not a message")),
        }
    }

    /// Whether [`Message::decode`] would accept its values.
    pub fn is_within_bounds(&self) -> bool {
        let is_name = |name: &str| name.len() <= MAX_NAME_BYTES;
        let is_device = |device: &DeviceInfo| {
            is_name(&device.adapter) && is_name(&device.vendor) && (0.0..f64::INFINITY).contains(&device.gflops)
        };
        match self {
            Self::Chunk(bytes) => (1..=CHUNK_BYTES).contains(&bytes.len()),
            Self::Hello { name, device, cached, affinity, .. } => {
                is_name(name)
                    && affinity.as_deref().is_none_or(is_name)
                    && device.iter().all(is_device)
                    && cached.len() <= MAX_CACHED_CHUNKS
            }
            Self::Device(device) => device.iter().all(is_device),
            Self::Keep { chunks, .. } => chunks.len() <= MAX_CACHED_CHUNKS,
            Self::Evicted(hashes) => hashes.len() <= MAX_CACHED_CHUNKS,
            Self::Done { result, .. } => is_canonical(result),
            Self::Dismiss(error)
            | Self::Failed {
                error:
                    PieceError::Overflow(error)
                    | PieceError::Kernel(error)
                    | PieceError::Refused(error)
                    | PieceError::Device(error),
                ..
            } => error.message.len() <= MAX_ERROR_BYTES,
            Self::Welcome { name } => is_name(name),
            Self::Task { name, task, .. } => is_name(name) && task.is_valid(),
            Self::Assign { units, parts, .. } => !units.is_empty() && parts.iter().all(ArrayRef::is_well_formed),
            _ => true,
        }
    }
}

/// Whether `result` is cut into full chunks and a last one, the only way that gives equal bytes equal digests.
fn is_canonical(result: &ArrayRef) -> bool {
    result.is_well_formed()
        && result.len_bytes == result.chunks.iter().map(|chunk| u64::from(chunk.len_bytes)).sum::<u64>()
        && result.chunks.iter().rev().skip(1).all(|chunk| chunk.len_bytes as usize == CHUNK_BYTES)
}

/// Shortens `text` to at most `max_bytes`, between characters.
pub fn clip(mut text: String, max_bytes: usize) -> String {
    text.truncate((0..=max_bytes.min(text.len())).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0));
    text
}
