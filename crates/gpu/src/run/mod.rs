//! One piece's use of the device: what an executor calls to upload, dispatch and read back.
//!
//! A run is cancelled by dropping its future, which can happen at any `await`.

mod upload;

use std::{ops::Range, pin::pin, rc::Rc, time::Duration};

use futures::{
    channel::oneshot,
    future::{Either, join_all, select},
};
use tabswarm_platform::breathe;
use tabswarm_protocol::{ErrorCode, PieceError, SwarmError};

use crate::{
    backend,
    batch::Dispatch,
    gpu::{Gpu, device_failed, scoped, validated},
    memory::{BINDABLE, Buffer, READABLE},
    pace::Pace,
    timeline::Tally,
};

/// Copying this much holds the thread for a millisecond or two.
const SLICE_BYTES: usize = 1 << 20;
/// Verdicts are collected once a long piece has this many waiting.
const MAX_WAITING_VERDICTS: usize = 64;

pub(crate) struct Run {
    pub gpu: Rc<Gpu>,
    tally: Rc<Tally>,
    stray_errors_before: u64,
}

impl Run {
    pub fn new(gpu: &Rc<Gpu>) -> Self {
        gpu.count_running(1);
        let stray_errors_before = gpu.stray_errors().0;
        Self { gpu: gpu.clone(), tally: Rc::default(), stray_errors_before }
    }

    /// Allocates or writes through wgpu, after all the commands that the run has submitted. An error fails the piece.
    pub fn checked<T>(&self, calls: impl FnOnce(&wgpu::Device, &wgpu::Queue) -> T) -> T {
        if self.gpu.batch.holds_commands_of(&self.tally) {
            self.gpu.flush();
        }
        let (value, verdict) = scoped(&self.gpu.device, || calls(&self.gpu.device, &self.gpu.queue));
        self.tally.verdicts.borrow_mut().push(verdict);
        value
    }

    /// Makes something small, such as a bind group. An error fails the piece.
    pub fn create<T>(&self, calls: impl FnOnce(&wgpu::Device) -> T) -> T {
        let (value, verdict) = validated(&self.gpu.device, || calls(&self.gpu.device));
        self.tally.verdicts.borrow_mut().push(verdict);
        value
    }

    /// A storage or uniform buffer with any contents: clear or write it first.
    pub async fn buffer(&self, len_bytes: u64) -> Result<Buffer, PieceError> {
        self.gpu.memory.buffer(&self.gpu.device, len_bytes, BINDABLE).await
    }

    /// Submits commands that take no time to speak of, such as clears and copies, without waiting for a turn.
    pub fn submit<T>(&self, encode: impl FnOnce(&mut wgpu::CommandEncoder) -> T) -> T {
        self.gpu.enqueue(&self.tally, encode)
    }

    /// Runs `units` as short submits, keeping to the device's share.
    ///
    /// `encode` is called for each submit with the units that would suit it, and returns where it stopped: after one at
    /// least. It may write its parameters through the queue, to a buffer that only these dispatches use. This returns once
    /// the last submit is queued; call [`read`](Self::read) next, so that the copy goes ahead of the next piece's work.
    pub async fn dispatch(
        &self,
        pace: &Rc<Pace>,
        mut units: Range<u64>,
        mut encode: impl FnMut(&wgpu::Queue, &mut wgpu::CommandEncoder, Range<u64>) -> u64,
    ) -> Result<(), PieceError> {
        let turn = self.gpu.timeline.line_up();
        while !units.is_empty() {
            let forecast = || pace.forecast(pace.next_units(units.end - units.start));
            let baton = self.unless_overrun(turn.ready(forecast)).await?;
            if pace.has_overrun.get() {
                return Err(overrun());
            }
            let wanted = units.start..units.start + pace.next_units(units.end - units.start);
            let dispatch =
                Dispatch { units: wanted.end - wanted.start, pace: pace.clone(), tally: self.tally.clone(), baton };
            if !self.gpu.batch.has_room_for(&dispatch) {
                self.gpu.flush();
                continue;
            }
            let end = self.submit(|encoder| encode(&self.gpu.queue, encoder, wanted));
            let dispatch = Dispatch { units: end - units.start, ..dispatch };
            turn.spend(&dispatch);
            self.gpu.batch.time(dispatch);
            units.start = end;
            if self.tally.verdicts.borrow().len() >= MAX_WAITING_VERDICTS {
                self.collect_verdicts(MAX_WAITING_VERDICTS / 2).await?;
            }
        }
        Ok(())
    }

    /// The bytes of each buffer once all that was submitted has run, in one round trip.
    pub async fn read<const N: usize>(&self, buffers: [&Buffer; N]) -> Result<[Vec<u8>; N], PieceError> {
        let mut contents = self.read_spans(&buffers.map(|buffer| (buffer, 0..buffer.len_bytes))).await?.into_iter();
        Ok([(); N].map(|()| contents.next().unwrap_or_default()))
    }

