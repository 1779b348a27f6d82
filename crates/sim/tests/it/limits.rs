//! What a volunteer has allowed, whatever the coordinator is asked to do.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tabswarm_core::{Route, WorkerOptions};
use tabswarm_sim::{Incident, input};

use crate::*;

#[test]
fn no_sequence_of_calls_takes_a_volunteer_a_megabyte_past_its_data_limit() {
    let mut spent = 0;
    for seed in 0..100 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let limit_bytes = rng.random_range(0..40_000_000);
        let link_bytes_per_s = [1e6, 1e8][rng.random_range(0..2)];
        let mut world =
            swarm([PeerSpec { data_limit_bytes: Some(limit_bytes), link_bytes_per_s, ..honest() }, honest()]);
        for name in 1..=20 {
            let bytes = 4 << rng.random_range(8..23);
            match rng.random_range(0..6) {
                0 => _ = world.place(input(name, bytes), 1..=2),
                1 => _ = world.submit(job(1000, 1.0).with_input(name, bytes)),
                2 => _ = world.submit(job(1024, 1.0).with_split(bytes / 256, rng.random())),
                3 => _ = world.submit(job(1024, 1.0).with_results(0, bytes / 256)),
                4 => _ = world.submit(job(1000, 1.0).with_results(bytes / 4, 0)),
                _ => world.after(Duration::ZERO, Incident::Reconnected(1)),
            }
            world.run_for(Duration::from_millis(rng.random_range(0..2000)));
        }
        world.finish();
        assert!(world.traffic_bytes(1) <= limit_bytes + 1_000_000, "{} of {limit_bytes}", world.traffic_bytes(1));
        spent += usize::from(world.worker_view(1).is_over_data_limit);
    }
    assert!(spent > 50, "{spent}");
}

#[test]
fn volunteers_link_only_on_one_network_with_one_affinity_or_by_agreement() {
    let peer = |origin, affinity: Option<&str>, is_open_to_peers| PeerSpec {
        origin: Some(origin),
        options: WorkerOptions { affinity: affinity.map(Into::into), is_open_to_peers, ..WorkerOptions::default() },
        ..honest()
    };
    for (pair, route) in [
        ([peer(1, None, false), peer(2, None, false)], Route::Coordinator),
        ([peer(1, None, true), peer(2, None, false)], Route::Coordinator),
        ([peer(1, Some("lab"), false), peer(2, Some("home"), false)], Route::Coordinator),
        ([peer(1, Some(""), false), peer(2, Some(""), false)], Route::Coordinator),
        ([peer(1, None, false), peer(1, None, false)], Route::Direct),
        ([peer(1, Some("lab"), false), peer(2, Some("lab"), false)], Route::Direct),
        ([peer(1, None, true), peer(2, None, true)], Route::Direct),
    ] {
        let mut world = swarm(pair);
        world.place(input(1, 50_000_000), 1..=2);
        world.run_for(seconds(60));
        assert_eq!(world.coordinator().overview().route(World::id(1), World::id(2)), route);
        assert_eq!(world.passed_bytes(1, 2) + world.passed_bytes(2, 1) > 0, route == Route::Direct);
    }
}

#[test]
fn results_do_not_pile_up_behind_a_slow_link() {
    const UNIT_BYTES: u64 = 10_000;
    let options = WorkerOptions { memory_bytes: 40_000_000, ..WorkerOptions::default() };
    let mut world = swarm([PeerSpec { link_bytes_per_s: 1e6, options, ..honest() }]);
    let id = world.submit(job(30_000, 1.0).with_results(0, UNIT_BYTES));
    for elapsed_s in 1..100 {
        world.run_for(seconds(1));
        let held_bytes = (world.worker_view(1).items * UNIT_BYTES).saturating_sub(elapsed_s * 1_000_000);
        assert!(held_bytes < 25_000_000, "{held_bytes} after {elapsed_s} s");
    }
    world.finish();
    let elapsed_ms = world.outcome(id).report().elapsed_ms;
    assert!(elapsed_ms < 330_000.0, "the link was left idle: {elapsed_ms}");
}
