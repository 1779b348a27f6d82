//! Deciding what a piece's answers amount to, and what it needs next.
//!
//! A judgement is made afresh from the piece's attempts each time that one changes. It stops, with `None`, at the
//! first thing that it must wait for: a result's bytes, the driver's verdict, or a second opinion.

use tabswarm_protocol::{ErrorCode, SwarmError};

use super::{
    Job, is_sampled,
    piece::{Backing, Bytes, Piece, Question, Scrutiny, State, Trouble},
};
use crate::{Action, Check, PieceKind, PieceOutcome, ShareStatus, Ticket, VerifyMode, context::Context, ranges::len};

/// A peer's unaudited work may be this many times what the draws would let through on average. Chance alone then
/// seldom reaches the cap, so it costs honest peers almost nothing.
const UNAUDITED_ALLOWANCE: f64 = 3.0;
/// With no trusted device, this many peers must blame the kernel, or fail the check, for the job to fail.
const WITNESSES: usize = 3;
/// With no trusted device, this many results with no two alike show a kernel that cannot be reproduced.
const MAX_DISSENTERS: usize = 5;

/// A dispute that would take a trusted device longer is not put to it.
const MAX_DISPUTE_S: f64 = 30.0;

/// The end of a judgement.
pub(super) enum Ruling {
    /// The units go back to be cut again.
    Retry,
    /// The claims at these positions give the bytes and get the credit.
    Accept { source: usize, credited: usize, backing: Backing },
    /// The recalled result was wrong, and goes with its lot.
    Overturn,
}

impl Job {
    pub(super) fn judge(&mut self, cx: &mut Context, number: u64) {
        let Some(mut piece) = self.pieces.remove(&number) else { return };
        let ruling = if piece.asked.is_some() { None } else { self.rule(cx, &mut piece) };
        match ruling {
            Some(Ruling::Retry) => {
                self.requeue(cx, piece.units.clone(), piece.trouble);
                return self.close_piece(cx, piece, PieceOutcome::Lost);
            }
            Some(Ruling::Overturn) => return self.close_piece(cx, piece, PieceOutcome::Accepted),
            Some(Ruling::Accept { backing, .. }) if piece.recalled.is_some() => return self.uphold(cx, piece, backing),
            Some(Ruling::Accept { source, credited, backing }) => self.merge(cx, &mut piece, source, credited, backing),
            None => {}
        }
        self.pieces.insert(number, piece);
    }

    /// The driver's answer to a check or a comparison.
    pub fn on_judged(&mut self, ticket: Ticket, has_passed: bool) {
        let Some(piece) = self.pieces.get_mut(&ticket.piece) else { return };
        match piece.asked.take_if(|(number, _)| *number == ticket.number) {
            Some((_, Question::Check { lease })) => {
                if let Some(index) = piece.position(lease) {
                    piece.claim_mut(index).has_passed = Some(has_passed);
                }
            }
            Some((_, Question::Compare { leases })) => piece.comparisons.push((leases.0, leases.1, has_passed)),
            _ => return,
        }
        self.dirty.push(ticket.piece);
    }

    fn rule(&mut self, cx: &mut Context, piece: &mut Piece) -> Option<Ruling> {
        // A digest without its bytes is of use only to an audit of an exact kernel, or as the word of a trusted device.
        let is_digest_useful = self.plan.is_exact && piece.scrutiny > Scrutiny::None;
        self.end_attempts(cx, piece, PieceOutcome::Lost, |attempt| {
            let is_gone = attempt.claim().is_some_and(|claim| claim.bytes == Bytes::Gone);
            is_gone && attempt.kind.is_some() && (attempt.is_trusted || !is_digest_useful)
        });
        if piece.recalled.is_some() && piece.attempts.first().is_none_or(|attempt| attempt.kind.is_some()) {
            return Some(Ruling::Overturn);
        }
        let referee = piece.claims().find(|(_, attempt, _)| attempt.is_trusted).map(|(index, ..)| index);
        match referee {
            Some(referee) => self.rule_by_referee(cx, piece, referee),
            None if piece.claims().next().is_some() => self.rule_among_peers(cx, piece),
            None => self.rule_without_result(cx, piece),
        }
    }

    fn rule_without_result(&mut self, cx: &mut Context, piece: &mut Piece) -> Option<Ruling> {
        let is_blamed = piece.blames().next().is_some();
        let is_suspect = piece.trouble.harm >= Trouble::SUSPECT_HARM && self.has_referee(cx);
        if is_blamed || is_suspect {
            return self.dispute(cx, piece);
        }
        self.unwant(piece);
        piece.scrutiny = Scrutiny::None;
        piece.running().next().is_none().then_some(Ruling::Retry)
    }

