//! A range of units from its cutting to its merge, and the attempts at it.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ArrayRef, Hash, Manner, PeerId, SwarmError};

use super::audit::{Draw, Record};
use crate::{Accumulator, Disagreement, Finding, PieceKind};

#[derive(Debug)]
pub(super) struct Piece {
    pub number: u64,
    pub units: Range<u64>,
    pub attempts: Vec<Attempt>,
    pub trouble: Trouble,
    pub is_portable: bool,
    /// Set from when it is started again in portable arithmetic until that has shown something.
    pub climb: Option<Climb>,
    /// Why an inspection could not clear it.
    pub variance: Option<String>,
    /// Made when the first peer is bound to a result.
    pub draw: Option<Draw>,
    /// The peer whose audited work it counts towards.
    pub audit_of: Option<PeerId>,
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
    /// What the driver found of results, by their digests.
    pub checks: Vec<(Hash, Finding)>,
    pub comparisons: Vec<([Hash; 2], Finding)>,
    /// Set if it is already merged, and was called back for an audit. Its attempts of no kind stand for that result.
    pub recalled: Option<Record>,
}

impl Piece {
    pub fn new(number: u64, units: Range<u64>, trouble: Trouble, is_portable: bool) -> Self {
        Self {
            number,
            units,
            attempts: Vec::new(),
            trouble,
            is_portable,
            climb: None,
            variance: None,
            draw: None,
            audit_of: None,
            scrutiny: Scrutiny::None,
            has_conflicted: false,
            is_audit_open: false,
            is_waived: false,
            wanted: None,
            asked: None,
            checks: Vec::new(),
            comparisons: Vec::new(),
            recalled: None,
        }
    }

    pub fn position(&self, lease: u64) -> Option<usize> {
        self.attempts.iter().position(|attempt| attempt.lease == lease)
    }

    pub fn manner_of(&self, index: usize) -> Manner {
        Manner { is_portable: self.is_portable, is_inspected: self.attempts[index].is_inspection }
    }

    pub fn involves(&self, peer: PeerId) -> bool {
        self.attempts.iter().any(|attempt| attempt.peer == peer)
    }

    pub fn running(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| matches!(attempt.state, State::Running))
    }

    /// The attempts that have a result, by position.
    pub fn claims(&self) -> impl Iterator<Item = (usize, &Attempt, &Answer)> {
        self.attempts.iter().enumerate().filter_map(|(index, attempt)| Some((index, attempt, attempt.claim()?)))
    }

    /// The attempts whose peers owe an answer or its bytes.
    pub fn awaited(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| match &attempt.state {
            State::Running => true,
            State::Claimed(claim) => claim.bytes == Bytes::Arriving,
            State::Blamed(_) => false,
        })
    }

    /// What the job's check, or the merge, last made of a result.
    pub fn check_of(&self, digest: Hash) -> Option<&Finding> {
        self.checks.iter().rfind(|(checked, _)| *checked == digest).map(|(_, finding)| finding)
    }

    /// What was found of the results at two positions, whichever way round they were compared.
    pub fn comparison(&self, sides: [usize; 2]) -> Option<Finding> {
        let [a, b] = [self.attempts[sides[0]].claim()?.digest, self.attempts[sides[1]].claim()?.digest];
        self.comparisons.iter().find_map(|(digests, finding)| match finding {
            _ if *digests == [a, b] => Some(finding.clone()),
            _ if *digests != [b, a] => None,
            Finding::Failed(Some(difference)) => Some(Finding::Failed(Some(difference.reversed()))),
            _ => Some(finding.clone()),
        })
    }

    pub fn claim(&self, index: usize) -> &Answer {
        self.attempts[index].claim().expect("the position is that of a claim")
    }

    pub fn claim_mut(&mut self, index: usize) -> &mut Answer {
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

/// A request for one more attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Want {
    /// Lower goes first.
    pub rank: u32,
    pub since: Duration,
    /// Whether an untrusted peer may take it.
    pub is_open: bool,
    pub is_inspection: bool,
}

#[derive(Debug)]
pub(super) enum Question {
    Check(Hash),
    Compare([Hash; 2]),
    Merge(Acceptance),
}

/// A result on its way into an accumulator.
#[derive(Debug)]
pub(super) struct Acceptance {
    pub digest: Hash,
    pub credited: PeerId,
    pub basis: Basis,
    pub accumulator: Accumulator,
    pub generation: u32,
    /// How often any accumulator had been dropped.
    pub undone: u64,
}

#[derive(Debug)]
pub(super) struct Climb {
    pub cause: Disagreement,
    /// Whether a draw had picked the piece.
    pub was_drawn: bool,
}

/// Why a result is believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Basis {
    pub backing: Backing,
    /// The untrusted peer that confirmed it.
    pub seconder: Option<PeerId>,
    /// Whether what confirmed it was close, and not the same bits.
    pub is_rounded: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Backing {
    /// A trusted device made it.
    Trusted,
    /// A trusted device, or a proof, confirmed it.
    Proven,
    /// Another untrusted peer confirmed it.
    Peer,
    /// It should have been run again, and there was nobody to do it.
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
    /// Whether its peer was benched in an earlier job, and overruled in this one.
    pub was_benched: bool,
    pub was_overruled: bool,
    pub is_inspection: bool,
    /// Whether its result has a name in place of a hash.
    pub is_private: bool,
    /// `None` for an attempt that stands for a recalled result.
    pub kind: Option<PieceKind>,
    pub started_at: Duration,
    /// When its answer is expected.
    pub due_at: Duration,
    pub answered_at: Option<Duration>,
    pub busy: Duration,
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
            was_benched: false,
            was_overruled: false,
            is_inspection: false,
            is_private: false,
            kind,
            started_at: now,
            due_at: now,
            answered_at: None,
            busy: Duration::ZERO,

            state,
        }
    }

    pub fn claim(&self) -> Option<&Answer> {
        if let State::Claimed(claim) = &self.state { Some(claim) } else { None }
    }

    pub fn claim_mut(&mut self) -> Option<&mut Answer> {
        if let State::Claimed(claim) = &mut self.state { Some(claim) } else { None }
    }
}

#[derive(Debug)]
pub(super) enum State {
    Running,
    Claimed(Answer),
    Blamed(SwarmError),
}

/// A result that a peer has committed to.
#[derive(Debug)]
pub(super) struct Answer {
    pub digest: Hash,
    pub result: ArrayRef,
    pub bytes: Bytes,
    /// The chunks that it holds in the store.
    pub held: Vec<Hash>,
    /// What it takes of the budget for pulled results.
    pub pulled_bytes: u64,
}

impl Answer {
    pub fn new(digest: Hash, result: ArrayRef, bytes: Bytes) -> Self {
        Self { digest, result, bytes, held: Vec::new(), pulled_bytes: 0 }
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
