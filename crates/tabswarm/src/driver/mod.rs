//! The coordinator's driver: it feeds the core with what happens, and carries out its actions.

mod arrays;
mod gathering;
mod intake;
mod jobs;
mod local;
mod publishing;
mod saver;
mod standings;
mod start;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    channel::{mpsc, oneshot},
    future::{Fuse, FusedFuture},
    select,
};
use tabswarm_core::{
    Action, ArrayId, Coordinator, Event, LinkKind, LogEntry, PeerStatus, Reliance, Ticket, WorkerEvent,
};
use tabswarm_data::ChunkStore;
use tabswarm_net::{Event as LinkEvent, Events, Farewell, Lane, Node, Route};
use tabswarm_platform::{now, sleep, spawn, yield_if_due};
use tabswarm_protocol::{ArrayRef, ChunkRef, ErrorCode, Hash, JobNumber, Message, PeerId, SwarmError};

pub use self::{arrays::Announcer, jobs::Submission};
use self::{
    arrays::KeptArray,
    intake::{Admitted, Intake},
    jobs::ActiveJob,
    publishing::Publisher,
    start::Keys,
};
use crate::{
    Listener, Output, SwarmOptions,
    array::{Contents, Keeper, Made},
    chunked::Chunked,
    engine::{Engine, News},
    launch::{AfterShutdown, Ready},
    lock,
    store::Store,
    swarm::{State, Swarm, closed},
};

pub type Reply<T = ()> = oneshot::Sender<Result<T, SwarmError>>;

/// From a handle.
pub enum Command {
    Submit(JobNumber, Box<Submission>),
    Store {
        keeper: Keeper,
        contents: Arc<Contents>,
        peers: Vec<PeerId>,
        reply: Reply,
    },
    Release(ArrayId),
    ReadFromDevice {
        array: Hash,
        reply: Reply<Option<Bytes>>,
    },
    Remade {
        array: ArrayId,
        reliance: Reliance,
    },
    Stop(JobNumber),
    Abort {
        job: JobNumber,
        error: SwarmError,
    },
    /// Goes unanswered if the job has ended.
    Read {
        job: JobNumber,
        name: String,
        reply: Reply<Output>,
    },
    Story {
        job: JobNumber,
        workgroup: u64,
        reply: Reply<Vec<LogEntry>>,
    },
    Approve {
        peer: PeerId,
        reply: Reply,
    },
    Pardon {
        peer: PeerId,
        reply: Reply,
    },
    Remove {
        peer: PeerId,
        reply: Reply,
    },
    RenewLink {
        reply: Reply,
    },
    Close {
        reply: Reply,
    },
}

/// From the driver's own tasks.
enum Input {
    /// With the number of the engine that it is from.
    Engine(u64, News),
    ArrayMade(ArrayId, Made),
    InputsHashed(JobNumber, Vec<Chunked>),
    InputsFetched(JobNumber, Vec<Chunked>),
    Core(Event),
    Admitted(JobNumber, Result<Box<Admitted>, SwarmError>),
    PartsMade(Ticket, Result<Vec<Chunked>, SwarmError>),
    SaveDue(JobNumber),
    /// With why that failed, if it did.
    Saved(JobNumber, Option<SwarmError>),
    PublishDue,
}

#[derive(Clone)]
struct Inbox(mpsc::UnboundedSender<Input>);

impl Inbox {
    fn post(&self, input: Input) {
        // A task may finish after the driver, and then nobody needs its answer.
        self.0.unbounded_send(input).ok();
    }
}

struct Driver {
    coordinator: Coordinator,
    state: Arc<Mutex<State>>,
    publisher: Publisher,
    node: Node,
    keys: Keys,
    store: Option<Arc<dyn Store>>,
    chunks: ChunkStore,

    engine: Option<Engine>,
    /// How many engines there have been.
    engines: u64,
    is_local_working: bool,
    arrays: BTreeMap<ArrayId, KeptArray>,
    jobs: BTreeMap<JobNumber, ActiveJob>,
    /// How many of them are being prepared or run.
    jobs_under_way: usize,
    intake: Intake,
    inbox: Inbox,
    hashes: Announcer,
    on_change: Option<Listener>,
}

