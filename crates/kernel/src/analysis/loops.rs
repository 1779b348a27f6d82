//! Chooses each loop's bound.
//!
//! An invocation starts with [`FUEL`], counted in rough GPU instructions, and each trip of a loop costs what its body
//! does. The count depends on the shader alone, so a kernel that overruns does so on every device.

use std::collections::BTreeMap;

use naga::{
    AddressSpace, BinaryOperator, Block, Expression, Function, Module, Statement,
    valid::{FunctionInfo, ModuleInfo},
};
use tabswarm_protocol::{ErrorCode, SwarmError};

use super::{
    Counted, Expr, blocks,
    counted::{ForLoop, MAX_STEPPED_TRIPS},
    functions,
    ranges::Ranges,
    size_bytes,
    uniformity::{Uniformity, is_barrier},
};

/// A full GPU gives each invocation about 10^8 instructions a second, and Windows resets one that is busy for two.
pub(crate) const FUEL: u64 = 1 << 27;

/// The trips allowed to a loop that has no barrier but decides whether one is reached, in a function that is called in
/// a loop. Its cost is charged in full whether or not it uses them.
pub(crate) const MAX_STEERING_TRIPS: u32 = 1024;

/// A constant loop that costs no more than this is charged in full with its surroundings, and has no counter.
const SMALL_LOOP_COST: u64 = 1 << 12;

/// The same for a loop of which only the most trips are known, as it may usually make far fewer.
const SMALL_CAPPED_COST: u64 = 1 << 9;

/// Counting each trip would be a few percent of a body that costs no more than this, so it is counted in fours.
const SHORT_BODY_COST: u64 = 128;

const TRIP_COST: u64 = 8;
const MEMORY_COST: u64 = 16;
const FUNCTION_COST: u64 = 4;

/// Finding where a loop starts can take a pass over its whole function, so this bounds the analysis.
const MAX_LOOPS: usize = 4096;

/// Names a loop by its address, which holds still because a parsed module is never changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LoopId(usize);

impl LoopId {
    pub fn of(statement: &Statement) -> Self {
        Self(std::ptr::from_ref(statement).addr())
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Bound {
    /// Its test allows this many trips.
    Constant { trips: u32, counted: Option<Counted> },
    /// It counts up to a bound that is small, though no constant, and is charged in full for the most that this can be.
    Within(Counted),
    /// Nothing inside it uses fuel, so its trips are paid for before it starts and the rest refunded if it breaks.
    /// A short body is printed several times over for each count, and `cost` is for all its `copies`.
    Prepaid { cost: u64, counted: Option<Counted>, copies: u64 },
    /// It makes exactly this many trips, with nothing inside that uses fuel. It runs as written if they can be paid for.
    Whole { trips: u32, cost: u64, counted: Option<Counted> },
    /// Each trip is paid for as it starts.
    Metered { cost: u64 },
    /// It has a barrier, so it is paid for from a second tank, which is level across the workgroup.
    Shared { cost: u64 },
    /// It decides whether a barrier is reached, so it pays from a tank of its own, which no other loop can make uneven.
    Steering { cost: u64, tank: u64 },
    /// It is charged in full for this many trips, and overruns if it makes more.
    Capped(u32),
}

pub(crate) struct Loops {
    bounds: BTreeMap<LoopId, Bound>,
    /// For each function, in the order of [`functions`].
    summaries: Vec<Summary>,
    /// Whether some loop is held to [`MAX_STEERING_TRIPS`].
    pub has_steering: bool,
}

/// What running some code once involves.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Summary {
    /// With one trip of each loop that pays for itself.
    cost: u64,
    pub has_barrier: bool,
    pub uses_fuel: bool,
    pub uses_shared_fuel: bool,
}

impl Summary {
    /// With its tanks run dry.
    pub fn most_cost(self) -> u64 {
        self.cost.saturating_add(FUEL * (u64::from(self.uses_fuel) + u64::from(self.uses_shared_fuel)))
    }

    fn of_cost(cost: u64) -> Self {
        Self { cost, ..Self::default() }
    }

    fn then(self, next: Self) -> Self {
        Self { cost: self.cost.saturating_add(next.cost), ..self.or(next) }
    }

