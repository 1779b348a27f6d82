//! Turns a request into a job for the swarm. Whatever the swarm would refuse is refused here.

mod binder;
mod inputs;
mod outputs;
mod texels;

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use bytes::Bytes;
use lru::LruCache;
use serde_json::{Map, Value, json};
use tabswarm::{
    Hash, Job, JobOptions, JobSpec, MapSpec, MatmulOptions, Matrix, OptionSource, Priority, Source, Strategy, Swarm,
    SwarmError,
    kernel::{self, Cutting, Data, Shader, Variable},
};
use tabswarm_protocol::{OutputKind, Purpose};

pub use self::texels::Texels;
use self::{binder::Binder, outputs::Planned};
use crate::{
    Result, invalid, lock,
    wire::{JobKind, JobRequest, Origin, OutputRecord},
};

const REMEMBERED_SHADERS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

pub struct Loaded {
    pub work: Work,
    pub outputs: Vec<OutputRecord>,
    pub terms: Terms,
}

pub enum Work {
    Run(tabswarm::Run),
    Map(tabswarm::Map),
    Matmul([Matrix; 2], MatmulOptions),
}

/// What the service itself sees to, since it outlasts a restart.
#[derive(Clone)]
pub struct Terms {
    pub parents: Vec<String>,
    pub priority: Priority,
    pub timeout: Option<Duration>,
}

/// An array's bytes.
pub struct Input {
    pub bytes: Bytes,
    /// Where it is another job's output.
    pub made_as: Option<OutputRecord>,
}

pub type Fetch<'a> = &'a mut dyn FnMut(&Origin) -> Result<Input>;

/// A request's options, before any binding is read.
enum Stated {
    Run(JobSpec<()>),
    Map(MapSpec<()>),
    Matmul(MatmulOptions),
}

/// A JSON object as a source of options.
struct Options {
    what: String,
    left: Map<String, Value>,
    offered: Vec<&'static str>,
}

impl Work {
    pub fn submit(mut self, swarm: &Swarm, settle: impl FnOnce(&mut JobOptions)) -> Job {
        settle(self.options());
        match self {
            Self::Run(run) => swarm.run(run),
            Self::Map(map) => swarm.map(map),
            Self::Matmul([a, b], options) => swarm.matmul(a, b, options),
        }
    }

    fn options(&mut self) -> &mut JobOptions {
        match self {
            Self::Run(run) => &mut run.options,
            Self::Map(map) => &mut map.options,
            Self::Matmul(_, options) => &mut options.job,
        }
    }
}

impl Terms {
    pub fn of(request: &JobRequest) -> Result<Self> {
        let JobOptions { priority, timeout, .. } = Options::new("the job", &request.options).read()?;
        Ok(Self { parents: request.parents().into_iter().map(str::to_owned).collect(), priority, timeout })
    }
}

/// Finds what can be found with no array at hand.
pub fn check_options(request: &JobRequest) -> Result<()> {
    match state(request)? {
        Stated::Run(run) => variables(&run.shader).map(drop),
        Stated::Map(map) => {
            kernel::reflect_program(&map.program, &request.bindings.keys().map(|it| &**it).collect()).map(drop)
        }
        Stated::Matmul(_) => Ok(()),
    }
}

pub fn load(request: &JobRequest, fetch: Fetch<'_>) -> Result<Loaded> {
    let mut binder = Binder::new(fetch);
    let (mut work, outputs) = match state(request)? {
        Stated::Run(run) => load_run(&run, request, &mut binder)?,
        Stated::Map(map) => load_map(map, request, &mut binder)?,
        Stated::Matmul(options) => load_matmul(options, request, &mut binder)?,
    };
    let is_lasting = |origin: &&Origin| matches!(origin, Origin::Stored(_) | Origin::Kept { .. });
    work.options().reuses_inputs = request.origins().iter().any(is_lasting);
    Ok(Loaded { work, outputs, terms: Terms::of(request)? })
}

fn state(request: &JobRequest) -> Result<Stated> {
    if request.options.contains_key("checkpoint") {
        return Err(invalid("a standing swarm saves every job, and finds it again by its id; leave `checkpoint` out"));
    }
    let mut options = Options::new("the job", &request.options);
    let stated = match request.kind {
        JobKind::Run => JobSpec::read(&mut options).map(Stated::Run),
        JobKind::Map => MapSpec::read(&mut options).map(Stated::Map),
        JobKind::Matmul => {
            let (job, settings) = (options.read::<JobOptions>(), options.read());
            job.map(MatmulOptions::from).and_then(|mut all| {
                all.settings = settings?;
                Ok(Stated::Matmul(all))
            })
        }
    };
    options.finish(stated)
}

fn load_run(spec: &JobSpec<()>, request: &JobRequest, binder: &mut Binder<'_>) -> Result<(Work, Vec<OutputRecord>)> {
    let variables = variables(&spec.shader)?;
    let variable = |name: &str| variables.iter().find(|variable| variable.name == name);
    let binds =
        request.bindings.iter().map(|(name, given)| Ok((name.clone(), binder.bind(name, given, variable(name))?)));
    let binds: BTreeMap<_, _> = binds.collect::<Result<_>>()?;
    let cutting = if spec.options.strategy == Strategy::Single { Cutting::OnePiece } else { Cutting::AsStated };
    let prepared = kernel::prepare(spec.shader.clone(), spec.extent, binds.clone(), cutting)?;
    let outputs = prepared.outputs.iter().zip(prepared.task.outputs()).map(|(output, (name, made))| {
        let texture = if let OutputKind::Texture(texture) = &made.kind { Some(texture) } else { None };
        let planned = Planned { form: &output.form, len_bytes: made.len_bytes, texture, instances: None };
        planned.describe(name, variable(name), binder.wishes(name))
    });
    let outputs = outputs.collect::<Result<_>>()?;
    let run = spec.with_bindings(binds.into_iter().map(|(name, bind)| (name, bind.map(source))).collect());
    Ok((Work::Run(run), outputs))
}

