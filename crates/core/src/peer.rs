//! What the coordinator knows of one peer, across jobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;
use tabswarm_protocol::{ArrayRef, ChunkRef, DeviceInfo, Hash, JobNumber, Limits, PeerId};

use crate::{
    Route, Standing,
    transfer::{Delivery, Incoming},
};

/// The rate assumed of a link until it is measured. Data channels carry 5 to 55 MB/s.
const ASSUMED_LINK_BYTES_PER_S: f64 = 10e6;
/// No claim of speed counts for more than the fastest devices do, or so little that it rounds to nothing.
const BELIEVABLE_GFLOPS: (f64, f64) = (0.01, 200_000.0);
/// The longest that a peer is left without work after failing.
const MAX_REST: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum LinkKind {
    /// The coordinator's own device, which is trusted.
    Local,
    Direct,
    Relay,
}

/// A linked peer, as the user sees it.
#[derive(Debug, Clone, PartialEq, Serialize, ts_rs::TS)]
#[ts(rename = "Peer")]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PeerView {
    pub id: PeerId,
    pub name: String,
    /// Empty while it has no device.
    pub adapter: String,
    pub is_software: bool,
    pub reported_gflops: f64,
    /// Its speed on the last long job, scaled by that of a trusted device or else the typical peer.
    pub observed_gflops: Option<f64>,
    pub link: LinkKind,
    pub round_trip_ms: Option<f64>,
    pub status: PeerStatus,
    pub is_trusted: bool,
    pub standing: Standing,
    pub affinity: Option<String>,
    /// The pieces that it has yet to answer.
    pub queued_pieces: usize,
    /// How long it has been linked, over all its links.
    pub linked_ms: f64,
    pub history: History,
    /// Whether it is the CPU that stands in for a GPU that the coordinator lacks.
    #[serde(skip)]
    pub is_stand_in: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum PeerStatus {
    /// It waits for approval.
    Pending,
    Idle,
    Working,
    Paused,
    NoDevice,
    /// It missed a deadline and has said nothing since.
    Stalled,
    /// It was proved wrong, and gets no more work.
    Rejected,
}

/// A peer's record with this coordinator, over all its links.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct History {
    /// Pieces that it answered with a result, second opinions included.
    pub pieces: u64,
    pub items: u64,
    /// Errors, missed deadlines and wrong results.
    pub failures: u64,
    pub audits_passed: u64,
    pub busy_ms: f64,
    /// From assignment to answer.
    pub mean_piece_ms: f64,
    /// Bytes of inputs that the coordinator sent it.
    pub sent_bytes: u64,
    /// Bytes of inputs that other peers sent it.
    pub from_peers_bytes: u64,
    /// Bytes of results received from it.
    pub received_bytes: u64,
    /// How long chunks were on their way to or from it.
    pub transfer_ms: f64,
    /// The part of that in which it also had a piece to work on.
    pub overlapped_ms: f64,
}

/// What outlives a link.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reputation {
    pub history: History,
    pub observed_gflops: Option<f64>,
    /// How long its earlier links lasted.
    pub linked: Duration,
    /// Failures since its last result.
    pub strikes: u32,
    pub rests_until: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    AwaitingHello,
    AwaitingApproval,
    Admitted,
}

/// A peer's slot for a piece, from the assignment until its result has come. What it answered is the piece's to keep.
#[derive(Debug, Clone)]
pub(crate) struct Lease {
    pub job: JobNumber,
    pub piece: u64,
    pub is_running: bool,
    /// The time that the piece should take, where the peer's rate is known.
    pub expected: Duration,
    /// How long the peer may show no progress; `None` while the next move is the coordinator's.
    pub patience: Option<Duration>,
    pub since: Duration,
    /// The bytes of its parts, and of the task's whole arrays.
    pub input_bytes: (u64, u64),
    /// Whether its job is tiny, and has next to no inputs.
    pub is_tiny: bool,
    /// `None` while the driver makes them.
    pub parts: Option<Vec<ArrayRef>>,
    /// The chunks of the parts that the driver made for it.
    pub made: Vec<Hash>,
    /// How often its inputs were sent again after an eviction.
    pub resends: u32,
}

