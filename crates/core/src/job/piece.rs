//! A range of units from its cutting to its merge, and the attempts at it.

use std::{ops::Range, time::Duration};

use tabswarm_protocol::{ArrayRef, Hash, PeerId, SwarmError};

use super::audit::{Draw, Record};
use crate::{Lot, PieceKind};

#[derive(Debug)]
pub(super) struct Piece {
    pub number: u64,
    pub units: Range<u64>,
    pub attempts: Vec<Attempt>,
    pub trouble: Trouble,
    pub scrutiny: Scrutiny,
    /// Its result conflicted with merged work.
    pub has_conflicted: bool,
    /// Its audit was left to untrusted peers.
    pub is_audit_open: bool,
    /// Nobody is there to give the second opinion that it wanted.
    pub is_waived: bool,
    /// Set while it waits for a peer to give a second opinion.
    pub wanted: Option<Want>,
    /// What the driver is working out for it, by ticket number.
    pub asked: Option<(u64, Question)>,
    /// Compared results: the two leases, and whether they agreed.
    pub comparisons: Vec<(u64, u64, bool)>,
    /// Set if it is already merged, and was called back for an audit. Its first attempt stands for that result.
    pub recalled: Option<Record>,
}

impl Piece {
    pub fn new(number: u64, units: Range<u64>, trouble: Trouble) -> Self {
        Self {
            number,
            units,
            attempts: Vec::new(),
            trouble,
            scrutiny: Scrutiny::None,
            has_conflicted: false,
            is_audit_open: false,
            is_waived: false,
            wanted: None,
            asked: None,
            comparisons: Vec::new(),
            recalled: None,
        }
    }

    pub fn position(&self, lease: u64) -> Option<usize> {
        self.attempts.iter().position(|attempt| attempt.lease == lease)
    }

    pub fn involves(&self, peer: PeerId) -> bool {
        self.attempts.iter().any(|attempt| attempt.peer == peer)
    }

    pub fn running(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| matches!(attempt.state, State::Running))
    }

    /// The attempts that have a result, by position.
    pub fn claims(&self) -> impl Iterator<Item = (usize, &Attempt, &Claim)> {
        self.attempts.iter().enumerate().filter_map(|(index, attempt)| Some((index, attempt, attempt.claim()?)))
    }

    /// The errors that untrusted peers have blamed on the kernel.
    pub fn blames(&self) -> impl Iterator<Item = &SwarmError> {
        self.attempts.iter().filter_map(|attempt| match &attempt.state {
            State::Blamed(error) => Some(error),
            _ => None,
        })
    }

    pub fn claim(&self, index: usize) -> &Claim {
        self.attempts[index].claim().expect("the position is that of a claim")
    }

    pub fn claim_mut(&mut self, index: usize) -> &mut Claim {
        self.attempts[index].claim_mut().expect("the position is that of a claim")
    }
}

/// What has gone wrong with some units so far.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Trouble {
    /// One for each peer that vanished while running them, and two for each device that failed on them.
    pub harm: u32,
    pub missed_deadlines: u32,
}

impl Trouble {
    /// From here on a trusted device finds out whether the units or the peers are at fault.
    pub const SUSPECT_HARM: u32 = 4;
    /// Peers also vanish by chance, but hardly this often on ever smaller pieces.
    pub const FATAL_HARM: u32 = 10;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scrutiny {
    None,
    /// A trusted device should run it, or failing that another peer.
    Audit,
    /// Only a trusted device will do, or a majority where there is none.
    Dispute,
}

/// A wish for one more attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Want {
    /// Lower goes first.
    pub rank: u32,
    pub since: Duration,
    /// Whether an untrusted peer may take it.
    pub is_open: bool,
}

#[derive(Debug)]
pub(super) enum Question {
    Check { lease: u64 },
    Compare { leases: (u64, u64) },
    Merge(Acceptance),
}

/// A result on its way into a lot.
#[derive(Debug)]
pub(super) struct Acceptance {
    /// The lease whose bytes are merged.
    pub source: u64,
    pub credited: PeerId,
    pub backing: Backing,
    pub lot: Lot,
    pub generation: u32,
}

/// Why a result is believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Backing {
    /// A trusted device made it.
    Trusted,
    /// A trusted device, or a proof, confirmed it.
    Proven,
    /// Another untrusted peer confirmed it.
    Peer,
    /// It should have been audited, and there was nobody to do it.
    Waived,
    /// No draw picked it.
    Chance,
}

impl Backing {
    pub fn is_proof(self) -> bool {
        matches!(self, Self::Trusted | Self::Proven)
    }
}

#[derive(Debug)]
pub(super) struct Attempt {
    pub lease: u64,
    pub peer: PeerId,
    pub is_trusted: bool,
    /// `None` for the attempt that stands for a recalled result.
    pub kind: Option<PieceKind>,
    pub started_at: Duration,
    /// When its answer is expected.
    pub due_at: Duration,
    pub answered_at: Option<Duration>,
    pub busy: Duration,
    /// `None` while the driver makes them.
    pub parts: Option<Vec<ArrayRef>>,
    /// The chunks of the parts that the driver made for it.
    pub made: Vec<Hash>,
    /// How often its inputs were sent again after an eviction.
    pub resends: u32,
    pub state: State,
}

impl Attempt {
    pub fn new(
        lease: u64,
        peer: PeerId,
        is_trusted: bool,
        kind: Option<PieceKind>,
        now: Duration,
        state: State,
    ) -> Self {
        Self {
            lease,
            peer,
            is_trusted,
            kind,
            started_at: now,
            due_at: now,
            answered_at: None,
            busy: Duration::ZERO,
            parts: None,
            made: Vec::new(),
            resends: 0,
            state,
        }
    }

    pub fn claim(&self) -> Option<&Claim> {
        if let State::Claimed(claim) = &self.state { Some(claim) } else { None }
    }

    pub fn claim_mut(&mut self) -> Option<&mut Claim> {
        if let State::Claimed(claim) = &mut self.state { Some(claim) } else { None }
    }
}

#[derive(Debug)]
pub(super) enum State {
    Running,
    Claimed(Claim),
    Blamed(SwarmError),
}

/// A result that a peer has committed to.
#[derive(Debug)]
pub(super) struct Claim {
    pub digest: Hash,
    pub result: ArrayRef,
    pub bytes: Bytes,
    /// The chunks that it holds in the store.
    pub held: Vec<Hash>,
    /// What it takes of the budget for pulled results.
    pub pulled_bytes: u64,
    /// Whether it passed the job's check, and could be merged.
    pub has_passed: Option<bool>,
    pub draw: Option<Draw>,
}

impl Claim {
    pub fn new(digest: Hash, result: ArrayRef, bytes: Bytes) -> Self {
        Self { digest, result, bytes, held: Vec::new(), pulled_bytes: 0, has_passed: None, draw: None }
    }

    pub fn is_refuted(&self) -> bool {
        self.has_passed == Some(false)
    }
}

/// Where a result's bytes are, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bytes {
    Here,
    Arriving,
    WithPeer,
    Gone,
}
