//! Putting accepted results into lots, and taking them out again.

use tabswarm_protocol::{PeerId, SwarmError};

use super::{
    Job,
    audit::Record,
    is_sampled,
    judge::not_reproducible,
    lots::{SAFE_LOT, Tally},
    piece::{Acceptance, Backing, Piece, Question, Scrutiny, State, Trouble},
};
use crate::{Action, Check, Lot, MergeOutcome, PieceOutcome, ShareStatus, Ticket, context::Context, ranges::len};

/// While cheats keep coming, a peer's work goes into the newcomers' lot until it has answered this many pieces.
const PROBATION_PIECES: u32 = 64;

impl Job {
    pub(super) fn merge(
        &mut self,
        cx: &mut Context,
        piece: &mut Piece,
        source: usize,
        credited: usize,
        backing: Backing,
    ) {
        self.unwant(piece);
        if let Some(held) = &mut self.held_merges {
            return held.push(piece.number);
        }
        let (credited, result) = (piece.attempts[credited].peer, piece.claim(source).result.clone());
        let is_safe = backing == Backing::Trusted || self.plan.verify.check == Some(Check::Proof);
        // A stream of throwaway keys would otherwise have every lot dropped in turn, and the job would never end.
        let is_newcomer_under_attack =
            self.audits.has_late_catch && self.shares[&credited].speed.samples < PROBATION_PIECES;
        // A peer's audited pieces go with its others, so that its ranges join up.
        let lot = match self.share_mut(credited).lot {
            _ if is_safe || piece.has_conflicted => SAFE_LOT,
            _ if is_newcomer_under_attack => self.plan.max_lots - 1,
            Some(lot) => lot,
            None => {
                let lot = self.lots.hand_out(self.plan.max_lots);
                *self.share_mut(credited).lot.insert(lot)
            }
        };
        let (source, generation) = (piece.attempts[source].lease, self.lots.generation(lot));
        self.call_off_stragglers(cx, piece);
        let ticket = self.ask(cx, piece, Question::Merge(Acceptance { source, credited, backing, lot, generation }));
        self.merges_under_way += 1;
        cx.act(Action::Merge { ticket, job: self.id, lot, units: piece.units.clone(), result });
    }

    pub fn on_merged(&mut self, cx: &mut Context, ticket: Ticket, outcome: MergeOutcome) {
        let Some(mut piece) = self.pieces.remove(&ticket.piece) else { return };
        if let Some((_, Question::Merge(acceptance))) = piece.asked.take_if(|(number, _)| *number == ticket.number) {
            self.merges_under_way -= 1;
            match outcome {
                MergeOutcome::Merged => return self.enter(cx, piece, &acceptance),
                MergeOutcome::Malformed => {
                    if let Some(index) = piece.position(acceptance.source) {
                        piece.claim_mut(index).has_passed = Some(false);
                    }
                }
                MergeOutcome::Conflict { lots, error } => {
                    self.resolve_conflict(cx, &mut piece, &acceptance, &lots, error)
                }
                MergeOutcome::Failed(error) => self.fail(error),
            }
        }
        self.dirty.push(piece.number);
        self.pieces.insert(piece.number, piece);
    }

    /// Books a merged piece.
    fn enter(&mut self, cx: &mut Context, mut piece: Piece, acceptance: &Acceptance) {
        let &Acceptance { source, credited, backing, lot, generation } = acceptance;
        if generation != self.lots.generation(lot) {
            self.requeue(cx, piece.units.clone(), Trouble::default());
            return self.close_piece(cx, piece, PieceOutcome::Cancelled);
        }
        let items = self.plan.task.items_in(piece.units.clone());
        let unproven = u64::from(!backing.is_proof());
        let tally = Tally {
            items,
            pieces: 1,
            untrusted_pieces: u64::from(backing != Backing::Trusted),
            checked_pieces: u64::from(matches!(backing, Backing::Proven | Backing::Peer)),
            unproven_pieces: unproven,
            unproven_items: unproven * items,
        };
        self.lots.add(lot, piece.units.clone(), credited, &tally);
        self.note_backing(cx, credited, backing);

        // A peer that was thrown out during the merge has no attempt left in the piece.
        let is_tainted = !backing.is_proof() && (piece.position(source).is_none() || !piece.involves(credited));
        if !backing.is_proof() {
            self.audits.note_size(items);
            if !is_tainted && is_sampled(&self.plan) {
                self.keep_record(cx, &mut piece, credited, lot, backing);
            }
        }
        self.close_piece(cx, piece, PieceOutcome::Accepted);
        if is_tainted {
            self.drop_lot(cx, lot);
        }
        self.announce_progress(cx);
    }

    /// Closes a recalled piece whose result has stood up.
    pub(super) fn uphold(&mut self, cx: &mut Context, mut piece: Piece, backing: Backing) {
        let Some(&Record { peer, lot, is_checked, .. }) = piece.recalled.as_ref() else { return };
        let items = self.plan.task.items_in(piece.units.clone());
        if let Some(tally) = self.lots.tally_mut(lot, peer) {
            tally.checked_pieces += u64::from(!is_checked && backing != Backing::Waived);
            if backing.is_proof() {
                tally.unproven_pieces = tally.unproven_pieces.saturating_sub(1);
                tally.unproven_items = tally.unproven_items.saturating_sub(items);
            }
        }
        self.note_backing(cx, peer, backing);
        if !backing.is_proof() {
            self.keep_record(cx, &mut piece, peer, lot, backing);
        }
        self.call_off_stragglers(cx, &mut piece);
        self.close_piece(cx, piece, PieceOutcome::Accepted);
    }

