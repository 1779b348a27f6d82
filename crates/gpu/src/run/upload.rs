//! Putting arrays on the device, where they are cached by their contents.

use std::{pin::pin, rc::Rc};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use tabswarm_data::ArrayData;
use tabswarm_platform::breathe;
use tabswarm_protocol::{Hash, PieceError};

use super::{Run, SLICE_BYTES};
use crate::memory::Buffer;

/// A write of this much needs no new staging memory.
const SMALL_WRITE_BYTES: usize = 4 << 10;
/// Uploads are staged until the next submit, so a long one is flushed this often.
const FLUSH_BYTES: u64 = 32 << 20;

impl Run {
    /// `array` on the device, followed by zeros up to a multiple of 16 bytes. It is uploaded only if it is not cached,
    /// and other pieces share it, so never write to it.
    pub async fn array(&self, array: &ArrayData) -> Result<Rc<Buffer>, PieceError> {
        let slot = self.gpu.memory.array_slot(array.id);
        let mut cached = slot.lock().await;
        if let Some(buffer) = cached.as_ref().filter(|buffer| buffer.len_bytes == array.len_bytes()) {
            return Ok(buffer.clone());
        }
        let buffer = self.buffer(array.len_bytes()).await?;
        self.upload(&buffer, array).await;
        Ok(cached.insert(Rc::new(buffer)).clone())
    }

    /// Caches an array from segments that come in any order. It gives up if they end early, or do not start on words.
    pub async fn preload(
        self,
        id: Hash,
        len_bytes: u64,
        segments: impl Stream<Item = (u64, Bytes)>,
    ) -> Result<(), PieceError> {
        let slot = self.gpu.memory.array_slot(id);
        let Some(mut cached) = slot.try_lock().filter(|cached| cached.is_none()) else { return Ok(()) };
        let buffer = self.buffer(len_bytes).await?;
        let (mut segments, mut written) = (pin!(segments), 0);
        while written < len_bytes {
            let (offset, segment) = segments.next().await.ok_or(PieceError::Cancelled)?;
            let end = offset + segment.len() as u64;
            if !offset.is_multiple_of(4) || end > len_bytes || (!end.is_multiple_of(4) && end < len_bytes) {
                return Err(PieceError::Cancelled);
            }
            let (words, odd) = segment.split_at(segment.len() & !3);
            self.write(&buffer, offset, words);
            if end == len_bytes {
                let mut last = odd.to_vec();
                last.resize(odd.len() + (end.next_multiple_of(16) - end) as usize, 0);
                self.write(&buffer, end - odd.len() as u64, &last);
            }
            self.flush_uploads();
            written += segment.len() as u64;
            breathe().await;
        }
        self.gpu.memory.uploaded_bytes.update(|total| total + len_bytes);
        self.finish().await?;
        *cached = Some(Rc::new(buffer));
        Ok(())
    }

    /// Writes must be whole words, and segments have any length, so the odd bytes of one are carried into the next.
    async fn upload(&self, buffer: &Buffer, array: &ArrayData) {
        let (mut offset, mut flushed) = (0, 0);
        let mut write = |bytes: &[u8]| {
            self.write(buffer, offset, bytes);
            offset += bytes.len() as u64;
            if offset - flushed >= FLUSH_BYTES {
                self.flush_uploads();
                flushed = offset;
            }
        };
        let mut carried = Vec::new();
        for slice in array.segments.iter().flat_map(|segment| segment.chunks(SLICE_BYTES)) {
            let (head, rest) = slice.split_at(slice.len().min(carried.len().next_multiple_of(16) - carried.len()));
            carried.extend_from_slice(head);
            if carried.len() == 16 {
                write(&std::mem::take(&mut carried));
            }
            let (whole, odd) = rest.split_at(rest.len() & !15);
            write(whole);
            carried.extend_from_slice(odd);
            breathe().await;
        }
        if !carried.is_empty() || buffer.len_bytes == 0 {
            carried.resize(16, 0);
            write(&carried);
        }
        self.gpu.memory.uploaded_bytes.update(|total| total + buffer.len_bytes);
    }

    /// Writes to a buffer, as [`checked`](Self::checked) would. Each error scope costs more than a small write does.
    fn write(&self, buffer: &Buffer, offset: u64, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if bytes.len() > SMALL_WRITE_BYTES || self.gpu.batch.holds_commands_of(&self.tally) {
            self.checked(|_, queue| queue.write_buffer(&buffer.raw, offset, bytes));
        } else {
            self.create(|_| self.gpu.queue.write_buffer(&buffer.raw, offset, bytes));
        }
    }

    fn flush_uploads(&self) {
        self.submit(|_| {});
        self.gpu.flush();
    }
}
