//! Lending a GPU to a swarm.

use std::{
    num::NonZeroU8,
    rc::Rc,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    channel::{mpsc, oneshot},
    future::{Shared, try_join},
    select,
};
use serde::{Deserialize, Serialize};
use tabswarm_core::{LinkKind, WorkerEvent, WorkerOptions, WorkerStatus, WorkerView};
use tabswarm_gpu::{Device, DeviceOptions, Meter, check_support};
use tabswarm_net::{Event, Events, Farewell, JoinLink, JoinOptions, Node};
use tabswarm_platform::{now, timeout, yield_if_due};
use tabswarm_protocol::{ChunkRef, DeviceInfo, ErrorCode, Hash, Message, PeerId, SwarmError};

use crate::{
    Listener,
    driver::{link_kind, send_message},
    engine::{Engine, News, Outgoing, Processor},
    invalid,
    launch::{AfterShutdown, Ready, launch},
    lock,
    sleep::Sleep,
    store::{Store, identity::claim_identity, tuning::keep_tuning},
};

/// How long joining waits for the coordinator's first answer. It covers the fall-back to the relay.
const FIRST_ANSWER_WAIT: Duration = Duration::from_secs(8);

/// The parts of the memory limit for inputs here, and for the GPU. The rest is for results and for bytes on their way.
const MEMORY_SHARES: (f64, f64) = (0.3, 0.4);

/// A limit that is lowered to less than this may already have been promised to the coordinator.
const PROMISED_BYTES: u64 = 32 << 20;

/// Start from [`VolunteerOptions::default`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct VolunteerOptions {
    /// Shown to the coordinator.
    pub name: String,
    /// The adapter, the share of its time, and the memory that the swarm's data may take, here and on the GPU together.
    pub device: DeviceOptions,
    /// Pauses before more than this has been sent and received.
    pub data_limit_bytes: Option<u64>,
    /// The only shaders that may run, by the hash of their text.
    pub kernels: Option<Vec<Hash>>,
    /// Volunteers that give the same one, such as the name of a host or a lab, get their data from each other first.
    pub affinity: Option<String>,
    /// Exchanges inputs with any volunteer that says so too, which then learns this machine's address.
    pub is_open_to_peers: bool,
    pub depths: Depths,
    /// Goes through the server and never uses WebRTC, so that no peer learns this machine's address.
    pub relay_only: bool,
    /// Keeps this volunteer's key, and its device's tuning. Each volunteer that runs at once from one store gets a key of its own.
    pub store: Option<Arc<dyn Store>>,
    /// Told when [`Volunteer::view`] has changed.
    pub on_change: Option<Listener>,
}

/// How many pieces are at each stage at once, so that transfers overlap computing. They are upper bounds.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Depths {
    /// Arriving, or waiting for the GPU.
    pub download: Option<u8>,
    /// With the GPU. Two by default, so that it works while one is read back.
    pub compute: Option<NonZeroU8>,
    /// Finished, with a large result that waits to be sent.
    pub upload: Option<NonZeroU8>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VolunteerView {
    pub work: WorkerView,
    pub link: Option<LinkKind>,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// Whether the data limit holds the work.
    pub is_over_data_limit: bool,
    /// Why it last lost the swarm, in words. It comes back by itself.
    pub interruption: Option<String>,
}

/// A member of a swarm. Clones share it, and it leaves with the last of them.
#[derive(Clone)]
pub struct Volunteer {
    id: PeerId,
    device: DeviceInfo,
    view: Arc<Mutex<VolunteerView>>,
    meter: Meter,
    commands: mpsc::UnboundedSender<Command>,
    ended: Shared<oneshot::Receiver<SwarmError>>,
}

enum Command {
    SetPaused(bool),
    SetShare(f64),
    SetDataLimit(Option<u64>),
    Leave,
}

