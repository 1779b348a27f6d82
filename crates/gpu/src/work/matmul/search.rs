//! Times the candidates for a class of shapes while the device is idle, and remembers the fastest.

use std::{
    cell::{Cell, RefCell},
    num::NonZeroUsize,
    rc::Rc,
    time::Duration,
};

use futures::lock::Mutex;
use lru::LruCache;
use tabswarm_protocol::PieceError;

use super::{
    launch::Launch,
    plan::{FAMILY, Plan, Shape, Tiling, candidates},
};
use crate::{
    fault::device_failed,
    gpu::Gpu,
    ops::{dispatch, readback},
    pipeline::PipelineSource,
    signal::Cancel,
    sizer::SubmitSizer,
    stream::CommandStream,
    tuning::Tuning,
};

const REMEMBERED_CLASSES: NonZeroUsize = NonZeroUsize::new(64).unwrap();
/// Below this, every plan takes less than the round trip to the GPU.
const LEAST_FLOPS_TO_SEARCH: f64 = 16e6;
/// Long beside the round trip, and short enough that a piece which arrives meanwhile barely waits.
const TRIAL: Duration = Duration::from_millis(6);
const MAX_REPEATS: u32 = 256;
/// A trial of a large product covers only a part of k, but at least this much.
const LEAST_TRIAL_K: u32 = 256;
/// A search starts after this, so that the pieces which are on their way go first.
const HEAD_START: Duration = Duration::from_millis(250);

/// Shapes whose sides are within the same powers of two, and equally ragged, are taken to suit the same plan.
type Class = ([(u32, bool); 3], bool);

#[derive(Default)]
struct Choice {
    has_search_started: Cell<bool>,
    /// The tiling and its slices.
    fastest: Cell<Option<(Tiling, u32)>>,
}

/// What the searches on one device found.
struct Choices {
    classes: RefCell<LruCache<Class, Rc<Choice>>>,
    /// Two searches at once would time each other.
    searching: Mutex<()>,
}

impl Default for Choices {
    fn default() -> Self {
        Self { classes: RefCell::new(LruCache::new(REMEMBERED_CLASSES)), searching: Mutex::new(()) }
    }
}

fn choice(gpu: &Gpu, shape: Shape) -> Rc<Choice> {
    let recalled = || {
        let fastest = recall(gpu, shape);
        Rc::new(Choice { has_search_started: fastest.is_some().into(), fastest: fastest.into() })
    };
    gpu.states.of_device::<Choices>().classes.borrow_mut().get_or_insert(class(shape), recalled).clone()
}

fn class(shape: Shape) -> Class {
    ([shape.m, shape.k, shape.n].map(|side| (side.next_power_of_two(), side % 4 == 0)), shape.is_f16)
}

fn question(gpu: &Gpu, shape: Shape) -> String {
    format!("{}: product {:?}", gpu.info().adapter, class(shape))
}

fn recall(gpu: &Gpu, shape: Shape) -> Option<(Tiling, u32)> {
    let answer = gpu.states.of_device::<RefCell<Tuning>>().borrow().recall(&question(gpu, shape))?;
    let (slices, name) = answer.split_once(" x ")?;
    let (tiling, _) =
        FAMILY.into_iter().find(|(tiling, _)| format!("{tiling:?}") == name && tiling.fits(&gpu.info()))?;
    Some((tiling, slices.parse().ok()?))
}

/// The fastest plan known for `shape`, or else the likeliest.
pub(super) fn best_plan(gpu: &Gpu, shape: Shape) -> Plan {
    match choice(gpu, shape).fastest.get() {
        Some((tiling, slices)) => Plan::new(shape, tiling, slices),
        None => candidates(shape, &gpu.info())[0],
    }
}

/// Starts the search for the class of `shape` in the background, unless it has had one or needs none.
pub(super) fn start(gpu: &Rc<Gpu>, shape: Shape) {
    if shape.flops() < LEAST_FLOPS_TO_SEARCH || choice(gpu, shape).has_search_started.replace(true) {
        return;
    }
    let (gpu, plans) = (gpu.clone(), candidates(shape, &gpu.info()));
    if plans.len() > 1 {
        tabswarm_platform::spawn(async move {
            tabswarm_platform::sleep(HEAD_START).await;
            let search = async {
                search(&gpu, &plans).await;
                Ok(())
            };
            gpu.unless_stopped(&Cancel::new(), search).await.ok();
        });
    }
}

