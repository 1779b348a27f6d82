//! Cutting bytes into chunks, which have hashes or a name, without stalling the thread.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tabswarm_data::{ChunkStore, Name, steps};
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{
    ArrayRef, ChunkRef, SwarmError,
    limits::{CHUNK_BYTES, LEAST_NAMED_BYTES},
};

/// Peers hold whole chunks, so a stored array has about this many for its shares to be cut finely.
const FINE_CHUNKS: usize = 256;
/// Smaller chunks would cost more in messages than they save.
const SMALLEST_CHUNK_BYTES: usize = 16 << 10;
/// Every task names all its arrays' chunks, so a joined array keeps its parts' only up to this many.
const MOST_JOINED_CHUNKS: usize = 4096;

/// An array with its bytes.
#[derive(Clone)]
pub struct Chunked {
    pub array: ArrayRef,
    pub bytes: Bytes,
    /// Present while `array` has a name in place of hashes. Clones share it, so they are hashed once.
    hashing: Option<Arc<Hashing>>,
}

struct Hashing {
    chunk_bytes: usize,
    hashes: OnceLock<ArrayRef>,
    announce: Box<dyn Fn(ArrayRef) + Send + Sync>,
}

impl Chunked {
    pub async fn new(bytes: Bytes) -> Self {
        Self::cut(bytes, CHUNK_BYTES).await
    }

    /// For an array that stays in the swarm.
    pub async fn fine(bytes: Bytes) -> Self {
        let chunk_bytes = fine_chunk_bytes(&bytes);
        Self::cut(bytes, chunk_bytes).await
    }

    /// For an input that may never leave this machine. A small one is hashed all the same.
    pub async fn named(bytes: Bytes) -> Self {
        if (bytes.len() as u64) < LEAST_NAMED_BYTES {
            return Self::new(bytes).await;
        }
        let name = Name::fresh();
        Self::unhashed(ArrayRef::named(name.number(), 0, bytes.len()), name.attach(bytes), CHUNK_BYTES, drop)
    }

    /// The same for the job's output numbered `output`, which stays in the swarm. `announce` is told its hashes.
    pub async fn kept(
        bytes: Bytes,
        name: &Name,
        output: usize,
        announce: impl Fn(ArrayRef) + Send + Sync + 'static,
    ) -> Self {
        if (bytes.len() as u64) < LEAST_NAMED_BYTES {
            return Self::fine(bytes).await;
        }
        let chunk_bytes = fine_chunk_bytes(&bytes);
        Self::unhashed(name.output(output, bytes.len()), name.attach(bytes), chunk_bytes, announce)
    }

    /// For a private result. It is one chunk, so that it need not be joined again.
    pub fn private(bytes: Bytes, name: &Name) -> Self {
        let mut array = ArrayRef::named(name.number(), 0, bytes.len());
        array.chunks.truncate(1);
        array.chunks.iter_mut().for_each(|chunk| chunk.len_bytes = bytes.len() as u32);
        Self { array, bytes: name.attach(bytes), hashing: None }
    }

    /// With hashes, which other peers need.
    pub async fn hashed(&self) -> Self {
        let Some(hashing) = &self.hashing else { return self.clone() };
        if hashing.hashes.get().is_none() {
            let Self { array, .. } = Self::cut(self.bytes.clone(), hashing.chunk_bytes).await;
            if hashing.hashes.set(array.clone()).is_ok() {
                (hashing.announce)(array);
            }
        }
        self.at_best()
    }

    /// With hashes if they are known.
    pub fn at_best(&self) -> Self {
        match self.hashing.as_ref().and_then(|hashing| hashing.hashes.get()) {
            Some(array) => Self { array: array.clone(), bytes: self.bytes.clone(), hashing: None },
            None => self.clone(),
        }
    }

    /// Hashed arrays one after the other, in the same chunks, so that whoever holds a part holds that much of the whole.
    pub async fn joined(parts: &[&Self]) -> Result<Self, SwarmError> {
        let bytes: Vec<_> = parts.iter().map(|part| &part.bytes).collect();
        let bytes = steps::joined(&bytes, "the joined array", &yield_if_due).await?.into();
        let chunks: Vec<_> = parts.iter().flat_map(|part| &part.array.chunks).copied().collect();
        Ok(if chunks.len() > MOST_JOINED_CHUNKS {
            Self::fine(bytes).await
        } else {
            Self { array: ArrayRef::whole(chunks), bytes, hashing: None }
        })
    }

    /// Each chunk must later be released once.
    pub fn put_in(mut self, store: &mut ChunkStore) -> ArrayRef {
        let is_named = self.array.name().is_some();
        for chunk in &self.array.chunks {
            let onward = self.bytes.clone();
            let own = self.bytes.split_to(chunk.len_bytes as usize);
            store.insert(chunk.hash, if is_named { onward } else { own });
        }
        self.array
    }

    fn unhashed(
        array: ArrayRef,
        bytes: Bytes,
        chunk_bytes: usize,
        announce: impl Fn(ArrayRef) + Send + Sync + 'static,
    ) -> Self {
        let hashing = Hashing { chunk_bytes, hashes: OnceLock::new(), announce: Box::new(announce) };
        Self { array, bytes, hashing: Some(Arc::new(hashing)) }
    }

    async fn cut(bytes: Bytes, chunk_bytes: usize) -> Self {
        let mut chunks = Vec::new();
        for chunk in bytes.chunks(chunk_bytes) {
            yield_if_due().await;
            chunks.push(ChunkRef::of(chunk));
        }
        Self { array: ArrayRef::whole(chunks), bytes, hashing: None }
    }
}

fn fine_chunk_bytes(bytes: &[u8]) -> usize {
    (bytes.len() / FINE_CHUNKS).next_power_of_two().clamp(SMALLEST_CHUNK_BYTES, CHUNK_BYTES)
}
