//! Turns a job as its author states it into a task for workers, and plans for its outputs.

use std::collections::BTreeMap;

use bytes::Bytes;
use tabswarm_data::{OutputPlan, SortKey, Tolerance};
use tabswarm_protocol::{
    Binding, ErrorCode, Grid, Needs, OutputKind, OutputSpec, ReduceOp, Role, Scalar, ShaderTask, Source, SwarmError,
    TextureSpec, limits::MAX_ITEMS,
};

use crate::{
    Append, Bind, Data, Extent, Output, Request, Start, Texture, Type,
    analysis::{self, Class, Global},
    binding_error,
    kernel::Kernel,
    layout::{Layout, check_splittable, misfit, plain_word_bytes, records},
    types::uniform_lanes,
};

/// A job that is ready to be hashed and cut.
#[derive(Debug, Clone)]
pub struct Prepared {
    pub task: ShaderTask,
    pub needs: Needs,
    /// Whether the kernel uses no floats, so that every device gives the same bits.
    pub is_exact: bool,
    /// In the order of [`Task::arrays`](tabswarm_protocol::Task::arrays).
    pub arrays: Vec<Supply>,
    /// In the order of [`ShaderTask::split_sources`].
    pub splits: Vec<Supply>,
    /// In the order of [`ShaderTask::outputs`].
    pub outputs: Vec<PreparedOutput>,
}

/// Bytes that pieces need.
#[derive(Debug, Clone)]
pub struct Supply {
    /// The binding that they are for.
    pub name: String,
    /// Absent for [`Data::OnDemand`].
    pub bytes: Option<Bytes>,
    /// Turns a span of bytes into a range of the array's elements.
    pub element_bytes: u64,
}

#[derive(Debug, Clone)]
pub struct PreparedOutput {
    pub name: String,
    /// Its tolerance is the default, or none for an exact kernel. It has initial contents only if the request held them.
    pub plan: OutputPlan,
    pub form: Form,
}

/// How to present an output's merged bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Form {
    /// A type that mixes scalars comes as `u32` words.
    Array(Scalar),
    /// Exact sums.
    Array64 {
        is_signed: bool,
    },
    Texture(Scalar),
    /// For [`Type::decode_all`].
    Records(Type),
}

/// Checks `request` and lays out its values.
///
/// # Errors
/// `InvalidShader`, `InvalidBinding` and `InvalidArgument` name what is wrong; `NotSplittable` says why the result
/// would depend on the cut.
pub fn prepare(request: Request) -> Result<Prepared, SwarmError> {
    let Request { shader, extent, mut bindings, is_one_piece } = request;
    let wgsl = shader.source();
    let kernel = Kernel::load(&wgsl, shader.entry.as_deref(), &shader.constants)?;
    let grid = grid(extent, kernel.entry().workgroup_size)?;
    check_names(&kernel, &bindings)?;

    let is_exact = analysis::is_exact(&kernel.module, &kernel.info);
    let entry = kernel.entry().name.clone();
    let task = ShaderTask { wgsl, entry, constants: shader.constants, grid, bindings: Vec::new() };
    let prepared = Prepared {
        task,
        needs: Needs::default(),
        is_exact,
        arrays: Vec::new(),
        splits: Vec::new(),
        outputs: Vec::new(),
    };
    let mut builder = Builder { kernel: &kernel, prepared, array_sizes: Vec::new(), is_one_piece };

    let counters = separate_counters(&kernel, &bindings);
    for global in &kernel.globals {
        let role = match (bindings.remove(&global.name), counters.contains(&global.name)) {
            (Some(_), true) => return Err(binding_error(&global.name, "is an append's counter; give it no binding")),
            (Some(bind), false) => builder.bind(global, bind)?,
            (None, true) => Role::Counter,
            (None, false) => continue,
        };
        builder.prepared.task.bindings.push(Binding { name: global.name.clone(), role });
    }

    let Builder { prepared, array_sizes, .. } = builder;
    let needs = Layout::new(&kernel, &prepared.task, &array_sizes)?.needs(&kernel, &prepared.task);
    if prepared.outputs.is_empty() {
        let message = "the kernel writes to no storage buffer or texture, so it has no result; bind an `output(...)`";
        return Err(SwarmError::new(ErrorCode::InvalidBinding, message));
    }
    Ok(Prepared { needs, ..prepared })
}

fn grid(extent: Extent, workgroup_size: [u32; 3]) -> Result<Grid, SwarmError> {
    let items = match extent {
        Extent::Items(items) => items.map(u64::from),
        Extent::Workgroups(groups) => [0, 1, 2].map(|axis| u64::from(groups[axis]) * u64::from(workgroup_size[axis])),
    };
    let grid = Grid { items: items.map(|side| u32::try_from(side).unwrap_or(0)), workgroup_size };
    if grid.is_valid() {
        return Ok(grid);
    }
    let message = format!(
        "the grid has {items:?} items; each side must be from 1 to {}, and their product at most {MAX_ITEMS}",
        u32::MAX
    );
    Err(SwarmError::new(ErrorCode::InvalidArgument, message))
}

