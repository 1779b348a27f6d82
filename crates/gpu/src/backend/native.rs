//! wgpu on Vulkan, Metal or Direct3D 12.

use std::{convert::Infallible, sync::mpsc, thread, time::Duration};

use futures::{channel::oneshot, executor::block_on};
use tabswarm_protocol::SwarmError;
use wgpu::{Backend, DeviceType, wgc::device::WaitIdleError, wgt::PollType};

use super::found::Found;
use crate::{
    fault::no_webgpu,
    pipeline::{Pipeline, PipelineSource},
    scope::scoped,
};

/// A wait holds a lock that destroying a buffer needs, so it is made in short steps.
const WAIT_STEP: Duration = Duration::from_millis(2);

/// The vendor of lavapipe. Mesa's drivers for cards give the card's.
const MESA: u32 = 0x10005;
/// In Mesa 22.3, compiling a shader that branches on a later one writes past a table and corrupts the process's heap.
const LAVAPIPE_UNIFORM_BUFFERS: u32 = 3;

#[derive(Debug, Clone)]
pub(crate) struct Handle(wgpu::Adapter);

impl Handle {
    pub async fn adapter(&self) -> Result<wgpu::Adapter, Infallible> {
        Ok(self.0.clone())
    }
}

pub(crate) async fn adapters() -> Vec<Found<Handle>> {
    adapters_on(wgpu::Backends::all()).await
}

pub(crate) async fn adapters_on(backends: wgpu::Backends) -> Vec<Found<Handle>> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    // A debug build would otherwise load the validation layers, and put debug information in every shader.
    descriptor.flags = wgpu::InstanceFlags::empty();
    let found = wgpu::Instance::new(descriptor.with_env()).enumerate_adapters(backends).await;
    let infos: Vec<_> = found.iter().map(wgpu::Adapter::get_info).collect();
    let describe = |index: usize| {
        let info = &infos[index];
        Found {
            name: info.name.clone(),
            vendor: vendor_name(info),
            backend: info.backend.to_str(),
            is_software: info.device_type == DeviceType::Cpu,
            handle: Handle(found[index].clone()),
        }
    };
    distinct_cards(&infos).into_iter().map(describe).collect()
}

pub(crate) async fn best_adapter() -> Result<Found<Handle>, SwarmError> {
    adapters().await.into_iter().next().ok_or_else(|| {
        no_webgpu(
            "no GPU was found through Vulkan, Metal or Direct3D 12; install the graphics driver and, on Linux, the \
             Vulkan loader (libvulkan1), or mesa-vulkan-drivers for a software adapter",
        )
    })
}

pub(crate) async fn request_device(
    adapter: &wgpu::Adapter,
    descriptor: &wgpu::DeviceDescriptor<'_>,
) -> Result<(wgpu::Device, wgpu::Queue), wgpu::RequestDeviceError> {
    // By default the allocator takes 128 MB at a time, which no memory limit would cover. A larger buffer than a block
    // gets just its own size.
    let memory_hints = wgpu::MemoryHints::Manual { suballocated_device_memory_block_size: 4 << 20..4 << 20 };
    let mut descriptor = wgpu::DeviceDescriptor { memory_hints, ..descriptor.clone() };
    if adapter.get_info().vendor == MESA {
        descriptor.required_limits.max_uniform_buffers_per_shader_stage = LAVAPIPE_UNIFORM_BUFFERS;
    }
    adapter.request_device(&descriptor).await
}

/// Compiles on a thread of its own, since a driver can take seconds.
pub(crate) async fn compile(device: wgpu::Device, source: PipelineSource) -> Result<Pipeline, String> {
    let (report, outcome) = oneshot::channel();
    let compile = move || {
        let ((pipeline, prepared), pending_error) = scoped(&device, || {
            let prepared = source.prepare(&device);
            (source.link(&device, &prepared), prepared)
        });
        // An error in the source is explained only by the module.
        let explain = |error: String| {
            let messages = block_on(prepared.module.get_compilation_info()).messages;
            Err(messages.into_iter().next().map_or(error, |first| first.message))
        };
        report.send(block_on(pending_error).map_or(Ok(pipeline), explain)).ok();
    };
    // Shader compilers recurse deeply.
    let builder = thread::Builder::new().name("tabswarm-compile".into()).stack_size(16 << 20);
    builder.spawn(compile).map_err(|error| error.to_string())?;
    outcome.await.unwrap_or_else(|_| Err("the compiler crashed".into()))
}

/// Native wgpu reports that itself, when it is asked for the mapping.
pub(crate) fn is_unmapped(_: &wgpu::Buffer) -> bool {
    false
}

pub(crate) fn append_mapped(bytes: &mut Vec<u8>, view: &wgpu::BufferView) {
    bytes.extend_from_slice(view);
}

/// A process lends each of its GPUs once, so it has nobody to take turns with.
pub(crate) struct SubmitLock;