fn load_map(mut spec: MapSpec<()>, request: &JobRequest, binder: &mut Binder<'_>) -> Result<(Work, Vec<OutputRecord>)> {
    let variables =
        kernel::reflect_program(&spec.program, &request.bindings.keys().map(|it| &**it).collect())?.bindings;
    binder.instances = spec.program.instances;
    let binds = request.bindings.iter();
    let binds =
        binds.map(|(name, given)| Ok((name.clone(), binder.bind_in_program(name, given, variables.get(name))?)));
    let binds: BTreeMap<_, _> = binds.collect::<Result<_>>()?;
    spec.program.instances = binder.instances;
    let prepared = kernel::prepare_program(&spec.program, binds.clone())?;
    let outputs = prepared.task.outputs().map(|(number, made)| {
        let instances = (made.purpose == Purpose::Output(None)).then_some(prepared.task.instances as usize);
        let (form, texture) = (&prepared.forms[number], made.texture.as_ref());
        let planned = Planned { form, len_bytes: made.len_bytes, texture, instances };
        planned.describe(&made.name, variables.get(&made.name), binder.wishes(&made.name))
    });
    let outputs = outputs.collect::<Result<_>>()?;
    let binds =
        binds.into_iter().map(|(name, bind)| (name, bind.convert(source, |_| unreachable!("JSON has no functions"))));
    Ok((Work::Map(spec.with_bindings(binds.collect())), outputs))
}

fn load_matmul(
    mut options: MatmulOptions,
    request: &JobRequest,
    binder: &mut Binder<'_>,
) -> Result<(Work, Vec<OutputRecord>)> {
    let ([Some(a), Some(b)], 2) = (["a", "b"].map(|name| request.bindings.get(name)), request.bindings.len()) else {
        return Err(invalid("a product has the two bindings `a` and `b`"));
    };
    let factors = inputs::matrices([a, b], binder.fetch)?;
    let is_transposed = |side| usize::from(options.settings.transpose.contains(&side));
    let shape =
        [factors[0].shape[is_transposed(kernel::Factor::A)], factors[1].shape[1 - is_transposed(kernel::Factor::B)]];
    let product = outputs::product(shape, std::mem::take(&mut options.settings.keep));
    Ok((Work::Matmul(factors, options), vec![product]))
}

/// Those of the entry point that will run. Where the choice of that is at fault there are none, and preparing says why.
fn variables(shader: &Shader) -> Result<Arc<[Variable]>> {
    static KNOWN: LazyLock<Mutex<LruCache<Hash, Arc<[Variable]>>>> =
        LazyLock::new(|| LruCache::new(REMEMBERED_SHADERS).into());
    let key =
        Hash::of(json!([shader.wgsl, shader.entry, shader.constants, shader.uses_library]).to_string().as_bytes());
    if let Some(known) = lock(&KNOWN).get(&key) {
        return Ok(known.clone());
    }
    let mut entries = kernel::reflect(shader)?.entry_points;
    if entries.len() > 1 {
        entries.retain(|entry| entry.name == shader.entry.as_deref().unwrap_or("main"));
    }
    let variables: Arc<[Variable]> = entries.pop().map(|entry| entry.bindings).unwrap_or_default().into();
    lock(&KNOWN).put(key, variables.clone());
    Ok(variables)
}

fn source(data: Data) -> Source {
    match data {
        Data::Typed(bytes, numbers) => Source::Typed(bytes, numbers),
        Data::Bytes(bytes) | Data::Stored(bytes) => Source::Bytes(bytes),
        Data::OnDevice { .. } | Data::OnDemand { .. } => unreachable!("JSON has only bytes"),
    }
}

impl Options {
    fn new(what: impl Into<String>, given: &Map<String, Value>) -> Self {
        Self { what: what.into(), left: given.clone(), offered: Vec::new() }
    }

    /// Takes an option that no struct declares.
    fn own<T: serde::de::DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        let given = self.take(key)?.map(serde_json::from_value).transpose();
        given.map_err(|error| self.fault(Some(key), &error.to_string()))
    }

    /// Gives what was `read`. An unknown option is reported first, as it often explains why another is missing.
    fn finish<T>(self, read: Result<T>) -> Result<T> {
        match self.left.iter().find(|(_, value)| !value.is_null()) {
            Some((key, _)) if self.offered.is_empty() => {
                Err(invalid(format_args!("{} has no option `{key}`", self.what)))
            }
            Some((key, _)) => {
                Err(invalid(format_args!("{} has no option `{key}`; it takes {}", self.what, self.offered.join(", "))))
            }
            None => read,
        }
    }
}

impl OptionSource for Options {
    fn take(&mut self, key: &'static str) -> Result<Option<Value>> {
        self.offered.push(key);
        Ok(self.left.remove(key).filter(|value| !value.is_null()))
    }

    fn fault(&self, path: Option<&str>, problem: &str) -> SwarmError {
        invalid(format_args!(
            "{}{}: {problem}",
            path.map(|path| format!("`{path}` in ")).unwrap_or_default(),
            self.what
        ))
    }
}
