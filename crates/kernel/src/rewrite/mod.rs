//! Prints a kernel as WGSL that runs any range of its grid.
//!
//! naga's own WGSL writer does not serve: it drops `@size` and `@align`, and prints every loop in a form to which
//! Chromium adds a counter of its own. Here each value is one `let` and every name is a prefix and a number, so
//! nothing of the author's can shadow what the rewrite adds.

/// Adds a line to a `String`.
macro_rules! emit {
    ($out:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $out.push_str(&line);
        $out.push('\n');
    }};
}

mod access;
mod entry;
mod expression;
mod loops;
mod names;
mod portable;
mod search;
mod shadow;
mod statement;
mod textures;
mod unsettled;

use std::collections::BTreeMap;

use naga::{
    AddressSpace, ArraySize, Expression, Function, GlobalVariable, Handle, StructMember, TypeInner, valid::FunctionInfo,
};
use tabswarm_protocol::{ErrorCode, Limits, SwarmError};

use crate::{
    Resource, Slot, Target, Type,
    analysis::{Expr, foldable, size_bytes},
    kernel::Kernel,
    layout::{HOSTED_STATUS_BYTES, Layout},
};

/// A constant that refers to its parts twice, over and over, prints as far more text than it came from.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

type Printed<T = ()> = Result<T, SwarmError>;

pub(crate) fn rewrite(kernel: &Kernel, layout: &Layout, target: Target, folded: &[u32]) -> Printed<String> {
    let folded = &foldable(kernel).into_iter().map(std::ptr::from_ref).zip(folded.iter().copied()).collect();
    let (module, atomic_types) = (&kernel.module, &atomic_types(&kernel.module));
    let context = Context { kernel, layout, module, atomic_types, is_portable: target.portable.is_some(), folded };
    let mut out = String::new();
    let features = kernel.features();
    if features.f16 {
        emit!(out, "enable f16;");
    }
    if features.subgroups && !target.is_native {
        // Only an overrun makes invocations leave a loop apart, and then the result is thrown away.
        emit!(out, "enable subgroups;\ndiagnostic(off, subgroup_uniformity);");
    }
    context.declare_types(&mut out)?;
    context.declare_variables(&mut out)?;
    for (index, (function, info)) in kernel.functions().enumerate() {
        let is_named = vec![false; function.expressions.len()];
        let (out, is_computed) = (&mut out, is_named.clone());
        Printer {
            context,
            function,
            info,
            out,
            is_named,
            is_computed,
            held: 0,
            twinned: if context.is_portable { unsettled::twinned_locals(module, function) } else { Vec::new() },
            exits: Vec::new(),
            loops: 0,
            tanks: Vec::new(),
        }
        .print(index)?;
    }
    entry::print(context, target, &mut out)?;
    out.extend(target.portable.map(crate::portable::library));
    Ok(out)
}

/// The kernel's own, and a word that tells a whole workgroup that another has overrun.
pub(crate) fn workgroup_memory_bytes(kernel: &Kernel) -> u64 {
    kernel.workgroup_memory_bytes() + if has_give_up_word(kernel) { 16 } else { 0 }
}

/// The word is left out where it alone would make some devices unfit.
fn has_give_up_word(kernel: &Kernel) -> bool {
    let own_bytes = kernel.workgroup_memory_bytes();
    let is_at_a_limit = own_bytes > 0 && own_bytes.is_multiple_of(Limits::WEBGPU_DEFAULT.workgroup_memory_bytes.into());
    kernel.loops.entry().uses_shared_fuel && !is_at_a_limit
}

/// A type comes after the types that it holds.
fn atomic_types(module: &naga::Module) -> Vec<bool> {
    let mut found = Vec::<bool>::new();
    for (_, ty) in module.types.iter() {
        found.push(match &ty.inner {
            TypeInner::Array { base, .. } => found[base.index()],
            TypeInner::Struct { members, .. } => members.iter().any(|member| found[member.ty.index()]),
            inner => matches!(inner, TypeInner::Atomic(_)),
        });
    }
    found
}

fn unsupported(what: &str) -> SwarmError {
    SwarmError::new(ErrorCode::InvalidShader, format!("the shader has {what} that no standard compute shader may have"))
}

fn within_bounds(text: &str) -> Printed {
    if text.len() <= MAX_OUTPUT_BYTES {
        return Ok(());
    }
    Err(SwarmError::new(ErrorCode::LimitExceeded, "the shader's constants are too large; move them into bindings"))
}

#[derive(Clone, Copy)]
struct Context<'a> {
    kernel: &'a Kernel,
    layout: &'a Layout,
    module: &'a naga::Module,
    /// For each type, whether it has an atomic in it.
    atomic_types: &'a [bool],
    is_portable: bool,
    /// The bits that take the place of some literals'.
    folded: &'a BTreeMap<*const Expression, u32>,
}

