//! f32 values in portable arithmetic: each operation is spelled out, scalar by scalar, in the `p_` functions.
//!
//! A computed value has two names. Further arithmetic takes `q`, in which a NaN has any bits, and everything else takes
//! `e`, in which it has one form. Values that are only moved keep their bits, since kernels pack integers into floats.

use naga::{BinaryOperator, Expression, MathFunction, Scalar, ScalarKind, TypeInner, UnaryOperator};

use super::{Printed, Printer, unsupported};
use crate::{
    Format,
    analysis::{Expr, operands, texture_format},
};

impl Printer<'_> {
    /// The text of `handle`, if it computes with f32.
    pub fn portable(&mut self, handle: Expr) -> Printed<Option<String>> {
        let expression = &self.function.expressions[handle];
        let is_f32 = |handle: &Expr| self.inner(*handle).scalar() == Some(Scalar::F32);
        if !operands(expression).iter().chain([&handle]).any(is_f32) {
            return Ok(None);
        }
        let scalars = match *expression {
            Expression::Unary { op: UnaryOperator::Negate, expr } => self.each("neg", &[expr])?,
            Expression::Binary { op, left, right } => self.binary(op, left, right)?,
            Expression::Math { fun: MathFunction::Transpose, .. } => return Ok(None),
            Expression::Math { fun: fun @ (MathFunction::Modf | MathFunction::Frexp), arg, .. } => {
                return self.split_in_two(handle, fun, arg).map(Some);
            }
            Expression::Math { fun, .. } => self.math(handle, fun, &operands(expression))?,
            Expression::As { expr, .. } => match [expr, handle].map(|side| self.inner(side).scalar()) {
                [Some(Scalar::U32), _] => self.each("from_u32", &[expr])?,
                [Some(Scalar::I32), _] => self.each("from_i32", &[expr])?,
                [_, Some(Scalar::U32)] => self.each("to_u32", &[expr])?,
                [_, Some(Scalar::I32)] => self.each("to_i32", &[expr])?,
                [_, Some(Scalar::BOOL)] => self.each("to_bool", &[expr])?,
                _ => return Ok(None),
            },
            Expression::ImageLoad { image, .. } => {
                let Some(format) = texture_format(self.context.kernel, self.context.layout, self.function, image)
                else {
                    return Ok(None);
                };
                let loaded = self.formula(handle)?;
                texel(format, &self.hold(handle, loaded))
            }
            _ => return Ok(None),
        };
        if self.inner(handle).scalar_kind() != Some(ScalarKind::Float) {
            return self.composed(handle, &scalars).map(Some);
        }
        let computed = self.composed(handle, &scalars)?;
        emit!(self.out, "let q{} = {computed};", handle.index());
        self.is_computed[handle.index()] = true;
        self.composed(handle, &self.each("settle", &[handle])?).map(Some)
    }

    /// `value` as a texture of `format` holds it exactly.
    pub fn portable_texel(&self, image: Expr, value: Expr) -> Printed<String> {
        let format = texture_format(self.context.kernel, self.context.layout, self.function, image);
        match format.filter(|format| format.sampled_as() == tabswarm_protocol::Scalar::F32) {
            Some(format) => Ok(format!("vec4f({})", texel(format, &self.value(value)?).join(", "))),
            None => self.value(value),
        }
    }

    /// The scalars of `handle`, column by column.
    fn scalars(&self, handle: Expr) -> Printed<Vec<String>> {
        let whole = self.unsettled(handle)?;
        Ok(match *self.inner(handle) {
            TypeInner::Vector { size, .. } => (0..size as u8).map(|row| format!("{whole}[{row}]")).collect(),
            TypeInner::Matrix { columns, rows, .. } => {
                let places = (0..columns as u8).flat_map(|column| (0..rows as u8).map(move |row| (column, row)));
                places.map(|(column, row)| format!("{whole}[{column}][{row}]")).collect()
            }
            _ => vec![whole],
        })
    }

    fn composed(&self, handle: Expr, scalars: &[String]) -> Printed<String> {
        Ok(format!("{}({})", self.type_of(handle)?, scalars.join(", ")))
    }

    /// Names a value that `handle` needs several times.
    fn hold(&mut self, handle: Expr, text: String) -> String {
        self.held += 1;
        let name = format!("q{}_{}", handle.index(), self.held);
        emit!(self.out, "let {name} = {text};");
        name
    }

    /// Calls a function on each component. A scalar among vectors stands for all of them.
    fn each(&self, function: &str, arguments: &[Expr]) -> Printed<Vec<String>> {
        let arguments = arguments.iter().map(|&argument| self.scalars(argument)).collect::<Printed<Vec<_>>>()?;
        Ok(each(function, &arguments.iter().map(Vec::as_slice).collect::<Vec<_>>()))
    }

    fn binary(&self, op: BinaryOperator, left: Expr, right: Expr) -> Printed<Vec<String>> {
        use BinaryOperator as B;
        let sides = |handle| match *self.inner(handle) {
            TypeInner::Matrix { columns, rows, .. } => Some([columns, rows].map(|side| side as usize)),
            _ => None,
        };
        let is_scalar = |handle| matches!(self.inner(handle), TypeInner::Scalar(_));
        if op == B::Multiply && sides(left).or(sides(right)).is_some() && !is_scalar(left) && !is_scalar(right) {
            // A vector is a row on the left, and a column on the right.
            let (a, b) = (self.scalars(left)?, self.scalars(right)?);
            let [depth, height] = sides(left).unwrap_or([a.len(), 1]);
            let row = |index| a.iter().skip(index).step_by(height).cloned().collect::<Vec<_>>();
            return Ok(b.chunks(depth).flat_map(|column| (0..height).map(|index| dot(&row(index), column))).collect());
        }
        let function = match op {
            B::Add => "add",
            B::Subtract => "sub",
            B::Multiply => "mul",
            B::Divide => "div",
            B::Modulo => "rem",
            B::Equal => "eq",
            B::NotEqual => "ne",
            B::Less => "lt",
            B::LessEqual => "le",
            B::Greater => "gt",
            B::GreaterEqual => "ge",
            _ => return Err(unsupported("an operator")),
        };
        self.each(function, &[left, right])
    }

    fn math(&mut self, handle: Expr, function: MathFunction, arguments: &[Expr]) -> Printed<Vec<String>> {
        use MathFunction as M;
        let scalars = arguments.iter().map(|&argument| self.scalars(argument)).collect::<Printed<Vec<_>>>()?;
        let [a, b, c] = [0, 1, 2].map(|position| scalars.get(position).map_or(&[][..], Vec::as_slice));
        let mut hold = |text: String| [self.hold(handle, text)];
        Ok(match function {
            M::Dot => vec![dot(a, b)],
            M::Length => vec![length(a)],
            M::Distance => vec![length(&each("sub", &[a, b]).into_iter().flat_map(hold).collect::<Vec<_>>())],
            M::Normalize => each("div", &[a, &hold(length(a))]),
            M::Cross => {
                let component = |(y, z): (usize, usize)| minor([&a[y], &b[z], &a[z], &b[y]]);
                [(1, 2), (2, 0), (0, 1)].map(component).into()
            }
            M::FaceForward => each("pick", &[&hold(format!("p_lt({}, 0.0)", dot(b, c))), a, &each("neg", &[a])]),
            M::Reflect => each("fma", &[&hold(format!("p_mul(-2.0, {})", dot(b, a))), b, a]),
            M::Refract => {
                let ([cosine], ratio) = (hold(dot(b, a)), &c[0]);
                let sine_squared = format!("p_sub(1.0, p_mul({cosine}, {cosine}))");
                let [left] = hold(format!("p_sub(1.0, p_mul(p_mul({ratio}, {ratio}), {sine_squared}))"));
                let back = hold(format!("p_neg(p_fma({ratio}, {cosine}, p_sqrt({left})))"));
                let bent = each("fma", &[&back, b, &each("mul", &[c, a])]);
                each("pick", &[&[format!("p_lt({left}, 0.0)")], &["0.0".to_owned()], &bent])
            }
            M::Determinant => vec![determinant(&a.chunks(a.len().isqrt()).map(<[_]>::to_vec).collect::<Vec<_>>())],
            M::Pack4x8unorm | M::Pack2x16unorm => packed(a, |x, bits| format!("p_to_unorm({x}, {})", most(bits))),
            M::Pack4x8snorm | M::Pack2x16snorm => packed(a, |x, bits| format!("p_to_snorm({x}, {})", most(bits - 1))),
            M::Pack2x16float => packed(a, |x, _| format!("p_to_half({x})")),
            M::Unpack4x8unorm => unpacked(&a[0], 8, |steps| format!("p_from_unorm({steps}, {})", most(8))),
            M::Unpack2x16unorm => unpacked(&a[0], 16, |steps| format!("p_from_unorm({steps}, {})", most(16))),
            M::Unpack4x8snorm => unpacked(&signed(&a[0]), 8, |steps| format!("p_from_snorm({steps}, {})", most(7))),
            M::Unpack2x16snorm => unpacked(&signed(&a[0]), 16, |steps| format!("p_from_snorm({steps}, {})", most(15))),
            M::Unpack2x16float => unpacked(&a[0], 16, |half| format!("p_from_half({half})")),
            M::InverseSqrt => each("inverse_sqrt", &[a]),
            M::QuantizeToF16 => each("quantize_to_f16", &[a]),
            // The library's other functions have their builtins' names.
            _ => self.each(&format!("{function:?}").to_lowercase(), arguments)?,
        })
    }

    /// `modf` and `frexp`, which give a struct.
    fn split_in_two(&self, handle: Expr, function: MathFunction, argument: Expr) -> Printed<String> {
        let TypeInner::Struct { members, .. } = self.inner(handle) else { return Err(unsupported("a function")) };
        let functions =
            if function == MathFunction::Modf { ["modf_fract", "trunc"] } else { ["frexp_fract", "frexp_exp"] };
        let halves = members.iter().zip(functions).map(|(member, function)| {
            let mut scalars = self.each(function, &[argument])?;
            if function != "frexp_exp" {
                scalars = each("settle", &[&scalars]);
            }
            Ok(format!("{}({})", self.context.type_name(member.ty)?, scalars.join(", ")))
        });
        self.composed(handle, &halves.collect::<Printed<Vec<_>>>()?)
    }
}

