//! The peers as one job sees them: who may work on it, how fast each is, and who can confirm whom.

mod census;
mod pairing;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use tabswarm_protocol::{Hash, PeerId};

use self::census::Census;
pub(super) use self::{census::HOPELESS_PATIENCE, pairing::REFEREE_PATIENCE};
use super::{
    cost::{Footprint, part_bytes},
    piece::Piece,
    share::{Share, Speed},
};
use crate::{JobPlan, Standing, context::Context, peer::Peer, ranges::len};

/// Once this many keys from one address have been at fault in a job, it takes on no more from there.
const MAX_FAULTY_KEYS: usize = 4;

#[derive(Debug)]
pub(super) struct Crew {
    plan: Arc<JobPlan>,
    footprint: Footprint,
    /// Of everyone who was given a piece.
    pub shares: BTreeMap<PeerId, Share>,
    pub census: Census,
    /// By address, the peers that were thrown out or overruled.
    faulty: BTreeMap<Option<Hash>, BTreeSet<PeerId>>,
    /// The sums of the shares' `counted`.
    totals: (f64, f64),
}

impl Crew {
    pub fn new(plan: Arc<JobPlan>, footprint: Footprint) -> Self {
        Self {
            plan,
            footprint,
            shares: BTreeMap::new(),
            census: Census::default(),
            faulty: BTreeMap::new(),
            totals: (0.0, 0.0),
        }
    }

    /// Takes the same job with other labels on its inputs.
    pub fn replan(&mut self, plan: Arc<JobPlan>, footprint: Footprint) {
        (self.plan, self.footprint) = (plan, footprint);
    }

    /// The units a second of the timed workers together.
    pub fn rate(&self) -> f64 {
        self.totals.0
    }

    /// Whether the peer's results are thrown out.
    pub fn is_out(&self, peer: PeerId) -> bool {
        self.shares.get(&peer).is_some_and(Share::is_excluded)
    }

    /// Whether the peer's device and memory are enough for the task.
    pub fn is_equipped(&self, peer: &Peer) -> bool {
        peer.memory_bytes >= self.footprint.least_bytes
            && peer.device.as_ref().is_some_and(|device| self.plan.task.needs.is_met_by(device))
    }

    /// Whether the job's options let the peer take a share.
    pub fn is_invited(&self, cx: &Context, peer: &Peer) -> bool {
        (cx.is_local_working || !peer.is_local())
            && !(self.census.is_choosy && self.is_suspect_newcomer(peer))
            && (!peer.is_stand_in() || self.is_equipped(peer))
            && self.plan.peers.as_ref().is_none_or(|peers| peers.binary_search(&peer.id).is_ok())
    }

    pub fn note_fault(&mut self, peer: PeerId) {
        self.faulty.entry(self.shares[&peer].origin).or_default().insert(peer);
    }

    /// A cheat that keeps changing its key would otherwise have a trusted device settle disputes for ever.
    fn is_suspect_newcomer(&self, peer: &Peer) -> bool {
        self.faulty.get(&peer.origin).is_some_and(|keys| keys.len() >= MAX_FAULTY_KEYS)
            && !(peer.is_trusted || self.shares.contains_key(&peer.id))
    }

    /// Whether the peer could run a piece, be it only an audit.
    pub fn is_able(&self, peer: &Peer) -> bool {
        peer.is_present() && self.is_equipped(peer) && self.shares.get(&peer.id).is_none_or(Share::is_usable)
    }

    pub fn is_worker(&self, cx: &Context, peer: &Peer) -> bool {
        self.is_invited(cx, peer) && self.is_able(peer)
    }

    pub fn workers<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Peer> {
        cx.peers.values().filter(|peer| self.is_worker(cx, peer))
    }

    /// A trusted device that is paused, late or reopening counts for a while, so that peers do not decide in its place.
    pub fn has_referee(&self, cx: &Context) -> bool {
        let is_expected = cx.now < self.census.referee_expected_until;
        let may_return = |peer: &Peer| !peer.is_present() && self.shares.get(&peer.id).is_none_or(Share::is_usable);
        cx.trusted_peers().any(|peer| self.is_able(peer) || (is_expected && may_return(peer)))
    }

