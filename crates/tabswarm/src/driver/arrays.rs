//! The bytes of stored arrays. The core's table says when each is wanted, lost or free.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures::{channel::mpsc, future::join_all};
use tabswarm_core::{ArrayId, Event};
use tabswarm_platform::{sleep, spawn};
use tabswarm_protocol::{ArrayRef, Hash, PeerId, SwarmError};

use super::{Driver, Reply};
use crate::{
    array::{Contents, Keeper, Made},
    resident::Resident,
};

/// A GPU may go for good and leave nothing to run a recipe on, so it is an array's only holder for no longer than this.
const MOST_UNCOPIED: Duration = Duration::from_secs(1);

/// Lets the outputs that a job keeps go without hashes, and is told those when they come, on whatever thread.
#[derive(Clone)]
pub struct Announcer(pub(super) mpsc::UnboundedSender<(ArrayId, ArrayRef)>);

impl Announcer {
    pub fn of(&self, array: ArrayId) -> impl Fn(ArrayRef) + Send + Sync + use<> {
        let driver = self.0.clone();
        move |hashes| drop(driver.unbounded_send((array, hashes)))
    }
}

pub(super) struct KeptArray {
    keeper: Keeper,
    /// From when it is made until it is lost.
    contents: Option<Made>,
    /// While it is on its way to peers: the chunks that it holds in the store, and whom to tell.
    placing: Option<(ArrayRef, Reply)>,
}

impl Driver {
    pub(super) fn expect_array(&mut self, keeper: Keeper) {
        self.arrays.insert(keeper.id, KeptArray { keeper, contents: None, placing: None });
    }

    pub(super) fn store_array(&mut self, keeper: Keeper, contents: Arc<Contents>, peers: Vec<PeerId>, reply: Reply) {
        let (array, reliance) = (keeper.id, contents.reliance.clone());
        let chunks = contents.chunked.clone().put_in(&mut self.chunks);
        self.arrays.insert(
            array,
            KeptArray { keeper, contents: Some(Made::Here(contents)), placing: Some((chunks.clone(), reply)) },
        );
        self.feed(Event::ArrayStored { array, contents: chunks, reliance, peers });
    }

    pub(super) fn fill_array(&mut self, array: ArrayId, contents: Made) {
        let chunks = match &contents {
            Made::Here(contents) => contents.chunked.at_best().array,
            Made::OnDevice(resident) => {
                spawn(copy_if_kept_long(Arc::downgrade(resident)));
                resident.origin.found().map_or_else(|| resident.array.clone(), |found| found.chunked.at_best().array)
            }
        };
        self.arrays.entry(array).and_modify(|kept| kept.contents = Some(contents));
        self.feed(Event::ArrayMade { array, contents: chunks });
    }

    /// One that is not filled yet gets its hashes then.
    pub(super) fn on_array_hashed(&mut self, array: ArrayId, contents: ArrayRef) {
        if self.arrays.get(&array).is_some_and(|kept| kept.contents.is_some()) {
            self.feed(Event::ArrayMade { array, contents });
        }
    }

    pub(super) fn stored_inputs(&self, arrays: &[ArrayId]) -> BTreeMap<ArrayId, Made> {
        arrays.iter().filter_map(|id| Some((*id, self.arrays.get(id)?.contents.clone()?))).collect()
    }

    pub(super) fn read_from_device(&self, array: Hash) -> impl Future<Output = Option<Bytes>> + use<> {
        let reading = self.engine.as_ref().map(|engine| engine.read(array));
        async { reading?.await }
    }

    /// An array can still be read once its swarm has closed.
    pub(super) async fn empty_device(&self) {
        let residents = self.arrays.values().filter_map(|kept| kept.contents.as_ref()?.resident());
        let copy = async |resident: &Arc<Resident>| {
            if let Some(bytes) = self.read_from_device(resident.array.id()).await {
                resident.settle(bytes).await;
            }
        };
        join_all(residents.map(copy)).await;
    }

    pub(super) fn placed(&mut self, array: ArrayId, result: Result<(), SwarmError>) {
        if let Some((chunks, reply)) = self.arrays.get_mut(&array).and_then(|kept| kept.placing.take()) {
            self.release_chunks(&chunks);
            self.publish_then(|| drop(reply.send(result)));
        }
    }

    pub(super) fn set_holders(&self, array: ArrayId, peers: Vec<PeerId>) {
        if let Some(kept) = self.arrays.get(&array) {
            kept.keeper.set_holders(peers);
        }
    }

    pub(super) fn lose_array(&mut self, array: ArrayId, error: SwarmError) {
        if let Some(kept) = self.arrays.get_mut(&array) {
            kept.contents = None;
            kept.keeper.lose(error);
        }
    }

    pub(super) fn release_chunks(&mut self, array: &ArrayRef) {
        array.chunks.iter().for_each(|chunk| self.chunks.release(&chunk.hash));
    }
}

async fn copy_if_kept_long(resident: Weak<Resident>) {
    sleep(MOST_UNCOPIED).await;
    if let Some(resident) = resident.upgrade() {
        // Whoever needs it next tries again, and is told of a failure.
        resident.origin.contents().await.ok();
    }
}
