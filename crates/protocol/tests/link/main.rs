//! A link's frames, sessions and signals, and the decoders that face a peer.

mod decoders;
mod fixture;
mod hostile;
mod messages;
mod session;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
