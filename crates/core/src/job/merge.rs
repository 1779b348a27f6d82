//! Putting accepted results into accumulators, and taking them out again.

use tabswarm_protocol::{Hash, PeerId, SwarmError};

use super::{
    Job,
    accumulators::{Entry, SAFE_ACCUMULATOR},
    audit::Record,
    piece::{Acceptance, Attempt, Backing, Basis, Bytes, Piece, Question, Scrutiny, State, Trouble},
};
use crate::{
    Accumulator, Action, Deed, Finding, MergeOutcome, PieceOutcome, ShareStatus, Standing, Ticket, context::Context,
};

/// While cheats keep coming, a peer's work goes into the newcomers' accumulator until it has answered this many pieces.
const PROBATION_PIECES: u32 = 64;

impl Job {
    pub(super) fn merge(&mut self, cx: &mut Context, piece: &mut Piece, source: usize, credited: usize, basis: Basis) {
        if let Some(held) = &mut self.held_merges {
            return held.push(piece.number);
        }
        let (credited, result) = (piece.attempts[credited].peer, piece.claim(source).result.clone());
        let is_safe = basis.backing == Backing::Trusted || self.plan.is_proved();
        // A stream of throwaway keys would otherwise have every accumulator dropped in turn, and the job would never end.
        let is_newcomer_under_attack =
            self.audits.has_late_catch && self.crew.shares[&credited].speed.samples < PROBATION_PIECES;
        // A peer's audited pieces go with its others, so that its ranges join up.
        let accumulator = match self.crew.shares[&credited].accumulator {
            _ if is_safe || piece.has_conflicted => SAFE_ACCUMULATOR,
            _ if is_newcomer_under_attack || piece.is_portable != self.ladder.is_portable => {
                self.plan.max_accumulators - 1
            }
            Some(accumulator) => accumulator,
            None => {
                let accumulator = self.accumulators.hand_out(self.plan.max_accumulators);
                *self.crew.share_mut(credited).accumulator.insert(accumulator)
            }
        };
        let (digest, generation) = (piece.claim(source).digest, self.accumulators.generation(accumulator));
        let undone = self.accumulators.undone();
        self.call_off_stragglers(cx, piece);
        let ticket = self.ask(
            cx,
            piece,
            Question::Merge(Acceptance { digest, credited, basis, accumulator, generation, undone }),
        );
        cx.act(Action::Merge { ticket, job: self.id, accumulator, units: piece.units.clone(), result });
    }

    pub fn on_merged(&mut self, cx: &mut Context, ticket: Ticket, outcome: MergeOutcome) {
        let Some(mut piece) = self.pieces.take(ticket.piece) else { return };
        if let Some((_, Question::Merge(acceptance))) = piece.asked.take_if(|(number, _)| *number == ticket.number) {
            match outcome {
                MergeOutcome::Merged => return self.enter(cx, piece, &acceptance, false),
                MergeOutcome::Leg => return self.enter(cx, piece, &acceptance, true),
                MergeOutcome::Enough { before } => {
                    // The hits may be in an accumulator that has been dropped since.
                    if acceptance.undone == self.accumulators.undone() {
                        self.horizon.has_hits_before(before);
                    }
                    return self.enter(cx, piece, &acceptance, false);
                }
                MergeOutcome::Malformed => piece.checks.push((acceptance.digest, Finding::Failed(None))),
                MergeOutcome::Conflict { accumulators, error } => {
                    self.resolve_conflict(cx, &mut piece, &acceptance, &accumulators, error)
                }
                MergeOutcome::Failed(error) => self.fail(error),
            }
        }
        self.agenda.judge(piece.number);
        self.pieces.put(piece);
    }

