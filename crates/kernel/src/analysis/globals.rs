//! The variables that a kernel binds, and how it uses each.

use naga::{
    AddressSpace, AtomicFunction, Expression, GlobalVariable, Handle, ImageClass, ImageDimension, Module, ScalarKind,
    Span, Statement, StorageAccess, TypeInner,
    common::wgsl::{ToWgsl, TypeContext},
    valid::{GlobalUse, ModuleInfo},
};
use tabswarm_protocol::{ErrorCode, ReduceOp, Scalar, SwarmError};

use super::{Expr, functions, root, walk};
use crate::{Format, Type, parse::error_at};

pub(crate) struct Global {
    pub handle: Handle<GlobalVariable>,
    pub name: String,
    pub class: Class,
    pub is_written: bool,
    pub atomics: Vec<AtomicUse>,
}

pub(crate) enum Class {
    Uniform(Type),
    Storage(Type),
    /// A `texture_2d` of this scalar.
    Texture(Scalar),
    StorageTexture(Format),
    Sampler,
}

/// One call of an atomic function.
pub(crate) struct AtomicUse {
    pub op: AtomicOp,
    pub is_result_used: bool,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AtomicOp {
    Load,
    Store,
    Exchange,
    CompareExchange,
    Add,
    Sub,
    Min,
    Max,
    And,
    Or,
    Xor,
}

impl AtomicOp {
    pub fn of(function: AtomicFunction) -> Self {
        match function {
            AtomicFunction::Add => Self::Add,
            AtomicFunction::Subtract => Self::Sub,
            AtomicFunction::And => Self::And,
            AtomicFunction::ExclusiveOr => Self::Xor,
            AtomicFunction::InclusiveOr => Self::Or,
            AtomicFunction::Min => Self::Min,
            AtomicFunction::Max => Self::Max,
            AtomicFunction::Exchange { compare: None } => Self::Exchange,
            AtomicFunction::Exchange { compare: Some(_) } => Self::CompareExchange,
        }
    }

    pub fn wgsl(self) -> &'static str {
        match self {
            Self::Load => "atomicLoad",
            Self::Store => "atomicStore",
            Self::Exchange => "atomicExchange",
            Self::CompareExchange => "atomicCompareExchangeWeak",
            Self::Add => "atomicAdd",
            Self::Sub => "atomicSub",
            Self::Min => "atomicMin",
            Self::Max => "atomicMax",
            Self::And => "atomicAnd",
            Self::Or => "atomicOr",
            Self::Xor => "atomicXor",
        }
    }

    /// The merges that give the same result however calls of this are shared among pieces.
    pub fn merges(self) -> &'static [ReduceOp] {
        match self {
            Self::Add | Self::Sub => &[ReduceOp::Sum, ReduceOp::Sum64],
            Self::Min => &[ReduceOp::Min],
            Self::Max => &[ReduceOp::Max],
            Self::And => &[ReduceOp::And],
            Self::Or => &[ReduceOp::Or],
            Self::Xor => &[ReduceOp::Xor],
            Self::Load | Self::Store | Self::Exchange | Self::CompareExchange => &[],
        }
    }
}

impl Global {
    /// The type of a buffer.
    pub fn ty(&self) -> Option<&Type> {
        match &self.class {
            Class::Uniform(ty) | Class::Storage(ty) => Some(ty),
            _ => None,
        }
    }

    /// The merges that fit every use of the variable.
    pub fn merges(&self) -> Vec<ReduceOp> {
        let merges = self.atomics.first().map_or(&[][..], |first| first.op.merges());
        let fits = self.atomics.iter().all(|atomic| !atomic.is_result_used && atomic.op.merges() == merges);
        if fits && self.atomic_scalar().is_some() { merges.to_vec() } else { Vec::new() }
    }

