//! The job file, read into one [`Spec`] for each run.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};
use tabswarm::{
    Hash, PeerId, Priority, ReduceOp, Strategy, Tolerance, VerifyMode,
    kernel::{Extent, Shader},
};
use toml::{Table, Value};

use super::sweep;
use crate::{
    failure::{At, Result, invalid},
    files::{Reading, read_text},
};

const VERSION: i64 = 1;

/// The keys that say when and where a job runs. Changing one does not throw its progress away.
const SCHEDULING_KEYS: [&str; 5] = ["priority", "after", "peers", "timeout_ms", "max_piece_workgroups"];

/// Keys as JavaScript spells them, which are accepted too.
const CAMEL_CASE: [(&str, &str); 7] = [
    ("perItem", "per_item"),
    ("orderBy", "order_by"),
    ("addressMode", "address_mode"),
    ("skipLines", "skip_lines"),
    ("maxBytes", "max_bytes"),
    ("timeoutMs", "timeout_ms"),
    ("maxPieceWorkgroups", "max_piece_workgroups"),
];

/// One run of one job, with its sweep's values filled in.
pub struct Spec {
    /// The job's name, which `after` uses.
    pub job: String,
    /// With the sweep's values, and fit for a file's name.
    pub name: String,
    pub parameters: Table,
    pub shader: Shader,
    pub extent: Extent,
    pub settings: Settings,
    pub verify: Verify,
    pub bindings: BTreeMap<String, Binding>,
    /// Of all that decides the result, but for what the input files hold.
    pub digest: Hash,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    wgsl: String,
    entry: Option<String>,
    #[serde(default)]
    constants: Table,
    #[serde(default)]
    library: bool,
    items: Option<Value>,
    workgroups: Option<Value>,
    #[serde(default)]
    bindings: Table,
    verify: Option<Value>,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default)]
    pub after: Vec<String>,
    #[serde(default)]
    pub strategy: Strategy,
    pub peers: Option<Vec<PeerId>>,
    pub max_piece_workgroups: Option<u64>,
    pub timeout_ms: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    pub mode: VerifyMode,
    pub rate: Option<f64>,
    pub tolerance: Option<Tolerance>,
}

pub enum Binding {
    /// A value, or a sampler's options.
    Value(Value),
    Files(Box<Files>),
}

/// A binding that reads a file, writes one, or both.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub file: Option<PathBuf>,
    pub output: Option<PathBuf>,
    #[serde(skip)]
    pub reading: Reading,
    pub per_item: Option<u32>,
    pub length: Option<Count>,
    pub shape: Option<Vec<usize>>,
    pub merge: Option<ReduceOp>,
    pub r#as: Option<Words>,
    pub tolerance: Option<Tolerance>,
    pub counter: Option<String>,
    pub order_by: Option<Vec<String>>,
    pub limit: Option<usize>,
    pub size: Option<[u32; 2]>,
    pub format: Option<String>,
    /// The keys that were given, but for those of `reading`.
    #[serde(skip)]
    pub keys: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Words {
    F32,
}

/// A whole number, which may be written like 1e6.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Count(pub u64);

impl TryFrom<f64> for Count {
    type Error = String;

    fn try_from(count: f64) -> std::result::Result<Self, String> {
        let is_count = count >= 0.0 && count.fract() == 0.0;
        is_count.then_some(Self(count as u64)).ok_or_else(|| format!("{count} is not a whole number from 0 up"))
    }
}

pub fn read(path: &Path) -> Result<Vec<Spec>> {
    let text = read_text(path)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let jobs = jobs(&text, &path.file_stem().unwrap_or_default().to_string_lossy()).at(path.display())?;
    let mut specs = Vec::new();
    for (job, table) in jobs {
        expand(&job, table, folder, &mut specs).at(format_args!("{}: job `{job}`", path.display()))?;
    }
    Ok(specs)
}

