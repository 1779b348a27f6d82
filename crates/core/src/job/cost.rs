//! What a piece costs in time and bytes, and whether it is worth sending at all.

use std::{ops::Range, sync::Arc, time::Duration};

use tabswarm_protocol::{ArrayRef, ChunkRef, Hash, JobNumber, PeerId, limits::CHUNK_BYTES};

use super::crew::Crew;
use crate::{JobPlan, SplitSource, Strategy, context::Context, peer::Peer, ranges::len};

/// The part of a device's peak that a kernel of known arithmetic is taken to reach, until it is timed.
const ASSUMED_EFFICIENCY: f64 = 0.3;
/// A peer's first piece may take this long to transfer with no proof that it pays, since it brings the proof.
const PROBE_TRANSFER_S: f64 = 0.05;
/// How many jobs a stored array is taken to serve.
const ASSUMED_REUSE: f64 = 10.0;
/// A transfer this short is lost in the link's delay.
const FREE_TRANSFER_S: f64 = 0.005;
/// About what a tab hashes in a second.
const HASHED_BYTES_PER_S: f64 = 1e9;

/// What a job's inputs take on a peer.
#[derive(Debug, Clone, Copy)]
pub(super) struct Footprint {
    /// Names the whole inputs.
    pub inputs_id: Hash,
    pub whole_bytes: u64,
    /// What a peer must hold to run the smallest piece.
    pub least_bytes: u64,
}

#[derive(Debug)]
pub(super) struct Costs {
    job: JobNumber,
    plan: Arc<JobPlan>,
    pub footprint: Footprint,
    part_bytes_per_unit: f64,
    /// The units and result bytes of the smallest piece answered, and of the largest.
    results: Option<[(u64, u64); 2]>,
    /// Until when the coordinator's link is busy with this job's inputs.
    pub sending_until: Duration,
    pub kept_local: Option<KeptLocal>,
    /// Whether a volunteer was passed over because no other could confirm its work.
    pub had_lone_helper: bool,
}

/// The last time that a peer with no part in the job was passed over.
#[derive(Debug, Clone, Copy)]
pub(super) struct KeptLocal {
    pub peer: PeerId,
    pub transfer_s: f64,
    /// `None` if the job ended before this device could be timed.
    pub compute_s: Option<f64>,
}

impl Costs {
    pub fn new(job: JobNumber, plan: Arc<JobPlan>) -> Self {
        let whole = ArrayRef::whole(plan.task.arrays.iter().flat_map(|array| &array.chunks).copied().collect());
        let span_bytes = |units: Range<u64>| plan.task.part_spans(units).iter().map(len).sum::<u64>() as f64;
        let some = plan.task.fit(0..plan.task.units().min(64));
        let part_bytes_per_unit = match len(&some) {
            1 => span_bytes(0..1),
            units => (span_bytes(some) - span_bytes(0..1)) / (units - 1) as f64,
        };
        let smallest = 0..if plan.task.is_one_piece() { plan.task.units() } else { 1 };
        Self {
            job,
            footprint: Footprint {
                inputs_id: whole.id(),
                whole_bytes: whole.len_bytes,
                least_bytes: whole.len_bytes + part_bytes(&plan, smallest, |_| true),
            },
            plan,
            part_bytes_per_unit,
            results: None,
            sending_until: Duration::ZERO,
            kept_local: None,
            had_lone_helper: false,
        }
    }

    /// Takes the same job with other labels on its inputs.
    pub fn replan(&mut self, plan: Arc<JobPlan>) {
        *self = Self { results: self.results, had_lone_helper: self.had_lone_helper, ..Self::new(self.job, plan) };
    }

    pub fn note_result(&mut self, units: u64, bytes: u64) {
        let [smallest, largest] = self.results.get_or_insert([(units, bytes); 2]);
        if units <= smallest.0 {
            *smallest = (units, bytes);
        }
        if units >= largest.0 {
            *largest = (units, bytes);
        }
    }

    /// The units a second that one GFLOP/s gives, where the task's arithmetic is known.
    pub fn nominal_rate(&self) -> Option<f64> {
        self.plan.task.flops_per_unit().map(|flops| ASSUMED_EFFICIENCY * 1e9 / flops)
    }

    /// The bytes that the peer lacks for `units`: of the whole inputs, and of the parts.
    pub fn missing_bytes(&self, peer: &Peer, units: &Range<u64>) -> (u64, u64) {
        let is_missing = |chunk: &ChunkRef| !peer.chunks.contains(&chunk.hash);
        let whole: u64 = self.plan.task.arrays.iter().map(|array| chunk_bytes(array, is_missing)).sum();
        let parts = part_bytes(&self.plan, units.clone(), is_missing);
        // Only hashes show which chunks it holds, and until there are any it has the benefit of the doubt.
        let doubted = self.plan.named_bytes().min((peer.chunks.len() * CHUNK_BYTES) as u64);
        (whole.saturating_sub(doubted), parts.saturating_sub(doubted.saturating_sub(whole)))
    }

    pub fn likely_result_bytes(&self, units: &Range<u64>) -> f64 {
        match self.result_line() {
            Some((fixed, slope)) => fixed + slope * len(units) as f64,
            None => self.plan.task.max_result_bytes(units.clone()) as f64,
        }
    }

