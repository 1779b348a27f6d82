//! The bytes behind an [`ArrayRef`].

use std::{borrow::Cow, collections::HashMap};

use bytes::Bytes;
use tabswarm_protocol::{ArrayRef, ChunkRef, Hash, limits::CHUNK_BYTES};

/// An array's contents, as views of its chunks. Cloning copies no bytes.
#[derive(Debug, Clone)]
pub struct ArrayData {
    /// Equal ids mean equal bytes, so a device may keep the array under it.
    pub id: Hash,
    /// The number of its [`Name`](crate::Name), if it has one in place of hashes.
    pub name: Option<u64>,
    /// In order. A segment may have any length.
    pub segments: Vec<Bytes>,
    /// The length of an array that only a device holds. Such a one has no segments.
    pub on_device_bytes: u64,
}

impl ArrayData {
    /// Hashes `bytes` in one go.
    pub fn new(bytes: Bytes) -> Self {
        let segments: Vec<_> = chunks_of(&bytes).collect();
        let id = ArrayRef::whole(segments.iter().map(|chunk| ChunkRef::of(chunk)).collect()).id();
        Self { id, name: None, segments, on_device_bytes: 0 }
    }

    /// A named array without its bytes, which a device may hold.
    pub fn on_device(array: &ArrayRef) -> Self {
        Self { id: array.id(), name: array.name(), segments: Vec::new(), on_device_bytes: array.len_bytes }
    }

    pub fn len_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.len() as u64).sum::<u64>() + self.on_device_bytes
    }

    /// The contents in one buffer; a copy unless there is only one segment.
    pub fn joined(&self) -> Bytes {
        match self.segments.as_slice() {
            [only] => only.clone(),
            segments => segments.concat().into(),
        }
    }

    /// The same, awaiting `pause` between segments.
    pub async fn joined_in_steps(&self, pause: &impl AsyncFn()) -> Bytes {
        if let [only] = self.segments.as_slice() {
            return only.clone();
        }
        let mut bytes = Vec::with_capacity(self.len_bytes() as usize);
        for segment in &self.segments {
            pause().await;
            bytes.extend_from_slice(segment);
        }
        bytes.into()
    }

    /// The contents in rows of `row_bytes`, and then any remainder. Only a row that crosses segments is copied.
    pub fn rows(&self, row_bytes: usize) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let (mut segments, mut rest): (_, &[u8]) = (self.segments.iter(), &[]);
        std::iter::from_fn(move || {
            let mut row = Cow::<[u8]>::default();
            while row.len() < row_bytes {
                if rest.is_empty() {
                    let Some(segment) = segments.next() else { break };
                    rest = segment;
                }
                let part;
                (part, rest) = rest.split_at(rest.len().min(row_bytes - row.len()));
                if row.is_empty() { row = Cow::Borrowed(part) } else { row.to_mut().extend_from_slice(part) }
            }
            Some(row).filter(|row| !row.is_empty())
        })
    }
}

/// Cuts `bytes` into chunks without copying.
pub fn chunks_of(bytes: &Bytes) -> impl Iterator<Item = Bytes> {
    bytes.chunks(CHUNK_BYTES).map(|chunk| bytes.slice_ref(chunk))
}

/// Chunks by hash. A chunk stays until everyone who put it in has released it.
#[derive(Debug, Default)]
pub struct ChunkStore {
    chunks: HashMap<Hash, (Bytes, usize)>,
}

impl ChunkStore {
    /// The caller vouches that `hash` is that of `bytes`. A chunk of a named array comes with all that follows it.
    pub fn insert(&mut self, hash: Hash, bytes: Bytes) {
        // A chunk is a view that keeps its whole array alive, so that of the newest holder takes the place of any other.
        let (kept, holders) = self.chunks.entry(hash).or_default();
        (*kept, *holders) = (bytes, *holders + 1);
    }

    pub fn release(&mut self, hash: &Hash) {
        if let Some((_, holders)) = self.chunks.get_mut(hash) {
            *holders -= 1;
            if *holders == 0 {
                self.chunks.remove(hash);
            }
        }
    }

    pub fn get(&self, hash: &Hash) -> Option<&Bytes> {
        self.chunks.get(hash).map(|(bytes, _)| bytes)
    }

    /// The contents of `array`, if every chunk is here and as long as `array` says. A named one is one segment.
    pub fn resolve(&self, array: &ArrayRef) -> Option<ArrayData> {
        let found = |segments| ArrayData { id: array.id(), name: array.name(), segments, on_device_bytes: 0 };
        let (mut skip_bytes, mut left_bytes) = (array.skip_bytes as usize, array.len_bytes);
        if array.name().is_some() {
            let onward = self.get(&array.chunks[0].hash)?;
            let own = onward.get(skip_bytes..)?.get(..usize::try_from(left_bytes).ok()?)?;
            return Some(found(vec![onward.slice_ref(own)]));
        }
        let mut segments = Vec::with_capacity(array.chunks.len());
        for chunk in &array.chunks {
            let bytes = self.get(&chunk.hash).filter(|bytes| bytes.len() == chunk.len_bytes as usize)?;
            let taken = left_bytes.min(bytes.len().checked_sub(skip_bytes)? as u64);
            segments.push(bytes.slice(skip_bytes..skip_bytes + taken as usize));
            (skip_bytes, left_bytes) = (0, left_bytes - taken);
        }
        (left_bytes == 0).then(|| found(segments))
    }
}
