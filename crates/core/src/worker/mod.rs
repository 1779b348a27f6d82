//! The state machine of a peer that lends its device. It believes nothing that the coordinator sends.

mod allowance;
mod cache;
mod interface;
mod keeping;
mod tasks;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tabswarm_protocol::{
    ArrayRef, ChunkRef, DeviceInfo, ErrorCode, Hash, JobNumber, LeaseId, Manner, Message, PeerId, PieceError,
    SwarmError,
    limits::MAX_NAME_BYTES,
    message::{MAX_ERROR_BYTES, MAX_LEASES, MAX_TASKS, SMALL_RESULT_BYTES, clip},
};

pub use self::interface::{
    Assignment, RunId, RunOutput, WorkerAction, WorkerEvent, WorkerOptions, WorkerStatus, WorkerView,
};
use self::{
    allowance::Allowance,
    cache::{Cache, total_bytes},
    tasks::Tasks,
};
use crate::peer::milliseconds;

#[derive(Debug)]
pub struct Worker {
    options: WorkerOptions,
    link: Link,
    device: Option<DeviceInfo>,
    /// How often a device has been opened.
    openings: u64,
    wants_pause: bool,
    /// As the coordinator has been told. A spent allowance pauses too.
    is_paused: bool,
    allowance: Option<Allowance>,
    tasks: Tasks,
    cache: Cache,
    /// The chunks of placed arrays, which stay pinned.
    kept: BTreeMap<u64, BTreeSet<ChunkRef>>,
    /// The workers that it was told to meet, and whether each link is open.
    neighbours: BTreeMap<PeerId, bool>,
    /// Chunks to send over links that are not open yet.
    early_forwards: Vec<(PeerId, Hash)>,
    /// Pieces that wait for their inputs or for the device, in the order that they came.
    waiting: Vec<Holding>,
    running: Vec<Holding>,
    /// Large results that wait to be pulled.
    results: BTreeMap<LeaseId, (JobNumber, ArrayRef)>,
    /// The sizes of those that were pulled. The link holds their bytes, for all it knows, until their leases end.
    leaving: BTreeMap<LeaseId, (JobNumber, u64)>,
    last_run: u64,
    view: WorkerView,
    has_view_changed: bool,
    actions: VecDeque<WorkerAction>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    None,
    Greeted,
    AwaitingApproval,
    Admitted,
    Rejected,
}

#[derive(Debug)]
struct Holding {
    /// `None` once nobody waits for the answer.
    lease: Option<LeaseId>,
    job: JobNumber,
    run: Assignment,
    inputs: BTreeSet<ChunkRef>,
    opening: u64,
}

impl Worker {
    pub fn new(mut options: WorkerOptions) -> Self {
        options.name = clip(options.name, MAX_NAME_BYTES);
        options.affinity = options.affinity.map(|affinity| clip(affinity, MAX_NAME_BYTES));
        (options.max_runs, options.max_results) = (options.max_runs.max(1), options.max_results.max(1));
        Self {
            options,
            link: Link::None,
            device: None,
            openings: 0,
            wants_pause: false,
            is_paused: false,
            allowance: None,
            tasks: Tasks::default(),
            cache: Cache::default(),
            kept: BTreeMap::new(),
            neighbours: BTreeMap::new(),
            early_forwards: Vec::new(),
            waiting: Vec::new(),
            running: Vec::new(),
            results: BTreeMap::new(),
            leaving: BTreeMap::new(),
            last_run: 0,
            view: WorkerView::default(),
            has_view_changed: false,
            actions: VecDeque::new(),
        }
    }

