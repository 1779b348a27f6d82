//! The life of one attempt: its assignment, its answer, its result's bytes, and its end.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use tabswarm_protocol::{
    ArrayRef, ChunkRef, ErrorCode, Message, PeerId, PieceError, SwarmError,
    limits::MAX_NAME_BYTES,
    message::{MAX_TASKS, SMALL_RESULT_BYTES, clip},
};

use super::{
    Job,
    cost::part_bytes,
    piece::{Attempt, Bytes, Claim, Piece, State, Trouble},
    share::Share,
};
use crate::{
    Action, PieceKind, PieceOutcome, PieceRecord, ShareStatus, SplitSource, Strategy, Ticket,
    context::Context,
    peer::{Lease, milliseconds, seconds},
    plan::is_tiny,
    ranges::len,
};

/// How long a peer may show no progress, beyond a multiple of the time that its pieces should take.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same before its pace is known. A compiler may take many seconds.
const FIRST_PATIENCE: Duration = Duration::from_secs(30);
/// The same for a job that runs as one piece, of which nothing is known.
const SINGLE_PATIENCE: Duration = Duration::from_secs(600);
/// The bytes of large results that may be on their way or waiting to be merged.
pub(crate) const PULL_BUDGET_BYTES: u64 = 128 << 20;
/// An honest peer evicts each chunk of a piece once at most, before it hears of the piece. This is the slack on that.
const MAX_RESENDS: u32 = 3;
/// From this size on, peers pass a piece's inputs to each other. Less would come sooner than a link could be opened.
const SHARED_FROM_BYTES: u64 = 8 << 20;
/// A peer whose device fails this often on one job gets no more of it.
const MAX_CRASHES: u32 = 8;

impl Job {
    /// Starts an attempt at an open piece.
    pub(super) fn lease(&mut self, cx: &mut Context, number: u64, id: PeerId, kind: PieceKind) {
        let (lease, peer) = (cx.next_number(), &cx.peers[&id]);
        let Piece { units, trouble, .. } = &self.pieces[&number];
        let (units, trouble) = (units.clone(), *trouble);
        let expected = seconds(self.likely_seconds(peer, &units));
        let (whole_bytes, missing_part_bytes) = self.missing_bytes(peer, &units);
        let sending = seconds(peer.transfer_seconds((whole_bytes + missing_part_bytes) as f64));
        let wait = peer.backlog() + expected + sending + peer.round_trip.unwrap_or_default();
        if whole_bytes > 0 {
            self.costs.sending_until = self.costs.sending_until.max(cx.now) + sending;
        }

        let share = self.shares.entry(id).or_insert_with(|| Share::new(peer));
        share.running += 1;
        let base = match () {
            () if self.plan.strategy == Strategy::Single => SINGLE_PATIENCE,
            () if share.speed.is_settled => PATIENCE,
            () => FIRST_PATIENCE,
        };
        let input_bytes = (part_bytes(&self.plan, units.clone(), |_| true), self.costs.whole_bytes);
        let entry = Lease {
            job: self.id,
            piece: number,
            is_running: true,
            expected,
            patience: Some((base + 4 * wait) * (1 << trouble.missed_deadlines.min(10))),
            since: cx.now,
            input_bytes,
            is_tiny: is_tiny(&self.plan.task) && input_bytes.0 + input_bytes.1 <= SMALL_RESULT_BYTES,
        };
        let mut attempt = Attempt::new(lease, id, peer.is_trusted, Some(kind), cx.now, State::Running);
        attempt.due_at = cx.now + wait;
        cx.peers.get_mut(&id).expect("it was just read").leases.insert(lease, entry);
        self.pieces.get_mut(&number).expect("it was just read").attempts.push(attempt);

        let spans = self.plan.task.part_spans(units).into_iter().enumerate();
        let spans: Vec<_> =
            spans.filter(|&(index, _)| matches!(self.plan.splits[index], SplitSource::OnDemand)).collect();
        let ticket = Ticket { job: self.id, piece: number, number: lease };
        if spans.is_empty() {
            self.on_parts(cx, ticket, Vec::new());
        } else {
            cx.act(Action::MakeParts { ticket, job: self.id, spans });
        }
    }

