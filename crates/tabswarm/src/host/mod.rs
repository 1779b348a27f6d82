//! The coordinator's driver: it feeds the core with what happens, and carries out its actions.

mod draft;
mod gate;
mod intake;
mod jobs;
mod local;
mod placing;
mod results;
mod saver;
mod start;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    channel::{mpsc, oneshot},
    future::{Fuse, FusedFuture},
    select,
};
use tabswarm_core::{Action, Event, LinkKind, Ticket, WorkerEvent};
use tabswarm_data::ChunkStore;
use tabswarm_net::{Event as LinkEvent, Events, Farewell, Lane, Node, Route};
use tabswarm_platform::{breathe, now, sleep};
use tabswarm_protocol::{ChunkRef, ErrorCode, JobId, Message, PeerId, SwarmError};

pub use self::gate::{Arrival, Submission};
use self::{
    gate::{Arrays, GatedJob},
    intake::{Admitted, Intake},
    jobs::ActiveJob,
    placing::Placement,
    start::Keys,
};
use crate::{
    Listener, Matrix, Output, Run, SwarmOptions,
    engine::{Engine, News},
    hashing::Hashed,
    launch::{LastWord, Ready},
    lock,
    store::Store,
    swarm::{State, Swarm, closed},
};

pub type Reply<T = ()> = oneshot::Sender<Result<T, SwarmError>>;

/// From a handle.
pub enum Command {
    Submit(JobId, Box<Submission>),
    Place {
        id: u64,
        hashed: Hashed,
        peers: Vec<PeerId>,
        reply: Reply,
    },
    Release(u64),
    Abort {
        job: JobId,
        error: SwarmError,
    },
    /// Goes unanswered if the job has ended.
    Read {
        job: JobId,
        name: String,
        reply: Reply<Output>,
    },
    Approve(PeerId),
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

pub enum Request {
    Shader(Box<Run>),
    Matmul(Matrix, Matrix),
}

/// From the driver's own tasks.
enum Input {
    /// With the number of the engine that it is from.
    Engine(u64, News),
    ArraysMade {
        job: JobId,
        arrays: Result<Arrays, SwarmError>,
        waited: Duration,
    },
    Core(Event),
    Admitted(JobId, Result<Box<Admitted>, SwarmError>),
    PartsMade(Ticket, Result<Vec<Hashed>, SwarmError>),
    SaveDue(JobId),
}

#[derive(Clone)]
struct Inbox(mpsc::UnboundedSender<Input>);

impl Inbox {
    fn post(&self, input: Input) {
        // A task may finish after the driver, and then nobody needs its answer.
        self.0.unbounded_send(input).ok();
    }
}

struct Host {
    state: Arc<Mutex<State>>,
    node: Node,
    keys: Keys,
    store: Option<Arc<dyn Store>>,
    chunks: ChunkStore,

    engine: Option<Engine>,
    /// How many engines there have been.
    engines: u64,
    is_local_working: bool,
    /// How many of `jobs` are matrix products.
    products: usize,
    gated: BTreeMap<JobId, GatedJob>,
    /// By the id of their stored array.
    placements: BTreeMap<u64, Placement>,
    jobs: BTreeMap<JobId, ActiveJob>,
    intake: Intake,
    inbox: Inbox,
    on_change: Option<Listener>,
}

struct Sources {
    commands: mpsc::UnboundedReceiver<Command>,
    inputs: mpsc::UnboundedReceiver<Input>,
    links: Events,
}

pub async fn run(options: SwarmOptions, ready: Ready<Swarm>) -> LastWord {
    let (mut host, mut sources, swarm) = match start::start(options).await {
        Ok(started) => started,
        Err(error) => return Box::new(|| drop(ready.send(Err(error)))),
    };
    host.drain().await;
    ready.send(Ok(swarm)).ok();
    let (reason, reply) = host.serve(&mut sources).await;
    sources.commands.close();
    host.close(reason).await;
    Box::new(|| drop(reply.map(|reply| reply.send(Ok(())))))
}

impl Host {
    /// Runs until the swarm must close, and gives the reason and whom to tell.
    async fn serve(&mut self, sources: &mut Sources) -> (SwarmError, Option<Reply>) {
        // Most events leave the deadline as it is, and a timer is costly to set in a tab.
        let (mut alarm, mut alarm_at) = (pin!(Fuse::terminated()), None);
        loop {
            let deadline = lock(&self.state).coordinator.poll_deadline();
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
                event = sources.links.next() => {
                    if let Err(reason) = self.handle_link(event.unwrap_or_else(|| LinkEvent::Ended(closed()))) {
                        return (reason, None);
                    }
                }
                () = alarm => self.feed(Event::DeadlinePassed),
            }
            self.drain().await;
            breathe().await;
        }
    }

