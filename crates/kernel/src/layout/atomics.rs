//! Which uses of storage atomics give one GPU's answer when each piece has atomics of its own.

use tabswarm_protocol::{ErrorCode, OutputKind, ReduceOp, Role, Scalar, ShaderTask, SwarmError};

use crate::{
    Member, Type,
    analysis::{AtomicOp, AtomicUse, Global},
    binding_error,
    kernel::Kernel,
    parse::error_at,
    types::Elements,
};

/// Refuses an output with no merge whose atomics would be lost in a merge of plain words.
pub(crate) fn check_splittable(kernel: &Kernel, global: &Global) -> Result<(), SwarmError> {
    check_results_unused(kernel, global)?;
    let Some(atomic) = global.atomics.iter().find(|atomic| atomic.op != AtomicOp::Store) else { return Ok(()) };
    let problem = format!("is changed with {}, so its pieces must be merged; {}", atomic.op.wgsl(), advice(global));
    Err(refusal(kernel, global, atomic, &problem))
}

pub(super) fn check_merge(kernel: &Kernel, global: &Global, op: ReduceOp, scalar: Scalar) -> Result<(), SwarmError> {
    let merge = merge_name(op);
    let Some(declared) = global.atomic_scalar() else {
        let ty = global.ty().map(Type::to_string).unwrap_or_default();
        let message = format!(
            "`{}` has the merge {merge}, but a {ty} is not all atomics of one type; leave `merge` out, or give the \
             atomics a variable of their own",
            global.name
        );
        return Err(SwarmError::new(ErrorCode::NotSplittable, message));
    };
    if scalar == Scalar::F32 {
        return check_float_merge(kernel, global, op);
    }
    if scalar != declared {
        return Err(super::misfit(global));
    }
    check_results_unused(kernel, global)?;
    global.atomics.iter().find(|atomic| !atomic.op.merges().contains(&op)).map_or(Ok(()), |atomic| {
        let problem = format!("is changed with {}, which the merge {merge} does not fit", atomic.op.wgsl());
        Err(refusal(kernel, global, atomic, &format!("{problem}; {}", advice(global))))
    })
}

/// WGSL has no float atomics, so a kernel loads the word and swaps in a new one until that holds.
fn check_float_merge(kernel: &Kernel, global: &Global, op: ReduceOp) -> Result<(), SwarmError> {
    if !matches!(op, ReduceOp::Sum | ReduceOp::Min | ReduceOp::Max) {
        let problem = format!("holds floats, which cannot have the merge {}; use sum, min or max", merge_name(op));
        return Err(binding_error(&global.name, problem));
    }
    let is_swap = |op| matches!(op, AtomicOp::Load | AtomicOp::Exchange | AtomicOp::CompareExchange);
    global.atomics.iter().find(|atomic| !is_swap(atomic.op)).map_or(Ok(()), |atomic| {
        let problem = format!(
            "is marked `as: \"f32\"`, but {} treats its words as integers; update floats with \
             atomicCompareExchangeWeak, or leave `as` out",
            atomic.op.wgsl()
        );
        Err(refusal(kernel, global, atomic, &problem))
    })
}

/// The array of an append output: the variable, or the last member of its struct.
pub(crate) fn records(ty: &Type) -> Option<Elements<'_>> {
    match ty {
        Type::Struct { members, .. } => {
            let last = members.last().filter(|last| matches!(last.ty, Type::Array { .. }))?;
            Some(Elements { offset_bytes: last.offset_bytes.into(), ..last.ty.elements()? })
        }
        _ => ty.elements(),
    }
}

/// Gives the offset of the records. A counter in the same variable comes before them, at its start.
pub(super) fn check_append(
    kernel: &Kernel,
    task: &ShaderTask,
    global: &Global,
    record_bytes: u32,
    counter: &str,
) -> Result<u64, SwarmError> {
    let ty = global.ty().ok_or_else(|| super::misfit(global))?;
    let records = records(ty).filter(|records| records.stride_bytes == u64::from(record_bytes));
    let records = records.filter(|records| !records.ty.has(&|_, is_atomic| is_atomic));
    let records = records.ok_or_else(|| binding_error(&global.name, "must be an array of records without atomics"))?;
    let is_separate = task.bindings.iter().any(|binding| binding.name == counter && binding.role == Role::Counter);
    match ty {
        _ if records.offset_bytes == 0 && is_separate => Ok(0),
        Type::Struct { members, .. } if matches!(&members[..], [Member { name, ty: Type::Scalar { is_atomic: true, .. }, .. }, _] if name == counter) => {
            check_only_added_to(kernel, global).map(|()| records.offset_bytes)
        }
        _ => Err(binding_error(
            &global.name,
            format!(
                "has the counter `{counter}`, which must be an atomic that the kernel uses: a variable of its own, or \
                 the only member before the records in their struct"
            ),
        )),
    }
}

pub(super) fn check_counter(kernel: &Kernel, task: &ShaderTask, global: &Global) -> Result<(), SwarmError> {
    let is_its_own = |kind: &OutputKind| matches!(kind, OutputKind::Append { counter, .. } if *counter == global.name);
    if task.outputs().filter(|(_, output)| is_its_own(&output.kind)).count() != 1 {
        return Err(binding_error(&global.name, "must count for one append output; put parallel arrays in one struct"));
    }
    if global.atomic_scalar().is_none() || global.ty().is_none_or(|ty| ty.size_bytes() != 4) {
        return Err(binding_error(&global.name, "is a counter, so it must be a single atomic<u32>"));
    }
    check_only_added_to(kernel, global)
}

fn check_only_added_to(kernel: &Kernel, global: &Global) -> Result<(), SwarmError> {
    global.atomics.iter().find(|atomic| atomic.op != AtomicOp::Add).map_or(Ok(()), |atomic| {
        let problem =
            format!("counts the records of one piece, so {} means nothing; use only atomicAdd", atomic.op.wgsl());
        Err(refusal(kernel, global, atomic, &problem))
    })
}

fn check_results_unused(kernel: &Kernel, global: &Global) -> Result<(), SwarmError> {
    global.atomics.iter().find(|atomic| atomic.is_result_used).map_or(Ok(()), |atomic| {
        let problem = format!(
            "is read through the result of {}, which depends on what other workgroups did first. Use `append(...)` to \
             hand out slots, `as: \"f32\"` with a merge to update floats, or `strategy: \"single\"` with no merge",
            atomic.op.wgsl()
        );
        Err(refusal(kernel, global, atomic, &problem))
    })
}

fn advice(global: &Global) -> String {
    match &global.merges()[..] {
        [] => "give each kind of atomic operation a variable of its own, with only atomics in it".to_owned(),
        merges => {
            format!("set `merge` to {}", merges.iter().map(|&op| merge_name(op)).collect::<Vec<_>>().join(" or "))
        }
    }
}

fn merge_name(op: ReduceOp) -> String {
    format!("\"{op:?}\"").to_lowercase()
}

fn refusal(kernel: &Kernel, global: &Global, atomic: &AtomicUse, problem: &str) -> SwarmError {
    error_at(ErrorCode::NotSplittable, &kernel.source, atomic.span, format!("`{}` {problem}", global.name))
}
