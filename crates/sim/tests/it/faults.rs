//! Peers that stall, fail and leave, and kernels that make them.

use tabswarm_core::{PeerStatus, PieceOutcome, ShareStatus, WorkerStatus};
use tabswarm_protocol::{ErrorCode, Features, Hash};
use tabswarm_sim::{Flaw, Incident};

use crate::*;

/// Half a minute's work for two peers.
fn minute() -> JobModel {
    job(1_000_000, 60.0)
}

#[test]
fn a_leavers_pieces_are_requeued_and_its_work_stands() {
    for incident in [Incident::Left(2), Incident::Vanished(2)] {
        let mut world = swarm([honest(), honest()]);
        world.after(seconds(12), incident);
        let outcome = world.run_job(sampled(minute()));
        assert!(outcome.timeline.iter().any(|record| record.kind == PieceKind::Retry));
        assert_eq!(share(outcome, 2).unwrap().status, ShareStatus::Left);
        assert!(items(outcome, 2) > 150_000 && elapsed_s(outcome) < 52.0);
    }
}

#[test]
fn a_frozen_tab_is_passed_over_and_works_again_when_it_thaws() {
    let mut world = swarm([honest(), honest()]);
    world.after(seconds(5), Incident::Frozen(2, seconds(20)));
    let id = world.submit(minute());
    world.run_for(seconds(22));
    assert_eq!(world.coordinator().overview().peers[2].status, PeerStatus::Stalled);
    world.finish();
    assert!(pieces(world.outcome(id), 2).last().unwrap().start_ms > 30_000.0);
}

#[test]
fn the_only_peer_keeps_its_piece_however_long_it_takes() {
    let mut world = swarm([honest()]);
    world.after(seconds(5), Incident::Frozen(1, seconds(1000)));
    assert!(world.run_job(minute()).timeline.iter().all(|record| record.outcome == PieceOutcome::Accepted));
}

#[test]
fn a_suspended_coordinator_blames_nobody() {
    let mut world = swarm([honest(), honest()]);
    world.after(seconds(10), Incident::CoordinatorSuspended(seconds(30)));
    // The job's last pieces may be raced for.
    let is_blameless = |outcome| matches!(outcome, PieceOutcome::Accepted | PieceOutcome::Cancelled);
    assert!(world.run_job(minute()).timeline.iter().all(|record| is_blameless(record.outcome)));
    assert!(world.coordinator().overview().peers.iter().all(|peer| peer.history.failures == 0));
}

#[test]
fn a_peer_that_never_answers_or_fails_everything_barely_slows_a_job() {
    for conduct in [Conduct::Hoards, Conduct::Withholds, Conduct::Crashes, Conduct::BlamesKernel] {
        for (spec, most_s) in [(minute(), 66.0), (sampled(minute()), 33.0)] {
            let mut world = swarm([honest(), honest(), honest().acting(conduct)]);
            let outcome = world.run_job(spec);
            assert!(elapsed_s(outcome) < most_s, "{conduct:?}: {}", elapsed_s(outcome));
        }
    }
}

#[test]
fn a_pause_gives_pieces_back_at_once_and_is_no_failure() {
    let mut world = swarm([honest(), honest()]);
    world.after(seconds(5), Incident::Paused(2));
    world.after(seconds(15), Incident::Resumed(2));
    let id = world.submit(minute().with(|plan| plan.name = "primes".into()));
    world.run_for(seconds(4));
    assert_eq!(world.worker_view(2).job_name.as_deref(), Some("primes"));
    world.run_for(seconds(1));
    let paused = world.worker_view(2);
    world.run_for(seconds(9));
    assert_eq!((paused.status, &world.worker_view(2)), (WorkerStatus::Paused, &paused));
    world.finish();
    assert!(world.outcome(id).timeline.iter().all(|record| record.outcome != PieceOutcome::Lost));
    let history = world.coordinator().overview().peers[2].history;
    assert_eq!((history.failures, history.items), (0, world.worker_view(2).items));
    assert!(history.items > 2 * paused.items);
}

