//! Each state machine against a counterpart that says anything at all.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use proptest::{prelude::*, sample::Index};
use tabswarm_core::*;
use tabswarm_protocol::*;

const PEERS: u8 = 3;

fn device() -> DeviceInfo {
    let (features, limits) = (Features::default(), Limits::WEBGPU_DEFAULT);
    DeviceInfo { adapter: "gpu".into(), vendor: "acme".into(), is_software: false, gflops: 100.0, features, limits }
}

fn chunk(name: u8) -> ChunkRef {
    ChunkRef { hash: Hash([name % 6; 32]), len_bytes: [8, 100_000][usize::from(name % 2)] }
}

fn task() -> Arc<Task> {
    let output =
        OutputSpec { len_bytes: 1 << 20, share: None, initial: None, kind: OutputKind::Plain { word_bytes: 4 } };
    let shader = ShaderTask {
        wgsl: String::new(),
        entry: "main".into(),
        constants: Vec::new(),
        grid: Grid { items: [40, 1, 1], workgroup_size: [1; 3] },
        bindings: vec![Binding { name: "out".into(), role: Role::Output(output) }],
        watched: Vec::new(),
        folded: Vec::new(),
        counts_items: true,
        is_one_piece: false,
        staying: Vec::new(),
    };
    Arc::new(Task {
        work: Work::Shader(shader),
        arrays: vec![ArrayRef::whole(vec![chunk(1)])],
        needs: Needs::default(),
    })
}

fn piece_error(kind: u8) -> PieceError {
    let kinds =
        [PieceError::Overflow, PieceError::Kernel, PieceError::Refused, PieceError::Device, |_| PieceError::Cancelled];
    kinds[usize::from(kind) % kinds.len()](SwarmError::new(ErrorCode::KernelOverrun, "no"))
}

/// Counts a driver's references to chunks.
#[derive(Default)]
struct Store(BTreeMap<Hash, u32>);

impl Store {
    fn insert(&mut self, hash: Hash) {
        *self.0.entry(hash).or_default() += 1;
    }

    fn release(&mut self, hash: Hash) {
        let holders = self.0.remove(&hash).expect("a chunk was released twice");
        self.0.extend((holders > 1).then_some((hash, holders - 1)));
    }
}

/// A coordinator with one job, and what its driver would keep.
struct Bench {
    coordinator: Coordinator,
    now: Duration,
    store: Store,
    leases: Vec<(PeerId, LeaseId)>,
    answers: Vec<Event>,
    merges: usize,
}

impl Bench {
    fn new(seed: u8, plan: JobPlan) -> Self {
        let trusted = (seed % 2 == 1).then_some(PeerId([0; 32])).into_iter().collect();
        let coordinator = Coordinator::new(CoordinatorOptions { trusted, ..CoordinatorOptions::new([seed; 32]) });
        let mut bench = Self {
            coordinator,
            now: Duration::ZERO,
            store: Store::default(),
            leases: vec![],
            answers: vec![],
            merges: 0,
        };
        (0..PEERS).for_each(|index| bench.link(PeerId([index; 32]), 100.0));
        bench.feed(Event::JobSubmitted { job: JobNumber(1), terms: Default::default() }, 0);
        bench.feed(Event::JobPrepared { job: JobNumber(1), plan: Box::new(plan) }, 0);
        bench
    }

    fn link(&mut self, peer: PeerId, gflops: f64) {
        self.feed(Event::Linked { peer, link: LinkKind::Direct, origin: None }, 0);
        let (name, device, cached) = (String::new(), Some(DeviceInfo { gflops, ..device() }), Vec::new());
        let hello = Message::Hello {
            is_open_to_peers: true,
            is_metered: false,
            name,
            device,
            is_paused: false,
            memory_bytes: u64::MAX,
            cached,
            max_pieces: 6,
            affinity: None,
        };
        self.feed(Event::Received { peer, message: hello }, 0);
    }

    fn done(&mut self, peer: PeerId, lease: LeaseId, name: u8) {
        let (result, busy) = (ArrayRef::whole(vec![chunk(name)]), Duration::MAX);
        self.feed(Event::Received { peer, message: Message::Done { lease, result, busy } }, name);
    }

    fn deliver(&mut self, peer: PeerId, name: u8) {
        if self.coordinator.wants_chunk(peer, &chunk(name)) {
            self.store.insert(chunk(name).hash);
            self.feed(Event::ChunkStored { peer, chunk: chunk(name) }, name);
        }
    }

