//! Simulated jobs, and the truth about how they ended.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use tabswarm_core::{
    Accumulator, JobPlan, JobSnapshot, JobTerms, MergeOutcome, PieceRecord, Progress, Report, SplitSource,
};
use tabswarm_protocol::{
    ArrayRef, Binding, ErrorCode, Grid, Needs, OutputKind, OutputSpec, Role, ShaderTask, Share, Source, SwarmError,
    Task, Work,
};

use crate::{
    program::States,
    store::{Content, input},
};

#[derive(Debug, Clone)]
pub struct JobModel {
    pub plan: JobPlan,
    pub terms: JobTerms,
    /// A device of 1 GFLOP/s takes this many seconds over a unit.
    pub unit_gflop: f64,
    /// The bytes of any result, and those that each unit adds. Without them a result is as long as it may be.
    pub result_bytes: Option<(u64, u64)>,
    pub flaw: Option<Flaw>,
    /// Whether a wrong result also writes into the unit after its piece.
    pub has_stray_lies: bool,
    /// The unit that holds what it searches for. A wrong result has a hit too.
    pub hit: Option<u64>,
    /// How many pieces each unit takes, one after the other.
    pub legs: u32,
    /// Whether its inputs have names until the coordinator asks for hashes.
    pub has_names: bool,
}

/// What may be wrong with a kernel. The numbers are units.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// No two runs agree, and an inspection finds the race.
    Racy,
    /// Each vendor's devices agree, and are far from the others' in any arithmetic. An inspection finds the race.
    RacyByVendor,
    /// From this unit on, vendors' results are far apart unless the arithmetic is portable.
    SensitiveFrom(u64),
    LosesDeviceAt(u64),
    KillsTabAt(u64),
    LeavesItsPartAt(u64),
    /// A piece of more units than this overflows its append output.
    OverflowsPast(u64),
    /// These two write different values to one word.
    Collides(u64, u64),
    /// The compiler of this vendor rejects it.
    FailsToCompileOn(&'static str),
    /// The job's `check` passes nothing.
    FailsItsCheck,
    /// The device has lost its inputs on the device.
    InputIsGone,
}

impl JobModel {
    pub(crate) fn new(plan: JobPlan, unit_gflop: f64, result_bytes: Option<(u64, u64)>) -> Self {
        Self {
            plan,
            terms: JobTerms::default(),
            unit_gflop,
            result_bytes,
            flaw: None,
            has_stray_lies: false,
            hit: None,
            legs: 1,
            has_names: false,
        }
    }

    /// A shader without floats, with a small reduction for a result. Each unit is one item.
    pub fn shader(units: u64, unit_gflop: f64) -> Self {
        let width = units.min(1 << 31);
        assert_eq!(units % width, 0, "the units must fill a grid");
        let output = OutputSpec { len_bytes: 64, share: None, initial: None, kind: PLAIN };
        let shader = ShaderTask {
            wgsl: "simulated".into(),
            entry: "main".into(),
            constants: Vec::new(),
            grid: Grid { items: [width as u32, (units / width) as u32, 1], workgroup_size: [1; 3] },
            bindings: Vec::new(),
            watched: Vec::new(),
            folded: Vec::new(),
            counts_items: true,
            is_one_piece: false,
            staying: Vec::new(),
        };
        let task = Task { work: Work::Shader(shader), arrays: Vec::new(), needs: Needs::default() };
        let plan = JobPlan::new(Arc::new(task));
        Self::new(plan, unit_gflop, Some((16, 0))).with_binding(Role::Output(output))
    }

    /// Adds an input that every piece needs. Jobs that give the same `name` share it.
    pub fn with_input(mut self, name: u64, len_bytes: u64) -> Self {
        Arc::make_mut(&mut self.plan.task).arrays.push(input(name, len_bytes));
        self
    }

    pub fn with_split(mut self, item_bytes: u64, is_on_demand: bool) -> Self {
        let len_bytes = item_bytes * self.plan.task.units();
        self.plan.splits.push(if is_on_demand {
            SplitSource::OnDemand
        } else {
            SplitSource::Array(input(0, len_bytes))
        });
        self.with_binding(Role::Input(Source::Split { share: Share::Item(item_bytes), len_bytes }))
    }

    pub fn with_results(mut self, fixed_bytes: u64, unit_bytes: u64) -> Self {
        self.result_bytes = Some((fixed_bytes.max(1), unit_bytes));
        let per_item = (unit_bytes * self.plan.task.units(), Some(unit_bytes));
        for (len_bytes, item_bytes) in [(fixed_bytes, None), per_item] {
            self = self.with_binding(Role::Output(OutputSpec {
                len_bytes,
                share: item_bytes.map(Share::Item),
                initial: None,
                kind: PLAIN,
            }));
        }
        self
    }

    pub fn with_flaw(self, flaw: Flaw) -> Self {
        Self { flaw: Some(flaw), ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut JobPlan)) -> Self {
        change(&mut self.plan);
        self
    }

    pub fn with_terms(mut self, change: impl FnOnce(&mut JobTerms)) -> Self {
        change(&mut self.terms);
        self
    }

    fn with_binding(mut self, role: Role) -> Self {
        if let Work::Shader(shader) = &mut Arc::make_mut(&mut self.plan.task).work {
            shader.bindings.push(Binding { name: format!("b{}", shader.bindings.len()), role });
        }
        self
    }

    pub(crate) fn result_bytes(&self, units: &Range<u64>) -> u64 {
        match self.result_bytes {
            None => self.plan.task.max_result_bytes(units.clone()),
            Some((fixed_bytes, unit_bytes)) => fixed_bytes + unit_bytes * (units.end - units.start),
        }
    }
}