#[derive(Debug)]
pub(crate) struct Peer {
    pub id: PeerId,
    pub link: LinkKind,
    pub is_trusted: bool,
    pub standing: Standing,
    /// The same for peers at one address, where the server says.
    pub origin: Option<Hash>,
    /// The same for peers on one network.
    pub network: Option<Hash>,
    pub is_open_to_peers: bool,
    /// What it may still be sent, if it has a data limit. One message may overdraw it.
    pub credit: Option<i64>,
    pub admission: Admission,
    pub name: String,
    pub device: Option<DeviceInfo>,
    pub memory_bytes: u64,
    pub max_pieces: usize,
    pub affinity: Option<String>,
    pub linked_at: Duration,
    pub is_paused: bool,
    pub is_stalled: bool,
    pub reputation: Reputation,
    pub leases: BTreeMap<u64, Lease>,
    pub last_answer_at: Duration,
    /// How long its latest pieces took, each from the answer before. Absent until it has answered.
    pub recent_service: Option<Duration>,
    /// How much more of its time each client has had than the one that has had least.
    pub time_by_client: BTreeMap<u32, Duration>,
    pub pinged_at: Option<Duration>,
    pub round_trip: Option<Duration>,
    /// The jobs whose tasks it knows.
    pub tasks: BTreeSet<JobNumber>,
    /// The chunks that it has or that are on their way.
    pub chunks: BTreeSet<Hash>,
    /// Those on their way.
    pub incoming: BTreeMap<Hash, Incoming>,
    /// What it must get, by the number of the lease or placement.
    pub deliveries: BTreeMap<u64, Delivery>,
    /// The peers that it was told to meet.
    pub neighbours: BTreeMap<PeerId, Route>,
    /// When the meetings that failed may be tried again, and how often that has been done.
    pub meeting_retry: (Duration, u32),
    /// The bytes that it is sending to them.
    pub upload_bytes: u64,
    /// Whether they have kept it waiting, so that the coordinator makes its present deliveries.
    pub is_let_down: bool,
    /// The chunks of results that it owes, with their leases.
    pub owed: Vec<(ChunkRef, u64)>,
    /// When a chunk last crossed the link, or the link last went from idle to busy.
    pub last_transfer_at: Duration,
    link_bytes: f64,
    link_seconds: f64,
}

impl Peer {
    pub fn new(id: PeerId, link: LinkKind, is_trusted: bool, reputation: Reputation, now: Duration) -> Self {
        Self {
            id,
            link,
            is_trusted,
            standing: Standing::Good,
            origin: None,
            network: None,
            is_open_to_peers: false,
            credit: None,
            admission: Admission::AwaitingHello,
            name: String::new(),
            device: None,
            memory_bytes: 0,
            max_pieces: 1,
            affinity: None,
            linked_at: now,
            is_paused: false,
            is_stalled: false,
            reputation,
            leases: BTreeMap::new(),
            last_answer_at: Duration::ZERO,
            recent_service: None,
            time_by_client: BTreeMap::new(),
            pinged_at: None,
            round_trip: None,
            tasks: BTreeSet::new(),
            chunks: BTreeSet::new(),
            incoming: BTreeMap::new(),
            deliveries: BTreeMap::new(),
            neighbours: BTreeMap::new(),
            meeting_retry: (Duration::ZERO, 0),
            upload_bytes: 0,
            is_let_down: false,
            owed: Vec::new(),
            last_transfer_at: Duration::ZERO,
            link_bytes: ASSUMED_LINK_BYTES_PER_S / 10.0,
            link_seconds: 0.1,
        }
    }

    /// Whether it could be given work now or after a rest.
    pub fn is_present(&self) -> bool {
        self.is_admitted() && self.device.is_some() && !(self.is_paused || self.is_stalled || self.is_convicted())
    }

    pub fn has_credit(&self) -> bool {
        self.credit.is_none_or(|credit| credit > 0)
    }

    pub fn charge(&mut self, bytes: u64) {
        self.credit = self.credit.map(|credit| credit.saturating_sub_unsigned(bytes));
    }

    /// Whether it has shown no progress on one of its leases for longer than that allows.
    pub fn is_overdue(&self, lease: &Lease, now: Duration) -> bool {
        lease.patience.is_some_and(|patience| now > lease.since.max(self.last_transfer_at) + patience)
    }

    pub fn is_convicted(&self) -> bool {
        self.standing == Standing::Convicted
    }

    pub fn is_admitted(&self) -> bool {
        self.admission == Admission::Admitted
    }

    pub fn vendor(&self) -> &str {
        self.device.as_ref().map_or("", |device| &device.vendor)
    }

    pub fn is_local(&self) -> bool {
        self.link == LinkKind::Local
    }

    /// Whether it is the coordinator's CPU, which meets no shader's needs. Jobs that it cannot run take it to be absent.
    pub fn is_stand_in(&self) -> bool {
        self.is_local() && self.device.as_ref().is_some_and(|device| device.limits == Limits::default())
    }

    pub fn running(&self) -> impl Iterator<Item = &Lease> {
        self.leases.values().filter(|lease| lease.is_running)
    }

