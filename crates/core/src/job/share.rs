//! One peer's part in one job.

use std::time::Duration;

use tabswarm_protocol::{Hash, SwarmError};

use crate::{Accumulator, PeerReport, ShareStatus, peer::Peer};

/// How much of the earlier pieces a rate remembers. Pieces that overlap finish in bunches, so one alone misleads.
const RATE_MEMORY: f64 = 0.7;
/// After this many pieces cut for it, a peer's pieces have stopped growing.
const RAMP_PIECES: u32 = 8;
/// Up to this many times the quickest answer, a piece's time says little of its size.
const HARDLY_LONGER: f64 = 1.5;

#[derive(Debug)]
pub(super) struct Share {
    /// Its `items` and `pieces` are filled in from the accumulators at the end.
    pub report: PeerReport,
    /// The address that it came from, where the server says.
    pub origin: Option<Hash>,
    pub refusal: Option<SwarmError>,
    /// How often its device has failed, and when last. Pieces that were out together count once.
    pub crashes: u32,
    pub crashed_at: Duration,
    pub accumulator: Option<Accumulator>,

    pub audited_units: u64,
    pub unaudited_units: u64,

    /// Lowered when an append output overflows.
    pub max_units: u64,
    /// Lowered when its device has no memory for a piece. Unlike `max_units`, it never rises again.
    pub fitting_units: u64,
    pub speed: Speed,
    /// What it adds to the job's totals: units a second, and GFLOP/s.
    pub counted: (f64, f64),
}

impl Share {
    pub fn new(peer: &Peer) -> Self {
        let share = Self::from_report(PeerReport {
            id: peer.id,
            name: peer.name.clone(),
            adapter: peer.device.as_ref().map(|device| device.adapter.clone()).unwrap_or_default(),
            reported_gflops: peer.reported_gflops(),
            is_local: peer.is_local(),
            items: 0,
            pieces: 0,
            audits: 0,
            overruled: 0,
            busy_ms: 0.0,
            status: ShareStatus::Ok,
        });
        Self { origin: peer.origin, ..share }
    }

    pub fn from_report(report: PeerReport) -> Self {
        Self {
            report,
            origin: None,
            refusal: None,
            crashes: 0,
            crashed_at: Duration::ZERO,
            accumulator: None,

            audited_units: 0,
            unaudited_units: 0,

            max_units: u64::MAX,
            fitting_units: u64::MAX,
            speed: Speed::default(),
            counted: (0.0, 0.0),
        }
    }

    /// Whether its results are thrown out.
    pub fn is_excluded(&self) -> bool {
        matches!(self.report.status, ShareStatus::Benched | ShareStatus::Rejected)
    }

    pub fn is_usable(&self) -> bool {
        !self.is_excluded() && self.refusal.is_none()
    }
}

/// A peer's pace on one kernel, as the coordinator's own clock saw it.
#[derive(Debug, Default)]
pub(super) struct Speed {
    units: f64,
    seconds: f64,
    pub samples: u32,
    own_pieces: u32,
    pub last_units: u64,
    /// The quickest answer: an upper bound on what a piece costs whatever its size.
    pub overhead_s: f64,
    /// The units and the seconds of the largest piece that took hardly longer than that.
    pub fullest: (u64, f64),
    /// Whether smaller pieces would be no quicker: one unit took that long, or pieces of different sizes did.
    pub is_overhead_certain: bool,
    /// Whether a piece has been long enough for the rate to show the device and not the delays.
    pub is_settled: bool,
}

impl Speed {
    /// Units a second. Until it is settled, the true rate may be far higher.
    pub fn rate(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.units / self.seconds)
    }

    /// `service` is the part of `turnaround` since the peer's previous answer; `busy` is the peer's own account.
    pub fn add(&mut self, units: u64, is_sized_for_it: bool, turnaround: Duration, service: Duration, busy: Duration) {
        // A second opinion on a much slower peer's piece times only the delays.
        if self.is_settled && !is_sized_for_it && units < self.last_units / 4 {
            return;
        }
        let turnaround_s = turnaround.as_secs_f64();
        // The first piece pays for compiling, and small ones say little about a much larger one.
        let is_fresh_start = self.samples < 2 || units / 4 > self.last_units;
        let (memory, least) = if is_fresh_start { (0.0, busy) } else { (RATE_MEMORY, busy / 2) };
        let seconds = service.max(least).as_secs_f64().max(1e-5);
        self.units = memory * self.units + units as f64;
        self.seconds = memory * self.seconds + seconds;
        let is_other_size = units.abs_diff(self.last_units) > self.last_units / 4;
        self.is_overhead_certain |= units == 1 || (is_other_size && (turnaround_s / self.overhead_s - 1.0).abs() < 0.1);
        self.overhead_s = if self.samples == 0 { turnaround_s } else { self.overhead_s.min(turnaround_s) };
        let is_quick = |seconds| seconds <= HARDLY_LONGER * self.overhead_s;
        let own_s = seconds.max(busy.as_secs_f64());
        if is_quick(own_s) && (units > self.fullest.0 || !is_quick(self.fullest.1)) {
            self.fullest = (units, own_s);
        }
        self.own_pieces += u32::from(is_sized_for_it);
        self.is_settled |= seconds >= 2.0 * self.overhead_s || self.own_pieces >= RAMP_PIECES;

        self.last_units = units;
        self.samples += 1;
    }

    /// Starts again from a piece that was still unfinished after `waited`.
    pub fn note_overdue(&mut self, units: u64, waited: Duration) {
        if self.samples > 0 {
            (self.units, self.seconds) = (units as f64, waited.as_secs_f64().max(1.0));
        }
    }
}