impl Volunteer {
    /// Times the GPU and joins. If the coordinator is away this succeeds all the same, and the volunteer waits for it.
    /// From then on it reconnects by itself.
    ///
    /// # Errors
    /// `InvalidLink`, `NoWebgpu`, `ServerUnreachable`, `NotAdmitted` or `VersionMismatch`.
    pub async fn join(join_url: &str, options: VolunteerOptions) -> Result<Self, SwarmError> {
        let link: JoinLink = join_url.parse()?;
        check_share(options.device.share)?;
        launch(|ready| drive(link, options, ready)).await
    }

    /// Its public key, by which a coordinator admits or trusts it.
    pub fn id(&self) -> PeerId {
        self.id
    }

    pub fn device(&self) -> &DeviceInfo {
        &self.device
    }

    pub fn view(&self) -> VolunteerView {
        let mut view = lock(&self.view).clone();
        view.work.busy_ms = self.meter.busy().as_secs_f64() * 1e3;
        view
    }

    /// Gives back the pieces in hand, and takes no more until [`Volunteer::resume`].
    pub fn pause(&self) {
        self.send(Command::SetPaused(true));
    }

    pub fn resume(&self) {
        self.send(Command::SetPaused(false));
    }

    /// Sets the fraction of the GPU's time that is lent.
    pub fn set_share(&self, share: f64) -> Result<(), SwarmError> {
        check_share(share).map(|()| self.send(Command::SetShare(share)))
    }

    pub fn set_data_limit(&self, limit_bytes: Option<u64>) {
        self.send(Command::SetDataLimit(limit_bytes));
    }

    /// Stops the work at once, and waits until the coordinator has been told.
    pub async fn leave(&self) {
        self.send(Command::Leave);
        self.ended().await;
    }

    /// Waits until the volunteer is out of the swarm, and says why. `Closed` means that it left or the swarm ended.
    pub async fn ended(&self) -> SwarmError {
        self.ended.clone().await.unwrap_or_else(|_| left())
    }

    fn send(&self, command: Command) {
        self.commands.unbounded_send(command).ok();
    }
}

struct Driver {
    node: Node,
    coordinator: PeerId,
    engine: Engine,
    view: Arc<Mutex<VolunteerView>>,
    on_change: Option<Listener>,
    data_limit_bytes: Option<u64>,
    sleep: Rc<Sleep>,
    events: Events,
    news: mpsc::UnboundedReceiver<News>,
    commands: mpsc::UnboundedReceiver<Command>,
}

