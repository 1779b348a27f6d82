//! One job, from its units to its report.
//!
//! Every unit is in exactly one place: uncut, waiting for a retry, in an open [`Piece`], or in a lot. Events change a
//! piece and mark it dirty; [`Job::settle`] then judges the dirty pieces and carries out what follows from that.

mod audit;
mod cost;
mod cut;
mod judge;
mod lease;
mod locality;
mod lots;
mod merge;
mod piece;
mod review;
mod share;
mod snapshot;
mod summary;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    time::Duration,
};

use tabswarm_protocol::{ErrorCode, JobId, Message, PeerId, SwarmError, message::MAX_CACHED_CHUNKS};

pub use self::snapshot::JobSnapshot;
use self::{audit::Audits, cost::Costs, lots::Lots, piece::Piece, share::Share};
pub(crate) use self::{cost::chunk_bytes, lease::PULL_BUDGET_BYTES, piece::Trouble};
use crate::{
    Check, JobPlan, PieceOutcome, ShareStatus, VerifyMode, Waiting,
    context::Context,
    peer::Peer,
    ranges::{RangeSet, len},
};

#[derive(Debug)]
pub(crate) struct Job {
    pub id: JobId,
    pub plan: JobPlan,
    pub submitted_at: Duration,
    /// When it was last given a peer's free slot, as a number from the context.
    pub last_turn: u64,
    pub failure: Option<SwarmError>,
    /// How many of the jobs that it comes after are unfinished.
    pub parents: usize,

    uncut: RangeSet,
    retries: VecDeque<(Range<u64>, Trouble)>,
    /// The units in those two.
    uncut_units: u64,
    pieces: BTreeMap<u64, Piece>,
    lots: Lots,
    audits: Audits,
    shares: BTreeMap<PeerId, Share>,
    costs: Costs,
    /// Worked out when the first piece is cut.
    cells: Option<Vec<locality::Cell>>,

    /// The pieces that want a second opinion, by rank and number: from a trusted device, and from anyone.
    reviews: [BTreeSet<(u32, u64)>; 2],
    /// Until when trusted devices are taken not to keep up with the audits.
    referees_behind_until: Duration,
    /// How many open pieces are recalled ones.
    recalled: usize,
    dirty: Vec<u64>,
    /// Peers whose results are yet to be thrown out.
    caught: Vec<(PeerId, ShareStatus)>,
    merges_under_way: usize,
    /// Pieces whose merges wait for a snapshot to be taken, if one is wanted.
    held_merges: Option<Vec<u64>>,

    /// The sums of the shares' `counted`.
    totals: (f64, f64),
    census: watch::Census,
    /// The peer that got the last piece, and the size of this round's pieces, when they go round robin.
    round: Option<(PeerId, u64)>,
    waiting: Option<Waiting>,
    /// The items of every result that came in.
    answered_items: u64,
    restored_items: u64,
}

impl Job {
    pub fn new(id: JobId, mut plan: JobPlan, now: Duration) -> Result<Self, SwarmError> {
        validate(&plan)?;
        if let Some(peers) = &mut plan.peers {
            peers.sort_unstable();
        }
        let (units, restored) = (plan.task.units(), plan.restored.take());
        let mut job = Self {
            id,
            submitted_at: now,
            last_turn: 0,
            failure: None,
            parents: 0,
            uncut: RangeSet::default(),
            retries: VecDeque::new(),
            uncut_units: units,
            pieces: BTreeMap::new(),
            lots: Lots::default(),
            audits: Audits::new(if is_sampled(&plan) { plan.verify.rate } else { 0.0 }),
            shares: BTreeMap::new(),
            costs: Costs::new(&plan),
            cells: None,
            reviews: Default::default(),
            referees_behind_until: Duration::ZERO,
            recalled: 0,
            dirty: Vec::new(),
            caught: Vec::new(),
            merges_under_way: 0,
            held_merges: None,
            totals: (0.0, 0.0),
            census: watch::Census::default(),
            round: None,
            waiting: None,
            answered_items: 0,
            restored_items: 0,
            plan,
        };
        job.uncut.insert(0..units);
        if let Some(snapshot) = restored {
            job.restore(snapshot)?;
        }
        Ok(job)
    }

    pub fn has_uncut(&self) -> bool {
        self.uncut_units > 0
    }

    pub fn has_reviews(&self) -> bool {
        self.reviews.iter().any(|queue| !queue.is_empty())
    }

    pub fn has_open_pieces(&self) -> bool {
        !self.pieces.is_empty()
    }

    pub fn has_started(&self) -> bool {
        !self.shares.is_empty()
    }