    pub fn handle_event(&mut self, event: WorkerEvent) {
        match event {
            WorkerEvent::Linked => {
                self.unlink();
                self.link = Link::Greeted;
                self.send(Message::Hello {
                    name: self.options.name.clone(),
                    device: self.device.clone(),
                    is_paused: self.is_paused,
                    memory_bytes: self.options.memory_bytes,
                    cached: self.cache.hashes(),
                    max_pieces: self.options.max_pieces,
                    affinity: self.options.affinity.clone(),
                    is_open_to_peers: self.options.is_open_to_peers,
                    is_metered: self.allowance.is_some(),
                });
                self.allowance.iter_mut().for_each(Allowance::start_link);
            }
            WorkerEvent::Unlinked => self.unlink(),
            WorkerEvent::Received(message) => self.on_message(message),
            WorkerEvent::ChunkStored(chunk) => self.on_chunk(chunk),
            WorkerEvent::PeerLinked(peer) => self.on_peer_link(peer, true),
            WorkerEvent::PeerUnlinked(peer) => self.on_peer_link(peer, false),
            WorkerEvent::DeviceOpened(device) => {
                let [adapter, vendor] = [device.adapter, device.vendor].map(|name| clip(name, MAX_NAME_BYTES));
                let gflops = if device.gflops.is_finite() { device.gflops.max(0.0) } else { 0.0 };
                self.device = Some(DeviceInfo { adapter, vendor, gflops, ..device });
                self.openings += 1;
                self.send(Message::Device(self.device.clone()));
            }
            WorkerEvent::DeviceLost => {
                self.device = None;
                self.send(Message::Device(None));
            }
            WorkerEvent::Paused => self.wants_pause = true,
            WorkerEvent::Resumed => self.wants_pause = false,
            WorkerEvent::DataLeft(Some(left)) => self.allowance.get_or_insert(Allowance::new(left)).set_left(left),
            WorkerEvent::DataLeft(None) => {
                if self.allowance.take().is_some() {
                    self.send(Message::Credit(None));
                }
            }
            WorkerEvent::RunFinished { run, outcome } => self.on_finished(run, outcome),
        }
        self.obey_limits();
        self.start_runs();
        self.refresh_view();
    }

    pub fn poll_action(&mut self) -> Option<WorkerAction> {
        let changed = || std::mem::take(&mut self.has_view_changed).then_some(WorkerAction::ViewChanged);
        self.actions.pop_front().or_else(changed)
    }

    pub fn view(&self) -> WorkerView {
        self.view.clone()
    }

    /// The inputs of the first piece that waits for chunks to cross a link.
    pub fn awaited_arrays(&self) -> impl Iterator<Item = &ArrayRef> {
        let is_short = |piece: &&Holding| !piece.inputs.iter().all(|chunk| self.cache.contains(chunk));
        let first = self.waiting.iter().filter(|_| !self.options.is_local).find(is_short);
        first.into_iter().flat_map(|piece| piece.run.task.arrays.iter().chain(&piece.run.parts))
    }

