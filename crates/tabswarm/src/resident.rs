//! Kept outputs that stay on the coordinator's own GPU, unread, and how each is made again if that loses it.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture, lock::Mutex};
use tabswarm_core::{ArrayId, Reliance};
use tabswarm_data::Name;
use tabswarm_kernel::Bind;
use tabswarm_protocol::{ArrayRef, SwarmError};

use crate::{
    Element, JobOptions, JobResult, JobSpec, Output, Run, RunSettings, Source, StoredArray, Swarm, VerifyOptions,
    array::{Contents, Made},
    chunked::Chunked,
    driver::{Announcer, Command},
    source::Stock,
    work::Supplied,
};

/// The most input that a recipe, with those that it rests on, keeps alive.
const MOST_RECIPE_BYTES: u64 = 64 << 20;
/// What each job adds to that besides, which bounds how many may have to run again.
const JOB_BYTES: u64 = 1 << 20;
/// Jobs that make arrays again have a line of their own, since the job that needs one may hold up its client's.
const REMAKING_CLIENT: u32 = u32::MAX;

/// An output that stayed on the device, which keeps it while this lives and it has room.
pub(crate) struct Resident {
    pub origin: Arc<Origin>,
    pub array: ArrayRef,
    name: Name,
}

/// The way to an output's contents. Later recipes hold it after the array itself is released.
pub(crate) struct Origin {
    pub label: Label,
    name: u64,
    recipe_bytes: u64,
    /// Locked while the contents are sought, and dropped once they are found.
    recipe: Mutex<Option<Arc<Recipe>>>,
    contents: OnceLock<Arc<Contents>>,
}

/// What is known of an output without its bytes.
pub(crate) struct Label {
    pub swarm: Swarm,
    pub id: ArrayId,
    /// Its number among its job's outputs, and its variable.
    pub output: (usize, String),
    pub element: Element,
    pub len_bytes: usize,
    pub reliance: Reliance,
    pub announcer: Announcer,
}

/// A job that gives the same outputs whenever it runs. It keeps none of them.
pub(crate) struct Recipe {
    run: JobSpec<Bind<Ingredient>>,
    held_bytes: u64,
}

#[derive(Clone)]
enum Ingredient {
    Given(Source),
    Stored(Arc<Contents>),
    Stayed(Arc<Origin>),
}

impl Resident {
    /// `name` is that of the private result which left it.
    pub fn new(label: Label, name: Name, recipe: Arc<Recipe>) -> Self {
        let (array, recipe_bytes) = (name.output(label.output.0, label.len_bytes), recipe.held_bytes);
        let (recipe, contents) = (Mutex::new(Some(recipe)), OnceLock::new());
        Self { origin: Arc::new(Origin { label, name: name.number(), recipe_bytes, recipe, contents }), array, name }
    }

    /// Takes the bytes that the device has given.
    pub async fn settle(&self, bytes: Bytes) {
        self.origin.settle(bytes, &self.name, &Reliance::default()).await;
    }
}

impl Origin {
    pub fn found(&self) -> Option<&Arc<Contents>> {
        self.contents.get()
    }

    /// Reads them from the device, or else runs the recipe on whatever devices the swarm has.
    pub fn contents(&self) -> BoxFuture<'_, Result<Arc<Contents>, SwarmError>> {
        async {
            let mut recipe = self.recipe.lock().await;
            let sought = match recipe.as_deref().filter(|_| self.found().is_none()) {
                Some(recipe) => self.seek(recipe).await,
                None => Ok(()),
            };
            // A swarm that closes reads its arrays back, whoever else is looking for them.
            let Some(contents) = self.found() else { return Err(sought.expect_err("success settles them")) };
            *recipe = None;
            Ok(contents.clone())
        }
        .boxed()
    }

    async fn seek(&self, recipe: &Recipe) -> Result<(), SwarmError> {
        let Label { swarm, id, output: (index, variable), len_bytes, .. } = &self.label;
        let name = Name::find(self.name).unwrap_or_else(Name::fresh);
        let array = name.output(*index, *len_bytes).id();
        if let Some(bytes) = swarm.ask(|reply| Command::ReadFromDevice { array, reply }).await? {
            self.settle(bytes, &name, &Reliance::default()).await;
            return Ok(());
        }
        let JobResult { mut outputs, report } = recipe.run(swarm).await?;
        let Some(Output::Array { bytes, .. }) = outputs.remove(variable) else { unreachable!("only arrays stay") };
        swarm.send(Command::Remade { array: *id, reliance: report.verification.rests_on.clone() });
        self.settle(bytes, &name, &report.verification.rests_on).await;
        Ok(())
    }

    async fn settle(&self, bytes: Bytes, name: &Name, remakers: &Reliance) {
        let Label { id, output: (index, _), element, reliance, announcer, .. } = &self.label;
        let (chunked, mut reliance) = (Chunked::kept(bytes, name, *index, announcer.of(*id)).await, reliance.clone());
        reliance.include(remakers);
        self.contents.set(Contents::new(*element, chunked, reliance)).ok();
    }
}

impl Recipe {
    /// For `run`, whose `inputs` come from `stock`. There is none if it would hold too much.
    pub fn new<'a>(run: &Run, stock: &Stock, inputs: impl Iterator<Item = &'a Supplied>) -> Option<Self> {
        let bytes = |input: &Supplied| match input {
            Supplied::Here(chunked) => chunked.array.len_bytes,
            Supplied::OnDevice(resident) => resident.origin.recipe_bytes,
        };
        let held_bytes = Some(inputs.map(bytes).sum::<u64>() + JOB_BYTES).filter(|&it| it <= MOST_RECIPE_BYTES)?;
        let ingredient = |source| match source {
            Source::Stored(array) => match stock.arrays.get(&array.id()).ok_or(())? {
                Made::Here(contents) => Ok(Ingredient::Stored(contents.clone())),
                Made::OnDevice(resident) => Ok(Ingredient::Stayed(resident.origin.clone())),
            },
            Source::Parts { .. } => Err(()),
            given => Ok(Ingredient::Given(given)),
        };
        let mut bindings = BTreeMap::new();
        for (name, bind) in &run.bindings {
            let mut bind = bind.clone().try_map(ingredient).ok()?;
            bind.set_kept(false);
            bindings.insert(name.clone(), bind);
        }
        // Its report vouched for the own device's work, so whatever volunteers make of it is confirmed.
        let verify = VerifyOptions { tolerance: run.settings.verify.tolerance, ..VerifyOptions::default() };
        let (name, priority) = (run.options.name.clone(), run.options.priority);
        let run = JobSpec {
            settings: RunSettings { verify, ..run.settings.clone() },
            options: JobOptions { name, priority, client: REMAKING_CLIENT, ..JobOptions::default() },
            ..run.with_bindings(bindings)
        };
        Some(Self { run, held_bytes })
    }

    async fn run(&self, swarm: &Swarm) -> Result<JobResult, SwarmError> {
        let store = |contents| Source::Stored(StoredArray::new(swarm, contents, Vec::new()).0);
        let mut bindings = BTreeMap::new();
        for (name, bind) in &self.run.bindings {
            let source = match bind.source() {
                Some(Ingredient::Given(source)) => Some(source.clone()),
                Some(Ingredient::Stored(contents)) => Some(store(contents.clone())),
                Some(Ingredient::Stayed(origin)) => Some(store(origin.contents().await?)),
                None => None,
            };
            bindings.insert(name.clone(), bind.clone().map(|_| source.expect("it has a source")));
        }
        swarm.run(self.run.with_bindings(bindings)).result().await
    }
}
