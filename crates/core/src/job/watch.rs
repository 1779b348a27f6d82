//! What a job does as time passes: it counts its peers, notices that it is stuck, and races its stragglers.

use std::time::Duration;

use tabswarm_protocol::{Manner, PeerId, message::MAX_LEASES};

use super::{
    Job,
    crew::HOPELESS_PATIENCE,
    homes::MOVE_MARGIN_S,
    piece::{Attempt, Bytes, Piece, Scrutiny, State},
};
use crate::{PieceKind, PieceOutcome, Strategy, context::Context, peer::Peer};

/// How long a piece waits for a second opinion before the job asks whether anyone could give one.
const WAIVER_PATIENCE: Duration = Duration::from_secs(1);
/// The most attempts that race for one piece.
const MAX_RACERS: usize = 3;
/// How late an answer must be, on top of what a race would take, before there is one.
const RACE_MARGIN: Duration = Duration::from_millis(250);
/// The same for a peer's first piece, which it must compile for: if this device is waiting, and if another is.
const FIRST_RACE_MARGIN: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(3));

impl Job {
    pub fn take_census(&mut self, cx: &mut Context) {
        self.crew.count(cx);
        if self.audits.has_waived && (self.crew.census.workers > 1 || self.crew.has_referee(cx)) {
            self.audits.reopen_waived();
        }
        let is_stuck = !self.has_workers() && self.has_uncut();
        let has_made_progress = self.accumulators.items > self.account.restored_items || self.legs.items() > 0;
        if let Some(error) = self.crew.despair(cx, is_stuck, has_made_progress) {
            self.fail(error);
        }
        self.set_waiting(cx, self.why_waiting(cx));
    }

    /// The periodic check of a job that is under way.
    pub fn watch(&mut self, cx: &mut Context) {
        let counted: Vec<_> =
            self.crew.shares.iter().filter(|(_, share)| share.counted.0 > 0.0).map(|(&id, _)| id).collect();
        counted.into_iter().for_each(|id| self.crew.recount(cx, id));
        self.cursor.note_fragments(self.accumulators.fragments());
        self.reconsider_reviews(cx);
        self.take_census(cx);
        if !self.has_uncut() && self.plan.strategy != Strategy::Single {
            self.race_stragglers(cx);
        }
    }

    /// Marks the waiting pieces whose request should change: trusted devices came, went or fell behind, or nobody is left.
    fn reconsider_reviews(&mut self, cx: &Context) {
        let has_referee = self.crew.has_referee(cx);
        let mut changed = Vec::new();
        for piece in self.pieces.wanting(false).chain(self.pieces.wanting(true)) {
            let Some(want) = piece.wanted else { continue };
            let could_help = |peer: &Peer| {
                // One that is paused or silent counts for a while, since it may be back in a moment.
                let is_away = peer.is_admitted() && !peer.is_present() && !peer.is_convicted();
                let is_able = self.crew.is_able(peer)
                    || (is_away && cx.now - want.since < 10 * WAIVER_PATIENCE && !self.audits.has_waived);
                is_able && (peer.is_trusted || self.crew.is_invited(cx, peer)) && self.crew.could_review(peer, piece)
            };
            let patience = match piece.scrutiny {
                Scrutiny::Dispute => HOPELESS_PATIENCE,
                _ if self.audits.has_waived => Duration::ZERO,
                _ => WAIVER_PATIENCE,
            };
            let is_waived = want.is_open && cx.now - want.since >= patience && !cx.peers.values().any(could_help);
            let is_misfiled = match piece.scrutiny {
                Scrutiny::Dispute => want.is_open == has_referee || self.sizing().smaller_case(cx, piece).is_some(),
                _ => !want.is_open && (!has_referee || self.has_outwaited_referees(cx, piece)),
            };
            if is_misfiled || is_waived != piece.is_waived {
                changed.push((piece.number, is_waived));
            }
        }
        for (number, is_waived) in changed {
            self.pieces.change(number, |piece| piece.is_waived = is_waived);
            self.agenda.judge(number);
        }
    }