    /// Sends the assignment, now that the driver has `made` the parts that are on demand.
    pub fn on_parts(&mut self, cx: &mut Context, ticket: Ticket, made: Vec<ArrayRef>) {
        let hashes: Vec<_> = made.iter().flat_map(|part| &part.chunks).map(|chunk| chunk.hash).collect();
        let Some((piece, index)) = find(&mut self.pieces, ticket.piece, ticket.number) else {
            return cx.release(hashes);
        };
        let mut made = made.into_iter();
        let part = |(source, span): (&SplitSource, Range<u64>)| match source {
            SplitSource::Array(array) => array.slice(span),
            SplitSource::OnDemand => made.next().unwrap_or_default(),
        };
        let parts: Vec<_> =
            self.plan.splits.iter().zip(self.plan.task.part_spans(piece.units.clone())).map(part).collect();
        let (units, attempt) = (piece.units.clone(), &mut piece.attempts[index]);
        let id = attempt.peer;
        (attempt.parts, attempt.made) = (Some(parts.clone()), hashes);

        self.introduce(cx, id);
        let lease = cx.lease_id(ticket.number);
        cx.send(id, Message::Assign { lease, job: self.id, units, parts: parts.clone() });
        let chunks = self.plan.task.arrays.iter().chain(&parts).flat_map(|array| &array.chunks);
        cx.wish(id, ticket.number, chunks, SHARED_FROM_BYTES);
    }

    /// Sends the task, unless the peer knows it.
    fn introduce(&self, cx: &mut Context, id: PeerId) {
        let Some(peer) = cx.peers.get_mut(&id).filter(|peer| !peer.tasks.contains(&self.id)) else { return };
        let is_unused = |job: &&_| peer.leases.values().all(|lease| lease.job != **job);
        let forgotten = (peer.tasks.len() >= MAX_TASKS).then(|| peer.tasks.iter().rfind(is_unused).copied()).flatten();
        peer.tasks.insert(self.id);
        if let Some(job) = forgotten {
            peer.tasks.remove(&job);
            cx.send(id, Message::Forget(job));
        }
        let name = clip(self.plan.name.clone(), MAX_NAME_BYTES);
        cx.send(id, Message::Task { job: self.id, name, task: self.plan.task.clone() });
    }

    /// Sends again whatever the peer has evicted of a running attempt's inputs.
    pub fn resend_inputs(&mut self, cx: &mut Context, number: u64, lease: u64) {
        let Some((piece, index)) = find(&mut self.pieces, number, lease) else { return };
        let attempt = &mut piece.attempts[index];
        let Some(parts) = &attempt.parts else { return };
        let chunks = self.plan.task.arrays.iter().chain(parts).flat_map(|array| &array.chunks);
        let allowed = MAX_RESENDS + chunks.clone().count() as u32;
        attempt.resends += u32::from(cx.wish(attempt.peer, lease, chunks, SHARED_FROM_BYTES));
        if attempt.resends > allowed {
            self.on_failed(cx, number, lease, PieceError::Cancelled);
        }
    }