fn each(function: &str, arguments: &[&[String]]) -> Vec<String> {
    let call = |index: usize| {
        let scalars: Vec<_> = arguments.iter().map(|argument| argument[index % argument.len()].as_str()).collect();
        format!("p_{function}({})", scalars.join(", "))
    };
    (0..arguments.iter().map(|argument| argument.len()).max().unwrap_or(0)).map(call).collect()
}

fn dot(a: &[String], b: &[String]) -> String {
    each("mul", &[a, b]).into_iter().reduce(|sum, term| format!("p_add({sum}, {term})")).unwrap_or_default()
}

fn length(a: &[String]) -> String {
    if let [only] = a { format!("p_abs({only})") } else { format!("p_sqrt({})", dot(a, a)) }
}

fn minor([a, b, c, d]: [&String; 4]) -> String {
    format!("p_sub(p_mul({a}, {b}), p_mul({c}, {d}))")
}

/// Expanded along the first column.
fn determinant(columns: &[Vec<String>]) -> String {
    if let [a, b] = columns {
        return minor([&a[0], &b[1], &a[1], &b[0]]);
    }
    let without_row = |row: usize| -> Vec<_> {
        columns[1..].iter().map(|column| [&column[..row], &column[row + 1..]].concat()).collect()
    };
    let terms =
        columns[0].iter().enumerate().map(|(row, x)| (row, format!("p_mul({x}, {})", determinant(&without_row(row)))));
    let add = |(_, sum), (row, term)| (row, format!("p_{}({sum}, {term})", ["add", "sub"][row % 2]));
    terms.reduce(add).map(|(_, sum)| sum).unwrap_or_default()
}

