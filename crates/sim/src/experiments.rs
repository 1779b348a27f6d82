//! The scenarios behind the figures in `docs/trust.md`. The tests run a few seeds of each, the binary many.

use std::time::Duration;

use rand::{Rng, RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use tabswarm_core::{
    Check, Coordinator, CoordinatorOptions, Event, Priority, Report, ShareStatus, Standing, Strategy, VerifyMode,
};
use tabswarm_protocol::ErrorCode;

use crate::{Conduct, Flaw, Incident, JobModel, Liar, PeerSpec, World};

/// Randomness for setting a scene, apart from the world's own.
fn scene_rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(!seed)
}

/// A peer of 1 to 10,000 GFLOP/s, on a link of 1 to 40 MB/s with a round trip of 2 to 200 ms.
fn any_peer(rng: &mut impl Rng) -> PeerSpec {
    let mut spread = |low: f64, high: f64| rng.random_range(low.ln()..high.ln()).exp();
    let mut spec = PeerSpec::new(spread(1.0, 10_000.0));
    spec.reported_gflops *= spread(0.5, 2.0);
    spec.link_bytes_per_s = spread(1e6, 40e6);
    [spec.delay, spec.overhead, spec.compile] =
        [spread(0.001, 0.1), spread(0.0005, 0.005), spread(0.01, 2.0)].map(Duration::from_secs_f64);
    spec.is_firewalled = rng.random_ratio(1, 5);
    spec.origin = Some(rng.random_range(0..4));
    spec.vendor = ["acme", "bolt", "core"][rng.random_range(0..3)];
    spec
}

/// One of many kinds of job, of some ten seconds' work for a swarm of `gflops`.
fn any_job(rng: &mut ChaCha8Rng, gflops: f64) -> JobModel {
    if rng.random_ratio(1, 8) {
        return JobModel::matmul(rng.random_range(1..1500));
    }
    let units = 10f64.powf(rng.random_range(0.0..6.0)) as u64;
    // A unit is kept to a few seconds of the slowest device.
    let mut spec = JobModel::shader(units, (gflops * rng.random_range(0.1..10.0) / units as f64).min(5.0));
    let some_bytes = |rng: &mut _| 1 + RngExt::random_range(rng, 0..20_000_000u64) / units;
    spec = match rng.random_range(0..8) {
        0 => spec.with_input(rng.random_range(10..13), 9 << 20),
        1 => spec.with_split(some_bytes(rng), rng.random()),
        2 => spec.with_results(16, some_bytes(rng)),
        3 => spec.with_results(200_000, 0),
        _ => spec,
    };
    let has_floats = rng.random_ratio(1, 3);
    if has_floats && rng.random() {
        spec.flaw = Some(Flaw::SensitiveFrom(rng.random_range(0..units)));
    }
    with_any_settings(rng, spec, has_floats)
}

fn any_program(rng: &mut ChaCha8Rng, gflops: f64) -> JobModel {
    let (instances, legs) = (10f64.powf(rng.random_range(0.0..3.0)) as u32, rng.random_range(2..12));
    let leg_gflop = (gflops * rng.random_range(0.1..10.0) / f64::from(instances * legs)).min(5.0);
    let state_bytes = 4 * rng.random_range(1..=1_000_000 / u64::from(instances));
    let has_floats = rng.random_ratio(1, 3);
    with_any_settings(rng, JobModel::program(instances, legs, leg_gflop, state_bytes), has_floats)
}

fn with_any_settings(rng: &mut ChaCha8Rng, mut spec: JobModel, has_floats: bool) -> JobModel {
    let plan = &mut spec.plan;
    (plan.numerics.has_floats, plan.is_deterministic) = (has_floats, rng.random_ratio(1, 8));
    plan.numerics.is_tolerant = has_floats && rng.random_ratio(1, 4);
    plan.max_accumulators = [2, 8, 256][rng.random_range(0..3)];
    plan.verify.mode = [VerifyMode::Replicate, VerifyMode::Audit, VerifyMode::None]
        .get(rng.random_range(0..6))
        .copied()
        .unwrap_or_default();
    plan.verify.check = rng.random_ratio(1, 6).then_some(Check::User);
    plan.priority = [Priority::Low, Priority::Normal, Priority::Critical][rng.random_range(0..3)];
    let unusual = [Strategy::RoundRobin, Strategy::LeastBusy, Strategy::DataLocal];
    plan.strategy = unusual.get(rng.random_range(0..12)).copied().unwrap_or_default();
    // These strategies may go at the pace of the slowest peer.
    if plan.strategy != Strategy::Throughput {
        spec.unit_gflop /= 100.0;
    }
    spec
}

