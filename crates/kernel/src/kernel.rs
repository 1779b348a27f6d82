//! One entry point of a shader, with its overrides filled in and everything that is known about it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use naga::{
    AddressSpace, Function, Module, ScalarKind, ShaderStage, Statement,
    back::{PipelineConstants, pipeline_constants::process_overrides},
    compact::{KeepUnused, compact},
    valid::{FunctionInfo, ModuleInfo},
};
use tabswarm_protocol::{ErrorCode, Features, SwarmError};

use crate::{
    Target,
    analysis::{self, Global, Loops, functions, walk},
    layout::Layout,
    parse::{parse, validate, with_causes},
};

/// A queue of jobs, or a training loop, reruns a handful of kernels; parsing costs more than all else in `prepare`.
const CACHED_KERNELS: usize = 16;

/// The most bytes in one invocation's variables. WGSL promises 16 KiB; far more can bring a driver down.
const MAX_INVOCATION_BYTES: u64 = 256 << 10;

pub(crate) struct Kernel {
    pub source: String,
    constants: Vec<(String, f64)>,
    /// Holds this entry point alone, and only what it uses.
    pub module: Module,
    pub info: ModuleInfo,
    /// The variables that need a binding.
    pub globals: Vec<Global>,
    /// The names of the shader's other bound variables, which only other entry points use.
    pub unused: Vec<String>,
    pub loops: Loops,
    /// A kernel that is run many times is nearly always bound alike, and printing it costs more than a small job.
    pub last_rewrite: Mutex<Option<(Layout, Target, String)>>,
    /// Whether the entry point was chosen for lack of a name.
    is_default: bool,
}

impl Kernel {
    pub fn load(source: &str, entry: Option<&str>, constants: &[(String, f64)]) -> Result<Arc<Self>, SwarmError> {
        static CACHE: Mutex<VecDeque<Arc<Kernel>>> = Mutex::new(VecDeque::new());
        let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let is_wanted = |kernel: &&Arc<Self>| {
            entry.map_or(kernel.is_default, |entry| entry == kernel.entry().name)
                && kernel.constants == constants
                && kernel.source == source
        };
        if let Some(kernel) = cache().iter().find(is_wanted) {
            return Ok(kernel.clone());
        }
        let kernel = Arc::new(Self::new(source, entry, constants)?);
        let mut cache = cache();
        cache.truncate(CACHED_KERNELS - 1);
        cache.push_front(kernel.clone());
        Ok(kernel)
    }

    fn new(source: &str, entry: Option<&str>, constants: &[(String, f64)]) -> Result<Self, SwarmError> {
        let whole = parse(source)?;
        let values = override_values(&whole, constants)?;
        let (module, info) = isolate(source, &whole, choose_entry(&whole, entry)?)?;
        let (module, info) = resolve(&module, &info, &values)?;
        let globals = analysis::globals(source, &module, &info)?;
        let bound = whole.global_variables.iter().filter(|(_, variable)| variable.binding.is_some());
        let names = bound.filter_map(|(_, variable)| variable.name.clone());
        let unused = names.filter(|name| globals.iter().all(|global| &global.name != name)).collect();
        let loops = Loops::new(&module, &info)?;
        let (source, constants) = (source.to_owned(), constants.to_vec());
        let (last_rewrite, is_default) = (Mutex::default(), entry.is_none());
        let kernel = Self { source, constants, module, info, globals, unused, loops, last_rewrite, is_default };
        kernel.check_invocation_memory()?;
        Ok(kernel)
    }

    pub fn entry(&self) -> &naga::EntryPoint {
        &self.module.entry_points[0]
    }

    pub fn functions(&self) -> impl Iterator<Item = (&Function, &FunctionInfo)> {
        functions(&self.module, &self.info)
    }

    pub fn features(&self) -> Features {
        use naga::BuiltIn::{NumSubgroups, SubgroupId, SubgroupInvocationId, SubgroupSize};
        let mut builtins = analysis::builtins(&self.module, &self.entry().function).into_iter();
        let mut subgroups =
            builtins.any(|builtin| matches!(builtin, NumSubgroups | SubgroupId | SubgroupInvocationId | SubgroupSize));
        for (function, _) in self.functions() {
            walk(&function.body, &mut |statement, _| {
                subgroups |= matches!(
                    statement,
                    Statement::SubgroupBallot { .. }
                        | Statement::SubgroupGather { .. }
                        | Statement::SubgroupCollectiveOperation { .. }
                );
            });
        }
        let declared = self.module.types.iter().filter_map(|(_, ty)| ty.inner.scalar());
        let f16 = declared.chain(analysis::scalars(&self.module, &self.info)).any(|scalar| scalar == naga::Scalar::F16);
        Features { f16, subgroups }
    }

    /// Counted as WebGPU counts it.
    pub fn workgroup_memory_bytes(&self) -> u64 {
        self.sizes_in(AddressSpace::WorkGroup).map(|bytes| bytes.next_multiple_of(16)).sum()
    }

    fn sizes_in(&self, space: AddressSpace) -> impl Iterator<Item = u64> {
        let variables = self.module.global_variables.iter().filter(move |(_, variable)| variable.space == space);
        variables.map(|(_, variable)| analysis::size_bytes(&self.module, &self.module.types[variable.ty].inner))
    }