    /// Takes a running attempt's result, unless no honest result is so long.
    pub fn on_done(&mut self, cx: &mut Context, number: u64, lease: u64, result: ArrayRef, busy: Duration) -> bool {
        let Some((piece, index)) = find(&mut self.pieces, number, lease) else { return true };
        let (units, attempt) = (piece.units.clone(), &mut piece.attempts[index]);
        if result.len_bytes > self.plan.task.max_result_bytes(units.clone()) {
            return false;
        }
        let id = attempt.peer;
        let peer = cx.peers.get_mut(&id).expect("a running attempt's peer is linked");
        let turnaround = cx.now - attempt.started_at;
        let (service, busy) = (turnaround.min(cx.now - peer.last_answer_at), busy.min(turnaround));
        let items = self.plan.task.items_in(units.clone());
        peer.note_answer(cx.now, items, turnaround, busy);
        self.costs.note_result(len(&units), result.len_bytes);
        self.answered_items = self.answered_items.saturating_add(items);

        let entry = peer.leases.get_mut(&lease).expect("a running attempt has a lease");
        (entry.is_running, entry.patience) = (false, None);
        peer.wishes.remove(&lease);
        let is_small = result.len_bytes <= SMALL_RESULT_BYTES;
        attempt.state = State::Claimed(Claim::new(result.id(), result, Bytes::WithPeer));
        (attempt.answered_at, attempt.busy) = (Some(cx.now), busy);
        cx.release(std::mem::take(&mut attempt.made));
        if is_small {
            expect_bytes(cx, attempt);
        }

        let kind = attempt.kind;
        let share = self.share_mut(id);
        share.running -= 1;
        share.pending += 1;
        share.report.audits += u64::from(kind == Some(PieceKind::Audit));
        share.report.busy_ms += milliseconds(busy);
        share.max_units = share.max_units.saturating_add(share.max_units / 8 + 1);
        share.speed.add(len(&units), kind == Some(PieceKind::Work), turnaround, service, busy);
        if share.speed.samples == 1 {
            self.census.slowest_start = self.census.slowest_start.max(turnaround.min(FIRST_PATIENCE / 10));
        }
        self.recount(cx, id);
        cx.hungry.push(id);
        self.dirty.push(number);
        true
    }

    /// Takes one chunk that a claim was owed.
    pub fn on_chunk(&mut self, cx: &mut Context, number: u64, lease: u64, chunk: ChunkRef) {
        let Some((piece, index)) = find(&mut self.pieces, number, lease) else { return cx.release([chunk.hash]) };
        let (id, claim) = (piece.attempts[index].peer, piece.claim_mut(index));
        claim.held.push(chunk.hash);
        if claim.held.len() == claim.result.chunks.len() {
            claim.bytes = Bytes::Here;
            end_lease(cx, id, lease, false);
            self.dirty.push(number);
        }
    }

    /// Says whether a claim's bytes are here, and asks for them if the budget allows.
    pub(super) fn fetch(&self, cx: &mut Context, piece: &mut Piece, index: usize) -> bool {
        // A piece that holds some of the budget must be able to finish, or all might wait on each other.
        let has_begun = piece.claims().any(|(_, _, claim)| claim.pulled_bytes > 0);
        let claim = piece.claim_mut(index);
        if claim.bytes == Bytes::WithPeer {
            if cx.pulled_bytes >= PULL_BUDGET_BYTES && !has_begun {
                cx.awaiting_pull.push_back((self.id, piece.number));
                return false;
            }
            claim.pulled_bytes = claim.result.len_bytes;
            cx.pulled_bytes += claim.pulled_bytes;
            let attempt = &mut piece.attempts[index];
            cx.send(attempt.peer, Message::Pull(cx.lease_id(attempt.lease)));
            expect_bytes(cx, attempt);
        }
        piece.claim(index).bytes == Bytes::Here
    }

    /// A running attempt's peer says that it has no result.
    pub fn on_failed(&mut self, cx: &mut Context, number: u64, lease: u64, error: PieceError) {
        let Some(mut piece) = self.pieces.remove(&number) else { return };
        if let Some(index) = piece.position(lease) {
            self.weigh_failure(cx, &mut piece, index, error);
        }
        self.pieces.insert(number, piece);
        self.dirty.push(number);
    }