    /// A trusted device has answered, and every other answer is measured against it.
    fn rule_by_referee(&mut self, cx: &mut Context, piece: &mut Piece, referee: usize) -> Option<Ruling> {
        if !self.passes_check(cx, piece, referee)? {
            self.fail(self.check_failed(piece));
            return None;
        }
        let is_proof = self.plan.verify.check == Some(Check::Proof);
        let (mut agreeing, mut wrong, mut second_referee, mut needs_second) = (None, Vec::new(), None, false);
        for index in (0..piece.attempts.len()).filter(|&index| index != referee) {
            let attempt = &piece.attempts[index];
            let (peer, is_trusted) = (attempt.peer, attempt.is_trusted);
            let is_refuted = match &attempt.state {
                State::Running => continue,
                State::Blamed(_) => {
                    wrong.push((peer, ShareStatus::Benched));
                    continue;
                }
                State::Claimed(claim) => claim.is_refuted(),
            };
            if is_trusted {
                second_referee = Some(index);
            } else if is_refuted && !self.plan.is_exact {
                wrong.push((peer, if is_proof { ShareStatus::Rejected } else { ShareStatus::Benched }));
            } else if is_proof {
                // Tiles that differ in rounding may both be right, and the trusted one is at hand.
            } else if self.agree(cx, piece, referee, index)? {
                agreeing = agreeing.or(Some(index));
            } else {
                wrong.push((peer, if self.plan.is_exact { ShareStatus::Rejected } else { ShareStatus::Benched }));
                needs_second = true;
            }
        }

        // Before anyone is blamed for a different result, the trusted device must get its own result twice.
        if needs_second {
            match second_referee {
                Some(second) if !self.agree(cx, piece, referee, second)? => {
                    self.fail(not_reproducible("a trusted device got two different results for the same workgroups"));
                    return None;
                }
                Some(_) => {}
                None if self.has_referee(cx) => return self.dispute(cx, piece),
                None => wrong.iter_mut().for_each(|(_, status)| *status = ShareStatus::Benched),
            }
        }
        if !wrong.is_empty() {
            // Throwing the peers out takes their attempts from this piece too, and brings it back here.
            self.unwant(piece);
            self.caught.extend(wrong);
            return None;
        }

        let is_original = |&index: &usize| piece.attempts[index].kind != Some(PieceKind::Audit);
        let credited = agreeing.filter(is_original);
        let backing = if credited.is_some() { Backing::Proven } else { Backing::Trusted };
        if piece.recalled.is_none() && !self.fetch(cx, piece, referee) {
            self.unwant(piece);
            return None;
        }
        Some(Ruling::Accept { source: referee, credited: credited.unwrap_or(referee), backing })
    }

    fn rule_among_peers(&mut self, cx: &mut Context, piece: &mut Piece) -> Option<Ruling> {
        let standing: Vec<_> =
            piece.claims().filter(|(.., claim)| !claim.is_refuted()).map(|(index, ..)| index).collect();
        let Some(&lead) = standing.first() else { return self.dispute(cx, piece) };
        if self.plan.verify.check == Some(Check::Proof) {
            return self.rule_by_proof(cx, piece, &standing);
        }
        // Without the bytes, a peer that guessed it was drawn could back out of a comparison under tolerance.
        if !self.plan.is_exact && !self.fetch(cx, piece, lead) {
            return None;
        }
        self.draw_for(cx, piece, lead);

        let mut pair = None;
        let mut is_contested = piece.attempts.len() > standing.len() + piece.running().count();
        for (position, &first) in standing.iter().enumerate() {
            for &second in &standing[position + 1..] {
                if self.agree(cx, piece, first, second)? {
                    pair = pair.or(Some((first, second)));
                } else {
                    is_contested = true;
                }
            }
        }
        if is_contested {
            piece.scrutiny = Scrutiny::Dispute;
        }
        let has_referee = self.has_referee(cx);
        let needs_pair = piece.scrutiny > Scrutiny::None || self.plan.verify.mode == VerifyMode::Replicate;
        let may_waive = piece.is_waived && standing.len() == 1 && self.plan.verify.mode != VerifyMode::Replicate;
        let (mut winners, backing) = match pair {
            _ if piece.scrutiny == Scrutiny::Dispute && has_referee => return self.dispute(cx, piece),
            Some(_) if piece.scrutiny == Scrutiny::Audit && has_referee && !self.is_rechecked_by_peer(piece) => {
                return self.seek_audit(cx, piece);
            }
            Some((first, second)) => (vec![first, second], Backing::Peer),
            None if !needs_pair => (vec![lead], Backing::Chance),
            None if may_waive => (vec![lead], Backing::Waived),
            None if piece.scrutiny == Scrutiny::Dispute => return self.dispute(cx, piece),
            None => return self.seek_audit(cx, piece),
        };
        self.unwant(piece);

        let credited = winners[0];
        if is_contested && self.bench_minority(cx, piece, credited)? {
            return None;
        }
        if piece.recalled.is_some() {
            return Some(Ruling::Accept { source: credited, credited, backing });
        }
        winners.sort_by_key(|&index| piece.claim(index).bytes);
        let source = winners[0];
        if piece.claim(source).bytes == Bytes::Gone {
            self.end_attempts(cx, piece, PieceOutcome::Lost, |_| true);
            return Some(Ruling::Retry);
        }
        if !self.passes_check(cx, piece, source)? {
            return self.dispute(cx, piece);
        }
        self.fetch(cx, piece, source).then_some(Ruling::Accept { source, credited, backing })
    }

