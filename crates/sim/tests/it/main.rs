//! The coordinator and the worker, tested through the simulator.

mod admission;
mod arrays;
mod checkpoints;
mod dependencies;
mod faults;
mod inputs;
mod legs;
mod limits;
mod privacy;
mod queue;
mod scheduling;
mod seeded;
mod stopping;
mod story;
mod trust;
mod waits;

use std::time::Duration;

use tabswarm_core::{History, PeerReport, PieceKind, PieceRecord, VerifyMode};
use tabswarm_sim::{Conduct, JobModel, Liar, Outcome, PeerSpec, World};

/// The speed of an ordinary peer.
const GFLOPS: f64 = 1000.0;
/// The index of the coordinator's own device in a `swarm`. Volunteers follow it.
const LOCAL: usize = 0;

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn honest() -> PeerSpec {
    PeerSpec::new(GFLOPS)
}

fn liar(chance: f64, honest_pieces: u64) -> PeerSpec {
    honest().acting(Conduct::Lies(Liar { chance, honest_pieces, ..Liar::default() }))
}

/// A job of `units` that takes an ordinary peer this many seconds.
fn job(units: u64, seconds: f64) -> JobModel {
    JobModel::shader(units, GFLOPS * seconds / units as f64)
}

/// The job with spot checks alone, for timings that confirming would double.
fn sampled(spec: JobModel) -> JobModel {
    spec.with(|plan| plan.verify.mode = VerifyMode::Audit)
}

/// A swarm whose own device only audits.
fn swarm(volunteers: impl IntoIterator<Item = PeerSpec>) -> World {
    build(Some(honest()), false, volunteers)
}

fn build(local: Option<PeerSpec>, is_local_working: bool, volunteers: impl IntoIterator<Item = PeerSpec>) -> World {
    let mut world = World::new(1, |options| options.is_local_working = is_local_working);
    world.keeps_timelines = true;
    local.into_iter().for_each(|spec| _ = world.open_local(spec));
    volunteers.into_iter().for_each(|spec| _ = world.join(spec));
    world.run_for(seconds(2));
    world
}

fn share(outcome: &Outcome, index: usize) -> Option<&PeerReport> {
    outcome.report().peers.iter().find(|peer| peer.id == World::id(index))
}

fn items(outcome: &Outcome, index: usize) -> u64 {
    share(outcome, index).map_or(0, |share| share.items)
}

/// The pieces that were cut for a peer, in order.
fn pieces(outcome: &Outcome, index: usize) -> Vec<&PieceRecord> {
    let is_its = |record: &&PieceRecord| record.peer == World::id(index) && record.kind == PieceKind::Work;
    let mut records: Vec<_> = outcome.timeline.iter().filter(is_its).collect();
    records.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms));
    records
}

fn history(world: &World, index: usize) -> History {
    world.coordinator().overview().peers.iter().find(|peer| peer.id == World::id(index)).unwrap().history
}

fn elapsed_s(outcome: &Outcome) -> f64 {
    outcome.report().elapsed_ms / 1e3
}
