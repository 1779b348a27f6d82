//! A job that cannot go on says why, and none waits for what it does not need.

use tabswarm_core::Waiting;
use tabswarm_protocol::JobNumber;
use tabswarm_sim::{Incident, experiments::churn, input};

use crate::*;

fn waiting(world: &World, job: JobNumber) -> Option<Waiting> {
    world.outcome(job).progress.as_ref().and_then(|progress| progress.waiting)
}

#[test]
fn a_tiny_job_does_not_wait_behind_many_that_are_pinned_to_a_slow_peer() {
    let mut world = swarm([PeerSpec::new(GFLOPS / 100.0), honest()]);
    for _ in 0..200 {
        world.submit(job(1000, 1.0).with(|plan| plan.peers = Some([World::id(1)].into())));
    }
    let tiny = world.submit(job(10, 0.01));
    world.run_for(seconds(3));
    assert!(matches!(world.outcome(tiny).result, Some(Ok(_))));
}

#[test]
fn the_only_volunteer_finishes_its_job_through_several_resets() {
    let mut world = build(None, false, [honest()]);
    let id = world.submit(job(100_000, 100.0));
    [10, 40, 70].into_iter().for_each(|at| world.after(seconds(at), Incident::DeviceLost(0)));
    world.finish();
    assert!(elapsed_s(world.outcome(id)) < 150.0, "{}", elapsed_s(world.outcome(id)));
}

#[test]
fn a_job_says_what_became_of_its_only_volunteer() {
    let after = |volunteer, incident: Option<Incident>| {
        let mut world = swarm([volunteer]);
        let id = world.submit(job(100_000, 100.0));
        incident.into_iter().for_each(|incident| world.after(seconds(5), incident));
        world.run_for(seconds(45));
        waiting(&world, id)
    };
    assert_eq!(after(honest(), None), None);
    assert_eq!(after(honest(), Some(Incident::Left(1))), Some(Waiting::Peers));
    assert_eq!(after(honest(), Some(Incident::Paused(1))), Some(Waiting::Paused));
    assert_eq!(after(liar(1.0, 5), None), Some(Waiting::Distrusted));
    assert_eq!(after(honest().acting(Conduct::Hoards), None), Some(Waiting::Answer));

    // It refuses a kernel that has cost it its device twice running.
    let mut world = swarm([honest()]);
    let id = world.submit(job(100_000, 100.0));
    (20..40).for_each(|tick| world.after(Duration::from_millis(250 * tick), Incident::DeviceLost(1)));
    world.run_for(seconds(45));
    assert_eq!(waiting(&world, id), Some(Waiting::Refused));
}

#[test]
fn a_failed_meeting_is_tried_again() {
    let mut world = swarm([PeerSpec { is_firewalled: true, ..honest() }, honest()]);
    let spread = |world: &mut World, name| {
        world.place(input(name, 50_000_000), 1..=2);
        world.run_for(seconds(100));
        world.passed_bytes(1, 2) + world.passed_bytes(2, 1)
    };
    assert_eq!(spread(&mut world, 1), 0);
    world.spec_mut(1).is_firewalled = false;
    assert!(spread(&mut world, 2) > 0);
}

/// Each has cheats and a very slow trusted device, or units that are left to a peer that does not take them.
#[test]
fn no_job_stalls_in_the_hardest_known_runs() {
    for seed in [171, 223, 1391, 9871] {
        assert!(churn(seed, true) > 0);
    }
}
