//! Who gets how much work.

use tabswarm_core::{Strategy, VerifyMode, Waiting};
use tabswarm_sim::Incident;

use crate::*;

fn unaudited(spec: JobModel) -> JobModel {
    spec.with(|plan| plan.verify.mode = VerifyMode::None)
}

#[test]
fn first_shares_follow_reported_speed() {
    for (fast, slow) in [(1, 2), (2, 1)] {
        for spec in [job(1_000_000, 60.0), job(240, 60.0), JobModel::matmul(3072)] {
            let reported = |index| if index == fast { 10_000.0 } else { 2000.0 };
            let mut world = swarm([1, 2].map(|index| PeerSpec { reported_gflops: reported(index), ..honest() }));
            let outcome = world.run_job(spec);
            assert_eq!(pieces(outcome, fast)[0].items, 5 * pieces(outcome, slow)[0].items);
        }
    }
}

#[test]
fn shares_then_follow_observed_speed_and_a_boast_earns_nothing_lasting() {
    let mut world = swarm([PeerSpec { reported_gflops: 50_000.0, ..PeerSpec::new(250.0) }, honest()]);
    let outcome = world.run_job(sampled(job(1_000_000, 60.0)));
    let ratio = items(outcome, 2) as f64 / items(outcome, 1) as f64;
    assert!((3.5..4.5).contains(&ratio), "{ratio}");
    let observed = world.coordinator().overview().peers[1].observed_gflops.unwrap();
    assert!((200.0..300.0).contains(&observed), "{observed}");
    let next = world.run_job(job(1_000_000, 1.0));
    assert!(pieces(next, 1)[0].items < pieces(next, 2)[0].items);
}

#[test]
fn the_coordinator_computes_alone_in_an_empty_swarm() {
    let mut world = build(Some(honest()), true, []);
    let outcome = world.run_job(job(100_000, 5.0));
    assert_eq!((items(outcome, LOCAL), outcome.report().verification.max_wrong_fraction), (100_000, 0.0));
    assert!(elapsed_s(outcome) < 5.3, "{}", elapsed_s(outcome));
}

#[test]
fn with_nobody_to_work_a_job_waits_and_says_so() {
    let mut world = swarm([]);
    let id = world.submit(job(1000, 1.0));
    assert!(!world.run_jobs_for(seconds(3600)));
    assert_eq!(world.outcome(id).progress.as_ref().unwrap().waiting, Some(Waiting::Peers));
    assert_eq!(world.coordinator().poll_deadline(), None, "a waiting job needs no timer");
    world.join(honest());
    assert!(world.run_jobs_for(seconds(3)));
    assert_eq!(world.outcome(id).progress.as_ref().unwrap().waiting, None);
}

#[test]
fn every_peer_gets_part_of_a_small_job_though_compilers_are_slow() {
    let software = |compile_s| PeerSpec { compile: seconds(compile_s), ..PeerSpec::new(18.0) };
    let mut world = swarm([software(1), software(2), software(4)]);
    let outcome = world.run_job(job(4, 0.001));
    assert!((1..=3).all(|index| items(outcome, index) > 0), "{:?}", outcome.report());
}

#[test]
fn pieces_do_not_shrink_where_that_makes_them_no_quicker() {
    for (wave_ms, crowding, job_s) in
        [(150, 6.0, 1.0), (150, 6.0, 10.0), (150, 1.0, 1.0), (30, 6.0, 1.0), (400, 4.0, 5.0)]
    {
        let wave = Duration::from_millis(wave_ms);
        let mut world = swarm([(); 4].map(|()| PeerSpec { wave, crowding, ..honest() }));
        let took_s = elapsed_s(world.run_job(job(60_000, job_s)));
        // Four peers run everything twice, and a few rounds go on finding the size.
        let fair_s = (job_s / 2.0 + 10.0 * wave.as_secs_f64()) * (0.25 + 0.75 * crowding);
        assert!(took_s < 1.2 * fair_s, "{wave_ms} ms, {crowding} times, {job_s} s: {took_s} s");
    }
}

#[test]
fn pieces_outgrow_any_overhead() {
    for (overhead_ms, most_s) in [(1, 101.0), (100, 125.0), (3000, 300.0)] {
        let mut world = swarm([PeerSpec { overhead: Duration::from_millis(overhead_ms), ..honest() }]);
        let outcome = world.run_job(unaudited(job(1 << 30, 100.0)));
        assert!(elapsed_s(outcome) < most_s, "{overhead_ms}: {}", elapsed_s(outcome));
    }
}

#[test]
fn a_long_round_trip_does_not_idle_the_device() {
    let mut world = swarm([PeerSpec { delay: Duration::from_millis(150), ..honest() }]);
    let outcome = world.run_job(job(1_000_000, 60.0));
    assert!(elapsed_s(outcome) < 63.0, "{}", elapsed_s(outcome));
}

#[test]
fn a_late_joiner_gets_work_at_once() {
    let mut world = swarm([honest()]);
    world.after(seconds(12), Incident::Joined(Box::new(honest())));
    let outcome = world.run_job(job(1_000_000, 30.0));
    assert!(pieces(outcome, 2)[0].start_ms < 10_600.0);
    assert!(items(outcome, 2) > 300_000);
}

