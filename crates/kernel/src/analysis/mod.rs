//! What a kernel does, read from naga's IR.

mod affine;
mod counted;
mod escapes;
mod globals;
mod indices;
mod loops;
mod merges;
mod numerics;
mod place;
mod ranges;
mod search;
mod swaps;
mod uniformity;
mod used;

pub(crate) use affine::Affine;
pub(crate) use counted::Counted;
pub(crate) use escapes::{Fate, Private, fate};
pub(crate) use globals::{AtomicOp, AtomicUse, Class, Global, globals};
pub(crate) use indices::{Accesses, Given, accesses};
pub(crate) use loops::{Bound, FUEL, LoopId, Loops, MAX_STEERING_TRIPS};
pub(crate) use merges::Obstacle;
pub(crate) use numerics::{LONG_ROUNDING, foldable, folded, numerics, texture_format};
pub(crate) use place::{Place, places, pointee, stride_bytes, whole_number};
pub(crate) use search::{Goal, Key, Search, search};
pub(crate) use swaps::{SwapFault, swap_fault};
pub(crate) use used::used_bytes;

use naga::{
    Binding, Block, BuiltIn, Expression, Function, Handle, Module, ScalarKind, Span, Statement, TypeInner,
    valid::{FunctionInfo, ModuleInfo},
};

pub(crate) type Expr = Handle<Expression>;

/// Callees before their callers, so the entry point is last. A function's position here is its handle's index.
pub(crate) fn functions<'a>(
    module: &'a Module,
    info: &'a ModuleInfo,
) -> impl Iterator<Item = (&'a Function, &'a FunctionInfo)> {
    let called = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    called.chain([(&module.entry_points[0].function, info.get_entry_point(0))])
}

/// Whether the kernel has no float values, so that every device gives the same bits.
pub(crate) fn is_exact(module: &Module, info: &ModuleInfo) -> bool {
    scalars(module, info).all(|scalar| scalar.kind != ScalarKind::Float)
}

/// The scalar of each number, vector and matrix that the kernel works with.
pub(crate) fn scalars<'a>(module: &'a Module, info: &'a ModuleInfo) -> impl Iterator<Item = naga::Scalar> {
    functions(module, info).flat_map(|(function, info)| {
        function.expressions.iter().filter_map(|(handle, _)| info[handle].ty.inner_with(&module.types).scalar())
    })
}

pub(crate) fn size_bytes(module: &Module, inner: &TypeInner) -> u64 {
    inner.try_size(module.to_ctx()).unwrap_or(u32::MAX).into()
}

/// The builtins that an entry point takes, as parameters or inside them.
pub(crate) fn builtins(module: &Module, entry: &Function) -> Vec<BuiltIn> {
    let bindings = entry.arguments.iter().flat_map(|argument| match &module.types[argument.ty].inner {
        TypeInner::Struct { members, .. } => members.iter().map(|member| &member.binding).collect(),
        _ => vec![&argument.binding],
    });
    bindings
        .filter_map(|binding| if let Some(Binding::BuiltIn(builtin)) = *binding { Some(builtin) } else { None })
        .collect()
}

/// The blocks directly inside `statement`.
pub(crate) fn blocks(statement: &Statement) -> Vec<&Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        _ => Vec::new(),
    }
}

/// Visits every statement in `block`, however deep.
pub(crate) fn walk<'a>(block: &'a Block, visit: &mut impl FnMut(&'a Statement, Span)) {
    for (statement, span) in block.span_iter() {
        visit(statement, *span);
        blocks(statement).into_iter().for_each(|inner| walk(inner, visit));
    }
}

/// The variable or argument that `pointer` points into.
pub(crate) fn root(function: &Function, mut pointer: Expr) -> &Expression {
    while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } = function.expressions[pointer] {
        pointer = base;
    }
    &function.expressions[pointer]
}

/// The values that `expression` is made from. An array's length is not made from its contents.
pub(crate) fn operands(expression: &Expression) -> Vec<Expr> {
    match expression {
        Expression::ArrayLength(_) => Vec::new(),
        _ => crate::specialise::operands_mut(&mut expression.clone()).into_iter().map(|operand| *operand).collect(),
    }
}
