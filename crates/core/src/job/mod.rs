//! One job, from its units to its report.
//!
//! Every unit is in exactly one place: the [`Backlog`], the [`OpenPieces`], the [`Accumulators`], or past the [`Horizon`].
//! One that runs in [`Legs`] goes back to the backlog after each but its last.
//! Each part owns its state, and [`Job`] moves pieces between them. An event changes a piece and puts it on the
//! [`Agenda`]; [`Job::settle`] then judges those pieces and carries out what follows.

mod accumulators;
mod agenda;
mod audit;
mod backlog;
mod cost;
mod crew;
mod cursor;
mod cut;
mod homes;
mod horizon;
mod judge;
mod ladder;
mod lease;
mod legs;
mod merge;
mod open;
mod piece;
mod privacy;
mod review;
mod ruling;
mod share;
mod sizing;
mod snapshot;
mod summary;
mod validate;
mod waiting;
mod watch;

use std::{ops::Range, sync::Arc, time::Duration};

use tabswarm_protocol::{ErrorCode, Hash, JobNumber, Message, PeerId, SwarmError, message::MAX_CACHED_CHUNKS};

pub use self::snapshot::JobSnapshot;
use self::{
    accumulators::Accumulators,
    agenda::{Agenda, Chore},
    audit::Audits,
    backlog::Backlog,
    cost::Costs,
    crew::Crew,
    cursor::Cursor,
    horizon::Horizon,
    ladder::Ladder,
    legs::Legs,
    open::OpenPieces,
    privacy::{Labels, Whereabouts},
    sizing::Sizing,
    summary::{Account, Summary},
};
pub(crate) use self::{lease::PULL_BUDGET_BYTES, piece::Trouble};
use crate::{Action, JobPlan, PieceOutcome, Progress, Report, ShareStatus, Waiting, context::Context};

#[derive(Debug)]
pub(crate) struct Job {
    pub id: JobNumber,
    pub plan: Arc<JobPlan>,
    pub failure: Option<SwarmError>,

    backlog: Backlog,
    pieces: OpenPieces,
    accumulators: Accumulators,
    horizon: Horizon,
    legs: Legs,

    labels: Labels,
    whereabouts: Whereabouts,
    crew: Crew,
    costs: Costs,
    cursor: Cursor,
    audits: Audits,
    ladder: Ladder,
    account: Account,
    agenda: Agenda,
    /// Pieces whose merges wait for a snapshot to be taken, if one is wanted.
    held_merges: Option<Vec<u64>>,
    has_saved_its_end: bool,
}

impl Job {
    pub fn new(id: JobNumber, mut plan: JobPlan, submitted_at: Duration) -> Result<Self, SwarmError> {
        check_plan(&plan)?;
        if let Some(peers) = &mut plan.peers {
            peers.sort_unstable();
        }
        let (restored, plan) = (plan.restored.take(), Arc::new(plan));
        let costs = Costs::new(id, plan.clone());
        let mut job = Self {
            id,
            failure: None,
            backlog: Backlog::default(),
            pieces: OpenPieces::default(),
            accumulators: Accumulators::default(),
            horizon: Horizon::default(),
            legs: Legs::default(),
            labels: Labels::of(&plan),
            whereabouts: Whereabouts::of(&plan),
            crew: Crew::new(plan.clone(), costs.footprint),
            costs,
            cursor: Cursor::default(),
            audits: Audits::new(if plan.is_sampled() { plan.verify.rate } else { 0.0 }),
            ladder: Ladder::new(plan.is_deterministic && plan.numerics.has_floats, plan.numerics.variance.clone()),
            account: Account { submitted_at, ..Account::default() },
            agenda: Agenda::default(),
            held_merges: None,
            has_saved_its_end: false,
            plan,
        };
        job.backlog.add(0..job.plan.task.units());
        if let Some(snapshot) = restored {
            job.restore(snapshot)?;
        }
        Ok(job)
    }

    pub fn inputs_id(&self) -> Hash {
        self.costs.footprint.inputs_id
    }

    pub fn last_turn(&self) -> u64 {
        self.cursor.last_turn
    }

    pub fn has_uncut(&self) -> bool {
        self.backlog.units() > 0
    }

    pub fn has_reviews(&self) -> bool {
        self.pieces.has_wants()
    }

    pub fn has_open_pieces(&self) -> bool {
        !self.pieces.is_empty()
    }

