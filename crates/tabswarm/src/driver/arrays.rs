//! The bytes of stored arrays. The core's table says when each is wanted, lost or free.

use std::{collections::BTreeMap, sync::Arc};

use tabswarm_core::{ArrayId, Event};
use tabswarm_protocol::{ArrayRef, PeerId, SwarmError};

use super::{Driver, Reply};
use crate::array::{Contents, Keeper};

pub(super) struct KeptArray {
    keeper: Keeper,
    /// From when it is made until it is lost.
    contents: Option<Arc<Contents>>,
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
        self.arrays
            .insert(array, KeptArray { keeper, contents: Some(contents), placing: Some((chunks.clone(), reply)) });
        self.feed(Event::ArrayStored { array, contents: chunks, reliance, peers });
    }

    pub(super) fn fill_array(&mut self, array: ArrayId, contents: Arc<Contents>) {
        let chunks = contents.chunked.at_best().array;
        self.arrays.entry(array).and_modify(|kept| kept.contents = Some(contents));
        self.feed(Event::ArrayMade { array, contents: chunks });
    }

    /// One that is not filled yet gets its hashes then.
    pub(super) fn on_array_hashed(&mut self, array: ArrayId, contents: ArrayRef) {
        if self.arrays.get(&array).is_some_and(|kept| kept.contents.is_some()) {
            self.feed(Event::ArrayMade { array, contents });
        }
    }

    pub(super) fn stored_inputs(&self, arrays: &[ArrayId]) -> BTreeMap<ArrayId, Arc<Contents>> {
        arrays.iter().filter_map(|id| Some((*id, self.arrays.get(id)?.contents.clone()?))).collect()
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
