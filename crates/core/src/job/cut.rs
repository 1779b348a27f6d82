//! Cutting the next piece for a peer: whether, how large, and where.

use std::ops::Range;

use tabswarm_protocol::{Manner, PeerId, limits::LEAST_NAMED_BYTES};

use super::{Job, homes::Homes, piece::Piece};
use crate::{PieceKind, Strategy, context::Context, peer::Peer, ranges::len};

/// A peer with this many results awaiting judgement gets no new work. It bounds the results held.
const MAX_PENDING: usize = 16;
/// A job that cannot take longer than this need not be timed on a few units first.
const MOMENT_S: f64 = 0.1;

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
        if !self.has_uncut()
            || !self.crew.is_worker(cx, peer)
            || !self.cursor.is_its_turn(cx, &self.plan, &self.crew, peer)
            || self.crew.is_sidelined(peer)
            || self.is_climbing(peer)
            || self.awaits_inputs(peer)
        {
            return None;
        }
        // The first two pieces go one at a time, to time the peer with no queue in the way.
        let share = self.crew.shares.get(&peer.id);
        let is_being_timed =
            share.is_some_and(|share| share.speed.samples < 2) && peer.running().any(|lease| lease.job == self.id);
        if (is_being_timed && !peer.is_local()) || (share.is_some() && self.pieces.unsettled(peer.id) >= MAX_PENDING) {
            return None;
        }
        self.cursor.homes.get_or_insert_with(|| Homes::find(cx, &self.plan, &self.crew));
        let is_a_moments_work = self.is_a_moments_work_for(cx, peer);
        if is_being_timed && !is_a_moments_work {
            return None;
        }
        let (sizing, uncut) = (self.sizing(), self.backlog.uncut());
        let round_units = self.cursor.round_units(cx, &sizing, peer);
        let mut size = round_units
            .unwrap_or_else(|| if is_a_moments_work { self.backlog.units() } else { sizing.natural_units(cx, peer) });
        size = size.min(self.plan.max_piece_units.unwrap_or(u64::MAX));
        size = size.min(self.crew.shares.get(&peer.id).map_or(u64::MAX, |share| share.max_units));
        let follows_data = matches!(self.plan.strategy, Strategy::Throughput | Strategy::DataLocal);
        let (run, is_retry) = match (self.backlog.next_retry(), self.cursor.homes()) {
            (Some((units, trouble)), _) => {
                // Halving closes in on the units that do the harm, and spares the others.
                if trouble.harm >= 2 || trouble.missed_deadlines > 0 {
                    size = size.min(len(units).div_ceil(2));
                }
                (units.clone(), true)
            }
            (None, _) if self.plan.task.state_bytes().is_some() => {
                (self.legs.run_for(&self.plan.task, uncut, size)?, false)
            }
            (None, Some(homes)) if follows_data => (homes.run_near(cx, peer, uncut, &self.crew, &self.costs)?, false),
            (None, _) => (self.cursor.run_for(&self.plan, uncut, peer.id)?, false),
        };
        let units = sizing.fit(peer, run, size.min(sizing.auditable_units(cx, peer)));
        (self.costs.has_room(peer, &units)
            && self.costs.is_worth_sending(cx, peer, &units, &self.crew, self.backlog.units()))
        .then(|| Offer { units, is_retry, round_units: round_units.unwrap_or(1) })
    }

    /// Whether this is the coordinator's own device, and sure to be done before a large result could come from elsewhere.
    fn is_a_moments_work_for(&mut self, cx: &Context, peer: &Peer) -> bool {
        let task = &self.plan.task;
        let Some(unit_flops) = task.flops_per_unit().or(self.plan.most_flops_per_unit).filter(|_| peer.is_local())
        else {
            return false;
        };
        let (first, uncut_units) = (task.fit(0..task.units()), self.backlog.units());
        let mut others = self.crew.workers(cx).filter(|other| !other.is_local());
        self.plan.strategy == Strategy::Throughput
            && unit_flops * task.units() as f64 / (peer.gflops() * 1e9) < MOMENT_S
            && task.max_result_bytes(first.clone()) >= LEAST_NAMED_BYTES
            && !others.any(|other| self.costs.is_worth_sending(cx, other, &first, &self.crew, uncut_units))
    }

    /// Leases what [`Job::offer`] has just offered, unless the peer must wait for the inputs.
    pub fn cut(&mut self, cx: &mut Context, peer: PeerId, offer: Offer) {
        if !self.plan.splits.is_empty() && len(&offer.units) < self.plan.task.units() {
            self.fetch_inputs(cx);
        }
        if !self.make_ready_for(cx, peer) {
            return;
        }
        let Offer { units, is_retry, round_units } = offer;
        let trouble = self.backlog.take(&units).expect("the units were just offered");
        let (number, is_portable) = (cx.next_number(), self.ladder.is_portable);
        self.cursor.advance(number, peer, (!is_retry).then_some(units.end), round_units);
        // Under these strategies it is now another peer's turn.
        cx.has_new_work |= matches!(self.plan.strategy, Strategy::RoundRobin | Strategy::LeastBusy);
        self.pieces.put(Piece::new(number, units, trouble, is_portable));
        let kind = if is_retry { PieceKind::Retry } else { PieceKind::Work };
        self.lease(cx, number, peer, kind, Manner { is_portable, is_inspected: false });
    }
}