const PLAIN: OutputKind = OutputKind::Plain { word_bytes: 4 };

/// What a job's user saw, and what the simulator knows beyond that.
#[derive(Debug, Default)]
pub struct Outcome {
    /// `None` while it runs.
    pub result: Option<Result<Report, SwarmError>>,
    /// When the last array that it binds had been made.
    pub prepared_at: Option<Duration>,
    pub ended_at: Duration,
    pub wrong_pieces: u64,
    pub wrong_items: u64,
    /// The units of every run that a device has begun, whatever became of it.
    pub units_run: u64,
    /// How often the coordinator asked for its inputs' hashes.
    pub hashings: u32,
    /// Whether it asked for the bytes of its inputs on the device.
    pub has_fetched: bool,
    pub progress: Option<Progress>,
    /// Empty unless the world keeps timelines.
    pub timeline: Vec<PieceRecord>,
    /// The size of its largest snapshot.
    pub snapshot_bytes: usize,
}

impl Outcome {
    /// # Panics
    /// Unless the job has succeeded.
    #[track_caller]
    pub fn report(&self) -> &Report {
        self.result.as_ref().expect("the job has not ended").as_ref().expect("the job failed")
    }

    /// # Panics
    /// Unless the job has failed.
    #[track_caller]
    pub fn error(&self) -> &SwarmError {
        self.result.as_ref().expect("the job has not ended").as_ref().expect_err("the job succeeded")
    }

    /// Whether more is wrong than the report admits may be.
    pub fn breaks_its_bound(&self) -> bool {
        let report = self.report();
        self.wrong_pieces > report.verification.max_wrong_pieces
            || self.wrong_items as f64 / report.items as f64 > report.verification.max_wrong_fraction
    }
}

/// The pieces in each accumulator, and whether each is wrong.
pub(crate) type Accumulators = BTreeMap<Accumulator, Vec<(Range<u64>, bool)>>;

#[derive(Debug)]
pub(crate) struct Job {
    pub spec: JobModel,
    /// What it has in the store.
    pub held: Vec<ArrayRef>,
    pub accumulators: Accumulators,
    pub states: States,
    pub checkpoint: Option<(JobSnapshot, Accumulators, States)>,
    pub outcome: Outcome,
}

impl Job {
    pub fn merge(&mut self, accumulator: Accumulator, units: Range<u64>, content: Content) -> MergeOutcome {
        assert!(accumulator < self.spec.plan.max_accumulators, "accumulator {accumulator} is out of range");
        let mut piece = (units, content.lie != 0);
        if self.spec.legs > 1 {
            assert_eq!(content.drift, self.states.digest(piece.0.clone()), "a leg was run from another state");
            let Some(is_wrong) = self.states.advance(piece.0.clone(), piece.1, self.spec.legs) else {
                return MergeOutcome::Leg;
            };
            piece.1 = is_wrong;
        }
        let clashes = |(writer, is_wrong): &(Range<u64>, bool), (other, _): &(Range<u64>, bool)| {
            matches!(self.spec.flaw, Some(Flaw::Collides(a, b)) if writer.contains(&a) && other.contains(&b))
                || (self.spec.has_stray_lies && *is_wrong && other.start == writer.end)
        };
        if self.spec.has_stray_lies || self.spec.flaw.is_some() {
            let has_clash = |held: &Vec<_>| held.iter().any(|other| clashes(&piece, other) || clashes(other, &piece));
            let accumulators: Vec<_> = self
                .accumulators
                .iter()
                .filter(|(_, held)| has_clash(held))
                .map(|(&accumulator, _)| accumulator)
                .collect();
            if !accumulators.is_empty() {
                return MergeOutcome::Conflict {
                    accumulators,
                    error: SwarmError::new(ErrorCode::NotSplittable, "two writers"),
                };
            }
        }
        self.accumulators.entry(accumulator).or_default().push(piece);
        let has_hit = |(units, is_wrong): &&(Range<u64>, bool)| {
            self.spec.hit.is_some_and(|hit| *is_wrong || units.contains(&hit))
        };
        let first = self.accumulators.values().flatten().filter(has_hit).map(|(units, _)| units.end).min();
        first.map_or(MergeOutcome::Merged, |before| MergeOutcome::Enough { before })
    }

    /// Checks a finished job's accumulators and report against each other.
    pub fn tally(&mut self, report: &Report) {
        let task = &self.spec.plan.task;
        let mut pieces: Vec<_> = std::mem::take(&mut self.accumulators).into_values().flatten().collect();
        pieces.sort_unstable_by_key(|(units, _)| units.start);
        let mut merged = Vec::<[u64; 2]>::new();
        for (units, is_wrong) in &pieces {
            match merged.last_mut() {
                Some([_, end]) if *end == units.start => *end = units.end,
                _ => merged.push([units.start, units.end]),
            }
            if *is_wrong {
                self.outcome.wrong_pieces += 1;
                self.outcome.wrong_items += task.items_in(units.clone());
            }
        }
        let claimed = report.stopped.as_ref().map_or(vec![[0, task.units()]], |coverage| coverage.workgroups.clone());
        assert_eq!(merged, claimed, "a unit was merged twice, or never");
        assert!(report.pieces == pieces.len() as u64 || self.spec.legs > 1);
        assert_eq!(
            report.peers.iter().map(|peer| peer.items).sum::<u64>(),
            claimed.iter().map(|&[start, end]| task.items_in(start..end)).sum::<u64>()
        );
    }
}
