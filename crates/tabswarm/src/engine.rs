//! A worker with its device and chunks. A volunteer has one, and so does a coordinator with a GPU.

use std::{collections::HashMap, rc::Rc, time::Duration};

use bytes::Bytes;
use tabswarm_core::{Assignment, RunId, RunOutput, Worker, WorkerAction, WorkerEvent, WorkerOptions, WorkerView};
use tabswarm_data::{ArrayData, ChunkStore, Name};
use tabswarm_gpu::{Cancel, Device, DeviceOptions, PieceOutput};
use tabswarm_platform::{sleep, spawn};
use tabswarm_protocol::{ArrayRef, ChunkRef, ErrorCode, Hash, Message, PeerId, PieceError, SwarmError};

use crate::{chunked::Chunked, preload::Preloads, work::cpu};

/// The waits before each try to replace a lost device. A browser's GPU process takes seconds to come back.
const REOPEN_WAITS_MS: [u64; 6] = [250, 1000, 2000, 4000, 8000, 16_000];

/// News from the engine's own tasks, which its owner passes to [`Engine::handle_news`].
pub enum News {
    RunFinished(RunId, Result<(Chunked, Duration), PieceError>),
    DeviceLost,
    DeviceReopened(Result<Device, SwarmError>),
}

pub enum Outgoing {
    /// For the coordinator.
    Message(Message),
    Chunk(ChunkRef, Bytes),
    /// Link to another volunteer.
    Meet(PeerId),
    /// For a volunteer that was met.
    Pass(PeerId, Bytes),
    ViewChanged,
    /// The worker has been dismissed.
    Leave(SwarmError),
}

#[derive(Clone)]
pub enum Processor {
    /// With the options that open it again.
    Gpu(Device, DeviceOptions),
    Cpu,
}

pub struct Engine {
    worker: Worker,
    chunks: ChunkStore,
    processor: Processor,
    runs: HashMap<RunId, Cancel>,
    preloads: Preloads,
    tell: Rc<dyn Fn(News)>,
}

impl Engine {
    pub fn new(options: WorkerOptions, processor: Processor, tell: impl Fn(News) + 'static) -> Self {
        let (worker, tell) = (Worker::new(options), Rc::new(tell));
        let (chunks, runs, preloads) = Default::default();
        let mut engine = Self { worker, chunks, processor, runs, preloads, tell };
        engine.announce_device();
        engine
    }

    pub fn view(&self) -> WorkerView {
        self.worker.view().clone()
    }

    pub fn has_gpu(&self) -> bool {
        matches!(self.processor, Processor::Gpu(..))
    }

    pub fn set_share(&mut self, share: f64) {
        if let Processor::Gpu(device, options) = &mut self.processor {
            options.share = share;
            device.set_share(share);
        }
    }

    pub fn handle_event(&mut self, event: WorkerEvent) {
        self.worker.handle_event(event);
    }

    /// The caller vouches that `chunk` describes `bytes`.
    pub fn handle_chunk(&mut self, chunk: ChunkRef, bytes: Bytes) {
        self.chunks.insert(chunk.hash, bytes);
        self.worker.handle_event(WorkerEvent::ChunkStored(chunk));
    }

    /// # Errors
    /// If a lost device could not be replaced.
    pub fn handle_news(&mut self, news: News) -> Result<(), SwarmError> {
        match (news, &mut self.processor) {
            (News::RunFinished(run, outcome), _) => {
                self.runs.remove(&run);
                let outcome = outcome.map(|(result, busy)| RunOutput { result: result.put_in(&mut self.chunks), busy });
                self.worker.handle_event(WorkerEvent::RunFinished { run, outcome });
            }
            (News::DeviceLost, Processor::Gpu(_, options)) => {
                self.worker.handle_event(WorkerEvent::DeviceLost);
                let (options, tell) = (options.clone(), self.tell.clone());
                spawn(async move { tell(News::DeviceReopened(reopen(options).await)) });
            }
            (News::DeviceReopened(reopened), Processor::Gpu(device, options)) => {
                *device = reopened?;
                device.set_share(options.share);
                self.announce_device();
            }
            (_, Processor::Cpu) => {}
        }
        Ok(())
    }

    /// The bytes of an array that the device holds.
    pub fn read(&self, array: Hash) -> impl Future<Output = Option<Bytes>> + use<> {
        let reading = if let Processor::Gpu(device, _) = &self.processor { Some(device.read(array)) } else { None };
        async { reading?.await }
    }

