//! Arrays that stay in the swarm.
//!
//! Peers hold the chunks that their work needs, and the coordinator keeps a copy of everything, so no leaver can take
//! an array with it. That copy may be [on its own GPU](crate::resident).

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use futures::channel::oneshot;
use tabswarm_core::{ArrayId, Reliance, array_released};
use tabswarm_protocol::{PeerId, SwarmError};

use crate::{
    Array, Element, Swarm, chunked::Chunked, driver::Command, invalid, lock, resident::Resident, swarm::closed,
};

/// An immutable array in a swarm, which can be bound to any of its jobs. Clones share it, and it is released with the
/// last of them.
#[derive(Clone)]
pub struct StoredArray(Arc<Shared>);

struct Shared {
    id: ArrayId,
    swarm: Swarm,
    slot: Arc<Mutex<Slot>>,
}

/// What the handles have been told of an array.
#[derive(Default)]
struct Slot {
    /// `None` until its job has ended.
    contents: Option<Result<Made, SwarmError>>,
    holders: Vec<PeerId>,
    /// Dropped, and so woken, when the contents are settled.
    waiters: Vec<oneshot::Sender<()>>,
}

impl Slot {
    /// An error stands for good, and so do contents but for an error.
    fn settle(&mut self, contents: Result<Made, SwarmError>) {
        if self.contents.as_ref().is_none_or(|known| known.is_ok() && contents.is_err()) {
            self.contents = Some(contents);
            self.waiters.clear();
        }
    }
}

/// The driver's end of a [`StoredArray`]. Dropping it fails an array that is not made yet.
pub(crate) struct Keeper {
    pub id: ArrayId,
    slot: Arc<Mutex<Slot>>,
}

impl Keeper {
    pub fn lose(&self, error: SwarmError) {
        lock(&self.slot).settle(Err(error));
    }

    pub fn set_holders(&self, peers: Vec<PeerId>) {
        lock(&self.slot).holders = peers;
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let mut slot = lock(&self.slot);
        slot.holders.clear();
        if slot.contents.is_none() {
            slot.settle(Err(closed()));
        }
    }
}

pub(crate) struct Contents {
    pub element: Element,
    pub chunked: Chunked,
    /// The volunteers on whose word it rests, through however many jobs.
    pub reliance: Reliance,
}

impl Contents {
    pub fn new(element: Element, chunked: Chunked, reliance: Reliance) -> Arc<Self> {
        Arc::new(Self { element, chunked, reliance })
    }
}

/// An array whose job has ended.
#[derive(Clone)]
pub(crate) enum Made {
    Here(Arc<Contents>),
    OnDevice(Arc<Resident>),
}

impl Made {
    /// If its contents have yet to be read from the device.
    pub fn resident(&self) -> Option<&Arc<Resident>> {
        if let Self::OnDevice(resident) = self { Some(resident).filter(|it| it.origin.found().is_none()) } else { None }
    }

    pub async fn contents(&self) -> Result<Arc<Contents>, SwarmError> {
        match self {
            Self::Here(contents) => Ok(contents.clone()),
            Self::OnDevice(resident) => resident.origin.contents().await,
        }
    }
}

impl StoredArray {
    /// Waits for the job that makes it, if that is still running.
    ///
    /// # Errors
    /// That job's error, or `ArrayGone` if the array was released or rests on the word of peers that were convicted.
    pub async fn read(&self) -> Result<Array, SwarmError> {
        let contents = self.made().await?.contents().await?;
        Ok(Array { element: contents.element, bytes: contents.chunked.bytes.clone() })
    }

    /// The type and count of its elements, unless it is gone or not made yet.
    pub fn shape(&self) -> Option<(Element, u64)> {
        let (element, len_bytes) = match self.settled()?.ok()? {
            Made::Here(contents) => (contents.element, contents.chunked.bytes.len()),
            Made::OnDevice(resident) => (resident.origin.label.element, resident.origin.label.len_bytes),
        };
        Some((element, (len_bytes / element.size_bytes()) as u64))
    }

    /// The volunteers that hold all of it now.
    pub fn holders(&self) -> Vec<PeerId> {
        let slot = lock(&self.0.slot);
        if matches!(slot.contents, Some(Ok(_))) { slot.holders.clone() } else { Vec::new() }
    }

    /// Frees it here, and lets peers drop it. Jobs that were already given it are not affected.
    pub fn release(&self) {
        self.settle(Err(array_released()));
        self.0.swarm.send(Command::Release(self.0.id));
    }

    /// An array that a job will make.
    pub(crate) fn pending(swarm: &Swarm) -> (Self, Keeper) {
        let (id, slot) = (swarm.next_array(), Arc::<Mutex<Slot>>::default());
        (Self(Arc::new(Shared { id, swarm: swarm.clone(), slot: slot.clone() })), Keeper { id, slot })
    }

    /// An array that can be bound at once, and a future for its arrival on `peers`.
    pub(crate) fn new(
        swarm: &Swarm,
        contents: Arc<Contents>,
        peers: Vec<PeerId>,
    ) -> (Self, impl Future<Output = Result<(), SwarmError>> + use<>) {
        let (array, keeper) = Self::pending(swarm);
        array.settle(Ok(Made::Here(contents.clone())));
        (array, swarm.ask(move |reply| Command::Store { keeper, contents, peers, reply }))
    }

    pub(crate) fn swarm(&self) -> &Swarm {
        &self.0.swarm
    }

    pub(crate) fn id(&self) -> ArrayId {
        self.0.id
    }

    pub(crate) fn settle(&self, contents: Result<Made, SwarmError>) {
        lock(&self.0.slot).settle(contents);
    }

    /// Its id, which means something only in its own swarm.
    pub(crate) fn id_in(&self, swarm: &Swarm) -> Result<ArrayId, SwarmError> {
        let foreign = || invalid("the array belongs to another swarm; read it, and store it in this one");
        (swarm.serial() == self.0.swarm.serial()).then_some(self.0.id).ok_or_else(foreign)
    }

    /// What it holds, with hashes, for use in `swarm`. An array that is made already is taken now, so a later release is harmless.
    pub(crate) fn take_for(&self, swarm: &Swarm) -> impl Future<Output = Result<Arc<Contents>, SwarmError>> + use<> {
        let (array, id, settled) = (self.clone(), self.id_in(swarm), self.settled());
        async move {
            let made = match id.and(Ok(settled))? {
                Some(made) => made?,
                None => array.made().await?,
            };
            let contents = made.contents().await?;
            Ok(Contents::new(contents.element, contents.chunked.hashed().await, contents.reliance.clone()))
        }
    }

    async fn made(&self) -> Result<Made, SwarmError> {
        loop {
            let (waiter, settled) = oneshot::channel();
            match &mut *lock(&self.0.slot) {
                Slot { contents: Some(contents), .. } => return contents.clone(),
                Slot { waiters, .. } => waiters.push(waiter),
            }
            settled.await.ok();
        }
    }

    fn settled(&self) -> Option<Result<Made, SwarmError>> {
        lock(&self.0.slot).contents.clone()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.swarm.send(Command::Release(self.id));
    }
}

impl fmt::Debug for StoredArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredArray({})", self.0.id.0)
    }
}

impl PartialEq for StoredArray {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