/// Runs up to three jobs of any kind on a small swarm where something happens every second or two. With `has_cheats`,
/// some peers misbehave in every way there is. Returns how many jobs there were.
///
/// # Panics
/// If a job hangs or fails without cause, or an honest peer is blamed, or a result is wrong with no cheat about.
pub fn churn(seed: u64, has_cheats: bool) -> usize {
    churn_of(any_job, seed, has_cheats)
}

/// As [`churn`], with programs of several legs.
pub fn churn_of_programs(seed: u64, has_cheats: bool) -> usize {
    churn_of(any_program, seed, has_cheats)
}

fn churn_of(any_job: fn(&mut ChaCha8Rng, f64) -> JobModel, seed: u64, has_cheats: bool) -> usize {
    let rng = &mut scene_rng(seed);
    let mut world = World::new(seed, |options| options.is_local_working = rng.random());
    world.driver_delay = Duration::from_millis([0, 1, 30][rng.random_range(0..3)]);
    // With no trusted device, cheats can outvote honest peers.
    if has_cheats || rng.random_ratio(4, 5) {
        world.open_local(any_peer(rng));
    }
    let volunteer = |rng: &mut ChaCha8Rng| {
        let mut spec = any_peer(rng);
        spec.options.memory_bytes = [32 << 20, 1 << 30][rng.random_range(0..2)];
        (spec.options.max_pieces, spec.options.max_results) = [(1, 1), (6, 32), (6, 32)][rng.random_range(0..3)];
        if has_cheats && rng.random_ratio(1, 3) { spec.acting(any_misconduct(rng)) } else { spec }
    };
    let mut gflops = 0.0;
    for _ in 0..rng.random_range(1..10) {
        let spec = volunteer(rng);
        gflops += spec.gflops;
        world.join(spec);
    }
    let mut jobs = Vec::new();
    for _ in 0..rng.random_range(1..=3) {
        world.run_for(Duration::from_millis(rng.random_range(0..1500)));
        let mut spec = any_job(rng, gflops);
        // Round robin goes at the pace of its newest peer, so cheats that keep changing keys make it crawl.
        if has_cheats && spec.plan.strategy == Strategy::RoundRobin {
            spec.plan.strategy = Strategy::Throughput;
        }
        spec.plan.max_accumulators = spec.plan.max_accumulators.max(if has_cheats { 8 } else { 2 });
        spec.has_stray_lies = has_cheats && rng.random_ratio(1, 4);
        spec.has_names = seed % 2 == 1 && spec.plan.strategy != Strategy::DataLocal;
        spec.plan.has_inputs_on_device = spec.has_names && seed % 4 == 3 && spec.plan.inputs().next().is_some();
        spec.terms.after.extend(jobs.last().filter(|_| rng.random_ratio(1, 4)));
        // Each of a few peers holds a slice of an input beforehand, or all of it.
        if let Some(array) = spec.plan.inputs().next().filter(|_| rng.random()) {
            let third = array.len_bytes / 3;
            let spans = [0..third, third..2 * third, 0..array.len_bytes];
            let placed: Vec<_> = world
                .volunteers()
                .into_iter()
                .zip(spans)
                .map(|(index, span)| world.place(array.slice(span), [index]))
                .collect();
            world.run_for(Duration::from_secs(2));
            placed.into_iter().for_each(|array| world.tell(Event::ArrayReleased { array }));
        }
        jobs.push(world.submit(spec));
    }

    for _ in 0..60 {
        if world.run_jobs_for(Duration::from_millis(rng.random_range(0..3000))) {
            break;
        }
        let spell = Duration::from_secs(rng.random_range(1..40));
        let incident = match (rng.random_range(0..13), world.volunteers().choose(rng).copied()) {
            (0, Some(index)) => Incident::Left(index),
            (1, Some(index)) => Incident::Vanished(index),
            (2, Some(index)) => Incident::Reconnected(index),
            (3, Some(index)) => Incident::Frozen(index, spell),
            (4, Some(index)) => Incident::Partitioned(index, spell),
            (5, Some(index)) => {
                world.after(spell, Incident::Resumed(index));
                Incident::Paused(index)
            }
            (6, Some(index)) => Incident::DeviceLost(index),
            (7, _) => Incident::CoordinatorSuspended(spell),
            (8, _) => Incident::Checkpointed,
            (9, _) if rng.random() => Incident::CoordinatorRestarted,
            _ => Incident::Joined(Box::new(volunteer(rng))),
        };
        world.after(Duration::ZERO, incident);
    }
    // A job that crawls on has thousands of open pieces, and nothing new happens to it.
    if !world.run_jobs_for(Duration::from_secs(120)) {
        world.events_per_validation = 1000;
    }
    world.assert_waits_are_explained();
    for _ in 0..2 {
        world.join(PeerSpec::new(gflops.max(100.0)));
    }
    assert!(!has_cheats || world.run_jobs_for(Duration::from_secs(3600)), "a job has stalled for an hour");
    world.finish();

    for &job in &jobs {
        let outcome = world.outcome(job);
        // If only peers that refuse a job are left, it rightly ends with their reason.
        if has_cheats && matches!(&outcome.result, Some(Err(error)) if error.code != ErrorCode::Internal) {
            let code = outcome.error().code;
            assert!(matches!(code, ErrorCode::PieceFailed | ErrorCode::NotReproducible), "{:?}", outcome.result);
            continue;
        }
        assert_no_honest_peer_is_rejected(&world, outcome.report());
        if !has_cheats {
            assert_eq!((outcome.wrong_pieces, world.standings.len()), (0, 0));
            assert_eq!(outcome.report().verification.rejected_peers, []);
        }
    }
    jobs.len()
}

