//! Turns a run's bindings into the API's, reading each input as the type that the shader gives it.

use std::{fs, path::Path, time::Duration};

use serde::Deserialize;
use tabswarm::{
    AddressMode, FilterMode, ReduceOp, Run, SamplerSpec, Strategy,
    kernel::{self, Append, Bind, Data, Output, Request, Start, Texture, Variable, VariableKind},
};
use tabswarm_formats::{DType, FileError};
use toml::Value;

use super::{
    file::{Binding, Files, Spec, decode, respell, to_json},
    layout::Layout,
    sink::Sink,
    texels::Texels,
};
use crate::{
    console::Console,
    failure::{At, Result, invalid, unreadable},
    files::Kind,
};

/// The variables of the run's entry point, once its bindings are found to name them and to suit them.
pub fn check(spec: &Spec) -> Result<Vec<Variable>> {
    let mut entries = kernel::reflect(&spec.shader)?.entry_points;
    let names: Vec<_> = entries.iter().map(|entry| format!("`{}`", entry.name)).collect();
    if spec.shader.entry.is_some() || entries.len() > 1 {
        entries.retain(|entry| entry.name == spec.shader.entry.as_deref().unwrap_or("main"));
    }
    let entry = entries.pop().ok_or_else(|| invalid(format_args!("set `entry` to one of {}", names.join(", "))))?;
    for (name, binding) in &spec.bindings {
        let variable = entry.bindings.iter().find(|variable| variable.name == *name);
        check_binding(binding, variable, &entry.bindings).at(format_args!("bindings.{name}"))?;
    }
    if spec.outputs().next().is_none() {
        return Err(invalid("no binding has an `output`, so the result would go nowhere"));
    }
    Ok(entry.bindings)
}

fn check_binding(binding: &Binding, variable: Option<&Variable>, all: &[Variable]) -> Result<()> {
    let variable = variable.ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|variable| format!("`{}`", variable.name)).collect();
        invalid(format_args!("the entry point uses no such variable; it uses {}", names.join(", ")))
    })?;
    let files = match binding {
        Binding::Value(Value::String(path)) if path.parse::<f64>().is_err() => {
            return Err(invalid(format_args!("expected a value, {{ file = {path:?} }} or {{ output = {path:?} }}")));
        }
        Binding::Value(_) => return Ok(()),
        Binding::Files(files) => files,
    };
    let (what, keys, kinds): (_, &[_], &[_]) = match (variable.kind, &files.output) {
        (VariableKind::Sampler, _) => ("a sampler", &[], &[]),
        (VariableKind::Texture, _) => ("a sampled texture", &["file", "format"], &[]),
        (VariableKind::StorageTexture, _) => ("a storage texture", &["output", "size", "tolerance"], Sink::ARRAY_KINDS),
        (_, None) => ("an input", &["file", "per_item"], &[]),
        _ if files.counter.is_some() => {
            ("an append", &["output", "length", "counter", "order_by", "limit", "tolerance"], Sink::RECORD_KINDS)
        }
        _ if files.file.is_some() => {
            ("an updated file", &["file", "output", "shape", "per_item", "merge", "as", "tolerance"], Sink::ARRAY_KINDS)
        }
        _ => ("an output", &["output", "length", "shape", "per_item", "merge", "as", "tolerance"], Sink::ARRAY_KINDS),
    };
    if let Some(key) = files.keys.iter().find(|key| !keys.contains(&key.as_str())) {
        return Err(invalid(format_args!("`{key}` does not apply to {what}")));
    }
    files.output.iter().try_for_each(|path| Kind::of(path, kinds).map(drop))
}

/// Reads the inputs. Whatever the swarm would refuse, or the outputs could not hold, is refused here.
pub fn load(spec: &Spec, console: &Console) -> Result<(Run, Vec<Sink>)> {
    let mut run = Run::new("", [1; 3]);
    (run.shader, run.extent) = (spec.shader.clone(), spec.extent);
    run.verify = spec.verify.mode;
    run.audit_rate = spec.verify.rate.unwrap_or(run.audit_rate);
    run.tolerance = spec.verify.tolerance;
    run.max_piece_workgroups = spec.settings.max_piece_workgroups;
    run.options.name = spec.name.clone();
    run.options.priority = spec.settings.priority;
    run.options.strategy = spec.settings.strategy;
    run.options.peers = spec.settings.peers.clone();
    run.options.timeout = spec.settings.timeout_ms.map(Duration::from_millis);

    let variables = check(spec)?;
    let bound = || variables.iter().filter_map(|variable| Some((variable, spec.bindings.get(&variable.name)?)));
    let mut start_shapes = Vec::new();
    for (variable, binding) in bound() {
        let mut loader = Loader { variable, console, shape: None };
        let bind = loader.bind(binding).at(format_args!("bindings.{}", variable.name))?;
        run.bindings.insert(variable.name.clone(), bind);
        start_shapes.push(loader.shape);
    }

    let is_one_piece = spec.settings.strategy == Strategy::Single;
    let request =
        Request { shader: run.shader.clone(), extent: run.extent, bindings: run.bindings.clone(), is_one_piece };
    let prepared = kernel::prepare(request)?;
    let mut sinks = Vec::new();
    for ((variable, binding), start_shape) in bound().zip(start_shapes) {
        let Binding::Files(files) = binding else { continue };
        if files.output.is_some() {
            let sink = Sink::new(variable, files, &prepared, spec.extent, start_shape);
            sinks.push(sink.at(format_args!("bindings.{}", variable.name))?);
            run.tolerances.extend(files.tolerance.map(|tolerance| (variable.name.clone(), tolerance)));
        }
    }
    Ok((run, sinks))
}

