//! The state that all pieces on one device share.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    pin::pin,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{LocalBoxFuture, join_all},
    select_biased,
};
use tabswarm_protocol::{DeviceInfo, ErrorCode, Features, Limits, PieceError, SwarmError, Task};

use crate::{
    Adapter, Cancel, backend::Poller, batch::Batch, matmul::Choices, memory::Memory, pipeline::Pipelines, run::Run,
    signal::Signal, timeline::Timeline,
};

/// Resolves to the error, if any, of the calls made in some error scopes.
pub(crate) type Verdict = LocalBoxFuture<'static, Option<String>>;

type TaskState = (Weak<Task>, Rc<dyn Any>);

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub features: Features,
    pub adapter: Adapter,
    /// From the probe.
    pub gflops: Cell<f64>,
    pub memory: Memory,
    pub pipelines: Pipelines,
    pub matmul_choices: Choices,
    pub batch: Batch,
    pub timeline: Timeline,
    pub poller: Poller,
    /// How many errors were raised outside any scope, and the last one. They fail every piece that was running.
    stray_errors: Arc<Mutex<(u64, String)>>,
    loss: RefCell<Option<SwarmError>>,
    task_states: RefCell<Vec<TaskState>>,
    running: Cell<usize>,
    /// Held by a piece that needs all the memory for itself.
    entrance: futures::lock::Mutex<()>,
    /// For `loss` and `running`.
    changed: Signal,
}

impl Gpu {
    pub async fn open(adapter: Adapter, is_baseline: bool) -> Result<Rc<Self>, SwarmError> {
        let (device, queue, features) = adapter.open(is_baseline).await?;
        let stray_errors = Arc::<Mutex<(u64, String)>>::default();
        let strays = stray_errors.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            let mut strays = strays.lock().unwrap_or_else(PoisonError::into_inner);
            *strays = (strays.0 + 1, error.to_string());
        }));
        let (report_loss, mut losses) = mpsc::unbounded();
        device.set_device_lost_callback(move |_, message| {
            report_loss.unbounded_send(message).ok();
        });
        let gpu = Rc::new_cyclic(|gpu| Self {
            limits: device.limits(),
            poller: Poller::start(&device),
            device,
            queue,
            features,
            timeline: Timeline::new(adapter.is_software),
            adapter,
            gflops: Cell::new(0.0),
            memory: Memory::new(gpu.clone()),
            pipelines: Pipelines::new(),
            matmul_choices: Choices::new(),
            batch: Batch::default(),
            stray_errors,
            loss: RefCell::default(),
            task_states: RefCell::default(),
            running: Cell::new(0),
            entrance: futures::lock::Mutex::new(()),
            changed: Signal::default(),
        });
        let weak = Rc::downgrade(&gpu);
        tabswarm_platform::spawn(async move {
            if let (Some(message), Some(gpu)) = (losses.next().await, weak.upgrade()) {
                gpu.lose(device_lost(&message));
            }
        });
        Ok(gpu)
    }

    pub fn info(&self) -> DeviceInfo {
        let limits = &self.limits;
        DeviceInfo {
            adapter: self.adapter.name.clone(),
            vendor: self.adapter.vendor.clone(),
            is_software: self.adapter.is_software,
            gflops: self.gflops.get(),
            features: self.features,
            limits: Limits {
                storage_binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
                uniform_binding_bytes: limits.max_uniform_buffer_binding_size,
                storage_buffers: limits.max_storage_buffers_per_shader_stage,
                uniform_buffers: limits.max_uniform_buffers_per_shader_stage,
                sampled_textures: limits.max_sampled_textures_per_shader_stage,
                storage_textures: limits.max_storage_textures_per_shader_stage,
                texture_side: limits.max_texture_dimension_2d,
                workgroup_memory_bytes: limits.max_compute_workgroup_storage_size,
                workgroup_invocations: limits.max_compute_invocations_per_workgroup,
                workgroup_size: [
                    limits.max_compute_workgroup_size_x,
                    limits.max_compute_workgroup_size_y,
                    limits.max_compute_workgroup_size_z,
                ],
            },
        }
    }

    /// What an executor remembers between the pieces of `task`, such as its pipeline and [`Pace`](crate::pace::Pace).
    /// It is forgotten once the task is dropped.
    pub fn task_state<T: 'static>(&self, task: &Arc<Task>, make: impl FnOnce() -> T) -> Rc<T> {
        self.task_states.borrow_mut().retain(|(task, _)| task.strong_count() > 0);
        let is_this_task = |known: &Weak<Task>| std::ptr::eq(known.as_ptr(), Arc::as_ptr(task));
        let known = (self.task_states.borrow().iter())
            .find_map(|(known, state)| is_this_task(known).then(|| state.clone().downcast().ok())?);
        known.unwrap_or_else(|| {
            let state = Rc::new(make());
            self.task_states.borrow_mut().push((Arc::downgrade(task), state.clone()));
            state
        })
    }

    /// Runs `attempt` beside other pieces and, if memory ran out, once more with the device to itself.
    pub async fn with_room<T>(
        self: &Rc<Self>,
        attempt: impl AsyncFn(Run) -> Result<T, PieceError>,
    ) -> Result<T, PieceError> {
        let (run, refusals) = (self.run_beside_others().await, self.memory.refusals());
        match attempt(run).await {
            Err(PieceError::Refused(_)) if self.memory.refusals() > refusals => {
                let _entrance = self.entrance.lock().await;
                self.idle().await;
                attempt(Run::new(self)).await
            }
            outcome => outcome,
        }
    }

    /// A run for background work, which starts only when no piece is running or waiting for room.
    pub async fn run_when_idle(self: &Rc<Self>) -> Run {
        self.idle().await;
        self.run_beside_others().await
    }

    /// A run that starts once no piece has the device to itself.
    pub async fn run_beside_others(self: &Rc<Self>) -> Run {
        drop(self.entrance.lock().await);
        Run::new(self)
    }

    async fn idle(&self) {
        self.changed.until(|| (self.running.get() == 0).then_some(())).await;
    }

    /// Counts a [`Run`] in or out.
    pub fn count_running(&self, change: isize) {
        self.running.set(self.running.get().saturating_add_signed(change));
        self.changed.notify();
    }

    /// Drops `work` as soon as it is cancelled or the device is gone.
    pub async fn unless_stopped<T>(
        &self,
        cancel: &Cancel,
        work: impl Future<Output = Result<T, PieceError>>,
    ) -> Result<T, PieceError> {
        select_biased! {
            () = pin!(cancel.cancelled().fuse()) => Err(PieceError::Cancelled),
            loss = pin!(self.lost().fuse()) => {
                Err(if loss.code == ErrorCode::Closed { PieceError::Cancelled } else { PieceError::Device(loss) })
            }
            outcome = pin!(work.fuse()) => outcome,
        }
    }

    pub fn stray_errors(&self) -> (u64, String) {
        self.stray_errors.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn loss(&self) -> Option<SwarmError> {
        self.loss.borrow().clone()
    }

    pub async fn lost(&self) -> SwarmError {
        self.changed.until(|| self.loss()).await
    }

    /// Gives the device up. The first reason stands.
    pub fn lose(&self, reason: SwarmError) {
        if self.loss().is_none() {
            self.loss.replace(Some(reason));
            self.task_states.take();
            self.memory.set_budget(0);
            self.device.destroy();
            self.changed.notify();
        }
    }
}