struct Sources {
    commands: mpsc::UnboundedReceiver<Command>,
    inputs: mpsc::UnboundedReceiver<Input>,
    hashes: mpsc::UnboundedReceiver<(ArrayId, ArrayRef)>,
    links: Events,
}

pub async fn run(options: SwarmOptions, ready: Ready<Swarm>) -> AfterShutdown {
    let (mut driver, mut sources, swarm) = match start::start(options).await {
        Ok(started) => started,
        Err(error) => return Box::new(|| drop(ready.send(Err(error)))),
    };
    driver.drain().await;
    driver.publish();
    ready.send(Ok(swarm)).ok();
    let (reason, reply) = driver.serve(&mut sources).await;
    driver.empty_device().await;
    sources.commands.close();
    driver.close(reason).await;
    Box::new(|| drop(reply.map(|reply| reply.send(Ok(())))))
}

impl Driver {
    /// Runs until the swarm must close, and gives the reason and whom to tell.
    async fn serve(&mut self, sources: &mut Sources) -> (SwarmError, Option<Reply>) {
        // Most events leave the deadline as it is, and a timer is costly to set in a tab.
        let (mut alarm, mut alarm_at) = (pin!(Fuse::terminated()), None);
        loop {
            let deadline = self.coordinator.poll_deadline();
            if deadline != alarm_at || alarm.is_terminated() {
                alarm_at = deadline;
                alarm.set(deadline.map_or_else(Fuse::terminated, |at| sleep(at.saturating_sub(now())).fuse()));
            }
            select! {
                command = sources.commands.next() => match command {
                    Some(command) => {
                        if let Some(reply) = self.handle_command(command).await {
                            return (closed(), Some(reply));
                        }
                    }
                    None => return (closed(), None),
                },
                input = sources.inputs.select_next_some() => self.handle_input(input).await,
                (array, hashes) = sources.hashes.select_next_some() => self.on_array_hashed(array, hashes),
                event = sources.links.next() => {
                    if let Err(reason) = self.handle_link(event.unwrap_or_else(|| LinkEvent::Ended(closed()))) {
                        return (reason, None);
                    }
                }
                () = alarm => self.feed(Event::DeadlinePassed),
            }
            self.drain().await;
            yield_if_due().await;
        }
    }

    async fn close(mut self, reason: SwarmError) {
        let saving: Vec<_> =
            self.jobs.keys().filter_map(|&job| Some(self.gathering(job)?.saver.as_ref()?.ended.clone())).collect();
        // The newest go first, so that each ends for this reason and not because its parent did.
        for job in self.jobs.keys().rev().copied().collect::<Vec<_>>() {
            self.abort(job, reason.clone()).await;
        }
        futures::future::join_all(saving).await;
        self.engine = None;
        lock(&self.state).closed_because = Some(reason.message);
        self.announce_change();
        self.publish();
        let is_final = !self.keys.is_lasting();
        let advice = if is_final { "; ask for a new link" } else { " for now" };
        let reason = SwarmError::new(ErrorCode::Closed, format!("the coordinator closed the swarm{advice}"));
        self.node.close(Farewell { reason, is_final }).await;
    }

