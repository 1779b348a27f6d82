//! The kinds of work. The driver knows each only as a [`Request`] that it prepares, and [`Results`] that it gathers.

mod matmul;
mod program;
mod shader;

use std::{borrow::Cow, ops::Range, sync::Arc};

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use tabswarm_core::{Accumulator, Finding, JobPlan, MergeOutcome, SplitSource};
use tabswarm_data::{ArrayData, Lanes, MergeError, delta::Stayed};
use tabswarm_kernel::Form;
use tabswarm_protocol::{ArrayRef, Needs, SwarmError, Task, Work};

pub use self::matmul::{MatmulOptions, MatmulSettings, Matrix, Operand, add_product_on_cpu, cpu};
use crate::{
    Source,
    chunked::Chunked,
    resident::{Recipe, Resident},
    source::Stock,
};

/// A job as it was submitted.
pub(crate) trait Request: Send {
    fn sources(&self) -> Vec<&Source>;

    /// The outputs that stay in the swarm.
    fn kept(&self) -> Vec<String>;

    /// Checks it, lays out and chunks its inputs, and makes room for its outputs.
    fn prepare(self: Box<Self>, stored: Stock) -> LocalBoxFuture<'static, Result<Prepared, SwarmError>>;
}

pub(crate) type Judging = LocalBoxFuture<'static, Result<Finding, SwarmError>>;
pub(crate) type Making = LocalBoxFuture<'static, Result<Bytes, SwarmError>>;

/// Judges and merges the results of one job's pieces.
pub(crate) trait Results {
    fn max_accumulators(&self) -> Accumulator;

    /// Whether the other methods read a result faster in one segment than in the chunks that it came in.
    fn prefers_one_segment(&self) -> bool;

    /// The bytes `span` of a split that is on demand, for the piece `units`.
    fn make_part(&self, split: usize, units: Range<u64>, span: Range<u64>) -> Making;

    /// Whether a function of the user's makes that split's parts.
    fn is_users(&self, _split: usize) -> bool {
        true
    }

    /// The user's check, or a proof.
    fn check(&self, units: Range<u64>, result: ArrayData) -> Judging;

    /// Where the second result differs from the first: at all if it `needs_bits`, or else by more than is allowed.
    fn compare(&self, units: Range<u64>, results: [ArrayData; 2], needs_bits: bool) -> Judging;

    fn merge(
        &mut self,
        accumulator: Accumulator,
        units: Range<u64>,
        result: &ArrayData,
    ) -> Result<MergeOutcome, MergeError>;

    /// Whether the output is just what a piece that was all of the job left in its buffer.
    fn is_verbatim(&self, _output: usize) -> bool {
        false
    }

    /// The outputs that such a piece left on the device, which [`finish`](Self::finish) empty, and how to make them again.
    fn stayed(&self) -> Option<(Stayed, Arc<Recipe>)> {
        None
    }

    fn drop_accumulator(&mut self, accumulator: Accumulator);

    /// Forgets the legs that `units` have run.
    fn restart(&mut self, _units: Range<u64>) {}

    /// How much of the job is done, where the finished units alone do not tell.
    fn fraction(&self) -> Option<f64> {
        None
    }

    /// What is merged so far of one output, by its index in [`Prepared::outputs`].
    fn read(&self, output: usize) -> Cow<'_, [u8]>;

    /// Whether that output has floats, and is known to have no NaN or infinity among them.
    fn is_finite(&self, output: usize) -> bool;

    /// What is merged, in parts that a checkpoint joins.
    fn saved(&self) -> Vec<Cow<'_, [u8]>>;

    fn restore<'a>(&'a mut self, saved: &'a [u8]) -> LocalBoxFuture<'a, Result<(), SwarmError>>;

    /// The bytes of each output.
    fn finish(self: Box<Self>) -> Vec<Vec<u8>>;
}

/// A job that is ready for the core, but for the options that all kinds have.
pub(crate) struct Prepared {
    pub plan: JobPlan,
    /// The inputs that are at hand: the whole ones, then the split ones.
    pub arrays: Vec<Supplied>,
    pub outputs: Vec<OutputForm>,
    pub results: Box<dyn Results>,
    /// Has been fed what decides the result. A checkpoint keeps its hash, so it must not change.
    pub fingerprint: blake3::Hasher,
}

/// An input that is at hand.
#[derive(Clone)]
pub(crate) enum Supplied {
    Here(Chunked),
    OnDevice(Arc<Resident>),
}

impl Supplied {
    pub fn array(&self) -> &ArrayRef {
        match self {
            Self::Here(chunked) => &chunked.array,
            Self::OnDevice(resident) => &resident.array,
        }
    }

    /// With its bytes, under the same labels.
    pub async fn fetched(self) -> Result<Chunked, SwarmError> {
        match self {
            Self::Here(chunked) => Ok(chunked),
            Self::OnDevice(resident) => Ok(resident.origin.contents().await?.chunked.clone()),
        }
    }
}

/// How an output's bytes are to be read.
#[derive(Clone)]
pub(crate) struct OutputForm {
    pub name: String,
    pub form: Form,
    pub lanes: Lanes,
}

/// A plan with the default checks, and the [`Prepared::arrays`] that go with it. A split that is absent is on demand.
fn plan_for(
    work: Work,
    needs: Needs,
    mut arrays: Vec<Supplied>,
    splits: Vec<Option<Supplied>>,
) -> (JobPlan, Vec<Supplied>) {
    let whole = arrays.iter().map(|input| input.array().clone()).collect();
    let mut plan = JobPlan::new(Arc::new(Task { work, arrays: whole, needs }));
    let source = |split: &Option<Supplied>| {
        split.as_ref().map_or(SplitSource::OnDemand, |it| SplitSource::Array(it.array().clone()))
    };
    plan.splits = splits.iter().map(source).collect();
    arrays.extend(splits.into_iter().flatten());
    plan.has_inputs_on_device = arrays.iter().any(|input| matches!(input, Supplied::OnDevice(_)));
    (plan, arrays)
}
