//! Stored arrays on their way to named peers.

use tabswarm_core::Event;
use tabswarm_protocol::{ArrayRef, PeerId, SwarmError};

use super::{Host, Reply};
use crate::hashing::Hashed;

/// Its chunks are in the store until the peers have them.
pub(super) struct Placement {
    array: ArrayRef,
    reply: Reply,
}

impl Host {
    pub(super) fn place(&mut self, id: u64, hashed: Hashed, peers: Vec<PeerId>, reply: Reply) {
        let array = hashed.put_in(&mut self.chunks);
        self.placements.insert(id, Placement { array: array.clone(), reply });
        self.feed(Event::Place { id, array, peers });
    }

    pub(super) fn placed(&mut self, id: u64, result: Result<(), SwarmError>) {
        if let Some(Placement { array, reply }) = self.placements.remove(&id) {
            self.release_chunks(&array);
            reply.send(result).ok();
        }
    }

    pub(super) fn release_chunks(&mut self, array: &ArrayRef) {
        array.chunks.iter().for_each(|chunk| self.chunks.release(&chunk.hash));
    }
}
