//! The life of one attempt: its assignment, its answer, its result's bytes, and its end.

use std::{ops::Range, time::Duration};

use tabswarm_protocol::{
    ArrayRef, ChunkRef, ErrorCode, Manner, Message, PeerId, PieceError, SwarmError, Task,
    limits::MAX_NAME_BYTES,
    message::{MAX_TASKS, SMALL_RESULT_BYTES, clip},
};

use super::{
    Job,
    cost::part_bytes,
    piece::{Answer, Attempt, Bytes, Piece, State, Trouble},
    share::Share,
};
use crate::{
    Action, Deed, PieceKind, PieceOutcome, PieceRecord, SplitSource, Standing, Strategy, Ticket,
    context::Context,
    peer::{Lease, milliseconds, seconds},
    ranges::len,
};

/// How long a peer may show no progress, beyond a multiple of the time that its pieces should take.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same before its pace is known. A compiler may take many seconds.
const FIRST_PATIENCE: Duration = Duration::from_secs(30);
/// The same for a job that runs as one piece, of which nothing is known.
const SINGLE_PATIENCE: Duration = Duration::from_secs(600);
/// What is allowed for an inspection, or a piece in the other arithmetic: times the usual, and for its compiler.
const UNUSUAL_SLOWDOWN: f64 = 4.0;
const UNUSUAL_COMPILE: Duration = Duration::from_secs(5);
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
    pub(super) fn lease(&mut self, cx: &mut Context, number: u64, id: PeerId, kind: PieceKind, manner: Manner) {
        let (lease, peer) = (cx.next_number(), &cx.peers[&id]);
        let Some(Piece { units, trouble, .. }) = self.pieces.get(number) else { return };
        let (units, trouble) = (units.clone(), *trouble);
        let slowdown = if self.is_usual(manner) { 1.0 } else { UNUSUAL_SLOWDOWN };
        let expected = seconds(slowdown * self.crew.likely_seconds(peer, &units));
        let (whole_bytes, missing_part_bytes) = self.costs.missing_bytes(peer, &units);
        let sending = seconds(peer.transfer_seconds((whole_bytes + missing_part_bytes) as f64));
        let wait = peer.backlog() + expected + sending + peer.round_trip.unwrap_or_default();
        if whole_bytes > 0 {
            self.costs.sending_until = self.costs.sending_until.max(cx.now) + sending;
        }

        let (is_usual, is_private) = (self.is_usual(manner), self.is_private(peer, &units, kind));
        let share = self.crew.shares.entry(id).or_insert_with(|| Share::new(peer));
        let base = match () {
            () if self.plan.strategy == Strategy::Single => SINGLE_PATIENCE,
            () if share.speed.is_settled && is_usual => PATIENCE,
            () => FIRST_PATIENCE,
        };
        let input_bytes = (part_bytes(&self.plan, units.clone(), |_| true), self.costs.footprint.whole_bytes);
        let entry = Lease {
            job: self.id,
            piece: number,
            is_running: true,
            expected,
            patience: Some((base + 4 * wait) * (1 << trouble.missed_deadlines.min(10))),
            since: cx.now,
            input_bytes,
            is_tiny: self.plan.task.is_tiny() && input_bytes.0 + input_bytes.1 <= SMALL_RESULT_BYTES,
            parts: None,
            made: Vec::new(),
            resends: 0,
        };
        let mut attempt = Attempt::new(lease, id, peer.is_trusted, Some(kind), cx.now, State::Running);
        attempt.due_at = cx.now + wait + if is_usual { Duration::ZERO } else { UNUSUAL_COMPILE };
        (attempt.was_benched, attempt.was_overruled) = (peer.standing == Standing::Benched, share.report.overruled > 0);
        (attempt.is_inspection, attempt.is_private) = (manner.is_inspected, is_private);
        cx.peers.get_mut(&id).expect("it was just read").leases.insert(lease, entry);
        self.pieces.change(number, |piece| piece.attempts.push(attempt));
        cx.note(self.id, &units, Some(id), if manner.is_inspected { Deed::Inspected } else { Deed::Assigned });

        let spans = self.plan.task.part_spans(units.clone()).into_iter().enumerate();
        let spans: Vec<_> =
            spans.filter(|&(index, _)| matches!(self.plan.splits[index], SplitSource::OnDemand)).collect();
        let ticket = Ticket { job: self.id, piece: number, number: lease };
        if spans.is_empty() {
            self.on_parts(cx, ticket, Vec::new());
        } else {
            cx.act(Action::MakeParts { ticket, job: self.id, units, spans, is_private });
        }
    }

    /// Whether the job's pace is that of pieces run so.
    fn is_usual(&self, manner: Manner) -> bool {
        manner == Manner { is_portable: self.ladder.is_portable, is_inspected: false }
    }

    /// Sends the assignment, now that the driver has `made` the parts that are on demand.
    pub fn on_parts(&mut self, cx: &mut Context, ticket: Ticket, made: Vec<ArrayRef>) {
        let hashes: Vec<_> = made.iter().flat_map(|part| &part.chunks).map(|chunk| chunk.hash).collect();
        let attempt = self.pieces.get(ticket.piece).and_then(|piece| Some((piece, piece.position(ticket.number)?)));
        let Some((piece, index)) = attempt else { return cx.release(hashes) };
        let Attempt { peer: id, is_private, .. } = piece.attempts[index];
        let (units, manner) = (piece.units.clone(), piece.manner_of(index));
        let Some(plan) = cx.peers.get(&id).map(|peer| self.plan_for(peer)) else { return cx.release(hashes) };
        let Some(entry) = running_lease(cx, id, ticket.number) else { return cx.release(hashes) };
        let mut made = made.into_iter();
        let part = |(source, span): (&SplitSource, Range<u64>)| match source {
            SplitSource::Array(array) => array.slice(span),
            SplitSource::OnDemand => made.next().unwrap_or_default(),
        };
        let parts: Vec<_> = plan.splits.iter().zip(plan.task.part_spans(units.clone())).map(part).collect();
        (entry.parts, entry.made) = (Some(parts.clone()), hashes);

        self.introduce(cx, id);
        let lease = cx.lease_id(ticket.number);
        cx.send(id, Message::Assign { lease, job: self.id, units, parts: parts.clone(), manner, is_private });
        let chunks = hashed_chunks(&plan.task, &parts);
        cx.deliver(id, ticket.number, chunks, SHARED_FROM_BYTES);
    }

    /// Sends the task, unless the peer knows it.
    fn introduce(&self, cx: &mut Context, id: PeerId) {
        let Some(peer) = cx.peers.get_mut(&id).filter(|peer| !peer.tasks.contains(&self.id)) else { return };
        let is_unused = |job: &&_| peer.leases.values().all(|lease| lease.job != **job);
        let forgotten = (peer.tasks.len() >= MAX_TASKS).then(|| peer.tasks.iter().rfind(is_unused).copied()).flatten();
        let task = self.plan_for(peer).task.clone();
        peer.tasks.insert(self.id);
        if let Some(job) = forgotten {
            peer.tasks.remove(&job);
            cx.send(id, Message::Forget(job));
        }
        let name = clip(self.plan.name.clone(), MAX_NAME_BYTES);
        cx.send(id, Message::Task { job: self.id, name, task });
    }

    /// Sends again whatever the peer has evicted of a running lease's inputs.
    pub fn resend_inputs(&mut self, cx: &mut Context, id: PeerId, number: u64, lease: u64) {
        let Some(parts) = running_lease(cx, id, lease).and_then(|entry| entry.parts.clone()) else { return };
        let chunks = hashed_chunks(&self.plan_for(&cx.peers[&id]).task, &parts);
        let allowed = MAX_RESENDS + chunks.clone().count() as u32;
        let has_grown = cx.deliver(id, lease, chunks, SHARED_FROM_BYTES);
        let Some(entry) = running_lease(cx, id, lease) else { return };
        entry.resends += u32::from(has_grown);
        if entry.resends > allowed {
            self.on_failed(cx, number, lease, PieceError::Cancelled);
        }
    }

    /// Lets `change` at the piece of a lease and at its attempt's position, and has the piece judged.
    fn with_attempt<T>(
        &mut self,
        number: u64,
        lease: u64,
        change: impl FnOnce(&mut Self, &mut Piece, usize) -> T,
    ) -> Option<T> {
        let mut piece = self.pieces.take(number)?;
        let outcome = piece.position(lease).map(|index| change(self, &mut piece, index));
        self.pieces.put(piece);
        self.agenda.judge(number);
        outcome
    }

    /// Takes a running attempt's result, unless no honest result is so long.
    pub fn on_done(&mut self, cx: &mut Context, number: u64, lease: u64, result: ArrayRef, busy: Duration) -> bool {
        let take = |job: &mut Self, piece: &mut Piece, index: usize| {
            if !piece.attempts[index].is_private {
                return job.take_answer(cx, piece, index, result, busy);
            }
            if !job.clear_for_private_answer(cx, piece, lease) {
                return true;
            }
            let is_possible = job.take_answer(cx, piece, 0, result, busy);
            if is_possible {
                job.waive_proof(piece, 0);
            }
            is_possible
        };
        self.with_attempt(number, lease, take).unwrap_or(true)
    }

    fn take_answer(
        &mut self,
        cx: &mut Context,
        piece: &mut Piece,
        index: usize,
        result: ArrayRef,
        busy: Duration,
    ) -> bool {
        let manner = piece.manner_of(index);
        let (units, attempt) = (piece.units.clone(), &mut piece.attempts[index]);
        if result.len_bytes > self.plan.task.max_result_bytes(units.clone()) {
            return false;
        }
        let (id, lease) = (attempt.peer, attempt.lease);
        let peer = cx.peers.get_mut(&id).expect("a running attempt's peer is linked");
        let turnaround = cx.now - attempt.started_at;
        let (service, busy) = (turnaround.min(cx.now - peer.last_answer_at), busy.min(turnaround));
        let items = self.plan.task.items_in(units.clone());
        peer.note_answer(cx.now, items, turnaround, busy);
        // Pieces overlap on a device, so the time since its last answer may have gone to another client's.
        *peer.time_by_client.entry(self.plan.client).or_default() += busy;
        self.costs.note_result(len(&units), result.len_bytes);
        self.account.answered_items = self.account.answered_items.saturating_add(items);

        let entry = peer.leases.get_mut(&lease).expect("a running attempt has a lease");
        (entry.is_running, entry.patience) = (false, None);
        let made = std::mem::take(&mut entry.made);
        peer.deliveries.remove(&lease);
        let is_small = result.len_bytes <= SMALL_RESULT_BYTES;
        attempt.state = State::Claimed(Answer::new(result.id(), result, Bytes::WithPeer));
        (attempt.answered_at, attempt.busy) = (Some(cx.now), busy);
        cx.release(made);
        cx.note(self.id, &units, Some(id), Deed::Answered);
        if is_small {
            expect_bytes(cx, attempt);
        }

        let (kind, is_usual) = (attempt.kind, self.is_usual(manner));
        let share = self.crew.share_mut(id);

        share.crashes = share.crashes.saturating_sub(1);
        share.report.audits += u64::from(kind == Some(PieceKind::Audit));
        share.report.busy_ms += milliseconds(busy);
        share.max_units = share.max_units.saturating_add(share.max_units / 8 + 1);
        if is_usual {
            share.speed.add(len(&units), kind == Some(PieceKind::Work), turnaround, service, busy);
        }
        if share.speed.samples == 1 {
            self.crew.census.slowest_start = self.crew.census.slowest_start.max(turnaround.min(FIRST_PATIENCE / 10));
        }
        self.crew.recount(cx, id);
        cx.hungry.push(id);
        true
    }

    /// Takes one chunk that a claim was owed.
    pub fn on_chunk(&mut self, cx: &mut Context, number: u64, lease: u64, chunk: ChunkRef) {
        let taken = self.pieces.change(number, |piece| {
            let index = piece.position(lease)?;
            let (id, claim) = (piece.attempts[index].peer, piece.claim_mut(index));
            claim.held.push(chunk.hash);
            if claim.held.len() == claim.result.chunks.len() {
                claim.bytes = Bytes::Here;
                // The peer counts a pulled result against its memory until it hears that.
                end_lease(cx, id, lease, claim.pulled_bytes > 0);
                self.agenda.judge(number);
            }
            Some(())
        });
        if taken.flatten().is_none() {
            cx.release([chunk.hash]);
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
        self.with_attempt(number, lease, |job, piece, index| job.weigh_failure(cx, piece, index, error));
    }

    fn weigh_failure(&mut self, cx: &mut Context, piece: &mut Piece, index: usize, error: PieceError) {
        let Attempt { peer: id, is_trusted, lease, is_inspection, started_at, .. } = piece.attempts[index];
        let peer = cx.peers.get_mut(&id).expect("a running attempt's peer is linked");
        let can_shrink = len(&piece.units) > 1 && !self.plan.task.is_one_piece();
        let is_alone = piece.attempts.iter().all(|attempt| matches!(attempt.state, State::Running));
        let mut outcome = PieceOutcome::Failed;
        match error {
            PieceError::InputGone if peer.is_local() => {
                outcome = PieceOutcome::Cancelled;
                self.fetch_inputs(cx);
            }
            PieceError::Cancelled | PieceError::InputGone => {
                outcome = PieceOutcome::Cancelled;
                if peer.is_present() {
                    peer.strike(cx.now);
                }
            }
            // The piece ran before, so whatever stops an inspection only keeps it from clearing the kernel.
            PieceError::Overflow(error)
            | PieceError::Kernel(error)
            | PieceError::Refused(error)
            | PieceError::Device(error)
                if is_inspection =>
            {
                outcome = PieceOutcome::Cancelled;
                if is_trusted && error.code == ErrorCode::NotReproducible {
                    self.ladder.variance.get_or_insert(error.message.clone());
                }
                piece.variance = Some(error.message);
            }
            PieceError::Refused(error)
                if can_shrink && self.plan.task.might_fit_smaller(piece.units.clone(), &error) =>
            {
                let share = self.crew.share_mut(id);
                share.fitting_units = share.fitting_units.min(len(&piece.units) / 2);
            }
            PieceError::Refused(error) => self.crew.share_mut(id).refusal = Some(error),
            PieceError::Overflow(_) if can_shrink && (is_trusted || is_alone) => {
                self.crew.share_mut(id).max_units = len(&piece.units) / 2;
                if is_trusted {
                    // Whoever answered these units in one go may have left records out, so they are audited again.
                    for (_, attempt, _) in piece.claims() {
                        let share = self.crew.share_mut(attempt.peer);
                        (share.max_units, share.audited_units) = (len(&piece.units) / 2, 0);
                    }
                    self.agenda.escalate_if(self.is_drawn(piece));
                    piece.trouble = Trouble::default();
                    return self.end_attempts(cx, piece, outcome, |_| true);
                }
            }
            PieceError::Overflow(error) | PieceError::Kernel(error) if is_trusted => self.fail(error),
            PieceError::Overflow(error) | PieceError::Kernel(error) => {
                peer.strike(cx.now);
                end_lease(cx, id, lease, false);

                let attempt = &mut piece.attempts[index];
                (attempt.state, attempt.answered_at) = (State::Blamed(error), Some(cx.now));
                return;
            }
            PieceError::Device(error) => {
                peer.strike(cx.now);
                let share = self.crew.share_mut(id);
                if started_at >= share.crashed_at {
                    (share.crashes, share.crashed_at) = (share.crashes + 1, cx.now);
                }
                if share.crashes >= MAX_CRASHES {
                    share.refusal = Some(error.clone());
                }
                let is_confirmed = is_trusted && piece.trouble.harm >= Trouble::SUSPECT_HARM;
                piece.trouble.harm += 2;
                if is_confirmed || piece.trouble.harm >= Trouble::FATAL_HARM {
                    self.fail(poisoned(&self.plan.task, &piece.units, &error.message));
                }
            }
        }
        end_lease(cx, id, lease, false);
        self.end_attempts(cx, piece, outcome, |attempt| attempt.lease == lease);
    }

    /// A peer that has joined again may have started afresh, so it is asked again what it refused.
    pub fn on_rejoined(&mut self, id: PeerId) {
        if let Some(share) = self.crew.shares.get_mut(&id).filter(|share| share.crashes < MAX_CRASHES) {
            share.refusal = None;
        }
    }

    /// A lease has come to nothing: its peer left, or is past its deadline.
    pub fn on_lost(&mut self, cx: &mut Context, number: u64, lease: u64, blame: Trouble) {
        self.with_attempt(number, lease, |job, piece, index| {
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
                    job.crew.share_mut(id).speed.note_overdue(len(&piece.units), waited);
                }
                if piece.trouble.harm >= Trouble::FATAL_HARM {
                    job.fail(poisoned(&job.plan.task, &piece.units, "each peer that ran them vanished"));
                }
                job.end_attempts(cx, piece, PieceOutcome::Lost, |attempt| attempt.lease == lease);
            }
            job.crew.recount(cx, id);
        });
    }

    /// Removes the attempts that `is_ended` picks, giving back all that they hold.
    pub(super) fn end_attempts(
        &self,
        cx: &mut Context,
        piece: &mut Piece,
        outcome: PieceOutcome,
        is_ended: impl Fn(&Attempt) -> bool,
    ) {
        for attempt in piece.attempts.extract_if(.., |attempt| is_ended(attempt)) {
            end_lease(cx, attempt.peer, attempt.lease, true);

            let mut outcome = outcome;
            match attempt.state {
                State::Running => {}
                State::Blamed(_) => outcome = PieceOutcome::Failed,
                State::Claimed(claim) => {
                    cx.pulled_bytes -= claim.pulled_bytes;
                    cx.release(claim.held);
                    cx.hungry.push(attempt.peer);
                }
            }
            let Some(kind) = attempt.kind else { continue };
            cx.note(self.id, &piece.units, Some(attempt.peer), outcome.into());
            let record = PieceRecord {
                peer: attempt.peer,
                units: piece.units.clone(),
                items: self.plan.task.items_in(piece.units.clone()),
                start_ms: milliseconds(attempt.started_at - self.account.submitted_at),
                end_ms: milliseconds(attempt.answered_at.unwrap_or(cx.now) - self.account.submitted_at),
                busy_ms: milliseconds(attempt.busy),
                kind,
                outcome,
            };
            cx.act(Action::PieceEnded { job: self.id, record });
        }
    }

    /// Lets go of a piece that has been taken out of the map.
    pub(super) fn close_piece(&mut self, cx: &mut Context, mut piece: Piece, outcome: PieceOutcome) {
        if outcome != PieceOutcome::Accepted {
            self.call_off_audit(&mut piece);
        }
        self.end_attempts(cx, &mut piece, outcome, |_| true);
    }

    /// An audit that was called off is still owed.
    pub(super) fn call_off_audit(&mut self, piece: &mut Piece) {
        if let Some(peer) = piece.audit_of.take() {
            let share = self.crew.share_mut(peer);
            share.audited_units = share.audited_units.saturating_sub(len(&piece.units));
        }
    }
}

