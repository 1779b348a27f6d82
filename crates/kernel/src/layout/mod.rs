//! Checks a task's bindings against its kernel, and decides what a device binds for each.
//!
//! The coordinator runs this for its messages, and every worker runs it again for its own safety.

pub(crate) mod append;
pub(crate) mod atomics;
mod binder;
mod needs;
pub(crate) mod shadow;
pub(crate) mod textures;

use naga::{Expression, Function, GlobalVariable, Handle};
use tabswarm_protocol::{
    ErrorCode, Limits, OutputKind, OutputSpec, Role, SamplerSpec, Scalar, ShaderTask, Share, SwarmError,
    limits::MAX_PIECE_WINDOW_BYTES,
};

use self::binder::Binder;
use crate::{
    TextureShape, Type,
    analysis::{Class, Expr, Global, root},
    binding_error,
    kernel::Kernel,
    status::{CANDIDATE_HEAD_BYTES, MAX_APPENDS},
};

/// The most bytes in all of a search's records. Every invocation has a copy.
pub(crate) const MAX_RECORD_BYTES: u64 = 4096;

/// The room for the status at the start of another buffer. It keeps any alignment of what follows.
pub(crate) const HOSTED_STATUS_BYTES: u64 = 256;

/// One of the task's bindings, as a device sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct Slot {
    pub name: String,
    pub resource: Resource,
    /// Where a written buffer's contents start.
    pub offset_bytes: u64,
    /// Set for a texture, even one that is kept in a buffer.
    pub texture: Option<TextureShape>,
    /// Set where the buffer holds a copy for each instance of a batch, this far apart.
    pub stride_bytes: Option<u64>,
    /// An index into the kernel's globals.
    pub(crate) global: usize,
    /// The size of the whole variable, as the author's shader sees it.
    pub(crate) len_bytes: u64,
    /// Set where a piece holds only its own bytes.
    pub(crate) share: Option<Share>,
    /// Whether each atomic has a second word for its carries.
    pub(crate) is_wide: bool,
    /// Its number among the append outputs, if it is one.
    pub(crate) append: Option<usize>,
    /// Whether it is part of a search's record. Its buffer then holds only its first contents.
    pub(crate) is_record: bool,
    /// Whether a result lists the words that were read.
    pub(crate) is_watched: bool,
    /// How many of its bytes each word of the [`shadow`] stands for, if it has one.
    pub(crate) shadow_word_bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Resource {
    Uniform(Contents),
    ReadOnly(Contents),
    /// Each piece needs its own, and reads it back.
    Written(Contents),
    Texture {
        array: usize,
    },
    /// It starts as zeros, and each piece reads it back.
    StorageTexture,
    Sampler(SamplerSpec),
    /// The trip of a program's loop at this depth. Nothing is bound for it.
    Counter(usize),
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
    /// The room for the shadow after that status, where there is none to bind the shadow either.
    pub hosted_shadow_words: Option<u64>,
    pub is_inspected: bool,
    pub counts_items: bool,
    /// For a step of a program: the most instances that share a dispatch.
    pub batch: Option<u32>,
    pub placing: Option<crate::Placing>,
}

impl Layout {
    /// `arrays` are the sizes of the task's whole arrays.
    pub fn new(kernel: &Kernel, task: &ShaderTask, arrays: &[u64], is_inspected: bool) -> Result<Self, SwarmError> {
        let mut layout = Self::bind(kernel, task, arrays, is_inspected)?;
        layout.fit_uniforms(Limits::WEBGPU_DEFAULT.uniform_buffers);
        layout.find_a_host(kernel, task);
        Ok(layout)
    }

    /// The slots alone, with no room made for what the rewrite binds.
    pub fn bind(kernel: &Kernel, task: &ShaderTask, arrays: &[u64], is_inspected: bool) -> Result<Self, SwarmError> {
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
        let mut binder = Binder { kernel, task, arrays, parts: 0, appends: 0 };
        let slots = task.bindings.iter().map(|binding| binder.slot(&binding.name, &binding.role));
        let mut layout = Self {
            slots: slots.collect::<Result<_, _>>()?,
            status_host: None,
            hosted_shadow_words: None,
            is_inspected,
            counts_items: task.counts_items,
            batch: None,
            placing: None,
        };
        if binder.appends > MAX_APPENDS {
            return Err(SwarmError::new(
                ErrorCode::LimitExceeded,
                format!("a job may have {MAX_APPENDS} append outputs; join some"),
            ));
        }
        layout.check_records(kernel)?;
        for (slot, binding) in layout.slots.iter_mut().zip(&task.bindings) {
            slot.choose_shadow(kernel, &binding.role, task.is_watched(&binding.name), is_inspected);
        }
        layout.check_filtering(kernel)?;
        Ok(layout)
    }

