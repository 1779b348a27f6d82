//! Arrays that stay in the swarm.
//!
//! Peers hold the chunks that their work needs, and the coordinator keeps a copy of everything, so no leaver can take
//! an array with it.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Mutex},
};

use futures::channel::oneshot;
use tabswarm_protocol::{ErrorCode, PeerId, SwarmError};

use crate::{Array, Element, Swarm, hashing::Hashed, host::Command, invalid, lock};

/// An immutable array in a swarm, which can be bound to any of its jobs. Clones share it, and it is released with the
/// last of them.
#[derive(Clone)]
pub struct StoredArray(Arc<Shared>);

struct Shared {
    id: u64,
    swarm: Swarm,
    slot: Mutex<Slot>,
}

enum Slot {
    /// Its job has not ended. Dropping the senders wakes whoever waits.
    Pending(Vec<oneshot::Sender<()>>),
    Settled(Result<Arc<Contents>, SwarmError>),
}

pub(crate) struct Contents {
    pub element: Element,
    pub hashed: Hashed,
    /// The volunteers whose work went into it, through however many jobs.
    pub makers: BTreeSet<PeerId>,
}

impl Contents {
    pub fn new(element: Element, hashed: Hashed, makers: BTreeSet<PeerId>) -> Arc<Self> {
        Arc::new(Self { element, hashed, makers })
    }
}

impl StoredArray {
    /// Waits for the job that makes it, if that is still running.
    ///
    /// # Errors
    /// That job's error, or `ArrayGone` if the array was released or holds the work of a peer that was caught cheating.
    pub async fn read(&self) -> Result<Array, SwarmError> {
        let contents = self.contents().await?;
        Ok(Array { element: contents.element, bytes: contents.hashed.bytes.clone() })
    }

    /// The type and count of its elements, unless it is gone or not made yet.
    pub fn shape(&self) -> Option<(Element, u64)> {
        let contents = self.settled()?.ok()?;
        Some((contents.element, (contents.hashed.bytes.len() / contents.element.size_bytes()) as u64))
    }

    /// The volunteers that hold all of it now.
    pub fn holders(&self) -> Vec<PeerId> {
        let Some(Ok(contents)) = self.settled() else { return Vec::new() };
        let holders = lock(&self.0.swarm.state).coordinator.holders(&contents.hashed.array);
        let has_all =
            |&(peer, bytes): &(PeerId, u64)| peer != self.0.swarm.id && bytes >= contents.hashed.array.len_bytes;
        holders.into_iter().filter(has_all).map(|(peer, _)| peer).collect()
    }

    /// Frees it here, and lets peers drop it. Jobs that were already given it are not affected, if it was made by then.
    pub fn release(&self) {
        let error =
            SwarmError::new(ErrorCode::ArrayGone, "the array was released; store it again, or release it later");
        *lock(&self.0.slot) = Slot::Settled(Err(error));
        self.0.swarm.send(Command::Release(self.0.id));
    }

    pub(crate) fn pending(swarm: &Swarm) -> Self {
        let mut state = lock(&swarm.state);
        state.last_array += 1;
        Self(Arc::new(Shared {
            id: state.last_array,
            swarm: swarm.clone(),
            slot: Mutex::new(Slot::Pending(Vec::new())),
        }))
    }

    pub(crate) fn new(swarm: &Swarm, contents: Arc<Contents>) -> Self {
        let array = Self::pending(swarm);
        array.settle(Ok(contents));
        array
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    /// Does nothing to an array that was released meanwhile.
    pub(crate) fn settle(&self, contents: Result<Arc<Contents>, SwarmError>) {
        let mut slot = lock(&self.0.slot);
        if let Slot::Pending(_) = *slot {
            *slot = Slot::Settled(contents);
        }
    }

    /// What it holds, for use in `swarm`. An array that is made already is taken now, so a later release is harmless.
    pub(crate) fn take_for(&self, swarm: &Swarm) -> impl Future<Output = Result<Arc<Contents>, SwarmError>> + use<> {
        let is_foreign = !Arc::ptr_eq(&swarm.state, &self.0.swarm.state);
        let (array, settled) = (self.clone(), self.settled());
        async move {
            if is_foreign {
                return Err(invalid("the array belongs to another swarm; read it, and store it in this one"));
            }
            match settled {
                Some(contents) => contents,
                None => array.contents().await,
            }
        }
    }

    async fn contents(&self) -> Result<Arc<Contents>, SwarmError> {
        loop {
            if let Some(contents) = self.settled() {
                return contents;
            }
            let (waiter, settled) = oneshot::channel();
            if let Slot::Pending(waiters) = &mut *lock(&self.0.slot) {
                waiters.push(waiter);
            } else {
                continue;
            }
            settled.await.ok();
        }
    }

    fn settled(&self) -> Option<Result<Arc<Contents>, SwarmError>> {
        let contents = match &*lock(&self.0.slot) {
            Slot::Pending(_) => return None,
            Slot::Settled(contents) => contents.clone(),
        };
        Some(contents.and_then(|contents| {
            check_makers(&contents.makers, &lock(&self.0.swarm.state).convicted).map(|()| contents)
        }))
    }
}

/// Fails what was derived from the work of a peer that has since been convicted.
pub(crate) fn check_makers(makers: &BTreeSet<PeerId>, convicted: &BTreeSet<PeerId>) -> Result<(), SwarmError> {
    makers.intersection(convicted).next().map_or(Ok(()), |peer| {
        let message = format!(
            "the array holds work of peer {peer}, which has since been caught returning wrong results; run the jobs that made it again"
        );
        Err(SwarmError::new(ErrorCode::ArrayGone, message))
    })
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.swarm.send(Command::Release(self.id));
    }
}

impl fmt::Debug for StoredArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredArray({})", self.0.id)
    }
}

impl PartialEq for StoredArray {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
