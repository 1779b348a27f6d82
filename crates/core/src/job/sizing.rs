//! How large a piece should be.

use std::ops::Range;

use super::{
    cost::{Costs, part_bytes},
    crew::Crew,
    piece::Piece,
    share::Speed,
};
use crate::{JobPlan, Strategy, context::Context, peer::Peer, ranges::len};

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
/// A piece of a size that was once quick may take this many times as long, and at most this long, behind other users of
/// the GPU. Past that, the units are taken to have grown dearer.
const MAX_CROWDING: f64 = 16.0;
const MAX_CROWDED_PIECE_S: f64 = 3.0;
/// A piece is at most this many times the peer's last, since some parts of a grid cost more than others.
const MAX_GROWTH: u64 = 16;
/// A first piece of a kernel of unknown cost: 1,000 workgroups at 10 TFLOP/s.
const FIRST_UNITS_PER_GFLOPS: f64 = 0.1;
/// First pieces together take at most this part of a job, since they rest on the peers' word.
const FIRST_PIECES_FRACTION: f64 = 0.25;
/// A piece takes its likeliest confirmer no longer than this, or than twice what it takes its maker.
const MAX_CONFIRMING_S: f64 = 2.0;
/// A dispute that would take a trusted device longer is not put to it.
const MAX_DISPUTE_S: f64 = 30.0;

/// What sizes depend on. It changes nothing.
pub(super) struct Sizing<'a> {
    pub plan: &'a JobPlan,
    pub crew: &'a Crew,
    pub costs: &'a Costs,
    pub uncut_units: u64,
}

