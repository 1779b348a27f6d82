//! A swarm, from its coordinator's side.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use futures::{
    FutureExt, TryFutureExt,
    channel::{mpsc, oneshot},
};
use tabswarm_core::{Admit, Coordinator, LinkKind, PeerStatus, PeerView, Route};
use tabswarm_gpu::DeviceOptions;
use tabswarm_kernel::{Shader, reflect};
use tabswarm_net::Fingerprint;
use tabswarm_protocol::{ErrorCode, JobId, PeerId, SwarmError};

use crate::{
    Job, JobOptions, Kernel, LateBytes, Listener, Matrix, Operand, Run, StoredArray, SwarmStats,
    host::{self, Arrival, Command, Request, Submission},
    launch::launch,
    lock,
    store::Store,
};

/// Start from [`SwarmOptions::new`].
#[derive(Clone)]
#[non_exhaustive]
pub struct SwarmOptions {
    /// The address of a `tabswarm-server`.
    pub server: String,
    /// Whether this machine's GPU takes a share of the work. It audits either way.
    pub is_local_working: bool,
    /// The GPU to use here, if there is one. With `None`, volunteers recheck each other.
    pub device: Option<DeviceOptions>,
    /// A secret. The same key gives the same join link, and volunteers wait for its coordinator to come back.
    pub key: Option<String>,
    /// Whether volunteers pass large inputs on to each other, which shows them each other's addresses.
    pub is_peer_transfer_on: bool,
    pub admit: Admit,
    /// Peers whose devices may audit and settle disputes.
    pub trusted: Vec<PeerId>,
    pub max_peers: Option<usize>,
    /// Shown to volunteers.
    pub name: String,
    /// The server's token for creating swarms.
    pub token: Option<String>,
    /// Trusts the server's certificate if it has this hash.
    pub fingerprint: Option<Fingerprint>,
    /// Holds checkpoints and, under a key, removed peers and revoked links.
    pub store: Option<Arc<dyn Store>>,
    /// Told when a peer comes, goes or changes its standing, and when the server is lost or found.
    pub on_change: Option<Listener>,
}

impl SwarmOptions {
    pub fn new(server: impl Into<String>) -> Self {
        Self {
            server: server.into(),
            is_local_working: true,
            device: Some(DeviceOptions::default()),
            key: None,
            is_peer_transfer_on: true,
            admit: Admit::Link,
            trusted: Vec::new(),
            max_peers: None,
            name: String::new(),
            token: None,
            fingerprint: None,
            store: None,
            on_change: None,
        }
    }
}

/// What the driver keeps up to date, and handles read.
pub(crate) struct State {
    pub coordinator: Coordinator,
    pub join_url: String,
    pub is_online: bool,
    pub is_closed: bool,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub last_job: u64,
    pub last_array: u64,
    /// Whatever was derived from their work is void.
    pub convicted: BTreeSet<PeerId>,
    /// Woken at the next change of peers, or end of a job.
    pub watchers: Vec<oneshot::Sender<()>>,
    pub unfinished_jobs: usize,
}

/// A coordinator. Clones share it, and it closes with the last of them and of its jobs.
#[derive(Clone)]
pub struct Swarm {
    pub(crate) id: PeerId,
    pub(crate) state: Arc<Mutex<State>>,
    pub(crate) commands: mpsc::UnboundedSender<Command>,
    pub(crate) device_error: Option<SwarmError>,
}

impl Swarm {
    /// Times this machine's GPU and claims a swarm on the server. A machine without a GPU can coordinate too.
    ///
    /// # Errors
    /// `ServerUnreachable`, `ServerRefused`, or `SwarmTaken` where the key is in use.
    pub async fn create(options: SwarmOptions) -> Result<Self, SwarmError> {
        launch(|ready| host::run(options, ready)).await
    }

    /// The coordinator's public key.
    pub fn id(&self) -> PeerId {
        self.id
    }

    pub fn join_url(&self) -> String {
        lock(&self.state).join_url.clone()
    }

    /// The linked volunteers, those that wait for approval included.
    pub fn peers(&self) -> Vec<PeerView> {
        lock(&self.state).volunteers()
    }

    /// This machine's own GPU.
    pub fn device(&self) -> Option<PeerView> {
        lock(&self.state).coordinator.peers().into_iter().find(|peer| peer.link == LinkKind::Local)
    }

    /// Why no GPU could be opened here.
    pub fn device_error(&self) -> Option<&SwarmError> {
        self.device_error.as_ref()
    }

    pub fn stats(&self) -> SwarmStats {
        SwarmStats::new(&lock(&self.state))
    }

    /// How large arrays travel between two volunteers.
    pub fn route(&self, a: PeerId, b: PeerId) -> Route {
        lock(&self.state).coordinator.route(a, b)
    }

    /// Waits until `count` admitted volunteers have a device.
    pub async fn wait_for_peers(&self, count: usize) -> Result<(), SwarmError> {
        self.until(|state| state.ready_volunteers().len() >= count).await
    }

    /// Waits until no job is left to run.
    pub async fn synchronize(&self) {
        // Closing ends every job, which is all that is waited for.
        self.until(|state| state.unfinished_jobs == 0).await.ok();
    }

    /// Lets in a peer that waits under [`Admit::Approve`].
    pub fn approve(&self, peer: PeerId) {
        self.send(Command::Approve(peer));
    }

