//! What all of a coordinator's jobs share: the time, the peers and the outgoing actions.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    time::Duration,
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use tabswarm_protocol::{Hash, JobNumber, LeaseId, Message, PeerId};

use crate::{Action, CoordinatorOptions, Deed, Standing, peer::Peer, story::Log, transfer::Transfers};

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
    pub transfers: Transfers,
    pub log: Log,
    /// Chunks that a peer has gained or lost, which the table of arrays has yet to hear of.
    pub moved_chunks: Vec<(PeerId, Hash)>,

    /// Peers that may have room for another piece since they were last offered one.
    pub hungry: Vec<PeerId>,
    /// Whether peers that found nothing to do should look again.
    pub has_new_work: bool,
    /// Peers that one job has convicted or benched, which the swarm has yet to hear of.
    pub fallen: Vec<(PeerId, Standing)>,

    /// The bytes of large results that were pulled and are not yet merged.
    pub pulled_bytes: u64,
    /// Pieces that wait for that to fall.
    pub awaiting_pull: VecDeque<(JobNumber, u64)>,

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
            transfers: Transfers::new(options.is_peer_transfer_on),
            log: Log::default(),
            moved_chunks: Vec::new(),
            hungry: Vec::new(),
            has_new_work: false,
            fallen: Vec::new(),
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

    pub fn note(&mut self, job: JobNumber, units: &Range<u64>, peer: Option<PeerId>, deed: Deed) {
        self.log.note(self.now, job, units, peer, deed);
    }

    pub fn send(&mut self, peer: PeerId, message: Message) {
        self.peers.entry(peer).and_modify(|peer| peer.charge(message.weight()));
        self.act(Action::Send { peer, message });
    }

    pub fn release(&mut self, hashes: impl IntoIterator<Item = Hash>) {
        self.actions.extend(hashes.into_iter().map(|hash| Action::ReleaseChunk { hash }));
    }

    pub fn note_input_user(&mut self, inputs: Hash) {
        *self.input_users.entry(inputs).or_default() += 1;
    }

    pub fn forget_input_user(&mut self, inputs: Hash) {
        if let Some(users @ 2..) = self.input_users.remove(&inputs) {
            self.input_users.insert(inputs, users - 1);
        }
    }

    pub fn trusted_peers(&self) -> impl Iterator<Item = &Peer> {
        self.trusted.iter().map(|id| &self.peers[id])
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
