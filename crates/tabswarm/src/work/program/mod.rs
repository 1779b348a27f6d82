//! A program, mapped over its instances.

mod fingerprint;
mod results;

use std::{collections::BTreeMap, sync::Arc};

use futures::future::LocalBoxFuture;
use tabswarm_core::{Check, Verify};
use tabswarm_data::{matmul::transposed, program::Gathered};
use tabswarm_kernel::{FirstContents, ProgramBind, ProgramSupply, prepare_program};
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::{
    ErrorCode, JobNumber, Message, SwarmError, Work,
    limits::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES},
};

use self::{fingerprint::fingerprint, results::ProgramResults};
use super::{OutputForm, Prepared, Request, plan_for};
use crate::{
    Job, MakeInstance, Map, MapBind, RunSettings, Source, Swarm,
    source::{Held, Stock},
};

impl Swarm {
    /// Runs all of a program's steps once for each instance, each instance on one device at a time.
    pub fn map(&self, map: Map) -> Job {
        self.submit(map.options.clone(), Box::new(map))
    }
}

impl Request for Map {
    fn sources(&self) -> Vec<&Source> {
        self.bindings.values().flat_map(ProgramBind::sources).collect()
    }

    fn kept(&self) -> Vec<String> {
        self.bindings.iter().filter(|(_, bind)| bind.is_kept()).map(|(name, _)| name.clone()).collect()
    }

    fn prepare(self: Box<Self>, stored: Stock) -> LocalBoxFuture<'static, Result<Prepared, SwarmError>> {
        Box::pin(prepare(*self, stored))
    }
}

async fn prepare(map: Map, stored: Stock) -> Result<Prepared, SwarmError> {
    let Map { program, bindings, settings, on_finished, .. } = map;
    settings.check(bindings.values().filter_map(ProgramBind::tolerance))?;
    let (mut inputs, mut at_hand) = (Inputs::default(), BTreeMap::new());
    for (name, bind) in bindings {
        at_hand.insert(name.clone(), inputs.fetch(name, bind, &stored).await?);
    }
    let prepared = prepare_program(&program, at_hand)?;
    let (task, mut plans, mut numerics) = (Arc::new(prepared.task), prepared.plans, prepared.numerics);
    for (number, _) in task.carried() {
        plans[number].tolerance = plans[number].tolerance.or(settings.verify.tolerance);
        numerics.is_tolerant |= plans[number].tolerance.is_some();
    }
    let gathered = Gathered::new(task.clone(), &plans, &yield_if_due).await?;

    let (mut whole, mut splits, mut makers) = (Vec::new(), Vec::new(), BTreeMap::new());
    for supply in &prepared.arrays {
        whole.push(stored.chunked(inputs.held(supply).await?).await);
    }
    for supply in prepared.splits {
        let make = inputs.makers.remove(&supply.name);
        splits.push(if make.is_none() { Some(stored.chunked(inputs.held(&supply).await?).await) } else { None });
        makers.extend(make.map(|make| (splits.len() - 1, (make, supply))));
    }
    splits.extend(task.leg_steps.map(|_| None));
    let (mut plan, arrays) = plan_for(Work::Program((*task).clone()), prepared.needs, whole, splits);
    let introduction =
        Message::Task { job: JobNumber(u64::MAX), name: " ".repeat(MAX_NAME_BYTES), task: plan.task.clone() };
    if introduction.encode().len() > MAX_MESSAGE_BYTES {
        let message = "the program's shaders, steps and inputs are too many to name in a message; make it two jobs";
        return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
    }

    let fingerprint = fingerprint(&program, &settings, &task, &arrays);
    let RunSettings { verify, is_deterministic, max_piece_workgroups } = settings;
    plan.verify = Verify { mode: verify.mode, rate: verify.rate, check: verify.check.as_ref().map(|_| Check::User) };
    (plan.numerics, plan.is_deterministic, plan.max_piece_units) = (numerics, is_deterministic, max_piece_workgroups);
    let outputs = task.outputs().map(|(number, variable)| OutputForm {
        name: variable.name.clone(),
        form: prepared.forms[number].clone(),
        lanes: plans[number].lanes.clone(),
    });
    let outputs: Vec<_> = outputs.collect();
    let results = ProgramResults { gathered, makers, forms: outputs.clone(), check: verify.check, on_finished };
    Ok(Prepared { plan, arrays, outputs, results: Box::new(results), fingerprint })
}

/// What a job's bindings have beside their bytes, by name.
#[derive(Default)]
struct Inputs {
    /// A stored array that is a binding's whole contents keeps its chunks.
    stored: BTreeMap<String, Held>,
    makers: BTreeMap<String, MakeInstance>,
}

impl Inputs {
    /// The binding with its arrays at hand, and with the first instance's contents in place of a function.
    async fn fetch(&mut self, name: String, bind: MapBind, stored: &Stock) -> Result<ProgramBind, SwarmError> {
        let (mut arrays, mut first) = (Vec::new(), None);
        for source in bind.sources() {
            let held = stored.fetch(source).await?;
            arrays.push(source.data(&held));
            if matches!(held, Held::Stored(_)) && !matches!(bind.contents, FirstContents::List(_)) {
                self.stored.insert(name.clone(), held);
            }
        }
        if let FirstContents::Made(make) = &bind.contents {
            first = Some(make(0).await?);
            self.makers.insert(name, make.clone());
        }
        let mut arrays = arrays.into_iter();
        Ok(bind.convert(|_| arrays.next().expect("each was fetched"), |_| first.expect("it was made")))
    }

    async fn held(&self, supply: &ProgramSupply) -> Result<Held, SwarmError> {
        let bytes = supply.bytes.clone().unwrap_or_default();
        Ok(match (supply.transposed, self.stored.get(&supply.name)) {
            (Some(shape), _) => Held::Plain(transposed::<4>(&bytes, shape, &yield_if_due).await?.into()),
            (None, Some(held)) => held.clone(),
            (None, None) => Held::Plain(bytes),
        })
    }
}
