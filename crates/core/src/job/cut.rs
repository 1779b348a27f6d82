//! Cutting the next piece for a peer: whether, how large, and where.

use std::ops::{Bound, Range};

use tabswarm_protocol::{PeerId, Work};

use super::{
    Job,
    cost::part_bytes,
    is_sampled,
    piece::{Piece, Trouble},
    share::Speed,
};
use crate::{PieceKind, Strategy, context::Context, peer::Peer, ranges::len};

/// A piece is never planned shorter, so that its messages and readback stay a small part of it.
const MIN_PIECE_S: f64 = 0.05;
/// The usual range. Short jobs get short pieces, for smooth progress and enough draws; a long piece is much to lose.
const USUAL_PIECE_S: (f64, f64) = (0.1, 1.0);
const PIECES_PER_PEER: f64 = 200.0;
/// The most pieces a second that a coordinator asks for. Large swarms get longer pieces.
const MAX_PIECES_PER_S: f64 = 500.0;
/// Where it can be helped, a piece takes a trusted device no longer than this to audit.
const MAX_AUDIT_S: f64 = 5.0;
/// The longest that a piece is stretched so that results of a fixed size leave room on the link.
const MAX_STRETCHED_PIECE_S: f64 = 30.0;
/// A piece is at most this many times the peer's last, since some parts of a grid cost more than others.
const MAX_GROWTH: u64 = 16;
/// A first piece of a kernel of unknown cost: 1,000 workgroups at 10 TFLOP/s.
const FIRST_UNITS_PER_GFLOPS: f64 = 0.1;
/// First pieces together take at most this part of a job, since they rest on the peers' word.
const FIRST_PIECES_FRACTION: f64 = 0.25;
/// A peer with this many results awaiting judgement gets no new work. It bounds the results held.
const MAX_PENDING: u32 = 16;

/// The piece that a peer would get.
#[derive(Debug)]
pub(crate) struct Offer {
    units: Range<u64>,
    is_retry: bool,
    round_units: u64,
}

impl Job {
    /// The piece that the job has for this peer now, if any.
    pub fn offer(&mut self, cx: &Context, peer: &Peer) -> Option<Offer> {
        if !self.has_uncut() || !self.is_worker(cx, peer) || !self.is_its_turn(cx, peer) {
            return None;
        }
        if let Some(share) = self.shares.get(&peer.id) {
            // The first two pieces go one at a time, to time the peer with no queue in the way.
            if share.pending >= MAX_PENDING || (share.running > 0 && share.speed.samples < 2) {
                return None;
            }
        }
        if self.cells.is_none() {
            self.cells = Some(self.find_cells(cx));
        }
        let round_units = self.round_units(cx, peer);
        let mut size = round_units.unwrap_or_else(|| self.natural_units(cx, peer));
        size = size.min(self.plan.max_piece_units.unwrap_or(u64::MAX));
        size = size.min(self.shares.get(&peer.id).map_or(u64::MAX, |share| share.max_units));
        let follows_data = matches!(self.plan.strategy, Strategy::Throughput | Strategy::DataLocal);
        let (run, is_retry) = match self.retries.front() {
            Some((units, trouble)) => {
                // Halving closes in on the units that do the harm, and spares the others.
                if trouble.harm >= 2 || trouble.missed_deadlines > 0 {
                    size = size.min(len(units).div_ceil(2));
                }
                (units.clone(), true)
            }
            None if self.has_homes() && follows_data => (self.run_near(cx, peer)?, false),
            None => (self.run_for(peer.id)?, false),
        };
        let units = self.fit(peer, run, size.min(self.auditable_units(cx, peer)));
        (self.has_room(peer, &units) && self.is_worth_sending(cx, peer, &units)).then(|| Offer {
            units,
            is_retry,
            round_units: round_units.unwrap_or(1),
        })
    }