    /// A result that passes the proof is right, whoever made it, and shows those that failed to be wrong.
    fn rule_by_proof(&mut self, cx: &mut Context, piece: &mut Piece, standing: &[usize]) -> Option<Ruling> {
        let source = *standing.iter().min_by_key(|&&index| piece.claim(index).bytes)?;
        self.unwant(piece);
        if !self.passes_check(cx, piece, source)? {
            self.dirty.push(piece.number);
            return None;
        }
        let refuted = piece.claims().filter(|(.., claim)| claim.is_refuted());
        self.caught.extend(refuted.map(|(_, attempt, _)| (attempt.peer, ShareStatus::Rejected)));
        let is_clear = piece.claims().all(|(.., claim)| !claim.is_refuted());
        is_clear.then_some(Ruling::Accept { source, credited: source, backing: Backing::Proven })
    }

    /// Benches the peers whose answers differ from the one at `winner`, and says whether there were any.
    fn bench_minority(&mut self, cx: &mut Context, piece: &mut Piece, winner: usize) -> Option<bool> {
        let mut losers = Vec::new();
        for index in (0..piece.attempts.len()).filter(|&index| index != winner) {
            let is_wrong = match &piece.attempts[index].state {
                State::Running => false,
                State::Blamed(_) => true,
                State::Claimed(claim) => claim.is_refuted() || !self.agree(cx, piece, winner, index)?,
            };
            losers.extend(is_wrong.then_some((piece.attempts[index].peer, ShareStatus::Benched)));
        }
        self.caught.extend(&losers);
        Some(!losers.is_empty())
    }

    /// Makes the secret draw for a claim that its peer is bound to, and applies the cap on unaudited work.
    fn draw_for(&mut self, cx: &mut Context, piece: &mut Piece, index: usize) {
        if !is_sampled(&self.plan) {
            return;
        }
        let is_new = piece.claim(index).draw.is_none();
        let draw = *piece.claim_mut(index).draw.get_or_insert_with(|| self.audits.draw(&mut cx.rng));
        let mut is_audited = self.audits.is_due(draw);
        if is_new {
            let (units, multiple) = (len(&piece.units), UNAUDITED_ALLOWANCE / self.audits.base_rate);
            let share = self.share_mut(piece.attempts[index].peer);
            let is_capped = (share.unaudited_units + units) as f64 > multiple * share.audited_units as f64;
            is_audited |= share.audited_units == 0 || is_capped;
            *if is_audited { &mut share.audited_units } else { &mut share.unaudited_units } += units;
        }
        if is_audited {
            piece.scrutiny = piece.scrutiny.max(Scrutiny::Audit);
        }
    }

    /// Whether the audit was handed to a peer. A duplicate that happens to agree does not stand for one.
    fn is_rechecked_by_peer(&self, piece: &Piece) -> bool {
        piece.is_audit_open && piece.claims().count() > 1
    }

    fn seek_audit(&mut self, cx: &mut Context, piece: &mut Piece) -> Option<Ruling> {
        let is_audit = piece.scrutiny == Scrutiny::Audit;
        if is_audit {
            self.open_audit_if_due(cx, piece);
        }
        if self.is_rechecked_by_peer(piece) {
            self.dirty.push(piece.number);
        }
        self.want(cx, piece, !is_audit || piece.is_audit_open);
        None
    }

    /// Asks a trusted device. Where there is none it asks more peers, until enough of them give the same bad news.
    fn dispute(&mut self, cx: &mut Context, piece: &mut Piece) -> Option<Ruling> {
        piece.scrutiny = Scrutiny::Dispute;
        let has_referee = self.has_referee(cx);
        if let Some(units) = self.smaller_case(cx, piece) {
            return Some(self.dismiss_case(cx, piece, units));
        }
        if !has_referee {
            let enough = if piece.is_waived { 1 } else { WITNESSES };
            let refuted = piece.claims().filter(|(.., claim)| claim.is_refuted()).count();
            if let Some(error) = piece.blames().nth(enough - 1) {
                self.fail(error.clone());
            } else if refuted >= enough {
                self.fail(self.check_failed(piece));
            } else if piece.claims().count() >= MAX_DISSENTERS {
                self.fail(not_reproducible("no two peers got the same result for the same workgroups"));
            }
        }
        self.want(cx, piece, !has_referee);
        None
    }