fn any_misconduct(rng: &mut impl Rng) -> Conduct {
    let others = [Conduct::Hoards, Conduct::Withholds, Conduct::Crashes, Conduct::BlamesKernel];
    others.get(rng.random_range(0..10)).copied().unwrap_or_else(|| {
        Conduct::Lies(Liar {
            chance: [0.1, 1.0][rng.random_range(0..2)],
            honest_pieces: rng.random_range(0..20),
            colludes: rng.random(),
            is_instant: rng.random(),
            returns: rng.random(),
            flees: rng.random_ratio(1, 4),
        })
    })
}

fn assert_no_honest_peer_is_rejected(world: &World, report: &Report) {
    for peer in report.peers.iter().filter(|peer| peer.status == ShareStatus::Rejected) {
        assert_ne!(world.spec(peer.id).conduct, Conduct::Honest, "an honest peer was convicted");
    }
}

/// How one ordinary job ended, with the default checks.
#[derive(Debug, Clone, Copy)]
pub struct Ordinary {
    pub pieces: u64,
    pub faulty_peers: usize,
    pub is_sensitive: bool,
    pub extra_work: f64,
}

/// Runs a job of 5 to 500 pieces, with or without floats, on three to twelve volunteers of three makes and of speeds
/// spread 30 to 1. Up to a third of them are faulty, each by itself and at its own rate. With `are_trusted` all are
/// sound, and the coordinator trusts them.
///
/// # Panics
/// If the job fails, its result is wrong, or a sound peer is blamed.
pub fn ordinary(seed: u64, are_trusted: bool) -> Ordinary {
    let rng = &mut scene_rng(seed);
    let peers = rng.random_range(3..=12);
    let faulty_peers = if are_trusted { 0 } else { rng.random_range(0..=peers / 3) };
    let mut world = World::new(seed, |options| {
        options.is_local_working = rng.random();
        options.trusted = (0..=peers).filter(|_| are_trusted).map(World::id).collect();
    });
    let any_peer = |rng: &mut ChaCha8Rng| {
        let gflops = 100.0 * 30f64.powf(rng.random());
        PeerSpec { gflops, reported_gflops: gflops, ..any_peer(rng) }
    };
    for index in 0..peers {
        let liar = Liar { chance: 1000f64.powf(-rng.random::<f64>()), ..Liar::default() };
        world.join(any_peer(rng).acting(if index < faulty_peers { Conduct::Lies(liar) } else { Conduct::Honest }));
    }
    if rng.random_ratio(3, 4) {
        world.open_local(any_peer(rng));
    }
    let pieces = (5.0 * 100f64.powf(rng.random())).round() as u64;
    let mut spec = JobModel::shader(pieces, rng.random_range(10.0..200.0)).with(|plan| plan.max_piece_units = Some(1));
    spec.plan.numerics.has_floats = rng.random();
    let is_sensitive = spec.plan.numerics.has_floats && rng.random();
    spec.flaw = is_sensitive.then(|| Flaw::SensitiveFrom(rng.random_range(0..pieces)));

    let outcome = world.run_job(spec);
    let verification = outcome.report().verification.clone();
    assert_eq!(outcome.wrong_pieces, 0, "{verification:?}");
    assert!(is_sensitive || faulty_peers > 0 || verification.portable_fraction == 0.0);
    for (&peer, standing) in &world.standings {
        assert!(*standing == Standing::Good || world.spec(peer).conduct != Conduct::Honest, "a sound peer was blamed");
    }
    Ordinary { pieces, faulty_peers, is_sensitive, extra_work: verification.extra_work }
}

