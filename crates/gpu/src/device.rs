//! The handle that the rest of tabswarm uses.

use std::{
    cell::RefCell,
    ops::Range,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{
    Stream,
    future::{OptionFuture, join},
    lock::Mutex,
};
use tabswarm_data::{ArrayData, Name, steps};
use tabswarm_kernel::warm_up;
use tabswarm_platform::{timeout, yield_if_due};
use tabswarm_protocol::{DeviceInfo, ErrorCode, Hash, Manner, PieceError, SwarmError, Task};

use crate::{
    adapter::{Adapter, check_support},
    gpu::Gpu,
    memory::Buffer,
    ops::{readback, upload},
    probe,
    signal::Cancel,
    stream::CommandStream,
    tuning::Tuning,
    work::{self, PieceRequest},
};

/// How often a piece is run on a device that drops work. One dropped submit spoils every piece that is running.
const MAX_TRIES: usize = 8;
/// A device that takes longer to give an array back is taken to be frozen.
const READ_PATIENCE: Duration = Duration::from_secs(10);

/// How to open a [`Device`].
#[derive(Debug, Clone)]
pub struct DeviceOptions {
    /// One of [`adapters`](crate::adapters). The most powerful one if absent.
    pub adapter: Option<Adapter>,
    /// See [`Device::set_share`].
    pub share: f64,
    /// See [`Device::set_memory_budget`].
    pub memory_bytes: u64,
    /// Is told how long the GPU works.
    pub meter: Meter,
    /// Spares the device the searches that an earlier one has made.
    pub tuning: Tuning,
}

/// Adds up the time of submits as they end, whatever becomes of their pieces. Clones share the sum.
#[derive(Debug, Clone, Default)]
pub struct Meter(Arc<AtomicU64>);

impl Meter {
    pub fn busy(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }

    pub(crate) fn add(&self, took: Duration) {
        self.0.fetch_add(took.as_nanos() as u64, Relaxed);
    }
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self { adapter: None, share: 1.0, memory_bytes: 2 << 30, meter: Meter::default(), tuning: Tuning::default() }
    }
}

/// A finished piece.
#[derive(Debug, Clone)]
pub struct PieceOutput {
    /// In the form that the task's kind of work gives it.
    pub result: Bytes,
    /// How long the GPU worked on it. Waiting for other pieces and resting to keep the share do not count.
    pub busy: Duration,
}

#[derive(Default)]
struct ReadingTurns(Mutex<()>);

/// An open GPU. Clones share it, and it closes with the last of them.
#[derive(Clone)]
pub struct Device {
    gpu: Rc<Gpu>,
    info: Rc<DeviceInfo>,
    /// Of the private result that this handle is to make.
    name: Option<Name>,
}

impl Device {
    /// Opens an adapter with all its limits and extensions, and times it for under a second.
    ///
    /// # Errors
    /// `NoWebgpu` as from [`check_support`], or if the adapter gives no working device.
    pub async fn open(options: DeviceOptions) -> Result<Self, SwarmError> {
        let adapter = match options.adapter {
            Some(adapter) => adapter,
            None => check_support().await?,
        };
        let warming = OptionFuture::from(cfg!(target_arch = "wasm32").then(|| warm_up(&yield_if_due)));
        let (device, queue) = join(adapter.open(), warming).await.0?;
        let device = Self::measure(Gpu::new(adapter, device, queue).await?).await?;
        device.gpu.timeline.meter.replace(options.meter);
        device.gpu.states.of_device::<RefCell<Tuning>>().replace(options.tuning);
        device.set_share(options.share);
        device.set_memory_budget(options.memory_bytes);
        Ok(device)
    }

    pub(crate) async fn measure(gpu: Rc<Gpu>) -> Result<Self, SwarmError> {
        probe::measure(&gpu).await.map_err(|error| gpu.adapter.unusable(&error))?;
        Ok(Self { info: Rc::new(gpu.info()), gpu, name: None })
    }

    /// `gflops` is the speed at a full share.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// A handle for running one piece whose result is private, and has `name`.
    ///
    /// If the piece is all of its job, the device keeps each output as that [of `name`](Name::output) while it has room.
    /// A later piece can then bind it without an upload, and one that [stayed](tabswarm_data::delta::Stayed) can be
    /// [`read`](Self::read).
    pub fn private(&self, name: &Name) -> Self {
        Self { name: Some(name.clone()), ..self.clone() }
    }

    /// Runs the piece `units` of `task`, given the contents of its `arrays` and of its `part_spans`.
    ///
    /// Calls may overlap, and compute in the order in which their inputs are ready. Pass clones of one `Arc` for all of
    /// a job's pieces: the submit size that suits the task is remembered under it. Dropping the future cancels too.
    ///
    /// # Errors
    /// `Refused` where the task is malformed, does not compile, or exceeds the device or the memory budget, and with the
    /// code `KernelOverrun` where one of its submits ran for seconds. `Device` where the GPU failed; ask
    /// [`loss`](Self::loss) whether it is gone for good. `InputGone` where it does not hold an input that has no bytes.
    pub async fn run(
        &self,
        task: &Arc<Task>,
        units: Range<u64>,
        manner: Manner,
        arrays: Vec<ArrayData>,
        parts: Vec<ArrayData>,
        cancel: Cancel,
    ) -> Result<PieceOutput, PieceError> {
        self.check_piece(task, &units, &arrays, &parts).map_err(PieceError::Refused)?;
        self.gpu.memory.forget_nameless_arrays();
        let piece =
            PieceRequest { task, units, manner, is_private: self.name.is_some(), arrays: &arrays, parts: &parts };
        for _ in 1..MAX_TRIES {
            let epoch = self.gpu.ledger.epoch();
            match self.gpu.unless_stopped(&cancel, self.run_with_room(&piece)).await {
                Err(PieceError::Device(_)) if self.gpu.ledger.epoch() > epoch => {}
                outcome => return outcome,
            }
        }
        self.gpu.unless_stopped(&cancel, self.run_with_room(&piece)).await
    }

