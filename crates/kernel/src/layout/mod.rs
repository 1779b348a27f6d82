//! Checks a task's bindings against its kernel, and decides what a device binds for each.
//!
//! The coordinator runs this for its messages, and every worker runs it again for its own safety.

mod atomics;
mod needs;

pub(crate) use atomics::{check_splittable, records};

use tabswarm_protocol::{
    ErrorCode, FilterMode, OutputKind, OutputSpec, ReduceOp, Role, SamplerSpec, Scalar, ShaderTask, Source, SwarmError,
    TextureSpec,
};

use crate::{
    Format, Texel, Type,
    analysis::{Class, Global},
    binding_error,
    kernel::Kernel,
    types::scalar_name,
};

/// The room for the status at the start of another buffer. It keeps any alignment of what follows.
pub(crate) const HOSTED_STATUS_BYTES: u64 = 256;

/// One of the task's bindings, as a device sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct Slot {
    pub name: String,
    pub resource: Resource,
    /// Where a written buffer's contents start.
    pub offset_bytes: u64,
    /// An index into the kernel's globals.
    pub(crate) global: usize,
    /// The size of the whole variable, as the author's shader sees it.
    pub(crate) len_bytes: u64,
    /// Set where a piece holds only its items' bytes.
    pub(crate) item_bytes: Option<u64>,
    /// Whether each atomic has a second word for its carries.
    pub(crate) is_wide: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Resource {
    Uniform(Contents),
    ReadOnly(Contents),
    /// Each piece needs its own, and reads it back.
    Written(Contents),
    Texture {
        array: usize,
        size: [u32; 2],
        format: Format,
    },
    /// It starts as zeros, and each piece reads it back.
    StorageTexture {
        size: [u32; 2],
        format: Format,
    },
    Sampler(SamplerSpec),
}

/// What a buffer holds when a piece starts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Contents {
    /// These bits in every word.
    Fill(u32),
    /// One of the task's arrays.
    Array(usize),
    /// One of the piece's parts.
    Part(usize),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Layout {
    /// In the order of the task's bindings.
    pub slots: Vec<Slot>,
    /// The slot whose buffer starts with the status, where there is no room to bind one more.
    pub status_host: Option<usize>,
}

impl Layout {
    /// `arrays` are the sizes of the task's whole arrays.
    pub fn new(kernel: &Kernel, task: &ShaderTask, arrays: &[u64]) -> Result<Self, SwarmError> {
        if !task.grid.is_valid() || task.grid.workgroup_size != kernel.entry().workgroup_size {
            return Err(SwarmError::new(ErrorCode::InvalidArgument, "the grid does not fit the shader's workgroups"));
        }
        let is_bound = |global: &Global| task.bindings.iter().any(|binding| binding.name == global.name);
        if let Some(global) = kernel.globals.iter().find(|global| !is_bound(global)) {
            return Err(binding_error(&global.name, format!("has no binding; it needs {}", wanted(global))));
        }
        if task.bindings.len() != kernel.globals.len() {
            return Err(SwarmError::new(ErrorCode::InvalidBinding, "the task binds more than its shader uses"));
        }
        let mut binder = Binder { kernel, task, arrays, parts: 0 };
        let slots = task.bindings.iter().map(|binding| binder.slot(&binding.name, &binding.role));
        let mut layout = Self { slots: slots.collect::<Result<_, _>>()?, status_host: None };
        layout.check_filtering(kernel)?;

        if layout.storage_buffers() >= tabswarm_protocol::Limits::WEBGPU_DEFAULT.storage_buffers {
            let written = layout.slots.iter_mut().enumerate().filter(|(_, slot)| slot.is_written_buffer());
            if let Some((position, host)) = written.min_by_key(|(_, slot)| slot.len_bytes) {
                host.offset_bytes = HOSTED_STATUS_BYTES;
                layout.status_host = Some(position);
            }
        }
        Ok(layout)
    }

    fn storage_buffers(&self) -> u32 {
        self.count(|resource| matches!(resource, Resource::ReadOnly(_) | Resource::Written(_)))
    }

    fn count(&self, is_counted: impl Fn(&Resource) -> bool) -> u32 {
        self.slots.iter().filter(|slot| is_counted(&slot.resource)).count() as u32
    }

    fn check_filtering(&self, kernel: &Kernel) -> Result<(), SwarmError> {
        let slot = |handle| self.slots.iter().find(|slot| kernel.globals[slot.global].handle == handle);
        for pair in &kernel.info.get_entry_point(0).sampling_set {
            if let (Some(texture), Some(sampler)) = (slot(pair.image), slot(pair.sampler))
                && let Resource::Texture { format, .. } = texture.resource
                && format.texel != Texel::Float
                && matches!(sampler.resource, Resource::Sampler(SamplerSpec { filter: FilterMode::Linear, .. }))
            {
                let problem = format!(
                    "is {}, which not every device can filter; use rgba16float, or make `{}` nearest",
                    format.name, sampler.name
                );
                return Err(binding_error(&texture.name, problem));
            }
        }
        Ok(())
    }
}