/// Inputs that only other entry points use are ignored, so that one set of bindings can serve them all.
fn check_names(kernel: &Kernel, bindings: &BTreeMap<String, Bind>) -> Result<(), SwarmError> {
    let entry = &kernel.entry().name;
    for (name, bind) in bindings.iter().filter(|(name, _)| kernel.globals.iter().all(|global| global.name != **name)) {
        if !kernel.unused.contains(name) {
            let names: Vec<_> = kernel.globals.iter().map(|global| global.name.as_str()).collect();
            return Err(binding_error(name, format!("is not in the shader; `{entry}` uses: {}", names.join(", "))));
        }
        if matches!(bind, Bind::Output(_) | Bind::Append(_) | Bind::Texture(Texture { texels: None, .. })) {
            return Err(binding_error(name, format!("is an output, but `{entry}` never uses it; leave it out")));
        }
    }
    Ok(())
}

fn separate_counters(kernel: &Kernel, bindings: &BTreeMap<String, Bind>) -> Vec<String> {
    let counters = kernel.globals.iter().filter_map(|global| match bindings.get(&global.name)? {
        Bind::Append(append) if records(global.ty()?)?.offset_bytes == 0 => Some(append.counter.clone()),
        _ => None,
    });
    counters.collect()
}

struct Builder<'a> {
    kernel: &'a Kernel,
    prepared: Prepared,
    array_sizes: Vec<u64>,
    is_one_piece: bool,
}

impl Builder<'_> {
    fn bind(&mut self, global: &Global, bind: Bind) -> Result<Role, SwarmError> {
        let name = &global.name;
        Ok(match (bind, &global.class) {
            (Bind::Value(value), Class::Uniform(ty) | Class::Storage(ty)) if !global.is_written => {
                Role::Input(self.source(name, ty, Data::Bytes(ty.encode(name, &value)?.into()), None))
            }
            (Bind::Whole(data), Class::Uniform(ty) | Class::Storage(ty)) => {
                Role::Input(self.source(name, ty, data, None))
            }
            (Bind::Split { data, per_item }, Class::Storage(ty)) => {
                // An array of fixed size is bound whole, which gives the same answer.
                let is_cut = ty.tail().is_some() || matches!(data, Data::OnDemand { .. });
                Role::Input(self.source(name, ty, data, is_cut.then_some(per_item)))
            }
            (Bind::Output(output), Class::Storage(ty)) => Role::Output(self.output(global, ty, output)?),
            (Bind::Append(append), Class::Storage(ty)) => Role::Output(self.append(name, ty, append)?),
            (Bind::Texture(Texture { size, format, texels: Some(texels) }), &Class::Texture(scalar)) => {
                let usual = match scalar {
                    Scalar::U32 => "rgba8uint",
                    Scalar::I32 => "rgba8sint",
                    _ => "rgba8unorm",
                };
                let spec = TextureSpec { size, format: format.unwrap_or_else(|| usual.to_owned()) };
                let len_bytes = texels.len() as u64;
                let array = self.array(Supply { name: name.clone(), bytes: Some(texels), element_bytes: 1 }, len_bytes);
                Role::Texture { array, spec }
            }
            (Bind::Texture(Texture { size, format, texels: None }), Class::StorageTexture(declared)) => {
                let spec = TextureSpec { size, format: format.unwrap_or_else(|| declared.name.to_owned()) };
                self.plan(
                    name,
                    OutputPlan { lanes: uniform_lanes(declared.scalar), ..Default::default() },
                    Form::Texture(declared.scalar),
                );
                let len_bytes = declared.len_bytes(&spec);
                Role::Output(OutputSpec { len_bytes, item_bytes: None, initial: None, kind: OutputKind::Texture(spec) })
            }
            (Bind::Sampler(spec), Class::Sampler) => Role::Sampler(spec),
            _ => return Err(misfit(global)),
        })
    }

    fn source(&mut self, name: &str, ty: &Type, data: Data, per_item: Option<u32>) -> Source {
        let (element_bytes, len_bytes) = (element_bytes(ty), data_bytes(ty, &data));
        let supply = Supply { name: name.to_owned(), bytes: held_bytes(&data), element_bytes };
        match per_item {
            Some(per_item) => {
                self.prepared.splits.push(supply);
                Source::Split { item_bytes: element_bytes * u64::from(per_item), len_bytes }
            }
            None => Source::Whole { array: self.array(supply, len_bytes) },
        }
    }

    fn array(&mut self, supply: Supply, len_bytes: u64) -> u32 {
        self.prepared.arrays.push(supply);
        self.array_sizes.push(len_bytes);
        self.array_sizes.len() as u32 - 1
    }

    fn output(&mut self, global: &Global, ty: &Type, output: Output) -> Result<OutputSpec, SwarmError> {
        let Output { start, per_item, merge, is_f32 } = output;
        let name = &global.name;
        let is_wide = merge == Some(ReduceOp::Sum64);
        let (len_bytes, data) = match start {
            Start::Fixed if ty.tail().is_some() => {
                return Err(binding_error(name, format!("is a {ty}, so its output needs a length or first contents")));
            }
            Start::Fixed => (ty.size_bytes(), None),
            Start::Len(len) => (checked_bytes(name, ty, len)?, None),
            Start::Data(data) if is_wide && !data_bytes(ty, &data).is_multiple_of(8) => {
                return Err(binding_error(name, "has the merge \"sum64\", so its first contents must be 64-bit words"));
            }
            Start::Data(data) => (data_bytes(ty, &data) >> u8::from(is_wide), Some(data)),
        };
        let per_item = per_item.filter(|_| ty.tail().is_some());
        let item_bytes = per_item.map(|per_item| element_bytes(ty) * u64::from(per_item));

        let scalar = if is_f32 { Scalar::F32 } else { ty.scalar().unwrap_or(Scalar::U32) };
        let form = if is_wide { Form::Array64 { is_signed: scalar == Scalar::I32 } } else { Form::Array(scalar) };
        let lanes = if is_f32 { uniform_lanes(scalar) } else { ty.lanes() };
        self.plan(name, OutputPlan { initial: data.as_ref().and_then(held_bytes), lanes, ..Default::default() }, form);

        let (kind, initial) = match merge {
            Some(op) => (OutputKind::Reduce { op, scalar }, None),
            None => {
                if !self.is_one_piece {
                    check_splittable(self.kernel, global)?;
                }
                let initial = data.map(|data| self.source(name, ty, data, per_item));
                (OutputKind::Plain { word_bytes: plain_word_bytes(ty) }, initial)
            }
        };
        Ok(OutputSpec { len_bytes, item_bytes, initial, kind })
    }

    fn append(&mut self, name: &str, ty: &Type, append: Append) -> Result<OutputSpec, SwarmError> {
        let Append { capacity, counter, order_by, limit } = append;
        let records = records(ty).ok_or_else(|| binding_error(name, format!("is a {ty}; `append` needs an array")))?;
        if let Some(len) = records.len.filter(|&len| u64::from(len) != capacity) {
            return Err(binding_error(name, format!("is declared with {len} slots, so its capacity must be that")));
        }
        let order = order_by.iter().map(|key| sort_key(name, records.ty, key)).collect::<Result<_, _>>()?;
        let stride_bytes = records.stride_bytes as u32;
        let lanes = Type::Array { element: Box::new(records.ty.clone()), len: None, stride_bytes }.lanes();
        self.plan(name, OutputPlan { lanes, order, limit, ..Default::default() }, Form::Records(records.ty.clone()));
        let kind = OutputKind::Append { record_bytes: stride_bytes, counter };
        Ok(OutputSpec {
            len_bytes: capacity.saturating_mul(records.stride_bytes),
            item_bytes: None,
            initial: None,
            kind,
        })
    }

    fn plan(&mut self, name: &str, plan: OutputPlan, form: Form) {
        let tolerance = (!self.prepared.is_exact).then(Tolerance::default);
        self.prepared.outputs.push(PreparedOutput {
            name: name.to_owned(),
            plan: OutputPlan { tolerance, ..plan },
            form,
        });
    }
}