    /// Uploads the array `id` as its `segments` come, each with its offset, so that a piece finds it on the device.
    ///
    /// They may come in any order, and must not overlap. If they end early, or anything fails, nothing is kept.
    pub async fn preload(&self, id: Hash, len_bytes: u64, segments: impl Stream<Item = (u64, Bytes)>) {
        let attempt =
            async { upload::preload(CommandStream::beside_others(&self.gpu).await, id, len_bytes, segments).await };
        self.gpu.unless_stopped(&Cancel::new(), attempt).await.ok();
    }

    /// The bytes of the array `id`, if the device holds it and can still be relied on for it, and there is room for them.
    pub fn read(&self, id: Hash) -> impl Future<Output = Option<Bytes>> + use<> {
        let (gpu, buffer) = (self.gpu.clone(), self.gpu.memory.cached_array(id));
        async move {
            let buffer = buffer?;
            let attempt = async {
                // One at a time, so that the room which each finds is still there for it.
                let turns = gpu.states.of_device::<ReadingTurns>();
                let _turn = turns.0.lock().await;
                steps::with_room(buffer.len_bytes, "").map_err(PieceError::Refused)?;
                let stream = CommandStream::beside_others(&gpu).await;
                let [bytes] = readback::whole(&stream, [&buffer]).await?;
                stream.finish().await.map(|_| bytes.into())
            };
            timeout(READ_PATIENCE, gpu.unless_stopped(&Cancel::new(), attempt)).await?.ok()
        }
    }

    /// Sets the fraction of the time that the GPU may work, from 0.01 to 1. It rests after each submit to keep to it.
    pub fn set_share(&self, share: f64) {
        self.gpu.timeline.set_share(share);
    }

    /// Bounds the GPU memory held. Cached arrays give way first, then pieces take turns, and one that cannot fit alone
    /// is refused.
    pub fn set_memory_budget(&self, memory_bytes: u64) {
        self.gpu.memory.set_budget(memory_bytes);
    }

    /// Why the device is gone, if it is: `DeviceLost`, or `Closed` after [`close`](Self::close). Open another to go on.
    pub fn loss(&self) -> Option<SwarmError> {
        self.gpu.loss.reason()
    }

    /// Waits for [`loss`](Self::loss).
    pub async fn lost(&self) -> SwarmError {
        self.gpu.loss.wait().await
    }

    /// Frees the GPU's memory. Running pieces end as cancelled.
    pub fn close(&self) {
        self.gpu.close();
    }

    /// Runs `piece` beside others and, if memory ran out, once more with the device to itself.
    async fn run_with_room(&self, piece: &PieceRequest<'_>) -> Result<PieceOutput, PieceError> {
        let attempt = async |stream: CommandStream| {
            let (result, outputs) = work::run(&stream, piece).await?;
            let busy = stream.finish().await?;
            self.keep(outputs);
            Ok(PieceOutput { result, busy })
        };
        let (stream, refusals) = (CommandStream::beside_others(&self.gpu).await, self.gpu.memory.refusals());
        match attempt(stream).await {
            Err(PieceError::Refused(_)) if self.gpu.memory.refusals() > refusals => {
                let _alone = self.gpu.occupancy.exclude_others().await;
                attempt(CommandStream::new(&self.gpu)).await
            }
            outcome => outcome,
        }
    }

    fn keep(&self, outputs: Vec<Option<Rc<Buffer>>>) {
        for (output, buffer) in outputs.into_iter().enumerate() {
            let (Some(name), Some(buffer)) = (&self.name, buffer) else { continue };
            let id = name.output(output, buffer.len_bytes as usize).id();
            if let Some(mut slot) = self.gpu.memory.array_slot(id, Some(name.number())).try_lock() {
                *slot = Some(buffer);
            }
        }
    }

    /// Tasks come from other peers, so nothing about a piece is taken on trust.
    fn check_piece(
        &self,
        task: &Task,
        units: &Range<u64>,
        arrays: &[ArrayData],
        parts: &[ArrayData],
    ) -> Result<(), SwarmError> {
        let malformed = |what: &str| SwarmError::new(ErrorCode::ProtocolViolation, format!("{what}; reload both ends"));
        if !task.is_valid() || !task.is_piece(units) {
            return Err(malformed(&format!("units {units:?} are not a piece of this task")));
        }
        let (spans, has_states) = (task.part_spans(units.clone()), task.state_bytes().is_some());
        let fits = |(index, (part, span)): (usize, (&ArrayData, &Range<u64>))| {
            let may_be_short = has_states && index + 1 == spans.len();
            part.len_bytes() == span.end - span.start || (may_be_short && part.len_bytes() < span.end - span.start)
        };
        if !arrays.iter().map(ArrayData::len_bytes).eq(task.arrays.iter().map(|array| array.len_bytes))
            || parts.len() != spans.len()
            || !parts.iter().zip(&spans).enumerate().all(fits)
        {
            return Err(malformed("the piece's inputs are not of the sizes that its task states"));
        }
        match task.needs.lacking(&self.info).join(", ") {
            lacking if lacking.is_empty() => Ok(()),
            lacking => Err(SwarmError::new(
                ErrorCode::NoCapablePeer,
                format!("the job needs {lacking}, which {} lacks; run it on another device", self.info.adapter),
            )),
        }
    }
}