    /// Books a merged piece.
    fn enter(&mut self, cx: &mut Context, mut piece: Piece, acceptance: &Acceptance, is_leg: bool) {
        let &Acceptance { digest, credited, basis, accumulator, generation, .. } = acceptance;
        if generation != self.accumulators.generation(accumulator) {
            self.requeue(cx, piece.units.clone(), Trouble::default());
            return self.close_piece(cx, piece, PieceOutcome::Cancelled);
        }
        let entry = Entry { is_leg, ..self.entry(&piece, credited, basis) };
        self.accumulators.add(accumulator, piece.units.clone(), &entry);
        if is_leg {
            self.legs.advance(accumulator, piece.units.clone());
            self.backlog.add(piece.units.clone());
            cx.has_new_work = true;
        } else {
            self.legs.forget(piece.units.clone());
        }
        cx.note(self.id, &piece.units, Some(credited), Deed::Merged);
        note_audit(cx, &entry);

        // A peer that was thrown out during the merge has no attempt left in the piece.
        let is_tainted = !(basis.backing.is_proof()
            || (piece.involves(credited) && self.keep_record(cx, &mut piece, digest, accumulator, &entry)));
        if !basis.backing.is_proof() {
            self.audits.note_size(entry.items);
        }
        self.close_piece(cx, piece, PieceOutcome::Accepted);
        if is_tainted {
            self.drop_accumulator(cx, accumulator);
        }
        self.announce_progress(cx);
    }

    /// Closes a recalled piece whose result has stood up.
    pub(super) fn uphold(&mut self, cx: &mut Context, mut piece: Piece, basis: Basis) {
        let Some(&Record { peer, accumulator, digest, basis: old_basis, .. }) = piece.recalled.as_ref() else { return };
        let is_better =
            basis.backing.is_proof() || (basis.backing == Backing::Peer && old_basis.backing != Backing::Peer);
        let entry = self.entry(&piece, peer, if is_better { basis } else { old_basis });
        if is_better {
            self.accumulators.amend(accumulator, Entry { basis: old_basis, ..entry }, basis);
        }
        note_audit(cx, &entry);
        if !basis.backing.is_proof() {
            self.keep_record(cx, &mut piece, digest, accumulator, &entry);
        }
        self.call_off_stragglers(cx, &mut piece);
        self.close_piece(cx, piece, PieceOutcome::Accepted);
    }

    fn entry(&self, piece: &Piece, peer: PeerId, basis: Basis) -> Entry {
        let items = self.plan.task.items_in(piece.units.clone());
        Entry { peer, items, basis, is_portable: piece.is_portable, is_leg: false }
    }

    /// Keeps an unproven piece for later draws, and says whether anyone is still there who vouched for it.
    fn keep_record(
        &mut self,
        cx: &mut Context,
        piece: &mut Piece,
        digest: Hash,
        accumulator: Accumulator,
        entry: &Entry,
    ) -> bool {
        let alike = piece.claims().filter(|(.., claim)| claim.digest == digest);
        let Some((index, ..)) = alike.min_by_key(|(.., claim)| claim.bytes) else { return false };
        let has_legs = self.plan.task.state_bytes().is_some();
        let needs_bytes = !self.plan.needs_bits(piece.is_portable) && !has_legs;
        if !self.plan.is_sampled() {
            return true;
        } else if needs_bytes && piece.claim(index).bytes != Bytes::Here {
            return false;
        }
        let (units, was_rechecked) = (piece.units.clone(), piece.scrutiny > Scrutiny::None);
        let draw = piece.draw.unwrap_or_else(|| self.audits.draw(&mut cx.rng));
        let kept = needs_bytes.then(|| {
            let claim = piece.claim_mut(index);
            claim.held.clear();
            claim.result.clone()
        });
        let &Entry { peer, basis, is_portable, .. } = entry;
        self.audits.has_waived |= basis.backing == Backing::Waived;
        let record = Record { units, peer, accumulator, digest, draw, basis, is_portable, kept };
        let released = self.audits.keep(record, was_rechecked, &mut cx.rng);
        cx.release(released);
        // The state that a leg started from is gone, so it cannot be called back.
        if has_legs {
            self.audits.forget_where(|_| true);
        }
        true
    }

