//! The clock, the links, and what befalls the swarm.

use std::{collections::BTreeMap, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tabswarm_core::{Coordinator, CoordinatorOptions, Event, LinkKind, RunId, Standing, WorkerEvent, WorkerView};
use tabswarm_protocol::{
    ChunkRef, Hash, JobNumber, Message, PeerId, PieceError, SwarmError, message::TINY_CHUNK_BYTES, signal::Origin,
};

use crate::{
    JobModel, Outcome, PeerSpec,
    arrays::Array,
    job::Job,
    peer::{Peer, tag},
    store::Store,
};

/// How long a link takes to notice that nothing comes through.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it takes to open a link.
const HANDSHAKE: Duration = Duration::from_millis(500);
/// The coordinator's link, which all peers share, in each direction.
const HUB_BYTES_PER_S: f64 = 40e6;
/// No simulated job takes this long unless it hangs.
const FOREVER: Duration = Duration::from_secs(100 * 3600);

/// Something that happens to a swarm. Peers go by the index that [`World::join`] gave.
#[derive(Debug, Clone)]
pub enum Incident {
    Joined(Box<PeerSpec>),
    /// The tab is closed.
    Left(usize),
    /// The machine is switched off, so the link has to time out.
    Vanished(usize),
    /// The tab is closed, and one like it joins under a new key.
    Replaced(usize),
    /// The link is reopened, under the same key.
    Reconnected(usize),
    /// The tab answers nothing for a while, and stays linked.
    Frozen(usize, Duration),
    /// Nothing gets through for a while. If the link times out, the peer comes back afterwards.
    Partitioned(usize, Duration),
    Paused(usize),
    Resumed(usize),
    DeviceLost(usize),
    CoordinatorSuspended(Duration),
    /// The coordinator saves a checkpoint of each job.
    Checkpointed,
    /// The coordinator crashes, and starts again from its checkpoints.
    CoordinatorRestarted,
}

#[derive(Debug)]
pub(crate) enum Packet {
    Message(Message),
    Chunk(ChunkRef),
    Close,
}

impl Packet {
    /// Messages are measured only for a peer with a data limit.
    fn len_bytes(&self, peer: &PeerSpec) -> u64 {
        match self {
            Self::Chunk(chunk) => chunk.len_bytes.into(),
            Self::Message(message) if peer.data_limit_bytes.is_some() => message.encode().len() as u64,
            Self::Message(_) | Self::Close => 0,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Happening {
    Incident(Incident),
    Linked { index: usize },
    LinkTimedOut { index: usize, link: u32 },
    Arrived { index: usize, link: u32, is_inbound: bool, packet: Box<Packet> },
    Met { index: usize, other: usize, is_linked: bool },
    Passed { from: usize, index: usize, chunk: ChunkRef },
    RunEnded { index: usize, ticket: u64, busy: Duration },
    RunCancelled { index: usize, run: RunId },
    DeviceReopened { index: usize },
    Answer { run: u32, event: Box<Event> },
}

/// One simulated swarm. If a test panics while it exists, it prints its seed.
#[derive(Debug)]
pub struct World {
    /// Whether outcomes get a record of every attempt.
    pub keeps_timelines: bool,
    /// How many more results the liars may corrupt, all together.
    pub lies_left: u64,
    /// The longest that the driver takes over a merge or a check.
    pub driver_delay: Duration,
    /// What the coordinator has had stored against peers. A restart reads it back.
    pub standings: BTreeMap<PeerId, Standing>,
    /// The coordinator is validated after each event, or after one in this many where that would take hours.
    pub events_per_validation: u64,
    pub(crate) events: u64,
    /// How long the real coordinator took over each event, if that is being measured.
    pub(crate) timings: Option<Vec<Duration>>,
    pub(crate) seed: u64,
    pub(crate) rng: ChaCha8Rng,
    pub(crate) now: Duration,
    pub(crate) coordinator: Coordinator,
    pub(crate) store: Store,
    pub(crate) peers: Vec<Peer>,
    pub(crate) indices: BTreeMap<PeerId, usize>,
    pub(crate) jobs: BTreeMap<JobNumber, Job>,
    /// By id.
    pub(crate) arrays: Vec<Array>,
    /// Jobs and placements.
    pub(crate) unfinished: usize,
    pub(crate) last_ticket: u64,
    pub(crate) restarts: u32,
    pub(crate) driver_free_at: Duration,
    options: CoordinatorOptions,
    agenda: BTreeMap<(Duration, u64), Happening>,
    suspended_until: Duration,
    hub_free_at: [Duration; 2],
}

impl World {
    /// A swarm whose coordinator has the options that `configure` leaves, and no device yet.
    pub fn new(seed: u64, configure: impl FnOnce(&mut CoordinatorOptions)) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut options = CoordinatorOptions::new(rng.random());
        configure(&mut options);
        Self {
            keeps_timelines: false,
            lies_left: u64::MAX,
            driver_delay: Duration::from_millis(1),
            seed,
            rng,
            now: Duration::ZERO,
            coordinator: Coordinator::new(options.clone()),
            store: Store::default(),
            peers: Vec::new(),
            indices: BTreeMap::new(),
            jobs: BTreeMap::new(),
            arrays: Vec::new(),
            standings: BTreeMap::new(),
            events_per_validation: 1,
            events: 0,
            timings: None,
            unfinished: 0,
            last_ticket: 0,
            restarts: 0,
            driver_free_at: Duration::ZERO,
            options,
            agenda: BTreeMap::new(),
            suspended_until: Duration::ZERO,
            hub_free_at: [Duration::ZERO; 2],
        }
    }

    /// The key of the peer that has, or will have, this index.
    pub fn id(index: usize) -> PeerId {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&(index as u64).to_be_bytes());
        PeerId(key)
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn coordinator(&self) -> &Coordinator {
        &self.coordinator
    }

    pub fn outcome(&self, job: JobNumber) -> &Outcome {
        &self.jobs[&job].outcome
    }

    pub fn spec(&self, peer: PeerId) -> &PeerSpec {
        &self.peers[self.indices[&peer]].spec
    }

    pub fn spec_mut(&mut self, index: usize) -> &mut PeerSpec {
        &mut self.peers[index].spec
    }

    pub fn worker_view(&self, index: usize) -> WorkerView {
        self.peers[index].worker.view()
    }

    /// The bytes that a peer has sent to the coordinator and received from it.
    pub fn traffic_bytes(&self, index: usize) -> u64 {
        self.peers[index].traffic_bytes
    }

    pub fn dismissal(&self, index: usize) -> Option<&SwarmError> {
        self.peers[index].dismissal.as_ref()
    }

    /// The most bytes that the coordinator's store has held.
    pub fn peak_store_bytes(&self) -> u64 {
        self.store.peak_bytes
    }

    /// The volunteers whose tabs are open.
    pub fn volunteers(&self) -> Vec<usize> {
        (0..self.peers.len()).filter(|&index| !self.peers[index].is_gone && !self.peers[index].is_local).collect()
    }

    /// Gives the coordinator its own device.
    pub fn open_local(&mut self, spec: PeerSpec) -> usize {
        self.add_peer(PeerSpec { delay: Duration::ZERO, ..spec }, true)
    }

    /// Opens a volunteer's tab. It is in the swarm within a second or so.
    pub fn join(&mut self, spec: PeerSpec) -> usize {
        self.add_peer(spec, false)
    }

    fn add_peer(&mut self, spec: PeerSpec, is_local: bool) -> usize {
        let index = self.peers.len();
        self.peers.push(Peer::new(spec, Self::id(index), is_local));
        self.indices.insert(Self::id(index), index);
        self.schedule(if is_local { Duration::ZERO } else { HANDSHAKE }, Happening::Linked { index });
        index
    }

    pub fn submit(&mut self, mut spec: JobModel) -> JobNumber {
        let id = JobNumber(self.jobs.len() as u64 + 1);
        tag(id, &mut spec.plan);
        self.jobs.insert(
            id,
            Job {
                spec,
                held: Vec::new(),
                accumulators: BTreeMap::new(),
                states: Default::default(),
                checkpoint: None,
                outcome: Outcome::default(),
            },
        );
        self.unfinished += 1;
        self.hand_over(id);
        id
    }

    fn hand_over(&mut self, id: JobNumber) {
        let job = self.job_mut(id);
        job.held.clear();
        let terms = job.spec.terms.clone();
        self.feed(Event::JobSubmitted { job: id, terms });
    }

    /// Feeds the coordinator an event that its user would cause.
    pub fn tell(&mut self, event: Event) {
        self.feed(event);
    }

    pub fn after(&mut self, delay: Duration, incident: Incident) {
        self.schedule(delay, Happening::Incident(incident));
    }

    pub fn run_for(&mut self, duration: Duration) {
        let until = self.now + duration;
        while self.step(until) {}
        self.now = until;
    }

    /// Runs for `duration`, or until every job has ended, and says whether they have.
    pub fn run_jobs_for(&mut self, duration: Duration) -> bool {
        let until = self.now + duration;
        while self.unfinished > 0 && self.step(until) {}
        if self.unfinished > 0 {
            self.now = until;
        }
        self.unfinished == 0
    }

    /// Runs until every job has ended, then checks that nothing is left behind.
    ///
    /// # Panics
    /// If a job hangs or a chunk has leaked.
    pub fn finish(&mut self) {
        assert!(self.run_jobs_for(FOREVER), "a job hangs: {:?}", self.coordinator.overview().peers);
        self.run_for(self.driver_free_at.max(self.suspended_until).saturating_sub(self.now));
        assert_eq!(self.store.bytes, 0, "the coordinator leaks chunks");
        self.run_for(Duration::from_secs(2));
        for peer in self.peers.iter().filter(|peer| !peer.is_gone && peer.is_at_rest() && peer.is_linked) {
            let is_quiet = peer.silent_until.max(peer.lane_free_at[0]) + Duration::from_secs(1) < self.now;
            assert!(!is_quiet || peer.store.bytes == peer.worker.view().cached_bytes, "a worker leaks chunks");
        }
    }

    /// Submits a job once the peers are in, and runs it to its end.
    pub fn run_job(&mut self, spec: JobModel) -> &Outcome {
        self.run_for(Duration::from_secs(2));
        let job = self.submit(spec);
        self.finish();
        self.outcome(job)
    }

    pub(crate) fn job_mut(&mut self, id: JobNumber) -> &mut Job {
        self.jobs.get_mut(&id).filter(|job| job.outcome.result.is_none()).expect("an action followed a job's end")
    }

    pub(crate) fn schedule(&mut self, delay: Duration, happening: Happening) {
        self.last_ticket += 1;
        self.agenda.insert((self.now + delay, self.last_ticket), happening);
    }

    /// Puts a packet on a peer's link, towards the coordinator if `is_inbound`.
    pub(crate) fn transmit(&mut self, index: usize, is_inbound: bool, packet: Packet) {
        let peer = &mut self.peers[index];
        let bulk_bytes = match &packet {
            Packet::Message(message) => {
                assert!(message.is_within_bounds(), "a message is out of bounds: {message:?}");
                message.is_bulk().then_some(100.0)
            }
            Packet::Chunk(chunk) => {
                (u64::from(chunk.len_bytes) > TINY_CHUNK_BYTES).then_some(f64::from(chunk.len_bytes))
            }
            Packet::Close => None,
        };
        let len_bytes = packet.len_bytes(&peer.spec);
        peer.traffic_bytes += if is_inbound { len_bytes } else { 0 };
        let mut sent_at = self.now;
        if let Some(bytes) = bulk_bytes.filter(|_| !peer.is_local) {
            let side = usize::from(is_inbound);
            let (hub, lane) = (&mut self.hub_free_at[side], &mut peer.lane_free_at[side]);
            *hub = self.now.max(*hub) + Duration::from_secs_f64(bytes / HUB_BYTES_PER_S);
            *lane = (self.now.max(*lane) + Duration::from_secs_f64(bytes / peer.spec.link_bytes_per_s)).max(*hub);
            sent_at = *lane;
        }
        let (delay, link) = (sent_at - self.now + peer.spec.delay, peer.link);
        self.schedule(delay, Happening::Arrived { index, link, is_inbound, packet: Box::new(packet) });
    }

    /// Does the next thing that happens by `until`, and says whether there was one.
    fn step(&mut self, until: Duration) -> bool {
        let deadline = self.coordinator.poll_deadline().map(|deadline| deadline.max(self.suspended_until));
        let next = self.agenda.first_key_value().map(|(&(at, _), _)| at);
        let Some(at) = deadline.into_iter().chain(next).min().filter(|&at| at <= until) else { return false };
        self.now = self.now.max(at);
        if deadline == Some(at) {
            self.feed(Event::DeadlinePassed);
        } else if let Some(((_, ticket), happening)) = self.agenda.pop_first() {
            match self.held_until(&happening).checked_sub(self.now).filter(|wait| !wait.is_zero()) {
                // It keeps its ticket, so that what was sent first still comes first.
                Some(wait) => _ = self.agenda.insert((self.now + wait, ticket), happening),
                None => self.happen(happening),
            }
        }
        true
    }

    /// Until when whoever would notice `happening` is not running.
    fn held_until(&self, happening: &Happening) -> Duration {
        let of_peer = |index: usize| match &self.peers[index] {
            peer if peer.is_local => self.suspended_until,
            peer => peer.silent_until,
        };
        match *happening {
            Happening::Incident(_) => Duration::ZERO,
            Happening::Linked { index } => of_peer(index).max(self.suspended_until),
            Happening::Arrived { is_inbound: true, .. } | Happening::Answer { .. } | Happening::LinkTimedOut { .. } => {
                self.suspended_until
            }
            Happening::Arrived { index, .. }
            | Happening::Met { index, .. }
            | Happening::Passed { index, .. }
            | Happening::RunEnded { index, .. }
            | Happening::RunCancelled { index, .. }
            | Happening::DeviceReopened { index } => of_peer(index),
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Incident(incident) => self.befall(incident),
            Happening::Linked { index } if self.peers[index].is_gone || self.peers[index].is_linked => {}
            Happening::Linked { index } => {
                let peer = &mut self.peers[index];
                (peer.is_linked, peer.link, peer.dismissal) = (true, peer.link + 1, None);
                let (peer, link) = (peer.id, if peer.is_local { LinkKind::Local } else { LinkKind::Direct });
                let origin = self.peers[index]
                    .spec
                    .origin
                    .map(|origin| Origin { address: Hash([origin; 32]), network: Some(Hash([origin; 32])) });
                self.feed(Event::Linked { peer, link, origin });
                self.feed_worker(index, WorkerEvent::Linked);
            }
            Happening::LinkTimedOut { index, link } | Happening::Arrived { index, link, .. }
                if link != self.peers[index].link || !self.peers[index].is_linked => {}
            Happening::LinkTimedOut { index, .. } => self.reconnect(index),
            Happening::Arrived { index, is_inbound, packet, .. } => match (*packet, self.peers[index].id) {
                (Packet::Close, _) => self.unlink(index),
                (Packet::Message(message), peer) if is_inbound => self.feed(Event::Received { peer, message }),
                (packet, _) if !is_inbound => {
                    let len_bytes = packet.len_bytes(&self.peers[index].spec);
                    match packet {
                        Packet::Message(message) => self.feed_worker(index, WorkerEvent::Received(message)),
                        Packet::Chunk(chunk) => self.receive_chunk(index, chunk),
                        Packet::Close => {}
                    }
                    self.peers[index].traffic_bytes += len_bytes;
                }
                (Packet::Message(_), _) => {}
                (Packet::Chunk(chunk), peer) => {
                    if self.coordinator.wants_chunk(peer, &chunk) {
                        self.store.insert(chunk);
                        self.feed(Event::ChunkStored { peer, chunk });
                    }
                }
            },
            Happening::Met { index, other, is_linked: true } => {
                self.feed_worker(index, WorkerEvent::PeerLinked(Self::id(other)))
            }
            Happening::Met { index, other, .. } => self.feed_worker(index, WorkerEvent::PeerUnlinked(Self::id(other))),
            Happening::Passed { from, .. } if self.peers[from].is_gone => {}
            Happening::Passed { index, chunk, .. } => self.receive_chunk(index, chunk),
            Happening::RunEnded { index, ticket, busy } => self.end_run(index, ticket, busy),
            Happening::RunCancelled { index, run } => self.cancel_run(index, run, PieceError::Cancelled),
            Happening::DeviceReopened { index } => {
                self.feed_worker(index, WorkerEvent::DeviceOpened(self.peers[index].spec.device()));
            }
            Happening::Answer { run, event } if run == self.restarts => self.feed(*event),
            Happening::Answer { .. } => {}
        }
    }

    fn befall(&mut self, incident: Incident) {
        match incident {
            Incident::Joined(spec) => _ = self.join(*spec),
            Incident::Left(index) => {
                self.peers[index].is_gone = true;
                self.unlink(index);
            }
            Incident::Vanished(index) => {
                self.peers[index].is_gone = true;
                self.schedule(HEARTBEAT_TIMEOUT, Happening::LinkTimedOut { index, link: self.peers[index].link });
            }
            Incident::Replaced(index) if self.peers[index].is_gone => {}
            Incident::Replaced(index) => {
                self.befall(Incident::Left(index));
                self.join(self.peers[index].spec.clone());
            }
            Incident::Reconnected(index) => self.reconnect(index),
            Incident::Frozen(index, duration) => {
                let peer = &mut self.peers[index];
                peer.silent_until = peer.silent_until.max(self.now + duration);
            }
            Incident::Partitioned(index, duration) => {
                self.befall(Incident::Frozen(index, duration));
                if duration > HEARTBEAT_TIMEOUT {
                    self.schedule(HEARTBEAT_TIMEOUT, Happening::LinkTimedOut { index, link: self.peers[index].link });
                }
            }
            Incident::Paused(index) => self.feed_worker(index, WorkerEvent::Paused),
            Incident::Resumed(index) => self.feed_worker(index, WorkerEvent::Resumed),
            Incident::DeviceLost(index) => self.lose_device(index),
            Incident::CoordinatorSuspended(duration) => {
                self.suspended_until = self.suspended_until.max(self.now + duration)
            }
            Incident::Checkpointed => {
                self.running_jobs().into_iter().for_each(|job| self.feed(Event::SnapshotWanted { job }));
            }
            Incident::CoordinatorRestarted => {
                self.options.seed = self.rng.random();
                (self.coordinator, self.store) = (Coordinator::new(self.options.clone()), Store::default());
                self.restarts += 1;
                for (peer, standing) in self.standings.clone() {
                    self.feed(Event::StandingRestored { peer, standing });
                }
                self.restore_arrays();
                (0..self.peers.len()).for_each(|index| self.reconnect(index));
                self.running_jobs().into_iter().for_each(|job| self.hand_over(job));
            }
        }
    }

    pub(crate) fn running_jobs(&self) -> Vec<JobNumber> {
        self.jobs.iter().filter(|(_, job)| job.outcome.result.is_none()).map(|(&id, _)| id).collect()
    }

    fn unlink(&mut self, index: usize) {
        if std::mem::take(&mut self.peers[index].is_linked) {
            self.feed(Event::Unlinked { peer: self.peers[index].id });
            self.feed_worker(index, WorkerEvent::Unlinked);
        }
    }

    fn reconnect(&mut self, index: usize) {
        self.unlink(index);
        self.schedule(HANDSHAKE, Happening::Linked { index });
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the simulation had seed {} and stood at {:?}", self.seed, self.now);
        }
    }
}
