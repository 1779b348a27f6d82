//! Loads, stores and atomics.
//!
//! WebGPU lets an index past a buffer's array reach any element or none, and devices differ. Unguarded shaders rely on
//! none, and replicas must agree, so here such a read gives zero and such a write is dropped.

use naga::{AtomicFunction, Expression, ScalarKind, TypeInner};

use super::{Printed, Printer, unsupported};
use crate::{
    Slot,
    analysis::{AtomicOp, Expr, root},
};

/// Where a pointer points.
pub(super) struct Place {
    pub reference: String,
    /// The same place as a count of words from the start of the buffer.
    word: String,
    /// All must hold for the place to exist.
    guards: Vec<String>,
    /// A statement that reports the access if it is inside the array but outside the piece's part.
    part_check: String,
}

/// What is known of an index.
#[derive(Clone, Copy)]
enum Index {
    Constant(u32),
    /// A loop keeps it below the length of the buffer's runtime-sized array.
    Counted,
    Any,
}

/// Declares the function that adds a 64-bit `amount` to the two words that stand for one atomic. Each wrap of the low
/// word is seen by exactly one invocation, which carries it.
pub(super) fn declare_wide_add(out: &mut String, number: usize, words: &str) {
    emit!(
        out,
        "fn add{number}(word: u32, amount: vec2u) {{
  let before = atomicAdd(&{words}[2u * word], amount.x);
  let high = amount.y + u32(before + amount.x < before);
  if high != 0u {{ atomicAdd(&{words}[2u * word + 1u], high); }}
}}"
    );
}

impl<'a> Printer<'a> {
    /// The slot that `pointer` points into, and its position.
    pub fn buffer(&self, pointer: Expr) -> Option<(usize, &'a Slot)> {
        let Expression::GlobalVariable(global) = *root(self.function, pointer) else { return None };
        self.context.slot(global)
    }

    pub fn place(&self, pointer: Expr) -> Printed<Place> {
        let start =
            |reference| Place { reference, word: "0u".to_owned(), guards: Vec::new(), part_check: String::new() };
        match self.function.expressions[pointer] {
            Expression::GlobalVariable(global) => Ok(start(self.context.global(global))),
            Expression::LocalVariable(local) => Ok(start(format!("v{}", local.index()))),
            Expression::FunctionArgument(position) => Ok(start(format!("(*a{position})"))),
            Expression::Access { base, index } => {
                let is_known = self.counts_within(index, base);
                self.step(
                    base,
                    format!("u32({})", self.value(index)?),
                    if is_known { Index::Counted } else { Index::Any },
                )
            }
            Expression::AccessIndex { base, index } => self.step(base, format!("{index}u"), Index::Constant(index)),
            ref other => Err(unsupported(other)),
        }
    }

    /// The place at `index` within `base`.
    fn step(&self, base: Expr, mut index: String, known: Index) -> Printed<Place> {
        let mut place = self.place(base)?;
        let pointee = match *self.inner(base) {
            TypeInner::Pointer { base, .. } => Some(&self.context.module.types[base].inner),
            _ => None,
        };
        match (pointee, known, self.buffer(base)) {
            (Some(TypeInner::Struct { members, .. }), Index::Constant(member), _) => {
                place.reference += &format!(".m{member}");
                place.word += &format!(" + {}u", members[member as usize].offset / 4);
                return Ok(place);
            }
            (Some(&TypeInner::Array { size, stride, .. }), _, Some((position, slot))) => {
                let span = format!("piece.spans[{position}]");
                match self.context.array_len(size)? {
                    Some(_) if matches!(known, Index::Constant(_)) => {}
                    None if matches!(known, Index::Counted) && slot.item_bytes.is_none() => {}
                    Some(len) => place.guards.push(format!("({index} < {len}u)")),
                    None if slot.item_bytes.is_none() => place.guards.push(format!("({index} < {span}.len)")),
                    None => {
                        let guard = format!("({index} - {span}.first < {span}.count)");
                        place.part_check = format!(
                            "if !{guard} & ({index} < {span}.len) {{ {}.stray = vec2u({}u, {index}); }}\n",
                            self.context.status(),
                            position + 1
                        );
                        place.guards.push(guard);
                        index = format!("({index} - {span}.first)");
                    }
                }
                place.word += &format!(" + {index} * {}u", stride / 4);
            }
            _ => {}
        }
        place.reference += &format!("[{index}]");
        Ok(place)
    }