    /// `whim` decides what the driver will answer.
    fn feed(&mut self, event: Event, whim: u8) {
        self.coordinator.handle_event(self.now, event);
        self.coordinator.validate().unwrap();
        while let Some(action) = self.coordinator.poll_action() {
            match action {
                Action::Send { peer, message: Message::Assign { lease, .. } } => self.leases.push((peer, lease)),
                Action::ReleaseChunk { hash } => self.store.release(hash),
                Action::Check { ticket, .. } | Action::Compare { ticket, .. } => {
                    let finding = Ok(if whim < 200 { Finding::Passed } else { Finding::Failed(None) });
                    self.answers.push(Event::Judged { ticket, finding });
                }
                Action::Merge { ticket, result, .. } => {
                    assert!(result.chunks.iter().all(|chunk| self.store.0.contains_key(&chunk.hash)));
                    let outcome = match whim {
                        240.. => MergeOutcome::Conflict {
                            accumulators: vec![1],
                            error: SwarmError::new(ErrorCode::NotSplittable, ""),
                        },
                        220.. => MergeOutcome::Malformed,
                        _ => MergeOutcome::Merged,
                    };
                    self.merges += 1;
                    self.answers.push(Event::Merged { ticket, outcome });
                }
                _ => {}
            }
        }
    }
}

fn unverified() -> JobPlan {
    JobPlan { verify: Verify { mode: VerifyMode::None, ..Verify::default() }, ..JobPlan::new(task()) }
}

#[test]
fn an_answer_counts_once_and_only_from_its_own_peer_and_epoch() {
    let mut bench = Bench::new(0, unverified());
    let ((peer, lease), (other, _)) = (bench.leases[0], bench.leases[1]);
    let stale = Bench::new(2, unverified()).leases[0].1;
    assert_eq!(stale.number, lease.number);
    for (peer, lease, merges) in [(other, lease, 0), (peer, stale, 0), (peer, lease, 1), (peer, lease, 1)] {
        bench.done(peer, lease, 0);
        bench.deliver(peer, 0);
        assert_eq!(bench.merges, merges);
    }
}

