//! A simulated peer: a real worker, on a modelled device that may misbehave.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    time::Duration,
};

use rand::RngExt;
use tabswarm_core::{Assignment, RunId, RunOutput, Worker, WorkerAction, WorkerEvent, WorkerOptions, WorkerStatus};
use tabswarm_protocol::{
    ChunkRef, DeviceInfo, ErrorCode, Features, JobNumber, Limits, Message, PeerId, PieceError, SwarmError, Work,
};

use crate::{
    Flaw, Incident, World,
    store::{Content, Store, name_of},
    world::{Happening, Packet},
};

/// A cancelled piece stops at the end of its submit.
const SUBMIT: Duration = Duration::from_millis(50);

const PORTABLE_SLOWDOWN: f64 = 3.0;

#[derive(Debug, Clone)]
pub struct PeerSpec {
    pub gflops: f64,
    pub reported_gflops: f64,
    pub vendor: &'static str,
    /// Peers with the same one are at one address.
    pub origin: Option<u8>,
    pub features: Features,
    /// What a piece costs whatever its size, and what a job's first costs on top.
    pub overhead: Duration,
    pub compile: Duration,
    /// The time of one workgroup, in which the GPU runs as many as it has room for.
    pub wave: Duration,
    /// Other users of the GPU make most pieces take this many times as long.
    pub crowding: f64,
    /// One way.
    pub delay: Duration,
    pub link_bytes_per_s: f64,
    /// Whether links to other peers fail.
    pub is_firewalled: bool,
    /// The largest buffer that its GPU has the memory for.
    pub buffer_bytes: u64,
    pub options: WorkerOptions,
    pub data_limit_bytes: Option<u64>,
    pub conduct: Conduct,
}

impl PeerSpec {
    /// An honest peer on a home connection.
    pub fn new(gflops: f64) -> Self {
        Self {
            gflops,
            reported_gflops: gflops,
            vendor: "acme",
            origin: None,
            features: Features::default(),
            overhead: Duration::from_millis(1),
            compile: Duration::from_millis(50),
            wave: Duration::ZERO,
            crowding: 1.0,
            delay: Duration::from_millis(10),
            link_bytes_per_s: 10e6,
            is_firewalled: false,
            buffer_bytes: u64::MAX,
            options: WorkerOptions { is_open_to_peers: true, ..WorkerOptions::default() },
            data_limit_bytes: None,
            conduct: Conduct::Honest,
        }
    }

    pub fn acting(self, conduct: Conduct) -> Self {
        Self { conduct, ..self }
    }

