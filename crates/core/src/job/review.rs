//! Finding a peer to give a second opinion.

use std::time::Duration;

use tabswarm_protocol::{Manner, PeerId};

use super::{
    Job,
    crew::REFEREE_PATIENCE,
    piece::{Answer, Attempt, Bytes, Piece, Scrutiny, State, Trouble, Want},
};
use crate::{Deed, PieceKind, context::Context, peer::Peer, ranges::len};

/// How long an audit waits for a trusted device before other peers may take it, and how long a peer may need for it.
pub(super) const AUDIT_PATIENCE: Duration = Duration::from_secs(10);
/// Turns a draw into a rank.
const RANKS: f64 = 1e9;
/// How many waiting pieces one peer looks through.
const MAX_SCANNED: usize = 32;
/// How many merged pieces are called back at once, so that a catch does not crowd out the job's own audits.
const MAX_RECALLED: usize = 1024;

impl Job {
    /// Queues the piece for one more attempt, unless one that will do is under way.
    pub(super) fn want(&mut self, cx: &mut Context, piece: &mut Piece, is_open: bool, is_inspection: bool) {
        // A worker holds only so many results, and those that it holds may wait on rechecks that it is to do itself.
        for index in 0..piece.attempts.len() {
            if is_open && piece.attempts[index].claim().is_some() {
                self.fetch(cx, piece, index);
            }
        }
        if piece.running().any(|attempt| (is_open || attempt.is_trusted) && attempt.is_inspection == is_inspection) {
            return piece.wanted = None;
        }
        let draw = piece.draw.filter(|&draw| self.audits.is_due(draw));
        let rank = match piece.scrutiny {
            Scrutiny::Dispute => 0,
            _ => draw.map_or(u32::MAX, |draw| 1 + (draw.position * RANKS) as u32),
        };
        // Only trusted devices' work supports the bound, so they go by the draw. Peers take the oldest.
        let rank = if is_open && rank > 0 { 1 } else { rank };
        let earlier = piece.wanted.filter(|want| (want.rank == 0) == (rank == 0));
        let want = Want { rank, is_open, is_inspection, since: earlier.map_or(cx.now, |want| want.since) };
        if piece.wanted != Some(want) {
            piece.wanted = Some(want);
            let deed = match piece.scrutiny {
                Scrutiny::None => Deed::ConfirmationWanted,
                Scrutiny::Audit => Deed::AuditWanted,
                Scrutiny::Dispute => Deed::Disputed,
            };
            cx.note(self.id, &piece.units, None, deed);
            cx.has_new_work |= is_open;
            cx.hungry.extend(&cx.trusted);
        }
    }

    /// Whether an audit has waited so long that another peer should do it.
    pub(super) fn has_outwaited_referees(&self, cx: &Context, piece: &Piece) -> bool {
        let Some(want) = piece.wanted else { return false };
        // A device's first piece may spend seconds in the compiler, which says nothing of keeping up.
        let is_warm = |id| self.crew.shares.get(id).is_some_and(|share| share.speed.samples > 0);
        // Once trusted devices are behind, only the lowest draws wait for them, and the bound rests on those.
        let is_low = f64::from(want.rank) < self.audits.base_rate / 8.0 * RANKS;
        let patience = match () {
            () if self.audits.referees_behind_until > cx.now && !is_low => AUDIT_PATIENCE / 20,
            () if cx.trusted.iter().any(is_warm) => AUDIT_PATIENCE,
            () => 3 * AUDIT_PATIENCE,
        };
        want.is_open || cx.now - want.since > patience
    }

    /// Hands the piece's audit to untrusted peers if no trusted device will get to it.
    pub(super) fn open_audit_if_due(&mut self, cx: &Context, piece: &mut Piece) {
        if !piece.is_audit_open && (!self.crew.has_referee(cx) || self.has_outwaited_referees(cx, piece)) {
            piece.is_audit_open = true;
            if piece.wanted.is_some_and(|want| cx.now - want.since > AUDIT_PATIENCE) {
                self.audits.referees_behind_until = cx.now + 6 * AUDIT_PATIENCE;
            }
        }
    }

