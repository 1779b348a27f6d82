//! Turns a job as its author states it into a task for workers, and plans for its outputs.

mod append;
mod outputs;
mod shares;
pub(crate) mod typed;

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
};

use bytes::Bytes;
use naga::{GlobalVariable, Handle};
use tabswarm_data::{ElementGrid, OutputPlan};
use tabswarm_protocol::{
    Binding, ErrorCode, Grid, Needs, Numerics, OutputKind, OutputSpec, Role, SamplerSpec, Scalar, ShaderTask, Share,
    Source, SwarmError, TextureSpec, limits::MAX_ITEMS,
};

pub use self::typed::NumberType;
use self::typed::Purpose;
use crate::{
    Bind, Data, Dimension, Extent, SamplerOptions, Shader, SplitOptions, TextureOptions, Type,
    analysis::{self, Accesses, Class, Global, Search},
    binding_error,
    kernel::Kernel,
    layout::{self, Layout, misfit},
};

/// How a job may be cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cutting {
    /// Into pieces, with any large array in windows where the shader shows that it can be.
    Inferred,
    /// Into pieces, with windows only where the bindings ask.
    AsStated,
    /// Not at all, so it need not be splittable.
    OnePiece,
}

/// A job that is ready to be hashed and cut.
#[derive(Debug, Clone)]
pub struct Prepared {
    pub task: ShaderTask,
    pub needs: Needs,
    pub numerics: Numerics,
    /// Roughly the most GPU instructions that one invocation can run.
    pub most_instructions: u64,
    /// In the order of [`Task::arrays`](tabswarm_protocol::Task::arrays).
    pub arrays: Vec<Supply>,
    /// In the order of [`ShaderTask::split_sources`].
    pub splits: Vec<Supply>,
    /// In the order of [`ShaderTask::outputs`].
    pub outputs: Vec<PreparedOutput>,
    /// Whether the bytes of a [`Data::OnDevice`] might have shown another way to cut it.
    pub has_missed_bytes: bool,
}

/// Bytes that pieces need.
#[derive(Debug, Clone)]
pub struct Supply {
    /// The binding that they are for.
    pub name: String,
    /// Absent for [`Data::OnDevice`] and [`Data::OnDemand`].
    pub bytes: Option<Bytes>,
    /// Turns a span of bytes into a range of the array's elements.
    pub element_bytes: u64,
    /// Of an array that is made in parts.
    ty: Option<Type>,
}

impl Supply {
    /// A part that has just been made, as the variable needs it.
    pub fn fit(&self, part: Bytes, numbers: NumberType) -> Result<Bytes, SwarmError> {
        let Some(ty) = &self.ty else { return Ok(part) };
        typed::fit(&self.name, ty, part, numbers, Purpose::Input)
    }
}

#[derive(Debug, Clone)]
pub struct PreparedOutput {
    pub name: String,
    /// It has a tolerance only if its binding has one.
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

/// Checks `bindings`, which go by WGSL variable name, and lays out their values. An append output's counter needs none.
///
/// # Errors
/// `InvalidShader`, `InvalidBinding` and `InvalidArgument` name what is wrong; `NotSplittable` says why the result
/// would depend on the cut.
pub fn prepare(
    shader: Shader,
    extent: Extent,
    mut bindings: BTreeMap<String, Bind>,
    cutting: Cutting,
) -> Result<Prepared, SwarmError> {
    let wgsl = shader.source();
    let kernel = Kernel::load(&wgsl, shader.entry.as_deref(), &shader.constants)?;
    let grid = grid(extent, kernel.entry().workgroup_size)?;
    check_names(&kernel, &bindings)?;

    let entry = kernel.entry().name.clone();
    let task = ShaderTask {
        wgsl,
        entry,
        constants: shader.constants,
        grid,
        counts_items: matches!(extent, Extent::Items(_)),
        bindings: Vec::new(),
        watched: Vec::new(),
        folded: analysis::folded(&kernel),
        is_one_piece: cutting == Cutting::OnePiece,
        staying: Vec::new(),
    };
    let prepared = Prepared {
        task,
        needs: Needs::default(),
        numerics: Numerics::default(),
        most_instructions: kernel.loops.entry().most_cost(),
        arrays: Vec::new(),
        splits: Vec::new(),
        outputs: Vec::new(),
        has_missed_bytes: false,
    };
    let inputs = lay_out_inputs(&kernel, &mut bindings)?;
    let appends = bindings.iter().filter_map(|(name, bind)| match bind {
        Bind::Append(_, options) => Some((name.clone(), options.counter.clone())),
        _ => None,
    });
    let (appends, search): (Vec<_>, _) = (appends.collect(), outputs::usable_search(&kernel, &bindings));
    let (array_sizes, accesses, has_missed_bytes) = Default::default();
    let mut builder = Builder {
        kernel: &kernel,
        cutting,
        search,
        appends,
        inputs,
        accesses,
        has_missed_bytes,
        prepared,
        array_sizes,
    };
    for global in &kernel.globals {
        let appends = builder.appends.iter().map(|(name, path)| (&**name, &**path));
        let role = match bindings.remove(&global.name) {
            Some(bind) => builder.bind(global, bind)?,
            None if layout::append::counters_in(&kernel, global, appends).is_empty() => continue,
            None => Role::Counter,
        };
        builder.prepared.task.bindings.push(Binding { name: global.name.clone(), role });
    }

    let Builder { mut prepared, array_sizes, has_missed_bytes, .. } = builder;
    prepared.has_missed_bytes = has_missed_bytes.get();
    let layout = Layout::new(&kernel, &prepared.task, &array_sizes, false)?;
    let (numerics, rounding) = analysis::numerics(&kernel, &layout, &prepared.task);
    for (output, (_, spec)) in prepared.outputs.iter_mut().zip(prepared.task.outputs()) {
        let holds_integers = matches!(&spec.kind, OutputKind::Texture(texture) if texture.format.ends_with("int"));
        output.plan.rounding = if holds_integers { 0.0 } else { rounding };
    }
    if prepared.outputs.is_empty() {
        let message = "the kernel writes to no storage buffer or texture, so it has no result; bind an `output(...)`";
        return Err(SwarmError::new(ErrorCode::InvalidBinding, message));
    }
    Ok(Prepared { needs: layout.needs(&kernel, &prepared.task), numerics, ..prepared })
}

pub(crate) fn grid(extent: Extent, workgroup_size: [u32; 3]) -> Result<Grid, SwarmError> {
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
        if matches!(bind, Bind::Output(..) | Bind::Append(..) | Bind::Texture(None, _)) {
            return Err(binding_error(name, format!("is an output, but `{entry}` never uses it; leave it out")));
        }
    }
    Ok(())
}