    fn or(self, other: Self) -> Self {
        Self {
            cost: self.cost.max(other.cost),
            has_barrier: self.has_barrier || other.has_barrier,
            uses_fuel: self.uses_fuel || other.uses_fuel,
            uses_shared_fuel: self.uses_shared_fuel || other.uses_shared_fuel,
        }
    }
}

impl Loops {
    pub fn new(module: &Module, info: &ModuleInfo) -> Result<Self, SwarmError> {
        let uniformity = Uniformity::new(module, info);
        // A kernel whose bounded loops are all that it has, and fit together, needs no fuel at all.
        let mut loops = Self::plan(module, info, &uniformity, FUEL);
        if loops.entry().most_cost() > FUEL {
            loops = Self::plan(module, info, &uniformity, SMALL_LOOP_COST);
        }
        if loops.bounds.len() > MAX_LOOPS {
            let message = format!("the kernel has more than {MAX_LOOPS} loops; share their code in functions");
            return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
        }
        if loops.entry().cost > FUEL {
            let message = format!(
                "one invocation could run more than {FUEL} instructions, which is as long as a GPU may be held; \
                 give each invocation less work, and the grid more items"
            );
            return Err(SwarmError::new(ErrorCode::KernelOverrun, message));
        }
        Ok(loops)
    }

    fn plan(module: &Module, info: &ModuleInfo, uniformity: &Uniformity, small_cost: u64) -> Self {
        let mut loops = Self { bounds: BTreeMap::new(), summaries: Vec::new(), has_steering: false };
        for ((function, info), runs) in functions(module, info).zip(most_runs(module)) {
            let tank = FUEL / runs.saturating_mul(uniformity.steering.len() as u64).max(1);
            let ranges = Ranges { module, function, info, loops: Vec::new() };
            let mut planner =
                Planner { loops: &mut loops, uniformity, module, function, info, ranges, tank, small_cost };
            let summary = planner.block(&function.body, false);
            loops.summaries.push(summary);
        }
        loops
    }

    pub fn bound(&self, statement: &Statement) -> Bound {
        self.bounds[&LoopId::of(statement)]
    }

    pub fn summary(&self, function: usize) -> Summary {
        self.summaries[function]
    }

    pub fn entry(&self) -> Summary {
        self.summaries.last().copied().unwrap_or_default()
    }
}

/// For each function, how often one invocation can call it. There is no bound on a call in a loop.
fn most_runs(module: &Module) -> Vec<u64> {
    fn count(block: &Block, times: u64, runs: &mut [u64]) {
        for statement in block {
            if let Statement::Call { function, .. } = statement {
                runs[function.index()] = runs[function.index()].saturating_add(times);
            }
            let times = if matches!(statement, Statement::Loop { .. }) { u64::MAX } else { times };
            blocks(statement).into_iter().for_each(|inner| count(inner, times, runs));
        }
    }
    let mut runs = [vec![0; module.functions.len()], vec![1]].concat();
    count(&module.entry_points[0].function.body, 1, &mut runs);
    for (handle, function) in module.functions.iter().rev() {
        count(&function.body, runs[handle.index()], &mut runs);
    }
    runs
}

struct Planner<'a> {
    loops: &'a mut Loops,
    uniformity: &'a Uniformity,
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
    ranges: Ranges<'a>,
    /// What each of this function's steering loops may spend in one call.
    tank: u64,
    /// What a constant loop may cost and still be charged in full with its surroundings.
    small_cost: u64,
}