impl SubmitLock {
    pub async fn is_awaited() -> bool {
        false
    }

    pub async fn take() -> Self {
        Self
    }
}

/// Native wgpu runs its callbacks only when polled. This thread polls while there is something to wait for.
///
/// It goes through wgpu-core, since wgpu's own `poll` panics when the GPU is reset.
pub(crate) struct Poller(Option<(mpsc::Sender<Option<u64>>, thread::JoinHandle<()>)>);

impl Poller {
    pub fn start(device: &wgpu::Device) -> Self {
        let (sender, submissions) = mpsc::channel();
        let device = device.as_core().expect("a native device is wgpu-core's");
        let thread = thread::spawn(move || {
            for submission_index in submissions {
                let step = PollType::Wait { submission_index, timeout: Some(WAIT_STEP) };
                while matches!(device.poll(step.clone()), Err(WaitIdleError::Timeout)) {}
            }
        });
        Self(Some((sender, thread)))
    }

    /// Call it after the callbacks that depend on the submission are registered.
    pub fn wait_for_last_submit(&self, queue: &wgpu::Queue) {
        if let (Some(queue), Some((sender, _))) = (queue.as_core(), &self.0) {
            // Only this call tells the submission's number.
            sender.send(queue.on_submitted_work_done(Box::new(|| {}))).ok();
        }
    }
}

/// The thread holds the device, and a process that exits while it is being closed can crash in the driver.
impl Drop for Poller {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}

/// The indices of the adapters to offer, best first.
///
/// Not every backend tells identical cards apart, so each model is taken from just one: that which sees most of them.
fn distinct_cards(infos: &[wgpu::AdapterInfo]) -> Vec<usize> {
    // Vulkan lists a card once for each driver. Direct3D gives all cards of one model the first one's bus.
    let is_repeat = |index: usize| {
        let card = |info: &wgpu::AdapterInfo| (info.backend, info.device_pci_bus_id.clone());
        infos[index].backend == Backend::Vulkan
            && !infos[index].device_pci_bus_id.is_empty()
            && infos[..index].iter().any(|info| card(info) == card(&infos[index]))
    };
    let chosen_backend = |model: &wgpu::AdapterInfo| {
        let seen_by = |backend: &Backend| {
            let cards = (0..infos.len()).filter(|&index| !is_repeat(index)).map(|index| &infos[index]);
            cards
                .filter(|info| (info.vendor, info.device, info.backend) == (model.vendor, model.device, *backend))
                .count()
        };
        // The last of equals wins.
        [Backend::Dx12, Backend::Vulkan, Backend::Metal].into_iter().max_by_key(seen_by)
    };
    let mut indices: Vec<_> = (0..infos.len())
        .filter(|&index| Some(infos[index].backend) == chosen_backend(&infos[index]) && !is_repeat(index))
        .collect();
    indices.sort_by_key(|&index| match infos[index].device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    indices
}

/// The name that browsers give the same vendor.
fn vendor_name(info: &wgpu::AdapterInfo) -> String {
    let name = match info.vendor {
        _ if info.name.starts_with("Apple") => "apple",
        0x1002 | 0x1022 => "amd",
        0x1010 => "img-tec",
        MESA => "mesa",
        0x106b => "apple",
        0x10de => "nvidia",
        0x13b5 => "arm",
        0x1414 => "microsoft",
        0x14e4 => "broadcom",
        0x1ae0 => "google",
        0x5143 => "qualcomm",
        0x8086 => "intel",
        other => return format!("{other:#06x}"),
    };
    name.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(vendor: u32, device_type: DeviceType, backend: Backend, bus: &str) -> wgpu::AdapterInfo {
        wgpu::AdapterInfo { vendor, device_pci_bus_id: bus.into(), ..wgpu::AdapterInfo::new(device_type, backend) }
    }

    #[test]
    fn each_card_is_listed_once_and_discrete_ones_come_first() {
        let infos = [
            card(0x8086, DeviceType::IntegratedGpu, Backend::Dx12, ""),
            card(0x10de, DeviceType::DiscreteGpu, Backend::Dx12, ""),
            card(0x10de, DeviceType::DiscreteGpu, Backend::Dx12, ""),
            card(0x10de, DeviceType::DiscreteGpu, Backend::Vulkan, "0000:01:00.0"),
            card(0x10de, DeviceType::DiscreteGpu, Backend::Vulkan, "0000:02:00.0"),
            // The same card through a second Vulkan driver.
            card(0x10de, DeviceType::DiscreteGpu, Backend::Vulkan, "0000:02:00.0"),
        ];
        assert_eq!(distinct_cards(&infos), [3, 4, 0]);
    }

    #[test]
    fn identical_cards_that_only_direct3d_sees_each_count() {
        let twin = || card(0x10de, DeviceType::DiscreteGpu, Backend::Dx12, "0000:01:00.0");
        assert_eq!(distinct_cards(&[twin(), twin()]), [0, 1]);
    }
}