impl Slot {
    fn is_written_buffer(&self) -> bool {
        matches!(self.resource, Resource::Written(_))
    }

    /// The size of the buffer that holds `window_bytes` of the variable. WebGPU binds no less than its type's size.
    pub(crate) fn buffer_bytes(&self, kernel: &Kernel, window_bytes: u64) -> u64 {
        let least_bytes = kernel.globals[self.global].ty().map_or(0, Type::size_bytes);
        let bytes = window_bytes.max(least_bytes) << u8::from(self.is_wide);
        (self.offset_bytes + bytes).next_multiple_of(if self.offset_bytes > 0 { 16 } else { 4 })
    }
}

/// What a variable can be bound to, in the API's words.
pub(crate) fn wanted(global: &Global) -> String {
    match &global.class {
        Class::Texture(_) => "`texture(...)` with texels".to_owned(),
        Class::StorageTexture(_) => "`texture(...)` with a size and no texels".to_owned(),
        Class::Sampler => "`sampler(...)`".to_owned(),
        Class::Storage(_) if global.is_counter() => "an `append(...)` that names it as its `counter`".to_owned(),
        Class::Storage(ty) if global.is_written || ty.has(&|_, is_atomic| is_atomic) => {
            format!("`output(...)` or `append(...)`, as the shader writes this {ty}")
        }
        Class::Storage(ty) | Class::Uniform(ty) => format!("a value or a typed array for its {ty}"),
    }
}

/// The error for a binding of the wrong kind.
pub(crate) fn misfit(global: &Global) -> SwarmError {
    binding_error(&global.name, format!("is bound to the wrong kind of thing; it needs {}", wanted(global)))
}

/// A plain output's delta is in words that no two items share.
pub(crate) fn plain_word_bytes(ty: &Type) -> u8 {
    if ty.has(&|scalar, _| scalar == Scalar::F16) { 2 } else { 4 }
}

struct Binder<'a> {
    kernel: &'a Kernel,
    task: &'a ShaderTask,
    arrays: &'a [u64],
    /// The split sources so far.
    parts: usize,
}

impl Binder<'_> {
    fn slot(&mut self, name: &str, role: &Role) -> Result<Slot, SwarmError> {
        let position = self.kernel.globals.iter().position(|global| global.name == name);
        let position = position.ok_or_else(|| binding_error(name, "is not used by the shader"))?;
        let global = &self.kernel.globals[position];
        let slot = |resource, len_bytes, item_bytes| Slot {
            name: name.to_owned(),
            resource,
            offset_bytes: 0,
            global: position,
            len_bytes,
            item_bytes,
            is_wide: false,
        };
        let slot = match (role, &global.class) {
            (Role::Input(source @ Source::Whole { .. }), Class::Uniform(_)) => {
                let (contents, len_bytes, _) = self.source(name, *source)?;
                slot(Resource::Uniform(contents), len_bytes, None)
            }
            (Role::Input(source), Class::Storage(ty)) if !global.is_written && !ty.has(&|_, is_atomic| is_atomic) => {
                let (contents, len_bytes, item_bytes) = self.source(name, *source)?;
                slot(Resource::ReadOnly(contents), len_bytes, item_bytes)
            }
            (Role::Counter, Class::Storage(_)) => {
                atomics::check_counter(self.kernel, self.task, global)?;
                slot(Resource::Written(Contents::Fill(0)), 4, None)
            }
            (Role::Output(output), Class::Storage(ty)) if global.is_written => {
                let (contents, len_bytes) = self.output(global, ty, output)?;
                let is_wide = matches!(output.kind, OutputKind::Reduce { op: ReduceOp::Sum64, .. });
                Slot { is_wide, ..slot(Resource::Written(contents), len_bytes, output.item_bytes) }
            }
            (Role::Output(_), Class::Storage(_)) => {
                return Err(binding_error(name, "is an output, but this entry point never writes it; bind it as data"));
            }
            (&Role::Texture { array, ref spec }, &Class::Texture(scalar)) => {
                let (_, len_bytes, _) = self.source(name, Source::Whole { array })?;
                let format = texture_format(name, spec, len_bytes)?;
                if format.sampled_as() != scalar {
                    let problem =
                        format!("is a texture_2d<{}>, which cannot read {}", scalar_name(scalar), format.name);
                    return Err(binding_error(name, problem + "; choose a format of that kind"));
                }
                slot(Resource::Texture { array: array as usize, size: spec.size, format }, len_bytes, None)
            }
            (
                Role::Output(OutputSpec {
                    kind: OutputKind::Texture(spec),
                    len_bytes,
                    item_bytes: None,
                    initial: None,
                }),
                &Class::StorageTexture(format),
            ) => {
                if spec.format != format.name {
                    return Err(binding_error(name, format!("is declared as {}; leave `format` out", format.name)));
                }
                texture_format(name, spec, *len_bytes)?;
                slot(Resource::StorageTexture { size: spec.size, format }, *len_bytes, None)
            }
            (&Role::Sampler(spec), Class::Sampler) => slot(Resource::Sampler(spec), 0, None),
            _ => return Err(misfit(global)),
        };
        global.ty().map_or(Ok(()), |ty| check_size(&slot, ty))?;
        Ok(slot)
    }

    /// The contents, whole size and bytes per item of `source`.
    fn source(&mut self, name: &str, source: Source) -> Result<(Contents, u64, Option<u64>), SwarmError> {
        match source {
            Source::Whole { array } => {
                let len_bytes = self.arrays.get(array as usize);
                let len_bytes = len_bytes.ok_or_else(|| binding_error(name, "names an array that the task lacks"))?;
                Ok((Contents::Array(array as usize), *len_bytes, None))
            }
            Source::Split { item_bytes, len_bytes } => {
                self.parts += 1;
                Ok((Contents::Part(self.parts - 1), len_bytes, Some(item_bytes)))
            }
        }
    }

    /// What the output starts from, and the size of its variable.
    fn output(&mut self, global: &Global, ty: &Type, output: &OutputSpec) -> Result<(Contents, u64), SwarmError> {
        let contents = match (&output.kind, output.initial) {
            (&OutputKind::Plain { word_bytes }, None) if word_bytes == plain_word_bytes(ty) => Contents::Fill(0),
            (&OutputKind::Plain { word_bytes }, Some(source)) if word_bytes == plain_word_bytes(ty) => {
                let (contents, len_bytes, item_bytes) = self.source(&global.name, source)?;
                if (len_bytes, item_bytes) != (output.len_bytes, output.item_bytes) {
                    return Err(binding_error(&global.name, "starts from contents of another size"));
                }
                contents
            }
            (&OutputKind::Reduce { op, scalar }, None) => {
                atomics::check_merge(self.kernel, global, op, scalar)?;
                Contents::Fill(op.identity(scalar))
            }
            (OutputKind::Append { record_bytes, counter }, None) if output.item_bytes.is_none() => {
                let offset_bytes = atomics::check_append(self.kernel, self.task, global, *record_bytes, counter)?;
                return Ok((Contents::Fill(0), output.len_bytes.saturating_add(offset_bytes)));
            }
            _ => return Err(misfit(global)),
        };
        Ok((contents, output.len_bytes))
    }
}

