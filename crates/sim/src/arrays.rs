//! Stored arrays, and the links between peers that carry them.

use std::time::Duration;

use tabswarm_core::Event;
use tabswarm_protocol::{ArrayRef, ChunkRef, PeerId, SwarmError};

use crate::{World, world::Happening};

/// How long a link between peers takes to open, and to be given up.
const MEETING: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(6));

/// An array that was put on peers, and how that ended.
pub(crate) type Placement = (ArrayRef, Option<Result<Vec<PeerId>, SwarmError>>);

impl World {
    /// Starts putting `array` on the peers with these indices, and returns the placement's id.
    pub fn place(&mut self, array: ArrayRef, peers: impl IntoIterator<Item = usize>) -> u64 {
        let id = self.placements.len() as u64;
        self.store.insert_all(&array);
        self.placements.push((array.clone(), None));
        self.unfinished += 1;
        self.feed(Event::Place { id, array, peers: peers.into_iter().map(Self::id).collect() });
        id
    }

    /// `None` while it is under way.
    pub fn placed(&self, id: u64) -> Option<&Result<Vec<PeerId>, SwarmError>> {
        self.placements[id as usize].1.as_ref()
    }

    pub fn passed_bytes(&self, from: usize, to: usize) -> u64 {
        self.peers[from].passed_bytes.get(&to).copied().unwrap_or(0)
    }

    pub(crate) fn end_placement(&mut self, id: u64, result: Result<Vec<PeerId>, SwarmError>) {
        let (array, outcome) = &mut self.placements[id as usize];
        for holder in result.iter().flatten().map(|peer| &self.peers[self.indices[peer]]) {
            // A peer that has just lost its link has lost its pins too.
            if holder.is_linked {
                holder.store.assert_holds(array);
            }
        }
        assert!(outcome.replace(result).is_none(), "placement {id} ended twice");
        array.chunks.iter().for_each(|chunk| self.store.release(chunk.hash));
        self.unfinished -= 1;
    }

    pub(crate) fn meet(&mut self, index: usize, other: usize) {
        let is_linked =
            [index, other].iter().all(|&side| !self.peers[side].spec.is_firewalled && !self.peers[side].is_gone);
        let delay = if is_linked { MEETING.0 + self.peers[index].spec.delay } else { MEETING.1 };
        self.schedule(delay, Happening::Met { index, other, is_linked });
    }

    pub(crate) fn pass_on(&mut self, from: usize, index: usize, chunk: ChunkRef) {
        *self.peers[from].passed_bytes.entry(index).or_default() += u64::from(chunk.len_bytes);
        let mut arrives_at = self.now;
        for (side, lane) in [(from, 1), (index, 0)] {
            let peer = &mut self.peers[side];
            let took = Duration::from_secs_f64(f64::from(chunk.len_bytes) / peer.spec.link_bytes_per_s);
            peer.lane_free_at[lane] = peer.lane_free_at[lane].max(self.now) + took;
            arrives_at = arrives_at.max(peer.lane_free_at[lane]) + peer.spec.delay;
        }
        self.schedule(arrives_at - self.now, Happening::Passed { from, index, chunk });
    }
}