    fn weigh_failure(&mut self, cx: &mut Context, piece: &mut Piece, index: usize, error: PieceError) {
        let Attempt { peer: id, is_trusted, lease, .. } = piece.attempts[index];
        let peer = cx.peers.get_mut(&id).expect("a running attempt's peer is linked");
        let can_shrink = len(&piece.units) > 1 && !self.is_unsplittable();
        let is_alone = piece.attempts.iter().all(|attempt| matches!(attempt.state, State::Running));
        let mut outcome = PieceOutcome::Failed;
        match error {
            PieceError::Cancelled => {
                outcome = PieceOutcome::Cancelled;
                if peer.is_present() {
                    peer.strike(cx.now);
                }
            }
            PieceError::Refused(error)
                if can_shrink && self.plan.task.might_fit_smaller(piece.units.clone(), &error) =>
            {
                let share = self.share_mut(id);
                share.fitting_units = share.fitting_units.min(len(&piece.units) / 2);
            }
            PieceError::Refused(error) => self.share_mut(id).refusal = Some(error),
            PieceError::Overflow(_) if can_shrink && (is_trusted || is_alone) => {
                self.share_mut(id).max_units = len(&piece.units) / 2;
                if is_trusted {
                    // Whoever answered these units in one go has left records out.
                    let claimants = piece.claims().filter(|(_, attempt, _)| !attempt.is_trusted);
                    self.caught.extend(claimants.map(|(_, attempt, _)| (attempt.peer, ShareStatus::Benched)));
                    piece.trouble = Trouble::default();
                    return self.end_attempts(cx, piece, outcome, |attempt| attempt.kind.is_some());
                }
            }
            PieceError::Overflow(error) | PieceError::Kernel(error) if is_trusted => self.fail(error),
            PieceError::Overflow(error) | PieceError::Kernel(error) => {
                peer.strike(cx.now);
                end_lease(cx, id, lease, false);
                self.share_mut(id).running -= 1;
                let attempt = &mut piece.attempts[index];
                (attempt.state, attempt.answered_at) = (State::Blamed(error), Some(cx.now));
                return;
            }
            PieceError::Device(error) => {
                peer.strike(cx.now);
                let share = self.share_mut(id);
                share.crashes += 1;
                if share.crashes >= MAX_CRASHES {
                    share.refusal = Some(error.clone());
                }
                let is_confirmed = is_trusted && piece.trouble.harm >= Trouble::SUSPECT_HARM;
                piece.trouble.harm += 2;
                if is_confirmed || piece.trouble.harm >= Trouble::FATAL_HARM {
                    self.fail(poisoned(&piece.units, &error.message));
                }
            }
        }
        end_lease(cx, id, lease, false);
        self.end_attempts(cx, piece, outcome, |attempt| attempt.lease == lease);
    }

    /// A lease has come to nothing: its peer left, or is past its deadline.
    pub fn on_lost(&mut self, cx: &mut Context, number: u64, lease: u64, blame: Trouble) {
        let Some(mut piece) = self.pieces.remove(&number) else { return };
        if let Some(index) = piece.position(lease) {
            let attempt = &mut piece.attempts[index];
            let (id, waited) = (attempt.peer, cx.now - attempt.started_at);
            if let Some(claim) = attempt.claim_mut() {
                // The digest still binds the peer, so leaving is no way out of an audit.
                claim.bytes = Bytes::Gone;
                end_lease(cx, id, lease, true);
            } else {
                piece.trouble.harm += blame.harm;
                piece.trouble.missed_deadlines += blame.missed_deadlines;
                if blame.missed_deadlines > 0 {
                    self.share_mut(id).speed.note_overdue(len(&piece.units), waited);
                }
                if piece.trouble.harm >= Trouble::FATAL_HARM {
                    self.fail(poisoned(&piece.units, "each peer that ran them vanished"));
                }
                self.end_attempts(cx, &mut piece, PieceOutcome::Lost, |attempt| attempt.lease == lease);
            }
            self.recount(cx, id);
        }
        self.pieces.insert(number, piece);
        self.dirty.push(number);
    }