fn check_size(slot: &Slot, ty: &Type) -> Result<(), SwarmError> {
    let (len_bytes, size_bytes) = (slot.len_bytes, ty.size_bytes());
    let fail = |problem: String| Err(binding_error(&slot.name, problem));
    let Some(tail) = ty.tail() else {
        // Authors pad uniform buffers to 16 bytes, as other APIs make them.
        let most_bytes = if slot.is_written_buffer() { size_bytes } else { size_bytes.next_multiple_of(16) };
        return match slot.item_bytes {
            Some(_) => fail(format!("is a {ty}, whose size is fixed; to split it, declare a runtime-sized array")),
            None if (size_bytes..=most_bytes).contains(&len_bytes) => Ok(()),
            None => fail(format!("has {len_bytes} bytes, but a {ty} takes {size_bytes}, with WGSL's padding")),
        };
    };
    let (array_bytes, stride_bytes) = (len_bytes.saturating_sub(tail.offset_bytes), tail.stride_bytes);
    if array_bytes == 0 || !array_bytes.is_multiple_of(stride_bytes) {
        let head = if tail.offset_bytes > 0 { format!("{} bytes and then ", tail.offset_bytes) } else { String::new() };
        return fail(format!(
            "has {len_bytes} bytes, but a {ty} takes {head}one or more elements of {stride_bytes} bytes each, with \
             WGSL's padding"
        ));
    }
    if array_bytes / stride_bytes > u32::MAX.into() || len_bytes > tabswarm_protocol::limits::MAX_ITEMS {
        return fail("has more elements than a u32 can index; use wider elements, or several jobs".to_owned());
    }
    match slot.item_bytes {
        Some(_) if tail.offset_bytes > 0 => {
            fail(format!("has fields before its array, so a {ty} cannot be cut; give the array its own variable"))
        }
        Some(item_bytes) if item_bytes == 0 || !item_bytes.is_multiple_of(stride_bytes) => {
            fail("needs a `perItem` of one or more whole elements".to_owned())
        }
        _ => Ok(()),
    }
}

fn texture_format(name: &str, spec: &TextureSpec, len_bytes: u64) -> Result<Format, SwarmError> {
    let format = Format::named(&spec.format).ok_or_else(|| {
        let names: Vec<_> = Format::all().map(|format| format.name).collect();
        binding_error(name, format!("has the format {:?}; use one of: {}", spec.format, names.join(", ")))
    })?;
    let ([width, height], wanted_bytes) = (spec.size, format.len_bytes(spec));
    match wanted_bytes {
        0 => Err(binding_error(name, format!("is {width} x {height}; a texture needs at least one texel"))),
        _ if wanted_bytes == len_bytes => Ok(format),
        _ => Err(binding_error(
            name,
            format!("has {len_bytes} bytes, but {width} x {height} texels of {} take {wanted_bytes}", format.name),
        )),
    }
}
