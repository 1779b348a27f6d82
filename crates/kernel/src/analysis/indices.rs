//! Follows a kernel's integers from its builtins and inputs to the indices of its arrays.

use std::{cell::Cell, collections::BTreeMap, rc::Rc};

use naga::{
    BinaryOperator as Op, Binding, BuiltIn, Expression, Function, GlobalVariable, Handle, Literal, LocalVariable,
    Module, Scalar, ScalarKind, Statement, TypeInner, valid::FunctionInfo,
};
use tabswarm_protocol::Grid;

use super::{
    Affine, Expr, Place,
    affine::{LOCAL, SLOT, WORKGROUP},
    blocks,
    counted::{ForLoop, walk_writes},
    place::{pointee, stride_bytes},
    root,
};
use crate::kernel::Kernel;

/// A function is followed afresh for each call. Past this many expressions, nothing is known.
const MAX_STEPS: usize = 1 << 18;

type Variable = Handle<GlobalVariable>;

/// One load, store or atomic.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Access {
    /// Into the first array on its way.
    pub index: Option<Affine>,
    pub is_atomic: bool,
}

/// What is known beside the kernel.
pub(crate) struct Given<'a> {
    pub grid: &'a Grid,
    /// Of buffers that the kernel does not write.
    pub contents: BTreeMap<Variable, &'a [u8]>,
    /// Is set if an integer is looked for in contents that are empty.
    pub has_missed: &'a Cell<bool>,
    /// The word whose `atomicAdd` gives the slot.
    pub counter: Option<(Variable, u64)>,
}

pub(crate) type Accesses = BTreeMap<Variable, Vec<Access>>;

/// The accesses to each variable, unless the kernel is too large to follow.
pub(crate) fn accesses(kernel: &Kernel, given: &Given<'_>) -> Option<Accesses> {
    let mut follower = Follower { kernel, module: &kernel.module, given, found: BTreeMap::new(), steps: 0 };
    let entry = &kernel.entry().function;
    let arguments = entry.arguments.iter().map(|argument| match &kernel.module.types[argument.ty].inner {
        TypeInner::Struct { members, .. } => {
            Value::Parts(members.iter().map(|member| builtin(given.grid, member.binding.as_ref())).collect())
        }
        _ => builtin(given.grid, argument.binding.as_ref()),
    });
    follower.call(entry, kernel.info.get_entry_point(0), arguments.collect());
    (follower.steps <= MAX_STEPS).then_some(follower.found)
}

#[derive(Debug, Clone, Default)]
enum Value {
    #[default]
    Unknown,
    Number(Affine),
    /// Of a vector or a struct.
    Parts(Rc<[Value]>),
    /// What one of the given buffers holds at an offset, or a pointer to that.
    Input(Variable, u64),
}

impl Value {
    fn of(number: Option<Affine>) -> Self {
        number.map_or(Self::Unknown, Self::Number)
    }

    fn number(&self) -> Option<Affine> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    /// A lone number stands for each component of a vector.
    fn part(&self, index: usize) -> Self {
        if let Self::Parts(parts) = self {
            parts.get(index).cloned().unwrap_or_default()
        } else {
            Self::of(self.number())
        }
    }
}

fn builtin(grid: &Grid, binding: Option<&Binding>) -> Value {
    let vector =
        |side: &dyn Fn(usize) -> Option<Affine>| Value::Parts((0..3).map(|axis| Value::of(side(axis))).collect());
    let [workgroup, local] = [WORKGROUP, LOCAL].map(|first| move |axis: usize| Some(Affine::variable(first + axis)));
    let global = |axis| Affine::global_id(grid, axis);
    match binding {
        Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)) => vector(&global),
        Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => vector(&workgroup),
        Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)) => vector(&local),
        Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)) => {
            vector(&|axis| Some(Affine::constant(grid.workgroups()[axis])))
        }
        Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)) => {
            Value::of(Affine::numbered(local, grid.workgroup_size))
        }
        // These two stand in for the linear indices.
        Some(Binding::BuiltIn(BuiltIn::InstanceIndex)) => Value::of(Affine::numbered(workgroup, grid.workgroups())),
        Some(Binding::BuiltIn(BuiltIn::VertexIndex)) => {
            let sides = [0, 1, 2].map(|axis| grid.workgroups()[axis].saturating_mul(grid.workgroup_size[axis]));
            Value::of(Affine::numbered(global, sides))
        }
        _ => Value::Unknown,
    }
}