    fn find_a_host(&mut self, kernel: &Kernel, task: &ShaderTask) {
        let (own, most) = (self.own_storage_buffers(), Limits::WEBGPU_DEFAULT.storage_buffers);
        if own + u32::from(self.has_shadow()) >= most && self.candidates(kernel).is_none() {
            let shadow_words = (self.has_shadow() && own >= most).then(|| self.most_shadow_words(kernel, task));
            let written = self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.is_written_buffer());
            if let Some((position, host)) = written.min_by_key(|(_, slot)| slot.len_bytes) {
                host.offset_bytes = HOSTED_STATUS_BYTES + 4 * shadow_words.unwrap_or(0);
                (self.status_host, self.hosted_shadow_words) = (Some(position), shadow_words);
            }
        }
    }

    fn check_records(&self, kernel: &Kernel) -> Result<(), SwarmError> {
        let records = || self.slots.iter().filter(|slot| slot.is_record);
        let handles: std::collections::BTreeSet<_> = records().map(|slot| kernel.globals[slot.global].handle).collect();
        let is_its_search = kernel.search.as_ref().is_some_and(|search| {
            let key = self.slot_of(kernel, search.key.variable);
            search.records == handles && key.is_some_and(|(_, slot)| search.key.offset_bytes < slot.len_bytes)
        });
        let is_small = records().map(|slot| slot.len_bytes).fold(0, u64::saturating_add) <= MAX_RECORD_BYTES;
        match handles.is_empty() || (is_its_search && is_small) {
            true => Ok(()),
            false => Err(SwarmError::new(
                ErrorCode::InvalidBinding,
                "the task's records are not those of its shader's search",
            )),
        }
    }

    /// In a search: how many candidates a piece has room for, and the size of each.
    pub fn candidates(&self, kernel: &Kernel) -> Option<(u64, u64)> {
        let records =
            self.slots.iter().filter(|slot| slot.is_record).map(|slot| slot.buffer_bytes(kernel, slot.len_bytes));
        // All of a workgroup may tie.
        records.reduce(|a, b| a + b).map(|bytes| (1024, CANDIDATE_HEAD_BYTES + bytes))
    }

    /// One says which workgroups a submit runs, and in a program another says which instances.
    fn added_uniforms(&self) -> u32 {
        1 + u32::from(self.placing.is_some())
    }

    /// Binds the author's last uniform buffers as storage, so that there are `most` with those of the rewrite.
    pub fn fit_uniforms(&mut self, most: u32) {
        let kept = most.saturating_sub(self.added_uniforms()) as usize;
        let uniforms = self.slots.iter_mut().filter(|slot| matches!(slot.resource, Resource::Uniform(_)));
        for slot in uniforms.skip(kept) {
            if let Resource::Uniform(contents) = slot.resource {
                slot.resource = Resource::ReadOnly(contents);
            }
        }
    }

    /// Enough for any piece. It is rounded up, so that jobs of like sizes share a pipeline.
    fn most_shadow_words(&self, kernel: &Kernel, task: &ShaderTask) -> u64 {
        let is_cut = |slot: &Slot| slot.share.is_some() && !task.is_one_piece;
        let widest =
            |slot: &Slot| if is_cut(slot) { slot.len_bytes.min(MAX_PIECE_WINDOW_BYTES) } else { slot.len_bytes };
        let outputs: u64 = self.slots.iter().map(|slot| slot.shadow_words(widest(slot))).sum();
        let has_workgroups = self.is_inspected && shadow::workgroup_variables(kernel).1 > 0;
        (outputs + u64::from(has_workgroups) * shadow::WORKGROUP_SHADOW_WORDS).next_multiple_of(1 << 16)
    }

    /// Whether the shadow is bound by itself.
    pub fn has_shadow_buffer(&self) -> bool {
        self.has_shadow() && self.hosted_shadow_words.is_none()
    }

    pub fn has_shadow(&self) -> bool {
        self.is_inspected || self.slots.iter().any(|slot| slot.shadow_word_bytes.is_some())
    }

    /// The slot of a bound variable, and its position.
    pub fn slot_of(&self, kernel: &Kernel, handle: Handle<GlobalVariable>) -> Option<(usize, &Slot)> {
        self.slots.iter().enumerate().find(|(_, slot)| kernel.globals[slot.global].handle == handle)
    }

    /// The same for the variable that `pointer` points into.
    pub fn slot_at(&self, kernel: &Kernel, function: &Function, pointer: Expr) -> Option<(usize, &Slot)> {
        if let Expression::GlobalVariable(handle) = *root(function, pointer) {
            self.slot_of(kernel, handle)
        } else {
            None
        }
    }

    /// The author's.
    fn own_storage_buffers(&self) -> u32 {
        self.count(|resource| matches!(resource, Resource::ReadOnly(_) | Resource::Written(_)))
    }

    fn count(&self, is_counted: impl Fn(&Resource) -> bool) -> u32 {
        self.slots.iter().filter(|slot| is_counted(&slot.resource)).count() as u32
    }
}