impl Drop for Gpu {
    /// A browser frees nothing until it collects the device.
    fn drop(&mut self) {
        self.device.destroy();
    }
}

/// Makes `calls` inside error scopes. Scopes form one stack for all tasks, so nothing can be awaited inside them.
pub(crate) fn scoped<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> (T, Verdict) {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let [validation, internal, memory] = [Validation, Internal, OutOfMemory].map(|kind| device.push_error_scope(kind));
    let value = calls();
    let errors = join_all([memory.pop(), internal.pop(), validation.pop()]);
    (value, errors.map(|errors| errors.iter().flatten().next().map(ToString::to_string)).boxed_local())
}

/// As [`scoped`] at a third of the cost, for calls that allocate nothing to speak of.
pub(crate) fn validated<T>(device: &wgpu::Device, calls: impl FnOnce() -> T) -> (T, Verdict) {
    let scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
    let value = calls();
    (value, scope.pop().map(|error| error.as_ref().map(ToString::to_string)).boxed_local())
}

pub(crate) fn device_lost(cause: &str) -> SwarmError {
    let message = format!("the GPU device was lost ({}); if this repeats, update the graphics driver", cause.trim());
    SwarmError::new(ErrorCode::DeviceLost, message)
}

/// The GPU did not do what it was asked.
pub(crate) fn device_failed(cause: impl std::fmt::Display) -> PieceError {
    let message = format!("the GPU failed while running a piece: {cause}; if this repeats, update the graphics driver");
    PieceError::Device(SwarmError::new(ErrorCode::PieceFailed, message))
}