/// What must reach a peer for a piece. Only the own device gets named inputs, and it reads those where they are.
fn hashed_chunks<'a>(task: &'a Task, parts: &'a [ArrayRef]) -> impl Iterator<Item = &'a ChunkRef> + Clone {
    task.arrays.iter().chain(parts).filter(|array| array.name().is_none()).flat_map(|array| &array.chunks)
}

fn running_lease(cx: &mut Context, id: PeerId, lease: u64) -> Option<&mut Lease> {
    cx.peers.get_mut(&id)?.leases.get_mut(&lease).filter(|entry| entry.is_running)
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
    // The time that it has spent on a piece in vain says nothing of its pace on the next.
    if peer.leases.iter().find(|(_, lease)| lease.is_running).is_some_and(|(&first, _)| first == lease) {
        peer.last_answer_at = cx.now;
    }
    if let Some(entry) = peer.leases.remove(&lease) {
        peer.deliveries.remove(&lease);
        peer.owed.retain(|&(_, owner)| owner != lease);
        cx.hungry.push(id);
        cx.release(entry.made);
        if must_tell {
            cx.send(id, Message::Cancel(cx.lease_id(lease)));
        }
    }
}

fn poisoned(task: &Task, units: &Range<u64>, cause: &str) -> SwarmError {
    let message = format!(
        "{} {} to {} failed on several devices ({cause}); look for a very long loop or a large allocation there",
        task.unit_name(),
        units.start,
        units.end - 1
    );
    SwarmError::new(ErrorCode::PieceFailed, message)
}
