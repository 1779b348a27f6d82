//! Finding a peer to give a second opinion.

use std::time::Duration;

use tabswarm_protocol::PeerId;

use super::{
    Job,
    cost::part_bytes,
    piece::{Attempt, Bytes, Claim, Piece, Scrutiny, State, Trouble, Want},
};
use crate::{PieceKind, context::Context, peer::Peer, ranges::len};

/// How long an audit waits for a trusted device before other peers may take it, and how long a peer may need for it.
pub(super) const AUDIT_PATIENCE: Duration = Duration::from_secs(10);
/// How long a second opinion waits for a GPU of another vendor.
const VENDOR_PATIENCE: Duration = Duration::from_secs(1);
/// Turns a draw into a rank.
const RANKS: f64 = 1e9;
/// How many waiting pieces one peer looks through.
const MAX_SCANNED: usize = 32;
/// How many merged pieces are called back at once, so that a catch does not crowd out the job's own audits.
const MAX_RECALLED: usize = 1024;

impl Job {
    /// Queues the piece for one more attempt, unless one that will do is under way.
    pub(super) fn want(&mut self, cx: &mut Context, piece: &mut Piece, is_open: bool) {
        // A worker holds only so many results, and those that it holds may wait on rechecks that it is to do itself.
        for index in 0..piece.attempts.len() {
            if is_open && piece.attempts[index].claim().is_some() {
                self.fetch(cx, piece, index);
            }
        }
        if piece.running().any(|attempt| is_open || attempt.is_trusted) {
            return self.unwant(piece);
        }
        let draw = piece.claims().find_map(|(_, _, claim)| claim.draw).filter(|&draw| self.audits.is_due(draw));
        let rank = match piece.scrutiny {
            Scrutiny::Dispute => 0,
            _ => draw.map_or(u32::MAX, |draw| 1 + (draw.position * RANKS) as u32),
        };
        // Only trusted devices' work supports the bound, so they go by the draw. Peers take the oldest.
        let rank = if is_open && rank > 0 { 1 } else { rank };
        let want = Want { rank, is_open, since: piece.wanted.map_or(cx.now, |want| want.since) };
        if piece.wanted != Some(want) {
            self.unwant(piece);
            piece.wanted = Some(want);
            self.reviews[usize::from(is_open)].insert((rank, piece.number));
            cx.has_new_work |= is_open;
            cx.hungry.extend(&cx.trusted);
        }
    }

    pub(super) fn unwant(&mut self, piece: &mut Piece) {
        if let Some(want) = piece.wanted.take() {
            self.reviews[usize::from(want.is_open)].remove(&(want.rank, piece.number));
        }
    }

    /// Whether an audit has waited so long that another peer should do it.
    pub(super) fn has_outwaited_referees(&self, cx: &Context, piece: &Piece) -> bool {
        let Some(want) = piece.wanted else { return false };
        // A device's first piece may spend seconds in the compiler, which says nothing of keeping up.
        let is_warm = |id| self.shares.get(id).is_some_and(|share| share.speed.samples > 0);
        // Once trusted devices are behind, only the lowest draws wait for them, and the bound rests on those.
        let is_low = f64::from(want.rank) < self.audits.base_rate / 8.0 * RANKS;
        let patience = match () {
            () if self.referees_behind_until > cx.now && !is_low => AUDIT_PATIENCE / 20,
            () if cx.trusted.iter().any(is_warm) => AUDIT_PATIENCE,
            () => 3 * AUDIT_PATIENCE,
        };
        want.is_open || cx.now - want.since > patience
    }

    /// Hands the piece's audit to untrusted peers if no trusted device will get to it.
    pub(super) fn open_audit_if_due(&mut self, cx: &Context, piece: &mut Piece) {
        if !piece.is_audit_open && (!self.has_referee(cx) || self.has_outwaited_referees(cx, piece)) {
            piece.is_audit_open = true;
            if piece.wanted.is_some_and(|want| cx.now - want.since > AUDIT_PATIENCE) {
                self.referees_behind_until = cx.now + 6 * AUDIT_PATIENCE;
            }
        }
    }