/// Prints one function.
struct Printer<'a> {
    context: Context<'a>,
    function: &'a Function,
    info: &'a FunctionInfo,
    out: &'a mut String,
    /// For each expression, whether a `let` holds it.
    is_named: Vec<bool>,
    /// For each expression, whether it has an unsettled name, and how many further values portable arithmetic has named.
    is_computed: Vec<bool>,
    held: usize,
    /// For each local. It is empty outside portable arithmetic.
    twinned: Vec<bool>,
    /// The enclosing loops and switches.
    exits: Vec<loops::Exit<'a>>,
    /// The loops so far.
    loops: usize,
    /// The bodies of the loops that have tanks of their own.
    tanks: Vec<&'a naga::Block>,
}

impl<'a> Printer<'a> {
    fn inner(&self, handle: Expr) -> &'a TypeInner {
        self.info[handle].ty.inner_with(&self.context.module.types)
    }
}

impl<'a> Context<'a> {
    fn slot(&self, handle: Handle<GlobalVariable>) -> Option<(usize, &'a Slot)> {
        self.layout.slot_of(self.kernel, handle)
    }

    /// The members of a struct that ends in a runtime-sized array, which WGSL lets no other struct hold.
    fn open_members(&self, slot: &Slot) -> Option<(&'a [StructMember], u32)> {
        let ty = &self.module.types[self.module.global_variables[self.kernel.globals[slot.global].handle].ty].inner;
        match ty {
            TypeInner::Struct { members, span } if !slot.is_wide && ty.is_dynamically_sized(&self.module.types) => {
                Some((members, *span))
            }
            _ => None,
        }
    }

    /// The variable, as the author's code sees it.
    fn global(&self, handle: Handle<GlobalVariable>) -> String {
        match self.slot(handle) {
            Some((_, slot)) if slot.is_record => format!("p{}", handle.index()),
            Some((_, slot)) if slot.stride_bytes.is_some() => format!("g{}[seat].own", handle.index()),
            Some((_, &Slot { resource: Resource::Counter(depth), .. })) => {
                format!("G{}(piece.counters[{depth}])", handle.index())
            }
            Some((_, slot)) if slot.offset_bytes > 0 && self.open_members(slot).is_none() => {
                format!("g{}.hosted", handle.index())
            }
            _ => format!("g{}", handle.index()),
        }
    }

    /// What goes before the name of something that a slot hosts.
    fn host(&self) -> Option<String> {
        let slot = &self.layout.slots[self.layout.status_host?];
        Some(format!("g{}.", self.kernel.globals[slot.global].handle.index()))
    }

    /// The first word of the shadow of the slot at `position`.
    fn shadow_start(&self, position: usize) -> String {
        let own = self.layout.batch.map(|_| format!(" + seat * piece.spans[{position}].count"));
        format!("piece.spans[{position}].shadow{}", own.unwrap_or_default())
    }

    fn status(&self) -> String {
        self.host().unwrap_or_default() + "status"
    }

    fn declare_types(&self, out: &mut String) -> Printed {
        for (handle, ty) in self.module.types.iter() {
            if let TypeInner::Struct { members, span } = &ty.inner {
                emit!(
                    out,
                    "struct S{} {{ {} }}",
                    handle.index(),
                    self.members(members, *span, &|ty| self.type_name(ty))?
                );
                if self.has_atomics(handle) {
                    let members = self.members(members, *span, &|ty| self.plain_name(ty, None))?;
                    emit!(out, "struct P{} {{ {members} }}", handle.index());
                }
            }
        }
        Ok(())
    }

    /// Each member is as large as the gap to the next, which keeps whatever the author's attributes did.
    fn members(
        &self,
        members: &[StructMember],
        span: u32,
        name: &dyn Fn(Handle<naga::Type>) -> Printed<String>,
    ) -> Printed<String> {
        let ends = members.iter().skip(1).map(|next| next.offset).chain([span]);
        let declared = members.iter().zip(ends).enumerate().map(|(index, (member, end))| {
            let (inner, room) = (&self.module.types[member.ty].inner, end - member.offset);
            let is_padded =
                u64::from(room) > size_bytes(self.module, inner) && !inner.is_dynamically_sized(&self.module.types);
            let size = if is_padded { format!("@size({room}) ") } else { String::new() };
            Ok(format!("{size}m{index}: {},", name(member.ty)?))
        });
        Ok(declared.collect::<Printed<Vec<_>>>()?.join(" "))
    }