    pub fn has_workers(&self) -> bool {
        self.crew.census.workers > 0
    }

    pub fn is_hopeless(&self) -> bool {
        self.crew.is_hopeless()
    }

    pub fn has_substitute(&self, cx: &Context, peer: PeerId) -> bool {
        self.crew.has_substitute(cx, peer)
    }

    pub fn has_started(&self) -> bool {
        !self.crew.shares.is_empty()
    }

    /// Whether every unit that is wanted is merged and stands. Ask after [`Job::settle`].
    pub fn is_done(&self) -> bool {
        !self.has_uncut() && !self.has_open_pieces()
    }

    /// Follows up everything that has happened to the job.
    pub fn settle(&mut self, cx: &mut Context) {
        while self.failure.is_none() {
            match self.agenda.pop() {
                Some(Chore::Exclude(peer, status)) => self.exclude(cx, peer, status),
                Some(Chore::Overrule(peer)) => {
                    self.crew.note_fault(peer);
                    self.overrule(cx, peer);
                }
                Some(Chore::Escalate) => self.audits.escalate(),
                Some(Chore::Judge(number)) => self.rule_on(cx, number),
                None if !self.horizon.is_stopped() && self.recall_due_piece(cx) => {}
                None if self.shelve(cx) || self.take_snapshot(cx) => {}
                None if self.plan.saves_when_done && !self.has_saved_its_end && self.is_done() => {
                    self.has_saved_its_end = true;
                    self.request_snapshot();
                }
                None => break,
            }
        }
    }

    pub fn mark_dirty(&mut self, piece: u64) {
        self.agenda.judge(piece);
    }

    /// Throws out the work of a peer that some job has convicted.
    pub fn reject(&mut self, peer: PeerId) {
        if self.crew.shares.contains_key(&peer) {
            self.agenda.exclude(peer, ShareStatus::Rejected);
        }
    }

    /// Gives back everything that the job holds, and says how it ended.
    pub fn close(mut self, cx: &mut Context) -> Result<Box<Report>, SwarmError> {
        for number in self.pieces.numbers_where(|_| true) {
            let Some(piece) = self.pieces.take(number) else { continue };
            self.close_piece(cx, piece, PieceOutcome::Cancelled);
        }
        cx.release(self.audits.discard(|_| true));
        for id in self.crew.shares.keys() {
            if cx.peers.get_mut(id).is_some_and(|peer| peer.tasks.remove(&self.id)) {
                cx.send(*id, Message::Forget(self.id));
            }
        }
        if let Some(error) = self.failure {
            return Err(error);
        }
        self.crew.rate_peers(cx);
        Ok(Box::new(Report { stopped: self.coverage(), ..self.summary().report(cx) }))
    }

    pub fn set_waiting(&mut self, cx: &mut Context, waiting: Option<Waiting>) {
        if self.account.waiting != waiting {
            self.account.waiting = waiting;
            self.announce_progress(cx);
        }
    }

    fn announce_progress(&self, cx: &mut Context) {
        let (done_items, total_items) = (self.accumulators.items, self.plan.task.items());
        let fraction = done_items as f64 / total_items as f64;
        let progress = Progress { fraction, done_items, total_items, waiting: self.account.waiting, unsaved: None };
        cx.act(Action::Progress { job: self.id, progress });
    }

    fn sizing(&self) -> Sizing<'_> {
        Sizing { plan: &self.plan, crew: &self.crew, costs: &self.costs, uncut_units: self.backlog.units() }
    }

    fn summary(&self) -> Summary<'_> {
        let Self { plan, account, accumulators, audits, ladder, legs, crew, costs, .. } = self;
        Summary { plan, account, accumulators, audits, ladder, legs, crew, costs }
    }

    fn fail(&mut self, error: SwarmError) {
        self.failure.get_or_insert(error);
    }

    fn requeue(&mut self, cx: &mut Context, units: Range<u64>, trouble: Trouble) {
        self.backlog.add_retry(units, trouble);
        cx.has_new_work = true;
    }
}

fn check_plan(plan: &JobPlan) -> Result<(), SwarmError> {
    let invalid = |message: &str| Err(SwarmError::new(ErrorCode::InvalidArgument, message));
    if !plan.task.is_valid() || plan.splits.len() != plan.task.part_spans(0..1).len() || plan.max_accumulators < 2 {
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