    /// As [`read`](Self::read), for spans that start at multiples of 4.
    pub async fn read_spans(&self, spans: &[(&Buffer, Range<u64>)]) -> Result<Vec<Vec<u8>>, PieceError> {
        let padded = |span: &Range<u64>| (span.end - span.start).next_multiple_of(wgpu::MAP_ALIGNMENT);
        let total_bytes = spans.iter().map(|(_, span)| padded(span)).sum::<u64>().max(wgpu::MAP_ALIGNMENT);
        let staging = self.gpu.memory.buffer(&self.gpu.device, total_bytes, READABLE).await?;
        staging.is_reusable.set(false);
        let (report_mapped, mapped) = oneshot::channel();
        self.submit(|encoder| {
            let mut offset = 0;
            for (buffer, span) in spans {
                let len_bytes = (span.end - span.start).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
                encoder.copy_buffer_to_buffer(&buffer.raw, span.start, &staging.raw, offset, len_bytes);
                offset += padded(span);
            }
        });
        let raw = staging.raw.clone();
        self.gpu.batch.after_submit(move || {
            raw.map_async(wgpu::MapMode::Read, ..total_bytes, |outcome| {
                report_mapped.send(outcome).ok();
            });
        });
        let is_mapped = matches!(self.unless_overrun(mapped).await?, Ok(Ok(())));
        self.collect_verdicts(usize::MAX).await?;
        if !is_mapped {
            return Err(device_failed("its result could not be read back"));
        }

        let (mut contents, mut offset) = (Vec::with_capacity(spans.len()), 0);
        for (_, span) in spans {
            let len_bytes = padded(span) as usize;
            let mut bytes = Vec::with_capacity(len_bytes);
            while bytes.len() < len_bytes {
                let start = bytes.len();
                bytes.resize(len_bytes.min(start + SLICE_BYTES), 0);
                let end = offset + (bytes.len() - start) as u64;
                backend::copy_mapped(
                    &staging.raw.get_mapped_range(offset..end).map_err(device_failed)?,
                    &mut bytes[start..],
                );
                offset = end;
                breathe().await;
            }
            bytes.truncate((span.end - span.start) as usize);
            contents.push(bytes);
        }
        staging.raw.unmap();
        staging.is_reusable.set(true);
        Ok(contents)
    }

    /// Waits for the run's submits, and gives their time if nothing went wrong.
    pub async fn finish(self) -> Result<Duration, PieceError> {
        let is_done = || (self.tally.in_flight.get() == 0).then_some(());
        self.unless_overrun(self.gpu.timeline.changed.until(is_done)).await?;
        self.collect_verdicts(usize::MAX).await?;
        match self.gpu.stray_errors() {
            (count, message) if count > self.stray_errors_before => Err(device_failed(message)),
            _ => Ok(self.tally.busy.get()),
        }
    }

    async fn collect_verdicts(&self, most: usize) -> Result<(), PieceError> {
        let count = self.tally.verdicts.borrow().len().min(most);
        let oldest: Vec<_> = self.tally.verdicts.borrow_mut().drain(..count).collect();
        match join_all(oldest).await.into_iter().flatten().next() {
            Some(error) => {
                // An upload may be what failed.
                self.gpu.memory.forget_arrays();
                Err(device_failed(error))
            }
            None => Ok(()),
        }
    }

    async fn unless_overrun<T>(&self, wait: impl Future<Output = T>) -> Result<T, PieceError> {
        let has_overrun = self.gpu.timeline.changed.until(|| self.tally.has_overrun.get().then_some(()));
        match select(pin!(has_overrun), pin!(wait)).await {
            Either::Left(_) => Err(overrun()),
            Either::Right((value, _)) => Ok(value),
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.gpu.memory.trim();
        self.gpu.count_running(-1);
    }
}

fn overrun() -> PieceError {
    let message = "the kernel held the GPU for seconds in one submit, so this device will not run it again; \
        give each invocation less to do, and use more items";
    PieceError::Refused(SwarmError::new(ErrorCode::KernelOverrun, message))
}

#[cfg(test)]
mod tests {
    use tabswarm_data::ArrayData;
    use tabswarm_platform::block_on;

    use super::*;
    use crate::{check_support, pipeline::PipelineSource};

    fn with_gpu(test: impl AsyncFnOnce(Rc<Gpu>)) {
        block_on(async { test(Gpu::open(check_support().await.unwrap(), true).await.unwrap()).await });
    }

    #[test]
    fn an_invalid_call_fails_its_run_inside_a_scope_or_out_and_the_next_run_works() {
        with_gpu(async |gpu| {
            for is_scoped in [true, false] {
                let run = Run::new(&gpu);
                let buffer = run.buffer(16).await.unwrap();
                let write_past_the_end = || gpu.queue.write_buffer(&buffer.raw, 1 << 20, &[0; 4]);
                if is_scoped {
                    run.checked(|_, _| write_past_the_end())
                } else {
                    write_past_the_end()
                }
                assert!(matches!(run.finish().await, Err(PieceError::Device(_))));
            }
            let run = Run::new(&gpu);
            let array = run.array(&ArrayData::new(b"seven b"[..].into())).await.unwrap();
            assert_eq!(run.read([&array]).await.unwrap(), [b"seven b"]);
            run.finish().await.unwrap();
        });
    }

    #[test]
    fn a_buffer_is_not_reused_ahead_of_the_commands_of_a_dropped_run() {
        with_gpu(async |gpu| {
            let dropped = Run::new(&gpu);
            let buffer = dropped.buffer(4).await.unwrap();
            dropped.submit(|encoder| encoder.clear_buffer(&buffer.raw, 0, None));
            drop((buffer, dropped));
            let run = Run::new(&gpu);
            let array = run.array(&ArrayData::new(b"kept"[..].into())).await.unwrap();
            assert_eq!(run.read([&array]).await.unwrap(), [b"kept"]);
        });
    }

    #[test]
    fn a_shader_that_does_not_compile_is_refused_with_the_compilers_words() {
        with_gpu(async |gpu| {
            let source =
                PipelineSource::of_buffers("@compute @workgroup_size(1) fn main() { nonsense(); }".into(), &[]);
            let Err(PieceError::Refused(error)) = gpu.pipeline(&Rc::new(source)).await else { panic!("it compiled") };
            assert!(error.code == ErrorCode::InvalidShader && error.message.contains("nonsense"), "{error}");
        });
    }
}