fn sort_key(name: &str, record: &Type, key: &str) -> Result<SortKey, SwarmError> {
    match record.field(key.trim_start_matches(['-', '+'])) {
        Some((offset_bytes, Type::Scalar { scalar, .. })) => {
            Ok(SortKey { offset_bytes: offset_bytes as usize, scalar, is_descending: key.starts_with('-') })
        }
        _ => Err(binding_error(
            name,
            format!("is ordered by {key:?}, which is no number in a {record}; name one, as in \"score\" or \"-pos.x\""),
        )),
    }
}

fn element_bytes(ty: &Type) -> u64 {
    ty.elements().map_or(ty.size_bytes(), |elements| elements.stride_bytes)
}

/// The size of a `ty` with `len` elements. What is no array counts as one element.
fn bytes_with(ty: &Type, len: u64) -> u64 {
    len.saturating_mul(element_bytes(ty)).saturating_add(ty.elements().map_or(0, |elements| elements.offset_bytes))
}

fn checked_bytes(name: &str, ty: &Type, len: u64) -> Result<u64, SwarmError> {
    let fixed_len = ty.elements().map_or(Some(1), |elements| elements.len);
    match fixed_len {
        None => Ok(bytes_with(ty, len)),
        Some(fixed_len) if u64::from(fixed_len) == len => Ok(ty.size_bytes()),
        Some(fixed_len) => Err(binding_error(name, format!("is a {ty}, so its length is {fixed_len}, not {len}"))),
    }
}

fn data_bytes(ty: &Type, data: &Data) -> u64 {
    match *data {
        Data::Bytes(ref bytes) => bytes.len() as u64,
        Data::OnDemand { len } => bytes_with(ty, len),
    }
}

fn held_bytes(data: &Data) -> Option<Bytes> {
    if let Data::Bytes(bytes) = data { Some(bytes.clone()) } else { None }
}
