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

/// A copy in steps must clear its room first. One of this much holds the thread for some 10 ms.
const MOST_AT_ONCE_BYTES: usize = 32 << 20;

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
    let gpu = &stream.gpu;
    let ledger_offset = spans.iter().map(|(_, span)| padded_bytes(span)).sum::<u64>();
    let total_bytes = ledger_offset + wgpu::MAP_ALIGNMENT;
    let staging = gpu.memory.buffer(&gpu.device, total_bytes, READABLE).await?;
    staging.is_reusable.set(false);
    let expected = stream.encode(|encoder| {
        let mut offset = 0;
        for (buffer, span) in spans {
            stream.rely_on(buffer);
            let len_bytes = (span.end - span.start).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
            encoder.copy_buffer_to_buffer(&buffer.raw, span.start, &staging.raw, offset, len_bytes);
            offset += padded_bytes(span);
        }
        encoder.copy_buffer_to_buffer(&gpu.ledger.counter, 0, &staging.raw, ledger_offset, LEDGER_BYTES);
        gpu.ledger.expected()
    });
    map(stream, &staging).await?;
    let mut counter = [0; wgpu::MAP_ALIGNMENT as usize];
    copy_mapped(&staging, ledger_offset, &mut counter)?;
    if !counter.starts_with(&expected) || stream.is_disbelieved() {
        return Err(stream.left_undone("a submit"));
    }

    let (mut contents, mut offset) = (Vec::with_capacity(spans.len()), 0);
    for (_, span) in spans {
        let len_bytes = padded_bytes(span) as usize;
        let mut bytes = match len_bytes {
            1..=MOST_AT_ONCE_BYTES => backend::mapped_to_vec(&mapped(&staging, offset, len_bytes)?),
            _ => Vec::with_capacity(len_bytes),
        };
        yield_if_due().await;
        while bytes.len() < len_bytes {
            let start = bytes.len();
            bytes.resize(len_bytes.min(start + COPY_STEP_BYTES), 0);
            copy_mapped(&staging, offset + start as u64, &mut bytes[start..])?;
            yield_if_due().await;
        }
        offset += len_bytes as u64;
        bytes.truncate((span.end - span.start) as usize);
        contents.push(bytes);
    }
    staging.raw.unmap();
    staging.is_reusable.set(true);
    Ok(contents)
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

fn copy_mapped(staging: &Buffer, offset: u64, into: &mut [u8]) -> Result<(), PieceError> {
    mapped(staging, offset, into.len()).map(|view| backend::copy_mapped(&view, into))
}

fn mapped(staging: &Buffer, offset: u64, len_bytes: usize) -> Result<wgpu::BufferView, PieceError> {
    if backend::is_unmapped(&staging.raw) {
        return Err(device_failed("it was lost during a readback"));
    }
    staging.raw.get_mapped_range(offset..offset + len_bytes as u64).map_err(device_failed)
}

fn padded_bytes(span: &Range<u64>) -> u64 {
    (span.end - span.start).next_multiple_of(wgpu::MAP_ALIGNMENT)
}