    /// Gives whom to tell, if the command is to close.
    async fn handle_command(&mut self, command: Command) -> Option<Reply> {
        match command {
            Command::Submit(job, submission) => self.receive(job, *submission),
            Command::Store { keeper, contents, peers, reply } => self.store_array(keeper, contents, peers, reply),
            Command::Release(array) => self.feed(Event::ArrayReleased { array }),
            Command::ReadFromDevice { array, reply } => {
                spawn(self.read_from_device(array).map(|bytes| drop(reply.send(Ok(bytes)))));
            }
            Command::Remade { array, reliance } => self.feed(Event::ArrayRemade { array, reliance }),
            Command::Stop(job) => self.feed(Event::JobStopped { job }),
            Command::Abort { job, error } => self.abort(job, error).await,
            Command::Read { job, name, reply } => self.read(job, name, reply).await,
            Command::Story { job, workgroup, reply } => drop(reply.send(Ok(self.coordinator.story(job, workgroup)))),
            Command::Approve { peer, reply } => {
                self.feed(Event::PeerApproved { peer });
                self.keys.membership.approve(peer);
                self.save_membership(reply).await;
            }
            Command::Pardon { peer, reply } => {
                self.feed(Event::PeerPardoned { peer });
                self.drain().await;
                reply.send(Ok(())).ok();
            }
            Command::Remove { peer, reply } => {
                self.feed(Event::PeerRemoved { peer });
                self.keys.membership.remove(peer);
                self.save_membership(reply).await;
            }
            Command::RenewLink { reply } => {
                let admitted =
                    self.coordinator.overview().peers.into_iter().filter(|it| it.status != PeerStatus::Pending);
                self.keys.membership.members.extend(admitted.map(|peer| peer.id));
                self.keys.membership.roster.revoked_links += 1;
                lock(&self.state).join_url = self.node.set_secret(self.keys.secret()).to_string();
                self.save_membership(reply).await;
            }
            Command::Close { reply } => return Some(reply),
        }
        None
    }

    fn apply_membership(&mut self) {
        self.node.set_members(self.keys.membership.members.clone());
        lock(&self.state).removed = self.keys.membership.roster.removed.iter().copied().collect();
    }

    async fn save_membership(&mut self, reply: Reply) {
        self.apply_membership();
        self.announce_change();
        self.drain().await;
        let saved = match self.store.as_deref().filter(|_| self.keys.is_lasting()) {
            Some(store) => self.keys.membership.save(store).await,
            None => Ok(()),
        };
        reply.send(saved).ok();
    }

    async fn handle_input(&mut self, input: Input) {
        match input {
            Input::Core(event) => self.feed(event),
            Input::Engine(engine, news) => self.handle_news(engine, news),
            Input::ArrayMade(array, contents) => self.fill_array(array, contents),
            Input::InputsHashed(job, inputs) => {
                let inputs = self.hold_inputs(job, inputs);
                self.feed(Event::InputsHashed { job, inputs });
            }
            Input::InputsFetched(job, inputs) => {
                self.hold_inputs(job, inputs);
                self.feed(Event::InputsFetched { job });
            }
            Input::Admitted(job, admitted) => self.start(job, admitted).await,
            Input::PartsMade(ticket, parts) => {
                let parts = parts.map(|parts| parts.into_iter().map(|part| part.put_in(&mut self.chunks)).collect());
                self.feed(Event::PartsMade { ticket, parts });
            }
            Input::SaveDue(job) => self.ask_for_snapshot(job),
            Input::Saved(job, error) => self.on_saved(job, error),
            Input::PublishDue => self.on_publish_due(),
        }
    }

    fn handle_link(&mut self, event: LinkEvent) -> Result<(), SwarmError> {
        match event {
            LinkEvent::Linked { peer, route } => {
                self.feed(Event::Linked { peer, link: link_kind(route), origin: self.node.origin(peer) })
            }
            LinkEvent::Rerouted { peer, route } => self.feed(Event::Rerouted { peer, link: link_kind(route) }),
            LinkEvent::Unlinked { peer, .. } => self.feed(Event::Unlinked { peer }),
            LinkEvent::Message { peer, message, .. } => {
                self.publisher.bytes_received += message.len() as u64;
                match Message::decode(&message) {
                    Ok(Message::Chunk(bytes)) => self.take_chunk(peer, ChunkRef::of(&bytes), bytes),
                    Ok(message) => self.feed(Event::Received { peer, message }),
                    Err(reason) => self.node.disconnect(peer, Farewell { reason, is_final: true }),
                }
            }
            LinkEvent::SignalingDown(_) | LinkEvent::SignalingUp => {
                lock(&self.state).is_online = matches!(event, LinkEvent::SignalingUp);
                self.announce_change();
            }
            LinkEvent::Ended(reason) => return Err(reason),
        }
        Ok(())
    }

    fn take_chunk(&mut self, peer: PeerId, chunk: ChunkRef, bytes: Bytes) {
        if self.coordinator.wants_chunk(peer, &chunk) {
            self.chunks.insert(chunk.hash, bytes);
            self.feed(Event::ChunkStored { peer, chunk });
        }
    }

