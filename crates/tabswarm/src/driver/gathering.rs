//! The bytes of a running job: its inputs in the store, and its outputs as they are merged.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use futures::{TryFutureExt, future::try_join_all};
use tabswarm_core::{Accumulator, ArrayId, JobPlan, MergeOutcome, Progress, Report};
use tabswarm_data::{ArrayData, ChunkStore, MergeError, Name, delta::Left, steps};
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{ArrayRef, NonFinite, SwarmError};

use super::{Announcer, saver::Saver};
use crate::{
    Output, Outputs, StoredArray,
    array::{Contents, Made},
    chunked::Chunked,
    job::no_such_output,
    output::present,
    resident::{Label, Resident},
    work::{OutputForm, Prepared, Results, Supplied},
};

pub(super) struct Gathering {
    pub results: Box<dyn Results>,
    /// Their chunks are to be released when the job ends.
    pub inputs: Vec<ArrayRef>,
    /// All that are at hand, if any of them has no hashes.
    pub unhashed: Vec<Supplied>,
    pub saver: Option<Saver>,
    /// As it was last told.
    pub progress: Progress,
    outputs: Vec<OutputForm>,
    /// That of a private result that was all of the job. The device holds its outputs under it.
    whole_result: Option<Name>,
    units: u64,
}

impl Gathering {
    pub fn new(prepared: Prepared, saver: Option<Saver>, chunks: &mut ChunkStore) -> (Self, JobPlan) {
        let Prepared { mut plan, arrays, outputs, results, .. } = prepared;
        plan.max_accumulators = results.max_accumulators();
        let unhashed = if plan.inputs().any(|array| array.name().is_some()) { arrays.clone() } else { Vec::new() };
        let put = |input| if let Supplied::Here(chunked) = input { Some(chunked.put_in(chunks)) } else { None };
        let inputs = arrays.into_iter().filter_map(put).collect();
        let (progress, units) = (Progress::unstarted(None), plan.task.units());
        (Self { results, inputs, unhashed, saver, progress, outputs, whole_result: None, units }, plan)
    }

    pub fn make_parts(
        &self,
        units: Range<u64>,
        spans: Vec<(usize, Range<u64>)>,
        is_private: bool,
    ) -> impl Future<Output = Result<Vec<Chunked>, SwarmError>> + use<> {
        let part = |(split, span)| {
            let made = self.saver.as_ref().filter(|_| self.results.is_users(split)).map(|saver| saver.made.clone());
            let units = units.clone();
            self.results.make_part(split, units.clone(), span).and_then(async move |bytes| {
                let part =
                    if is_private && made.is_none() { Chunked::named(bytes).await } else { Chunked::new(bytes).await };
                made.iter().for_each(|made| made.borrow_mut().note(split, units.clone(), part.array.id()));
                Ok(part)
            })
        };
        try_join_all(spans.into_iter().map(part))
    }

    /// `result` as the job's kind reads it fastest.
    pub async fn readable(&self, result: ArrayData) -> ArrayData {
        match self.results.prefers_one_segment() {
            true => ArrayData { segments: vec![result.joined_in_steps(&yield_if_due).await], ..result },
            false => result,
        }
    }

    pub async fn merge(&mut self, accumulator: Accumulator, units: Range<u64>, result: ArrayData) -> MergeOutcome {
        let result = self.readable(result).await;
        self.mark_stale();
        self.whole_result = result.name.filter(|_| units == (0..self.units)).and_then(Name::find);
        match self.results.merge(accumulator, units, &result) {
            Ok(outcome) => outcome,
            Err(MergeError::Malformed(_)) => MergeOutcome::Malformed,
            Err(MergeError::Conflict { accumulators, error }) => MergeOutcome::Conflict { accumulators, error },
            Err(MergeError::Job(error)) => MergeOutcome::Failed(error),
        }
    }