    /// Whether it has succeeded. Ask after [`Job::settle`].
    pub fn is_done(&self) -> bool {
        self.parents == 0 && !self.has_uncut() && !self.has_open_pieces()
    }

    /// Follows up everything that has happened to the job.
    pub fn settle(&mut self, cx: &mut Context) {
        while self.failure.is_none() {
            if let Some((peer, status)) = self.caught.pop() {
                self.exclude(cx, peer, status);
            } else if let Some(number) = self.dirty.pop() {
                self.judge(cx, number);
            } else if !self.recall_due_piece(cx) && !self.take_snapshot(cx) {
                break;
            }
        }
    }

    pub fn mark_dirty(&mut self, piece: u64) {
        self.dirty.push(piece);
    }

    /// Throws out the work of a peer that some job has convicted.
    pub fn reject(&mut self, peer: PeerId) {
        if self.shares.contains_key(&peer) {
            self.caught.push((peer, ShareStatus::Rejected));
        }
    }

    /// Gives back everything that the job holds.
    pub fn close(&mut self, cx: &mut Context) {
        for (_, piece) in std::mem::take(&mut self.pieces) {
            self.close_piece(cx, piece, PieceOutcome::Cancelled);
        }
        cx.release(self.audits.discard(|_| true));
        for id in self.shares.keys() {
            if cx.peers.get_mut(id).is_some_and(|peer| peer.tasks.remove(&self.id)) {
                cx.send(*id, Message::Forget(self.id));
            }
        }
    }

    fn fail(&mut self, error: SwarmError) {
        self.failure.get_or_insert(error);
    }

    /// Whether the peer's device and memory are enough for the task.
    fn is_equipped(&self, peer: &Peer) -> bool {
        peer.memory_bytes >= self.costs.least_input_bytes
            && peer.device.as_ref().is_some_and(|device| self.plan.task.needs.is_met_by(device))
    }

    /// Whether the job's options let the peer take a share.
    fn is_invited(&self, cx: &Context, peer: &Peer) -> bool {
        (cx.is_local_working || !peer.is_local())
            && self.plan.peers.as_ref().is_none_or(|peers| peers.binary_search(&peer.id).is_ok())
    }

    /// Whether the peer could run a piece, be it only an audit.
    fn is_able(&self, peer: &Peer) -> bool {
        peer.is_present() && self.is_equipped(peer) && self.shares.get(&peer.id).is_none_or(Share::is_usable)
    }

    fn is_worker(&self, cx: &Context, peer: &Peer) -> bool {
        self.is_invited(cx, peer) && self.is_able(peer)
    }

    fn workers<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Peer> {
        cx.peers.values().filter(|peer| self.is_worker(cx, peer))
    }

    fn has_referee(&self, cx: &Context) -> bool {
        cx.trusted_peers().any(|peer| self.is_able(peer))
    }

    fn share_mut(&mut self, peer: PeerId) -> &mut Share {
        self.shares.get_mut(&peer).expect("every attempt's peer has a share")
    }

    fn requeue(&mut self, cx: &mut Context, units: Range<u64>, trouble: Trouble) {
        self.uncut_units += len(&units);
        self.retries.push_back((units, trouble));
        cx.has_new_work = true;
    }
}

/// Whether draws decide which pieces are audited.
fn is_sampled(plan: &JobPlan) -> bool {
    plan.verify.mode != VerifyMode::None && plan.verify.check != Some(Check::Proof)
}

fn validate(plan: &JobPlan) -> Result<(), SwarmError> {
    let invalid = |message: &str| Err(SwarmError::new(ErrorCode::InvalidArgument, message));
    if !plan.task.is_valid() || plan.splits.len() != plan.task.part_spans(0..1).len() || plan.max_lots < 2 {
        return Err(SwarmError::new(ErrorCode::Internal, "the job's plan does not fit its task; please report this"));
    }
    if plan.task.arrays.iter().map(|array| array.chunks.len()).sum::<usize>() > MAX_CACHED_CHUNKS / 2 {
        let message = "the job's whole inputs pass 16 GiB; wrap the large ones in `split()`";
        return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
    }
    if !(0.0..=1.0).contains(&plan.verify.rate) {
        return invalid("`verify.rate` is a fraction of the pieces; give one from 0 to 1");
    }
    if plan.max_piece_units == Some(0) {
        return invalid("a piece holds one workgroup at least; raise `maxPieceWorkgroups`");
    }
    if plan.peers.as_ref().is_some_and(Vec::is_empty) {
        return invalid("`peers` is empty, so nobody could run the job; name a peer or leave the option out");
    }
    Ok(())
}