/// Chooses among `plans`, which share a shape. One that fails, or computes wrongly on this driver, is passed over.
pub(super) async fn search(gpu: &Rc<Gpu>, plans: &[Plan]) {
    let choices = gpu.states.of_device::<Choices>();
    let _only_search = choices.searching.lock().await;
    let mut timed = Vec::new();
    for &plan in plans {
        if let Ok(seconds) = trial(gpu, plan).await {
            timed.push((seconds, plan));
        }
    }
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let Some((_, plan)) = timed.first() {
        choice(gpu, plan.shape).fastest.set(Some((plan.tiling, plan.slices())));
    }
    // Subgroups are trusted only after a trial on the driver in use.
    if let Some((_, plan)) = timed.iter().find(|(_, plan)| !plan.tiling.uses_subgroups()) {
        let answer = format!("{} x {:?}", plan.slices(), plan.tiling);
        gpu.states.of_device::<RefCell<Tuning>>().borrow().note(question(gpu, plan.shape), answer);
    }
}

/// The seconds that `plan` takes for each unit of k, on made-up operands whose product is known exactly.
pub(super) async fn trial(gpu: &Rc<Gpu>, whole: Plan) -> Result<f64, PieceError> {
    // The same remainder gives the same kernel, which is then already compiled for the real pieces.
    let fitting_k = f64::from(whole.shape.k) * TRIAL.as_secs_f64() * gpu.gflops.get() * 1e9 / whole.shape.flops();
    let period = whole.tiling.k_step().max(LEAST_TRIAL_K);
    let k = whole.shape.k.min((fitting_k as u32 / period).max(1) * period + whole.shape.k % period);
    let plan = Plan::new(Shape { k, ..whole.shape }, whole.tiling, whole.slices());

    let stream = CommandStream::when_idle(gpu).await;
    let launch = Launch::prepare(&stream, plan).await?;
    let [a_bytes, b_bytes] = plan.shape.operand_bytes();
    let (a, b) = (stream.buffer(a_bytes).await?, stream.buffer(b_bytes).await?);
    let storage = [wgpu::BufferBindingType::Storage { read_only: false }];
    let source = PipelineSource::of_buffers(include_str!("fill.wgsl").into(), &storage);
    let constants = vec![("is_f16", u32::from(plan.shape.is_f16))];
    let fill = gpu.compiler.pipeline(&Rc::new(PipelineSource { constants, ..source })).await?;
    let groups = [&a, &b].map(|operand| dispatch::bind(&stream, &fill, &[operand]));
    stream.encode(|encoder| {
        groups.iter().for_each(|group| fill.dispatch(encoder, group, [256, 1, 1]));
        encoder.clear_buffer(&launch.product.raw, 0, None);
    });

    let time = async |sizer: &Rc<SubmitSizer>, repeats: u32| {
        let timed = CommandStream::new(gpu);
        launch.dispatch(&timed, sizer, [&a, &b], repeats).await?;
        Ok(timed.finish().await?.saturating_sub(gpu.timeline.latency.get() / 2).as_secs_f64() / f64::from(repeats))
    };
    let sizer = launch.first_sizer(gpu);
    let mut seconds: f64 = time(&sizer, 1).await?;
    check(&stream, &launch, plan.shape).await?;
    for _ in 0..3 {
        let repeats = ((TRIAL.as_secs_f64() / seconds) as u32).clamp(1, MAX_REPEATS);
        // Repeats would teach the sizer a wrong cost, and are made only where all of them fit in one short submit.
        let sizer = if repeats > 1 { Rc::new(SubmitSizer::new(plan.workgroups().into())) } else { sizer.clone() };
        let sample = time(&sizer, repeats).await?;
        seconds = if sample > 0.0 && (sample < seconds || seconds == 0.0) { sample } else { seconds };
    }
    stream.finish().await?;
    Ok(seconds / f64::from(k))
}

/// Compares the first and last elements of the product with the CPU's.
async fn check(stream: &CommandStream, launch: &Launch, Shape { m, k, n, .. }: Shape) -> Result<(), PieceError> {
    /// Bounds the CPU's work on each end to about a millisecond.
    const MULTIPLICATIONS: u32 = 1 << 18;
    let element = |index: u32| (index.wrapping_mul(2_654_435_761) >> 29) as i32 - 4;
    let count = (MULTIPLICATIONS / k).clamp(1, m * n);
    let ends = [0..count, m * n - count..m * n];
    let spans = ends.clone().map(|end| (&*launch.product, u64::from(end.start) * 4..u64::from(end.end) * 4));
    let found = readback::spans(stream, &spans).await?.concat();
    for (index, found) in ends.into_iter().flatten().zip(found.chunks_exact(4)) {
        let sum: i32 = (0..k).map(|i| element(index / n * k + i) * element(i * n + index % n)).sum();
        if bytemuck::pod_read_unaligned::<f32>(found) != sum as f32 {
            return Err(device_failed("a tiling of the matrix kernel computes wrongly"));
        }
    }
    Ok(())
}