    fn check_invocation_memory(&self) -> Result<(), SwarmError> {
        let size = |inner| analysis::size_bytes(&self.module, inner);
        let locals = self.functions().flat_map(|(function, _)| function.local_variables.iter());
        let locals = locals.map(|(_, local)| size(&self.module.types[local.ty].inner));
        let values = self.functions().flat_map(|(function, info)| {
            function.expressions.iter().map(|(handle, _)| size(info[handle].ty.inner_with(&self.module.types)))
        });
        let bytes = locals.chain(self.sizes_in(AddressSpace::Private)).sum::<u64>().max(values.max().unwrap_or(0));
        if bytes <= MAX_INVOCATION_BYTES {
            return Ok(());
        }
        let message = format!(
            "an invocation's variables take {bytes} bytes, and the limit is {MAX_INVOCATION_BYTES}; \
             keep large arrays in storage buffers"
        );
        Err(SwarmError::new(ErrorCode::LimitExceeded, message))
    }
}

pub(crate) fn compute_entries(module: &Module) -> impl Iterator<Item = &str> {
    module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute).map(|entry| entry.name.as_str())
}

fn choose_entry<'a>(module: &'a Module, wanted: Option<&str>) -> Result<&'a str, SwarmError> {
    let names: Vec<_> = compute_entries(module).collect();
    let found = names.iter().find(|&&name| name == wanted.unwrap_or("main"));
    let message = match (found, wanted, &names[..]) {
        (Some(name), ..) | (None, None, [name]) => return Ok(name),
        (.., []) => {
            let message = "the shader has no entry point; mark one function `@compute @workgroup_size(...)`";
            return Err(SwarmError::new(ErrorCode::InvalidShader, message));
        }
        (None, Some(wanted), _) => format!("the shader has no compute entry point `{wanted}`"),
        (None, None, _) => "the shader has several compute entry points".to_owned(),
    };
    Err(SwarmError::new(ErrorCode::InvalidArgument, format!("{message}; set `entry` to one of: {}", names.join(", "))))
}

/// The module with only the entry point `name` and what it uses.
pub(crate) fn isolate(source: &str, whole: &Module, name: &str) -> Result<(Module, ModuleInfo), SwarmError> {
    let mut module = whole.clone();
    module.entry_points.retain(|entry| entry.stage == ShaderStage::Compute && entry.name == name);
    compact(&mut module, KeepUnused::No);
    let info = validate(source, &module)?;
    Ok((module, info))
}

fn override_key(declared: &naga::Override) -> Option<String> {
    declared.id.map(|id| id.to_string()).or(declared.name.clone())
}

/// `constants` under the keys that naga looks for.
pub(crate) fn override_values(whole: &Module, constants: &[(String, f64)]) -> Result<PipelineConstants, SwarmError> {
    let invalid = |message: String| SwarmError::new(ErrorCode::InvalidArgument, message);
    let mut values = PipelineConstants::default();
    for (key, value) in constants {
        let overrides = || whole.overrides.iter().map(|(_, declared)| declared);
        let is_named =
            |declared: &&naga::Override| [&declared.name, &override_key(declared)].contains(&&Some(key.clone()));
        let Some(declared) = overrides().find(is_named) else {
            let names: Vec<_> = overrides().filter_map(|declared| declared.name.as_deref()).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return Err(invalid(format!(
                "`constants` has `{key}`, which is no override of the shader; it has: {names}"
            )));
        };
        let is_whole = |low: f64, high: f64| value.fract() == 0.0 && (low..=high).contains(value);
        let (fits, wanted) = match whole.types[declared.ty].inner.scalar_kind() {
            Some(ScalarKind::Uint) => (is_whole(0.0, u32::MAX.into()), "a u32"),
            Some(ScalarKind::Sint) => (is_whole(i32::MIN.into(), i32::MAX.into()), "an i32"),
            _ => (value.is_finite(), "finite"),
        };
        if !fits {
            return Err(invalid(format!("the override `{key}` must be {wanted}, and {value} is not")));
        }
        values.extend(override_key(declared).map(|key| (key, *value)));
    }
    Ok(values)
}

/// An [isolated](isolate) module with its overrides replaced by their values.
pub(crate) fn resolve(
    module: &Module,
    info: &ModuleInfo,
    values: &PipelineConstants,
) -> Result<(Module, ModuleInfo), SwarmError> {
    let mut used = PipelineConstants::default();
    for (_, declared) in module.overrides.iter() {
        let value = override_key(declared).and_then(|key| Some((*values.get(&key)?, key)));
        if let (None, None, Some(name)) = (&value, declared.init, &declared.name) {
            let message = format!("the override `{name}` has no default; give it a value in `constants`");
            return Err(SwarmError::new(ErrorCode::InvalidArgument, message));
        }
        used.extend(value.map(|(value, key)| (key, value)));
    }
    let (module, info) = process_overrides(module, info, None, &used).map_err(|error| {
        let message = format!("the shader is not valid with these overrides: {}", with_causes(&error));
        SwarmError::new(ErrorCode::InvalidShader, message)
    })?;
    Ok((module.into_owned(), info.into_owned()))
}
