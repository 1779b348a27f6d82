//! The values that an integer can take, as far as its own text and the counters of constant loops show.

use std::ops::RangeInclusive;

use naga::{BinaryOperator as Op, Expression, Function, MathFunction, Module, valid::FunctionInfo};

use super::{
    Counted, Expr,
    counted::{integer, literal},
};

/// Expressions share operands, so a deeper look could take exponential time.
const MAX_DEPTH: usize = 6;

pub(super) struct Ranges<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
    /// The enclosing loops that count up to a constant, each with its trips.
    pub loops: Vec<(Counted, u32)>,
}

impl Ranges<'_> {
    /// Gives nothing for anything but a scalar integer of 32 bits.
    pub fn of(&self, value: Expr) -> Option<RangeInclusive<i64>> {
        self.within(value, MAX_DEPTH).map(|(least, most)| least..=most)
    }

    fn within(&self, value: Expr, depth: usize) -> Option<(i64, i64)> {
        let whole = match *self.info[value].ty.inner_with(&self.module.types) {
            naga::TypeInner::Scalar(naga::Scalar::U32) => (0, u32::MAX.into()),
            naga::TypeInner::Scalar(naga::Scalar::I32) => (i32::MIN.into(), i32::MAX.into()),
            _ => return None,
        };
        // What could wrap around could be anything.
        let exact = depth.checked_sub(1).and_then(|depth| self.unwrapped(value, depth));
        Some(exact.filter(|&(least, most)| whole.0 <= least && most <= whole.1).unwrap_or(whole))
    }

    fn unwrapped(&self, value: Expr, depth: usize) -> Option<(i64, i64)> {
        if let Some(constant) = self.constant(value) {
            return Some((constant, constant));
        }
        match self.function.expressions[value] {
            Expression::Load { pointer } => self.counter(value, pointer),
            Expression::As { expr, .. } => self.within(expr, depth),
            Expression::Math { fun: MathFunction::Min, arg, arg1: Some(other), .. } => {
                let (a, b) = (self.within(arg, depth)?, self.within(other, depth)?);
                Some((a.0.min(b.0), a.1.min(b.1)))
            }
            Expression::Binary { op, left, right } => {
                let (a, b) = (self.within(left, depth)?, self.within(right, depth)?);
                match op {
                    Op::Add => Some((a.0 + b.0, a.1 + b.1)),
                    Op::Subtract => Some((a.0 - b.1, a.1 - b.0)),
                    Op::And if a.0 >= 0 || b.0 >= 0 => [a, b].iter().filter(|it| it.0 >= 0).map(|it| (0, it.1)).min(),
                    _ if a.0 < 0 || b.0 < 0 => None,
                    Op::Multiply => Some((a.0.checked_mul(b.0)?, a.1.checked_mul(b.1)?)),
                    Op::Divide if b.0 > 0 => Some((a.0 / b.1, a.1 / b.0)),
                    Op::Modulo if b.0 > 0 => Some((0, a.1.min(b.1 - 1))),
                    Op::ShiftRight if b.1 < 32 => Some((a.0 >> b.1, a.1 >> b.0)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// Expressions are numbered in the order of the text, so a load from before a loop's test is from outside it.
    fn counter(&self, load: Expr, pointer: Expr) -> Option<(i64, i64)> {
        let expressions = &self.function.expressions;
        let is_its = |(counted, _): &&(Counted, u32)| {
            let is_same = |other: Expr| expressions[other] == expressions[pointer];
            load >= counted.counter
                && matches!(expressions[counted.counter], Expression::Load { pointer } if is_same(pointer))
        };
        let &(Counted { bound, is_inclusive, .. }, trips) = self.loops.iter().find(is_its)?;
        let end = self.constant(bound)? + i64::from(is_inclusive);
        (trips > 0).then_some((end - i64::from(trips), end - 1))
    }

    fn constant(&self, value: Expr) -> Option<i64> {
        integer(literal(self.module, self.function, value)?)
    }
}