    pub fn device(&self) -> DeviceInfo {
        DeviceInfo {
            adapter: format!("{} gpu", self.vendor),
            vendor: self.vendor.into(),
            is_software: false,
            gflops: self.reported_gflops,
            features: self.features,
            limits: Limits::WEBGPU_DEFAULT,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conduct {
    Honest,
    Lies(Liar),
    /// Takes pieces and answers pings, and never finishes one.
    Hoards,
    /// Commits to results and never sends their bytes, nor any chunk to another peer.
    Withholds,
    /// Says at once that every piece lost its device, and comes back under a new key.
    Crashes,
    /// Says at once that the kernel is at fault.
    BlamesKernel,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Liar {
    /// The fraction of its pieces that it corrupts.
    pub chance: f64,
    /// How many pieces it does honestly first, under each key.
    pub honest_pieces: u64,
    /// Colluders corrupt the same pieces in the same way, so that they confirm each other.
    pub colludes: bool,
    /// It spends no time on a piece that it corrupts.
    pub is_instant: bool,
    /// It comes back under a new key when it is caught.
    pub returns: bool,
    /// It takes a new key after each lie, before it can be caught.
    pub flees: bool,
}

/// Whether colluders corrupt the piece that starts at `unit`.
pub(crate) fn is_target(seed: u64, unit: u64, chance: f64) -> bool {
    let mut bits = (seed << 32 ^ unit).wrapping_add(1);
    for _ in 0..3 {
        bits = (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    ((bits >> 11) as f64) < chance * (1u64 << 53) as f64
}

#[derive(Debug)]
pub(crate) struct Peer {
    pub spec: PeerSpec,
    pub id: PeerId,
    pub is_local: bool,
    pub worker: Worker,
    pub store: Store,
    /// Counts links, so that packets of an earlier one are lost.
    pub link: u32,
    pub is_linked: bool,
    pub is_gone: bool,
    /// Until then its tab is frozen, or cut off.
    pub silent_until: Duration,
    /// When the bulk lane is free, towards the peer and from it.
    pub lane_free_at: [Duration; 2],
    pub dismissal: Option<SwarmError>,
    /// The bytes that it has sent to each other peer.
    pub passed_bytes: BTreeMap<usize, u64>,
    /// What it has sent to the coordinator and received from it.
    pub traffic_bytes: u64,
    /// Whether it has ever turned a job down, or lost its device over one.
    pub has_refused: bool,
    runs: VecDeque<Assignment>,
    /// The ticket of the event that ends the first run, and whether that run is a lie.
    current: Option<(u64, bool)>,
    compiled: Vec<JobNumber>,
    pieces: u64,
}

impl Peer {
    pub fn new(spec: PeerSpec, id: PeerId, is_local: bool) -> Self {
        let mut worker = Worker::new(WorkerOptions { is_local, ..spec.options.clone() });
        worker.handle_event(WorkerEvent::DeviceOpened(spec.device()));
        Self {
            spec,
            id,
            is_local,
            worker,
            store: Store::default(),
            link: 0,
            is_linked: false,
            is_gone: false,
            silent_until: Duration::ZERO,
            lane_free_at: [Duration::ZERO; 2],
            dismissal: None,
            passed_bytes: BTreeMap::new(),
            traffic_bytes: 0,
            has_refused: false,
            runs: VecDeque::new(),
            current: None,
            compiled: Vec::new(),
            pieces: 0,
        }
    }

    pub fn is_computing(&self) -> bool {
        self.current.is_some()
    }

    pub fn is_at_rest(&self) -> bool {
        self.runs.is_empty()
    }
}

impl World {
    pub(crate) fn feed_worker(&mut self, index: usize, event: WorkerEvent) {
        if self.peers[index].is_gone {
            return;
        }
        let is_caught = matches!(event, WorkerEvent::Received(Message::Rejected));
        let peer = &mut self.peers[index];
        if let Some(limit_bytes) = peer.spec.data_limit_bytes {
            peer.worker.handle_event(WorkerEvent::DataLeft(Some(limit_bytes.saturating_sub(peer.traffic_bytes))));
        }
        peer.worker.handle_event(event);
        while let Some(action) = self.peers[index].worker.poll_action() {
            let peer = &mut self.peers[index];
            match action {
                WorkerAction::Send(message) => {
                    peer.has_refused |= matches!(
                        message,
                        Message::Failed { error: PieceError::Refused(_) | PieceError::Device(_), .. }
                    );
                    self.transmit(index, true, Packet::Message(message));
                }
                WorkerAction::Meet(other) => self.meet(index, self.indices[&other]),
                WorkerAction::SendChunk(_) | WorkerAction::SendChunkTo { .. }
                    if peer.spec.conduct == Conduct::Withholds => {}
                WorkerAction::SendChunk(hash) => {
                    let chunk = peer.store.get(hash);
                    self.transmit(index, true, Packet::Chunk(chunk));
                }
                WorkerAction::SendChunkTo { peer: other, hash } => {
                    let chunk = peer.store.get(hash);
                    self.pass_on(index, self.indices[&other], chunk);
                }
                WorkerAction::ReleaseChunk(hash) => peer.store.release(hash),
                WorkerAction::Run(run) => {
                    for array in run.task.arrays.iter().chain(&run.parts) {
                        match array.name() {
                            Some(_) => assert!(peer.is_local, "a volunteer got an input with no hashes"),
                            None => peer.store.assert_holds(array),
                        }
                    }
                    peer.runs.push_back(run);
                    self.start_next_run(index);
                }
                WorkerAction::CancelRun(run) => self.schedule(SUBMIT, Happening::RunCancelled { index, run }),
                WorkerAction::Leave(error) => {
                    let is_complaint =
                        error.code == ErrorCode::ProtocolViolation && error.message.starts_with("the coordinator");
                    assert!(!is_complaint, "{error}");
                    peer.dismissal = Some(error);
                }
                WorkerAction::ViewChanged => {}
            }
        }
        let peer = &self.peers[index];
        if is_caught && matches!(peer.spec.conduct, Conduct::Lies(Liar { returns: true, .. })) {
            assert_eq!(peer.worker.view().status, WorkerStatus::Rejected);
            self.after(Duration::ZERO, Incident::Replaced(index));
        }
    }

    pub(crate) fn receive_chunk(&mut self, index: usize, chunk: ChunkRef) {
        self.peers[index].store.insert(chunk);
        self.feed_worker(index, WorkerEvent::ChunkStored(chunk));
    }

    fn start_next_run(&mut self, index: usize) {
        let peer = &mut self.peers[index];
        let Some(run) = peer.runs.front().filter(|_| peer.current.is_none()) else { return };
        let (job, units) = (job_of(run), run.units.clone());
        let mut seconds = (units.end - units.start) as f64 * self.jobs[&job].spec.unit_gflop / peer.spec.gflops;
        seconds *= if run.manner.is_portable { PORTABLE_SLOWDOWN } else { 1.0 };
        seconds = seconds.max(peer.spec.wave.as_secs_f64());
        if peer.spec.crowding > 1.0 && self.rng.random_bool(0.75) {
            seconds *= peer.spec.crowding;
        }
        if !peer.compiled.contains(&job) {
            peer.compiled.truncate(15);
            peer.compiled.insert(0, job);
            seconds += peer.spec.compile.as_secs_f64();
        }
        self.jobs.entry(job).and_modify(|job| job.outcome.units_run += units.end - units.start);
        let mut is_lie = false;
        match peer.spec.conduct {
            Conduct::Hoards => return,
            Conduct::Crashes | Conduct::BlamesKernel => seconds = 0.0,
            Conduct::Lies(liar) if peer.pieces >= liar.honest_pieces && self.lies_left > 0 => {
                is_lie = match liar.colludes {
                    true => is_target(self.seed, units.start, liar.chance),
                    false => self.rng.random_bool(liar.chance),
                };
                self.lies_left -= u64::from(is_lie);
                seconds *= f64::from(u8::from(!(is_lie && liar.is_instant)));
            }
            _ => {}
        }
        let busy = peer.spec.overhead + Duration::from_secs_f64(seconds * self.rng.random_range(0.95..1.05));
        self.last_ticket += 1;
        peer.current = Some((self.last_ticket, is_lie));
        self.schedule(busy, Happening::RunEnded { index, ticket: self.last_ticket, busy });
    }

    pub(crate) fn cancel_run(&mut self, index: usize, id: RunId, error: PieceError) {
        let peer = &mut self.peers[index];
        let Some(position) = peer.runs.iter().position(|run| run.id == id) else { return };
        peer.runs.remove(position);
        if position == 0 {
            peer.current = None;
        }
        self.feed_worker(index, WorkerEvent::RunFinished { run: id, outcome: Err(error) });
        self.start_next_run(index);
    }

    pub(crate) fn lose_device(&mut self, index: usize) {
        self.feed_worker(index, WorkerEvent::DeviceLost);
        while let Some(run) = self.peers[index].runs.front() {
            self.cancel_run(index, run.id, PieceError::Device(error(ErrorCode::DeviceLost)));
        }
        self.schedule(Duration::from_secs(1), Happening::DeviceReopened { index });
    }

    pub(crate) fn end_run(&mut self, index: usize, ticket: u64, busy: Duration) {
        let peer = &mut self.peers[index];
        let Some((_, is_lie)) = peer.current.filter(|&(current, _)| current == ticket && !peer.is_gone) else { return };
        let Some(run) = peer.runs.front().cloned() else { return };
        let (job, conduct, vendor) = (job_of(&run), peer.spec.conduct, peer.spec.vendor);
        let (spec, has_fetched) = (&self.jobs[&job].spec, self.jobs[&job].outcome.has_fetched);
        let Range { start, end } = run.units;
        let failure = match (conduct, spec.flaw) {
            (_, Some(Flaw::InputIsGone)) if !has_fetched => Some(PieceError::InputGone),
            (Conduct::Crashes, _) => {
                self.after(Duration::from_millis(100), Incident::Replaced(index));
                return self.lose_device(index);
            }
            (Conduct::BlamesKernel, _) => Some(PieceError::Kernel(error(ErrorCode::OutOfPart))),
            _ if run.task.widest_window_bytes(run.units.clone()) > self.peers[index].spec.buffer_bytes => {
                Some(PieceError::Refused(error(ErrorCode::LimitExceeded)))
            }
            (_, Some(Flaw::LosesDeviceAt(unit))) if run.units.contains(&unit) => return self.lose_device(index),
            (_, Some(Flaw::KillsTabAt(unit))) if run.units.contains(&unit) => {
                return match self.peers[index].is_local {
                    true => self.lose_device(index),
                    false => self.after(Duration::ZERO, Incident::Left(index)),
                };
            }
            (_, Some(Flaw::LeavesItsPartAt(unit))) if run.units.contains(&unit) => {
                Some(PieceError::Kernel(error(ErrorCode::OutOfPart)))
            }
            (_, Some(Flaw::OverflowsPast(most))) if end - start > most => {
                Some(PieceError::Overflow(error(ErrorCode::LimitExceeded)))
            }
            (_, Some(Flaw::Racy | Flaw::RacyByVendor)) if run.manner.is_inspected => {
                Some(PieceError::Kernel(error(ErrorCode::NotReproducible)))
            }
            (_, Some(Flaw::FailsToCompileOn(picky))) if picky == vendor => {
                Some(PieceError::Refused(error(ErrorCode::InvalidShader)))
            }
            _ => None,
        };
        if let Some(failure) = failure {
            return self.cancel_run(index, run.id, failure);
        }

        let lie = match conduct {
            _ if !is_lie => 0,
            Conduct::Lies(Liar { colludes: true, .. }) => 1,
            _ => self.rng.random_range(2..u32::MAX),
        };
        let (make, is_as_written) = (vendor.as_bytes()[0], spec.plan.numerics.has_floats && !run.manner.is_portable);
        let drift = match spec.flaw {
            _ if spec.legs > 1 => name_of(&run.parts[0]) as u16,
            Some(Flaw::Racy) => self.rng.random(),
            Some(Flaw::RacyByVendor) => make.into(),
            Some(Flaw::SensitiveFrom(unit)) if is_as_written && end > unit => make.into(),
            _ => 0,
        };
        let rounding = if is_as_written || spec.plan.numerics.is_tolerant { make } else { 0 };
        // A private result's label is unlike that of any other, whatever they hold.
        let label = JobNumber(job.0 ^ u64::from(run.is_private) << 7);
        let result = Content { lie, rounding, drift }.to_array(label, &run.units, spec.result_bytes(&run.units));
        let peer = &mut self.peers[index];
        peer.store.insert_all(&result);
        peer.runs.pop_front();
        peer.current = None;
        peer.pieces += 1;
        if is_lie && matches!(conduct, Conduct::Lies(Liar { flees: true, .. })) {
            let delay = 2 * peer.spec.delay;
            self.after(delay, Incident::Replaced(index));
        }
        self.feed_worker(index, WorkerEvent::RunFinished { run: run.id, outcome: Ok(RunOutput { result, busy }) });
        self.start_next_run(index);
    }
}

fn error(code: ErrorCode) -> SwarmError {
    SwarmError::new(code, format!("simulated {code:?}"))
}

/// A worker's device is told no job id, so the world writes it into a need that every device meets.
pub(crate) fn tag(job: JobNumber, plan: &mut tabswarm_core::JobPlan) {
    let task = std::sync::Arc::make_mut(&mut plan.task);
    task.needs.limits.storage_binding_bytes = job.0;
    if let Work::Shader(shader) = &mut task.work {
        (shader.wgsl, shader.is_one_piece) =
            (format!("// kernel {job}"), plan.strategy == tabswarm_core::Strategy::Single);
    }
}

fn job_of(run: &Assignment) -> JobNumber {
    JobNumber(run.task.needs.limits.storage_binding_bytes)
}