impl Planner<'_> {
    fn block(&mut self, block: &Block, is_nested: bool) -> Summary {
        let mut total = Summary::default();
        for (position, statement) in block.iter().enumerate() {
            let summary = match statement {
                Statement::Emit(range) => Summary::of_cost(range.clone().map(|handle| self.cost(handle)).sum()),
                Statement::Call { function, .. } => self.loops.summaries[function.index()].then(Summary::of_cost(1)),
                Statement::Loop { .. } => self.plan(statement, &block[..position], is_nested),
                Statement::Store { pointer, value } => Summary::of_cost(self.access_cost(*pointer, *value)),
                Statement::Block(_) | Statement::If { .. } | Statement::Switch { .. } => {
                    let branches = blocks(statement).into_iter().map(|inner| self.block(inner, is_nested));
                    branches.fold(Summary::default(), Summary::or).then(Summary::of_cost(1))
                }
                Statement::Break | Statement::Continue | Statement::Return { .. } => Summary::default(),
                _ => Summary::of_cost(MEMORY_COST),
            };
            total = total.then(summary);
            total.has_barrier |= is_barrier(statement, &self.uniformity.has_barrier);
        }
        total
    }

    fn plan(&mut self, statement: &Statement, before: &[Statement], is_nested: bool) -> Summary {
        let is_affordable = self.loops.bounds.len() <= MAX_LOOPS;
        let shape = is_affordable.then(|| ForLoop::recognise(self.module, self.function, statement)).flatten();
        let constant = shape.as_ref().and_then(|shape| shape.constant_trips(before, is_nested));
        let counted = shape.as_ref().and_then(ForLoop::counted);
        let within = shape.as_ref().zip(counted).and_then(|(shape, counted)| {
            let (start, bound) = (self.ranges.of(shape.start(before, is_nested)?)?, self.ranges.of(counted.bound)?);
            // An inclusive bound at the type's end would never be passed.
            let end = Some(bound.end() + i64::from(counted.is_inclusive)).filter(|&end| end < i32::MAX.into())?;
            Some((counted, u32::try_from((end - start.start()).max(0)).ok()?))
        });

        let enclosing = self.ranges.loops.len();
        self.ranges.loops.extend(counted.zip(constant));
        let parts = blocks(statement).into_iter().map(|inner| self.block(inner, true));
        let trip = parts.fold(Summary::of_cost(TRIP_COST), Summary::then);
        self.ranges.loops.truncate(enclosing);
        let cost = trip.cost;
        let times = |trips: u32| Summary { cost: cost.saturating_mul(trips.max(1).into()), ..trip };

        let id = LoopId::of(statement);
        let is_steering = self.uniformity.steering.contains(&id) && !trip.has_barrier;
        // It may usually make far fewer trips, which matters only where it would take fuel from other loops.
        let within = within.filter(|&(_, most)| self.small_cost == FUEL && times(most).cost <= FUEL);
        let (bound, summary) = match (constant, shape.as_ref().and_then(ForLoop::most_trips), within) {
            (Some(trips), ..)
                if times(trips).cost <= self.small_cost || (is_steering && trips <= MAX_STEPPED_TRIPS) =>
            {
                (Bound::Constant { trips, counted }, times(trips))
            }
            (.., Some((counted, most))) => (Bound::Within(counted), times(most)),
            (_, Some(most), _) if times(most).cost <= SMALL_CAPPED_COST => (Bound::Capped(most), times(most)),
            _ if trip.has_barrier => (Bound::Shared { cost }, Summary { uses_shared_fuel: true, ..trip }),
            _ if is_steering && self.tank > times(MAX_STEERING_TRIPS).cost => {
                (Bound::Steering { cost, tank: self.tank }, Summary { uses_shared_fuel: true, ..trip })
            }
            _ if is_steering => {
                self.loops.has_steering = true;
                (Bound::Capped(MAX_STEERING_TRIPS), times(MAX_STEERING_TRIPS))
            }
            _ if trip.uses_fuel => (Bound::Metered { cost }, trip),
            (Some(trips), ..) if times(trips).cost <= FUEL && shape.as_ref().is_some_and(ForLoop::makes_every_trip) => {
                (Bound::Whole { trips, cost: times(trips).cost, counted }, Summary { uses_fuel: true, ..trip })
            }
            _ => {
                let copies = if counted.is_none() && cost <= SHORT_BODY_COST { 4 } else { 1 };
                let cost = cost * copies;
                (Bound::Prepaid { cost, counted, copies }, Summary { cost, uses_fuel: true, ..trip })
            }
        };
        self.loops.bounds.insert(id, bound);
        summary
    }

    fn cost(&self, handle: Expr) -> u64 {
        match self.function.expressions[handle] {
            Expression::Load { pointer } => self.access_cost(pointer, handle),
            Expression::ImageLoad { .. } | Expression::ImageSample { .. } => MEMORY_COST,
            Expression::Math { .. }
            | Expression::Binary { op: BinaryOperator::Divide | BinaryOperator::Modulo, .. } => FUNCTION_COST,
            Expression::AccessIndex { .. } | Expression::Swizzle { .. } | Expression::Bitcast { .. } => 0,
            _ => 1 + self.copy_cost(handle),
        }
    }

    fn access_cost(&self, pointer: Expr, value: Expr) -> u64 {
        let space = self.info[pointer].ty.inner_with(&self.module.types).pointer_space();
        self.copy_cost(value) + if matches!(space, Some(AddressSpace::Storage { .. })) { MEMORY_COST } else { 0 }
    }

    /// Moving a vector or less is free.
    fn copy_cost(&self, value: Expr) -> u64 {
        size_bytes(self.module, self.info[value].ty.inner_with(&self.module.types)).saturating_sub(1) / 16
    }
}