/// The largest number of `bits`, as a float.
fn most(bits: usize) -> String {
    format!("{}.0", (1 << bits) - 1)
}

fn signed(word: &str) -> String {
    format!("bitcast<i32>({word} | piece.zero)")
}

fn packed(scalars: &[String], encode: impl Fn(&str, usize) -> String) -> Vec<String> {
    let bits = 32 / scalars.len();
    let field =
        |(index, x): (usize, &String)| format!("(({} & {}u) << {}u)", encode(x, bits), (1 << bits) - 1, index * bits);
    vec![scalars.iter().enumerate().map(field).collect::<Vec<_>>().join(" | ")]
}

fn unpacked(word: &str, bits: usize, decode: impl Fn(String) -> String) -> Vec<String> {
    (0..32).step_by(bits).map(|offset| decode(format!("extractBits({word}, {offset}u, {bits}u)"))).collect()
}

/// The four channels of `value`, each as `format` holds it.
fn texel(format: Format, value: &str) -> Vec<String> {
    let encodings = [("unorm", "unorm"), ("snorm", "snorm"), ("16float", "half")];
    let encoding = encodings.iter().find(|(ending, _)| format.name.ends_with(ending)).map_or("float", |(_, name)| name);
    (0..4).map(|channel| format!("p_{encoding}_texel({value}[{channel}])")).collect()
}
