//! The parts that all pieces on one device share.

use std::{
    cell::Cell,
    pin::pin,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
};

use futures::{FutureExt, StreamExt, channel::mpsc, select_biased};
use tabswarm_protocol::{DeviceInfo, ErrorCode, Features, Limits, PieceError, SwarmError};

use crate::{
    adapter::Adapter,
    batch::Batch,
    compiler::Compiler,
    fault::{Loss, closed, device_lost},
    ledger::Ledger,
    memory::Memory,
    occupancy::Occupancy,
    signal::Cancel,
    state::States,
    timeline::Timeline,
};

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    pub features: Features,
    pub adapter: Adapter,
    /// From the probe.
    pub gflops: Cell<f64>,
    /// Dropped before the parts that would flush it: what is waiting then belongs to streams that are gone.
    pub batch: Rc<Batch>,
    pub states: States,
    pub memory: Memory,
    pub compiler: Compiler,
    pub ledger: Rc<Ledger>,
    pub timeline: Rc<Timeline>,
    pub occupancy: Occupancy,
    pub loss: Rc<Loss>,
    /// How many errors were raised outside any scope, and the last one. They fail every piece that was running.
    stray_errors: Arc<Mutex<(u64, String)>>,
}

impl Gpu {
    /// Takes charge of a device that was opened on `adapter`.
    pub async fn new(adapter: Adapter, device: wgpu::Device, queue: wgpu::Queue) -> Result<Rc<Self>, SwarmError> {
        let stray_errors = Arc::<Mutex<(u64, String)>>::default();
        let strays = stray_errors.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            let mut strays = strays.lock().unwrap_or_else(PoisonError::into_inner);
            *strays = (strays.0 + 1, error.to_string());
        }));
        let (report_loss, mut reported_losses) = mpsc::unbounded();
        device.set_device_lost_callback(move |_, message| {
            report_loss.unbounded_send(message).ok();
        });
        let loss = Rc::<Loss>::default();
        let ledger = Rc::new(Ledger::new(&device, &queue).await.map_err(|cause| device_lost(&cause))?);
        let timeline = Rc::new(Timeline::new(adapter.is_software, loss.clone()));
        let batch = Rc::new(Batch::new(&device, &queue, ledger.clone(), timeline.clone()));
        let compiler = Compiler::new(&device, adapter.is_software);
        let large_variables = takes_large_variables(&compiler).await;
        let has = |feature| device.features().contains(feature);
        let gpu = Rc::new(Self {
            limits: device.limits(),
            features: Features {
                f16: has(wgpu::Features::SHADER_F16),
                subgroups: has(wgpu::Features::SUBGROUP),
                large_variables,
            },
            gflops: Cell::new(0.0),
            states: States::default(),
            memory: Memory::new(&batch, ledger.clone(), adapter.is_software),
            compiler,
            occupancy: Occupancy::default(),
            loss: loss.clone(),
            device,
            queue,
            adapter,
            batch,
            ledger,
            timeline,
            stray_errors,
        });
        let weak = Rc::downgrade(&gpu);
        tabswarm_platform::spawn(async move {
            let reason = select_biased! {
                reason = pin!(loss.wait().fuse()) => Some(reason),
                message = reported_losses.next() => message.as_deref().map(device_lost),
            };
            if let (Some(reason), Some(gpu)) = (reason, weak.upgrade()) {
                gpu.lose(reason);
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
                // Those that the device has no room for are bound as storage.
                uniform_buffers: Limits::WEBGPU_DEFAULT.uniform_buffers,
                sampled_textures: limits.max_sampled_textures_per_shader_stage,
                storage_textures: limits.max_storage_textures_per_shader_stage,
                texture_side: limits.max_texture_dimension_2d,
                texture_3d_side: limits.max_texture_dimension_3d,
                texture_layers: limits.max_texture_array_layers,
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

    /// Drops `work` as soon as it is cancelled or the device is gone.
    pub async fn unless_stopped<T>(
        &self,
        cancel: &Cancel,
        work: impl Future<Output = Result<T, PieceError>>,
    ) -> Result<T, PieceError> {
        select_biased! {
            () = pin!(cancel.cancelled().fuse()) => Err(PieceError::Cancelled),
            loss = pin!(self.loss.wait().fuse()) => {
                Err(if loss.code == ErrorCode::Closed { PieceError::Cancelled } else { PieceError::Device(loss) })
            }
            outcome = pin!(work.fuse()) => outcome,
        }
    }

    /// The device left some work undone without a word, so whatever it holds may be stale.
    pub fn disbelieve(&self) {
        self.ledger.restart(&self.queue);
        self.memory.forget_arrays();
        self.states.forget_tasks();
    }

    pub fn stray_errors(&self) -> (u64, String) {
        self.stray_errors.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn close(&self) {
        self.lose(closed());
    }

    /// Gives the device up. The first reason stands.
    fn lose(&self, reason: SwarmError) {
        self.loss.record(reason);
        self.states.forget_tasks();
        self.memory.set_budget(0);
        self.device.destroy();
    }
}

/// No limit says so, and Safari refuses them. Native wgpu has no such bound.
async fn takes_large_variables(compiler: &Compiler) -> bool {
    let wgsl = format!(
        "var<private> large: array<u32, {}>; @compute @workgroup_size(1) fn main() {{ large[0] = 1u; }}",
        Features::PROMISED_VARIABLE_BYTES / 4 + 1
    );
    let source = Rc::new(crate::pipeline::PipelineSource::of_buffers(wgsl, &[]));
    !cfg!(target_arch = "wasm32") || compiler.pipeline(&source).await.is_ok()
}

impl Drop for Gpu {
    /// A browser frees nothing until it collects the device.
    fn drop(&mut self) {
        self.loss.record(closed());
        self.device.destroy();
    }
}