#[test]
fn a_volunteer_goes_on_after_one_loss_of_its_device() {
    let mut world = swarm([honest(), honest()]);
    world.after(seconds(7), Incident::DeviceLost(2));
    assert_eq!(share(world.run_job(minute()), 2).unwrap().status, ShareStatus::Ok);
    assert!(items(world.run_job(minute()), 2) > 400_000);
}

#[test]
fn the_coordinators_own_device_goes_on_after_one_loss() {
    let mut world = build(Some(honest()), true, []);
    world.after(seconds(7), Incident::DeviceLost(LOCAL));
    assert!(elapsed_s(world.run_job(minute())) < 63.0);
}

#[test]
fn a_loss_counts_once_however_many_pieces_it_takes() {
    let mut wide = honest();
    (wide.options.max_runs, wide.options.max_pieces) = (16, 20);
    for (spec, jobs) in [(honest(), vec![job(1, 0.001); 1000]), (wide, vec![job(10_000, 1.0)])] {
        for is_local in [false, true] {
            let longest_s = |loss: Option<Incident>| {
                let (local, volunteer) = if is_local { (Some(spec.clone()), None) } else { (None, Some(spec.clone())) };
                let mut world = build(local, true, volunteer);
                loss.into_iter().for_each(|loss| world.after(Duration::from_millis(500), loss));
                let short = |job: &JobModel| job.clone().with(|plan| plan.max_piece_units = Some(10));
                let ids: Vec<_> = jobs.iter().map(|job| world.submit(short(job))).collect();
                world.finish();
                ids.iter().map(|&id| elapsed_s(world.outcome(id))).fold(0.0, f64::max)
            };
            let delay_s = longest_s(Some(Incident::DeviceLost(0))) - longest_s(None);
            assert!((0.5..1.5).contains(&delay_s), "a second without a device cost {delay_s} s");
        }
    }
}

#[test]
fn a_poison_piece_stops_after_a_few_peers() {
    for flaw in [Flaw::LosesDeviceAt(500_000), Flaw::KillsTabAt(500_000)] {
        for local in [Some(honest()), None] {
            let most = if local.is_some() { 6 } else { 12 };
            let mut world = build(local, false, (0..20).map(|_| honest()));
            let error = world.run_job(minute().with_flaw(flaw)).error();
            assert_eq!(error.code, ErrorCode::PieceFailed);
            let is_unhurt = |peer: &&tabswarm_core::PeerView| peer.history.failures == 0;
            let unhurt = world.coordinator().overview().peers.iter().filter(is_unhurt).count();
            assert!(20 - unhurt <= most, "{flaw:?} left {unhurt} unhurt");
        }
    }
}

#[test]
fn a_poison_piece_ends_a_job_whose_peers_run_out() {
    for (is_local_working, volunteers) in [(true, 0), (false, 1)] {
        let mut world = build(Some(honest()), is_local_working, (0..volunteers).map(|_| honest()));
        assert_eq!(world.run_job(minute().with_flaw(Flaw::LosesDeviceAt(1000))).error().code, ErrorCode::PieceFailed);
    }
}

#[test]
fn a_kernels_own_error_fails_the_job() {
    for (local, volunteers) in [(Some(honest()), 1), (None, 1), (None, 5)] {
        let mut world = build(local, false, (0..volunteers).map(|_| honest()));
        assert_eq!(world.run_job(minute().with_flaw(Flaw::LeavesItsPartAt(77_777))).error().code, ErrorCode::OutOfPart);
    }
}

#[test]
fn an_overflow_shrinks_pieces_until_one_unit_is_too_much() {
    let mut world = swarm([honest(), honest()]);
    assert!(world.run_job(job(2000, 1.0).with_flaw(Flaw::OverflowsPast(10))).report().pieces >= 200);
    assert_eq!(world.run_job(job(2000, 1.0).with_flaw(Flaw::OverflowsPast(0))).error().code, ErrorCode::LimitExceeded);
}

