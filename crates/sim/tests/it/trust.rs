//! Whose results are believed.

use tabswarm_core::{Check, PeerStatus, ShareStatus, Verdict, VerifyMode, Waiting, WorkerStatus};
use tabswarm_protocol::ErrorCode;
use tabswarm_sim::{Flaw, Incident};

use crate::*;

fn thousand_pieces() -> JobSpec {
    job(1000, 100.0).with(|plan| plan.max_piece_units = Some(1))
}

fn floats() -> JobSpec {
    thousand_pieces().with(|plan| plan.is_exact = false)
}

fn colluder() -> PeerSpec {
    honest().acting(Conduct::Lies(Liar { chance: 1.0, colludes: true, ..Liar::default() }))
}

#[track_caller]
fn assert_right_without(outcome: &Outcome, cheats: &[usize], status: ShareStatus) {
    let ids: Vec<_> = cheats.iter().map(|&index| World::id(index)).collect();
    assert_eq!((outcome.wrong_pieces, &outcome.report().verification.rejected_peers), (0, &ids));
    assert!(cheats.iter().all(|&index| share(outcome, index).unwrap().status == status), "{:?}", outcome.report());
}

#[test]
fn an_honest_job_reports_the_bound_that_its_audits_support() {
    let mut world = swarm([honest(), honest()]);
    let verification = &world.run_job(thousand_pieces()).report().verification;
    assert_eq!((verification.verdict, verification.max_wrong_pieces), (Verdict::Exact, 89));
    assert_eq!((verification.max_wrong_fraction, verification.confidence), (0.089, 0.99));
    assert!((0.03..0.08).contains(&verification.audit_rate), "{verification:?}");
}

#[test]
fn the_bound_follows_the_rate_and_the_mode() {
    for (mode, rate, verdict, most) in [
        (VerifyMode::Audit, 0.5, Verdict::Exact, 6),
        (VerifyMode::Audit, 1.0, Verdict::Exact, 0),
        (VerifyMode::Audit, 0.0, Verdict::Exact, 999),
        (VerifyMode::None, 0.05, Verdict::Unverified, 1000),
    ] {
        let mut world = swarm([honest()]);
        let spec = thousand_pieces().with(|plan| (plan.verify.mode, plan.verify.rate) = (mode, rate));
        let verification = &world.run_job(spec).report().verification;
        assert_eq!((verification.verdict, verification.max_wrong_pieces), (verdict, most));
    }
}

#[test]
fn a_peer_that_is_always_wrong_is_caught_on_its_first_piece_and_told() {
    let mut world = swarm([honest(), liar(1.0, 0)]);
    assert_right_without(world.run_job(job(8, 1.0)), &[2], ShareStatus::Rejected);
    assert_eq!((world.worker_view(2).status, &world.convicted), (WorkerStatus::Rejected, &vec![World::id(2)]));
    world.after(seconds(0), Incident::Reconnected(2));
    assert!(share(world.run_job(job(8, 1.0)), 2).is_none());
    assert_eq!(world.coordinator().peers()[2].status, PeerStatus::Rejected);
}

#[test]
fn a_peer_that_turns_bad_has_its_work_undone_in_every_job_and_the_rate_doubles() {
    for max_lots in [2, 256] {
        let mut world = swarm([honest(), honest(), liar(1.0, 300)]);
        let unaudited =
            world.submit(job(4000, 400.0).with(|p| (p.verify.mode, p.max_piece_units) = (VerifyMode::None, Some(1))));
        let outcome = world.run_job(job(3000, 300.0).with(|p| (p.max_piece_units, p.max_lots) = (Some(1), max_lots)));
        assert_right_without(outcome, &[3], ShareStatus::Rejected);
        assert_eq!(items(outcome, 3), 0);
        assert!(outcome.report().verification.audit_rate > 0.085, "{:?}", outcome.report().verification);
        assert_right_without(world.outcome(unaudited), &[3], ShareStatus::Rejected);
    }
}

#[test]
fn unaudited_work_is_capped_where_the_draws_are_few() {
    let mut world = swarm([honest()]);
    let outcome = world.run_job(job(1 << 40, 5.0));
    let audited = outcome.timeline.iter().filter(|record| record.kind == PieceKind::Audit).map(|record| record.items);
    assert!(61 * audited.sum::<u64>() >= 1 << 40);
}

