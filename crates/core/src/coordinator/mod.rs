//! The state machine that runs a swarm: it admits peers, queues jobs, and joins the two.

mod admission;
mod answers;
mod arrays;
mod dependencies;
mod dispatch;
mod interface;
mod lifecycle;
mod overview;
mod placement;
mod queue;
mod standing;
mod validate;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tabswarm_protocol::{ChunkRef, ErrorCode, JobNumber, PeerId, SwarmError};

pub use self::interface::{
    Accumulator, Action, Admit, ArrayId, CoordinatorOptions, Event, Finding, JobTerms, MAX_JOBS, MergeOutcome,
    QueueStats, Ticket,
};
pub(crate) use self::validate::ensure;
use self::{admission::Roster, arrays::Arrays, dependencies::Dependencies, placement::Placements, queue::Queue};
pub use self::{arrays::array_released, overview::Overview};
use crate::{
    LogEntry, Standing, StopCause,
    context::Context,
    job::{Job, PULL_BUDGET_BYTES, Trouble},
};

/// How often deadlines and stragglers are looked at. Each look costs more in a large swarm, so it comes less often.
const TICK: Duration = Duration::from_millis(100);
const TICK_PER_PEER: Duration = Duration::from_micros(400);
/// A tick this late means that the coordinator itself was suspended. A hidden tab's timers run a second late.
const SUSPENSION: Duration = Duration::from_secs(3);
/// After that, peers get this long to be heard before any of them is called late.
const GRACE_AFTER_SUSPENSION: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Coordinator {
    cx: Context,
    roster: Roster,
    /// Of the peers that are not in good standing, linked or not.
    standings: Arc<BTreeMap<PeerId, Standing>>,
    dependencies: Dependencies,
    /// Jobs for which something that they waited for has just been settled, with the error that they inherit.
    woken: VecDeque<(JobNumber, Option<SwarmError>)>,
    /// Of the jobs that have ended.
    counts: QueueStats,
    arrays: Arrays,
    queue: Queue,
    placements: Placements,
    /// Peers with room for a piece, for which there was none.
    idle: BTreeSet<PeerId>,
    next_tick: Option<Duration>,
    grace_until: Duration,
}

impl Coordinator {
    pub fn new(options: CoordinatorOptions) -> Self {
        Self {
            cx: Context::new(&options),
            roster: Roster::new(options),
            standings: Arc::default(),
            dependencies: Dependencies::default(),
            woken: VecDeque::new(),
            counts: QueueStats::default(),
            arrays: Arrays::default(),
            queue: Queue::default(),
            placements: Placements::default(),
            idle: BTreeSet::new(),
            next_tick: None,
            grace_until: Duration::ZERO,
        }
    }

