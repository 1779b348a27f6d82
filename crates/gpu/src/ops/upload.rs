//! Putting bytes on the device: in a buffer of the caller's, or in the cache of arrays by their contents.

use std::{pin::pin, rc::Rc};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use tabswarm_data::ArrayData;
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{Hash, PieceError};

use crate::{
    memory::{Buffer, COPY_STEP_BYTES},
    stream::CommandStream,
};

/// A write of this much needs no new staging memory.
const SMALL_WRITE_BYTES: usize = 4 << 10;
/// Uploads are staged until the next submit, so a long one is flushed this often.
const FLUSH_BYTES: u64 = 8 << 20;
/// Chromium takes a write of this much at twice the speed of a smaller one.
const WRITE_STEP_BYTES: usize = 4 << 20;

/// `array` on the device, followed by zeros up to a multiple of 16 bytes. It is uploaded only if it is not cached,
/// and other pieces share it, so never write to it.
pub(crate) async fn array(stream: &CommandStream, array: &ArrayData) -> Result<Rc<Buffer>, PieceError> {
    let slot = stream.gpu.memory.array_slot(array.id, array.name);
    let mut cached = slot.lock().await;
    if let Some(buffer) = cached.as_ref().filter(|buffer| buffer.len_bytes == array.len_bytes()) {
        return Ok(buffer.clone());
    }
    if array.on_device_bytes > 0 {
        return Err(PieceError::InputGone);
    }
    let buffer = stream.buffer(array.len_bytes()).await?;
    write_segments(stream, &buffer, &array.segments).await;
    Ok(cached.insert(Rc::new(buffer)).clone())
}

/// Caches an array from segments that come in any order. It gives up if they end early, or do not start on words.
pub(crate) async fn preload(
    stream: CommandStream,
    id: Hash,
    len_bytes: u64,
    segments: impl Stream<Item = (u64, Bytes)>,
) -> Result<(), PieceError> {
    let slot = stream.gpu.memory.array_slot(id, None);
    let Some(mut cached) = slot.try_lock().filter(|cached| cached.is_none()) else { return Ok(()) };
    let buffer = stream.buffer(len_bytes).await?;
    let (mut segments, mut written) = (pin!(segments), 0);
    while written < len_bytes {
        let (offset, segment) = segments.next().await.ok_or(PieceError::Cancelled)?;
        let end = offset + segment.len() as u64;
        if !offset.is_multiple_of(4) || end > len_bytes || (!end.is_multiple_of(4) && end < len_bytes) {
            return Err(PieceError::Cancelled);
        }
        let (words, odd) = segment.split_at(segment.len() & !3);
        write(&stream, &buffer, offset, words);
        if end == len_bytes {
            let mut last = odd.to_vec();
            last.resize(odd.len() + (end.next_multiple_of(16) - end) as usize, 0);
            write(&stream, &buffer, end - odd.len() as u64, &last);
        }
        flush(&stream);
        written += segment.len() as u64;
        yield_if_due().await;
    }
    stream.finish().await?;
    *cached = Some(Rc::new(buffer));
    Ok(())
}

/// Writes `segments` to the start of `buffer`, and follows them with zeros as [`array`] does.
pub(crate) async fn write_segments(stream: &CommandStream, buffer: &Buffer, segments: &[impl AsRef<[u8]>]) {
    let (mut offset, mut flushed) = (0, 0);
    let mut append = |bytes: &[u8]| {
        write(stream, buffer, offset, bytes);
        offset += bytes.len() as u64;
        if offset - flushed >= FLUSH_BYTES {
            flush(stream);
            flushed = offset;
        }
    };
    // A write must be whole words, and a small one costs nearly as much as a step, so short segments are gathered.
    let mut gathered = Vec::new();
    for mut slice in segments.iter().flat_map(|segment| segment.as_ref().chunks(WRITE_STEP_BYTES)) {
        if gathered.len().is_multiple_of(16) && slice.len() >= COPY_STEP_BYTES {
            append(&std::mem::take(&mut gathered));
            let (most, rest) = slice.split_at(slice.len() & !15);
            append(most);
            slice = rest;
        }
        gathered.extend_from_slice(slice);
        if gathered.len() >= COPY_STEP_BYTES {
            let most = gathered.len() & !15;
            append(&gathered[..most]);
            gathered.drain(..most);
        }
        yield_if_due().await;
    }
    if !gathered.is_empty() || buffer.len_bytes == 0 {
        gathered.resize(gathered.len().max(1).next_multiple_of(16), 0);
        append(&gathered);
    }
}

/// Sets every word of `buffer` from `offset` on to `bits`.
pub(crate) async fn fill(stream: &CommandStream, buffer: &Buffer, mut offset: u64, bits: u32) {
    let step_bytes = buffer.len_bytes.min(COPY_STEP_BYTES as u64);
    let words = bits.to_le_bytes().repeat(step_bytes as usize / 4);
    while offset < buffer.len_bytes {
        let len_bytes = (buffer.len_bytes - offset).min(step_bytes);
        stream.checked(|_, queue| queue.write_buffer(&buffer.raw, offset, &words[..len_bytes as usize]));
        offset += len_bytes;
        yield_if_due().await;
    }
}

/// Writes to a buffer, as [`checked`](CommandStream::checked) would. Each error scope costs more than a small write does.
fn write(stream: &CommandStream, buffer: &Buffer, offset: u64, bytes: &[u8]) {
    if bytes.is_empty() {
        return;
    }
    if bytes.len() > SMALL_WRITE_BYTES || stream.has_waiting_commands() {
        stream.checked(|_, queue| queue.write_buffer(&buffer.raw, offset, bytes));
    } else {
        stream.create(|_| stream.gpu.queue.write_buffer(&buffer.raw, offset, bytes));
    }
}

fn flush(stream: &CommandStream) {
    stream.encode(|_| {});
    stream.gpu.batch.flush();
}
