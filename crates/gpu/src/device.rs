//! The handle that the rest of tabswarm uses.

use std::{ops::Range, rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::Stream;
use tabswarm_data::ArrayData;
use tabswarm_protocol::{DeviceInfo, ErrorCode, Hash, PieceError, SwarmError, Task, Work};

use crate::{Adapter, Cancel, backend, gpu::Gpu, matmul, probe, run::Run};

/// How to open a [`Device`].
#[derive(Debug, Clone)]
pub struct DeviceOptions {
    /// One of [`adapters`](crate::adapters). The most powerful one if absent.
    pub adapter: Option<Adapter>,
    /// See [`Device::set_share`].
    pub share: f64,
    /// See [`Device::set_memory_budget`].
    pub memory_bytes: u64,
    /// Asks for no more than every WebGPU device has, to learn whether a job will run on all of them.
    pub is_baseline: bool,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self { adapter: None, share: 1.0, memory_bytes: 2 << 30, is_baseline: false }
    }
}

/// A finished piece.
#[derive(Debug, Clone)]
pub struct PieceOutput {
    /// A shader's deltas, or a tile of a product as row-major f32.
    pub result: Bytes,
    /// How long the GPU worked on it. Waiting for other pieces and resting to keep the share do not count.
    pub busy: Duration,
}

/// What a device has done since it was opened, and what it holds now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DeviceStats {
    pub busy: Duration,
    pub submits: u64,
    pub uploaded_bytes: u64,
    /// Buffers in use, cached arrays and spare buffers together.
    pub live_bytes: u64,
}

/// The adapter that [`Device::open`] would pick. It opens and times nothing.
///
/// # Errors
/// `NoWebgpu`, with the reason and what to do about it.
pub async fn check_support() -> Result<Adapter, SwarmError> {
    backend::best_adapter().await
}

/// An open GPU. Clones share it, and it closes with the last of them.
#[derive(Clone)]
pub struct Device {
    gpu: Rc<Gpu>,
    info: Rc<DeviceInfo>,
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
        let gpu = Gpu::open(adapter, options.is_baseline).await?;
        probe::measure(&gpu).await.map_err(|error| gpu.adapter.unusable(&error))?;
        let device = Self { info: Rc::new(gpu.info()), gpu };
        device.set_share(options.share);
        device.set_memory_budget(options.memory_bytes);
        Ok(device)
    }

    /// `gflops` is the speed at a full share.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Runs the piece `units` of `task`, given the contents of its `arrays` and of its `part_spans`.
    ///
    /// Calls may overlap, and compute in the order in which their inputs are ready. Pass clones of one `Arc` for all of
    /// a job's pieces: the submit size that suits the task is remembered under it. Dropping the future cancels too.
    ///
    /// # Errors
    /// `Refused` where the task is malformed, does not compile, or exceeds the device or the memory budget, and with the
    /// code `KernelOverrun` where one of its submits ran for seconds. `Device` where the GPU failed; ask
    /// [`loss`](Self::loss) whether it is gone for good.
    pub async fn run(
        &self,
        task: &Arc<Task>,
        units: Range<u64>,
        arrays: Vec<ArrayData>,
        parts: Vec<ArrayData>,
        cancel: Cancel,
    ) -> Result<PieceOutput, PieceError> {
        self.check_piece(task, &units, &arrays, &parts).map_err(PieceError::Refused)?;
        let attempt = async |run: Run| {
            let result = match &task.work {
                Work::Shader(shader) => crate::shader::run(&run, task, shader, units.clone(), &arrays, &parts).await?,
                Work::Matmul(matmul) => matmul::run(&run, task, matmul, units.clone(), &parts).await?,
            };
            Ok(PieceOutput { result, busy: run.finish().await? })
        };
        self.gpu.unless_stopped(&cancel, self.gpu.with_room(attempt)).await
    }

    /// Uploads the array `id` as its `segments` come, each with its offset, so that a piece finds it on the device.
    ///
    /// They may come in any order, and must not overlap. If they end early, or anything fails, nothing is kept.
    pub async fn preload(&self, id: Hash, len_bytes: u64, segments: impl Stream<Item = (u64, Bytes)>) {
        let attempt = async { self.gpu.run_beside_others().await.preload(id, len_bytes, segments).await };
        self.gpu.unless_stopped(&Cancel::new(), attempt).await.ok();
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

    pub fn stats(&self) -> DeviceStats {
        DeviceStats {
            busy: self.gpu.timeline.busy(),
            submits: self.gpu.timeline.submits(),
            uploaded_bytes: self.gpu.memory.uploaded_bytes.get(),
            live_bytes: self.gpu.memory.live_bytes(),
        }
    }

    /// Why the device is gone, if it is: `DeviceLost`, or `Closed` after [`close`](Self::close). Open another to go on.
    pub fn loss(&self) -> Option<SwarmError> {
        self.gpu.loss()
    }

    /// Waits for [`loss`](Self::loss).
    pub async fn lost(&self) -> SwarmError {
        self.gpu.lost().await
    }

    /// Frees the GPU's memory. Running pieces end as cancelled.
    pub fn close(&self) {
        self.gpu.lose(SwarmError::new(ErrorCode::Closed, "the device was closed"));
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
        if !task.is_valid() || units.is_empty() || units.end > task.units() || task.fit(units.clone()) != *units {
            return Err(malformed(&format!("units {units:?} are not a piece of this task")));
        }
        let spans = task.part_spans(units.clone());
        if !arrays.iter().map(ArrayData::len_bytes).eq(task.arrays.iter().map(|array| array.len_bytes))
            || !parts.iter().map(ArrayData::len_bytes).eq(spans.iter().map(|span| span.end - span.start))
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
