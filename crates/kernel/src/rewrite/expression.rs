//! Values.

use naga::{
    BinaryOperator, Expression, MathFunction, RelationalFunction, TypeInner, UnaryOperator, common::wgsl::TryToWgsl,
};

use super::{Printed, Printer, unsupported, within_bounds};
use crate::analysis::{Expr, operands};

impl Printer<'_> {
    /// How to refer to an expression that is in scope.
    pub fn value(&self, handle: Expr) -> Printed<String> {
        match self.function.expressions[handle] {
            _ if self.is_named[handle.index()] => Ok(format!("e{}", handle.index())),
            Expression::FunctionArgument(position) => Ok(format!("a{position}")),
            _ if self.is_pointer(handle) => Ok(format!("&{}", self.place(handle)?.reference)),
            Expression::GlobalVariable(global) => Ok(self.context.global(global)),
            _ => self.context.constant(&self.function.expressions, handle),
        }
    }

    pub fn values(&self, handles: impl IntoIterator<Item = Expr>) -> Printed<String> {
        Ok(handles.into_iter().map(|handle| self.value(handle)).collect::<Printed<Vec<_>>>()?.join(", "))
    }

    pub fn type_of(&self, handle: Expr) -> Printed<String> {
        self.context.resolved_name(&self.info[handle].ty)
    }

    /// Declares `handle` as `text`.
    pub fn name(&mut self, handle: Expr, text: &str) -> Printed {
        emit!(self.out, "let e{} = {text};", handle.index());
        self.is_named[handle.index()] = true;
        within_bounds(self.out)
    }

    /// Works out `handle` here. A pointer is spelled out where it is used instead.
    pub fn evaluate(&mut self, handle: Expr) -> Printed {
        if self.is_pointer(handle) {
            return Ok(());
        }
        self.prepare_texel(handle)?;
        if self.context.is_portable {
            if let Some(text) = self.portable(handle)? {
                return self.name(handle, &text);
            }
            self.carry_unsettled(handle)?;
        }
        let text = match self.function.expressions[handle] {
            Expression::Load { pointer } => self.load(handle, pointer)?,
            Expression::Math { fun: MathFunction::Modf | MathFunction::Frexp, .. } => {
                let text = self.formula(handle)?;
                self.builtin_struct(handle, &text)?
            }
            _ => self.formula(handle)?,
        };
        self.name(handle, &text)
    }

    /// Copies the struct that the builtin `call` returns, whose type WGSL cannot name, into one that it can.
    pub fn builtin_struct(&mut self, handle: Expr, call: &str) -> Printed<String> {
        let TypeInner::Struct { members, .. } = self.inner(handle) else { return Ok(call.to_owned()) };
        emit!(self.out, "let r{} = {call};", handle.index());
        let names = members.iter().filter_map(|member| member.name.as_deref());
        let fields: Vec<_> = names.map(|name| format!("r{}.{name}", handle.index())).collect();
        Ok(format!("{}({})", self.type_of(handle)?, fields.join(", ")))
    }

    fn is_pointer(&self, handle: Expr) -> bool {
        self.inner(handle).pointer_space().is_some()
    }

    pub fn formula(&self, handle: Expr) -> Printed<String> {
        self.formula_of(handle, &|operand| self.value(operand))
    }

    /// With `value` to refer to each operand.
    pub fn formula_of(&self, handle: Expr, value: &dyn Fn(Expr) -> Printed<String>) -> Printed<String> {
        use Expression as E;
        let expression = &self.function.expressions[handle];
        let list = |handles: &[Expr]| {
            Printed::Ok(handles.iter().map(|&it| value(it)).collect::<Printed<Vec<_>>>()?.join(", "))
        };
        let call = |callee: &str| Ok(format!("{callee}({})", list(&operands(expression))?));
        Ok(match *expression {
            E::Compose { .. } | E::Splat { .. } | E::As { .. } => return call(&self.type_of(handle)?),
            E::Bitcast { .. } => return call(&format!("bitcast<{}>", self.type_of(handle)?)),
            // Many devices work it out from exponentials, which overflow to NaN.
            E::Math { fun: MathFunction::Tanh, arg, .. } => {
                let (x, ty) = (value(arg)?, self.type_of(handle)?);
                let far = if self.inner(handle).scalar() == Some(naga::Scalar::F16) { 4.6 } else { 10.0 };
                format!("select(tanh({x}), sign({x}), abs({x}) > {ty}({far:?}))")
            }
            E::Math { fun, .. } => return call(fun.try_to_wgsl().ok_or_else(|| unsupported("a function"))?),
            E::Relational { fun: RelationalFunction::All, .. } => return call("all"),
            E::Relational { fun: RelationalFunction::Any, .. } => return call("any"),
            E::Select { condition, accept, reject } => format!("select({})", list(&[reject, accept, condition])?),
            E::Access { base, index } => {
                format!("{}[{}]", value(base)?, self.clamped(format!("u32({})", value(index)?), base)?)
            }
            E::AccessIndex { base, index } => match self.inner(base) {
                TypeInner::Struct { .. } => format!("{}.m{index}", value(base)?),
                _ => format!("{}[{index}]", value(base)?),
            },
            E::Swizzle { size, vector, pattern } => {
                let letters =
                    pattern[..size as usize].iter().map(|&component| ['x', 'y', 'z', 'w'][component as usize]);
                format!("{}.{}", value(vector)?, letters.collect::<String>())
            }
            E::Unary { op, expr } => {
                let sign = match op {
                    UnaryOperator::Negate => '-',
                    UnaryOperator::LogicalNot => '!',
                    UnaryOperator::BitwiseNot => '~',
                };
                format!("{sign}{}", value(expr)?)
            }
            // WGSL takes the count modulo 32, and not every compiler does.
            E::Binary { op: op @ (BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight), left, right } => {
                format!("{} {} ({} & {}(31))", value(left)?, sign(op), value(right)?, self.type_of(right)?)
            }
            E::Binary { op, left, right } => format!("{} {} {}", value(left)?, sign(op), value(right)?),
            E::ArrayLength(pointer) => {
                let (position, _) = self.buffer(pointer).ok_or_else(|| unsupported("an `arrayLength`"))?;
                format!("piece.spans[{position}].len")
            }
            E::ImageLoad { .. } | E::ImageQuery { .. } | E::ImageSample { .. } => self.texture_formula(handle)?,
            _ => self.context.constant(&self.function.expressions, handle)?,
        })
    }
}

fn sign(op: BinaryOperator) -> &'static str {
    match op {
        BinaryOperator::Add => "+",
        BinaryOperator::Subtract => "-",
        BinaryOperator::Multiply => "*",
        BinaryOperator::Divide => "/",
        BinaryOperator::Modulo => "%",
        BinaryOperator::Equal => "==",
        BinaryOperator::NotEqual => "!=",
        BinaryOperator::Less => "<",
        BinaryOperator::LessEqual => "<=",
        BinaryOperator::Greater => ">",
        BinaryOperator::GreaterEqual => ">=",
        BinaryOperator::And => "&",
        BinaryOperator::ExclusiveOr => "^",
        BinaryOperator::InclusiveOr => "|",
        BinaryOperator::LogicalAnd => "&&",
        BinaryOperator::LogicalOr => "||",
        BinaryOperator::ShiftLeft => "<<",
        BinaryOperator::ShiftRight => ">>",
    }
}