    /// Removes the attempts that `is_ended` picks, giving back all that they hold.
    pub(super) fn end_attempts(
        &mut self,
        cx: &mut Context,
        piece: &mut Piece,
        outcome: PieceOutcome,
        is_ended: impl Fn(&Attempt) -> bool,
    ) {
        for attempt in piece.attempts.extract_if(.., |attempt| is_ended(attempt)) {
            end_lease(cx, attempt.peer, attempt.lease, true);
            cx.release(attempt.made);
            let share = self.share_mut(attempt.peer);
            let mut outcome = outcome;
            match attempt.state {
                State::Running => share.running -= 1,
                State::Blamed(_) => outcome = PieceOutcome::Failed,
                State::Claimed(claim) => {
                    share.pending -= u32::from(attempt.kind.is_some());
                    cx.pulled_bytes -= claim.pulled_bytes;
                    cx.release(claim.held);
                    cx.hungry.push(attempt.peer);
                }
            }
            let Some(kind) = attempt.kind else { continue };
            let record = PieceRecord {
                peer: attempt.peer,
                units: piece.units.clone(),
                items: self.plan.task.items_in(piece.units.clone()),
                start_ms: milliseconds(attempt.started_at - self.submitted_at),
                end_ms: milliseconds(attempt.answered_at.unwrap_or(cx.now) - self.submitted_at),
                busy_ms: milliseconds(attempt.busy),
                kind,
                outcome,
            };
            cx.act(Action::PieceEnded { job: self.id, record });
        }
    }

    /// Lets go of a piece that has been taken out of the map.
    pub(super) fn close_piece(&mut self, cx: &mut Context, mut piece: Piece, outcome: PieceOutcome) {
        self.unwant(&mut piece);
        self.end_attempts(cx, &mut piece, outcome, |_| true);
        self.recalled -= usize::from(piece.recalled.is_some());
    }
}

fn find(pieces: &mut BTreeMap<u64, Piece>, number: u64, lease: u64) -> Option<(&mut Piece, usize)> {
    let piece = pieces.get_mut(&number)?;
    let index = piece.position(lease)?;
    Some((piece, index))
}

/// Notes that the peer is sending a claim's chunks.
fn expect_bytes(cx: &mut Context, attempt: &mut Attempt) {
    let (id, lease) = (attempt.peer, attempt.lease);
    let (Some(claim), Some(peer)) = (attempt.claim_mut(), cx.peers.get_mut(&id)) else { return };
    if claim.result.chunks.is_empty() {
        claim.bytes = Bytes::Here;
        return end_lease(cx, id, lease, false);
    }
    claim.bytes = Bytes::Arriving;
    peer.begin_transfer(cx.now);
    peer.owed.extend(claim.result.chunks.iter().map(|&chunk| (chunk, lease)));
    let transfer = seconds(peer.transfer_seconds(claim.result.len_bytes as f64));
    if let Some(entry) = peer.leases.get_mut(&lease) {
        (entry.since, entry.patience) = (cx.now, Some(FIRST_PATIENCE + 4 * transfer));
    }
    attempt.due_at = cx.now + transfer + peer.round_trip.unwrap_or_default();
}

/// Frees the peer's slot, if the lease still has one.
fn end_lease(cx: &mut Context, id: PeerId, lease: u64, must_tell: bool) {
    let Some(peer) = cx.peers.get_mut(&id) else { return };
    if peer.leases.remove(&lease).is_some() {
        peer.wishes.remove(&lease);
        peer.owed.retain(|&(_, owner)| owner != lease);
        cx.hungry.push(id);
        if must_tell {
            cx.send(id, Message::Cancel(cx.lease_id(lease)));
        }
    }
}

fn poisoned(units: &Range<u64>, cause: &str) -> SwarmError {
    let message = format!(
        "workgroups {} to {} failed on several devices ({cause}); look for a very long loop or a large allocation there",
        units.start,
        units.end - 1
    );
    SwarmError::new(ErrorCode::PieceFailed, message)
}