    fn note_backing(&mut self, cx: &mut Context, peer: PeerId, backing: Backing) {
        self.audits.has_peer_checks |= backing == Backing::Peer;
        self.audits.has_waived |= backing == Backing::Waived;
        if let Some(peer) = cx.peers.get_mut(&peer).filter(|_| backing == Backing::Proven) {
            peer.reputation.history.audits_passed += 1;
        }
    }

    fn keep_record(&mut self, cx: &mut Context, piece: &mut Piece, peer: PeerId, lot: Lot, backing: Backing) {
        let Some(index) = piece.attempts.iter().position(|attempt| attempt.peer == peer) else { return };
        let is_checked = backing == Backing::Peer || piece.recalled.as_ref().is_some_and(|record| record.is_checked);
        let (units, was_rechecked) = (piece.units.clone(), piece.scrutiny > Scrutiny::None);
        let claim = piece.claim_mut(index);
        let draw = claim.draw.unwrap_or_else(|| self.audits.draw(&mut cx.rng));
        let kept = (!self.plan.is_exact).then(|| {
            claim.held.clear();
            claim.result.clone()
        });
        let record = Record { units, peer, lot, digest: claim.digest, draw, is_checked, kept };
        let released = self.audits.keep(record, was_rechecked, &mut cx.rng);
        cx.release(released);
    }

    /// Two pieces wrote different values to one word. Whichever a trusted device confirms goes into the safe lot, so
    /// if the other is confirmed too they meet there, and the kernel is at fault.
    fn resolve_conflict(
        &mut self,
        cx: &mut Context,
        piece: &mut Piece,
        acceptance: &Acceptance,
        lots: &[Lot],
        error: SwarmError,
    ) {
        let is_confirmed = acceptance.backing.is_proof() || piece.has_conflicted;
        (piece.has_conflicted, piece.scrutiny) = (true, Scrutiny::Dispute);
        if !is_confirmed {
            return;
        }
        if lots.is_empty() || lots.contains(&SAFE_LOT) {
            return self.fail(error);
        }
        self.audits.escalate();
        lots.iter().for_each(|&lot| self.drop_lot(cx, lot));
    }

    /// Throws out everything that rests on the peer's word.
    pub(super) fn exclude(&mut self, cx: &mut Context, peer: PeerId, status: ShareStatus) {
        let share = self.share_mut(peer);
        let was_excluded = share.is_excluded();
        if share.report.status == ShareStatus::Rejected {
            return;
        }
        share.report.status = status;
        if status == ShareStatus::Rejected {
            cx.convicted.push(peer);
        }
        if was_excluded {
            return;
        }
        if let Some(peer) = cx.peers.get_mut(&peer) {
            peer.reputation.history.failures += 1;
        }
        self.audits.escalate();
        self.recount(cx, peer);
        for lot in self.lots.tainted_by(peer) {
            self.drop_lot(cx, lot);
        }
        let involved: Vec<_> = self.pieces.values().filter(|piece| piece.involves(peer)).map(|p| p.number).collect();
        for number in involved {
            let Some(mut piece) = self.pieces.remove(&number) else { continue };
            self.end_attempts(cx, &mut piece, PieceOutcome::Rejected, |attempt| {
                attempt.peer == peer && !matches!(attempt.state, State::Running)
            });
            self.end_attempts(cx, &mut piece, PieceOutcome::Cancelled, |attempt| attempt.peer == peer);
            self.pieces.insert(number, piece);
            self.dirty.push(number);
        }
        if !self.plan.is_exact && self.is_dissent_general(cx) {
            self.fail(not_reproducible("most peers' results lie outside the tolerance of the reference"));
        }
    }

    /// Whether so many peers differ that the tolerance is more likely wrong than they are.
    fn is_dissent_general(&self, cx: &Context) -> bool {
        let is_here = |id| cx.peers.get(id).is_some_and(|peer| !peer.is_trusted);
        let shares = || self.shares.iter().filter(|&(id, _)| is_here(id));
        let benched = shares().filter(|(_, share)| share.report.status == ShareStatus::Benched).count();
        benched >= 2 && 3 * benched > 2 * shares().count()
    }

    pub(super) fn drop_lot(&mut self, cx: &mut Context, lot: Lot) {
        cx.act(Action::DropLot { job: self.id, lot });
        for units in self.lots.drop_lot(lot).iter() {
            self.uncut_units += len(&units);
            self.uncut.insert(units);
        }
        cx.has_new_work = true;
        cx.release(self.audits.discard(|record| record.lot == lot));
        let is_moot = |piece: &&Piece| piece.recalled.as_ref().is_some_and(|record| record.lot == lot);
        for number in self.pieces.values().filter(is_moot).map(|piece| piece.number).collect::<Vec<_>>() {
            let Some(mut piece) = self.pieces.remove(&number) else { continue };
            self.end_attempts(cx, &mut piece, PieceOutcome::Accepted, |attempt| {
                attempt.is_trusted && attempt.claim().is_some()
            });
            self.close_piece(cx, piece, PieceOutcome::Cancelled);
        }
        self.announce_progress(cx);
    }
}