#[test]
fn the_last_pieces_do_not_wait_on_a_straggler() {
    let mut world = swarm([honest(), PeerSpec { reported_gflops: GFLOPS, ..PeerSpec::new(0.1) }]);
    let outcome = world.run_job(job(1000, 5.0));
    assert!(outcome.timeline.iter().any(|record| record.kind == PieceKind::Duplicate));
    assert!(elapsed_s(outcome) < 11.0, "{}", elapsed_s(outcome));
}

#[test]
fn the_largest_grid_takes_little_memory() {
    let mut world = swarm([honest(), honest()]);
    world.after(seconds(20), Incident::Checkpointed);
    let outcome = world.run_job(job(1 << 53, 60.0));
    assert_eq!(outcome.report().items, 1 << 53);
    assert!((1..100_000).contains(&outcome.snapshot_bytes), "{}", outcome.snapshot_bytes);
}

#[test]
fn what_a_job_holds_stops_growing_with_its_pieces() {
    let mut world = swarm([honest(), honest(), honest()]);
    world.keeps_timelines = false;
    let id = world.submit(unaudited(job(30_000, 300.0)).with(|plan| plan.max_piece_units = Some(1)));
    let sizes = [40, 40].map(|wait| {
        world.after(seconds(wait - 1), Incident::Checkpointed);
        world.run_for(seconds(wait));
        world.outcome(id).snapshot_bytes
    });
    assert!(sizes[1] < sizes[0] + 500, "{sizes:?}");
}

#[test]
fn each_strategy_places_work_its_own_way() {
    let run = |strategy| {
        let mut world = swarm([PeerSpec::new(3.0 * GFLOPS), honest()]);
        let outcome = world.run_job(sampled(job(100_000, 40.0)).with(|plan| plan.strategy = strategy));
        let is_queued = |pair: &[&PieceRecord]| pair[1].start_ms < pair[0].end_ms;
        (items(outcome, 1) as f64 / 1e5, outcome.report().pieces, pieces(outcome, 1).windows(2).any(is_queued))
    };
    assert!(matches!(run(Strategy::Throughput), (0.72..0.78, _, true)));
    assert!(matches!(run(Strategy::RoundRobin), (0.49..0.52, ..)));
    assert!(matches!(run(Strategy::LeastBusy), (0.6..0.8, _, false)));
    assert_eq!(run(Strategy::Single), (1.0, 1, false));
}

#[test]
fn least_busy_leaves_a_working_peer_alone() {
    let mut world = swarm([honest(), honest()]);
    world.submit(job(100_000, 20.0).with(|plan| plan.peers = Some(vec![World::id(1)])));
    let outcome = world.run_job(job(1000, 2.0).with(|plan| plan.strategy = Strategy::LeastBusy));
    assert_eq!(items(outcome, 2), 1000);
}

#[test]
fn data_local_keeps_to_the_peer_that_holds_the_input() {
    let mut world = swarm([PeerSpec::new(3.0 * GFLOPS), honest()]);
    let spec = sampled(job(1000, 5.0)).with_input(1, 4 << 20);
    let pinned = world.run_job(spec.clone().with(|plan| plan.peers = Some(vec![World::id(2)])));
    assert_eq!(items(pinned, 2), 1000);
    assert_eq!(items(world.run_job(spec.with(|plan| plan.strategy = Strategy::DataLocal)), 2), 1000);
}

#[test]
fn work_stays_local_when_sending_is_slower() {
    let wordy = job(100_000, 2.0).with_results(16, 1000);
    for spec in [JobModel::matmul(2048), job(100_000, 2.0).with_input(1, 100 << 20), wordy] {
        let alone_s = elapsed_s(build(Some(honest()), true, []).run_job(spec.clone()));
        let mut world = build(Some(honest()), true, [honest(), honest()]);
        let is_wordy = spec.result_bytes.is_some_and(|(_, bytes)| bytes > 0);
        let outcome = world.run_job(spec);
        assert!(elapsed_s(outcome) < 1.1 * alone_s, "{} against {alone_s}", elapsed_s(outcome));
        assert!(items(outcome, LOCAL) as f64 > 0.99 * outcome.report().items as f64);
        assert!(is_wordy || outcome.report().stayed_local.as_ref().unwrap().contains("ms to compute it here"));
    }
}

#[test]
fn an_input_is_sent_when_a_long_job_or_a_queue_pays_for_it() {
    for (jobs, job_s) in [(1, 60.0), (30, 2.0)] {
        let mut world = build(Some(honest()), true, [honest()]);
        let ids: Vec<_> =
            (0..jobs).map(|_| world.submit(sampled(job(100_000, job_s)).with_input(1, 50 << 20))).collect();
        world.finish();
        let sent: u64 = ids.iter().map(|&id| items(world.outcome(id), 1)).sum();
        assert!(sent > jobs * 30_000, "{jobs} jobs: {sent}");
    }
}
