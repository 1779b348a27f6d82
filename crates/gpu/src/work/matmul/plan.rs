//! The tilings, and a guess at which suit a shape.

use tabswarm_protocol::DeviceInfo;

use crate::{gpu::Gpu, probe::CORE_FLOPS, sizer::TARGET};

/// No workgroup walks further along k, so that a long product can be cut into short submits.
const LONGEST_SLICE_K: u32 = 8192;
/// Slices are multiples of this, which every tiling's step divides or masks.
const SLICE_ALIGNMENT: u32 = 32;
/// Bounds the partial products that slices write for the sake of speed alone.
const MAX_PARTIAL_BYTES: u64 = 32 << 20;
/// How many plans a search times. Each costs a compilation and some 20 ms of the GPU.
const MAX_CANDIDATES: usize = 8;
/// The model is rarely wrong by more than this factor.
const MODEL_ERROR: f64 = 2.5;

/// The product of an `m × k` and a `k × n` matrix, both row-major. The result is f32.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub m: u32,
    pub k: u32,
    pub n: u32,
    /// The operands are f16. They are unpacked as they are read, which needs no feature of the device.
    pub is_f16: bool,
}

impl Shape {
    pub fn flops(&self) -> f64 {
        2.0 * f64::from(self.m) * f64::from(self.k) * f64::from(self.n)
    }

    /// The sizes of A and B.
    pub fn operand_bytes(&self) -> [u64; 2] {
        [self.m, self.n].map(|lines| u64::from(lines) * u64::from(self.k) * if self.is_f16 { 2 } else { 4 })
    }

    pub fn product_bytes(&self) -> u64 {
        u64::from(self.m) * u64::from(self.n) * 4
    }
}

/// How a workgroup computes its tile of the product.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// The rows and columns of the workgroup's tile.
    pub(super) tile: [u32; 2],
    /// Those that each invocation keeps in registers. Columns come in fours.
    pub(super) registers: [u32; 2],
    pub(super) method: Method,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Method {
    /// Both operands pass through workgroup memory, `k_step` at a time, and `k_lanes` invocations share each sum.
    Staged { k_step: u32, k_lanes: u32, is_double_buffered: bool, copies_blocks: bool },
    /// Invocations read the operands themselves, and `k_lanes` of them share each sum. For thin shapes, and for CPUs.
    /// With `uses_subgroups`, lanes of one subgroup add up their sums by shuffles, without barriers.
    Direct { k_lanes: u32, uses_subgroups: bool },
}

const fn staged(tile: [u32; 2], registers: [u32; 2], k_step: u32, copies_blocks: bool) -> Tiling {
    Tiling { tile, registers, method: Method::Staged { k_step, k_lanes: 1, is_double_buffered: false, copies_blocks } }
}

const fn direct(tile: [u32; 2], registers: [u32; 2], k_lanes: u32) -> Tiling {
    Tiling { tile, registers, method: Method::Direct { k_lanes, uses_subgroups: false } }
}

const DOUBLE_BUFFERED: Method =
    Method::Staged { k_step: 8, k_lanes: 1, is_double_buffered: true, copies_blocks: false };
const IN_TEAMS: Method = Method::Staged { k_step: 32, k_lanes: 4, is_double_buffered: true, copies_blocks: false };

/// Each tiling, with the rough fraction of a GPU's multiply-add rate that it reaches on a large product.
pub(super) const FAMILY: [(Tiling, f64); 17] = [
    (staged([128, 256], [8, 16], 16, true), 0.74),
    (staged([128, 128], [8, 16], 16, true), 0.73),
    (Tiling { tile: [128, 128], registers: [16, 8], method: DOUBLE_BUFFERED }, 0.70),
    (staged([128, 128], [8, 8], 16, false), 0.66),
    (staged([64, 128], [8, 8], 16, false), 0.69),
    (staged([128, 64], [8, 8], 16, false), 0.69),
    (staged([64, 64], [4, 8], 16, false), 0.52),
    (staged([32, 64], [4, 4], 32, false), 0.42),
    (Tiling { tile: [32, 64], registers: [8, 4], method: IN_TEAMS }, 0.46),
    (staged([128, 16], [4, 4], 32, false), 0.33),
    (staged([16, 128], [4, 4], 16, false), 0.33),
    (direct([8, 4], [2, 4], 64), 0.12),
    (direct([64, 4], [4, 4], 8), 0.10),
    (direct([1, 128], [1, 4], 8), 0.03),
    (direct([4, 128], [4, 4], 8), 0.15),
    (direct([1, 4], [1, 4], 256), 0.02),
    (FOR_SOFTWARE, 0.15),
];

