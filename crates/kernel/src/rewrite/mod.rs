//! Prints a kernel as WGSL that runs any range of its grid.
//!
//! naga's own WGSL writer does not serve: it drops `@size` and `@align`, and prints every loop in a form to which
//! Chromium adds a counter of its own. Here each value is one `let` and every name is a letter and a number, so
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
mod statement;

use naga::{AddressSpace, Function, GlobalVariable, Handle, StructMember, TypeInner, valid::FunctionInfo};
use tabswarm_protocol::{ErrorCode, Limits, SwarmError};

use crate::{
    Resource, Slot, Target,
    analysis::{Expr, size_bytes},
    kernel::Kernel,
    layout::{HOSTED_STATUS_BYTES, Layout},
};

/// A constant that refers to its parts twice, over and over, prints as far more text than it came from.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

type Printed<T = ()> = Result<T, SwarmError>;

pub(crate) fn rewrite(kernel: &Kernel, layout: &Layout, target: Target) -> Printed<String> {
    let context = Context { kernel, layout, module: &kernel.module };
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
        let out = &mut out;
        Printer { context, function, info, out, is_named, exits: Vec::new(), loops: 0 }.print(index)?;
    }
    entry::print(context, target, &mut out)?;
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

fn unsupported(what: impl std::fmt::Debug) -> SwarmError {
    SwarmError::new(ErrorCode::InvalidShader, format!("the shader uses {what:?}, which is not in standard WGSL"))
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
}

/// Prints one function.
struct Printer<'a> {
    context: Context<'a>,
    function: &'a Function,
    info: &'a FunctionInfo,
    out: &'a mut String,
    /// For each expression, whether a `let` holds it.
    is_named: Vec<bool>,
    /// The enclosing loops and switches.
    exits: Vec<loops::Exit<'a>>,
    /// The loops so far.
    loops: usize,
}

impl<'a> Printer<'a> {
    fn inner(&self, handle: Expr) -> &'a TypeInner {
        self.info[handle].ty.inner_with(&self.context.module.types)
    }
}

impl<'a> Context<'a> {
    fn slot(&self, handle: Handle<GlobalVariable>) -> Option<(usize, &'a Slot)> {
        self.layout.slots.iter().enumerate().find(|(_, slot)| self.kernel.globals[slot.global].handle == handle)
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
            Some((_, slot)) if slot.offset_bytes > 0 && self.open_members(slot).is_none() => {
                format!("g{}.hosted", handle.index())
            }
            _ => format!("g{}", handle.index()),
        }
    }

    fn status(&self) -> String {
        let host = self.layout.status_host.map(|host| self.kernel.globals[self.layout.slots[host].global].handle);
        host.map_or("status".to_owned(), |host| format!("g{}.status", host.index()))
    }

    fn declare_types(&self, out: &mut String) -> Printed {
        for (handle, ty) in self.module.types.iter() {
            if let TypeInner::Struct { members, span } = &ty.inner {
                emit!(out, "struct S{} {{ {} }}", handle.index(), self.members(members, *span)?);
            }
        }
        Ok(())
    }

    /// Each member is as large as the gap to the next, which keeps whatever the author's attributes did.
    fn members(&self, members: &[StructMember], span: u32) -> Printed<String> {
        let ends = members.iter().skip(1).map(|next| next.offset).chain([span]);
        let declared = members.iter().zip(ends).enumerate().map(|(index, (member, end))| {
            let (inner, room) = (&self.module.types[member.ty].inner, end - member.offset);
            let is_padded =
                u64::from(room) > size_bytes(self.module, inner) && !inner.is_dynamically_sized(&self.module.types);
            let size = if is_padded { format!("@size({room}) ") } else { String::new() };
            Ok(format!("{size}m{index}: {},", self.type_name(member.ty)?))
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
            let (number, ty) = (handle.index(), self.type_name(variable.ty)?);
            match (self.slot(handle), variable.space, variable.init) {
                (Some((position, slot)), ..) => self.declare_slot(out, position, slot, ty)?,
                (None, AddressSpace::WorkGroup, _) => emit!(out, "var<workgroup> g{number}: {ty};"),
                (None, AddressSpace::Private, None) => emit!(out, "var<private> g{number}: {ty};"),
                (None, AddressSpace::Private, Some(init)) => {
                    let init = self.constant(&self.module.global_expressions, init)?;
                    emit!(out, "var<private> g{number}: {ty} = {init};");
                }
                (None, space, _) => return Err(unsupported(space)),
            }
            within_bounds(out)?;
        }
        Ok(())
    }

    fn declare_slot(&self, out: &mut String, position: usize, slot: &Slot, mut ty: String) -> Printed {
        let handle = self.kernel.globals[slot.global].handle;
        if slot.is_wide {
            ty = "array<atomic<u32>>".to_owned();
            access::declare_wide_add(out, handle.index(), &self.global(handle));
        }
        if slot.offset_bytes > 0 {
            let rest = match self.open_members(slot) {
                Some((members, span)) => self.members(members, span)?,
                None => format!("hosted: {ty}"),
            };
            emit!(out, "struct Host {{ @size({HOSTED_STATUS_BYTES}) status: Status, {rest} }}");
            ty = "Host".to_owned();
        }
        let space = match slot.resource {
            Resource::Uniform(_) => "<uniform>",
            Resource::ReadOnly(_) => "<storage, read>",
            Resource::Written(_) => "<storage, read_write>",
            Resource::Texture { .. } | Resource::StorageTexture { .. } | Resource::Sampler(_) => "",
        };
        emit!(out, "@group(0) @binding({position}) var{space} g{}: {ty};", handle.index());
        Ok(())
    }
}