/// Four bytes of output for each unit, and pieces that would grow to about 2,000 units.
fn wide() -> JobModel {
    job(200_000, 10.0).with_results(0, 4)
}

fn cramped(buffer_bytes: u64) -> PeerSpec {
    PeerSpec { buffer_bytes, ..honest() }
}

#[test]
fn a_device_without_the_memory_for_a_piece_gets_smaller_ones() {
    for (mut world, index) in [(swarm([cramped(2000)]), 1), (build(Some(cramped(2000)), true, []), LOCAL)] {
        let outcome = world.run_job(wide());
        assert_eq!((items(outcome, index), share(outcome, index).unwrap().status), (200_000, ShareStatus::Ok));
        let refused = outcome.timeline.iter().filter(|record| record.outcome == PieceOutcome::Failed).count();
        assert!((1..=6).contains(&refused), "{refused} pieces were refused");
    }
}

#[test]
fn a_device_without_the_memory_for_one_unit_refuses_the_job() {
    assert_eq!(swarm([cramped(3)]).run_job(wide()).error().code, ErrorCode::LimitExceeded);
    assert_eq!(share(swarm([honest(), cramped(3)]).run_job(wide()), 2).unwrap().status, ShareStatus::Refused);
}

#[test]
fn a_trusted_device_with_little_memory_still_catches_a_liar() {
    let mut world = build(Some(cramped(2000)), false, [honest(), liar(1.0, 30)]);
    let outcome = world.run_job(wide());
    assert_eq!(
        (share(outcome, LOCAL).unwrap().status, share(outcome, 2).unwrap().status),
        (ShareStatus::Ok, ShareStatus::Rejected)
    );
    assert_eq!(outcome.wrong_items, 0);
}

#[test]
fn jobs_end_whatever_the_memory_of_each_device() {
    let sizes = [400, 3000, u64::MAX];
    for case in 0..81 {
        let [local, first, second, third] = [1, 3, 9, 27].map(|place| cramped(sizes[case / place % 3]));
        let third = PeerSpec { conduct: liar(1.0, 0).conduct, ..third };
        let mut world = build(Some(local), case % 2 == 0, [first, second, third]);
        let outcome = world.run_job(job(40_000, 2.0).with_results(0, 4));
        assert!(outcome.wrong_items == 0 && elapsed_s(outcome) < 60.0, "case {case}: {:#?}", outcome.report());
    }
}

#[test]
fn a_shader_goes_to_the_peers_that_compile_it_or_fails_with_the_compilers_message() {
    let mut world = swarm([honest(), PeerSpec { vendor: "bolt", ..honest() }]);
    let spec = job(1000, 5.0).with_flaw(Flaw::FailsToCompileOn("bolt"));
    assert_eq!(items(world.run_job(spec.clone()), 1), 1000);
    world.after(seconds(0), Incident::Left(1));
    assert_eq!(world.run_job(spec).error().message, "simulated InvalidShader");
}

#[test]
fn a_job_that_no_device_is_up_to_names_what_is_lacking() {
    let needs_f16 = job(10, 1.0).with(|plan| std::sync::Arc::make_mut(&mut plan.task).needs.features.f16 = true);
    let mut world = build(Some(honest()), true, [honest()]);
    let error = world.run_job(needs_f16.clone()).error();
    assert_eq!((error.code, error.message.contains("`f16`")), (ErrorCode::NoCapablePeer, true));
    let capable =
        world.join(PeerSpec { features: Features { f16: true, subgroups: false, ..Features::default() }, ..honest() });
    assert_eq!(items(world.run_job(needs_f16), capable), 10);
}

#[test]
fn a_volunteer_runs_only_the_kernels_that_it_lists() {
    let mut choosy = honest();
    choosy.options.allowed_kernels = Some(vec![Hash::of(b"// kernel 2")]);
    let mut world = swarm([choosy]);
    assert!(world.run_job(job(10, 1.0)).error().message.contains(&Hash::of(b"// kernel 1").to_string()));
    assert_eq!(items(world.run_job(job(10, 1.0)), 1), 10);
}