    pub fn drop_accumulator(&mut self, accumulator: Accumulator) {
        self.mark_stale();
        self.results.drop_accumulator(accumulator);
    }

    pub fn restart(&mut self, units: Range<u64>) {
        self.mark_stale();
        self.results.restart(units);
    }

    pub async fn read(&self, name: &str) -> Result<Output, SwarmError> {
        let index = self.outputs.iter().position(|output| output.name == name);
        let index = index.ok_or_else(|| no_such_output(name, self.outputs.iter().map(|output| &output.name)))?;
        let copy = steps::joined(&[self.results.read(index)], &format!("a copy of `{name}`"), &yield_if_due).await?;
        Ok(Output::new(&self.outputs[index].form, copy))
    }

    /// Has `header` written, with what is merged after it.
    pub async fn save(&mut self, header: Vec<u8>) -> Result<(), SwarmError> {
        let parts: Vec<_> = [Cow::Owned(header)].into_iter().chain(self.results.saved()).collect();
        let unsealed = steps::joined(&parts, "the job's checkpoint", &yield_if_due).await?;
        if let Some(saver) = &mut self.saver {
            saver.save(unsealed);
        }
        Ok(())
    }

    /// Gives the outputs, of which those in `kept` are moved into their arrays, and what those arrays hold. They go without
    /// hashes if there is a GPU here to use them so.
    pub async fn finish(
        self,
        report: &mut Report,
        kept: BTreeMap<String, StoredArray>,
        announcer: Announcer,
        has_gpu: bool,
    ) -> (Outputs, Vec<(ArrayId, Made)>) {
        let on_device = |index| self.whole_result.clone().filter(|_| self.results.is_verbatim(index));
        let names: Vec<_> = (0..self.outputs.len()).map(on_device).collect();
        let are_finite: Vec<_> = (0..self.outputs.len()).map(|index| self.results.is_finite(index)).collect();
        let (stayed, contents) = (self.results.stayed(), self.results.finish());
        let stayed =
            |index| stayed.as_ref().and_then(|(outputs, recipe)| Some((*outputs.get(&index)?, recipe.clone())));
        for (index, (output, bytes)) in self.outputs.iter().zip(&contents).enumerate() {
            let counts = match stayed(index) {
                Some((left, _)) => left.non_finite,
                None if are_finite[index] => Some(NonFinite::default()),
                None => output.lanes.count_non_finite(bytes, &yield_if_due).await,
            };
            report.non_finite.extend(counts.map(|counts| (output.name.clone(), counts)));
        }
        let (mut outputs, mut all_made) = (present(&self.outputs, contents), Vec::new());
        for (index, (output, name)) in self.outputs.into_iter().zip(names).enumerate() {
            let Some(array) = kept.get(&output.name) else { continue };
            let Some(Output::Array { element, bytes }) =
                outputs.insert(output.name.clone(), Output::Kept(array.clone()))
            else {
                continue;
            };
            let (id, name, reliance) =
                (array.id(), name.unwrap_or_else(Name::fresh), report.verification.rests_on.clone());
            let made = if let Some((Left { len_bytes, .. }, recipe)) = stayed(index) {
                let (swarm, output, announcer) = (array.swarm().clone(), (index, output.name), announcer.clone());
                let label = Label { swarm, id, output, element, len_bytes, reliance, announcer };
                Made::OnDevice(Arc::new(Resident::new(label, name, recipe)))
            } else if has_gpu {
                Made::Here(Contents::new(element, Chunked::kept(bytes, &name, index, announcer.of(id)).await, reliance))
            } else {
                Made::Here(Contents::new(element, Chunked::fine(bytes).await, reliance))
            };
            array.settle(Ok(made.clone()));
            all_made.push((id, made));
        }
        (outputs, all_made)
    }

    fn mark_stale(&mut self) {
        self.saver.iter_mut().for_each(|saver| saver.is_stale = true);
    }
}
