//! Turning bytes into hashed chunks without stalling the thread.

use bytes::Bytes;
use tabswarm_data::{ChunkStore, chunks_of};
use tabswarm_platform::breathe;
use tabswarm_protocol::{ArrayRef, ChunkRef};

/// An array whose chunks are in no store yet.
pub struct Hashed {
    pub array: ArrayRef,
    bytes: Bytes,
}

impl Hashed {
    pub async fn new(bytes: Bytes) -> Self {
        let mut chunks = Vec::new();
        for chunk in chunks_of(&bytes) {
            breathe().await;
            chunks.push(ChunkRef::of(&chunk));
        }
        Self { array: ArrayRef::whole(chunks), bytes }
    }

    /// Each chunk must later be released once.
    pub fn put_in(self, store: &mut ChunkStore) -> ArrayRef {
        for (chunk, bytes) in self.array.chunks.iter().zip(chunks_of(&self.bytes)) {
            store.insert(chunk.hash, bytes);
        }
        self.array
    }
}