struct Follower<'a> {
    kernel: &'a Kernel,
    module: &'a Module,
    given: &'a Given<'a>,
    found: Accesses,
    steps: usize,
}

/// One call of a function.
struct Frame<'a> {
    function: &'a Function,
    info: &'a FunctionInfo,
    arguments: Vec<Value>,
    values: Vec<Option<Value>>,
    /// How many statements write each local, and the present values of those that are known.
    writes: Vec<usize>,
    locals: BTreeMap<Handle<LocalVariable>, Value>,
    returned: Vec<Value>,
    loops: usize,
}

impl<'a> Follower<'a> {
    fn call(&mut self, function: &'a Function, info: &'a FunctionInfo, arguments: Vec<Value>) -> Value {
        self.steps += function.expressions.len() + 1;
        if self.steps > MAX_STEPS {
            return Value::Unknown;
        }
        let (values, mut writes) = (vec![None; function.expressions.len()], vec![0; function.local_variables.len()]);
        walk_writes(function, &function.body, &mut |local| writes[local.index()] += 1);
        let (locals, returned) = Default::default();
        let mut frame = Frame { function, info, arguments, values, writes, locals, returned, loops: 0 };
        self.block(&mut frame, &function.body);
        if frame.returned.len() == 1 { frame.returned.remove(0) } else { Value::Unknown }
    }

    fn block(&mut self, frame: &mut Frame<'a>, block: &'a [Statement]) {
        let mut assigned = Vec::new();
        for (position, statement) in block.iter().enumerate() {
            match *statement {
                Statement::Emit(ref range) => {
                    for handle in range.clone() {
                        frame.values[handle.index()] = Some(self.work_out(frame, handle));
                    }
                }
                Statement::Store { pointer, value } => match frame.function.expressions[pointer] {
                    Expression::LocalVariable(local) if frame.writes[local.index()] == 1 => {
                        let value = self.value(frame, value);
                        frame.locals.insert(local, value);
                        assigned.push(local);
                    }
                    _ => self.note(frame, pointer),
                },
                Statement::Atomic { pointer, result, .. } => {
                    self.note(frame, pointer);
                    let word = Place::of(self.module, frame.function, frame.info, pointer).word();
                    if let (Some(result), &Expression::GlobalVariable(variable)) =
                        (result, root(frame.function, pointer))
                        && word.is_some_and(|word| self.given.counter == Some((variable, word)))
                    {
                        frame.values[result.index()] = Some(Value::Number(Affine::variable(SLOT)));
                    }
                }
                Statement::Call { function, ref arguments, result } => {
                    let arguments = arguments.iter().map(|&argument| self.value(frame, argument)).collect();
                    let value = self.call(&self.module.functions[function], &self.kernel.info[function], arguments);
                    result.into_iter().for_each(|result| frame.values[result.index()] = Some(value.clone()));
                }
                Statement::Return { value: Some(value) } => {
                    let value = self.value(frame, value);
                    frame.returned.push(value);
                }
                Statement::Loop { ref body, ref continuing, .. } => {
                    self.repeat(frame, statement, &block[..position], [body, continuing])
                }
                _ => blocks(statement).into_iter().for_each(|inner| self.block(frame, inner)),
            }
        }
        assigned.iter().for_each(|local| _ = frame.locals.remove(local));
    }

