//! What a job does as time passes: it counts its peers, notices that it is stuck, and races its stragglers.

use std::{collections::BTreeSet, time::Duration};

use tabswarm_protocol::{ChunkRef, ErrorCode, PeerId, SwarmError};

use super::{
    Job,
    cost::chunk_bytes,
    locality::MOVE_MARGIN_S,
    piece::{Attempt, Bytes, Piece, Scrutiny, State},
};
use crate::{PieceKind, PieceOutcome, SplitSource, Strategy, Waiting, context::Context, peer::Peer};

/// How long a job that nobody present can run waits for someone who can.
const HOPELESS_PATIENCE: Duration = Duration::from_secs(3);
/// The same where volunteers lost their devices, which also happens through no fault of the kernel.
const CRASH_PATIENCE: Duration = Duration::from_secs(60);
/// How long a piece waits for a second opinion before the job asks whether anyone could give one.
const WAIVER_PATIENCE: Duration = Duration::from_secs(1);
/// Past this many ranges in the lots, peers keep to stretches of their own, and the number stops growing.
const MAX_FRAGMENTS: usize = 4096;
/// The most attempts that race for one piece.
const MAX_RACERS: usize = 3;
/// How late an answer must be, on top of what a race would take, before there is one.
const RACE_MARGIN: Duration = Duration::from_millis(250);
/// The same for a peer's first piece, which it must compile for: if this device is waiting, and if another is.
const FIRST_RACE_MARGIN: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(3));

/// The peers, as the job last counted them.
#[derive(Debug, Default)]
pub(super) struct Census {
    pub workers: usize,
    pub gflops: f64,
    pub has_mixed_vendors: bool,
    /// The peers that the strategy keeps the job to, where it does.
    pub favoured: BTreeSet<PeerId>,
    pub is_fragmented: bool,
    /// The longest that a peer took over its first piece.
    pub slowest_start: Duration,
    hopeless_since: Option<Duration>,
}

impl Job {
    pub fn has_workers(&self) -> bool {
        self.census.workers > 0
    }

    /// Whether it will fail unless a suitable peer comes.
    pub fn is_hopeless(&self) -> bool {
        self.census.hopeless_since.is_some()
    }

    pub fn take_census(&mut self, cx: &mut Context) {
        let (mut workers, mut gflops, mut vendor, mut has_mixed_vendors) = (0, 0.0, None, false);
        for peer in self.workers(cx) {
            workers += 1;
            gflops += peer.gflops();
            has_mixed_vendors |= *vendor.get_or_insert(peer.vendor()) != peer.vendor();
        }
        (self.census.workers, self.census.gflops, self.census.has_mixed_vendors) = (workers, gflops, has_mixed_vendors);
        let is_ready =
            |id| cx.peers.get(id).is_some_and(|p| self.is_worker(cx, p) && p.reputation.rests_until <= cx.now);
        if !self.census.favoured.iter().any(is_ready) {
            self.census.favoured = self.favourites(cx);
        }

        let is_stuck = workers == 0 && self.has_uncut();
        match is_stuck.then(|| self.why_nobody_can(cx)).flatten() {
            Some(error) => {
                let has_local = cx.trusted_peers().any(|peer| peer.is_local() && self.is_invited(cx, peer));
                let may_be_chance = error.code == ErrorCode::PieceFailed && !has_local;
                let patience = if may_be_chance { CRASH_PATIENCE } else { HOPELESS_PATIENCE };
                if cx.now - *self.census.hopeless_since.get_or_insert(cx.now) >= patience {
                    self.fail(error);
                }
            }
            None => self.census.hopeless_since = None,
        }
        let is_unconfirmed = || self.reviews[1].iter().any(|(_, number)| self.pieces[number].is_waived);
        let waiting = if is_stuck { Some(Waiting::Peers) } else { is_unconfirmed().then_some(Waiting::SecondOpinion) };
        self.set_waiting(cx, waiting);
    }

