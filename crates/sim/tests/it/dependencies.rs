//! Jobs that bind what other jobs keep.

use tabswarm_core::{ArrayId, Event, Standing};
use tabswarm_protocol::{ErrorCode, JobNumber};
use tabswarm_sim::{Flaw, Incident, input};

use crate::*;

const BYTES: u64 = 4 << 20;

/// Submits a job that binds `inputs` and keeps its output.
fn step(world: &mut World, mut model: JobModel, inputs: &[ArrayId]) -> (JobNumber, ArrayId) {
    let name = world.now().as_nanos() as u64 + inputs.iter().map(|array| array.0 + 1).sum::<u64>();
    let kept = world.new_array(input(name, BYTES));
    for &array in inputs {
        std::sync::Arc::make_mut(&mut model.plan.task).arrays.push(world.array(array).contents.clone());
    }
    (world.submit(model.with_terms(|terms| (terms.inputs, terms.kept) = (inputs.into(), vec![kept]))), kept)
}

#[test]
fn a_job_waits_for_the_arrays_that_it_binds_and_their_holders_are_known() {
    let mut world = swarm([honest(), honest()]);
    let (first, a) = step(&mut world, job(1000, 4.0), &[]);
    let (second, b) = step(&mut world, job(1000, 4.0), &[a]);
    let (third, _) = step(&mut world, job(1000, 1.0), &[a, b]);
    world.run_for(seconds(1));
    assert_eq!([second, third].map(|id| world.outcome(id).prepared_at), [None, None]);
    assert_eq!(world.coordinator().overview().jobs.queued, 2);
    world.finish();
    for (maker, user) in [(first, second), (second, third)] {
        assert!(world.outcome(user).prepared_at.unwrap() >= world.outcome(maker).ended_at);
        assert_eq!(world.outcome(user).report().items, 1000);
    }
    assert_eq!(world.array(a).holders, [World::id(1), World::id(2)]);
    world.after(seconds(0), Incident::Left(1));
    world.run_for(seconds(1));
    assert_eq!(world.array(a).holders, [World::id(2)]);
}

#[test]
fn a_makers_failure_reaches_everything_downstream_and_nothing_else() {
    let mut world = swarm([honest()]);
    let (_, a) = step(&mut world, job(1000, 1.0).with_flaw(Flaw::LeavesItsPartAt(5)), &[]);
    let (second, b) = step(&mut world, job(10, 1.0), &[a]);
    let (third, c) = step(&mut world, job(10, 1.0), &[b]);
    let (apart, _) = step(&mut world, job(10, 1.0), &[]);
    world.finish();
    let (late, _) = step(&mut world, job(10, 1.0), &[c]);
    for id in [second, third, late] {
        assert_eq!((world.outcome(id).error().code, world.outcome(id).prepared_at), (ErrorCode::OutOfPart, None));
    }
    assert_eq!(world.outcome(apart).report().items, 10);
}

#[test]
fn a_timeout_runs_while_a_job_waits_and_while_it_works() {
    let mut world = swarm([honest()]);
    let within = |limit_s, model: JobModel| model.with_terms(|terms| terms.timeout = Some(seconds(limit_s)));
    let (maker, a) = step(&mut world, sampled(job(1000, 10.0)), &[]);
    let (waiting, b) = step(&mut world, within(3, job(10, 1.0)), &[a]);
    let (working, _) = step(&mut world, within(20, job(1000, 100.0)), &[a]);
    let (downstream, _) = step(&mut world, job(10, 1.0), &[b]);
    world.finish();
    assert_eq!(world.outcome(maker).report().items, 1000);
    for (id, ended_s) in [(waiting, 5), (downstream, 5), (working, 22)] {
        assert_eq!(
            (world.outcome(id).error().code, world.outcome(id).ended_at),
            (ErrorCode::Timeout, seconds(ended_s))
        );
    }
    assert!(world.outcome(waiting).error().message.contains("still being made"));
    assert!(world.outcome(working).prepared_at.is_some());
}