/// Equal peers, some of them liars, on an exact job of equal pieces of half a second.
#[derive(Debug, Clone, Copy)]
pub struct Attack {
    pub name: &'static str,
    pub peers: usize,
    pub liars: usize,
    pub liar: Liar,
    pub pieces: u64,
    /// The speed of the coordinator's device, which only audits, as a multiple of a peer's.
    pub referee_speed: f64,
    /// The speed that liars claim, as a multiple of the truth.
    pub boast: f64,
    /// How many lies they tell in all.
    pub lies: u64,
}

/// How one attack ended.
#[derive(Debug, Clone, Copy)]
pub struct Damage {
    pub wrong_pieces: u64,
    pub breaks_its_bound: bool,
    pub max_wrong_pieces: u64,
    pub extra_work: f64,
}

impl Attack {
    const TENTH: Liar =
        Liar { chance: 0.1, honest_pieces: 0, colludes: false, is_instant: false, returns: false, flees: false };

    /// `liars` of `peers` corrupt a tenth of their pieces, on a job of 10,000.
    pub fn tenth(name: &'static str, liars: usize, peers: usize) -> Self {
        let liar = Self::TENTH;
        Self { name, peers, liars, liar, pieces: 10_000, referee_speed: 1.0, boast: 1.0, lies: u64::MAX }
    }

    /// The attacks that other rules are compared on.
    pub fn compared() -> [Self; 5] {
        let four = Self::tenth("4 of 20 corrupt a tenth", 4, 20);
        [
            Self::tenth("20 honest", 0, 20),
            four,
            Self::tenth("20 of 100 corrupt a tenth", 20, 100),
            Self { name: "4 of 20 collude on a tenth", liar: Liar { colludes: true, ..Self::TENTH }, ..four },
            Self {
                name: "4 of 20 turn bad after 200",
                liar: Liar { chance: 1.0, honest_pieces: 200, ..Self::TENTH },
                ..four
            },
        ]
    }

    /// Every kind of adversary, on jobs of 1,000 pieces, with a trusted device that can mostly keep up.
    pub fn all_kinds() -> [Self; 11] {
        let base = Self { pieces: 1000, referee_speed: 4.0, ..Self::tenth("wrong sometimes", 3, 10) };
        let always = Liar { chance: 1.0, ..Self::TENTH };
        let with = |name, liar| Self { name, liar, ..base };
        let patient = Liar { honest_pieces: 1, returns: true, colludes: true, ..always };
        [
            with("wrong always", always),
            base,
            with("wrong rarely", Liar { chance: 0.02, ..always }),
            with("wrong after earning trust", Liar { honest_pieces: 80, ..always }),
            with("colluding", Liar { colludes: true, honest_pieces: 1, ..Self::TENTH }),
            with("new key when caught", patient),
            with("new key after each lie", Liar { flees: true, ..patient }),
            with("answering instantly", Liar { is_instant: true, ..patient }),
            Self { boast: 1000.0, ..with("claiming 1,000 times its speed", Self::TENTH) },
            // The best that can be done against the bound: one lie more than it allows, and then no more.
            Self { lies: 90, ..with("exactly 90 lies", Liar { honest_pieces: 2, ..patient }) },
            Self {
                referee_speed: 0.2,
                liars: 6,
                ..with("colluding majority, weak coordinator", Liar { chance: 0.1, ..patient })
            },
        ]
    }