    /// In the body of a `for`, its counter has a range.
    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        statement: &'a Statement,
        before: &[Statement],
        [body, continuing]: [&'a [Statement]; 2],
    ) {
        self.steps += frame.function.expressions.len() / 8;
        let shape = ForLoop::recognise(self.module, frame.function, statement).filter(|_| self.steps <= MAX_STEPS);
        let (test, rest) = body.split_at(shape.as_ref().map_or(0, |shape| shape.test.len()));
        self.block(frame, test);
        if let Some(shape) = &shape {
            let ((op, counter, bound), is_by_one) = (shape.comparison, shape.counted().is_some());
            let last = Affine::constant(op == Op::LessEqual);
            let end = self.value(frame, bound).number().filter(|_| matches!(op, Op::Less | Op::LessEqual));
            let start = shape.start(before, frame.loops > 0).filter(|_| is_by_one);
            let start = start.and_then(|start| self.value(frame, start).number());
            let is_unsigned = pointee(self.module, frame.info, counter).scalar_kind() == Some(ScalarKind::Uint);
            let range = end.and_then(|end| end.plus(last)).and_then(|end| {
                let is_plain = end.as_range().is_none_or(|(low, _)| low >= 0);
                let from_zero = || Affine::constant(0).up_to(end).filter(|_| is_unsigned);
                start.and_then(|start| start.up_to(end)).or_else(from_zero).filter(|_| is_plain)
            });
            frame.locals.insert(shape.counter, Value::of(range));
        }
        frame.loops += 1;
        self.block(frame, rest);
        shape.iter().for_each(|shape| _ = frame.locals.remove(&shape.counter));
        self.block(frame, continuing);
        shape.iter().for_each(|shape| _ = frame.locals.remove(&shape.counter));
        frame.loops -= 1;
    }