    pub fn share_mut(&mut self, peer: PeerId) -> &mut Share {
        self.shares.get_mut(&peer).expect("every attempt's peer has a share")
    }

    pub fn is_ready_worker(&self, cx: &Context, peer: &Peer) -> bool {
        peer.reputation.rests_until <= cx.now && self.is_worker(cx, peer) && !self.is_sidelined(peer)
    }

    /// The most units that the peer's device may have the memory for.
    pub fn fitting_units(&self, peer: &Peer) -> u64 {
        self.shares.get(&peer.id).map_or(u64::MAX, |share| share.fitting_units)
    }

    /// Brings the peer's part of the job's total rate up to date.
    pub fn recount(&mut self, cx: &Context, id: PeerId) {
        let gflops = cx.peers.get(&id).filter(|peer| self.is_worker(cx, peer)).map(Peer::gflops);
        let Some(share) = self.shares.get_mut(&id) else { return };
        let counted = share.speed.rate().zip(gflops).unwrap_or((0.0, 0.0));
        self.totals.0 += counted.0 - share.counted.0;
        self.totals.1 += counted.1 - share.counted.1;
        share.counted = counted;
    }

    /// The best guess at the peer's units a second: its own pace once settled, and till then that of the others.
    pub fn likely_rate(&self, peer: &Peer) -> Option<f64> {
        let speed = self.shares.get(&peer.id).map(|share| &share.speed);
        let own = speed.and_then(|speed| speed.rate());
        if speed.is_some_and(|speed| speed.is_settled) {
            return own;
        }
        let (rate, gflops) = self.totals;
        let scaled = (rate > 0.0 && gflops > 0.0).then(|| peer.gflops() * rate / gflops);
        own.into_iter().chain(scaled).reduce(f64::max)
    }

    /// How long the peer should take over `units`; zero if nothing is known.
    pub fn likely_seconds(&self, peer: &Peer, units: &Range<u64>) -> f64 {
        self.likely_rate(peer).map_or(0.0, |rate| len(units) as f64 / rate)
    }

    /// Whether an able peer's opinion of the piece would be worth anything.
    pub fn could_review(&self, peer: &Peer, piece: &Piece) -> bool {
        let lacks_backing =
            peer.standing == Standing::Benched && piece.claims().any(|(_, attempt, _)| attempt.was_benched);
        (peer.is_trusted || !(piece.involves(peer.id) || lacks_backing))
            && !piece.claims().any(|(_, attempt, _)| attempt.is_private)
            && len(&piece.units) <= self.fitting_units(peer)
            && self.footprint.whole_bytes + part_bytes(&self.plan, piece.units.clone(), |_| true) <= peer.memory_bytes
    }

    /// Whether anyone else could take over a piece from this peer.
    pub fn has_substitute(&self, cx: &Context, id: PeerId) -> bool {
        self.workers(cx).any(|peer| peer.id != id)
    }

    /// Replaces each well-timed peer's claim of speed with what this job saw of it.
    pub fn rate_peers(&self, cx: &mut Context) {
        let is_timed = |speed: &Speed| speed.is_settled && speed.samples >= 8;
        let timed = self.shares.iter().filter(|(_, share)| share.is_usable() && is_timed(&share.speed));
        let rates: Vec<_> = timed.filter_map(|(id, share)| Some((cx.peers.get(id)?, share.speed.rate()?))).collect();
        // A kernel's units have no fixed worth, so a peer whose word is good sets the scale.
        let has_trusted = rates.iter().any(|(peer, _)| peer.is_trusted);
        let yardsticks = rates.iter().filter(|(peer, _)| peer.is_trusted == has_trusted);
        let mut scales: Vec<_> = yardsticks.map(|(peer, rate)| peer.gflops() / rate).collect();
        scales.sort_by(f64::total_cmp);
        let Some(&scale) = scales.get(scales.len().saturating_sub(1) / 2) else { return };
        for (id, gflops) in rates.iter().map(|(peer, rate)| (peer.id, rate * scale)).collect::<Vec<_>>() {
            cx.peers.entry(id).and_modify(|peer| peer.reputation.observed_gflops = Some(gflops));
        }
    }
}