async fn drive(link: JoinLink, mut options: VolunteerOptions, mut ready: Ready<Volunteer>) -> AfterShutdown {
    let [input_bytes, gpu_bytes] =
        <[f64; 2]>::from(MEMORY_SHARES).map(|part| (part * options.device.memory_bytes as f64) as u64);
    (options.device.memory_bytes, options.device.meter) = (gpu_bytes, Meter::default());
    let (ending, ended) = oneshot::channel();
    let (identity, claim) = claim_identity(options.store.as_deref()).await;
    options.device.tuning = keep_tuning(options.store.clone()).await;
    let started = async {
        // A machine that cannot help contacts nobody.
        if options.device.adapter.is_none() {
            check_support().await?;
        }
        let joining = tabswarm_net::join(JoinOptions {
            relay_only: options.relay_only,
            ..JoinOptions::new(link.clone(), identity)
        });
        let (device, (node, events)) = try_join(Device::open(options.device.clone()), joining).await?;
        let ((commands, command_inbox), (tell, news)) = (mpsc::unbounded(), mpsc::unbounded());
        let volunteer = Volunteer {
            id: node.id(),
            device: device.info().clone(),
            view: Arc::default(),
            meter: options.device.meter.clone(),
            commands,
            ended: ended.shared(),
        };
        let (Depths { download, compute, upload }, usual) = (options.depths, WorkerOptions::default());
        let max_runs = compute.map_or(usual.max_runs, |compute| compute.get().into());
        let worker = WorkerOptions {
            max_runs,
            max_pieces: download.map_or(usual.max_pieces, |download| download.saturating_add(max_runs as u8)),
            max_results: upload.map_or(usual.max_results, |upload| upload.get().into()),
            affinity: options.affinity,
            name: options.name,
            is_open_to_peers: options.is_open_to_peers,
            memory_bytes: input_bytes,
            allowed_kernels: options.kernels,
            ..usual
        };
        let mut driver = Driver {
            node,
            coordinator: link.coordinator,
            engine: Engine::new(worker, Processor::Gpu(device, options.device), move |news| {
                drop(tell.unbounded_send(news))
            }),
            view: volunteer.view.clone(),
            on_change: options.on_change,
            data_limit_bytes: options.data_limit_bytes,
            sleep: Sleep::watch(),
            events,
            news,
            commands: command_inbox,
        };
        driver.tell_data_left();
        let deadline = now() + FIRST_ANSWER_WAIT;
        while driver.engine.view().status == WorkerStatus::Connecting {
            let Some(step) = timeout(deadline.saturating_sub(now()), driver.step()).await else { break };
            step?;
        }
        Ok((volunteer, driver))
    };
    // Whoever has given up may join again at once, and should get the same key.
    let started = select! { started = started.fuse() => started, () = ready.cancellation().fuse() => Err(left()) };
    let mut driver = match started {
        Ok((volunteer, driver)) => {
            ready.send(Ok(volunteer)).ok();
            driver
        }
        Err(error) => return Box::new(|| drop(ready.send(Err(error)))),
    };

    let reason = loop {
        match driver.step().await {
            Ok(()) => yield_if_due().await,
            Err(reason) => break reason,
        }
    };
    drop(driver.engine);
    lock(&driver.view).link = None;
    driver.node.close(Farewell { reason: reason.clone(), is_final: false }).await;
    drop(claim);
    Box::new(|| drop(ending.send(reason)))
}

impl Driver {
    /// Handles one thing that happens. An error is the reason for leaving.
    async fn step(&mut self) -> Result<(), SwarmError> {
        select! {
            command = self.commands.next() => match command.unwrap_or(Command::Leave) {
                Command::SetPaused(true) => self.engine.handle_event(WorkerEvent::Paused),
                Command::SetPaused(false) => self.engine.handle_event(WorkerEvent::Resumed),
                Command::SetShare(share) => self.engine.set_share(share),
                Command::SetDataLimit(limit_bytes) => self.set_data_limit(limit_bytes),
                Command::Leave => return Err(left()),
            },
            news = self.news.select_next_some() => self.engine.handle_news(news)?,
            event = self.events.next() => self.handle_link(event.ok_or_else(left)?)?,
        }
        self.drain().await?;
        if self.data_limit_bytes.is_some() {
            self.tell_data_left();
            self.drain().await?;
        }
        Ok(())
    }