impl Sizing<'_> {
    /// The size that suits the peer.
    pub fn natural_units(&self, cx: &Context, peer: &Peer) -> u64 {
        let speed = self.crew.shares.get(&peer.id).map(|share| &share.speed);
        let units = match speed.and_then(|speed| Some((speed, speed.rate()?))) {
            Some((speed, rate)) => {
                let units = (rate * self.piece_seconds(cx, peer, speed, rate)).round() as u64;
                units.min(speed.last_units.saturating_mul(MAX_GROWTH))
            }
            None => {
                let safe = self.costs.nominal_rate().map_or(FIRST_UNITS_PER_GFLOPS, |rate| rate * USUAL_PIECE_S.0);
                let swarm_gflops = self.crew.census.gflops.max(peer.gflops());
                let fair = FIRST_PIECES_FRACTION * self.plan.task.units() as f64 / swarm_gflops;
                (peer.gflops() * safe.min(fair)).round() as u64
            }
        };
        self.confirmable_units(cx, peer, units.max(1))
    }

    fn piece_seconds(&self, cx: &Context, peer: &Peer, speed: &Speed, rate: f64) -> f64 {
        let swarm_rate = self.crew.rate().max(rate);
        let peers = self.crew.census.workers.max(1) as f64;
        // What the quickest answer would take now. A smaller piece would lower the rate, and so make the next smaller still.
        let (quick_units, quick_s) = speed.fullest;
        let crowding = (quick_units as f64 / quick_s / rate).min(MAX_CROWDING);
        let crowded_s = if crowding > 1.0 { (crowding * speed.overhead_s).min(MAX_CROWDED_PIECE_S) } else { 0.0 };
        // A slow answer may be all work, until it is shown not to be.
        let outweighing_s =
            (3.0 * speed.overhead_s.max(crowded_s)).min(if speed.is_overhead_certain { 9.0 } else { 2.0 });
        let fixed_bytes = self.costs.result_line().map_or(0.0, |(fixed, _)| fixed);
        let sparing_link_s = (2.0 * peers * peer.transfer_seconds(fixed_bytes)).min(MAX_STRETCHED_PIECE_S);
        let least_s = outweighing_s.max(sparing_link_s).max(peers / MAX_PIECES_PER_S);

        let job_s = self.plan.task.units() as f64 / swarm_rate;
        let mut usual_s = (job_s / PIECES_PER_PEER).clamp(USUAL_PIECE_S.0, USUAL_PIECE_S.1);
        if self.plan.is_sampled() && !peer.is_trusted {
            let referees = cx.trusted_peers().filter(|referee| referee.is_present());
            if let Some(referee_rate) = referees.filter_map(|referee| self.crew.likely_rate(referee)).reduce(f64::max) {
                usual_s = usual_s.min(MAX_AUDIT_S * referee_rate / rate);
            }
        }
        // Pieces shrink towards the end, so that everyone finishes together.
        let left_s = self.uncut_units as f64 / swarm_rate;
        usual_s.max(least_s).min(left_s / 2.0).max(least_s / 3.0).max(crowded_s).max(MIN_PIECE_S)
    }

    /// The first `size` units of `run`, or as many as the task and the peer's memory allow.
    pub fn fit(&self, peer: &Peer, run: Range<u64>, size: u64) -> Range<u64> {
        if self.plan.task.is_one_piece() {
            return run;
        }
        let size = if self.plan.strategy == Strategy::Single { u64::MAX } else { size };
        let size = size.min(self.crew.fitting_units(peer));
        let mut units = self.plan.task.fit(run.start..run.start + size.min(len(&run)));
        // Half the memory, so that the next piece can arrive while this one runs.
        let room_bytes = peer.memory_bytes.saturating_sub(self.costs.footprint.whole_bytes) / 2;
        while len(&units) > 1 && part_bytes(self.plan, units.clone(), |_| true) > room_bytes {
            units.end = units.start + len(&units) / 2;
        }
        units
    }

    /// The most units of this peer's that a trusted device may have the memory to audit.
    pub fn auditable_units(&self, cx: &Context, peer: &Peer) -> u64 {
        if peer.is_trusted || !self.plan.is_sampled() {
            return u64::MAX;
        }
        let referees = cx.trusted_peers().filter(|referee| self.crew.is_able(referee));
        referees.map(|referee| self.crew.fitting_units(referee)).max().unwrap_or(u64::MAX)
    }

    /// The most of `units`, which suit the peer, that another device could confirm in good time.
    fn confirmable_units(&self, cx: &Context, peer: &Peer, units: u64) -> u64 {
        let own_s = self.crew.likely_seconds(peer, &(0..units));
        let most = |other: &Peer| match self.crew.likely_rate(other).filter(|_| own_s > 0.0) {
            Some(rate) => {
                let overhead_s = self.crew.shares.get(&other.id).map_or(0.0, |share| share.speed.overhead_s);
                rate * MAX_CONFIRMING_S.max(2.0 * own_s).max(2.0 * overhead_s)
            }
            // Nothing is timed yet, and a first piece is meant to take a small part of a second.
            None => units as f64 * 10.0 * other.gflops() / peer.gflops(),
        };
        let confirmers = self.crew.confirmers(cx, peer).filter(|_| self.crew.needs_confirming(peer));
        let most =
            |other: &Peer| len(&self.fit(other, 0..units.min(self.plan.task.units()), (most(other) as u64).max(1)));
        confirmers.map(most).max().unwrap_or(units)
    }

    /// If nobody can confirm the piece only because it is too large, the size that someone could.
    pub fn smaller_to_confirm(&self, cx: &Context, piece: &Piece) -> Option<u64> {
        let is_there = |peer: &&Peer| self.crew.is_able(peer) && (peer.is_trusted || self.crew.is_invited(cx, peer));
        let others = cx.peers.values().filter(is_there).filter(|peer| !piece.involves(peer.id));
        let most = others.map(|peer| len(&self.fit(peer, piece.units.clone(), u64::MAX))).max()?;
        (most < len(&piece.units)).then_some(most)
    }

    /// The size of piece that a trusted device could settle soon, if this one is too long for it, too large or too far back in line.
    pub fn smaller_case(&self, cx: &Context, piece: &Piece) -> Option<u64> {
        let referees = || cx.trusted_peers().filter(|peer| self.crew.is_able(peer));
        let (units, is_begun) = (len(&piece.units), piece.attempts.iter().any(|attempt| attempt.is_trusted));
        let fitting = referees().map(|peer| self.crew.fitting_units(peer)).max()?;
        if fitting < units {
            return Some(fitting.max(1));
        }
        let rate = referees().filter_map(|peer| self.crew.likely_rate(peer)).reduce(f64::max)?;
        let is_too_long = units as f64 / rate > MAX_DISPUTE_S && units > 1;
        // The disputes ahead of it will show who lies, and the peers can run it again long before its turn.
        let is_far_back = piece
            .wanted
            .is_some_and(|want| want.rank == 0 && (cx.now - want.since).as_secs_f64() > 2.0 * MAX_DISPUTE_S);
        ((is_too_long || is_far_back) && !is_begun && !self.plan.task.is_one_piece())
            .then(|| ((rate * MAX_DISPUTE_S / 8.0) as u64).max(1))
    }
}
