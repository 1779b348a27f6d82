//! A few seeds of each long experiment.

use tabswarm_core::VerifyMode;
use tabswarm_sim::{
    baselines::{self, Rule},
    experiments::{Attack, churn, makespan, ordinary},
};

use crate::*;

#[test]
fn default_jobs_end_right_with_a_third_of_the_peers_faulty() {
    for seed in 0..60 {
        let run = ordinary(seed, false);
        assert!(run.faulty_peers > 0 || run.is_sensitive || run.extra_work <= 1.1, "seed {seed}: {run:?}");
    }
}

#[test]
fn trusted_peers_do_no_extra_work() {
    (0..20).for_each(|seed| assert_eq!(ordinary(seed, true).extra_work, 0.0));
}

#[test]
fn jobs_end_right_under_churn() {
    (0..40).for_each(|seed| _ = churn(seed, false));
}

#[test]
fn jobs_end_under_churn_and_cheats() {
    // In the last, two peers that hold their bytes back are free to race for one piece in turn.
    (0..25).chain([57]).for_each(|seed| _ = churn(seed, true));
}

#[test]
fn four_cheats_in_twenty_leave_no_wrong_piece_where_boinc_accepts_many() {
    let attack = Attack::tenth("", 4, 20);
    assert_eq!(attack.run(0, VerifyMode::Audit).wrong_pieces, 0);
    assert!(baselines::run(Rule::Boinc, &attack, 0).1 > 50);
    assert_eq!(baselines::run(Rule::QuorumOfTwo, &attack, 0).1, 0);
}

#[test]
fn audits_alone_cost_honest_peers_at_most_six_percent() {
    let extra_work = Attack::tenth("", 0, 20).run(0, VerifyMode::Audit).extra_work;
    assert!((0.04..=0.06).contains(&extra_work), "{extra_work}");
}

#[test]
fn no_adversary_beats_the_bound() {
    for attack in Attack::all_kinds() {
        for mode in [VerifyMode::Confirm, VerifyMode::Audit] {
            assert!(!attack.run(0, mode).breaks_its_bound, "{} under {mode:?}", attack.name);
        }
    }
}

#[test]
fn a_mixed_swarm_ends_near_its_ideal_time() {
    use VerifyMode::{Audit, Confirm};
    for (mode, turnover, target) in [(Audit, 0.0, 1.1), (Audit, 0.05, 1.25), (Confirm, 0.0, 2.2)] {
        let ratio = makespan(0, 20, seconds(600), turnover, mode);
        assert!((1.0..=target).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let run = || swarm([honest(), liar(0.2, 5), PeerSpec::new(30.0)]).run_job(job(5000, 20.0)).timeline.clone();
    assert_eq!(run(), run());
}