/// Barriers are slow on a CPU, and so is compiling an unrolled tile.
const FOR_SOFTWARE: Tiling = direct([32, 64], [4, 8], 1);

impl Tiling {
    /// The invocations along the tile's rows and columns.
    pub(super) fn lanes(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.tile[axis] / self.registers[axis])
    }

    pub(super) fn invocations(&self) -> u32 {
        let (Method::Staged { k_lanes, .. } | Method::Direct { k_lanes, .. }) = self.method;
        self.lanes()[0] * self.lanes()[1] * k_lanes
    }

    /// The same with subgroups, if it has a use for them.
    pub(super) fn with_subgroups(self) -> Option<Self> {
        let Method::Direct { k_lanes: k_lanes @ 2.., .. } = self.method else { return None };
        Some(Self { method: Method::Direct { k_lanes, uses_subgroups: true }, ..self })
    }

    pub(super) fn uses_subgroups(&self) -> bool {
        matches!(self.method, Method::Direct { uses_subgroups: true, .. })
    }

    /// How far along k a workgroup moves in one turn of its loop.
    pub(super) fn k_step(&self) -> u32 {
        match self.method {
            Method::Staged { k_step, .. } => k_step,
            Method::Direct { k_lanes, .. } => 4 * k_lanes,
        }
    }

    pub(super) fn fits(&self, DeviceInfo { limits, .. }: &DeviceInfo) -> bool {
        self.workgroup_memory_bytes() <= limits.workgroup_memory_bytes
            && self.invocations() <= limits.workgroup_invocations.min(limits.workgroup_size[0])
    }

    fn workgroup_memory_bytes(&self) -> u32 {
        match self.method {
            Method::Staged { k_step, is_double_buffered, .. } => {
                (self.tile[0] + 4 + self.tile[1]) * k_step * 4 * (1 + u32::from(is_double_buffered))
            }
            Method::Direct { k_lanes: 1, .. } => 0,
            Method::Direct { k_lanes, .. } => self.tile[0] * self.tile[1] * k_lanes * 4,
        }
    }
}

/// One way to compute a shape.
///
/// Its kernel binds [`parameters`](Self::parameters), A, B, the output and a count of finished workgroups. With several
/// [`slices`](Self::slices) the output is that many partial products, which [`SUM_WGSL`](super::SUM_WGSL) adds up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub shape: Shape,
    pub tiling: Tiling,
    /// How much of k one workgroup covers.
    pub slice_k: u32,
}

impl Plan {
    /// `shape` in about `slices` slices, or in as many as its k or its size demands.
    pub(super) fn new(shape: Shape, tiling: Tiling, slices: u32) -> Self {
        let slices = u64::from(slices).min(MAX_PARTIAL_BYTES / shape.product_bytes()) as u32;
        let slices = slices.max(shape.k.div_ceil(LONGEST_SLICE_K));
        Self { shape, tiling, slice_k: shape.k.div_ceil(slices).next_multiple_of(SLICE_ALIGNMENT.max(tiling.k_step())) }
    }

    pub fn slices(&self) -> u32 {
        self.shape.k.div_ceil(self.slice_k)
    }

    pub fn workgroups(&self) -> u32 {
        self.tiles()[0] * self.tiles()[1] * self.slices()
    }

    /// The dispatch of the kernel that adds the slices up.
    pub fn sum_workgroups(&self) -> u32 {
        (self.shape.m * self.shape.n).div_ceil(256)
    }

    /// The uniform of a dispatch that starts at `first_workgroup`.
    pub fn parameters(&self, first_workgroup: u32) -> [u32; 8] {
        let (Shape { m, k, n, .. }, [down, across]) = (self.shape, self.tiles());
        [m, k, n, self.slice_k, self.slices(), across, down * across, first_workgroup]
    }

    /// For a first submit. It counts on a speed that any plan reaches, so that a large GPU does most pieces in one.
    pub(super) fn first_units(&self, gpu: &Gpu) -> u64 {
        let sure_flops = gpu.gflops.get() * 1e9 / if gpu.adapter.is_software { 50.0 } else { 10.0 };
        (sure_flops * TARGET.as_secs_f64() / self.flops_per_workgroup()) as u64
    }

    /// With the work on the padding of edge tiles.
    pub(super) fn flops_per_workgroup(&self) -> f64 {
        2.0 * f64::from(self.tiling.tile[0] * self.tiling.tile[1]) * f64::from(self.slice_k)
    }