/// Turns the values and typed arrays of inputs into bytes, and gives the bytes of each input that is at hand.
fn lay_out_inputs(
    kernel: &Kernel,
    bindings: &mut BTreeMap<String, Bind>,
) -> Result<BTreeMap<Handle<GlobalVariable>, Bytes>, SwarmError> {
    let mut inputs = BTreeMap::new();
    for global in kernel.globals.iter().filter(|global| !global.is_written) {
        let (Some(ty), Some(bind)) = (global.ty(), bindings.get_mut(&global.name)) else { continue };
        if let Bind::Value(value) = bind {
            *bind = Bind::Whole(Data::Bytes(ty.encode(&global.name, value)?.into()));
        }
        let (Bind::Whole(data) | Bind::Split(data, _)) = bind else { continue };
        if let Data::Typed(bytes, numbers) = data {
            *data = Data::Bytes(typed::fit(&global.name, ty, bytes.clone(), *numbers, Purpose::Input)?);
        }
        let unread = matches!(data, Data::OnDevice { .. }).then(Bytes::new);
        inputs.extend(data.bytes().cloned().or(unread).map(|bytes| (global.handle, bytes)));
    }
    Ok(inputs)
}

struct Builder<'a> {
    kernel: &'a Kernel,
    cutting: Cutting,
    /// The kernel's, if the bindings let it be run as one.
    search: Option<&'a Search>,
    /// The name and the counter of each append output.
    appends: Vec<(String, String)>,
    inputs: BTreeMap<Handle<GlobalVariable>, Bytes>,
    /// Worked out only if some binding needs them.
    accesses: OnceCell<Option<Accesses>>,
    has_missed_bytes: Cell<bool>,
    prepared: Prepared,
    array_sizes: Vec<u64>,
}