    fn handle_link(&mut self, event: Event) -> Result<(), SwarmError> {
        match event {
            Event::Linked { peer, .. } if peer != self.coordinator => {
                self.engine.handle_event(WorkerEvent::PeerLinked(peer))
            }
            Event::Unlinked { peer, .. } if peer != self.coordinator => {
                self.engine.handle_event(WorkerEvent::PeerUnlinked(peer))
            }
            Event::Linked { route, .. } => {
                lock(&self.view).link = Some(link_kind(route));
                self.engine.handle_event(WorkerEvent::Linked);
            }
            Event::Rerouted { route, .. } => lock(&self.view).link = Some(link_kind(route)),
            Event::Unlinked { reason, .. } => {
                let mut view = lock(&self.view);
                view.link = None;
                view.interruption = match self.sleep.lately() {
                    Some(slept) => Some(format!("this device slept, or the tab was frozen, for {} s", slept.as_secs())),
                    None if reason.code == ErrorCode::LimitExceeded => view.interruption.take(),
                    None if reason.code == ErrorCode::Closed => Some(reason.message),
                    None => Some(format!("the network changed or failed ({reason})")),
                };
                drop(view);
                self.engine.handle_event(WorkerEvent::Unlinked);
            }
            Event::Message { peer, message, .. } => {
                lock(&self.view).bytes_received += message.len() as u64;
                let takes_from_peers =
                    || self.data_limit_bytes.is_none() && self.engine.view().status != WorkerStatus::Paused;
                match Message::decode(&message) {
                    Ok(Message::Chunk(bytes)) if peer == self.coordinator || takes_from_peers() => {
                        self.engine.handle_chunk(ChunkRef::of(&bytes), bytes);
                    }
                    message if peer == self.coordinator => self.engine.handle_event(WorkerEvent::Received(message?)),
                    _ => {
                        let reason = SwarmError::new(
                            ErrorCode::ProtocolViolation,
                            "this volunteer takes only chunks, and none while it is paused or has a data limit",
                        );
                        self.node.disconnect(peer, Farewell { reason, is_final: false });
                    }
                }
            }
            Event::SignalingDown(_) | Event::SignalingUp => {}
            Event::Ended(reason) => return Err(reason),
        }
        Ok(())
    }

    fn set_data_limit(&mut self, limit_bytes: Option<u64>) {
        let before = std::mem::replace(&mut self.data_limit_bytes, limit_bytes);
        let is_promised = |left_bytes| before.is_none() || (limit_bytes < before && left_bytes < PROMISED_BYTES);
        if self.data_left().is_some_and(is_promised) && lock(&self.view).link.is_some() {
            // Only ending the link stops inputs that are already on their way.
            let reason = SwarmError::new(ErrorCode::LimitExceeded, "the volunteer lowered its data limit");
            self.node.disconnect(self.coordinator, Farewell { reason, is_final: false });
        }
        self.tell_data_left();
    }

    fn data_left(&self) -> Option<u64> {
        let view = lock(&self.view);
        self.data_limit_bytes.map(|limit| limit.saturating_sub(view.bytes_sent + view.bytes_received))
    }

    fn tell_data_left(&mut self) {
        self.engine.handle_event(WorkerEvent::DataLeft(self.data_left()));
    }

    async fn drain(&mut self) -> Result<(), SwarmError> {
        let mut has_changed = false;
        while let Some(outgoing) = self.engine.poll_outgoing(None) {
            let (peer, message) = match outgoing {
                Outgoing::Message(message) => (self.coordinator, message),
                Outgoing::Chunk(_, bytes) => (self.coordinator, Message::Chunk(bytes)),
                Outgoing::Pass(peer, bytes) => (peer, Message::Chunk(bytes)),
                Outgoing::Meet(peer) => {
                    self.node.meet(peer);
                    continue;
                }
                Outgoing::Leave(reason) => return Err(reason),
                Outgoing::ViewChanged => {
                    has_changed = true;
                    continue;
                }
            };
            lock(&self.view).bytes_sent += send_message(&self.node, peer, &message);
            // Encoding copies a chunk, and a large result has dozens.
            if message.is_bulk() {
                yield_if_due().await;
            }
        }
        if has_changed {
            let (work, mut view) = (self.engine.view(), lock(&self.view));
            (view.is_over_data_limit, view.work) = (work.is_over_data_limit, work);
            drop(view);
            self.on_change.iter().for_each(|listener| listener(()));
        }
        Ok(())
    }
}

fn check_share(share: f64) -> Result<(), SwarmError> {
    let is_valid = share > 0.0 && share <= 1.0;
    is_valid.then_some(()).ok_or_else(|| invalid(format!("`share` is {share}; give a fraction above 0 and up to 1")))
}

fn left() -> SwarmError {
    SwarmError::new(ErrorCode::Closed, "the volunteer left the swarm")
}