/// The tables under `jobs`, or else the whole file as one job.
fn jobs(text: &str, file_stem: &str) -> Result<Vec<(String, Table)>> {
    let mut file: Table = text.parse().map_err(|error: toml::de::Error| invalid(error.to_string().trim_end()))?;
    if file.remove("version").is_some_and(|version| version != Value::Integer(VERSION)) {
        return Err(invalid(format_args!("this tabswarm reads job files of `version = {VERSION}`; update it")));
    }
    let Some(jobs) = file.remove("jobs") else {
        let name = file.remove("name").map_or(Ok(file_stem.to_owned()), decode).at("name")?;
        return Ok(vec![(name, file)]);
    };
    if let Some(key) = file.keys().next() {
        return Err(invalid(format_args!("`{key}` is outside every job; put it under its [jobs.NAME]")));
    }
    let jobs: Table = decode(jobs).at("expected tables such as [jobs.NAME]")?;
    if jobs.is_empty() {
        return Err(invalid("it has no jobs"));
    }
    jobs.into_iter().map(|(name, job)| decode(job).at(format_args!("jobs.{name}")).map(|job| (name, job))).collect()
}

fn expand(job: &str, mut table: Table, folder: &Path, specs: &mut Vec<Spec>) -> Result<()> {
    respell(&mut table)?;
    let sweep = table.remove("sweep").map_or(Ok(Table::new()), decode).at("sweep")?;
    for parameters in sweep::combinations(sweep)? {
        let mut table = table.clone();
        // Braces in a shader's text are its own.
        for (_, value) in table.iter_mut().filter(|(key, value)| *key != "wgsl" || value.as_str().is_some_and(is_path))
        {
            sweep::fill(value, &parameters);
        }
        specs.push(Spec::new(job, table, parameters, folder)?);
        if specs.len() > sweep::MAX_RUNS {
            return Err(sweep::too_many());
        }
    }
    Ok(())
}

impl Spec {
    fn new(job: &str, table: Table, parameters: Table, folder: &Path) -> Result<Self> {
        let deciding = deciding_part(&table);
        let mut settings: Settings = decode(table)?;
        let is_in_file = is_path(&settings.wgsl);
        let wgsl =
            if is_in_file { read_text(&resolve(folder, settings.wgsl.as_ref()))? } else { settings.wgsl.clone() };
        let digest = Hash::of(serde_json::json!([to_json(&deciding), wgsl]).to_string().as_bytes());
        let constants = settings.constants.iter().map(|(name, value)| match value {
            Value::Boolean(flag) => Ok((name.clone(), f64::from(*flag))),
            _ => Ok((name.clone(), decode(value.clone()).at(format_args!("constants.{name}"))?)),
        });
        let shader = Shader {
            wgsl,
            entry: settings.entry.take(),
            constants: constants.collect::<Result<_>>()?,
            uses_library: settings.library,
        };
        let extent = match (settings.items.take(), settings.workgroups.take()) {
            (Some(items), None) => Extent::Items(sides(items).at("items")?),
            (None, Some(workgroups)) => Extent::Workgroups(sides(workgroups).at("workgroups")?),
            _ => return Err(invalid("give the grid as either `items` or `workgroups`")),
        };
        let verify = match settings.verify.take() {
            Some(mode @ Value::String(_)) => decode(mode).map(|mode| Verify { mode, ..Verify::default() }),
            other => other.map_or(Ok(Verify::default()), decode),
        };
        let mut bindings = BTreeMap::new();
        for (name, value) in std::mem::take(&mut settings.bindings) {
            let binding = Binding::new(value, folder).at(format_args!("bindings.{name}"))?;
            bindings.insert(name, binding);
        }
        let values = parameters.iter().map(|(name, value)| format!("-{name}={}", sweep::text(value)));
        let name = job.to_owned() + &values.collect::<String>();
        let name = name.replace(|char: char| !char.is_alphanumeric() && !"-=._".contains(char), "_");
        let (job, verify) = (job.to_owned(), verify.at("verify")?);
        Ok(Self { job, name, parameters, shader, extent, settings, verify, bindings, digest })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.files().filter_map(|(_, files)| files.file.as_deref())
    }

