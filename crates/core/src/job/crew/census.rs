//! Counting a job's peers, and noticing that none of them will ever do.

use std::{collections::BTreeSet, time::Duration};

use tabswarm_protocol::{ChunkRef, ErrorCode, PeerId, SwarmError};

use super::{Crew, pairing::Partners};
use crate::{Strategy, context::Context, job::cost::chunk_bytes, peer::Peer};

/// How long a job that nobody present can run waits for someone who can.
pub const HOPELESS_PATIENCE: Duration = Duration::from_secs(3);
/// The same where volunteers lost their devices, which also happens through no fault of the kernel.
const CRASH_PATIENCE: Duration = Duration::from_secs(60);
/// How long a trusted device may be away before peers settle disputes among themselves.
const REFEREE_ABSENCE: Duration = Duration::from_secs(30);

/// The peers, as the job last counted them.
#[derive(Debug, Default)]
pub struct Census {
    pub workers: usize,
    pub gflops: f64,
    /// Whether it has enough peers to do without newcomers from addresses that were often at fault.
    pub(super) is_choosy: bool,
    pub(super) partners: Partners,
    /// The peers that the strategy keeps the job to, where it does.
    pub favoured: BTreeSet<PeerId>,
    /// The longest that a peer took over its first piece.
    pub slowest_start: Duration,
    /// Until then a trusted device that is away is waited for.
    pub referee_expected_until: Duration,
    hopeless_since: Option<Duration>,
}

impl Crew {
    pub fn count(&mut self, cx: &Context) {
        let is_clear = |peer: &&Peer| !self.is_suspect_newcomer(peer) && !self.is_sidelined(peer);
        self.census.is_choosy = !self.faulty.is_empty() && self.workers(cx).filter(is_clear).nth(1).is_some();
        let (workers, gflops) =
            self.workers(cx).fold((0, 0.0), |(count, gflops), peer| (count + 1, gflops + peer.gflops()));
        (self.census.workers, self.census.gflops, self.census.partners) = (workers, gflops, self.count_partners(cx));
        if cx.trusted_peers().any(|peer| self.is_able(peer)) {
            self.census.referee_expected_until = cx.now + REFEREE_ABSENCE;
        }
        let is_ready = |id| cx.peers.get(id).is_some_and(|peer| self.is_ready_worker(cx, peer));
        if !self.census.favoured.iter().any(is_ready) {
            self.census.favoured = self.favourites(cx);
        }
    }

    /// Whether the job will fail unless a suitable peer comes.
    pub fn is_hopeless(&self) -> bool {
        self.census.hopeless_since.is_some()
    }

    /// The job's error, once it has been stuck for long enough with peers that cannot run it.
    pub fn despair(&mut self, cx: &Context, is_stuck: bool, has_made_progress: bool) -> Option<SwarmError> {
        let Some(error) = is_stuck.then(|| self.why_nobody_can(cx, has_made_progress)).flatten() else {
            self.census.hopeless_since = None;
            return None;
        };
        let has_local = cx.trusted_peers().any(|peer| peer.is_local() && self.is_invited(cx, peer));
        let may_be_chance = error.code == ErrorCode::PieceFailed && !has_local;
        let patience = if may_be_chance { CRASH_PATIENCE } else { HOPELESS_PATIENCE };
        (cx.now - *self.census.hopeless_since.get_or_insert(cx.now) >= patience).then_some(error)
    }

    fn favourites(&self, cx: &Context) -> BTreeSet<PeerId> {
        match self.plan.strategy {
            Strategy::Single => {
                let merit = |peer: &&Peer| {
                    let is_sound = peer.reputation.strikes == 0 && !self.is_sidelined(peer);
                    (is_sound, (self.gflops_alone(cx, peer) * 1e3) as u64, peer.is_local())
                };
                self.workers(cx).max_by_key(merit).map(|peer| peer.id).into_iter().collect()
            }
            Strategy::DataLocal => {
                let held_bytes = |peer: &Peer| {
                    let is_held = |chunk: &ChunkRef| peer.is_local() || peer.chunks.contains(&chunk.hash);
                    self.plan.inputs().map(|array| chunk_bytes(array, is_held)).sum::<u64>()
                };
                let held: Vec<_> = self
                    .workers(cx)
                    .filter(|peer| !self.is_sidelined(peer))
                    .map(|peer| (peer.id, held_bytes(peer)))
                    .collect();
                let most = held.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0);
                // Each holder of a part of a split array has work of its own.
                let least = if self.plan.splits.is_empty() { most / 2 } else { most.min(1) };
                held.into_iter().filter(|&(_, bytes)| bytes >= least).map(|(id, _)| id).collect()
            }
            _ => BTreeSet::new(),
        }
    }

    /// The error for a job with no workers, if that is the job's own doing and not just an empty swarm.
    fn why_nobody_can(&self, cx: &Context, has_made_progress: bool) -> Option<SwarmError> {
        let invited = || cx.peers.values().filter(|peer| peer.is_admitted() && self.is_invited(cx, peer));
        let share = |peer: &Peer| self.shares.get(&peer.id);
        // A peer that is paused, silent or reopening its device may yet do the job.
        let may_return = |peer: &Peer| {
            let is_usable = !peer.is_convicted() && share(peer).is_none_or(|share| share.is_usable());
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
        if has_made_progress && !invited().any(Peer::is_local) {
            return None;
        }
        refusals().next().map(|(_, error)| error.clone()).or_else(|| {
            let peer = invited().find(|peer| peer.device.is_some() && !self.is_equipped(peer))?;
            let mut lacking = self.plan.task.needs.lacking(peer.device.as_ref()?);
            if peer.memory_bytes < self.footprint.least_bytes {
                let (needed, offered) = (self.footprint.least_bytes, peer.memory_bytes);
                lacking.push(format!("{needed} bytes of memory for inputs (it offers {offered})"));
            }
            let message = format!(
                "no device in the swarm can run the job: it needs {}; ask less of the device, wrap large inputs in \
                 `split()`, or add a stronger peer",
                lacking.join(", ")
            );
            Some(SwarmError::new(ErrorCode::NoCapablePeer, message))
        })
    }
}
