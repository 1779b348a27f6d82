//! Copying buffers off the device, with the ledger's proof that every submit before the copy was run.

use std::ops::Range;

use futures::channel::oneshot;
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::PieceError;

use crate::{
    backend,
    fault::device_failed,
    ledger::LEDGER_BYTES,
    memory::{Buffer, COPY_STEP_BYTES, READABLE},
    stream::CommandStream,
};

/// Room for a span's padding, and for the little that usually follows it, so that neither moves a large vector.
const SLACK_BYTES: u64 = 64;

/// Spans of buffers that have left the device, and are still to be copied to where they are wanted.
pub(crate) struct Mapped {
    staging: Buffer,
    /// Of each span in `staging`.
    places: Vec<Range<u64>>,
}

/// The bytes of each buffer once all that was submitted has run, in one round trip. The buffers stay as they are.
pub(crate) async fn whole<const N: usize>(
    stream: &CommandStream,
    buffers: [&Buffer; N],
) -> Result<[Vec<u8>; N], PieceError> {
    let mut contents = spans(stream, &buffers.map(|buffer| (buffer, 0..buffer.len_bytes))).await?.into_iter();
    Ok([(); N].map(|()| contents.next().unwrap_or_default()))
}

/// As [`whole`], for spans that start at multiples of 4.
pub(crate) async fn spans(stream: &CommandStream, spans: &[(&Buffer, Range<u64>)]) -> Result<Vec<Vec<u8>>, PieceError> {
    let (mapped, mut contents) = (fetch(stream, spans).await?, Vec::with_capacity(spans.len()));
    for index in 0..spans.len() {
        contents.push(mapped.to_vec(index).await?);
    }
    mapped.release();
    Ok(contents)
}

/// As [`spans`], without the copies.
pub(crate) async fn fetch(stream: &CommandStream, spans: &[(&Buffer, Range<u64>)]) -> Result<Mapped, PieceError> {
    let (gpu, mut places, mut ledger_offset) = (&stream.gpu, Vec::new(), 0);
    for (_, span) in spans {
        places.push(ledger_offset..ledger_offset + span.end - span.start);
        ledger_offset += (span.end - span.start).next_multiple_of(wgpu::MAP_ALIGNMENT);
    }
    let total_bytes = ledger_offset + wgpu::MAP_ALIGNMENT;
    let staging = gpu.memory.buffer(&gpu.device, total_bytes, READABLE).await?;
    staging.is_reusable.set(false);
    let expected = stream.encode(|encoder| {
        for ((buffer, span), place) in spans.iter().zip(&places) {
            stream.rely_on(buffer);
            let len_bytes = (span.end - span.start).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
            encoder.copy_buffer_to_buffer(&buffer.raw, span.start, &staging.raw, place.start, len_bytes);
        }
        encoder.copy_buffer_to_buffer(&gpu.ledger.counter, 0, &staging.raw, ledger_offset, LEDGER_BYTES);
        gpu.ledger.expected()
    });
    map(stream, &staging).await?;
    let (mapped, mut counter) = (Mapped { staging, places }, Vec::new());
    mapped.copy(ledger_offset..total_bytes, &mut counter)?;
    if !counter.starts_with(&expected) || stream.is_disbelieved() {
        return Err(stream.left_undone("a submit"));
    }
    Ok(mapped)
}

impl Mapped {
    pub async fn to_vec(&self, index: usize) -> Result<Vec<u8>, PieceError> {
        let (place, mut bytes) = (&self.places[index], Vec::new());
        self.append(index, place.end - place.start, &mut bytes).await.map(|()| bytes)
    }

    /// Adds the first `len_bytes` of the span numbered `index` to `bytes`.
    pub async fn append(&self, index: usize, len_bytes: u64, bytes: &mut Vec<u8>) -> Result<(), PieceError> {
        let (start, end) = (self.places[index].start, self.places[index].start + len_bytes);
        bytes.reserve_exact((len_bytes + SLACK_BYTES) as usize);
        for step in (start..end).step_by(COPY_STEP_BYTES) {
            self.copy(step..end.min(step + COPY_STEP_BYTES as u64), bytes)?;
            yield_if_due().await;
        }
        Ok(())
    }

    /// Lets its buffer be used again. One that is only dropped is destroyed.
    pub fn release(self) {
        self.staging.raw.unmap();
        self.staging.is_reusable.set(true);
    }

    fn copy(&self, span: Range<u64>, bytes: &mut Vec<u8>) -> Result<(), PieceError> {
        if backend::is_unmapped(&self.staging.raw) {
            return Err(device_failed("it was lost during a readback"));
        }
        let padded = span.start..span.end.next_multiple_of(wgpu::MAP_ALIGNMENT);
        let len_bytes = bytes.len() + (span.end - span.start) as usize;
        backend::append_mapped(bytes, &self.staging.raw.get_mapped_range(padded).map_err(device_failed)?);
        bytes.truncate(len_bytes);
        Ok(())
    }
}

/// Maps `staging` once the commands that fill it have run without an error.
async fn map(stream: &CommandStream, staging: &Buffer) -> Result<(), PieceError> {
    let (report_mapped, outcome) = oneshot::channel();
    let (raw, len_bytes) = (staging.raw.clone(), staging.len_bytes);
    stream.gpu.batch.after_submit(move || {
        raw.map_async(wgpu::MapMode::Read, ..len_bytes, |outcome| {
            report_mapped.send(outcome).ok();
        });
    });
    let is_mapped = matches!(stream.unless_overrun(outcome).await?, Ok(Ok(())));
    stream.collect_errors(usize::MAX).await?;
    if is_mapped { Ok(()) } else { Err(device_failed("its result could not be read back")) }
}