    /// Leases the peer a piece that wants a second opinion, and says whether there was one.
    pub fn assign_review(&mut self, cx: &mut Context, id: PeerId) -> bool {
        let peer = &cx.peers[&id];
        if !self.crew.is_able(peer) || !(peer.is_trusted || self.crew.is_invited(cx, peer)) {
            return false;
        }
        let scanned_audits = if peer.is_trusted { MAX_SCANNED } else { 0 };
        let suiting = self
            .pieces
            .wanting(false)
            .take(scanned_audits)
            .chain(self.pieces.wanting(true).take(MAX_SCANNED))
            .find(|piece| self.suits(cx, peer, piece));
        let Some((piece, want)) = suiting.and_then(|piece| Some((piece, piece.wanted?))) else { return false };
        let (number, manner) =
            (piece.number, Manner { is_portable: piece.is_portable, is_inspected: want.is_inspection });
        let kind = if piece.attempts.is_empty() { PieceKind::Retry } else { PieceKind::Audit };
        if !self.make_ready_for(cx, id) {
            return false;
        }
        self.pieces.change(number, |piece| piece.wanted = None);
        self.lease(cx, number, id, kind, manner);
        true
    }

    fn suits(&self, cx: &Context, peer: &Peer, piece: &Piece) -> bool {
        let Some(want) = piece.wanted else { return false };
        if !self.crew.could_review(peer, piece) || !self.costs.has_room(peer, &piece.units) {
            return false;
        }
        if piece.scrutiny == Scrutiny::Dispute && !want.is_open {
            return self.sizing().smaller_case(cx, piece).is_none();
        }
        // A piece cut for a fast peer would take a slow one ages. The longer it waits, the less choosy it gets.
        let waited = cx.now - want.since;
        let is_allowed = self.crew.shares.get(&peer.id).is_none_or(|share| len(&piece.units) <= share.max_units);
        let (whole_bytes, part_bytes) = self.costs.missing_bytes(peer, &piece.units);
        let seconds =
            self.crew.likely_seconds(peer, &piece.units) + peer.transfer_seconds((whole_bytes + part_bytes) as f64);
        let is_quick = seconds <= (AUDIT_PATIENCE / 2 + 4 * waited).as_secs_f64();
        let is_referees_task = peer.is_trusted && piece.scrutiny > Scrutiny::None;
        let is_in_vain = !peer.is_trusted && self.is_climbing(peer) && waited < REFEREE_PATIENCE.1;
        is_quick
            && !self.would_hold_up(cx, peer, seconds, waited)
            && (is_allowed || peer.is_trusted || waited > AUDIT_PATIENCE)
            && (is_referees_task || !(is_in_vain || self.crew.awaits_better(cx, peer, piece, waited, self.has_uncut())))
    }

    /// Whether a trusted device that is behind would still be on an audit of `seconds` long after the job's work is done.
    /// A piece that has `waited` so long that the other peers have passed it over too is let through.
    fn would_hold_up(&self, cx: &Context, peer: &Peer, seconds: f64, waited: Duration) -> bool {
        let is_behind = peer.is_trusted && self.audits.referees_behind_until > cx.now;
        if !is_behind || waited >= 2 * AUDIT_PATIENCE {
            return false;
        }
        let left_s = self.backlog.units() as f64 / self.crew.rate().max(f64::MIN_POSITIVE);
        peer.backlog().as_secs_f64() + seconds - left_s > (AUDIT_PATIENCE / 2).as_secs_f64()
    }

    /// Opens a piece for a merged result that a new draw has picked, or that can be confirmed at last, and says whether there was one.
    pub(super) fn recall_due_piece(&mut self, cx: &mut Context) -> bool {
        let Some(mut record) = (self.pieces.recalled() < MAX_RECALLED).then(|| self.audits.take_due()).flatten() else {
            return false;
        };
        let number = cx.next_number();
        let mut piece = Piece::new(number, record.units.clone(), Trouble::default(), record.is_portable);
        // A seconder with the same bits is as bound to them as their maker.
        let seconder = record.basis.seconder.filter(|_| !record.basis.is_rounded);
        for peer in [record.peer].into_iter().chain(seconder) {
            let kept = record.kept.take();
            let bytes = if kept.is_some() { Bytes::Here } else { Bytes::Gone };
            let mut claim = Answer::new(record.digest, kept.unwrap_or_default(), bytes);
            claim.held = claim.result.chunks.iter().map(|chunk| chunk.hash).collect();
            piece.attempts.push(Attempt::new(cx.next_number(), peer, false, None, cx.now, State::Claimed(claim)));
        }
        cx.note(self.id, &piece.units, Some(record.peer), Deed::Recalled);
        (piece.draw, piece.recalled) = (Some(record.draw), Some(record));
        self.pieces.put(piece);

        self.agenda.judge(number);
        true
    }
}