    /// How long the pieces that it holds should take.
    pub fn backlog(&self) -> Duration {
        self.running().map(|lease| lease.expected).sum()
    }

    pub fn reported_gflops(&self) -> f64 {
        self.device.as_ref().map_or(0.0, |device| device.gflops)
    }

    /// What sizes its first piece of a job: its own word, until it has been seen to work.
    pub fn gflops(&self) -> f64 {
        let gflops = self.reputation.observed_gflops.unwrap_or_else(|| self.reported_gflops());
        gflops.max(BELIEVABLE_GFLOPS.0).min(BELIEVABLE_GFLOPS.1)
    }

    pub fn transfer_seconds(&self, bytes: f64) -> f64 {
        if self.is_local() { 0.0 } else { bytes * self.link_seconds / self.link_bytes }
    }

    /// Notes a chunk that came or went, with its size if it crossed the coordinator's link.
    pub fn note_transfer(&mut self, now: Duration, len_bytes: Option<u32>) {
        let took = now - std::mem::replace(&mut self.last_transfer_at, now);
        // A small chunk times the link's delay, not its rate.
        if let Some(len_bytes) = len_bytes.filter(|&len_bytes| len_bytes >= 128 << 10) {
            self.link_bytes = 0.8 * self.link_bytes + f64::from(len_bytes);
            self.link_seconds = 0.8 * self.link_seconds + took.as_secs_f64();
        }
        let is_computing =
            self.leases.iter().any(|(number, lease)| lease.is_running && !self.deliveries.contains_key(number));
        self.reputation.history.transfer_ms += milliseconds(took);
        self.reputation.history.overlapped_ms += if is_computing { milliseconds(took) } else { 0.0 };
    }

    /// Call before adding to `deliveries` or `owed`.
    pub fn begin_transfer(&mut self, now: Duration) {
        if self.incoming.is_empty() && self.deliveries.is_empty() && self.owed.is_empty() {
            self.last_transfer_at = now;
        }
    }

    pub fn note_answer(&mut self, now: Duration, items: u64, turnaround: Duration, busy: Duration) {
        let service = turnaround.min(now - std::mem::replace(&mut self.last_answer_at, now));
        self.recent_service = Some(self.recent_service.map_or(service, |recent| (recent * 3 + service) / 4));
        self.reputation.strikes = 0;
        let history = &mut self.reputation.history;
        history.pieces += 1;
        history.items = history.items.saturating_add(items);
        history.busy_ms += milliseconds(busy);
        history.mean_piece_ms += (milliseconds(turnaround) - history.mean_piece_ms) / history.pieces as f64;
    }

    /// Counts a failure. Each in a row doubles the time without work, but those that come during that time are of one cause.
    pub fn strike(&mut self, now: Duration) {
        let reputation = &mut self.reputation;
        reputation.history.failures += 1;
        if now >= reputation.rests_until {
            let rest = Duration::from_millis(250) * (1 << reputation.strikes.min(10));
            (reputation.rests_until, reputation.strikes) = (now + rest.min(MAX_REST), reputation.strikes + 1);
        }
    }

    pub fn view(&self, now: Duration) -> PeerView {
        let status = match () {
            () if self.admission != Admission::Admitted => PeerStatus::Pending,
            () if self.is_convicted() => PeerStatus::Rejected,
            () if self.is_stalled => PeerStatus::Stalled,
            () if self.is_paused => PeerStatus::Paused,
            () if self.device.is_none() => PeerStatus::NoDevice,
            () if self.running().next().is_some() => PeerStatus::Working,
            () => PeerStatus::Idle,
        };
        PeerView {
            id: self.id,
            name: self.name.clone(),
            adapter: self.device.as_ref().map(|device| device.adapter.clone()).unwrap_or_default(),
            is_software: self.device.as_ref().is_some_and(|device| device.is_software),
            reported_gflops: self.reported_gflops(),
            observed_gflops: self.reputation.observed_gflops,
            link: self.link,
            round_trip_ms: self.round_trip.map(milliseconds),
            status,
            is_trusted: self.is_trusted,
            standing: self.standing,
            affinity: self.affinity.clone(),
            queued_pieces: self.running().count(),
            linked_ms: milliseconds(self.reputation.linked + (now - self.linked_at)),
            history: self.reputation.history,
            is_stand_in: self.is_stand_in(),
        }
    }
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// An estimate as a duration, capped at a day so that sums and multiples of it cannot overflow.
pub(crate) fn seconds(estimate: f64) -> Duration {
    Duration::try_from_secs_f64(estimate.min(86_400.0)).unwrap_or_default()
}
