//! Times a device that has just been opened, and proves that it computes.

use std::{rc::Rc, time::Duration};

use tabswarm_platform::now;
use tabswarm_protocol::PieceError;

use crate::{
    fault::device_failed,
    gpu::Gpu,
    ops::{dispatch, readback},
    pipeline::PipelineSource,
    signal::Cancel,
    stream::CommandStream,
};

/// A typical core, of 128 lanes at 1.9 GHz. A device's speed tells about how many it has.
pub(crate) const CORE_FLOPS: f64 = 486e9;

/// 64 invocations make 64 rounds of 128 multiply-adds, in independent chains that a compiler cannot fold.
const WGSL: &str = include_str!("probe.wgsl");
const FLOPS_PER_WORKGROUP: f64 = 64.0 * 64.0 * 128.0 * 2.0;
/// A dispatch this long is timed to within a few percent.
const LONG_ENOUGH: Duration = Duration::from_millis(12);
/// The best of these counts: clocks ramp up, and other programs interrupt.
const SAMPLES: usize = 3;
/// No dispatch is started after this, so that joining stays quick on a slow or busy device.
const BUDGET: Duration = Duration::from_millis(500);
/// Some 250 TFLOP in one dispatch.
const LONGEST_SIDE: u32 = 1 << 14;

/// Fills in the device's speed and latency.
pub(crate) async fn measure(gpu: &Rc<Gpu>) -> Result<(), String> {
    gpu.unless_stopped(&Cancel::new(), time_dispatches(gpu)).await.map_err(|error| match error {
        PieceError::Cancelled | PieceError::InputGone => "it was closed".into(),
        PieceError::Overflow(error)
        | PieceError::Kernel(error)
        | PieceError::Refused(error)
        | PieceError::Device(error) => error.message,
    })
}

async fn time_dispatches(gpu: &Rc<Gpu>) -> Result<(), PieceError> {
    let source = PipelineSource::of_buffers(WGSL.into(), &[wgpu::BufferBindingType::Storage { read_only: false }]);
    let pipeline = gpu.compiler.pipeline(&Rc::new(source)).await?;
    let stream = CommandStream::new(gpu);
    let mark = stream.buffer(4).await?;
    let groups = dispatch::bind(&stream, &pipeline, &[&mark]);
    let time = async |side: u32| {
        let timed = CommandStream::new(gpu);
        dispatch::once(&timed, |encoder| pipeline.dispatch(encoder, &groups, [side, side, 1])).await?;
        timed.finish().await
    };

    // The first dispatch pays for whatever the driver had put off.
    time(1).await?;
    let started = now();
    let latency = time(1).await?.min(time(1).await?);
    gpu.timeline.latency.set(latency);
    let (mut side, mut samples) = (4, 0);
    let last_side = loop {
        // At least half of the time counts, or a noisy latency could make a slow device look fast.
        let took = time(side).await?;
        let working = took.saturating_sub(latency).max(took / 2).max(Duration::from_micros(100));
        let gflops = f64::from(side).powi(2) * FLOPS_PER_WORKGROUP / working.as_secs_f64() / 1e9;
        gpu.gflops.set(if samples == 0 { gflops } else { gpu.gflops.get().max(gflops) });
        let is_long_enough = took >= latency + LONG_ENOUGH || side >= LONGEST_SIDE;
        samples += usize::from(is_long_enough);
        if samples == SAMPLES || now() - started >= BUDGET.max(latency * 6) {
            break side;
        }
        if !is_long_enough {
            // Where completion is heard on a slow timer, there is time for only a few steps.
            side = (side * if latency > LONG_ENOUGH { 4 } else { 2 }).min(LONGEST_SIDE);
        }
    };

    let [marked] = readback::whole(&stream, [&mark]).await?;
    stream.finish().await?;
    if marked == last_side.to_le_bytes() { Ok(()) } else { Err(device_failed("a test kernel left no result")) }
}