    /// # Panics
    /// If the job does not succeed, or an honest peer is convicted.
    pub fn run(&self, seed: u64, mode: VerifyMode) -> Damage {
        const GFLOPS: f64 = 1000.0;
        let mut world = World::new(seed, |options| options.is_local_working = false);
        (world.lies_left, world.events_per_validation) = (self.lies, 1 + self.pieces / 100);
        world.open_local(PeerSpec::new(GFLOPS * self.referee_speed));
        for index in 0..self.peers {
            let liar = PeerSpec { reported_gflops: GFLOPS * self.boast, ..PeerSpec::new(GFLOPS) };
            world.join(if index < self.liars { liar.acting(Conduct::Lies(self.liar)) } else { PeerSpec::new(GFLOPS) });
        }
        let outcome = world.run_job(
            JobModel::shader(self.pieces, GFLOPS / 2.0)
                .with(|plan| (plan.max_piece_units, plan.verify.mode) = (Some(1), mode)),
        );
        let report = outcome.report().clone();
        let damage = Damage {
            wrong_pieces: outcome.wrong_pieces,
            breaks_its_bound: outcome.breaks_its_bound(),
            max_wrong_pieces: report.verification.max_wrong_pieces,
            extra_work: report.verification.extra_work,
        };
        assert_no_honest_peer_is_rejected(&world, &report);
        damage
    }
}

/// The time that a job takes on `peers` of mixed speed, as a multiple of its work over their total speed.
/// Each minute, the fraction `turnover` of them is replaced by peers like them; half of those vanish without a word.
pub fn makespan(seed: u64, peers: usize, ideal: Duration, turnover: f64, mode: VerifyMode) -> f64 {
    const UNIT_GFLOP: f64 = 0.05;
    let rng = &mut scene_rng(seed);
    let mut world = World::new(seed, |options| options.max_peers = 2 * peers);
    world.events_per_validation = 100 * peers as u64;
    let specs: Vec<_> = (0..=peers).map(|_| any_peer(rng)).collect();
    world.open_local(specs[0].clone());
    specs[1..].iter().for_each(|spec| _ = world.join(spec.clone()));
    world.run_for(Duration::from_secs(2));

    let gflop = specs.iter().map(|spec| spec.gflops).sum::<f64>() * ideal.as_secs_f64();
    let units = ((gflop / UNIT_GFLOP) as u64).min(1 << 31).max((gflop / UNIT_GFLOP) as u64 >> 31 << 31);
    let job = world.submit(JobModel::shader(units, gflop / units as f64).with(|plan| plan.verify.mode = mode));
    while turnover > 0.0 && !world.run_jobs_for(Duration::from_secs(60).div_f64(turnover * peers as f64)) {
        let index = *world.volunteers().choose(rng).expect("each leaver is replaced");
        world.join(world.spec(World::id(index)).clone());
        world.after(Duration::ZERO, if rng.random() { Incident::Left(index) } else { Incident::Vanished(index) });
    }
    world.finish();
    world.outcome(job).report().elapsed_ms / 1e3 / ideal.as_secs_f64()
}

/// The real time that the coordinator spends on each piece, and the bytes that it holds, half a minute into a job of
/// `units` that takes `peers` equal peers ten minutes.
pub fn footprint(seed: u64, peers: usize, units: u64) -> (Duration, u64) {
    let run = || {
        let mut world = World::new(seed, |_| {});
        world.open_local(PeerSpec::new(1e3));
        (0..peers).for_each(|_| _ = world.join(PeerSpec::new(1e3)));
        world.run_for(Duration::from_secs(2));
        (world.timings, world.events_per_validation) = (Some(Vec::new()), u64::MAX);
        world.submit(JobModel::shader(units, 1e3 * 600.0 * peers as f64 / units as f64));
        world.run_for(Duration::from_secs(30));
        world
    };
    // Replays have the same events, so the least of three timings of each leaves out other processes' interruptions.
    let mut worlds = [run(), run(), run()];
    let [first, second, third] = worlds.each_mut().map(|world| world.timings.take().unwrap_or_default());
    let time: Duration = first.iter().zip(second).zip(third).map(|((&a, b), c)| a.min(b).min(c)).sum();
    let pieces: u64 = worlds[0].coordinator.overview().peers.iter().map(|peer| peer.history.pieces).sum();
    let coordinator = std::mem::replace(&mut worlds[0].coordinator, Coordinator::new(CoordinatorOptions::new([0; 32])));
    let freed = allocation_counter::measure(|| drop(coordinator));
    (time / pieces as u32, freed.bytes_current.unsigned_abs())
}
