//! A few seeds of each long experiment.

use tabswarm_sim::{
    baselines::{self, Rule},
    experiments::{Attack, churn, makespan},
};

use crate::*;

#[test]
fn jobs_end_right_under_churn() {
    (0..40).for_each(|seed| _ = churn(seed, false));
}

#[test]
fn jobs_end_under_churn_and_cheats() {
    (0..25).for_each(|seed| _ = churn(seed, true));
}

#[test]
fn four_cheats_in_twenty_leave_no_wrong_piece_where_boinc_accepts_many() {
    let attack = Attack::tenth("", 4, 20);
    assert_eq!(attack.run(0).wrong_pieces, 0);
    assert!(baselines::run(Rule::Boinc, &attack, 0).1 > 50);
    assert_eq!(baselines::run(Rule::QuorumOfTwo, &attack, 0).1, 0);
}

#[test]
fn honest_peers_do_at_most_six_percent_extra() {
    let extra_work = Attack::tenth("", 0, 20).run(0).extra_work;
    assert!((0.04..=0.06).contains(&extra_work), "{extra_work}");
}

#[test]
fn no_adversary_beats_the_bound() {
    for attack in Attack::all_kinds() {
        assert!(!attack.run(0).breaks_its_bound, "{}", attack.name);
    }
}

#[test]
fn a_mixed_swarm_ends_near_its_ideal_time() {
    for (turnover, target) in [(0.0, 1.1), (0.05, 1.25)] {
        let ratio = makespan(0, 20, seconds(600), turnover);
        assert!((1.0..=target).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let run = || swarm([honest(), liar(0.2, 5), PeerSpec::new(30.0)]).run_job(job(5000, 20.0)).timeline.clone();
    assert_eq!(run(), run());
}
