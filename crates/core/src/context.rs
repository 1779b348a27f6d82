//! What all of a coordinator's jobs share: the time, the peers and the outgoing actions.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use tabswarm_protocol::{ChunkRef, Hash, JobId, LeaseId, Message, PeerId, message::MAX_CACHED_CHUNKS};

use crate::{Action, CoordinatorOptions, peer::Peer};

/// The least and most chunks on their way to one peer. The driver holds a copy of each.
const WINDOW_CHUNKS: (usize, usize) = (2, 8);
/// What all peers' windows should add up to.
const ALL_WINDOWS_CHUNKS: usize = 256;

#[derive(Debug)]
pub(crate) struct Context {
    pub now: Duration,
    pub peers: BTreeMap<PeerId, Peer>,
    /// The linked peers that are trusted, the local one among them.
    pub trusted: BTreeSet<PeerId>,
    pub is_local_working: bool,
    pub actions: VecDeque<Action>,
    pub rng: ChaCha12Rng,
    pub epoch: u32,
    last_number: u64,

    /// Peers that may have room for another piece since they were last offered one.
    pub hungry: Vec<PeerId>,
    /// Whether peers that found nothing to do should look again.
    pub has_new_work: bool,
    /// Peers that one job has convicted and the others have yet to hear of.
    pub convicted: Vec<PeerId>,

    /// The bytes of large results that were pulled and are not yet merged.
    pub pulled_bytes: u64,
    /// Pieces that wait for that to fall.
    pub awaiting_pull: VecDeque<(JobId, u64)>,

    /// How many unfinished jobs have each set of whole inputs.
    pub input_users: BTreeMap<Hash, u32>,
    /// How many jobs have work to hand out.
    pub queued_jobs: usize,
}

impl Context {
    pub fn new(options: &CoordinatorOptions) -> Self {
        let mut rng = ChaCha12Rng::from_seed(options.seed);
        Self {
            now: Duration::ZERO,
            peers: BTreeMap::new(),
            trusted: BTreeSet::new(),
            is_local_working: options.is_local_working,
            actions: VecDeque::new(),
            epoch: rng.random(),
            rng,
            last_number: 0,
            hungry: Vec::new(),
            has_new_work: false,
            convicted: Vec::new(),
            pulled_bytes: 0,
            awaiting_pull: VecDeque::new(),
            input_users: BTreeMap::new(),
            queued_jobs: 0,
        }
    }

    /// A number for a piece, lease or ticket. Later ones are larger.
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn lease_id(&self, number: u64) -> LeaseId {
        LeaseId { epoch: self.epoch, number }
    }

    pub fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn send(&mut self, peer: PeerId, message: Message) {
        self.act(Action::Send { peer, message });
    }

    pub fn release(&mut self, hashes: impl IntoIterator<Item = Hash>) {
        self.actions.extend(hashes.into_iter().map(|hash| Action::ReleaseChunk { hash }));
    }

    pub fn trusted_peers(&self) -> impl Iterator<Item = &Peer> {
        self.trusted.iter().map(|id| &self.peers[id])
    }

    /// Queues those of a lease's `chunks` that the peer is not known to have, and says whether that added any.
    pub fn push_chunks<'a>(&mut self, id: PeerId, lease: u64, chunks: impl Iterator<Item = &'a ChunkRef>) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        // Only a peer that hides its evictions gets here, and forgetting costs no more than sending again.
        if peer.chunks.len() > 2 * MAX_CACHED_CHUNKS {
            peer.chunks.clear();
        }
        let Some(lease) = peer.leases.get_mut(&lease) else { return false };
        let unsent: VecDeque<_> = chunks.filter(|chunk| !peer.chunks.contains(&chunk.hash)).copied().collect();
        let has_more = unsent.len() > lease.unsent.len();
        lease.unsent = unsent;
        self.send_chunks(id);
        has_more
    }

    /// Sends queued chunks, oldest lease first, as far as the window allows.
    pub fn send_chunks(&mut self, id: PeerId) {
        let window = (ALL_WINDOWS_CHUNKS / self.peers.len().max(1)).clamp(WINDOW_CHUNKS.0, WINDOW_CHUNKS.1);
        let Some(peer) = self.peers.get_mut(&id) else { return };
        while peer.unacknowledged.len() < window
            && let Some(chunk) = peer.leases.values_mut().find_map(|lease| lease.unsent.pop_front())
        {
            if peer.chunks.insert(chunk.hash) {
                peer.begin_transfer(self.now);
                peer.unacknowledged.insert(chunk.hash, chunk.len_bytes);
                peer.reputation.history.sent_bytes += u64::from(chunk.len_bytes);
                self.actions.push_back(Action::SendChunk { peer: id, hash: chunk.hash });
            }
        }
    }

    pub fn ping(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.get_mut(&id) {
            peer.pinged_at = Some(self.now);
            self.send(id, Message::Ping);
        }
    }

    /// Gives a late peer no more work until it answers a ping, which a frozen tab does not.
    pub fn stall(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.get_mut(&id).filter(|peer| !peer.is_stalled) {
            peer.is_stalled = true;
            peer.strike(self.now);
            self.ping(id);
            self.act(Action::PeersChanged);
        }
    }
}