#[test]
fn a_released_array_still_reaches_the_jobs_that_bound_it() {
    let mut world = swarm([honest()]);
    let (_, a) = step(&mut world, job(1000, 2.0), &[]);
    let (early, _) = step(&mut world, job(10, 1.0), &[a]);
    world.tell(Event::ArrayReleased { array: a });
    let (late, _) = step(&mut world, job(10, 1.0), &[a]);
    assert!(!world.array(a).is_dropped);
    world.finish();
    assert_eq!((world.outcome(early).report().items, world.outcome(late).error().code), (10, ErrorCode::ArrayGone));
    assert!(world.array(a).is_dropped);
}

#[test]
fn a_conviction_voids_what_was_derived_from_that_peers_word_alone() {
    let mut world = swarm([honest(), honest(), liar(1.0, 1)]);
    let on = |peers: &[usize], model: JobModel| {
        model.with(|plan| plan.peers = Some(peers.iter().copied().map(World::id).collect()))
    };
    let unchecked = |model: JobModel| model.with(|plan| plan.verify.mode = VerifyMode::None);
    let (_, tainted) = step(&mut world, unchecked(on(&[3], job(1, 0.1))), &[]);
    world.finish();
    let (_, derived) = step(&mut world, on(&[1, 2], job(100, 1.0)), &[tainted]);
    let (_, sound) = step(&mut world, on(&[1, 2], job(100, 1.0)), &[]);
    world.finish();
    let (running, unmade) = step(&mut world, on(&[1, 2], job(10_000, 500.0)), &[derived]);
    let (waiting, _) = step(&mut world, job(10, 1.0), &[unmade]);
    let (unrelated, _) = step(&mut world, on(&[1, 2], job(1000, 20.0)), &[sound]);
    world.run_for(seconds(3));
    assert!([tainted, derived].iter().all(|&array| world.array(array).loss.is_none()));

    let catching = world.submit(on(&[3], job(100, 1.0)).with_terms(|terms| terms.timeout = Some(seconds(30))));
    world.finish();
    assert_eq!((world.standings[&World::id(3)], world.outcome(catching).wrong_pieces), (Standing::Convicted, 0));
    let losses =
        [tainted, derived, unmade, sound].map(|array| world.array(array).loss.as_ref().map(|error| error.code));
    assert_eq!(losses, [Some(ErrorCode::ArrayGone), Some(ErrorCode::ArrayGone), Some(ErrorCode::ArrayGone), None]);
    assert_eq!([running, waiting].map(|id| world.outcome(id).error().code), [ErrorCode::ArrayGone; 2]);
    assert_eq!(world.outcome(unrelated).report().items, 1000);
}

#[test]
fn an_array_that_a_volunteer_made_again_rests_on_its_word() {
    let mut world = swarm([honest(), honest()]);
    let (_, remade) = step(&mut world, job(100, 1.0), &[]);
    world.finish();
    let (running, _) = step(&mut world, job(1000, 20.0), &[remade]);
    let (unrelated, _) = step(&mut world, job(1000, 20.0), &[]);
    world.run_for(seconds(1));
    world.tell(Event::ArrayRemade { array: remade, reliance: [[World::id(9)]].into_iter().collect() });
    assert!(world.array(remade).loss.is_none());
    world.tell(Event::StandingRestored { peer: World::id(9), standing: Standing::Convicted });
    world.finish();
    assert_eq!(world.array(remade).loss.as_ref().map(|error| error.code), Some(ErrorCode::ArrayGone));
    assert_eq!(world.outcome(running).error().code, ErrorCode::ArrayGone);
    assert_eq!(world.outcome(unrelated).report().items, 1000);
}

#[test]
fn a_chain_goes_on_after_a_restart() {
    let mut world = swarm([honest(), honest()]);
    let (_, a) = step(&mut world, job(1000, 1.0), &[]);
    let (_, b) = step(&mut world, job(1000, 30.0), &[a]);
    let (last, _) = step(&mut world, job(1000, 1.0), &[a, b]);
    world.after(seconds(10), Incident::CoordinatorRestarted);
    world.finish();
    assert_eq!(world.outcome(last).report().items, 1000);
}