    /// Leases what [`Job::offer`] has just offered.
    pub fn cut(&mut self, cx: &mut Context, peer: PeerId, offer: Offer) {
        let Offer { units, is_retry, round_units } = offer;
        let mut trouble = Trouble::default();
        if is_retry && let Some((rest, its_trouble)) = self.retries.front_mut() {
            (rest.start, trouble) = (units.end, *its_trouble);
            if rest.is_empty() {
                self.retries.pop_front();
            }
        } else {
            self.uncut.remove(units.clone());
        }
        self.uncut_units -= len(&units);
        self.round = Some((peer, round_units));
        self.last_turn = cx.next_number();
        // Under these strategies it is now another peer's turn.
        cx.has_new_work |= matches!(self.plan.strategy, Strategy::RoundRobin | Strategy::LeastBusy);
        let (number, end) = (self.last_turn, units.end);
        self.pieces.insert(number, Piece::new(number, units, trouble));
        self.lease(cx, number, peer, if is_retry { PieceKind::Retry } else { PieceKind::Work });
        if !is_retry {
            self.share_mut(peer).next_unit = Some(end);
        }
    }

    /// Whether the job's strategy lets the peer have the next piece.
    fn is_its_turn(&self, cx: &Context, peer: &Peer) -> bool {
        match self.plan.strategy {
            Strategy::Throughput => true,
            Strategy::DataLocal | Strategy::Single => self.census.favoured.contains(&peer.id),
            Strategy::RoundRobin => {
                let after = self.round.map_or(Bound::Unbounded, |(last, _)| Bound::Excluded(last));
                let mut order = cx.peers.range((after, Bound::Unbounded)).chain(&cx.peers).map(|(_, peer)| peer);
                order.find(|next| self.is_ready_worker(cx, next)).is_some_and(|next| next.id == peer.id)
            }
            Strategy::LeastBusy => {
                let is_free = |peer: &Peer| peer.running().next().is_none();
                let has_worked_less = |other: &Peer| other.reputation.history.busy_ms < peer.reputation.history.busy_ms;
                is_free(peer)
                    && !cx.peers.values().any(|o| has_worked_less(o) && is_free(o) && self.is_ready_worker(cx, o))
            }
        }
    }

    fn is_ready_worker(&self, cx: &Context, peer: &Peer) -> bool {
        peer.reputation.rests_until <= cx.now && self.is_worker(cx, peer)
    }

    /// The size that all pieces of this round have: what suits the slowest peer.
    fn round_units(&self, cx: &Context, peer: &Peer) -> Option<u64> {
        (self.plan.strategy == Strategy::RoundRobin).then(|| match self.round {
            Some((last, units)) if last < peer.id => units,
            _ => self.workers(cx).map(|worker| self.natural_units(cx, worker)).min().unwrap_or(1),
        })
    }

    /// The size that suits the peer.
    fn natural_units(&self, cx: &Context, peer: &Peer) -> u64 {
        let speed = self.shares.get(&peer.id).map(|share| &share.speed);
        let units = match speed.and_then(|speed| Some((speed, speed.rate()?))) {
            Some((speed, rate)) => {
                let units = (rate * self.piece_seconds(cx, peer, speed, rate)).round() as u64;
                units.min(speed.last_units.saturating_mul(MAX_GROWTH))
            }
            None => {
                let safe = self.nominal_rate().map_or(FIRST_UNITS_PER_GFLOPS, |rate| rate * USUAL_PIECE_S.0);
                let swarm_gflops = self.census.gflops.max(peer.gflops());
                let fair = FIRST_PIECES_FRACTION * self.plan.task.units() as f64 / swarm_gflops;
                (peer.gflops() * safe.min(fair)).round() as u64
            }
        };
        units.max(1)
    }

    fn piece_seconds(&self, cx: &Context, peer: &Peer, speed: &Speed, rate: f64) -> f64 {
        let swarm_rate = self.totals.0.max(rate);
        let peers = self.census.workers.max(1) as f64;
        // A slow answer may be all work, until it is shown not to be.
        let outweighing_s = (3.0 * speed.overhead_s).min(if speed.is_overhead_certain { 9.0 } else { 2.0 });
        let fixed_bytes = self.costs.result_line().map_or(0.0, |(fixed, _)| fixed);
        let sparing_link_s = (2.0 * peers * peer.transfer_seconds(fixed_bytes)).min(MAX_STRETCHED_PIECE_S);
        let least_s = outweighing_s.max(sparing_link_s).max(peers / MAX_PIECES_PER_S);

        let job_s = self.plan.task.units() as f64 / swarm_rate;
        let mut usual_s = (job_s / PIECES_PER_PEER).clamp(USUAL_PIECE_S.0, USUAL_PIECE_S.1);
        if is_sampled(&self.plan) && !peer.is_trusted {
            let referees = cx.trusted_peers().filter(|referee| referee.is_present());
            if let Some(referee_rate) = referees.filter_map(|referee| self.likely_rate(referee)).reduce(f64::max) {
                usual_s = usual_s.min(MAX_AUDIT_S * referee_rate / rate);
            }
        }
        // Pieces shrink towards the end, so that everyone finishes together.
        let left_s = self.uncut_units as f64 / swarm_rate;
        usual_s.max(least_s).min(left_s / 2.0).max(least_s / 3.0).max(MIN_PIECE_S)
    }