    /// Inputs with names are read from `named`, the coordinator's store, if this is its own engine.
    pub fn poll_outgoing(&mut self, named: Option<&ChunkStore>) -> Option<Outgoing> {
        loop {
            let Some(action) = self.worker.poll_action() else {
                if let Processor::Gpu(device, _) = &self.processor {
                    self.preloads.update(self.worker.awaited_arrays(), &self.chunks, device);
                }
                return None;
            };
            match action {
                WorkerAction::Send(message) => return Some(Outgoing::Message(message)),
                WorkerAction::SendChunk(hash) => {
                    if let Some(bytes) = self.chunks.get(&hash) {
                        return Some(Outgoing::Chunk(ChunkRef { hash, len_bytes: bytes.len() as u32 }, bytes.clone()));
                    }
                }
                WorkerAction::Meet(peer) => return Some(Outgoing::Meet(peer)),
                WorkerAction::SendChunkTo { peer, hash } => {
                    if let Some(bytes) = self.chunks.get(&hash) {
                        return Some(Outgoing::Pass(peer, bytes.clone()));
                    }
                }
                WorkerAction::ReleaseChunk(hash) => self.chunks.release(&hash),
                WorkerAction::Run(run) => self.start(run, named),
                WorkerAction::CancelRun(run) => self.runs.get(&run).into_iter().for_each(Cancel::cancel),
                WorkerAction::Leave(error) => return Some(Outgoing::Leave(error)),
                WorkerAction::ViewChanged => return Some(Outgoing::ViewChanged),
            }
        }
    }

    fn announce_device(&mut self) {
        let Processor::Gpu(device, _) = self.processor.clone() else {
            return self.worker.handle_event(WorkerEvent::DeviceOpened(cpu::info()));
        };
        self.worker.handle_event(WorkerEvent::DeviceOpened(device.info().clone()));
        let tell = self.tell.clone();
        spawn(async move {
            if device.lost().await.code != ErrorCode::Closed {
                tell(News::DeviceLost);
            }
        });
    }

    fn start(&mut self, run: Assignment, named: Option<&ChunkStore>) {
        let resolve_one = |array: &ArrayRef| match named.filter(|_| array.name().is_some()) {
            Some(store) => Some(store.resolve(array).unwrap_or_else(|| ArrayData::on_device(array))),
            None => self.chunks.resolve(array),
        };
        let resolve = |arrays: &[ArrayRef]| arrays.iter().map(resolve_one).collect::<Option<_>>();
        let inputs = resolve(&run.task.arrays).zip(resolve(&run.parts));
        let (processor, cancel, tell) = (self.processor.clone(), Cancel::new(), self.tell.clone());
        self.runs.insert(run.id, cancel.clone());
        spawn(async move {
            let outcome = async {
                let (arrays, parts): (_, Vec<_>) = inputs.ok_or_else(|| {
                    let message =
                        "the piece's inputs are not of the sizes that the coordinator stated; reload both ends";
                    PieceError::Refused(SwarmError::new(ErrorCode::ProtocolViolation, message))
                })?;
                let name = run.is_private.then(Name::fresh);
                let PieceOutput { result, busy } = match processor {
                    Processor::Gpu(device, _) => {
                        let device = name.as_ref().map(|name| device.private(name)).unwrap_or(device);
                        device.run(&run.task, run.units, run.manner, arrays, parts, cancel).await?
                    }
                    Processor::Cpu => cpu::run(&run.task, run.units, &parts, cancel).await?,
                };
                Ok(match name {
                    Some(name) => (Chunked::private(result, &name), busy),
                    None => (Chunked::new(result).await, busy),
                })
            };
            tell(News::RunFinished(run.id, outcome.await));
        });
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.runs.values().for_each(Cancel::cancel);
        if let Processor::Gpu(device, _) = &self.processor {
            device.close();
        }
    }
}

async fn reopen(options: DeviceOptions) -> Result<Device, SwarmError> {
    let mut cause = String::new();
    for wait_ms in REOPEN_WAITS_MS {
        sleep(Duration::from_millis(wait_ms)).await;
        match Device::open(options.clone()).await {
            Ok(device) => return Ok(device),
            Err(error) => cause = error.message,
        }
    }
    Err(SwarmError::new(ErrorCode::DeviceLost, format!("the GPU was lost and could not be opened again: {cause}")))
}
