//! Running kernels over buffers that are on the device, and leaving the results there.

use std::{ops::Range, rc::Rc};

use tabswarm_protocol::PieceError;

use crate::{
    fault::overrun,
    memory::Buffer,
    pipeline::Pipeline,
    sizer::{SubmitSizer, TARGET},
    stream::CommandStream,
    timeline::TimedDispatch,
};

/// Errors are collected once a long piece has this many pending.
const MAX_PENDING_ERRORS: usize = 64;

/// The bind groups of a pipeline that takes only whole buffers, in the order of their bindings.
pub(crate) fn bind(stream: &CommandStream, pipeline: &Pipeline, buffers: &[&Buffer]) -> [wgpu::BindGroup; 1] {
    buffers.iter().for_each(|buffer| stream.rely_on(buffer));
    let bindings: Vec<_> = buffers.iter().map(|buffer| buffer.binding()).collect();
    [stream.create(|device| pipeline.bind(device, &bindings))]
}

/// Runs `units` as short submits, keeping to the device's share.
///
/// `encode` is called for each submit with the units that would suit it, and returns where it stopped: after one at
/// least. It may write its parameters through the queue, to a buffer that only these dispatches use. This returns once
/// the last submit is queued. A readback that follows at once goes ahead of the next piece's work.
pub(crate) async fn in_submits(
    stream: &CommandStream,
    sizer: &Rc<SubmitSizer>,
    mut units: Range<u64>,
    mut encode: impl FnMut(&wgpu::Queue, &mut wgpu::CommandEncoder, Range<u64>) -> u64,
) -> Result<(), PieceError> {
    let gpu = &stream.gpu;
    let (turn, is_untimed) = (gpu.timeline.line_up(), || sizer.latest().is_none());
    while !units.is_empty() {
        let forecast = || sizer.forecast(sizer.next_units(units.end - units.start));
        let lock = stream.unless_overrun(turn.ready(forecast)).await?;
        if sizer.has_overrun.get() {
            return Err(overrun());
        }
        let wanted = units.start..units.start + sizer.next_units(units.end - units.start);
        let (sizer, status) = (sizer.clone(), stream.status.clone());
        let dispatch = TimedDispatch { units: wanted.end - wanted.start, sizer, status, lock };
        if !gpu.batch.has_room_for(&dispatch) {
            gpu.batch.flush();
            continue;
        }
        let end = stream.encode(|encoder| encode(&gpu.queue, encoder, wanted));
        let dispatch = TimedDispatch { units: end - units.start, ..dispatch };
        turn.spend(&dispatch);
        gpu.batch.time(dispatch);
        units.start = end;
        // Where one workgroup takes long, a submit of the first size wastes most of the GPU.
        if !units.is_empty() && is_untimed() && gpu.timeline.latency.get() < TARGET / 4 {
            gpu.batch.flush();
            stream.unless_overrun(gpu.timeline.changed.until(|| (!is_untimed()).then_some(()))).await?;
        }
        if stream.status.pending_errors.borrow().len() >= MAX_PENDING_ERRORS {
            stream.collect_errors(MAX_PENDING_ERRORS / 2).await?;
        }
    }
    Ok(())
}

/// As [`in_submits`], for commands that are known to be short enough for one.
pub(crate) async fn once(stream: &CommandStream, encode: impl Fn(&mut wgpu::CommandEncoder)) -> Result<(), PieceError> {
    in_submits(stream, &Rc::new(SubmitSizer::new(1)), 0..1, |_, encoder, units| {
        encode(encoder);
        units.end
    })
    .await
}