    fn obey_limits(&mut self) {
        if self.allowance.as_ref().is_some_and(Allowance::is_overdrawn) && self.link != Link::None {
            self.leave_over("sent more than the volunteer's data limit allows");
        }
        let is_paused = self.wants_pause || self.allowance.as_ref().is_some_and(Allowance::is_spent);
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            self.send(Message::Paused(is_paused));
            for lease in self.running.iter().filter_map(|piece| piece.lease.filter(|_| is_paused)).collect::<Vec<_>>() {
                self.cancel(|id, _| id == lease);
                self.decline(lease, PieceError::Cancelled);
            }
        }
        let (owed_bytes, is_working) = (self.result_bytes(), self.link == Link::Admitted && !is_paused);
        if let Some(bytes) = self.allowance.as_mut().filter(|_| is_working).and_then(|it| it.grant(owed_bytes)) {
            self.send(Message::Credit(Some(bytes)));
        }
    }

    fn result_bytes(&self) -> u64 {
        self.results.values().map(|(_, result)| result.len_bytes).sum()
    }

    fn on_message(&mut self, message: Message) {
        self.allowance.iter_mut().for_each(|allowance| allowance.note_received(message.weight()));
        match message {
            _ if self.link == Link::None => {}
            Message::Dismiss(error) => self.leave(error),
            Message::AwaitApproval if self.link == Link::Greeted => self.link = Link::AwaitingApproval,
            Message::Welcome { name } if self.link < Link::Admitted => {
                (self.link, self.view.coordinator_name) = (Link::Admitted, Some(name));
            }
            _ if self.link < Link::Admitted => self.leave_over("sent work before a welcome"),
            Message::Rejected => self.link = Link::Rejected,
            Message::Ping => self.send(Message::Pong),
            Message::Task { job, name, task } => {
                self.forget(job);
                if self.tasks.known.len() >= MAX_TASKS || !task.is_valid() {
                    return self.leave_over("sent an invalid task, or too many");
                }
                self.tasks.learn(job, name, task, &self.options);
            }
            Message::Assign { lease, job, units, parts, manner, is_private } => {
                self.on_assign(lease, job, units, parts, manner, is_private)
            }
            Message::Pull(lease) => {
                if let Some((job, result)) = self.results.remove(&lease) {
                    self.leaving.insert(lease, (job, result.len_bytes));
                    self.send_result(&result);
                }
            }
            Message::Cancel(lease) => self.cancel(|id, _| id == lease),
            Message::Forget(job) => {
                self.forget(job);
                // This device's chunks are views of whole inputs, and one that stayed would keep all of its input alive.
                if self.options.is_local {
                    self.evict(0);
                }
            }
            Message::Keep { id, chunks } => self.keep(id, chunks),
            Message::Release(id) => self.stop_keeping(id),
            Message::Meet(peer) => self.meet(peer),
            Message::Forward { to, hash } => self.forward(to, hash),
            _ => self.leave_over("sent a message out of turn"),
        }
    }

    fn on_assign(
        &mut self,
        lease: LeaseId,
        job: JobNumber,
        units: std::ops::Range<u64>,
        parts: Vec<ArrayRef>,
        manner: Manner,
        is_private: bool,
    ) {
        let held = || self.pieces().filter_map(|piece| piece.lease).chain(self.results.keys().copied());
        if held().count() >= MAX_LEASES || held().any(|other| other == lease) {
            return self.leave_over("assigned too many pieces, or one twice");
        }
        let Some(known) = self.tasks.known.get(&job).filter(|known| known.has_piece(&units, &parts)) else {
            return self.leave_over("assigned a piece that is not part of a task");
        };
        let is_sent = |array: &&ArrayRef| !self.options.is_local || array.name().is_none();
        let sent = known.task.arrays.iter().chain(&parts).filter(is_sent);
        let inputs: BTreeSet<_> = sent.flat_map(|array| &array.chunks).copied().collect();
        let (needed_bytes, limit_bytes) = (total_bytes(inputs.iter()), self.options.memory_bytes);
        self.last_run += 1;
        let run = Assignment { id: RunId(self.last_run), task: known.task.clone(), units, manner, is_private, parts };
        if self.cache.pin(&inputs, limit_bytes) {
            self.waiting.push(Holding { lease: Some(lease), job, run, inputs, opening: 0 });
        } else if needed_bytes <= limit_bytes && self.pieces().next().is_some() {
            self.decline(lease, PieceError::Cancelled);
        } else {
            let message = format!(
                "a piece needs {needed_bytes} bytes of inputs, and a volunteer offers {limit_bytes} for those and \
                 stored arrays; wrap large inputs in `split()`, or release some arrays"
            );
            self.decline(lease, PieceError::Refused(SwarmError::new(ErrorCode::NoCapablePeer, message)));
        }
    }

    fn on_chunk(&mut self, chunk: ChunkRef) {
        // A chunk may overtake the welcome and the assignment, which take the other lane.
        if self.link == Link::None || !self.cache.insert(chunk) {
            self.actions.push_back(WorkerAction::ReleaseChunk(chunk.hash));
        }
        self.allowance.iter_mut().for_each(|allowance| allowance.note_received(chunk.len_bytes.into()));
        self.send(Message::Stored(chunk.hash));
        self.evict(self.options.memory_bytes);
    }

    fn evict(&mut self, limit_bytes: u64) {
        let evicted = self.cache.evict(limit_bytes);
        if !evicted.is_empty() {
            self.actions.extend(evicted.iter().copied().map(WorkerAction::ReleaseChunk));
            self.send(Message::Evicted(evicted));
        }
    }

    /// Starts the waiting pieces that can start, and gives back those that never will.
    fn start_runs(&mut self) {
        let mut index = 0;
        while let Some(piece) = self.waiting.get(index) {
            let error = match &self.device {
                Some(device) if !self.is_paused => self.tasks.refusal(piece.job, device).map(PieceError::Refused),
                _ => Some(PieceError::Cancelled),
            };
            let are_all_tiny = self.running.iter().chain([piece]).all(|each| each.run.task.is_tiny());
            let coming = self.running.iter().map(|each| each.run.task.max_result_bytes(each.run.units.clone()));
            // A result that is leaving counts twice, since the next is likely to be as large.
            let coming = coming.chain(self.leaving.values().map(|&(_, len_bytes)| 2 * len_bytes));
            let has_room = (self.running.len() < self.options.max_runs || are_all_tiny)
                && self.results.len() < self.options.max_results
                && coming.fold(self.result_bytes(), u64::saturating_add) <= self.options.memory_bytes / 4;
            if let Some((error, lease)) = error.zip(piece.lease) {
                self.cancel(|id, _| id == lease);
                self.decline(lease, error);
            } else if has_room && piece.inputs.iter().all(|chunk| self.cache.contains(chunk)) {
                let piece = Holding { opening: self.openings, ..self.waiting.remove(index) };
                self.actions.push_back(WorkerAction::Run(piece.run.clone()));
                self.running.push(piece);
            } else {
                index += 1;
            }
        }
    }

    fn on_finished(&mut self, run: RunId, outcome: Result<RunOutput, PieceError>) {
        let piece = self.running.extract_if(.., |piece| piece.run.id == run).next();
        if let Some(Holding { run, inputs, opening, .. }) = &piece {
            self.cache.unpin(inputs);
            match &outcome {
                Ok(_) => self.tasks.note_success(),
                Err(error) => self.tasks.note_failure(run, error, *opening, self.options.is_local),
            }
        }
        let is_wanted = piece.as_ref().is_some_and(|piece| piece.lease.is_some());
        let owed_bytes =
            outcome.as_ref().ok().filter(|_| is_wanted).map(|it| it.result.len_bytes + self.result_bytes());
        let fits = self.allowance.as_mut().zip(owed_bytes).is_none_or(|(allowance, bytes)| allowance.admit(bytes));
        match (piece, outcome) {
            (Some(Holding { lease: Some(lease), .. }), Ok(output)) if !fits => {
                self.release(&output.result);
                self.obey_limits();
                self.decline(lease, PieceError::Cancelled);
            }
            (Some(Holding { lease: Some(lease), job, run, .. }), Ok(RunOutput { result, busy })) => {
                self.view.pieces += 1;
                self.view.items = self.view.items.saturating_add(run.task.items_in(run.units));
                self.view.busy_ms += milliseconds(busy);
                self.has_view_changed = true;
                self.send(Message::Done { lease, result: result.clone(), busy });
                if result.len_bytes <= SMALL_RESULT_BYTES {
                    self.send_result(&result);
                } else {
                    self.results.insert(lease, (job, result));
                }
            }
            (Some(Holding { lease: Some(lease), .. }), Err(error)) => self.decline(lease, error),
            (_, Ok(output)) => self.release(&output.result),
            (_, Err(_)) => {}
        }
    }

    /// Drops the leases that `is_meant` picks, at whatever stage they are.
    fn cancel(&mut self, is_meant: impl Fn(LeaseId, JobNumber) -> bool) {
        let has_lease = |piece: &Holding| piece.lease.is_some_and(|lease| is_meant(lease, piece.job));
        for piece in self.waiting.extract_if(.., |piece| has_lease(piece)) {
            self.cache.unpin(&piece.inputs);
        }
        for piece in self.running.iter_mut().filter(|piece| has_lease(piece)) {
            piece.lease = None;
            self.actions.push_back(WorkerAction::CancelRun(piece.run.id));
        }
        self.leaving.retain(|&lease, &mut (job, _)| !is_meant(lease, job));
        for (lease, (job, result)) in std::mem::take(&mut self.results) {
            if is_meant(lease, job) {
                self.release(&result);
            } else {
                self.results.insert(lease, (job, result));
            }
        }
    }

    fn forget(&mut self, job: JobNumber) {
        self.cancel(|_, owner| owner == job);
        self.tasks.known.remove(&job);
    }

    fn unlink(&mut self) {
        self.link = Link::None;
        std::mem::take(&mut self.kept).values().for_each(|chunks| self.cache.unpin(chunks));
        while let Some((&job, _)) = self.tasks.known.first_key_value() {
            self.forget(job);
        }
    }

    fn leave(&mut self, error: SwarmError) {
        self.unlink();
        self.actions.push_back(WorkerAction::Leave(error));
    }

    fn leave_over(&mut self, fault: &str) {
        let message = format!("the coordinator {fault}; check that it runs the same tabswarm");
        self.leave(SwarmError::new(ErrorCode::ProtocolViolation, message));
    }

    fn decline(&mut self, lease: LeaseId, error: PieceError) {
        let error = error.map(|error| SwarmError { message: clip(error.message, MAX_ERROR_BYTES), ..error });
        self.send(Message::Failed { lease, error });
    }

    fn send(&mut self, message: Message) {
        if self.link != Link::None {
            self.actions.push_back(WorkerAction::Send(message));
        }
    }

    fn send_result(&mut self, result: &ArrayRef) {
        self.allowance.iter_mut().for_each(|allowance| allowance.note_sent(result.len_bytes));
        self.actions.extend(result.chunks.iter().map(|chunk| WorkerAction::SendChunk(chunk.hash)));
        self.release(result);
    }

    fn release(&mut self, result: &ArrayRef) {
        self.actions.extend(result.chunks.iter().map(|chunk| WorkerAction::ReleaseChunk(chunk.hash)));
    }

    fn pieces(&self) -> impl Iterator<Item = &Holding> {
        self.running.iter().chain(&self.waiting)
    }

    fn refresh_view(&mut self) {
        let job = self.pieces().filter(|piece| piece.lease.is_some()).find_map(|p| self.tasks.known.get(&p.job));
        let status = match self.link {
            Link::Rejected => WorkerStatus::Rejected,
            _ if self.is_paused => WorkerStatus::Paused,
            Link::None | Link::Greeted => WorkerStatus::Connecting,
            Link::AwaitingApproval => WorkerStatus::AwaitingApproval,
            Link::Admitted if self.device.is_none() => WorkerStatus::NoDevice,
            Link::Admitted if job.is_some() => WorkerStatus::Working,
            Link::Admitted => WorkerStatus::Idle,
        };
        let is_over = self.allowance.as_ref().is_some_and(Allowance::is_spent);
        self.has_view_changed |= std::mem::replace(&mut self.view.is_over_data_limit, is_over) != is_over;
        let (view, job_name, cached_bytes) = (&self.view, job.map(|job| &job.name), self.cache.stored_bytes);
        if (view.status, view.job_name.as_ref(), view.cached_bytes) != (status, job_name, cached_bytes) {
            (self.view.status, self.view.job_name, self.view.cached_bytes) = (status, job_name.cloned(), cached_bytes);
            self.has_view_changed = true;
        }
    }
}