    /// Two pieces' order would decide a word. Whichever a trusted device confirms goes into the safe accumulator, so
    /// if the other is confirmed too they meet there, and the kernel is at fault.
    fn resolve_conflict(
        &mut self,
        cx: &mut Context,
        piece: &mut Piece,
        acceptance: &Acceptance,
        accumulators: &[Accumulator],
        error: SwarmError,
    ) {
        let is_confirmed = acceptance.basis.backing.is_proof() || piece.has_conflicted;
        (piece.has_conflicted, piece.scrutiny) = (true, Scrutiny::Dispute);
        if !is_confirmed {
            return;
        }
        // While there was no trusted device, peers' word may have put the other piece there.
        let is_unproven = || self.accumulators.resting_on(|_| true).contains(&SAFE_ACCUMULATOR);
        let outranks = acceptance.basis.backing.is_proof() && is_unproven();
        if accumulators.is_empty() || (accumulators.contains(&SAFE_ACCUMULATOR) && !outranks) {
            return self.fail(error);
        }
        self.audits.escalate();
        accumulators.iter().for_each(|&accumulator| self.drop_accumulator(cx, accumulator));
    }

    /// Throws out the peer, and everything that rests on its word alone.
    pub(super) fn exclude(&mut self, cx: &mut Context, peer: PeerId, status: ShareStatus) {
        let share = self.crew.share_mut(peer);
        let was_excluded = share.is_excluded();
        if share.report.status == ShareStatus::Rejected {
            return;
        }
        share.report.status = status;
        cx.fallen.push((peer, if status == ShareStatus::Rejected { Standing::Convicted } else { Standing::Benched }));
        if was_excluded {
            return;
        }
        self.crew.note_fault(peer);
        if let Some(peer) = cx.peers.get_mut(&peer) {
            peer.reputation.history.failures += 1;
        }
        // Where every piece is confirmed, a fault that a confirmation found is no sign of collusion.
        self.agenda.escalate_if(!self.plan.verify.mode.confirms());
        self.crew.recount(cx, peer);
        for accumulator in self.accumulators.resting_on(|peer| self.crew.is_out(peer)) {
            self.agenda.escalate_if(true);
            self.drop_accumulator(cx, accumulator);
        }
        for number in self.pieces.numbers_where(|piece| piece.involves(peer)) {
            let Some(mut piece) = self.pieces.take(number) else { continue };
            let is_its = |attempt: &Attempt| attempt.peer == peer && attempt.kind.is_some();
            self.agenda.escalate_if(self.is_drawn(&piece) && piece.claims().any(|(_, attempt, _)| is_its(attempt)));
            self.end_attempts(cx, &mut piece, PieceOutcome::Rejected, |attempt| {
                is_its(attempt) && !matches!(attempt.state, State::Running)
            });
            self.end_attempts(cx, &mut piece, PieceOutcome::Cancelled, is_its);
            self.pieces.put(piece);
            self.agenda.judge(number);
        }
    }

    pub(super) fn drop_accumulator(&mut self, cx: &mut Context, accumulator: Accumulator) {
        cx.act(Action::DropAccumulator { job: self.id, accumulator });
        self.lift_horizon();
        let unsound = self.take_legs_in(accumulator);
        for units in self.accumulators.drop_accumulator(accumulator).iter() {
            cx.note(self.id, &units, None, Deed::Undone);
            self.backlog.add(units);
        }
        cx.has_new_work = true;
        cx.release(self.audits.discard(|record| record.accumulator == accumulator));
        let is_moot = |piece: &Piece| piece.recalled.as_ref().is_some_and(|record| record.accumulator == accumulator);
        for number in self.pieces.numbers_where(is_moot) {
            let Some(mut piece) = self.pieces.take(number) else { continue };
            self.end_attempts(cx, &mut piece, PieceOutcome::Accepted, |attempt| {
                attempt.is_trusted && attempt.claim().is_some()
            });
            self.close_piece(cx, piece, PieceOutcome::Cancelled);
        }
        unsound.into_iter().for_each(|units| self.restart(cx, units));
        self.announce_progress(cx);
    }
}

fn note_audit(cx: &mut Context, entry: &Entry) {
    if let Some(peer) = cx.peers.get_mut(&entry.peer).filter(|_| entry.basis.backing == Backing::Proven) {
        peer.reputation.history.audits_passed += 1;
    }
}
