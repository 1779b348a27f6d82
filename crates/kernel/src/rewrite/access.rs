//! Loads, stores and atomics.
//!
//! WebGPU lets an index past a buffer's array reach any element or none, and devices differ. Unguarded shaders rely on
//! none, and replicas must agree, so here such a read gives zero and such a write is dropped. If one of the job's items
//! made the write, it is reported too.

use naga::{AtomicFunction, Expression, ScalarKind, TypeInner};

use super::{Context, Printed, Printer, unsupported};
use crate::{
    Resource, Slot,
    analysis::{AtomicOp, Expr, Key, pointee, stride_bytes},
};

/// Where a pointer points.
pub(super) struct Place {
    pub reference: String,
    /// The same place as a count of bytes from the start of the variable, or of the piece's part of it.
    pub byte: String,
    /// All must hold for the place to exist.
    guards: Vec<String>,
    /// A statement that reports the access if it is inside the array but outside the piece's part.
    part_check: String,
    /// Each index into a buffer's array that may be past its end, with that end.
    ends: Vec<(String, String)>,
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
        self.context.layout.slot_at(self.context.kernel, self.function, pointer)
    }

    pub fn place(&self, pointer: Expr) -> Printed<Place> {
        let start = |reference| Place {
            reference,
            byte: "0u".to_owned(),
            guards: Vec::new(),
            part_check: String::new(),
            ends: Vec::new(),
        };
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
            _ => Err(unsupported("a pointer")),
        }
    }

    /// The place at `index` within `base`.
    fn step(&self, base: Expr, mut index: String, known: Index) -> Printed<Place> {
        let mut place = self.place(base)?;
        match (self.pointee(base), known, self.buffer(base)) {
            (TypeInner::Struct { members, .. }, Index::Constant(member), _) => {
                place.reference += &format!(".m{member}");
                place.byte += &format!(" + {}u", members[member as usize].offset);
                return Ok(place);
            }
            (&TypeInner::Array { size, .. }, _, Some((position, slot))) => {
                let span = format!("piece.spans[{position}]");
                let (len, guards) = (self.context.array_len(size)?, place.guards.len());
                let end = (index.clone(), len.map_or(format!("{span}.len"), |len| format!("{len}u")));
                match len {
                    Some(_) if matches!(known, Index::Constant(_)) => {}
                    None if matches!(known, Index::Counted) && slot.share.is_none() => {}
                    Some(len) => place.guards.push(format!("({index} < {len}u)")),
                    None if slot.share.is_none() => place.guards.push(format!("({index} < {span}.len)")),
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
                place.ends.extend((place.guards.len() > guards).then_some(end));
                let has_seats = slot.stride_bytes.is_some() && matches!(known, Index::Constant(_));
                if (slot.is_record || has_seats) && len.is_none() {
                    // An invocation's or an instance's own copy has a fixed size, which a constant index must not pass.
                    index = format!("min({index}, {span}.len - 1u)");
                }
            }
            (_, Index::Constant(_), _) => {}
            _ => index = self.clamped(index, base)?,
        }
        place.byte += &format!(" + {index} * {}u", stride_bytes(self.pointee(base)));
        place.reference += &format!("[{index}]");
        Ok(place)
    }

    /// `index`, held within `base`, which is no buffer's array. Devices may do anything with one past the end.
    pub fn clamped(&self, index: String, base: Expr) -> Printed<String> {
        let len = match *self.pointee(base) {
            TypeInner::Array { size, .. } => self.context.array_len(size)?,
            TypeInner::Vector { size, .. } | TypeInner::Matrix { columns: size, .. } => Some(size as u32),
            TypeInner::ValuePointer { size, .. } => size.map(|size| size as u32),
            _ => None,
        };
        Ok(len.map_or(index.clone(), |len| format!("min({index}, {}u)", len - 1)))
    }

    fn pointee(&self, handle: Expr) -> &'a TypeInner {
        pointee(self.context.module, self.info, handle)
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
        self.print_marks(&place, &self.read_marks(handle, pointer, &place));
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
        let place = self.place(pointer)?;
        self.print_marks(&place, &self.write_marks(pointer, &place, value));
        self.store_unsettled(pointer, &place.reference, value)?;
        let value = self.value(value)?;
        let reference = &place.reference;
        let write = if self.is_atomic(pointer) {
            format!("atomicStore(&{reference}, {value});")
        } else {
            format!("{reference} = {value};")
        };
        self.guarded(&place, |_| Ok(write))?;
        self.note_write(pointer, &place);
        Ok(())
    }

    /// Tells the status, or the search, what it needs to know of a write.
    fn note_write(&mut self, pointer: Expr, place: &Place) {
        let (Some((position, slot)), status) = (self.buffer(pointer), self.context.status()) else { return };
        let Context { kernel, module, layout, .. } = self.context;
        if slot.is_record
            && Key::at(module, self.function, self.info, pointer) != kernel.search.as_ref().map(|it| it.key)
        {
            emit!(self.out, "has_record = true;");
        }
        let mut ends = place.ends.iter();
        if let Some(number) = slot.append
            && let Some((index, _)) = ends.next().filter(|_| !self.is_at_slot(pointer))
        {
            emit!(self.out, "atomicMax(&{status}.ends[{number}], min({index}, 0xfffffffeu) + 1u);");
        }
        // An append that runs out of slots is cut smaller.
        for (index, end) in ends.filter(|_| layout.counts_items && slot.append.is_none()) {
            emit!(
                self.out,
                "if is_real & ({index} >= {end}) {{ {status}.past = vec2u(piece.label + {}u, {index}); }}",
                position + 1
            );
        }
    }

    /// Whether the first index on the way to `pointer` is just what an atomic has returned.
    fn is_at_slot(&self, mut pointer: Expr) -> bool {
        let mut is_so = false;
        while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } =
            self.function.expressions[pointer]
        {
            if let Expression::Access { index, .. } = self.function.expressions[pointer] {
                is_so = matches!(self.function.expressions[index], Expression::AtomicResult { .. });
            }
            pointer = base;
        }
        is_so
    }

    pub fn atomic(&mut self, pointer: Expr, function: AtomicFunction, value: Expr, result: Option<Expr>) -> Printed {
        let (place, op) = (self.place(pointer)?, AtomicOp::of(function));
        let compare = if let AtomicFunction::Exchange { compare } = function { compare } else { None };
        self.note_write(pointer, &place);
        let call = match self.buffer(pointer) {
            Some((_, slot)) if slot.is_record => {
                return self.update_own(&place, op, [compare.unwrap_or(value), value], result);
            }
            Some((_, slot)) if slot.is_wide => {
                let number = self.context.kernel.globals[slot.global].handle.index();
                format!("add{number}(({}) / 4u, {})", place.byte, self.wide_amount(op, value)?)
            }
            _ => format!("{}(&{}, {})", op.wgsl(), place.reference, self.values(compare.into_iter().chain([value]))?),
        };
        let result = result.filter(|&result| self.info[result].ref_count > 0);
        self.print_marks(&place, &self.atomic_marks(pointer, &place, function, result.is_some()));
        let Some(result) = result else {
            return self.guarded(&place, |_| Ok(call + ";"));
        };
        // An exchange past the array counts as made, so that a loop that retries it ends.
        let absent = format!("{}({})", self.type_of(result)?, if compare.is_some() { "0, true" } else { "" });
        let text = self.guarded_value(result, &place, &absent, |printer| printer.builtin_struct(result, &call))?;
        self.name(result, &text)
    }

    /// An atomic on the invocation's own copy of a search's record, with what it compares and its operand.
    fn update_own(&mut self, place: &Place, op: AtomicOp, operands: [Expr; 2], result: Option<Expr>) -> Printed {
        let (reference, [compared, value], ty) =
            (&place.reference, operands.map(|it| self.value(it)), self.type_of(operands[1])?);
        let (compared, value) = (compared?, value?);
        let new = match op {
            AtomicOp::Add => format!("{reference} + {value}"),
            AtomicOp::Sub => format!("{reference} - {value}"),
            AtomicOp::And => format!("{reference} & {value}"),
            AtomicOp::Or => format!("{reference} | {value}"),
            AtomicOp::Xor => format!("{reference} ^ {value}"),
            AtomicOp::Min => format!("min({reference}, {value})"),
            AtomicOp::Max => format!("max({reference}, {value})"),
            AtomicOp::CompareExchange => format!("select({reference}, {value}, {reference} == {compared})"),
            AtomicOp::Load | AtomicOp::Store | AtomicOp::Exchange => value,
        };
        if let Some(result) = result {
            let old = match op {
                AtomicOp::CompareExchange => {
                    format!("{}({reference}, {reference} == {compared})", self.type_of(result)?)
                }
                _ => format!("{ty}({reference})"),
            };
            self.name(result, &old)?;
        }
        self.guarded(place, |_| Ok(format!("{reference} = {new};")))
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

    /// What is bound read-only is declared without its atomics.
    fn is_atomic(&self, pointer: Expr) -> bool {
        let is_plain = self.buffer(pointer).is_some_and(|(_, slot)| matches!(slot.resource, Resource::ReadOnly(_)));
        !is_plain && self.inner(pointer).is_atomic_pointer(&self.context.module.types)
    }

    fn print_marks(&mut self, place: &Place, marks: &str) {
        match (marks, place.guards.join(" & ").as_str()) {
            ("", _) => {}
            (_, "") => emit!(self.out, "{marks}"),
            (_, guards) => emit!(self.out, "if {guards} {{ {marks} }}"),
        }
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
