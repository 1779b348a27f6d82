//! An output's bytes while they are being merged.

use std::{borrow::Cow, ops::Range};

use tabswarm_protocol::SwarmError;

use crate::{are_finite, steps};

/// An output up to this size is not cleared beforehand, since most are written in order and from end to end. Clearing
/// what is left of one then takes a single step.
const MOST_UNCLEARED_BYTES: u64 = 64 << 20;

/// This much is still in the cache after it is copied, so looking through it then costs little.
const CACHED_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub(crate) struct Contents {
    /// At least as far as anything has been written. The rest are zeros.
    start: Vec<u8>,
    len_bytes: usize,
    /// Whether every word is known to be a finite f32, which spares counting in a pass of its own.
    pub is_finite: bool,
}

impl Contents {
    /// Zeros, or an error that names `what` where memory is short. Writes are looked through if it `has_floats`.
    pub async fn zeroed(
        len_bytes: u64,
        has_floats: bool,
        what: &str,
        pause: &impl AsyncFn(),
    ) -> Result<Self, SwarmError> {
        let start = match len_bytes {
            ..=MOST_UNCLEARED_BYTES => steps::with_room(len_bytes, what)?,
            _ => steps::zeroed(len_bytes, what, pause).await?,
        };
        Ok(Self { start, len_bytes: len_bytes as usize, is_finite: has_floats })
    }

    pub fn len_bytes(&self) -> usize {
        self.len_bytes
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.start.resize(self.start.len().max(offset), 0);
        self.is_finite &= (offset | bytes.len()).is_multiple_of(4);
        let step_bytes = if self.is_finite { CACHED_BYTES } else { bytes.len().max(1) };
        for (offset, step) in (offset..).step_by(step_bytes).zip(bytes.chunks(step_bytes)) {
            let (over, beyond) = step.split_at(step.len().min(self.start.len() - offset));
            self.start[offset..][..over.len()].copy_from_slice(over);
            self.start.extend_from_slice(beyond);
            self.is_finite = self.is_finite && are_finite(step);
        }
    }

    /// As far as anything has been written.
    pub fn written(&self) -> &[u8] {
        &self.start
    }

    pub fn read(&self, span: Range<usize>) -> Cow<'_, [u8]> {
        if let Some(bytes) = self.start.get(span.clone()) {
            return bytes.into();
        }
        let mut bytes = self.start.get(span.start..).unwrap_or_default().to_vec();
        bytes.resize(span.len(), 0);
        bytes.into()
    }

    pub fn whole(&self) -> Cow<'_, [u8]> {
        self.read(0..self.len_bytes)
    }

    /// All of them, to be joined.
    pub fn parts(&self) -> [Cow<'_, [u8]>; 2] {
        [self.written().into(), self.read(self.start.len()..self.len_bytes)]
    }

    pub fn whole_mut(&mut self) -> &mut Vec<u8> {
        self.is_finite = false;
        self.start.resize(self.len_bytes, 0);
        &mut self.start
    }
}

impl From<Vec<u8>> for Contents {
    fn from(start: Vec<u8>) -> Self {
        Self { len_bytes: start.len(), start, is_finite: false }
    }
}
