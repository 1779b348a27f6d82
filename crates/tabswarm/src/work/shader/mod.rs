//! One dispatch of a user's shader.

mod fingerprint;
mod parts;

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use futures::{FutureExt, TryFutureExt, future::LocalBoxFuture};
use tabswarm_core::{Accumulator, Check, Finding, MergeOutcome, Strategy, Verify};
use tabswarm_data::{ArrayData, MergeError, Merger, Outputs};
use tabswarm_kernel::{Bind, Cutting, Data, Supply};
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{Grid, SwarmError, Work};

use self::{fingerprint::fingerprint, parts::PartMaker};
use super::{Judging, Making, OutputForm, Prepared, Request, Results, plan_for};
use crate::{
    CheckPiece, Job, PieceOutputs, Run, RunSettings, Source, Swarm,
    output::present,
    source::{Held, Stock},
};

impl Swarm {
    pub fn run(&self, run: Run) -> Job {
        self.submit(run.options.clone(), Box::new(run))
    }
}

impl Request for Run {
    fn sources(&self) -> Vec<&Source> {
        self.bindings.values().filter_map(Bind::source).collect()
    }

    fn kept(&self) -> Vec<String> {
        self.bindings.iter().filter(|(_, bind)| bind.is_kept()).map(|(name, _)| name.clone()).collect()
    }

    fn prepare(self: Box<Self>, stored: Stock) -> LocalBoxFuture<'static, Result<Prepared, SwarmError>> {
        Box::pin(prepare(*self, stored))
    }
}

async fn prepare(run: Run, stored: Stock) -> Result<Prepared, SwarmError> {
    let Run { shader, extent, bindings, settings, options } = run;
    settings.check(bindings.values().filter_map(Bind::tolerance))?;
    let (mut inputs, mut laid_out) = (Inputs::new(), BTreeMap::new());
    for (name, bind) in bindings {
        let data = match bind.source() {
            Some(source) => Some(inputs.add(&name, source, &stored).await?),
            None => None,
        };
        laid_out.insert(name, bind.try_map(|_| Ok::<_, SwarmError>(data.expect("it has a source")))?);
    }

    let as_stated = if options.strategy == Strategy::Single { Cutting::OnePiece } else { Cutting::AsStated };
    // Only a checkpoint needs the fingerprint, and for a tiny job it costs as much as all the rest.
    let stated = options.checkpoint.is_some().then(|| (shader.clone(), laid_out.clone()));
    // A `check` is shown the outputs in the windows that its author stated.
    let is_free = as_stated == Cutting::AsStated && settings.verify.check.is_none();
    let prepared =
        tabswarm_kernel::prepare(shader, extent, laid_out, if is_free { Cutting::Inferred } else { as_stated })?;
    let (mut plans, mut forms) = (Vec::new(), Vec::new());
    for mut output in prepared.outputs {
        output.plan.tolerance = output.plan.tolerance.or(settings.verify.tolerance);
        forms.push(OutputForm { name: output.name, form: output.form, lanes: output.plan.lanes.clone() });
        plans.push(output.plan);
    }
    let (task, mut numerics) = (prepared.task, prepared.numerics);
    numerics.is_tolerant |= plans.iter().any(|plan| plan.tolerance.is_some());
    let outputs = Arc::new(Outputs::new(&task, plans));
    let merger = Merger::new(outputs.clone(), &yield_if_due).await?;

    let (mut whole, mut splits, mut ids) = (Vec::new(), Vec::new(), BTreeMap::new());
    let mut makers = BTreeMap::new();
    let supplies = prepared.arrays.into_iter().map(|supply| (supply, false));
    for (supply, is_split) in supplies.chain(prepared.splits.into_iter().map(|supply| (supply, true))) {
        if let Some(make) = inputs.makers.remove(&supply.name) {
            makers.insert(splits.len(), PartMaker { supply, make });
            splits.push(None);
            continue;
        }
        let hashed = stored.chunked(inputs.held(&supply)).await;
        ids.extend(stated.is_some().then(|| (supply.name, hashed.array.id())));
        if is_split { splits.push(Some(hashed)) } else { whole.push(hashed) }
    }
    let fingerprint = match stated {
        Some((shader, bindings)) => {
            let stated = tabswarm_kernel::prepare(shader.clone(), extent, bindings, as_stated)?;
            fingerprint(&shader.wgsl, &settings, &stated, &ids)
        }
        None => blake3::Hasher::new(),
    };
    let RunSettings { verify, is_deterministic, max_piece_workgroups } = settings;
    let grid = task.grid;
    let (mut plan, arrays) = plan_for(Work::Shader(task), prepared.needs, whole, splits);
    plan.verify = Verify { mode: verify.mode, rate: verify.rate, check: verify.check.as_ref().map(|_| Check::User) };
    (plan.numerics, plan.is_deterministic, plan.max_piece_units) = (numerics, is_deterministic, max_piece_workgroups);
    let invocations: f64 = grid.workgroup_size.into_iter().map(f64::from).product();
    plan.most_flops_per_unit =
        Some(tabswarm_gpu::most_flops(invocations, prepared.most_instructions, is_deterministic));
    let check = verify.check.map(|check| (check, forms.clone()));
    let results = Box::new(ShaderResults { grid, outputs, merger, makers, check });
    Ok(Prepared { plan, arrays, outputs: forms, results, fingerprint })
}