    /// The scalar of a variable that holds atomics of one type and nothing else.
    pub fn atomic_scalar(&self) -> Option<Scalar> {
        self.ty().filter(|ty| !ty.has(&|_, is_atomic| !is_atomic))?.scalar()
    }

    pub fn is_counter(&self) -> bool {
        self.atomics.iter().all(|atomic| atomic.op == AtomicOp::Add)
            && self.atomics.iter().any(|atomic| atomic.is_result_used)
    }
}

/// The bound variables of a module that holds one entry point and only what that uses.
pub(crate) fn globals(source: &str, module: &Module, info: &ModuleInfo) -> Result<Vec<Global>, SwarmError> {
    let mut globals = Vec::new();
    for (handle, variable) in module.global_variables.iter().filter(|(_, variable)| variable.binding.is_some()) {
        let name = variable.name.clone().unwrap_or_default();
        let class = classify(module, variable).map_err(|reason| {
            let message = format!("`{name}` is a {}, and {reason}", module.to_ctx().type_to_string(variable.ty));
            error_at(ErrorCode::InvalidShader, source, module.global_variables.get_span(handle), message)
        })?;
        let is_written = info.get_entry_point(0)[handle].intersects(GlobalUse::WRITE | GlobalUse::ATOMIC);
        globals.push(Global { handle, name, class, is_written, atomics: Vec::new() });
    }
    globals.sort_by_key(|global| module.global_variables[global.handle].binding);

    for (function, info) in functions(module, info) {
        let mut note = |pointer: Expr, op, result: Option<Expr>, span| {
            if info[pointer].ty.inner_with(&module.types).is_atomic_pointer(&module.types)
                && let Expression::GlobalVariable(handle) = *root(function, pointer)
                && let Some(global) = globals.iter_mut().find(|global| global.handle == handle)
            {
                let is_result_used = result.is_some_and(|result| info[result].ref_count > 0);
                global.atomics.push(AtomicUse { op, is_result_used, span });
            }
        };
        walk(&function.body, &mut |statement, span| match *statement {
            Statement::Atomic { pointer, fun, result, .. } => note(pointer, AtomicOp::of(fun), result, span),
            Statement::Store { pointer, .. } => note(pointer, AtomicOp::Store, None, span),
            _ => {}
        });
        for (handle, expression) in function.expressions.iter() {
            if let Expression::Load { pointer } = *expression
                && info[handle].ref_count > 0
            {
                note(pointer, AtomicOp::Load, Some(handle), function.expressions.get_span(handle));
            }
        }
    }
    Ok(globals)
}

fn classify(module: &Module, variable: &GlobalVariable) -> Result<Class, &'static str> {
    let ty = || Type::new(module, variable.ty).ok_or("has too many fields to bind; use arrays");
    match (variable.space, &module.types[variable.ty].inner) {
        (AddressSpace::Uniform, _) => ty().map(Class::Uniform),
        (AddressSpace::Storage { .. }, _) => ty().map(Class::Storage),
        (_, TypeInner::Sampler { comparison: false }) => Ok(Class::Sampler),
        (_, &TypeInner::Image { dim: ImageDimension::D2, arrayed: false, class }) => match class {
            ImageClass::Sampled { kind, multi: false } => Ok(Class::Texture(match kind {
                ScalarKind::Uint => Scalar::U32,
                ScalarKind::Sint => Scalar::I32,
                _ => Scalar::F32,
            })),
            ImageClass::Storage { format, access: StorageAccess::STORE } => Format::named(format.to_wgsl())
                .filter(|format| format.is_storable)
                .map(Class::StorageTexture)
                .ok_or("not every device can write that format; use rgba8unorm, rgba16float or a 32-bit format"),
            _ => Err(SUPPORTED),
        },
        _ => Err(SUPPORTED),
    }
}

const SUPPORTED: &str = "tabswarm binds only buffers, `texture_2d`, write-only `texture_storage_2d` and `sampler`; \
                         pass the data in one of those";