    fn note(&mut self, frame: &mut Frame<'a>, pointer: Expr) {
        let Expression::GlobalVariable(variable) = *root(frame.function, pointer) else { return };
        let (mut step, mut index) = (pointer, None);
        while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } =
            frame.function.expressions[step]
        {
            index = match (pointee(self.module, frame.info, base), &frame.function.expressions[step]) {
                (TypeInner::Array { .. }, &Expression::Access { index, .. }) => self.value(frame, index).number(),
                (TypeInner::Array { .. }, &Expression::AccessIndex { index, .. }) => Some(Affine::constant(index)),
                _ => index,
            };
            step = base;
        }
        let is_atomic = matches!(pointee(self.module, frame.info, pointer), TypeInner::Atomic(_));
        self.found.entry(variable).or_default().push(Access { index, is_atomic });
    }

    fn value(&mut self, frame: &mut Frame<'a>, handle: Expr) -> Value {
        if frame.values[handle.index()].is_none() {
            frame.values[handle.index()] = Some(self.work_out(frame, handle));
        }
        frame.values[handle.index()].clone().unwrap_or_default()
    }

    fn work_out(&mut self, frame: &mut Frame<'a>, handle: Expr) -> Value {
        let (function, info) = (frame.function, frame.info);
        let inner = info[handle].ty.inner_with(&self.module.types);
        let is_integer = |inner: &TypeInner| matches!(inner.scalar(), Some(Scalar::U32 | Scalar::I32));
        let len = |inner: &TypeInner| if let TypeInner::Vector { size, .. } = *inner { size as usize } else { 1 };
        let each = |component: &mut dyn FnMut(usize) -> Value| match inner {
            TypeInner::Scalar(_) => component(0),
            _ => Value::Parts((0..len(inner)).map(component).collect()),
        };
        let value = match function.expressions[handle] {
            Expression::FunctionArgument(position) => frame.arguments[position as usize].clone(),
            Expression::GlobalVariable(variable) if self.given.contents.contains_key(&variable) => {
                Value::Input(variable, 0)
            }
            Expression::Load { pointer } => match function.expressions[pointer] {
                Expression::LocalVariable(local) => match function.local_variables[local].init {
                    Some(init) if frame.writes[local.index()] == 0 => self.value(frame, init),
                    _ => frame.locals.get(&local).cloned().unwrap_or_default(),
                },
                _ => {
                    self.note(frame, pointer);
                    Some(self.value(frame, pointer)).filter(|it| matches!(it, Value::Input(..))).unwrap_or_default()
                }
            },
            Expression::AccessIndex { base, index } => {
                match (self.value(frame, base), pointee(self.module, info, base)) {
                    (Value::Input(variable, at), TypeInner::Struct { members, .. }) => {
                        Value::Input(variable, at + u64::from(members[index as usize].offset))
                    }
                    (Value::Input(variable, at), outer) => {
                        Value::Input(variable, at.saturating_add(u64::from(index) * stride_bytes(outer)))
                    }
                    (whole, _) => whole.part(index as usize),
                }
            }
            _ if !is_integer(inner) => Value::Unknown,
            Expression::Literal(literal) => integer(literal),
            Expression::Constant(constant) => self.constant(self.module.constants[constant].init),
            Expression::ZeroValue(_) => each(&mut |_| Value::Number(Affine::constant(0))),
            Expression::Splat { value, .. } => self.value(frame, value),
            Expression::As { expr, .. } | Expression::Bitcast { expr, .. }
                if is_integer(pointee(self.module, info, expr)) =>
            {
                self.value(frame, expr)
            }
            Expression::Swizzle { vector, pattern, .. } => {
                let whole = self.value(frame, vector);
                each(&mut |component| whole.part(pattern[component] as usize))
            }
            Expression::Compose { ref components, .. } => {
                let wholes: Vec<_> = components.iter().map(|&part| (self.value(frame, part), part)).collect();
                let parts = wholes
                    .iter()
                    .flat_map(|(whole, part)| (0..len(pointee(self.module, info, *part))).map(|at| whole.part(at)));
                Value::Parts(parts.collect())
            }
            Expression::Binary { op, left, right } => {
                let (left, right) = (self.value(frame, left), self.value(frame, right));
                let is_unsigned = inner.scalar_kind() == Some(ScalarKind::Uint);
                each(&mut |at| Value::of(binary(op, left.part(at).number(), right.part(at).number(), is_unsigned)))
            }
            _ => Value::Unknown,
        };
        match (&value, inner) {
            (&Value::Input(variable, at), TypeInner::Scalar(_) | TypeInner::Vector { .. }) => each(&mut |component| {
                let contents = self.given.contents[&variable];
                self.given.has_missed.update(|so_far| so_far || (contents.is_empty() && is_integer(inner)));
                let bytes = usize::try_from(at).ok().and_then(|at| contents.get(at..)?.get(4 * component..));
                let word = bytes.and_then(|bytes| bytes.first_chunk()).filter(|_| is_integer(inner));
                Value::of(word.map(|&word| Affine::constant(i32::from_le_bytes(word))))
            }),
            _ => value,
        }
    }

    fn constant(&self, handle: Expr) -> Value {
        match self.module.global_expressions[handle] {
            Expression::Literal(literal) => integer(literal),
            Expression::Constant(constant) => self.constant(self.module.constants[constant].init),
            Expression::Splat { value, .. } => self.constant(value),
            Expression::Compose { ty, ref components } => match self.module.types[ty].inner {
                TypeInner::Vector { size, .. } if components.len() == size as usize => {
                    Value::Parts(components.iter().map(|&part| self.constant(part)).collect())
                }
                _ => Value::Unknown,
            },
            _ => Value::Unknown,
        }
    }
}

fn integer(literal: Literal) -> Value {
    Value::of(super::counted::integer(literal).map(Affine::constant))
}

fn binary(op: Op, left: Option<Affine>, right: Option<Affine>, is_unsigned: bool) -> Option<Affine> {
    let [a, b] = [left, right].map(|side| side.and_then(Affine::as_constant));
    // Only of these is it sure that they have not wrapped.
    let [small_a, small_b] = [a, b].map(|side| side.filter(|side| (0..=i32::MAX.into()).contains(side)));
    match op {
        Op::Add => left?.plus(right?),
        Op::Subtract => left?.plus(right?.times(-1)?),
        Op::Multiply => b.map_or_else(|| right?.times(a?), |factor| left?.times(factor)),
        Op::ShiftLeft => left?.times(1 << (b? & 31)),
        Op::ShiftRight => Some(Affine::constant(small_a? >> (b? & 31))),
        Op::Divide => small_a?.checked_div(small_b?).map(Affine::constant),
        Op::Modulo if is_unsigned => small_b.filter(|&side| side > 0).map(|side| Affine::between(0, side - 1)),
        Op::And => small_b.or(small_a).map(|mask| Affine::between(0, mask)),
        _ => None,
    }
}