    /// Dismisses a peer, now and whenever it comes back. The future tells whether that could be stored.
    pub fn remove(&self, peer: PeerId) -> impl Future<Output = Result<(), SwarmError>> + use<> {
        self.ask(move |reply| Command::Remove { peer, reply })
    }

    /// Makes a fresh join link. The old one lets nobody in any more; linked peers stay.
    pub async fn renew_link(&self) -> Result<String, SwarmError> {
        self.ask(|reply| Command::RenewLink { reply }).await?;
        Ok(self.join_url())
    }

    /// Parses and checks a shader once. Peers keep the pipelines of kernels that they have run.
    pub fn compile(&self, shader: Shader) -> Result<Kernel, SwarmError> {
        Ok(Kernel { reflection: reflect(&shader)?, shader })
    }

    pub fn run(&self, mut run: Run) -> Job {
        let (stored, late, kept) = (std::mem::take(&mut run.stored), std::mem::take(&mut run.late), run.kept.clone());
        self.submit(run.options.clone(), Ok(Request::Shader(Box::new(run))), stored, late, kept)
    }

    /// Multiplies `a` by `b`. Every tile from a volunteer is checked by Freivalds' test. Without a GPU here, the CPU
    /// takes this machine's share.
    pub fn matmul(&self, a: impl Into<Operand>, b: impl Into<Operand>, options: JobOptions) -> Job {
        let (mut stored, mut late) = (Vec::new(), Vec::new());
        let [a, b] = [("A", a.into()), ("B", b.into())].map(|(name, operand)| match operand {
            Operand::Given(matrix) => matrix,
            Operand::Stored(array, shape) => {
                stored.push((name.to_owned(), array));
                Matrix::new(&[], shape)
            }
            Operand::Late { bytes, shape, is_f16 } => {
                late.push((name.to_owned(), bytes));
                Matrix { is_f16, ..Matrix::new(&[], shape) }
            }
        });
        self.submit(options, Ok(Request::Matmul(a, b)), stored, late, BTreeSet::new())
    }

    /// A job that has failed with `error`, for a front end that found fault with its arguments. Others can come after
    /// it, or bind what it would have `kept`.
    pub fn failed_job(&self, error: SwarmError, kept: BTreeSet<String>) -> Job {
        self.submit(JobOptions::default(), Err(error), [], [], kept)
    }

    /// Saves the checkpoints, fails the unfinished jobs with `Closed` and ends the links.
    ///
    /// Volunteers of a swarm with a key wait for its next coordinator. Others leave.
    pub async fn close(&self) {
        self.ask(|reply| Command::Close { reply }).await.ok();
    }

    pub(crate) fn send(&self, command: Command) {
        // Once the driver has gone, dropping the command tells whoever waits for its reply.
        self.commands.unbounded_send(command).ok();
    }

    fn submit(
        &self,
        options: JobOptions,
        request: Result<Request, SwarmError>,
        stored: impl IntoIterator<Item = (String, StoredArray)>,
        late: impl IntoIterator<Item = (String, LateBytes)>,
        kept: BTreeSet<String>,
    ) -> Job {
        let take = |(name, array): (String, StoredArray)| {
            array.take_for(self).map_ok(|contents| (name, Arrival::Stored(contents))).boxed()
        };
        let expect = |(name, bytes): (String, LateBytes)| bytes.map_ok(|bytes| (name, Arrival::Late(bytes))).boxed();
        let arrays = stored.into_iter().map(take).chain(late.into_iter().map(expect)).collect();
        let kept = kept.into_iter().map(|name| (name, StoredArray::pending(self))).collect();
        // The lock is held over the send, so that ids reach the driver in order from any thread.
        let mut state = lock(&self.state);
        state.last_job += 1;
        state.unfinished_jobs += 1;
        let (job, ending) = Job::new(JobId(state.last_job), self.clone(), kept);
        self.send(Command::Submit(job.id(), Box::new(Submission { options, request, arrays, ending })));
        job
    }

    pub(crate) fn ask<C: FnOnce(host::Reply) -> Command>(
        &self,
        command: C,
    ) -> impl Future<Output = Result<(), SwarmError>> + use<C> {
        let (reply, answer) = oneshot::channel();
        self.send(command(reply));
        async { answer.await.map_err(|_| closed())? }
    }

    async fn until(&self, is_so: impl Fn(&State) -> bool) -> Result<(), SwarmError> {
        loop {
            let (watcher, change) = oneshot::channel();
            {
                let mut state = lock(&self.state);
                if state.is_closed {
                    return Err(closed());
                }
                if is_so(&state) {
                    return Ok(());
                }
                state.watchers.push(watcher);
            }
            change.await.ok();
        }
    }
}

impl State {
    /// Those that are admitted and have a device.
    pub fn ready_volunteers(&self) -> Vec<PeerId> {
        let is_ready =
            |peer: &PeerView| !matches!(peer.status, PeerStatus::Pending | PeerStatus::NoDevice | PeerStatus::Rejected);
        self.volunteers().into_iter().filter(is_ready).map(|peer| peer.id).collect()
    }

    pub fn volunteers(&self) -> Vec<PeerView> {
        let is_listed = |peer: &PeerView| !self.is_closed && peer.link != LinkKind::Local;
        self.coordinator.peers().into_iter().filter(is_listed).collect()
    }
}

pub(crate) fn closed() -> SwarmError {
    SwarmError::new(ErrorCode::Closed, "the swarm is closed; create a new one")
}
