//! Putting an array on chosen peers, and keeping it there.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tabswarm_protocol::{ArrayRef, ErrorCode, Message, PeerId, SwarmError, message::MAX_CACHED_CHUNKS};

use super::{Action, Coordinator};

/// A peer that takes in nothing for this long is left out.
const PATIENCE: Duration = Duration::from_secs(30);
/// From this size on, peers pass an array to each other.
const SHARED_FROM_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Placements {
    by_id: BTreeMap<u64, Placement>,
    /// Those that have had no `Placed` yet.
    pub under_way: BTreeSet<u64>,
}

#[derive(Debug)]
struct Placement {
    array: ArrayRef,
    /// Numbers the peers' wishes.
    wish: u64,
    since: Duration,
    peers: BTreeMap<PeerId, Stage>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Asked,
    Filling,
    Holding,
}

impl Coordinator {
    pub(super) fn place(&mut self, id: u64, array: ArrayRef, peers: Vec<PeerId>) {
        self.release(id);
        if array.chunks.len() > MAX_CACHED_CHUNKS {
            let message = "the array has more chunks than a peer holds; scatter it instead";
            return self.cx.act(Action::Placed { id, result: Err(SwarmError::new(ErrorCode::LimitExceeded, message)) });
        }
        let is_here =
            |id: &PeerId| self.cx.peers.get(id).is_some_and(|p| p.is_admitted() && !p.reputation.is_convicted);
        let peers: BTreeMap<_, _> = peers.into_iter().filter(is_here).map(|peer| (peer, Stage::Asked)).collect();
        for &peer in peers.keys() {
            self.cx.send(peer, Message::Keep { id, chunks: array.chunks.clone() });
        }
        let placement = Placement { array, wish: self.cx.next_number(), since: self.cx.now, peers };
        self.placements.by_id.insert(id, placement);
        self.placements.under_way.insert(id);
        self.advance_placement(id);
    }

    pub(super) fn release(&mut self, id: u64) {
        self.end_placement(id, SwarmError::new(ErrorCode::Aborted, "the array was released before it had arrived"));
    }

    /// Unpins the array everywhere, and reports `error` if it was still under way.
    fn end_placement(&mut self, id: u64, error: SwarmError) {
        let Some(placement) = self.placements.by_id.remove(&id) else { return };
        for peer in placement.peers.into_keys() {
            self.cx.peers.entry(peer).and_modify(|peer| _ = peer.wishes.remove(&placement.wish));
            self.cx.send(peer, Message::Release(id));
        }
        if self.placements.under_way.remove(&id) {
            self.cx.act(Action::Placed { id, result: Err(error) });
        }
    }

    pub(super) fn on_kept(&mut self, peer: PeerId, id: u64, has_room: bool) {
        let Some(Placement { array, wish, peers, .. }) = self.placements.by_id.get_mut(&id) else { return };
        let Some(stage) = peers.get_mut(&peer).filter(|stage| **stage == Stage::Asked) else { return };
        if has_room {
            *stage = Stage::Filling;
            self.cx.wish(peer, *wish, array.chunks.iter(), SHARED_FROM_BYTES);
            return self.advance_placement(id);
        }
        let message = format!(
            "peer {peer} has no room for {} more bytes within its limit of {}; release some arrays, or scatter this one",
            array.len_bytes, self.cx.peers[&peer].memory_bytes
        );
        self.end_placement(id, SwarmError::new(ErrorCode::LimitExceeded, message));
    }

    /// Moves on the placements that the peer may just have completed.
    pub(super) fn advance_placements_of(&mut self, id: PeerId) {
        let Some(peer) = self.cx.peers.get(&id) else { return };
        let is_filled = |placement: &Placement| {
            placement.peers.get(&id) == Some(&Stage::Filling) && !peer.wishes.contains_key(&placement.wish)
        };
        let filled = self.placements.under_way.iter().filter(|id| is_filled(&self.placements.by_id[id]));
        filled.copied().collect::<Vec<_>>().into_iter().for_each(|id| self.advance_placement(id));
    }

    pub(super) fn watch_placements(&mut self) {
        self.placements.under_way.clone().into_iter().for_each(|id| self.advance_placement(id));
    }

    /// A worker's pins end with its link.
    pub(super) fn drop_from_placements(&mut self, peer: PeerId) {
        self.placements.by_id.values_mut().for_each(|placement| _ = placement.peers.remove(&peer));
        self.watch_placements();
    }

    fn advance_placement(&mut self, id: u64) {
        let Some(Placement { wish, since, peers, .. }) = self.placements.by_id.get_mut(&id) else { return };
        peers.retain(|&peer_id, stage| {
            let Some(peer) = self.cx.peers.get_mut(&peer_id) else { return false };
            if *stage == Stage::Filling && !peer.wishes.contains_key(wish) {
                *stage = Stage::Holding;
            }
            let is_silent = *stage != Stage::Holding && self.cx.now > peer.last_transfer_at.max(*since) + PATIENCE;
            let is_dropped = is_silent && self.cx.now >= self.grace_until;
            if is_dropped {
                peer.wishes.remove(wish);
                self.cx.send(peer_id, Message::Release(id));
            }
            !is_dropped
        });
        if peers.values().all(|&stage| stage == Stage::Holding) && self.placements.under_way.remove(&id) {
            self.cx.act(Action::Placed { id, result: Ok(peers.keys().copied().collect()) });
        }
    }
}