#[test]
fn two_peers_that_agree_on_a_wrong_result_are_still_not_believed() {
    for mode in [VerifyMode::Audit, VerifyMode::Replicate] {
        let mut world = swarm([colluder(), colluder(), honest()]);
        let outcome = world.run_job(job(100, 5.0).with(|plan| plan.verify.mode = mode));
        assert_right_without(outcome, &[1, 2], ShareStatus::Rejected);
    }
}

#[test]
fn replication_catches_a_single_lie_and_crosses_vendors() {
    let bolt = PeerSpec { vendor: "bolt", ..honest() };
    let mut world = swarm([liar(1.0, 50), honest(), bolt.clone(), bolt]);
    world.lies_left = 1;
    let outcome = world.run_job(thousand_pieces().with(|plan| plan.verify.mode = VerifyMode::Replicate));
    assert_right_without(outcome, &[1], ShareStatus::Rejected);
    assert_eq!(outcome.report().verification.audit_rate, 1.0);
    let by_bolt = |unit| {
        let is_bolt = |record: &&PieceRecord| record.units.start == unit && record.peer >= World::id(3);
        outcome.timeline.iter().filter(is_bolt).count()
    };
    let twins = (0..1000).filter(|&unit| by_bolt(unit) > 1).count();
    assert!(twins < 150, "{twins} pieces ran twice on one vendor");
}

#[test]
fn replication_with_one_peer_and_no_trusted_device_waits_and_says_so() {
    let mut world = build(None, false, [honest()]);
    let id = world.submit(job(10, 1.0).with(|plan| plan.verify.mode = VerifyMode::Replicate));
    assert!(!world.run_jobs_for(seconds(60)));
    assert_eq!(world.outcome(id).progress.as_ref().unwrap().waiting, Some(Waiting::SecondOpinion));
    world.join(honest());
    world.finish();
    assert_eq!(world.outcome(id).report().verification.verdict, Verdict::PeerChecked);
}

#[test]
fn without_a_trusted_device_peers_recheck_and_nobody_is_convicted() {
    let mut world = build(None, false, [honest(), honest(), liar(1.0, 0)]);
    let outcome = world.run_job(thousand_pieces());
    assert_right_without(outcome, &[2], ShareStatus::Benched);
    let verification = &outcome.report().verification;
    assert_eq!(verification.verdict, Verdict::PeerChecked);
    assert!(verification.max_wrong_fraction > 0.9, "peers' word bounds nothing");

    let mut alone = build(None, false, [honest()]);
    assert_eq!(alone.run_job(job(100, 1.0)).report().verification.verdict, Verdict::Unverified);
}

#[test]
fn when_the_trusted_device_cannot_keep_up_peers_help() {
    let mut world = build(Some(PeerSpec::new(GFLOPS / 30.0)), false, (0..10).map(|_| honest()));
    let outcome = world.run_job(job(1_000_000, 1000.0));
    assert_eq!(outcome.report().verification.verdict, Verdict::PeerChecked);
    assert!(elapsed_s(outcome) < 130.0, "{}", elapsed_s(outcome));
}

#[test]
fn a_listed_peer_audits_for_a_coordinator_with_no_device() {
    let mut world = World::new(1, |options| options.trusted = vec![World::id(0)]);
    [honest(), honest(), liar(0.5, 0)].into_iter().for_each(|spec| _ = world.join(spec));
    let outcome = world.run_job(thousand_pieces());
    assert_right_without(outcome, &[2], ShareStatus::Rejected);
    assert_eq!(outcome.report().verification.verdict, Verdict::Exact);
}

#[test]
fn different_rounding_passes_and_a_wrong_float_benches_for_one_job() {
    let mut world = swarm([honest(), honest(), liar(0.5, 20)]);
    let outcome = world.run_job(floats());
    assert_right_without(outcome, &[3], ShareStatus::Benched);
    assert_eq!(outcome.report().verification.verdict, Verdict::Tolerance);
    world.lies_left = 0;
    assert!(items(world.run_job(floats()), 3) > 0);
}

