//! The state machine that runs a swarm: it admits peers, queues jobs, and joins the two.

mod admission;
mod answers;
mod dispatch;
mod interface;
mod placement;
mod queue;

use std::{collections::BTreeSet, time::Duration};

use tabswarm_protocol::{ArrayRef, ChunkRef, JobId, PeerId};

pub use self::interface::{Action, Admit, CoordinatorOptions, Event, Lot, MAX_JOBS, MergeOutcome, QueueStats, Ticket};
use self::{admission::Roster, placement::Placements, queue::Queue};
use crate::{
    PeerView, Route,
    context::Context,
    job::{Job, PULL_BUDGET_BYTES, Trouble, chunk_bytes},
    peer::Admission,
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
            Event::Linked { peer, link } => self.on_linked(peer, link),
            Event::Rerouted { peer, link } => self.on_rerouted(peer, link),
            Event::Unlinked { peer } => self.unlink(peer),
            Event::Received { peer, message } => self.on_message(peer, message),
            Event::ChunkStored { peer, chunk } => self.on_chunk(peer, chunk),
            Event::PeerApproved { peer } => self.on_approved(peer),
            Event::PeerRemoved { peer } => self.on_removed(peer),
            Event::JobSubmitted { job, plan } => self.submit(job, *plan),
            Event::JobAborted { job, error } => self.abort(job, error),
            Event::Place { id, array, peers } => self.place(id, array, peers),
            Event::Release { id } => self.release(id),
            Event::SnapshotWanted { job } => self.with_job(job, |job, _| job.request_snapshot()),
            Event::PartsMade { ticket, parts: Ok(parts) } if self.queue.jobs.contains_key(&ticket.job) => {
                self.with_job(ticket.job, |job, cx| job.on_parts(cx, ticket, parts));
            }
            Event::PartsMade { parts: Ok(parts), .. } => {
                self.cx.release(parts.iter().flat_map(|part| &part.chunks).map(|chunk| chunk.hash));
            }
            Event::Judged { ticket, has_passed: Ok(has_passed) } => {
                self.with_job(ticket.job, |job, _| job.on_judged(ticket, has_passed));
            }
            Event::PartsMade { ticket, parts: Err(error) } | Event::Judged { ticket, has_passed: Err(error) } => {
                self.with_job(ticket.job, |job, _| job.failure = Some(error));
            }
            Event::Merged { ticket, outcome } => {
                self.with_job(ticket.job, |job, cx| job.on_merged(cx, ticket, outcome))
            }
        }
        self.expire_jobs();
        if self.next_tick.take_if(|tick| *tick <= self.cx.now).is_some() {
            self.tick();
        }
        self.follow_up();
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
        self.next_tick.into_iter().chain(self.queue.next_timeout()).min()
    }

    /// Whether the peer owes this chunk. Others are to be dropped: they are late, or were never asked for.
    pub fn wants_chunk(&self, peer: PeerId, chunk: &ChunkRef) -> bool {
        self.cx.peers.get(&peer).is_some_and(|peer| peer.owed.iter().any(|(owed, _)| owed == chunk))
    }

    /// The linked peers that have introduced themselves, the local one included.
    pub fn peers(&self) -> Vec<PeerView> {
        let introduced = self.cx.peers.values().filter(|peer| peer.admission != Admission::AwaitingHello);
        introduced.map(|peer| peer.view(self.cx.now)).collect()
    }

    /// The peers that hold any of the array's chunks, with the bytes of those chunks.
    pub fn holders(&self, array: &ArrayRef) -> Vec<(PeerId, u64)> {
        let held = self.cx.peers.values().map(|peer| (peer.id, chunk_bytes(array, |chunk| peer.holds(&chunk.hash))));
        held.filter(|&(_, bytes)| bytes > 0).collect()
    }

    pub fn route(&self, a: PeerId, b: PeerId) -> Route {
        self.cx.route(a, b)
    }

    pub fn queue_stats(&self) -> QueueStats {
        self.queue.stats()
    }

    /// Lets `change` at the job if it is unfinished, and deals with the consequences for that job.
    fn with_job(&mut self, id: JobId, change: impl FnOnce(&mut Job, &mut Context)) {
        if let Some(job) = self.queue.jobs.get_mut(&id) {
            change(job, &mut self.cx);
            job.settle(&mut self.cx);
            self.refile(id);
        }
    }

    /// Deals with the consequences that reach beyond one job.
    fn follow_up(&mut self) {
        loop {
            if let Some(peer) = self.cx.convicted.pop() {
                self.convict(peer);
            } else if let Some((id, outcome)) = self.queue.released.pop_front() {
                self.release_dependent(id, outcome);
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
    }

    fn expire_leases(&mut self) {
        let now = self.cx.now;
        let mut overdue = Vec::new();
        for peer in self.cx.peers.values() {
            for (&number, lease) in &peer.leases {
                if lease.patience.is_some_and(|patience| now > lease.since.max(peer.last_transfer_at) + patience) {
                    overdue.push((peer.id, lease.job, lease.piece, number));
                }
            }
        }
        for (peer, id, piece, lease) in overdue {
            // Taking a piece from the only peer that can run it would just start it over.
            self.with_job(id, |job, cx| {
                if job.has_stand_in(cx, peer) {
                    cx.stall(peer);
                    job.on_lost(cx, piece, lease, Trouble { harm: 0, missed_deadlines: 1 });
                }
            });
        }
    }
}
