//! One dispatch of a user's shader.

mod fingerprint;
mod inputs;
mod parts;

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use futures::{FutureExt, TryFutureExt, future::LocalBoxFuture};
use tabswarm_core::{Accumulator, Check, Finding, MergeOutcome, Strategy, Verify};
use tabswarm_data::{
    ArrayData, Lanes, MergeError, Merger, Outputs,
    delta::{Stayed, take_stayed},
};
use tabswarm_kernel::{Bind, Cutting};
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{Grid, OutputSpec, ShaderTask, Staying, SwarmError, Work, limits::LEAST_NAMED_BYTES};

use self::{fingerprint::fingerprint, inputs::Inputs, parts::PartMaker};
use super::{Judging, Making, OutputForm, Prepared, Request, Results, plan_for};
use crate::{
    CheckPiece, Job, PieceOutputs, Run, RunSettings, Source, Swarm,
    output::present,
    resident::Recipe,
    source::{Naming, Stock},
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
    let Run { shader, extent, bindings, settings, options } = &run;
    settings.check(bindings.values().filter_map(Bind::tolerance))?;
    let as_stated = if options.strategy == Strategy::Single { Cutting::OnePiece } else { Cutting::AsStated };
    // A `check` is shown the outputs in the windows that its author stated.
    let is_free = as_stated == Cutting::AsStated && settings.verify.check.is_none();
    let cutting = if is_free { Cutting::Inferred } else { as_stated };
    let lay_out = |data, cutting| tabswarm_kernel::prepare(shader.clone(), *extent, data, cutting);
    let (mut inputs, data) = Inputs::gather(bindings, &stored, true).await?;
    // Only a checkpoint needs the fingerprint, and for a tiny job it costs as much as all the rest.
    let stated = options.checkpoint.is_some().then(|| data.clone());
    let prepared = match lay_out(data, cutting) {
        Ok(prepared) if !prepared.has_missed_bytes => prepared,
        _ if inputs.has_any_on_device() => {
            let data;
            (inputs, data) = Inputs::gather(bindings, &stored, false).await?;
            lay_out(data, cutting)?
        }
        prepared => prepared?,
    };
    let stated = stated.map(|data| lay_out(data, as_stated)).transpose()?;
    let (mut plans, mut forms) = (Vec::new(), Vec::new());
    for mut output in prepared.outputs {
        output.plan.tolerance = output.plan.tolerance.or(settings.verify.tolerance);
        forms.push(OutputForm { name: output.name, form: output.form, lanes: output.plan.lanes.clone() });
        plans.push(output.plan);
    }
    let (mut task, mut numerics) = (prepared.task, prepared.numerics);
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
        let input = inputs.supplied(&supply, &stored).await;
        ids.extend(stated.is_some().then(|| (supply.name, input.array().id())));
        if is_split { splits.push(Some(input)) } else { whole.push(input) }
    }
    let fingerprint = stated.map_or_else(blake3::Hasher::new, |it| fingerprint(&shader.wgsl, settings, &it, &ids));
    let is_repeatable = is_free && stored.naming != Naming::None && numerics.variance.is_none();
    let staying = Some(staying(&run, &outputs, &task)).filter(|staying| is_repeatable && !staying.is_empty());
    let recipe = staying.as_ref().and_then(|_| Recipe::new(&run, &stored, whole.iter().chain(splits.iter().flatten())));
    task.staying = staying.filter(|_| recipe.is_some()).unwrap_or_default();
    let RunSettings { verify, is_deterministic, max_piece_workgroups } = run.settings;
    let grid = task.grid;
    let (mut plan, arrays) = plan_for(Work::Shader(task), prepared.needs, whole, splits);
    plan.verify = Verify { mode: verify.mode, rate: verify.rate, check: verify.check.as_ref().map(|_| Check::User) };
    (plan.numerics, plan.is_deterministic, plan.max_piece_units) = (numerics, is_deterministic, max_piece_workgroups);
    let invocations: f64 = grid.workgroup_size.into_iter().map(f64::from).product();
    plan.most_flops_per_unit =
        Some(tabswarm_gpu::most_flops(invocations, prepared.most_instructions, is_deterministic));
    let check = verify.check.map(|check| (check, forms.clone()));
    let (recipe, stayed) = (recipe.map(Arc::new), Stayed::new());
    let results = Box::new(ShaderResults { grid, outputs, merger, makers, check, recipe, stayed });
    Ok(Prepared { plan, arrays, outputs: forms, results, fingerprint })
}

/// The kept outputs that need not be read back: large plain arrays of a job that can be run again with the same result.
fn staying(run: &Run, outputs: &Outputs, task: &ShaderTask) -> Vec<Staying> {
    let stays = |(output, ((name, spec), lanes)): (usize, ((&str, &OutputSpec), &Lanes))| {
        let is_plain = outputs.is_stored_plainly(output) && spec.len_bytes.is_multiple_of(4);
        let is_worth_it = run.bindings.get(name).is_some_and(Bind::is_kept) && spec.len_bytes >= LEAST_NAMED_BYTES;
        Some(Staying { output, has_floats: lanes.are_floats().filter(|_| is_plain && is_worth_it)? })
    };
    task.outputs().zip(outputs.lanes()).enumerate().filter_map(stays).collect()
}

struct ShaderResults {
    grid: Grid,
    outputs: Arc<Outputs>,
    merger: Merger,
    /// By the index of their split.
    makers: BTreeMap<usize, PartMaker>,
    /// With the forms in which it is shown the outputs.
    check: Option<(CheckPiece, Vec<OutputForm>)>,
    /// Present if any output may stay on the device.
    recipe: Option<Arc<Recipe>>,
    stayed: Stayed,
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
        let bytes = result.joined();
        let mut deltas = &bytes[..];
        if self.recipe.is_some() && result.name.is_some() && units == (0..self.grid.workgroup_count()) {
            (self.stayed, deltas) = take_stayed(deltas).map_err(MergeError::Malformed)?;
        }
        self.merger.merge(accumulator, units, deltas)?;
        Ok(self.merger.enough_before().map_or(MergeOutcome::Merged, |before| MergeOutcome::Enough { before }))
    }

    fn is_verbatim(&self, output: usize) -> bool {
        self.outputs.is_stored_plainly(output)
    }

    fn stayed(&self) -> Option<(Stayed, Arc<Recipe>)> {
        Some((self.stayed.clone(), self.recipe.clone()?))
    }

    fn drop_accumulator(&mut self, accumulator: Accumulator) {
        self.stayed.clear();
        self.merger.drop_accumulator(accumulator);
    }

    fn read(&self, output: usize) -> Cow<'_, [u8]> {
        self.merger.read(output)
    }

    fn is_finite(&self, output: usize) -> bool {
        self.merger.is_finite(output)
    }

    fn saved(&self) -> Vec<Cow<'_, [u8]>> {
        self.merger.saved()
    }

    fn restore<'a>(&'a mut self, saved: &'a [u8]) -> LocalBoxFuture<'a, Result<(), SwarmError>> {
        Box::pin(self.merger.restore(saved, &yield_if_due))
    }

    fn finish(mut self: Box<Self>) -> Vec<Vec<u8>> {
        self.stayed.keys().for_each(|&output| self.merger.leave_out(output));
        self.merger.finish()
    }
}