    /// Leases the peer a piece that wants a second opinion, and says whether there was one.
    pub fn assign_review(&mut self, cx: &mut Context, id: PeerId) -> bool {
        let peer = &cx.peers[&id];
        if !self.is_able(peer) || !(peer.is_trusted || self.is_invited(cx, peer)) {
            return false;
        }
        let queues = if peer.is_trusted { &self.reviews[..] } else { &self.reviews[1..] };
        let mut waiting = queues.iter().flat_map(|queue| queue.iter().take(MAX_SCANNED));
        let Some(&(_, number)) = waiting.find(|(_, number)| self.suits(cx, peer, &self.pieces[number])) else {
            return false;
        };
        let piece = self.pieces.get_mut(&number).expect("only open pieces wait");
        if let Some(want) = piece.wanted.take() {
            self.reviews[usize::from(want.is_open)].remove(&(want.rank, number));
        }
        let kind = if piece.attempts.is_empty() { PieceKind::Retry } else { PieceKind::Audit };
        self.lease(cx, number, id, kind);
        true
    }

    fn suits(&self, cx: &Context, peer: &Peer, piece: &Piece) -> bool {
        let Some(want) = piece.wanted else { return false };
        if !self.could_review(peer, piece) || !self.has_room(peer, &piece.units) {
            return false;
        }
        if piece.scrutiny == Scrutiny::Dispute && !want.is_open {
            return true;
        }
        // A piece cut for a fast peer would take a slow one ages. The longer it waits, the less choosy it gets.
        let waited = cx.now - want.since;
        let is_allowed = self.shares.get(&peer.id).is_none_or(|share| len(&piece.units) <= share.max_units);
        let seconds = self.likely_seconds(peer, &piece.units);
        let is_quick = seconds <= (AUDIT_PATIENCE / 2 + 4 * waited).as_secs_f64();
        let is_twin =
            |attempt: &Attempt| cx.peers.get(&attempt.peer).is_some_and(|other| other.vendor() == peer.vendor());
        let awaits_other_vendor = want.is_open && self.census.has_mixed_vendors && waited < VENDOR_PATIENCE;
        is_quick
            && !self.would_hold_up(cx, peer, seconds, waited)
            && (is_allowed || peer.is_trusted || waited > AUDIT_PATIENCE)
            && !(awaits_other_vendor && piece.attempts.iter().any(is_twin))
    }

    /// Whether a trusted device that is behind would still be on an audit of `seconds` long after the job's work is done.
    /// A piece that has `waited` so long that the other peers have passed it over too is let through.
    fn would_hold_up(&self, cx: &Context, peer: &Peer, seconds: f64, waited: Duration) -> bool {
        let is_behind = peer.is_trusted && self.referees_behind_until > cx.now;
        if !is_behind || waited >= 2 * AUDIT_PATIENCE {
            return false;
        }
        let left_s = self.uncut_units as f64 / self.totals.0.max(f64::MIN_POSITIVE);
        peer.backlog().as_secs_f64() + seconds - left_s > (AUDIT_PATIENCE / 2).as_secs_f64()
    }

    /// Whether an able peer's opinion of the piece would be worth anything.
    pub(super) fn could_review(&self, peer: &Peer, piece: &Piece) -> bool {
        (peer.is_trusted || !piece.involves(peer.id))
            && len(&piece.units) <= self.fitting_units(peer)
            && self.costs.whole_bytes + part_bytes(&self.plan, piece.units.clone(), |_| true) <= peer.memory_bytes
    }

    /// Opens a piece for a merged result that a new draw has picked, and says whether there was one.
    pub(super) fn recall_due_piece(&mut self, cx: &mut Context) -> bool {
        let Some(mut record) = (self.recalled < MAX_RECALLED).then(|| self.audits.take_due()).flatten() else {
            return false;
        };
        let kept = record.kept.take();
        let bytes = if kept.is_some() { Bytes::Here } else { Bytes::Gone };
        let mut claim = Claim::new(record.digest, kept.unwrap_or_default(), bytes);
        claim.held = claim.result.chunks.iter().map(|chunk| chunk.hash).collect();
        (claim.has_passed, claim.draw) = (Some(true), Some(record.draw));

        let number = cx.next_number();
        let mut piece = Piece::new(number, record.units.clone(), Trouble::default());
        piece.attempts.push(Attempt::new(number, record.peer, false, None, cx.now, State::Claimed(claim)));
        (piece.scrutiny, piece.recalled) = (Scrutiny::Audit, Some(record));
        self.pieces.insert(number, piece);
        self.recalled += 1;
        self.dirty.push(number);
        true
    }
}