    /// The value at `pointer`, for the expression `handle`.
    pub fn load(&mut self, handle: Expr, pointer: Expr) -> Printed<String> {
        let (place, ty) = (self.place(pointer)?, self.type_of(handle)?);
        let read = match self.buffer(pointer) {
            // Nothing uses this value, or the merge would have been refused.
            Some((_, slot)) if slot.is_wide => return Ok(format!("{ty}()")),
            _ if self.is_atomic(pointer) => format!("atomicLoad(&{})", place.reference),
            _ => place.reference.clone(),
        };
        if place.guards.is_empty() {
            return Ok(read);
        }
        if matches!(self.inner(handle), TypeInner::Scalar(_) | TypeInner::Vector { .. }) {
            // Without a branch, a GPU can have several loads under way.
            self.out.push_str(&place.part_check);
            return Ok(format!("select({ty}(), {read}, {})", place.guards.join(" & ")));
        }
        self.guarded_value(handle, &place, &format!("{ty}()"), |_| Ok(read))
    }

    pub fn store(&mut self, pointer: Expr, value: Expr) -> Printed {
        let (place, value) = (self.place(pointer)?, self.value(value)?);
        let reference = &place.reference;
        let write = if self.is_atomic(pointer) {
            format!("atomicStore(&{reference}, {value});")
        } else {
            format!("{reference} = {value};")
        };
        self.guarded(&place, |_| Ok(write))
    }

    pub fn atomic(&mut self, pointer: Expr, function: AtomicFunction, value: Expr, result: Option<Expr>) -> Printed {
        let (place, op) = (self.place(pointer)?, AtomicOp::of(function));
        let compare = if let AtomicFunction::Exchange { compare } = function { compare } else { None };
        let call = match self.buffer(pointer) {
            Some((_, slot)) if slot.is_wide => {
                let number = self.context.kernel.globals[slot.global].handle.index();
                format!("add{number}({}, {})", place.word, self.wide_amount(op, value)?)
            }
            _ => format!("{}(&{}, {})", op.wgsl(), place.reference, self.values(compare.into_iter().chain([value]))?),
        };
        let Some(result) = result.filter(|&result| self.info[result].ref_count > 0) else {
            return self.guarded(&place, |_| Ok(call + ";"));
        };
        // An exchange past the array counts as made, so that a loop that retries it ends.
        let absent = format!("{}({})", self.type_of(result)?, if compare.is_some() { "0, true" } else { "" });
        let text = self.guarded_value(result, &place, &absent, |printer| printer.builtin_struct(result, &call))?;
        self.name(result, &text)
    }

    /// What `op` adds, as a 64-bit number in two's complement.
    fn wide_amount(&self, op: AtomicOp, value: Expr) -> Printed<String> {
        let is_signed = self.inner(value).scalar_kind() == Some(ScalarKind::Sint);
        let value = self.value(value)?;
        let (low, is_negative) = match (op, is_signed) {
            (AtomicOp::Sub, true) => (format!("0u - u32({value})"), format!("{value} > 0")),
            (AtomicOp::Sub, false) => (format!("0u - {value}"), format!("{value} > 0")),
            (_, true) => (format!("u32({value})"), format!("{value} < 0")),
            (_, false) => (value, "false".to_owned()),
        };
        Ok(format!("vec2u({low}, select(0u, 0xffffffffu, {is_negative}))"))
    }

    fn is_atomic(&self, pointer: Expr) -> bool {
        self.inner(pointer).is_atomic_pointer(&self.context.module.types)
    }

    /// Prints the statement that `print` gives, after any that it prints, to run only if `place` exists.
    fn guarded(&mut self, place: &Place, print: impl FnOnce(&mut Self) -> Printed<String>) -> Printed {
        self.out.push_str(&place.part_check);
        if !place.guards.is_empty() {
            self.out.push_str(&format!("if {} {{ ", place.guards.join(" & ")));
        }
        let statement = print(self)?;
        self.out.push_str(&statement);
        self.out.push_str(if place.guards.is_empty() { "\n" } else { " }\n" });
        Ok(())
    }

    /// A variable that holds what `present` gives if `place` exists, and otherwise `absent`.
    fn guarded_value(
        &mut self,
        handle: Expr,
        place: &Place,
        absent: &str,
        present: impl FnOnce(&mut Self) -> Printed<String>,
    ) -> Printed<String> {
        let variable = format!("t{}", handle.index());
        emit!(self.out, "var {variable} = {absent};");
        self.guarded(place, |printer| Ok(format!("{variable} = {};", present(printer)?)))?;
        Ok(variable)
    }
}
