//! Work that goes without hashes while it stays on the coordinator's own device.

use tabswarm_sim::{Flaw, Incident};

use crate::*;

fn named(seconds: f64) -> JobModel {
    JobModel { has_names: true, ..job(10_000, seconds).with_input(1, 20_000_000).with_results(300_000, 10) }
}

#[test]
fn a_job_that_is_not_worth_sending_is_never_hashed() {
    for volunteers in [0, 3] {
        let mut world = build(Some(honest()), true, vec![honest(); volunteers]);
        let outcome = world.run_job(named(0.5));
        assert_eq!((outcome.hashings, items(outcome, LOCAL)), (0, 10_000));
    }
}

#[test]
fn volunteers_that_come_late_get_hashes_and_keep_the_input_for_the_next_job() {
    let mut world = build(Some(honest()), true, []);
    (0..3).for_each(|_| world.after(seconds(5), Incident::Joined(Box::new(honest()))));
    let mut received = Vec::new();
    for _ in 0..2 {
        let outcome = world.run_job(named(200.0));
        assert!(outcome.hashings == 1 && items(outcome, LOCAL) < 6000, "{:?}", outcome.report().peers);
        received.push(history(&world, 1).sent_bytes + history(&world, 1).from_peers_bytes);
    }
    assert_eq!(received, [20_000_000; 2]);
}

#[test]
fn nobody_is_judged_by_a_private_result_that_they_raced_for() {
    let mut races = 0;
    for gflops in (1..60).map(|step| 20.0 + 3.0 * f64::from(step)) {
        let local = PeerSpec { reported_gflops: 1e6, ..PeerSpec::new(gflops) };
        let mut world = build(Some(local), true, []);
        world.after(seconds(1), Incident::Joined(Box::new(honest())));
        world.after(seconds(1), Incident::Joined(Box::new(honest())));
        let outcome = world.run_job(named(4.0));
        races += outcome.timeline.iter().filter(|record| record.kind == PieceKind::Duplicate).count();
        assert_eq!((outcome.wrong_pieces, &outcome.report().verification.disagreements[..]), (0, &[][..]));
    }
    assert!(races > 0);
}

#[test]
fn a_report_calls_a_product_checked_only_where_volunteers_made_it() {
    let summary = |mut world: World| world.run_job(JobModel::matmul(2048)).report().verification.summary.clone();
    let (own, lent) = (summary(build(Some(honest()), true, [])), summary(swarm([honest()])));
    assert!(own.starts_with("Trusted devices ran 1 of the 1 pieces"), "{own}");
    assert_eq!(lent, "All of the result was checked here, within rounding.");
}

#[test]
fn an_input_on_the_device_is_fetched_only_for_a_part_of_it_a_volunteer_or_a_loss() {
    let fetches = |model: JobModel, volunteers| {
        let mut world = build(Some(honest()), true, vec![honest(); volunteers]);
        let outcome = world.run_job(model.with(|plan| plan.has_inputs_on_device = true));
        assert_eq!(outcome.report().items, 10_000);
        (outcome.has_fetched, outcome.hashings)
    };
    assert_eq!(fetches(named(0.5), 0), (false, 0));
    assert_eq!(fetches(named(0.5).with_split(100, false), 0), (true, 0));
    assert_eq!(fetches(named(0.5).with_flaw(Flaw::InputIsGone), 0), (true, 0));
    assert_eq!(fetches(named(200.0), 3), (true, 1));
}