    async fn close(mut self, reason: SwarmError) {
        let saving: Vec<_> = self.jobs.values().filter_map(ActiveJob::saver_ended).collect();
        // The newest go first, so that each ends for this reason and not because its parent did.
        for job in self.jobs.keys().rev().chain(self.gated.keys()).copied().collect::<Vec<_>>() {
            self.abort(job, reason.clone()).await;
        }
        futures::future::join_all(saving).await;
        self.engine = None;
        lock(&self.state).is_closed = true;
        self.announce_change();
        let reason = SwarmError::new(ErrorCode::Closed, "the coordinator closed the swarm; ask for a new link");
        self.node.close(Farewell { reason, is_final: !self.keys.is_lasting() }).await;
    }

    /// Gives whom to tell, if the command is to close.
    async fn handle_command(&mut self, command: Command) -> Option<Reply> {
        match command {
            Command::Submit(job, submission) => self.receive(job, *submission).await,
            Command::Place { id, hashed, peers, reply } => self.place(id, hashed, peers, reply),
            Command::Release(id) => self.feed(Event::Release { id }),
            Command::Abort { job, error } => self.abort(job, error).await,
            Command::Read { job, name, reply } => {
                if let Some(job) = self.jobs.get(&job) {
                    reply.send(job.results.read(&name).await).ok();
                }
            }
            Command::Approve(peer) => self.feed(Event::PeerApproved { peer }),
            Command::Remove { peer, reply } => {
                self.feed(Event::PeerRemoved { peer });
                self.keys.roster.removed.insert(peer);
                self.save_roster(reply).await;
            }
            Command::RenewLink { reply } => {
                self.keys.roster.revoked_links += 1;
                lock(&self.state).join_url = self.node.set_secret(self.keys.secret()).to_string();
                self.save_roster(reply).await;
            }
            Command::Close { reply } => return Some(reply),
        }
        None
    }

    async fn save_roster(&mut self, reply: Reply) {
        self.drain().await;
        let saved = match self.store.as_deref().filter(|_| self.keys.is_lasting()) {
            Some(store) => self.keys.roster.save(store).await,
            None => Ok(()),
        };
        reply.send(saved).ok();
    }

    async fn handle_input(&mut self, input: Input) {
        match input {
            Input::Core(event) => self.feed(event),
            Input::Engine(engine, news) => self.handle_news(engine, news),
            Input::ArraysMade { job, arrays, waited } => self.pass(job, arrays, waited).await,
            Input::Admitted(job, admitted) => self.submit(job, admitted).await,
            Input::PartsMade(ticket, parts) => {
                let parts = parts.map(|parts| parts.into_iter().map(|part| part.put_in(&mut self.chunks)).collect());
                self.feed(Event::PartsMade { ticket, parts });
            }
            Input::SaveDue(job) => self.ask_for_snapshot(job),
        }
    }

    fn handle_link(&mut self, event: LinkEvent) -> Result<(), SwarmError> {
        match event {
            LinkEvent::Linked { peer, route } => self.feed(Event::Linked { peer, link: link_kind(route) }),
            LinkEvent::Rerouted { peer, route } => self.feed(Event::Rerouted { peer, link: link_kind(route) }),
            LinkEvent::Unlinked { peer, .. } => self.feed(Event::Unlinked { peer }),
            LinkEvent::Message { peer, message, .. } => {
                lock(&self.state).bytes_received += message.len() as u64;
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
        if lock(&self.state).coordinator.wants_chunk(peer, &chunk) {
            self.chunks.insert(chunk.hash, bytes);
            self.feed(Event::ChunkStored { peer, chunk });
        }
    }

    fn feed(&self, event: Event) {
        lock(&self.state).coordinator.handle_event(now(), event);
    }

    /// Carries out actions until neither the coordinator nor its own worker has any.
    async fn drain(&mut self) {
        loop {
            let action = lock(&self.state).coordinator.poll_action();
            if let Some(action) = action {
                self.act(action).await;
                breathe().await;
                continue;
            }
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
            Action::Placed { id, result } => self.placed(id, result.map(drop)),
            Action::PeerConvicted { peer } => self.void_work_of(peer),
            Action::PeersChanged => self.announce_change(),
            Action::MakeParts { ticket, job, spans } => self.make_parts(ticket, job, spans),
            Action::Check { ticket, job, units, result } => self.check(ticket, job, units, &result).await,
            Action::Compare { ticket, job, units, reference, result } => {
                self.compare(ticket, job, units, [&reference, &result]).await
            }
            Action::Merge { ticket, job, lot, units, result } => self.merge(ticket, job, lot, units, &result).await,
            Action::DropLot { job, lot } => self.drop_lot(job, lot),
            Action::Snapshot { job, snapshot } => self.save(job, &snapshot).await,
            Action::Progress { job, progress } => self.tell(job, crate::JobEvent::Progress(progress)),
            Action::PieceEnded { job, record } => self.tell(job, crate::JobEvent::Piece(record)),
            Action::JobEnded { job, result } => self.end(job, result.map(|report| *report)),
        }
    }

    fn send(&self, peer: PeerId, message: &Message) {
        lock(&self.state).bytes_sent += send_message(&self.node, peer, message);
    }

    fn announce_change(&self) {
        lock(&self.state).watchers.clear();
        self.on_change.iter().for_each(|listener| listener(()));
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