    /// Has idle peers run the last pieces too, where they would finish well before the peers that hold them.
    fn race_stragglers(&mut self, cx: &mut Context) {
        let is_idle = |peer: &&Peer| {
            let is_ready = self.crew.is_ready_worker(cx, peer) || (peer.is_trusted && self.crew.is_able(peer));
            is_ready && peer.has_credit() && peer.running().next().is_none() && peer.leases.len() < MAX_LEASES
        };
        let rate = |peer: &Peer| self.crew.likely_rate(peer).unwrap_or(0.0);
        let mut idle: Vec<_> = cx.peers.values().filter(is_idle).map(|peer| (rate(peer), peer.id)).collect();
        idle.sort_by(|a, b| b.0.total_cmp(&a.0));
        let soonest = |piece: &Piece| piece.awaited().map(|attempt| time_left(cx, attempt)).min();
        let mut stragglers: Vec<_> = self.pieces.iter().filter_map(|p| Some((soonest(p)?, p.number))).collect();
        stragglers.sort_unstable_by(|a, b| b.cmp(a));

        for (left, number) in stragglers {
            let Some(piece) = self.pieces.get(number) else { continue };
            let is_unusual = piece.climb.is_some() || piece.running().any(|attempt| attempt.is_inspection);
            // Each further answer would be compared too, so peers that hold their bytes back could take turns for ever.
            let awaits_comparison =
                piece.running().next().is_none() && piece.claims().any(|(.., claim)| claim.bytes == Bytes::Here);
            if piece.awaited().count() >= MAX_RACERS || piece.asked.is_some() || is_unusual || awaits_comparison {
                continue;
            }
            let needs_trust = piece.scrutiny > Scrutiny::None && piece.running().any(|attempt| attempt.is_trusted);
            let may_race = |&(_, id): &(f64, PeerId)| {
                let peer = &cx.peers[&id];
                // A trusted device with no share of the work races only to confirm.
                let is_its_task =
                    self.crew.is_invited(cx, peer) || (self.plan.is_sampled() && piece.claims().next().is_some());
                is_its_task
                    && !piece.involves(id)
                    && (peer.is_trusted || !needs_trust)
                    && self.crew.could_review(peer, piece)
            };
            let Some(position) = idle.iter().position(may_race) else { continue };
            let peer = &cx.peers[&idle[position].1];
            let (whole_bytes, part_bytes) = self.costs.missing_bytes(peer, &piece.units);
            let bytes = (whole_bytes + part_bytes) as f64 + self.costs.likely_result_bytes(&piece.units);
            let race_s = self.crew.likely_seconds(peer, &piece.units) + peer.transfer_seconds(bytes);
            let margin = piece.awaited().map(|attempt| self.race_margin(attempt, peer.is_local())).max();
            let moving_s =
                if self.cursor.homes().is_some() && part_bytes > 0 && !peer.is_local() { MOVE_MARGIN_S } else { 0.0 };
            if left.as_secs_f64() > 2.0 * race_s + moving_s + margin.unwrap_or_default().as_secs_f64() {
                let (_, id) = idle.remove(position);
                let manner = Manner { is_portable: piece.is_portable, is_inspected: false };
                if self.make_ready_for(cx, id) {
                    self.lease(cx, number, id, PieceKind::Duplicate, manner);
                }
            }
        }
    }

    fn race_margin(&self, holder: &Attempt, is_local_waiting: bool) -> Duration {
        if self.crew.shares[&holder.peer].speed.samples > 0 {
            return RACE_MARGIN;
        }
        (3 * self.crew.census.slowest_start).max(if is_local_waiting {
            FIRST_RACE_MARGIN.0
        } else {
            FIRST_RACE_MARGIN.1
        })
    }

    /// Cancels the attempts that lost a race. A peer that is overdue as well may be frozen.
    pub(super) fn call_off_stragglers(&mut self, cx: &mut Context, piece: &mut Piece) {
        for attempt in piece.running() {
            if cx.now > attempt.due_at + self.race_margin(attempt, true) {
                cx.stall(attempt.peer);
            }
        }
        self.end_attempts(cx, piece, PieceOutcome::Cancelled, |attempt| matches!(attempt.state, State::Running));
    }
}

/// How much longer an attempt will take. One that is overdue is taken to need as long again.
fn time_left(cx: &Context, attempt: &Attempt) -> Duration {
    attempt.due_at.abs_diff(cx.now)
}