    /// The size of piece that a trusted device could settle soon, if this one would hold it up for long.
    fn smaller_case(&self, cx: &Context, piece: &Piece) -> Option<u64> {
        let referees = cx.trusted_peers().filter(|peer| self.is_able(peer));
        let rate = referees.filter_map(|peer| self.likely_rate(peer)).reduce(f64::max)?;
        let (units, is_begun) = (len(&piece.units), piece.attempts.iter().any(|attempt| attempt.is_trusted));
        let is_too_long = units as f64 / rate > MAX_DISPUTE_S && units > 1 && !is_begun && !self.is_unsplittable();
        is_too_long.then(|| ((rate * MAX_DISPUTE_S / 8.0) as u64).max(1))
    }

    /// Believes neither side, and keeps both to pieces of `units` for a while, so that the next dispute is settled.
    fn dismiss_case(&mut self, cx: &mut Context, piece: &mut Piece, units: u64) -> Ruling {
        for attempt in &piece.attempts {
            let share = self.share_mut(attempt.peer);
            (share.max_units, share.audited_units) = (share.max_units.min(units), 0);
        }
        if piece.claims().next().is_some() {
            self.audits.escalate();
        }
        self.end_attempts(cx, piece, PieceOutcome::Cancelled, |_| true);
        match &piece.recalled {
            Some(record) => {
                self.drop_lot(cx, record.lot);
                Ruling::Overturn
            }
            None => Ruling::Retry,
        }
    }

    fn agree(&mut self, cx: &mut Context, piece: &mut Piece, reference: usize, other: usize) -> Option<bool> {
        let is_same = piece.claim(reference).digest == piece.claim(other).digest;
        if is_same || self.plan.is_exact {
            return Some(is_same);
        }
        let leases = (piece.attempts[reference].lease, piece.attempts[other].lease);
        let is_this_pair = |&&(a, b, _): &&(u64, u64, bool)| (a, b) == leases || (b, a) == leases;
        if let Some(&(.., has_agreed)) = piece.comparisons.iter().find(is_this_pair) {
            return Some(has_agreed);
        }
        if [reference, other].map(|index| self.fetch(cx, piece, index)) == [true; 2] {
            let ticket = self.ask(cx, piece, Question::Compare { leases });
            let [reference, result] = [reference, other].map(|index| piece.claim(index).result.clone());
            cx.act(Action::Compare { ticket, job: self.id, units: piece.units.clone(), reference, result });
        }
        None
    }

    fn passes_check(&mut self, cx: &mut Context, piece: &mut Piece, index: usize) -> Option<bool> {
        let has_passed = piece.claim(index).has_passed;
        // A recalled piece's result passed when it was merged.
        if has_passed.is_some() || self.plan.verify.check.is_none() || piece.recalled.is_some() {
            return has_passed.or(Some(true));
        }
        if self.fetch(cx, piece, index) {
            let ticket = self.ask(cx, piece, Question::Check { lease: piece.attempts[index].lease });
            let result = piece.claim(index).result.clone();
            cx.act(Action::Check { ticket, job: self.id, units: piece.units.clone(), result });
        }
        None
    }

    pub(super) fn ask(&mut self, cx: &mut Context, piece: &mut Piece, question: Question) -> Ticket {
        let ticket = Ticket { job: self.id, piece: piece.number, number: cx.next_number() };
        piece.asked = Some((ticket.number, question));
        ticket
    }

    fn check_failed(&self, piece: &Piece) -> SwarmError {
        let (first, last) = (piece.units.start, piece.units.end - 1);
        let message = match self.plan.verify.check {
            Some(Check::User) => format!(
                "`check` rejected workgroups {first} to {last} whoever ran them; correct the kernel or the function"
            ),
            _ => format!("no device gave a sound result for units {first} to {last}; try another GPU or driver"),
        };
        SwarmError::new(ErrorCode::CheckFailed, message)
    }
}

pub(super) fn not_reproducible(evidence: &str) -> SwarmError {
    let advice = "remove races and out-of-range accesses, widen `verify.tolerance`, or use `check` with mode \"none\"";
    SwarmError::new(ErrorCode::NotReproducible, format!("the kernel cannot be reproduced: {evidence}; {advice}"))
}