    fn favourites(&self, cx: &Context) -> BTreeSet<PeerId> {
        match self.plan.strategy {
            Strategy::Single => {
                let merit =
                    |peer: &&Peer| (peer.reputation.strikes == 0, (peer.gflops() * 1e3) as u64, peer.is_local());
                self.workers(cx).max_by_key(merit).map(|peer| peer.id).into_iter().collect()
            }
            Strategy::DataLocal => {
                let sliced = self.plan.splits.iter().filter_map(|source| match source {
                    SplitSource::Array(array) => Some(array),
                    SplitSource::OnDemand => None,
                });
                let inputs: Vec<_> = self.plan.task.arrays.iter().chain(sliced).collect();
                let held_bytes = |peer: &Peer| {
                    let is_held = |chunk: &ChunkRef| peer.is_local() || peer.chunks.contains(&chunk.hash);
                    inputs.iter().map(|array| chunk_bytes(array, is_held)).sum::<u64>()
                };
                let held: Vec<_> = self.workers(cx).map(|peer| (peer.id, held_bytes(peer))).collect();
                let most = held.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0);
                // Each holder of a part of a split array has work of its own.
                let least = if self.plan.splits.is_empty() { most / 2 } else { most.min(1) };
                held.into_iter().filter(|&(_, bytes)| bytes >= least).map(|(id, _)| id).collect()
            }
            _ => BTreeSet::new(),
        }
    }

    /// The error for a job with no workers, if that is the job's own doing and not just an empty swarm.
    fn why_nobody_can(&self, cx: &Context) -> Option<SwarmError> {
        let invited = || cx.peers.values().filter(|peer| peer.is_admitted() && self.is_invited(cx, peer));
        let share = |peer: &Peer| self.shares.get(&peer.id);
        // A peer that is paused, silent or reopening its device may yet do the job.
        let may_return = |peer: &Peer| {
            let is_usable = !peer.reputation.is_convicted && share(peer).is_none_or(|share| share.is_usable());
            is_usable && if peer.device.is_some() { self.is_equipped(peer) } else { share(peer).is_some() }
        };
        if invited().any(may_return) {
            return None;
        }
        let refusals =
            || invited().filter_map(share).filter_map(|share| Some((share.crashes, share.refusal.as_ref()?)));
        if let Some((_, error)) = refusals().find(|&(crashes, _)| crashes > 0) {
            let message = format!("the kernel failed on every device that could run it: {error}");
            return Some(SwarmError::new(ErrorCode::PieceFailed, message));
        }
        // The peers that did the work so far have left, and their like may come back.
        if self.lots.items > self.restored_items && !invited().any(Peer::is_local) {
            return None;
        }
        refusals().next().map(|(_, error)| error.clone()).or_else(|| {
            let peer = invited().find(|peer| peer.device.is_some() && !self.is_equipped(peer))?;
            let mut lacking = self.plan.task.needs.lacking(peer.device.as_ref()?);
            if peer.memory_bytes < self.costs.least_input_bytes {
                let (needed, offered) = (self.costs.least_input_bytes, peer.memory_bytes);
                lacking.push(format!("{needed} bytes for inputs (it offers {offered})"));
            }
            let message = format!(
                "no device in the swarm can run the job: it needs {}; ask less of the device, wrap large inputs in \
                 `split()`, or add a stronger peer",
                lacking.join(", ")
            );
            Some(SwarmError::new(ErrorCode::NoCapablePeer, message))
        })
    }

    /// The periodic check of a job that is under way.
    pub fn watch(&mut self, cx: &mut Context) {
        let counted: Vec<_> =
            self.shares.iter().filter(|(_, share)| share.counted.0 > 0.0).map(|(&id, _)| id).collect();
        counted.into_iter().for_each(|id| self.recount(cx, id));
        self.census.is_fragmented |= self.lots.fragments() > MAX_FRAGMENTS;
        self.reconsider_reviews(cx);
        self.take_census(cx);
        if !self.has_uncut() && self.plan.strategy != Strategy::Single {
            self.race_stragglers(cx);
        }
    }

    /// Marks the waiting pieces whose wish should change: trusted devices came, went or fell behind, or nobody is left.
    fn reconsider_reviews(&mut self, cx: &Context) {
        let has_referee = self.has_referee(cx);
        for &(_, number) in self.reviews.iter().flatten() {
            let piece = &self.pieces[&number];
            let Some(want) = piece.wanted else { continue };
            let could_help = |peer: &Peer| {
                // One that is paused or silent counts for a while, since it may be back in a moment.
                let is_able = self.is_able(peer)
                    || (peer.is_trusted && cx.now - want.since < 10 * WAIVER_PATIENCE && !peer.is_present());
                is_able && (peer.is_trusted || self.is_invited(cx, peer)) && self.could_review(peer, piece)
            };
            let is_waived = want.is_open && cx.now - want.since > WAIVER_PATIENCE && !cx.peers.values().any(could_help);
            let is_misfiled = match piece.scrutiny {
                Scrutiny::Dispute => want.is_open == has_referee,
                _ => !want.is_open && (!has_referee || self.has_outwaited_referees(cx, piece)),
            };
            if is_misfiled || is_waived != piece.is_waived {
                self.pieces.get_mut(&number).expect("only open pieces wait").is_waived = is_waived;
                self.dirty.push(number);
            }
        }
    }

    /// Whether anyone else could take over a piece from this peer.
    pub fn has_stand_in(&self, cx: &Context, id: PeerId) -> bool {
        self.workers(cx).any(|peer| peer.id != id)
    }

    /// Has idle peers run the last pieces too, where they would finish well before the peers that hold them.
    fn race_stragglers(&mut self, cx: &mut Context) {
        let is_idle = |peer: &&Peer| peer.running().next().is_none() && peer.reputation.rests_until <= cx.now;
        let rate = |peer: &Peer| self.likely_rate(peer).unwrap_or(0.0);
        let mut idle: Vec<_> = self.workers(cx).filter(is_idle).map(|peer| (rate(peer), peer.id)).collect();
        idle.sort_by(|a, b| b.0.total_cmp(&a.0));
        let soonest = |piece: &Piece| piece.awaited().map(|attempt| time_left(cx, attempt)).min();
        let mut stragglers: Vec<_> = self.pieces.values().filter_map(|p| Some((soonest(p)?, p.number))).collect();
        stragglers.sort_unstable_by(|a, b| b.cmp(a));

        for (left, number) in stragglers {
            let piece = &self.pieces[&number];
            if piece.awaited().count() >= MAX_RACERS || piece.asked.is_some() {
                continue;
            }
            let needs_trust = piece.scrutiny > Scrutiny::None && piece.running().any(|attempt| attempt.is_trusted);
            let may_race = |&(_, id): &(f64, PeerId)| {
                let peer = &cx.peers[&id];
                !piece.involves(id) && (peer.is_trusted || !needs_trust) && self.could_review(peer, piece)
            };
            let Some(position) = idle.iter().position(may_race) else { continue };
            let peer = &cx.peers[&idle[position].1];
            let (whole_bytes, part_bytes) = self.missing_bytes(peer, &piece.units);
            let bytes = (whole_bytes + part_bytes) as f64 + self.likely_result_bytes(&piece.units);
            let race_s = self.likely_seconds(peer, &piece.units) + peer.transfer_seconds(bytes);
            let margin = piece.awaited().map(|attempt| self.race_margin(attempt, peer.is_local())).max();
            let moving_s = if self.has_homes() && part_bytes > 0 && !peer.is_local() { MOVE_MARGIN_S } else { 0.0 };
            if left.as_secs_f64() > 2.0 * race_s + moving_s + margin.unwrap_or_default().as_secs_f64() {
                let (_, id) = idle.remove(position);
                self.lease(cx, number, id, PieceKind::Duplicate);
            }
        }
    }

    fn race_margin(&self, holder: &Attempt, is_local_waiting: bool) -> Duration {
        if self.shares[&holder.peer].speed.samples > 0 {
            return RACE_MARGIN;
        }
        (3 * self.census.slowest_start).max(if is_local_waiting { FIRST_RACE_MARGIN.0 } else { FIRST_RACE_MARGIN.1 })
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

impl Piece {
    /// The attempts whose peers owe an answer or its bytes.
    fn awaited(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| match &attempt.state {
            State::Running => true,
            State::Claimed(claim) => claim.bytes == Bytes::Arriving,
            State::Blamed(_) => false,
        })
    }
}

/// How much longer an attempt will take. One that is overdue is taken to need as long again.
fn time_left(cx: &Context, attempt: &Attempt) -> Duration {
    attempt.due_at.abs_diff(cx.now)
}