    /// Whether sending `units` to the peer beats leaving them to this device.
    pub fn is_worth_sending(
        &mut self,
        cx: &Context,
        peer: &Peer,
        units: &Range<u64>,
        crew: &Crew,
        uncut_units: u64,
    ) -> bool {
        if peer.is_local() || self.plan.strategy != Strategy::Throughput || self.plan.peers.is_some() {
            return true;
        }
        if crew.is_lone_helper(peer) {
            self.had_lone_helper = true;
            return false;
        }
        let Some(local) = cx.trusted_peers().find(|peer| peer.is_local() && crew.is_worker(cx, peer)) else {
            return true;
        };
        let (whole_bytes, part_bytes) = self.missing_bytes(peer, units);
        // Its confirmer needs the inputs too.
        let copies = 1 + u64::from(crew.needs_confirming(peer));
        let (whole_bytes, part_bytes) = (copies * whole_bytes, copies * part_bytes);
        let users = cx.input_users.get(&self.footprint.inputs_id).copied().unwrap_or(1);
        let reuse = if self.plan.has_stored_inputs { ASSUMED_REUSE } else { 1.0 };
        let (result_bytes, part_bytes) = (self.likely_result_bytes(units), part_bytes as f64 / reuse);
        let transfer_s = self.plan.named_bytes() as f64 / HASHED_BYTES_PER_S
            + peer.transfer_seconds(whole_bytes as f64 / reuse.max(users.into()) + part_bytes + result_bytes);
        let is_new = !crew.shares.contains_key(&peer.id);
        if transfer_s < if is_new { PROBE_TRANSFER_S } else { FREE_TRANSFER_S } {
            return true;
        }

        let speed = crew.shares.get(&local.id).map(|share| &share.speed);
        let timed = speed.filter(|speed| speed.is_settled || speed.samples >= 3).and_then(|speed| speed.rate());
        let Some(local_rate) = timed.or(self.nominal_rate().map(|rate| rate * local.gflops())) else {
            self.note_kept_local(crew, is_new, KeptLocal { peer: peer.id, transfer_s, compute_s: None });
            return false;
        };
        // Each unit must be quicker to move than to compute, and the piece must be back well before the queue is dry.
        let count = len(units) as f64;
        let result_bytes = self.result_line().map_or(result_bytes, |(_, each)| each * count);
        let moving_s = peer.transfer_seconds(
            (self.part_bytes_per_unit * count * copies as f64 / reuse).min(part_bytes) + result_bytes,
        );
        let queued_s = if whole_bytes > 0 { self.sending_until.saturating_sub(cx.now).as_secs_f64() } else { 0.0 };
        let alone_s = uncut_units as f64 / local_rate * cx.queued_jobs.max(1) as f64;
        let (transfer_s, compute_s) = match () {
            () if moving_s >= count / local_rate => (moving_s, count / local_rate),
            () if queued_s + transfer_s >= alone_s / 2.0 => (queued_s + transfer_s, alone_s),
            () => return true,
        };
        self.note_kept_local(crew, is_new, KeptLocal { peer: peer.id, transfer_s, compute_s: Some(compute_s) });
        false
    }

    fn note_kept_local(&mut self, crew: &Crew, is_new: bool, reason: KeptLocal) {
        // Near the end nothing is worth sending, so the first reason with figures is the telling one.
        let is_stale = |old: KeptLocal| old.compute_s.is_none() || crew.shares.contains_key(&old.peer);
        if is_new && self.kept_local.is_none_or(is_stale) {
            self.kept_local = Some(reason);
        }
    }
    /// Whether the inputs of `units` fit in the peer's memory beside those of the pieces that it holds.
    pub fn has_room(&self, peer: &Peer, units: &Range<u64>) -> bool {
        let others = |job| if job == self.job { 0 } else { 1 };
        let held: u64 = peer.running().map(|lease| lease.input_bytes.0 + lease.input_bytes.1 * others(lease.job)).sum();
        held == 0
            || held + self.footprint.whole_bytes + part_bytes(&self.plan, units.clone(), |_| true) <= peer.memory_bytes
    }

    /// A result's bytes, as those of any piece and those of each unit.
    pub fn result_line(&self) -> Option<(f64, f64)> {
        let [(few, few_bytes), (many, many_bytes)] = self.results?.map(|(units, bytes)| (units as f64, bytes as f64));
        let slope = if many > few { (many_bytes - few_bytes).max(0.0) / (many - few) } else { few_bytes / few };
        Some(((few_bytes - slope * few).max(0.0), slope))
    }
}

/// The bytes of the chunks that `is_counted` picks from the parts of `units`. Parts that are not made yet all count.
pub(super) fn part_bytes(plan: &JobPlan, units: Range<u64>, is_counted: impl Fn(&ChunkRef) -> bool) -> u64 {
    let bytes = |(source, span): (&SplitSource, Range<u64>)| match source {
        SplitSource::Array(array) => chunk_bytes(&array.slice(span), &is_counted),
        SplitSource::OnDemand => len(&span),
    };
    plan.splits.iter().zip(plan.task.part_spans(units)).map(bytes).sum()
}

pub(crate) fn chunk_bytes(array: &ArrayRef, is_counted: impl Fn(&ChunkRef) -> bool) -> u64 {
    array.chunks.iter().filter(|chunk| is_counted(chunk)).map(|chunk| u64::from(chunk.len_bytes)).sum()
}