impl Builder<'_> {
    fn bind(&mut self, global: &Global, bind: Bind) -> Result<Role, SwarmError> {
        let name = &global.name;
        if matches!(bind.source(), Some(Data::OnDemand { .. })) && !matches!(bind, Bind::Split(..)) {
            return Err(binding_error(name, "is made in parts, and only a split input can be; give its bytes"));
        }
        if matches!(bind.source(), Some(Data::OnDevice { .. })) && !matches!(bind, Bind::Whole(_) | Bind::Split(..)) {
            return Err(binding_error(name, "is on a device, and only an input buffer can be; give its bytes"));
        }
        if matches!(global.class, Class::Texture(_)) && (bind.is_kept() || bind.tolerance().is_some()) {
            return Err(binding_error(
                name,
                "is not an output, so it cannot be kept or have a tolerance; remove that option",
            ));
        }
        Ok(match (bind, &global.class) {
            (Bind::Whole(data), Class::Uniform(ty) | Class::Storage(ty)) => {
                let share = if let Data::Bytes(bytes) = &data {
                    self.unasked_share(global, ty, bytes.len() as u64)
                } else {
                    None
                };
                Role::Input(self.source(name, ty, data, share))
            }
            (Bind::Split(data, SplitOptions { per_item, per_workgroup }), Class::Storage(ty)) => {
                let stated = Self::stated_share(name, ty, per_item, per_workgroup)?;
                let share = stated.or_else(|| self.shown_share(global, ty)).unwrap_or(Share::Item(element_bytes(ty)));
                self.check_rows(name, share, data_bytes(ty, &data))?;
                let is_cut = ty.tail().is_some() || matches!(data, Data::OnDemand { .. });
                Role::Input(self.source(name, ty, data, is_cut.then_some(share)))
            }
            (Bind::Output(start, options), Class::Storage(ty)) => {
                Role::Output(self.output(global, ty, start, options)?)
            }
            (Bind::Append(capacity, options), Class::Storage(ty)) => {
                Role::Output(self.append(global, ty, capacity, options)?)
            }
            (Bind::Texture(texels, options), _) => self.texture(global, texels, options)?,
            (Bind::Sampler(SamplerOptions { filter, mipmap_filter, address_mode, compare }), Class::Sampler { .. }) => {
                Role::Sampler(SamplerSpec { filter, mipmap_filter, address_mode, compare })
            }
            _ => return Err(misfit(global)),
        })
    }

    fn texture(&mut self, global: &Global, texels: Option<Data>, options: TextureOptions) -> Result<Role, SwarmError> {
        let (name, tolerance) = (&global.name, options.tolerance);
        let spec = texture_spec(global, options)?;
        let shape = layout::textures::shape_of(global, &spec)?;
        let is_output = matches!(global.class, Class::StorageTexture(..));
        let purpose = if is_output { Purpose::FirstContents } else { Purpose::Input };
        let texels = match texels {
            Some(Data::Typed(bytes, numbers)) => Some(typed::fit_texels(name, shape.format, bytes, numbers, purpose)?),
            other => other.as_ref().and_then(Data::bytes).cloned(),
        };
        let supply = Supply { name: name.clone(), bytes: texels.clone(), element_bytes: 1, ty: None };
        let array = texels.as_ref().map(|bytes| self.array(supply, bytes.len() as u64));
        if !is_output {
            return array.map(|array| Role::Texture { array, spec }).ok_or_else(|| misfit(global));
        }
        let elements = ElementGrid { offset_bytes: 0, stride_bytes: shape.format.texel_bytes.into() };
        let plan =
            OutputPlan { initial: texels, lanes: shape.format.lanes(), elements, tolerance, ..Default::default() };
        self.plan(name, plan, Form::Texture(shape.format.scalar));
        self.prepared.task.watched.extend((global.is_read && self.cutting != Cutting::OnePiece).then(|| name.clone()));
        let (initial, kind) = (array.map(|array| Source::Whole { array }), OutputKind::Texture(spec));
        Ok(Role::Output(OutputSpec { len_bytes: shape.len_bytes(), share: None, initial, kind }))
    }

    fn source(&mut self, name: &str, ty: &Type, data: Data, share: Option<Share>) -> Source {
        let (bytes, len_bytes) = (data.bytes().cloned(), data_bytes(ty, &data));
        let supply = Supply {
            name: name.to_owned(),
            element_bytes: element_bytes(ty),
            ty: bytes.is_none().then(|| ty.clone()),
            bytes,
        };
        match share {
            Some(share) => {
                self.prepared.splits.push(supply);
                Source::Split { share, len_bytes }
            }
            None => Source::Whole { array: self.array(supply, len_bytes) },
        }
    }

    fn array(&mut self, supply: Supply, len_bytes: u64) -> u32 {
        self.array_sizes.push(len_bytes);
        self.prepared.arrays.push(supply);
        self.array_sizes.len() as u32 - 1
    }

    fn plan(&mut self, name: &str, plan: OutputPlan, form: Form) {
        self.prepared.outputs.push(PreparedOutput { name: name.to_owned(), plan, form });
    }
}

/// Fills in what the variable shows.
pub(crate) fn texture_spec(global: &Global, options: TextureOptions) -> Result<TextureSpec, SwarmError> {
    let TextureOptions { width, height, depth, mip_levels, format, .. } = options;
    let (dimension, usual) = global.class.usual_texture().ok_or_else(|| misfit(global))?;
    if height.is_none() && dimension != Dimension::D1 {
        return Err(binding_error(&global.name, "needs its `height`"));
    }
    Ok(TextureSpec {
        size: [width, height.unwrap_or(1), depth.unwrap_or(if dimension == Dimension::Cube { 6 } else { 1 })],
        mip_levels: mip_levels.unwrap_or(1),
        format: format.unwrap_or_else(|| usual.to_owned()),
    })
}

fn element_bytes(ty: &Type) -> u64 {
    ty.elements().map_or(ty.size_bytes(), |elements| elements.stride_bytes)
}

/// The size of a `ty` with `len` elements. What is no array counts as one element.
pub(crate) fn bytes_with(ty: &Type, len: u64) -> u64 {
    len.saturating_mul(element_bytes(ty)).saturating_add(ty.elements().map_or(0, |elements| elements.offset_bytes))
}

fn data_bytes(ty: &Type, data: &Data) -> u64 {
    match *data {
        Data::OnDemand { len } => bytes_with(ty, len),
        Data::OnDevice { len_bytes } => len_bytes,
        _ => data.bytes().map_or(0, Bytes::len) as u64,
    }
}