/// How a buffer's numbers lie in it. A merge can change what its atomic words mean.
pub fn layout(variable: &Variable, files: &Files) -> Result<Layout> {
    let ty = variable.layout.as_ref().ok_or_else(|| invalid("its type cannot be filled from a file"))?;
    let layout = Layout::of(ty)?;
    Ok(match files.merge {
        _ if files.r#as.is_some() => Layout::flat(DType::F32),
        Some(ReduceOp::Sum64) => Layout::flat(if layout.dtype() == DType::I32 { DType::I64 } else { DType::U64 }),
        _ => layout,
    })
}

struct Loader<'a> {
    variable: &'a Variable,
    console: &'a Console,
    /// Of the file that was read.
    shape: Option<Vec<usize>>,
}

impl Loader<'_> {
    fn bind(&mut self, binding: &Binding) -> Result<Bind> {
        let files = match binding {
            Binding::Value(options) if self.variable.kind == VariableKind::Sampler => return sampler(options),
            Binding::Value(value) => return Ok(Bind::Value(to_json(value))),
            Binding::Files(files) => files,
        };
        let length = files.length.map(|length| length.0);
        Ok(match (self.variable.kind, &files.file, &files.counter) {
            (VariableKind::Texture, Some(path), _) => Bind::Texture(self.texture(path, files)?),
            (VariableKind::StorageTexture, ..) => {
                let size = files.size.ok_or_else(|| invalid("give the texture's `size`, as [width, height]"))?;
                Bind::Texture(Texture { size, ..Texture::default() })
            }
            (_, _, Some(counter)) => Bind::Append(Append {
                capacity: length.ok_or_else(|| invalid("give `length`, the number of slots that one piece has"))?,
                counter: counter.clone(),
                order_by: files.order_by.clone().unwrap_or_default(),
                limit: files.limit,
            }),
            (_, Some(path), _) if files.output.is_none() => match (self.data(path, files)?, files.per_item) {
                (data, Some(per_item)) => Bind::Split { data, per_item },
                (data, None) => Bind::Whole(data),
            },
            (_, path, _) => Bind::Output(Output {
                start: match path {
                    Some(path) => Start::Data(self.data(path, files)?),
                    None => length.map_or(Start::Fixed, Start::Len),
                },
                per_item: files.per_item,
                merge: files.merge,
                is_f32: files.r#as.is_some(),
            }),
        })
    }

    fn data(&mut self, path: &Path, files: &Files) -> Result<Data> {
        if Kind::of(path, &[Kind::Raw]).is_ok() {
            return Ok(Data::Bytes(fs::read(path).map_err(|error| unreadable(path, FileError::Io(error)))?.into()));
        }
        let layout = layout(self.variable, files)?;
        let array = files.reading.read(path, layout.dtype(), self.console)?;
        self.shape = Some(array.shape.clone());
        Ok(Data::Bytes(layout.pack(array, !files.reading.columns.is_empty()).at(path.display())?.into()))
    }

    fn texture(&self, path: &Path, files: &Files) -> Result<Texture> {
        let usual = if self.variable.wgsl_type.contains("i32") { "rgba8sint" } else { "rgba8unorm" };
        let texels = Texels::of(files.format.as_deref().unwrap_or(usual))?;
        let image = files.reading.read(path, texels.dtype, self.console)?;
        texels.texture(image, files.format.clone()).at(path.display())
    }
}

fn sampler(options: &Value) -> Result<Bind> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Options {
        filter: FilterMode,
        address_mode: Option<Value>,
    }
    let mut table = decode(options.clone())?;
    respell(&mut table)?;
    let Options { filter, address_mode } = decode(table)?;
    let address_mode = match address_mode {
        Some(mode @ Value::String(_)) => decode::<AddressMode>(mode).map(|mode| [mode; 2]),
        modes => modes.map_or(Ok(Default::default()), decode),
    };
    Ok(Bind::Sampler(SamplerSpec { filter, address_mode: address_mode.at("address_mode")? }))
}