    pub fn handle_event(&mut self, now: Duration, event: Event) {
        self.cx.now = self.cx.now.max(now);
        if self.next_tick.is_some_and(|tick| self.cx.now > tick + SUSPENSION) {
            self.grace_until = self.cx.now + GRACE_AFTER_SUSPENSION;
        }
        match event {
            Event::DeadlinePassed => {}
            Event::Linked { peer, link, origin } => self.on_linked(peer, link, origin),
            Event::Rerouted { peer, link } => self.on_rerouted(peer, link),
            Event::Unlinked { peer } => self.unlink(peer),
            Event::Received { peer, message } => self.on_message(peer, message),
            Event::ChunkStored { peer, chunk } => self.on_chunk(peer, chunk),
            Event::PeerApproved { peer } => self.on_approved(peer),
            Event::StandingRestored { peer, standing } => _ = self.lower_standing(peer, standing),
            Event::PeerPardoned { peer } => self.pardon(peer),
            Event::PeerRemoved { peer } => self.on_removed(peer),
            Event::JobSubmitted { job, terms } => self.submit(job, terms),
            Event::JobPrepared { job, plan } => self.on_prepared(job, *plan),
            Event::InputsHashed { job, inputs } => self.with_job(job, |job, cx| job.on_hashed(cx, inputs)),
            Event::InputsFetched { job } => self.with_job(job, Job::on_fetched),
            Event::JobAborted { job, error } => self.abort(job, error),
            Event::JobStopped { job } => {
                let message = format!("job {job} was stopped while it waited for another, so it has no result");
                self.stop(job, StopCause::Request, SwarmError::new(ErrorCode::Aborted, message));
            }
            Event::ArrayStored { array, contents, reliance, peers } => self.store(array, contents, reliance, peers),
            Event::ArrayMade { array, contents } => self.make_array(array, contents),
            Event::ArrayRemade { array, reliance } => self.add_reliance(array, &reliance),
            Event::ArrayReleased { array } => {
                self.release(array);
                self.arrays.release(&mut self.cx, array);
            }
            Event::SnapshotWanted { job } => self.with_job(job, |job, _| job.request_snapshot()),
            Event::PartsMade { ticket, parts: Ok(parts) } if self.queue.jobs.contains_key(&ticket.job) => {
                self.with_job(ticket.job, |job, cx| job.on_parts(cx, ticket, parts));
            }
            Event::PartsMade { parts: Ok(parts), .. } => {
                self.cx.release(parts.iter().flat_map(|part| &part.chunks).map(|chunk| chunk.hash));
            }
            Event::Judged { ticket, finding: Ok(finding) } => {
                self.with_job(ticket.job, |job, _| job.on_judged(ticket, finding));
            }
            Event::PartsMade { ticket, parts: Err(error) } | Event::Judged { ticket, finding: Err(error) } => {
                self.with_job(ticket.job, |job, _| job.failure = Some(error));
            }
            Event::Merged { ticket, outcome } => {
                self.with_job(ticket.job, |job, cx| job.on_merged(cx, ticket, outcome))
            }
        }
        while let Some((job, error)) = self.dependencies.take_overdue(self.cx.now) {
            match self.dependencies.get(job).is_some_and(|submission| submission.stops_at_timeout) {
                true => self.stop(job, StopCause::Timeout, error),
                false => self.abort(job, error),
            }
        }
        if self.next_tick.take_if(|tick| *tick <= self.cx.now).is_some() {
            self.tick();
        }
        self.follow_up();
        self.arrays.follow_chunks(&mut self.cx);
        let is_moving_data = !self.cx.transfers.busy.is_empty() || !self.placements.under_way.is_empty();
        if self.next_tick.is_none() && (self.queue.needs_watching() || self.roster.has_silent_links() || is_moving_data)
        {
            self.next_tick = Some(self.cx.now + TICK + TICK_PER_PEER * self.cx.peers.len() as u32);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.actions.pop_front()
    }

    /// When to feed [`Event::DeadlinePassed`], if nothing else comes first. Any event may change it.
    pub fn poll_deadline(&self) -> Option<Duration> {
        self.next_tick.into_iter().chain(self.dependencies.next_timeout()).min()
    }

    /// Whether the peer owes this chunk. Others are to be dropped: they are late, or were never asked for.
    pub fn wants_chunk(&self, peer: PeerId, chunk: &ChunkRef) -> bool {
        self.cx.peers.get(&peer).is_some_and(|peer| peer.owed.iter().any(|(owed, _)| owed == chunk))
    }

    /// What happened to the pieces that held one unit of a job, as far back as the log goes.
    pub fn story(&self, job: JobNumber, unit: u64) -> Vec<LogEntry> {
        self.cx.log.story(job, unit)
    }

    /// Lets `change` at the job if it is unfinished, and deals with the consequences for that job.
    fn with_job(&mut self, id: JobNumber, change: impl FnOnce(&mut Job, &mut Context)) {
        if let Some(job) = self.queue.jobs.get_mut(&id) {
            change(job, &mut self.cx);
            job.settle(&mut self.cx);
            self.refile(id);
        }
    }

    /// Deals with the consequences that reach beyond one job.
    fn follow_up(&mut self) {
        loop {
            if let Some((peer, standing)) = self.cx.fallen.pop() {
                if self.lower_standing(peer, standing) {
                    self.cx.act(Action::StandingChanged { peer, standing });
                }
            } else if let Some((id, inherited)) = self.woken.pop_front() {
                match inherited {
                    Some(error) => self.abort(id, error),
                    None => self.advance(id),
                }
            } else if self.cx.pulled_bytes < PULL_BUDGET_BYTES
                && let Some((id, piece)) = self.cx.awaiting_pull.pop_front()
            {
                self.with_job(id, |job, _| job.mark_dirty(piece));
            } else {
                return self.dispatch();
            }
        }
    }

    fn tick(&mut self) {
        if self.cx.now >= self.grace_until {
            self.drop_silent_links();
            self.cx.watch_transfers();
            self.watch_placements();
            self.expire_leases();
            for id in self.queue.watched() {
                self.with_job(id, Job::watch);
            }
        }
        // Rests end, and pieces grow less choosy, with time alone.
        self.cx.has_new_work = true;
        self.queue.move_on();
    }

    fn expire_leases(&mut self) {
        let now = self.cx.now;
        let mut overdue = Vec::new();
        for peer in self.cx.peers.values() {
            for (&number, lease) in &peer.leases {
                if peer.is_overdue(lease, now) {
                    overdue.push((peer.id, lease.job, lease.piece, number));
                }
            }
        }
        for (peer, id, piece, lease) in overdue {
            // Taking a piece from the only peer that can run it would just start it over.
            self.with_job(id, |job, cx| {
                if job.has_substitute(cx, peer) {
                    cx.stall(peer);
                    job.on_lost(cx, piece, lease, Trouble { harm: 0, missed_deadlines: 1 });
                }
            });
        }
    }
}