    fn declare_variables(&self, out: &mut String) -> Printed {
        for (handle, constant) in self.module.constants.iter() {
            emit!(
                out,
                "const c{} = {};",
                handle.index(),
                self.constant(&self.module.global_expressions, constant.init)?
            );
            within_bounds(out)?;
        }
        for (handle, variable) in self.module.global_variables.iter() {
            if let Some((position, slot)) = self.slot(handle) {
                self.declare_slot(out, position, slot, variable.ty)?;
                continue;
            }
            let (number, ty) = (handle.index(), self.type_name(variable.ty)?);
            match (variable.space, variable.init) {
                (AddressSpace::WorkGroup, _) => emit!(out, "var<workgroup> g{number}: {ty};"),
                (AddressSpace::Private, None) => emit!(out, "var<private> g{number}: {ty};"),
                (AddressSpace::Private, Some(init)) => {
                    let init = self.constant(&self.module.global_expressions, init)?;
                    emit!(out, "var<private> g{number}: {ty} = {init};");
                }
                _ => return Err(unsupported("a kind of variable")),
            }
            within_bounds(out)?;
        }
        Ok(())
    }

    fn declare_slot(&self, out: &mut String, position: usize, slot: &Slot, declared: Handle<naga::Type>) -> Printed {
        let (global, handle) = (&self.kernel.globals[slot.global], self.kernel.globals[slot.global].handle);
        let mut ty = match (&slot.resource, slot.texture) {
            (_, Some(shape)) => textures::declared_type(slot, shape),
            (Resource::Sampler(_), _) => "sampler".to_owned(),
            (Resource::Written(_), _) => self.type_name(declared)?,
            _ => self.plain_name(declared, None)?,
        };
        if slot.is_record {
            let len = global
                .ty()
                .and_then(|ty| ty.tail())
                .map(|tail| (slot.len_bytes - tail.offset_bytes) / tail.stride_bytes);
            ty = format!("R{}", handle.index());
            match self.open_members(slot) {
                Some((members, span)) => {
                    emit!(out, "struct {ty} {{ {} }}", self.members(members, span, &|ty| self.plain_name(ty, len))?)
                }
                None => emit!(out, "alias {ty} = {};", self.plain_name(declared, len)?),
            }
            emit!(out, "var<private> p{}: {ty};", handle.index());
        }
        if slot.is_wide {
            ty = "array<atomic<u32>>".to_owned();
            access::declare_wide_add(out, handle.index(), &self.global(handle));
        }
        if slot.offset_bytes > 0 {
            let rest = match self.open_members(slot) {
                Some((members, span)) => self.members(members, span, &|ty| self.type_name(ty))?,
                None => format!("hosted: {ty}"),
            };
            let shadow = self.layout.hosted_shadow_words.map(|words| format!("shadow: array<atomic<u32>, {words}>,"));
            let shadow = shadow.unwrap_or_default();
            emit!(out, "struct Host {{ @size({HOSTED_STATUS_BYTES}) status: Status, {shadow} {rest} }}");
            ty = "Host".to_owned();
        }
        if let Some(stride_bytes) = slot.stride_bytes {
            let own = self.declare_own(out, slot, declared)?;
            emit!(out, "struct G{} {{ @size({stride_bytes}) own: {own} }}", handle.index());
            ty = format!("array<G{}>", handle.index());
        }
        let space = match slot.resource {
            Resource::Counter(_) => {
                emit!(out, "alias G{} = {ty};", handle.index());
                return Ok(());
            }
            Resource::Uniform(_) => "<uniform>",
            Resource::ReadOnly(_) => "<storage, read>",
            Resource::Written(_) => "<storage, read_write>",
            Resource::Texture { .. } | Resource::StorageTexture | Resource::Sampler(_) => "",
        };
        emit!(out, "@group(0) @binding({position}) var{space} g{}: {ty};", handle.index());
        Ok(())
    }

    /// The type of one instance's copy, which has a fixed size so that a batch's can be an array.
    fn declare_own(&self, out: &mut String, slot: &Slot, declared: Handle<naga::Type>) -> Printed<String> {
        let global = &self.kernel.globals[slot.global];
        if let Some(shape) = slot.texture {
            return Ok(format!("array<{}, {}>", textures::word_type(slot, shape), slot.len_bytes / 4));
        }
        let name = |ty| match slot.resource {
            Resource::Written(_) => self.type_name(ty),
            _ => self.plain_name(ty, None),
        };
        let sized = |ty: Handle<naga::Type>| match (&self.module.types[ty].inner, global.ty().and_then(Type::tail)) {
            (&TypeInner::Array { base, size: ArraySize::Dynamic, .. }, Some(tail)) => {
                Ok(format!("array<{}, {}>", name(base)?, (slot.len_bytes - tail.offset_bytes) / tail.stride_bytes))
            }
            _ => name(ty),
        };
        let Some((members, span)) = self.open_members(slot) else { return sized(declared) };
        emit!(out, "struct R{} {{ {} }}", global.handle.index(), self.members(members, span, &sized)?);
        Ok(format!("R{}", global.handle.index()))
    }
}