    fn tiles(&self) -> [u32; 2] {
        [self.shape.m.div_ceil(self.tiling.tile[0]), self.shape.n.div_ceil(self.tiling.tile[1])]
    }

    /// A guess from the device's multiply-add rate alone, taking it for a typical GPU of that speed.
    fn modelled_seconds(&self, efficiency: f64, gflops: f64) -> f64 {
        const FLOPS_PER_BYTE: f64 = 20.0;
        /// Starting and storing a tile costs about as much as this length of k.
        const OVERHEAD_K: f64 = 48.0;
        const DISPATCH_SECONDS: f64 = 3e-6;

        let flops = gflops * 1e9;
        let cores = (flops / CORE_FLOPS).round().max(1.0);
        let workgroups_per_core = (f64::from(self.workgroups()) / cores).ceil();
        // A core hides the latency of memory by fetching a step ahead, or else by holding more invocations.
        let wanted_invocations = if matches!(self.tiling.method, Method::Staged { .. }) { 256.0 } else { 1024.0 };
        let occupancy = (workgroups_per_core * f64::from(self.tiling.invocations()) / wanted_invocations).min(1.0);
        let workgroup_flops = self.flops_per_workgroup() * (1.0 + OVERHEAD_K / f64::from(self.slice_k));
        let computing = workgroups_per_core * workgroup_flops / (flops / cores * efficiency * occupancy.sqrt());
        let moving = |bytes: u64| bytes as f64 * FLOPS_PER_BYTE / flops;
        let summing = match u64::from(self.slices()) {
            1 => 0.0,
            slices => DISPATCH_SECONDS + moving(2 * slices * self.shape.product_bytes()),
        };
        // Computing and reading overlap, but not wholly.
        computing.hypot(moving(self.shape.operand_bytes().iter().sum()) / occupancy.sqrt()) + summing
    }
}

/// The plans worth timing for `shape` on `device`, the likeliest first. There is always one.
pub fn candidates(shape: Shape, device: &DeviceInfo) -> Vec<Plan> {
    if device.is_software {
        return vec![Plan::new(shape, FOR_SOFTWARE, 1)];
    }
    let by_time = |a: &(f64, Plan), b: &(f64, Plan)| a.0.total_cmp(&b.0);
    let mut timed = Vec::new();
    for (tiling, efficiency) in FAMILY.into_iter().filter(|(tiling, _)| tiling.fits(device)) {
        let plans = [1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 256].map(|slices| Plan::new(shape, tiling, slices));
        let mut slicings = Vec::from(plans.map(|plan| (plan.modelled_seconds(efficiency, device.gflops), plan)));
        slicings.dedup();
        slicings.sort_by(by_time);
        // A second slicing must earn its place against the first ones of other tilings.
        timed.extend(slicings.into_iter().zip([1.0, 1.15]).map(|((seconds, plan), bias)| (seconds * bias, plan)));
    }
    timed.sort_by(by_time);
    let slowest = timed[0].0 * MODEL_ERROR;
    // WGSL does not promise that a subgroup's invocations are neighbours. So a plan that counts on it never comes first,
    // and is used only once its trial has shown that they are.
    let with_twin = |(_, plan): (f64, Plan)| {
        let twin = plan.tiling.with_subgroups().filter(|_| device.features.subgroups);
        [plan].into_iter().chain(twin.map(|tiling| Plan { tiling, ..plan }))
    };
    timed.into_iter().take_while(|(seconds, _)| *seconds <= slowest).flat_map(with_twin).take(MAX_CANDIDATES).collect()
}

/// The likeliest plan of one slice for `batch` products of `shape` at once.
pub(super) fn best_for_batch(shape: Shape, batch: u32, device: &DeviceInfo) -> Plan {
    let whole =
        |shape: Shape, tiling: Tiling| Plan { shape, tiling, slice_k: shape.k.next_multiple_of(tiling.k_step()) };
    let seconds = |(tiling, efficiency): (Tiling, f64)| {
        // No tile spans two instances.
        let m = shape.m.next_multiple_of(tiling.tile[0]).saturating_mul(batch);
        (whole(Shape { m, ..shape }, tiling).modelled_seconds(efficiency, device.gflops), tiling)
    };
    let tilings = FAMILY.into_iter().filter(|(tiling, _)| !device.is_software && tiling.fits(device));
    let best = tilings.map(seconds).min_by(|a, b| a.0.total_cmp(&b.0));
    whole(shape, best.map_or(FOR_SOFTWARE, |(_, tiling)| tiling))
}
