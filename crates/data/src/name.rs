//! Names for bytes that stay with the coordinator's own device, which cost nothing to give, unlike hashes.
//!
//! A name is never given twice, and lives as long as its bytes. So a device can tell when its copy is of no more use.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use tabswarm_protocol::ArrayRef;

/// Clones keep it alive.
#[derive(Debug, Clone)]
pub struct Name(Arc<Serial>);

#[derive(Debug)]
struct Serial(u64);

struct Named {
    bytes: Bytes,
    _name: Name,
}

impl Name {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let serial = Arc::new(Serial(NEXT.fetch_add(1, Relaxed)));
        living().insert(serial.0, Arc::downgrade(&serial));
        Self(serial)
    }

    /// The one with this [`number`](Self::number), if it lives.
    pub fn find(number: u64) -> Option<Self> {
        living().get(&number)?.upgrade().map(Self)
    }

    /// As [`ArrayRef::name`] gives it.
    pub fn number(&self) -> u64 {
        self.0.0
    }

    /// The array that the piece with a result of this name has left in its output numbered `output`.
    pub fn output(&self, output: usize, len_bytes: usize) -> ArrayRef {
        ArrayRef::named(self.number(), 1 + output as u32, len_bytes)
    }

    /// The same bytes, which now keep the name alive.
    pub fn attach(&self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Named { bytes, _name: self.clone() })
    }
}

impl Drop for Serial {
    fn drop(&mut self) {
        living().remove(&self.0);
    }
}

impl AsRef<[u8]> for Named {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn living() -> MutexGuard<'static, BTreeMap<u64, Weak<Serial>>> {
    static LIVING: Mutex<BTreeMap<u64, Weak<Serial>>> = Mutex::new(BTreeMap::new());
    LIVING.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_lives_as_long_as_any_slice_of_its_bytes() {
        let name = Name::fresh();
        let (number, slice) = (name.number(), name.attach(Bytes::from_static(b"abcdef")).slice(2..4));
        drop(name);
        assert!(Name::find(number).is_some());
        drop(slice);
        assert!(Name::find(number).is_none());
        assert_ne!(Name::fresh().number(), number);
    }
}