    fn feed(&mut self, event: Event) {
        self.publisher.is_behind = true;
        self.coordinator.handle_event(now(), event);
    }

    /// Carries out actions until neither the coordinator nor its own worker has any.
    async fn drain(&mut self) {
        loop {
            if let Some(action) = self.coordinator.poll_action() {
                self.act(action).await;
                yield_if_due().await;
                continue;
            }
            self.mind_publishing();
            if !self.hear_engine() {
                return;
            }
        }
    }

    async fn act(&mut self, action: Action) {
        match action {
            Action::Send { peer, message } => match self.own_engine(peer) {
                Some(engine) => engine.handle_event(WorkerEvent::Received(message)),
                None => self.send(peer, &message),
            },
            Action::SendChunk { peer, hash } => {
                let Some(bytes) = self.chunks.get(&hash).cloned() else { return };
                match self.own_engine(peer) {
                    Some(engine) => engine.handle_chunk(ChunkRef { hash, len_bytes: bytes.len() as u32 }, bytes),
                    None => self.send(peer, &Message::Chunk(bytes)),
                }
            }
            Action::ReleaseChunk { hash } => self.chunks.release(&hash),
            Action::Disconnect { peer } => {
                let reason = SwarmError::new(ErrorCode::NotAdmitted, "the coordinator ended the link");
                self.node.disconnect(peer, Farewell { reason, is_final: false });
            }
            Action::Placed { array, result } => self.placed(array, result.map(drop)),
            Action::HoldersChanged { array, peers } => self.set_holders(array, peers),
            Action::ArrayLost { array, error } => self.lose_array(array, error),
            Action::DropArray { array } => drop(self.arrays.remove(&array)),
            Action::Prepare { job } => self.prepare(job),
            Action::StandingChanged { peer, standing } => self.store_standing(peer, standing).await,
            Action::PeersChanged => self.announce_change(),
            Action::HashInputs { job } => self.fetch_inputs(job, true),
            Action::FetchInputs { job } => self.fetch_inputs(job, false),
            Action::MakeParts { ticket, job, units, spans, is_private } => {
                self.make_parts(ticket, job, units, spans, is_private)
            }
            Action::Check { ticket, job, units, result } => self.check(ticket, job, units, &result).await,
            Action::Compare { ticket, job, units, results, needs_bits } => {
                self.compare(ticket, job, units, &results, needs_bits).await
            }
            Action::Merge { ticket, job, accumulator, units, result } => {
                self.merge(ticket, job, accumulator, units, &result).await
            }
            Action::DropAccumulator { job, accumulator } => {
                self.gathering_mut(job).into_iter().for_each(|gathering| gathering.drop_accumulator(accumulator))
            }
            Action::Restart { job, units } => {
                self.gathering_mut(job).into_iter().for_each(|gathering| gathering.restart(units.clone()))
            }
            Action::Snapshot { job, snapshot } => self.save(job, &snapshot).await,
            Action::Progress { job, progress } => self.tell(job, crate::JobEvent::Progress(progress)),
            Action::PieceEnded { job, record } => self.tell(job, crate::JobEvent::Piece(record)),
            Action::JobEnded { job, result } => self.end(job, result.map(|report| *report)),
        }
    }

    fn send(&mut self, peer: PeerId, message: &Message) {
        self.publisher.bytes_sent += send_message(&self.node, peer, message);
    }
}

/// Queues `message`, and gives its size. A link that cannot take it ends, which both state machines allow for.
pub fn send_message(node: &Node, peer: PeerId, message: &Message) -> u64 {
    let (lane, bytes) = (if message.is_bulk() { Lane::Bulk } else { Lane::Control }, message.encode());
    let len_bytes = bytes.len() as u64;
    if let Err(reason) = node.send(peer, lane, bytes) {
        node.disconnect(peer, Farewell { reason, is_final: false });
    }
    len_bytes
}

pub fn link_kind(route: Route) -> LinkKind {
    match route {
        Route::Direct => LinkKind::Direct,
        Route::Relay => LinkKind::Relay,
    }
}