/// A job's sources, by the names of their bindings.
struct Inputs {
    stored: BTreeMap<String, Held>,
    makers: BTreeMap<String, crate::MakePart>,
}

impl Inputs {
    fn new() -> Self {
        Self { stored: BTreeMap::new(), makers: BTreeMap::new() }
    }

    async fn add(&mut self, name: &str, source: &Source, stored: &Stock) -> Result<Data, SwarmError> {
        if let Source::Parts { len, make } = source {
            self.makers.insert(name.to_owned(), make.clone());
            return Ok(Data::OnDemand { len: *len });
        }
        let held = stored.fetch(source).await?;
        let data = source.data(&held);
        if let Held::Stored(_) = held {
            self.stored.insert(name.to_owned(), held);
        }
        Ok(data)
    }

    fn held(&mut self, supply: &Supply) -> Held {
        self.stored.remove(&supply.name).unwrap_or_else(|| Held::Plain(supply.bytes.clone().unwrap_or_default()))
    }
}

struct ShaderResults {
    grid: Grid,
    outputs: Arc<Outputs>,
    merger: Merger,
    /// By the index of their split.
    makers: BTreeMap<usize, PartMaker>,
    /// With the forms in which it is shown the outputs.
    check: Option<(CheckPiece, Vec<OutputForm>)>,
}

impl Results for ShaderResults {
    fn max_accumulators(&self) -> Accumulator {
        self.merger.max_accumulators()
    }

    fn prefers_one_segment(&self) -> bool {
        true
    }

    fn make_part(&self, split: usize, _: Range<u64>, span: Range<u64>) -> Making {
        Box::pin(self.makers[&split].clone().make(span))
    }

    fn check(&self, units: Range<u64>, result: ArrayData) -> Judging {
        let finding = |has_passed| if has_passed { Finding::Passed } else { Finding::Failed(None) };
        match (&self.check, self.outputs.expand(units.clone(), &result.joined())) {
            (Some((check, forms)), Ok(outputs)) => {
                let (items, outputs) = (self.grid.item_span(units.clone()), present(forms, outputs));
                check(PieceOutputs { workgroups: units, items, outputs }).map_ok(finding).boxed()
            }
            (_, expanded) => std::future::ready(Ok(finding(expanded.is_ok()))).boxed(),
        }
    }

    fn compare(&self, units: Range<u64>, results: [ArrayData; 2], needs_bits: bool) -> Judging {
        let (outputs, merged) = (self.outputs.clone(), (!needs_bits).then(|| self.merger.sizes()));
        Box::pin(async move {
            let [reference, other] = results.map(|result| result.joined());
            Ok(match outputs.difference(units, [&reference, &other], merged.as_deref(), &yield_if_due).await {
                Ok(None) => Finding::Passed,
                difference => Finding::Failed(difference.unwrap_or_default()),
            })
        })
    }

    fn merge(
        &mut self,
        accumulator: Accumulator,
        units: Range<u64>,
        result: &ArrayData,
    ) -> Result<MergeOutcome, MergeError> {
        self.merger.merge(accumulator, units, &result.joined())?;
        Ok(self.merger.enough_before().map_or(MergeOutcome::Merged, |before| MergeOutcome::Enough { before }))
    }

    fn is_verbatim(&self, output: usize) -> bool {
        self.outputs.is_stored_plainly(output)
    }

    fn drop_accumulator(&mut self, accumulator: Accumulator) {
        self.merger.drop_accumulator(accumulator);
    }

    fn read(&self, output: usize) -> Cow<'_, [u8]> {
        self.merger.read(output)
    }

    fn saved(&self) -> Vec<Cow<'_, [u8]>> {
        self.merger.saved()
    }

    fn restore<'a>(&'a mut self, saved: &'a [u8]) -> LocalBoxFuture<'a, Result<(), SwarmError>> {
        Box::pin(self.merger.restore(saved, &yield_if_due))
    }

    fn finish(self: Box<Self>) -> Vec<Vec<u8>> {
        self.merger.finish()
    }
}
