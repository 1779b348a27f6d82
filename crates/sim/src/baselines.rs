//! Other rules for verification, applied to the same peers, pieces and lies. They need no clock: the peers are equal.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Liar, experiments::Attack, peer::is_target};

/// BOINC trusts a host once this many replicated results in a row were valid.
const BOINC_STREAK: u64 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Every piece runs on further peers until two agree.
    QuorumOfTwo,
    /// A host with a streak of v valid replicated results, v being 10 or more, runs unreplicated with chance 1 - 1/v.
    /// An invalid result resets v.
    Boinc,
}

/// The extra work, as a fraction of the job, and the wrong pieces accepted.
pub fn run(rule: Rule, attack: &Attack, seed: u64) -> (f64, u64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (mut streaks, mut pieces_done) = (vec![0; attack.peers], vec![0; attack.peers]);
    let (mut runs, mut wrong) = (0, 0);
    for piece in 0..attack.pieces {
        // Each answer is its host and its lie, which is zero if it is right.
        let mut answers: Vec<(usize, u64)> = Vec::new();
        let accepted = loop {
            let host = rng.random_range(0..attack.peers);
            if answers.iter().any(|&(other, _)| other == host) {
                continue;
            }
            let Liar { chance, honest_pieces, colludes, .. } = attack.liar;
            let lie = match host < attack.liars && pieces_done[host] >= honest_pieces {
                true if colludes => u64::from(is_target(seed, piece, chance)),
                true if rng.random_bool(chance) => 1 + host as u64,
                _ => 0,
            };
            pieces_done[host] += 1;
            runs += 1;
            let streak = streaks[host];
            let is_trusted = rule == Rule::Boinc && answers.is_empty() && streak >= BOINC_STREAK;
            if is_trusted && rng.random_bool(1.0 - 1.0 / streak as f64) {
                break lie;
            }
            let has_quorum = answers.iter().any(|&(_, other)| other == lie);
            answers.push((host, lie));
            if has_quorum {
                break lie;
            }
        };
        for (host, lie) in answers {
            streaks[host] = if lie == accepted { streaks[host] + 1 } else { 0 };
        }
        wrong += u64::from(accepted != 0);
    }
    (runs as f64 / attack.pieces as f64 - 1.0, wrong)
}