    /// By binding.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.files().filter_map(|(name, files)| Some((name, files.output.as_deref()?)))
    }

    /// Beside the first output.
    pub fn report_path(&self) -> PathBuf {
        self.outputs()
            .next()
            .map_or(Path::new(""), |(_, path)| path)
            .with_file_name(format!("{}.report.json", self.name))
    }

    fn files(&self) -> impl Iterator<Item = (&str, &Files)> {
        self.bindings.iter().filter_map(|(name, binding)| match binding {
            Binding::Files(files) => Some((name.as_str(), &**files)),
            Binding::Value(_) => None,
        })
    }
}

impl Binding {
    fn new(value: Value, folder: &Path) -> Result<Self> {
        let mut table = match value {
            // No WGSL value holds text, so a struct may have fields of these names too.
            Value::Table(table) if ["file", "output"].iter().any(|key| table.get(*key).is_some_and(Value::is_str)) => {
                table
            }
            value => return Ok(Self::Value(value)),
        };
        respell(&mut table)?;
        let (reading, rest): (Table, Table) = table.into_iter().partition(|(key, _)| Reading::KEYS.contains(&&**key));
        if let (Some(key), false) = (reading.keys().next(), rest.contains_key("file")) {
            return Err(invalid(format_args!("`{key}` says how to read a `file`, and there is none")));
        }
        let keys = rest.keys().cloned().collect();
        let mut files = Files { reading: decode(reading)?, keys, ..decode(rest)? };
        [&mut files.file, &mut files.output].into_iter().flatten().for_each(|path| *path = resolve(folder, path));
        Ok(Self::Files(Box::new(files)))
    }
}

/// An error names the key at fault.
pub fn decode<T: DeserializeOwned>(value: impl Into<Value>) -> Result<T> {
    serde_path_to_error::deserialize(value.into()).map_err(|error| match error.path().to_string().as_str() {
        "." => invalid(error.inner().message()),
        path => invalid(format_args!("{path}: {}", error.inner().message())),
    })
}

pub fn respell(table: &mut Table) -> Result<()> {
    for (camel, snake) in CAMEL_CASE {
        if table.remove(camel).is_some_and(|value| table.insert(snake.to_owned(), value).is_some()) {
            return Err(invalid(format_args!("`{camel}` and `{snake}` are one key; give it once")));
        }
    }
    Ok(())
}

/// With each table's keys sorted, so that their order in the file changes no digest.
pub fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Integer(int) => (*int).into(),
        Value::Float(float) => crate::inspect::number(*float),
        Value::Boolean(flag) => (*flag).into(),
        Value::String(_) | Value::Datetime(_) => sweep::text(value).into(),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Table(table) => BTreeMap::from_iter(table).into_iter().map(|(key, item)| (key, to_json(item))).collect(),
    }
}

/// The job without its scheduling, or the places that its outputs go to.
fn deciding_part(job: &Table) -> Value {
    let mut job = job.clone();
    job.retain(|key, _| !SCHEDULING_KEYS.contains(&key));
    let bindings = job.get_mut("bindings").and_then(Value::as_table_mut).into_iter().flatten();
    for binding in bindings.filter_map(|(_, binding)| binding.as_table_mut()) {
        binding.retain(|key, value| key != "output" || !value.is_str());
    }
    job.into()
}

/// Every compute shader has an attribute and a body.
fn is_path(wgsl: &str) -> bool {
    !(wgsl.contains('\n') || (wgsl.contains('@') && wgsl.contains("fn ")))
}

fn sides(value: Value) -> Result<[u32; 3]> {
    let counts: Vec<Count> = if value.is_array() { decode(value)? } else { vec![decode(value)?] };
    if !(1..=3).contains(&counts.len()) {
        return Err(invalid("expected a number, or a list of up to three"));
    }
    let mut sides = [1; 3];
    for (side, Count(count)) in sides.iter_mut().zip(counts) {
        let too_long = |_| invalid(format_args!("{count} is over 2^32 - 1; use two sides, such as [65536, 65536]"));
        *side = count.try_into().map_err(too_long)?;
    }
    Ok(sides)
}

/// `path` from `folder`, in one spelling, so that an input can be matched with the output that makes it.
fn resolve(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path).components().filter(|part| *part != Component::CurDir).collect()
}