#[test]
fn a_result_too_large_for_its_piece_ends_the_link() {
    let mut bench = Bench::new(0, unverified());
    let (peer, lease) = bench.leases[0];
    let result = ArrayRef::whole(vec![ChunkRef { hash: Hash([0; 32]), len_bytes: 1 << 20 }; 4]);
    bench.feed(Event::Received { peer, message: Message::Done { lease, result, busy: Duration::ZERO } }, 0);
    assert!(bench.coordinator.overview().peers.iter().all(|view| view.id != peer));
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn a_coordinator_neither_panics_nor_leaks(seed: u8, steps in prop::collection::vec(any::<(u8, Index, u8)>(), 0..200)) {
        let mode = [VerifyMode::Confirm, VerifyMode::Audit, VerifyMode::Replicate, VerifyMode::None][usize::from(seed / 2 % 4)];
        let check = [None, Some(Check::User), Some(Check::Proof)][usize::from(seed / 8 % 3)];
        let verify = Verify { mode, rate: 0.2, check };
        let numerics = Numerics { has_floats: seed >= 128, ..Numerics::default() };
        let mut bench = Bench::new(seed, JobPlan { verify, numerics, max_accumulators: 2, ..JobPlan::new(task()) });
        for (kind, index, whim) in steps {
            let recent = &bench.leases[bench.leases.len().saturating_sub(8)..];
            let (peer, lease) = *index.get(recent);
            let mut say = |message| bench.feed(Event::Received { peer, message }, whim);
            match kind % 32 {
                0 => say(Message::Failed { lease, error: piece_error(whim) }),
                1 => say(Message::Paused(whim < 60)),
                2 => say(Message::Device((whim > 60).then(device))),
                3 => say(Message::Evicted(vec![chunk(1).hash])),
                4 => say(Message::Stored(chunk(1).hash)),
                5 => say(Message::Pong),
                6 => say(Message::Met { peer: PeerId([whim % PEERS; 32]), is_linked: whim < 128 }),
                7 => bench.link(PeerId([whim % (PEERS + 2); 32]), [0.0, 100.0, f64::MAX][usize::from(whim) % 3]),
                8 => bench.feed(Event::SnapshotWanted { job: JobNumber(1) }, whim),
                9..=11 => {
                    bench.now = bench.coordinator.poll_deadline().unwrap_or(bench.now) + Duration::from_millis(11) * whim.into();
                    bench.feed(Event::DeadlinePassed, whim);
                }
                12..=16 => (0..4).for_each(|name| bench.deliver(peer, name)),
                17..=22 if !bench.answers.is_empty() => {
                    let answer = bench.answers.remove(0);
                    bench.feed(answer, whim);
                }
                _ => bench.done(peer, lease, if whim < 200 { seed / 64 % 2 } else { whim % 4 }),
            }
        }
        bench.feed(Event::JobAborted { job: JobNumber(1), error: SwarmError::new(ErrorCode::Aborted, "") }, 0);
        prop_assert!(bench.store.0.is_empty());
    }

    #[test]
    fn a_worker_keeps_to_its_limits(steps in prop::collection::vec(any::<(u8, u8, u8)>(), 0..200)) {
        let options = WorkerOptions { memory_bytes: 250_000, ..WorkerOptions::default() };
        let (mut worker, mut store, mut runs) = (Worker::new(options.clone()), Store::default(), Vec::<Assignment>::new());
        let mut is_paused = false;
        for (kind, a, b) in steps {
            let (lease, job, peer) = (LeaseId { epoch: 0, number: a.into() }, JobNumber((b % 2).into()), PeerId([b % 2; 32]));
            let hear = |message| vec![WorkerEvent::Received(message)];
            let events = match kind % 24 {
                _ if worker.view().status == WorkerStatus::Connecting || kind == 0 => vec![
                    WorkerEvent::Linked,
                    WorkerEvent::Received(Message::Welcome { name: String::new() }),
                    WorkerEvent::Received(Message::Task { job: JobNumber(0), name: String::new(), task: task() }),
                    WorkerEvent::DeviceOpened(device()),
                ],
                1 => hear(Message::Task { job, name: String::new(), task: task() }),
                2 => hear(Message::Cancel(lease)),
                3 => hear(Message::Pull(lease)),
                4 => hear(Message::Forget(job)),
                5 => hear(Message::Keep { id: (a % 3).into(), chunks: vec![chunk(b), ChunkRef { len_bytes: 1, ..chunk(a) }] }),
                6 => hear(Message::Release((a % 3).into())),
                7 => hear(Message::Meet(peer)),
                8 => hear(Message::Forward { to: peer, hash: chunk(a).hash }),
                9 => vec![WorkerEvent::PeerLinked(peer)],
                10 => vec![if a < 60 { WorkerEvent::Paused } else { WorkerEvent::Resumed }],
                11..=14 => vec![WorkerEvent::ChunkStored(chunk(a))],
                15..=18 if !runs.is_empty() => {
                    let output = RunOutput { result: ArrayRef::whole(vec![chunk(a)]), busy: Duration::ZERO };
                    let outcome = if b < 240 { Ok(output) } else { Err(piece_error(b)) };
                    vec![WorkerEvent::RunFinished { run: runs.remove(0).id, outcome }]
                }
                _ => hear(Message::Assign { lease, job: JobNumber(0), units: 0..u64::from(b / 6), parts: Vec::new(), manner: Manner::default(), is_private: false }),
            };
            for event in events {
                match &event {
                    WorkerEvent::ChunkStored(chunk) => store.insert(chunk.hash),
                    WorkerEvent::RunFinished { outcome: Ok(output), .. } => store.insert(output.result.chunks[0].hash),
                    WorkerEvent::Paused | WorkerEvent::Resumed => is_paused = matches!(event, WorkerEvent::Paused),
                    _ => {}
                }
                worker.handle_event(event);
                while let Some(action) = worker.poll_action() {
                    match action {
                        WorkerAction::ReleaseChunk(hash) => store.release(hash),
                        WorkerAction::SendChunk(hash) | WorkerAction::SendChunkTo { hash, .. } => {
                            prop_assert!(store.0.contains_key(&hash));
                        }
                        WorkerAction::Run(run) => {
                            prop_assert!(!is_paused && !run.units.is_empty() && run.units.end <= run.task.units());
                            runs.push(run);
                        }
                        _ => {}
                    }
                }
                prop_assert!(runs.is_empty() || store.0.contains_key(&chunk(1).hash));
                prop_assert!(runs.len() <= options.max_runs && worker.view().cached_bytes <= options.memory_bytes);
            }
        }
    }
}
