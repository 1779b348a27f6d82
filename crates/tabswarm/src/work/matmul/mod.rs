//! A matrix product, cut into tiles that a proof checks.

pub mod cpu;
mod operands;
mod proof;

use std::{borrow::Cow, ops::Range, rc::Rc};

use futures::future::LocalBoxFuture;
use serde::Deserialize;
use tabswarm_core::{Accumulator, Check, MergeOutcome};
use tabswarm_data::{
    ArrayData, Lanes, MergeError, Merger,
    matmul::{Product, TileCheck},
};
use tabswarm_kernel::{Factor as Side, Form, one_or_more};
use tabswarm_platform::{random_bytes, yield_if_due};
use tabswarm_protocol::{MatmulTask, Needs, Numerics, Scalar, SwarmError, Work};

pub use self::{
    cpu::add_product_on_cpu,
    operands::{Matrix, Operand},
};
use self::{
    operands::{Factor, check_finite, panels, widened},
    proof::Proof,
};
use super::{Judging, Making, OutputForm, Prepared, Request, Results, plan_for};
use crate::{
    Job, JobOptions, Source, Swarm,
    source::{Held, Stock},
};

/// The name of the one output.
const PRODUCT: &str = "product";

/// What a product can be told beside what every job can.
#[derive(Debug, Clone, Default, Deserialize, ts_rs::TS)]
#[serde(default)]
#[ts(optional_fields)]
#[non_exhaustive]
pub struct MatmulSettings {
    /// The matrices to transpose first. Their shapes are those that they are given in.
    #[serde(deserialize_with = "one_or_more")]
    #[ts(optional, type = "Factor | readonly Factor[]")]
    pub transpose: Vec<Side>,
    /// The product stays in the swarm, as a `StoredArray`.
    #[ts(optional = nullable)]
    pub keep: bool,
}

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct MatmulOptions {
    pub settings: MatmulSettings,
    pub job: JobOptions,
}

impl From<JobOptions> for MatmulOptions {
    fn from(job: JobOptions) -> Self {
        Self { settings: MatmulSettings::default(), job }
    }
}

impl Swarm {
    /// Multiplies `a` by `b`. Every tile from a volunteer is checked by Freivalds' test. Without a GPU here, the CPU
    /// takes this machine's share.
    pub fn matmul(&self, a: impl Into<Operand>, b: impl Into<Operand>, options: impl Into<MatmulOptions>) -> Job {
        let MatmulOptions { settings: MatmulSettings { transpose, keep }, job } = options.into();
        let factors = [("A", a.into(), Side::A), ("B", b.into(), Side::B)];
        let factors = factors.map(|(name, operand, side)| Factor::new(name, operand, transpose.contains(&side)));
        self.submit(job, Box::new(Matmul { factors, is_kept: keep }))
    }
}

struct Matmul {
    factors: [Factor; 2],
    is_kept: bool,
}

impl Request for Matmul {
    fn sources(&self) -> Vec<&Source> {
        self.factors.iter().map(|factor| &factor.source).collect()
    }

    fn kept(&self) -> Vec<String> {
        Vec::from_iter(self.is_kept.then(|| PRODUCT.to_owned()))
    }

    fn prepare(self: Box<Self>, stored: Stock) -> LocalBoxFuture<'static, Result<Prepared, SwarmError>> {
        Box::pin(async move {
            let (task, operands) = operands::fetch(&self.factors, &stored).await?;
            prepare(task, operands, self.factors.each_ref().map(|it| it.is_finite), &stored).await
        })
    }
}

async fn prepare(
    task: MatmulTask,
    [a, b]: [Held; 2],
    are_finite: [bool; 2],
    stored: &Stock,
) -> Result<Prepared, SwarmError> {
    let product = Product::new(task, &yield_if_due).await?;
    let (wide_a, wide_b) = (widened(&task, a.bytes()).await?, widened(&task, b.bytes()).await?);
    for ((name, matrix, columns), is_finite) in
        [("A", &wide_a, task.k), ("B", &wide_b, task.n)].into_iter().zip(are_finite)
    {
        if !is_finite {
            check_finite(name, matrix, columns).await?;
        }
    }
    let b = panels(&task, b).await?;
    let wide_b = if task.is_f16 { panels(&task.widened(), Held::Plain(wide_b)).await? } else { b.clone() };
    let proof = Rc::new(Proof::new(TileCheck::new(task, wide_a, wide_b.bytes().clone(), random_bytes())));

    let splits = vec![Some(stored.chunked(a).await), Some(stored.chunked(b).await)];
    let (mut plan, arrays) = plan_for(Work::Matmul(task), Needs::default(), Vec::new(), splits);
    plan.verify.check = Some(Check::Proof);
    plan.numerics = Numerics { has_floats: true, is_tolerant: true, variance: None };
    let mut fingerprint = blake3::Hasher::new_derive_key("tabswarm 1 matmul job");
    fingerprint.update([task.m, task.k, task.n].map(u32::to_le_bytes).as_flattened());
    arrays.iter().for_each(|hashed| _ = fingerprint.update(&hashed.array().id().0));
    let lanes = Lanes { head: Vec::new(), repeat: vec![Scalar::F32] };
    let outputs = vec![OutputForm { name: PRODUCT.into(), form: Form::Array(Scalar::F32), lanes }];
    Ok(Prepared { plan, arrays, outputs, results: Box::new(Tiles { task, product, proof }), fingerprint })
}

struct Tiles {
    task: MatmulTask,
    product: Product,
    proof: Rc<Proof>,
}

impl Results for Tiles {
    fn max_accumulators(&self) -> Accumulator {
        Merger::MOST_ACCUMULATORS
    }

    fn prefers_one_segment(&self) -> bool {
        false
    }

    fn make_part(&self, _: usize, _: Range<u64>, _: Range<u64>) -> Making {
        unreachable!("both factors are at hand")
    }

    fn check(&self, units: Range<u64>, result: ArrayData) -> Judging {
        let (task, proof) = (self.task, self.proof.clone());
        Box::pin(async move { Ok(proof.check_tile(task, &task.tile(units), &result).await) })
    }

    fn compare(&self, units: Range<u64>, [_, second]: [ArrayData; 2], _: bool) -> Judging {
        self.check(units, second)
    }

    fn merge(&mut self, _: Accumulator, units: Range<u64>, result: &ArrayData) -> Result<MergeOutcome, MergeError> {
        let tile = self.task.tile(units);
        self.product.merge(&tile, result).map_err(MergeError::Malformed)?;
        self.proof.mend(&tile, &mut self.product);
        Ok(MergeOutcome::Merged)
    }

    fn is_verbatim(&self, _: usize) -> bool {
        true
    }

    /// The tiles that are run again overwrite these.
    fn drop_accumulator(&mut self, _: Accumulator) {}

    fn read(&self, _: usize) -> Cow<'_, [u8]> {
        self.product.contents()
    }

    fn is_finite(&self, _: usize) -> bool {
        self.product.is_finite()
    }

    fn saved(&self) -> Vec<Cow<'_, [u8]>> {
        vec![self.product.contents()]
    }

    fn restore<'a>(&'a mut self, saved: &'a [u8]) -> LocalBoxFuture<'a, Result<(), SwarmError>> {
        Box::pin(self.product.restore(saved, &yield_if_due))
    }

    fn finish(self: Box<Self>) -> Vec<Vec<u8>> {
        vec![self.product.finish()]
    }
}
