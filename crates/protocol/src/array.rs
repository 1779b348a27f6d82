//! Handles to immutable bytes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Hash, limits::CHUNK_BYTES};

/// Starts what stands for a hash in a named array. Nobody can find bytes whose hash does.
const NAME_MARK: &[u8; 16] = b"tabswarm by name";

/// One chunk, by its contents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ChunkRef {
    pub hash: Hash,
    pub len_bytes: u32,
}

impl ChunkRef {
    pub fn of(bytes: &[u8]) -> Self {
        Self { hash: Hash::of(bytes), len_bytes: bytes.len() as u32 }
    }
}

/// An array, a part of one, or a piece's result: `len_bytes` of the joined `chunks`, after `skip_bytes`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayRef {
    pub chunks: Vec<ChunkRef>,
    pub skip_bytes: u32,
    pub len_bytes: u64,
}

impl ArrayRef {
    /// All the bytes of `chunks`.
    pub fn whole(chunks: Vec<ChunkRef>) -> Self {
        let len_bytes = chunks.iter().map(|chunk| u64::from(chunk.len_bytes)).sum();
        Self { chunks, skip_bytes: 0, len_bytes }
    }

    /// An array that goes by the `part` of a `name`, with no hashes. It never crosses a link.
    pub fn named(name: u64, part: u32, len_bytes: usize) -> Self {
        let chunk = |(index, start): (u32, usize)| {
            let label = [&NAME_MARK[..], &name.to_le_bytes(), &part.to_le_bytes(), &index.to_le_bytes()].concat();
            let hash = Hash(std::array::from_fn(|at| label[at]));
            ChunkRef { hash, len_bytes: CHUNK_BYTES.min(len_bytes - start) as u32 }
        };
        Self::whole((0..).zip((0..len_bytes).step_by(CHUNK_BYTES)).map(chunk).collect())
    }

    /// If it is [`named`](Self::named), or a slice of such an array.
    pub fn name(&self) -> Option<u64> {
        self.chunks.first()?.hash.0.strip_prefix(NAME_MARK)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Stands for the contents: equal ids mean equal bytes.
    pub fn id(&self) -> Hash {
        let mut hasher = blake3::Hasher::new_derive_key("tabswarm array 1");
        hasher.update(&self.skip_bytes.to_le_bytes()).update(&self.len_bytes.to_le_bytes());
        for chunk in &self.chunks {
            hasher.update(&chunk.hash.0).update(&chunk.len_bytes.to_le_bytes());
        }
        Hash(*hasher.finalize().as_bytes())
    }

    /// The bytes in `span`, cut short at the array's end, with only the chunks that hold them.
    pub fn slice(&self, span: Range<u64>) -> Self {
        let len_bytes = span.end.min(self.len_bytes).saturating_sub(span.start);
        if len_bytes == 0 {
            return Self::default();
        }
        let start = span.start + u64::from(self.skip_bytes);
        let mut slice = Self { len_bytes, ..Self::default() };
        let mut chunk_start = 0;
        for chunk in &self.chunks {
            let chunk_end = chunk_start + u64::from(chunk.len_bytes);
            if chunk_start >= start + len_bytes {
                break;
            }
            if chunk_end > start {
                if slice.chunks.is_empty() {
                    slice.skip_bytes = (start - chunk_start) as u32;
                }
                slice.chunks.push(*chunk);
            }
            chunk_start = chunk_end;
        }
        slice
    }

    /// Whether the chunks are of allowed sizes, cover the bytes, and are all needed. Ask this of a peer's array.
    pub fn is_well_formed(&self) -> bool {
        let (Some(first), Some(last)) = (self.chunks.first(), self.chunks.last()) else {
            return self.skip_bytes == 0 && self.len_bytes == 0;
        };
        let total: u64 = self.chunks.iter().map(|chunk| u64::from(chunk.len_bytes)).sum();
        let end = self.len_bytes.saturating_add(self.skip_bytes.into());
        self.chunks.iter().all(|chunk| (1..=CHUNK_BYTES).contains(&(chunk.len_bytes as usize)))
            && self.skip_bytes < first.len_bytes
            && (total - u64::from(last.len_bytes) + 1..=total).contains(&end)
    }
}