#[test]
fn a_kernel_that_nobody_can_reproduce_fails_with_advice_and_convicts_nobody() {
    for (spec, flaw) in [(thousand_pieces(), Flaw::Racy), (floats(), Flaw::Racy), (floats(), Flaw::Chaotic)] {
        let mut world = swarm([honest(), honest(), honest()]);
        let error = world.run_job(spec.with_flaw(flaw)).error();
        assert_eq!(error.code, ErrorCode::NotReproducible);
        assert!(error.message.contains("verify.tolerance"));
        assert!(world.coordinator().peers().iter().all(|peer| peer.status == PeerStatus::Idle));
    }
}

#[test]
fn a_check_catches_a_single_lie() {
    let checked = thousand_pieces().with(|p| (p.verify.mode, p.verify.check) = (VerifyMode::None, Some(Check::User)));
    for spec in [checked, JobSpec::matmul(2048)] {
        let mut world = swarm([honest(), liar(1.0, 1)]);
        world.lies_left = 1;
        assert_right_without(world.run_job(spec), &[2], ShareStatus::Rejected);
    }
}

#[test]
fn a_proof_needs_no_audits() {
    let mut world = build(None, false, [honest(), honest()]);
    let verification = &world.run_job(JobSpec::matmul(1000)).report().verification;
    assert_eq!((verification.verdict, verification.extra_work), (Verdict::Tolerance, 0.0));
    assert_eq!((verification.audit_rate, verification.max_wrong_pieces), (1.0, 0));
}

#[test]
fn a_check_that_passes_nothing_fails_the_job() {
    for local in [Some(honest()), None] {
        let mut world = build(local, false, [honest(), honest()]);
        let spec = job(100, 1.0).with(|plan| plan.verify.check = Some(Check::User)).with_flaw(Flaw::FailsItsCheck);
        assert_eq!(world.run_job(spec).error().code, ErrorCode::CheckFailed);
    }
}

#[test]
fn two_writers_of_one_word_blame_the_kernel_and_a_stray_write_does_not() {
    for local in [Some(honest()), None] {
        let mut world = build(local, false, [honest(), honest()]);
        let outcome = world.run_job(thousand_pieces().with_flaw(Flaw::Collides(100, 900)));
        assert_eq!(outcome.error().code, ErrorCode::NotSplittable);
    }
    let mut world = swarm([honest(), liar(1.0, 100)]);
    world.lies_left = 1;
    assert_eq!(world.run_job(JobSpec { has_stray_lies: true, ..thousand_pieces() }).wrong_pieces, 0);
}

#[test]
fn a_peer_cannot_fail_a_job_by_blaming_the_kernel() {
    let mut world = swarm([honest(), honest().acting(Conduct::BlamesKernel)]);
    assert_right_without(world.run_job(job(1000, 5.0)), &[2], ShareStatus::Benched);
}

#[test]
fn a_dispute_too_large_for_a_weak_trusted_device_is_fought_again_smaller() {
    let mut world = build(Some(PeerSpec::new(GFLOPS / 5000.0)), false, [honest(), honest(), liar(1.0, 30)]);
    let outcome = world.run_job(job(10_000_000, 120.0).with(|plan| plan.verify.mode = VerifyMode::Replicate));
    assert_right_without(outcome, &[3], ShareStatus::Rejected);
    assert!(elapsed_s(outcome) < 250.0, "{}", elapsed_s(outcome));
}

#[test]
fn a_weak_trusted_device_starts_no_long_audit_just_before_the_work_runs_out() {
    for job_s in [40.0, 45.0, 50.0, 55.0] {
        let mut world = build(Some(PeerSpec::new(GFLOPS / 200.0)), false, vec![honest(); 80]);
        let outcome = world.run_job(job(10_000_000, 80.0 * job_s));
        let work = outcome.timeline.iter().filter(|record| record.kind == PieceKind::Work);
        let tail_s = elapsed_s(outcome) - work.map(|record| record.end_ms / 1e3).fold(0.0, f64::max);
        // The last audits wait 10 s for it before they go to peers.
        assert!(tail_s < 16.0, "a job of {job_s} s ended {tail_s} s after its work");
    }
}
