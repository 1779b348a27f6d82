//! Tests on native wgpu. Without a GPU they need a software Vulkan driver, such as Mesa's.
//!
//! They are inside the crate so that they can hold a device to WebGPU's default limits, and use its buffer handles.

mod device;
mod matmul;
mod ops;
mod shader;

use std::rc::Rc;

use tabswarm_platform::block_on;

use crate::{Device, backend, check_support, gpu::Gpu};

/// Stands in for the probe, where a test starts below [`Device`].
const GFLOPS: f64 = 10.0;

/// A device with all that the adapter offers.
pub async fn open_in_full() -> Rc<Gpu> {
    let adapter = check_support().await.unwrap();
    let (device, queue) = adapter.open().await.unwrap();
    let gpu = Gpu::new(adapter, device, queue).await.unwrap();
    gpu.gflops.set(GFLOPS);
    gpu
}

/// A device with only what every WebGPU device has.
pub async fn open_with_default_limits() -> Rc<Gpu> {
    let adapter = check_support().await.unwrap();
    let handle = adapter.handle.adapter().await.unwrap();
    let (device, queue) = backend::request_device(&handle, &Default::default()).await.unwrap();
    let gpu = Gpu::new(adapter, device, queue).await.unwrap();
    gpu.gflops.set(GFLOPS);
    gpu
}

pub fn with_gpu(test: impl AsyncFnOnce(Rc<Gpu>)) {
    block_on(async { test(open_with_default_limits().await).await });
}

fn with_device(test: impl AsyncFnOnce(Device)) {
    with_gpu(async |gpu| test(Device::measure(gpu).await.unwrap()).await);
}

/// It goes up by one with each submit.
fn ledger_count(gpu: &Gpu) -> u32 {
    u32::from_le_bytes(gpu.ledger.expected())
}