impl Slot {
    /// The words of shadow for `window_bytes` of the variable.
    pub(crate) fn shadow_words(&self, window_bytes: u64) -> u64 {
        self.shadow_word_bytes.map_or(0, |word_bytes| window_bytes.div_ceil(word_bytes))
    }

    /// Merged atomics commute, so they never need one.
    fn choose_shadow(&mut self, kernel: &Kernel, role: &Role, is_watched: bool, is_inspected: bool) {
        let Role::Output(OutputSpec { kind, .. }) = role else { return };
        self.is_watched = is_watched && matches!(kind, OutputKind::Plain { .. } | OutputKind::Texture(_));
        let global = &kernel.globals[self.global];
        let word_bytes = match kind {
            OutputKind::Reduce { .. } | OutputKind::Winner => None,
            OutputKind::Texture(texture) => Some(texture.word_bytes(self.len_bytes) as u64),
            _ => global.ty().map(|ty| plain_word_bytes(ty).into()),
        };
        let may_skip_slots =
            matches!(kind, OutputKind::Append { counter, .. } if append::has_own_limit(kernel, global, counter));
        self.shadow_word_bytes = word_bytes.filter(|_| self.is_watched || may_skip_slots || is_inspected);
    }

    /// What it holds before a piece runs, if it is an output in a buffer.
    pub fn first_contents(&self) -> Option<Contents> {
        match self.resource {
            Resource::Written(contents) => Some(contents),
            Resource::ReadOnly(contents) => self.is_record.then_some(contents),
            _ => None,
        }
    }

    fn is_written_buffer(&self) -> bool {
        matches!(self.resource, Resource::Written(_))
    }

    /// The size of the buffer that holds `window_bytes` of the variable. WebGPU binds no less than its type's size.
    pub(crate) fn buffer_bytes(&self, kernel: &Kernel, window_bytes: u64) -> u64 {
        let ty = kernel.globals[self.global].ty();
        let least_bytes = ty.map_or(0, Type::size_bytes);
        // An input's room to spare is not bound, since a uniform buffer may not be large.
        let is_roomy = self.first_contents().is_none() && ty.is_some_and(|ty| ty.tail().is_none());
        let bytes = if is_roomy { least_bytes } else { window_bytes.max(least_bytes) << u8::from(self.is_wide) };
        (self.offset_bytes + bytes).next_multiple_of(if self.offset_bytes > 0 || self.is_record { 16 } else { 4 })
    }
}

/// What a variable can be bound to, in the API's words.
pub(crate) fn wanted(global: &Global) -> String {
    match &global.class {
        Class::Texture(_) => "`texture(...)` with texels".to_owned(),
        Class::StorageTexture(..) => "`texture(...)` with a size".to_owned(),
        Class::Sampler { is_comparison: false } => "`sampler(...)` with no `compare`".to_owned(),
        Class::Sampler { is_comparison: true } => "`sampler(...)` with a `compare`".to_owned(),
        Class::Storage(_) if global.is_counter() => {
            "`output(...)`, or an `append(...)` that names it as its `counter`".to_owned()
        }
        Class::Storage(ty) if global.is_written => {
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
