//! Uploading a large input to the GPU while it is still arriving, so that its piece can start with the last chunk.

use bytes::Bytes;
use futures::channel::mpsc;
use tabswarm_data::ChunkStore;
use tabswarm_gpu::Device;
use tabswarm_platform::spawn;
use tabswarm_protocol::{ArrayRef, ChunkRef};

/// A smaller array is uploaded within a few milliseconds.
const LEAST_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Preloads(Vec<Preload>);

/// Dropping it gives up the upload, unless every segment has been passed on.
struct Preload {
    array: ArrayRef,
    /// Each with its place among the joined chunks.
    missing: Vec<(u64, ChunkRef)>,
    segments: mpsc::UnboundedSender<(u64, Bytes)>,
}

impl Preloads {
    /// Passes on the chunks that have come, and leaves one upload under way for each large array of `awaited`.
    pub fn update<'a>(&mut self, awaited: impl Iterator<Item = &'a ArrayRef>, chunks: &ChunkStore, device: &Device) {
        self.0.iter_mut().for_each(|preload| preload.feed(chunks));
        let awaited: Vec<_> = awaited.filter(|array| array.len_bytes >= LEAST_BYTES).collect();
        self.0.retain(|preload| awaited.contains(&&preload.array));
        for array in awaited {
            if !self.0.iter().any(|preload| preload.array == *array) {
                self.0.push(Preload::start(array.clone(), chunks, device.clone()));
            }
        }
    }
}

impl Preload {
    fn start(array: ArrayRef, chunks: &ChunkStore, device: Device) -> Self {
        let (segments, arriving) = mpsc::unbounded();
        let (id, len_bytes) = (array.id(), array.len_bytes);
        spawn(async move { device.preload(id, len_bytes, arriving).await });
        let mut preload = Self::new(array, segments);
        preload.feed(chunks);
        preload
    }

    fn new(array: ArrayRef, segments: mpsc::UnboundedSender<(u64, Bytes)>) -> Self {
        let place =
            |end: &mut u64, chunk: &ChunkRef| Some((std::mem::replace(end, *end + u64::from(chunk.len_bytes)), *chunk));
        Self { missing: array.chunks.iter().scan(0, place).collect(), array, segments }
    }

    fn feed(&mut self, chunks: &ChunkStore) {
        let skip = u64::from(self.array.skip_bytes);
        self.missing.retain(|&(place, chunk)| {
            let Some(bytes) = chunks.get(&chunk.hash).filter(|bytes| bytes.len() == chunk.len_bytes as usize) else {
                return true;
            };
            let inside = |at: u64| at.saturating_sub(place).min(chunk.len_bytes.into()) as usize;
            let segment = bytes.slice(inside(skip)..inside(skip.saturating_add(self.array.len_bytes)));
            // The device may have given up, and then the piece uploads the array itself.
            self.segments.unbounded_send((place.saturating_sub(skip), segment)).ok();
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;
    use tabswarm_platform::block_on;

    use super::*;

    #[test]
    fn each_byte_of_a_slice_is_passed_on_once_at_its_offset_whatever_the_order_of_the_chunks() {
        let chunks: [&[u8]; 5] = [b"outside", b"abcd", b"same", b"same", b"wxyz"];
        let slice = ArrayRef::whole(chunks.map(ChunkRef::of).into()).slice(8..21);
        let (sender, segments) = mpsc::unbounded();
        let (mut preload, mut store) = (Preload::new(slice, sender), ChunkStore::default());
        for chunk in [chunks[4], chunks[1], chunks[0], chunks[2]] {
            store.insert(ChunkRef::of(chunk).hash, Bytes::from_static(chunk));
            preload.feed(&store);
        }
        drop(preload);
        let expected = [(11, "wx"), (0, "bcd"), (3, "same"), (7, "same")].map(|(at, text)| (at, Bytes::from(text)));
        assert_eq!(block_on(segments.collect::<Vec<_>>()), expected);
    }
}