    /// The uncut units that the peer's piece starts on.
    ///
    /// Pieces come off the front, so that pictures fill in order. Where neighbours share input chunks, or the lots'
    /// ranges have grown many, each peer works through a stretch of its own instead.
    fn run_for(&self, peer: PeerId) -> Option<Range<u64>> {
        let first = self.uncut.iter().next();
        if self.plan.strategy == Strategy::Single || (self.plan.splits.is_empty() && !self.census.is_fragmented) {
            return first;
        }
        let own = self.shares.get(&peer).and_then(|share| self.uncut.run_from(share.next_unit?));
        own.or_else(|| match self.uncut.iter().max_by_key(len)? {
            widest if widest.start == 0 => Some(widest),
            widest => Some(widest.start + len(&widest) / 2..widest.end),
        })
    }

    /// The first `size` units of `run`, or as many as the task and the peer's memory allow.
    fn fit(&self, peer: &Peer, run: Range<u64>, size: u64) -> Range<u64> {
        if self.is_unsplittable() {
            return run;
        }
        let size = if self.plan.strategy == Strategy::Single { u64::MAX } else { size };
        let size = size.min(self.fitting_units(peer));
        let mut units = self.plan.task.fit(run.start..run.start + size.min(len(&run)));
        // Half the memory, so that the next piece can arrive while this one runs.
        let room_bytes = peer.memory_bytes.saturating_sub(self.costs.whole_bytes) / 2;
        while len(&units) > 1 && part_bytes(&self.plan, units.clone(), |_| true) > room_bytes {
            units.end = units.start + len(&units) / 2;
        }
        units
    }

    /// The most units that the peer's device may have the memory for.
    pub(super) fn fitting_units(&self, peer: &Peer) -> u64 {
        self.shares.get(&peer.id).map_or(u64::MAX, |share| share.fitting_units)
    }

    /// The most units of this peer's that a trusted device may have the memory to audit.
    fn auditable_units(&self, cx: &Context, peer: &Peer) -> u64 {
        if peer.is_trusted || !is_sampled(&self.plan) {
            return u64::MAX;
        }
        let referees = cx.trusted_peers().filter(|referee| self.is_able(referee));
        referees.map(|referee| self.fitting_units(referee)).max().unwrap_or(u64::MAX)
    }

    pub(super) fn is_unsplittable(&self) -> bool {
        self.plan.strategy == Strategy::Single && matches!(self.plan.task.work, Work::Shader(_))
    }

    /// Whether the inputs of `units` fit in the peer's memory beside those of the pieces that it holds.
    pub(super) fn has_room(&self, peer: &Peer, units: &Range<u64>) -> bool {
        let others = |job| if job == self.id { 0 } else { 1 };
        let held: u64 = peer.running().map(|lease| lease.input_bytes.0 + lease.input_bytes.1 * others(lease.job)).sum();
        held == 0
            || held + self.costs.whole_bytes + part_bytes(&self.plan, units.clone(), |_| true) <= peer.memory_bytes
    }

    /// Brings the peer's part of the job's total rate up to date.
    pub(super) fn recount(&mut self, cx: &Context, id: PeerId) {
        let gflops = cx.peers.get(&id).filter(|peer| self.is_worker(cx, peer)).map(Peer::gflops);
        let Some(share) = self.shares.get_mut(&id) else { return };
        let counted = share.speed.rate().zip(gflops).unwrap_or((0.0, 0.0));
        self.totals.0 += counted.0 - share.counted.0;
        self.totals.1 += counted.1 - share.counted.1;
        share.counted = counted;
    }
}
