//! Loops, each with its bound.
//!
//! Every loop is printed as `for (var k = 0u; k < limit; k++)`, with `k` written nowhere else. So it ends whatever
//! its body does, and Chromium, which adds a 64-bit counter to loops that it cannot prove finite, adds none.

use naga::{Block, Expression, Statement};

use super::{Printed, Printer};
use crate::analysis::{Bound, Counted, Expr, FUEL, blocks, root, walk};

/// The most expressions in a `continuing` block that is printed again before each `continue`.
const MAX_REPEATED_EXPRESSIONS: usize = 16;

/// A construct that `break` can leave.
pub(super) enum Exit<'a> {
    Switch,
    Loop {
        /// A statement that gives back the fuel of the trips not made, if they were prepaid.
        refund: String,
        /// What must run before a `continue`.
        continuing: &'a [Statement],
        counted: Option<Counted>,
    },
}

/// One of the author's loops.
struct Parts<'a> {
    body: &'a Block,
    continuing: &'a Block,
    break_if: Option<Expr>,
    counted: Option<Counted>,
    refund: String,
}

impl<'a> Printer<'a> {
    pub fn print_loop(
        &mut self,
        bound: Bound,
        body: &'a Block,
        continuing: &'a Block,
        break_if: Option<Expr>,
    ) -> Printed {
        self.loops += 1;
        let (trip, limit) = (format!("k{}", self.loops), format!("n{}", self.loops));
        let (mut each_trip, mut refund) = (String::new(), String::new());
        let metered = |tank: &str, cost| format!("{tank} -= {cost};\nif {tank} < 0 {{ break; }}\n");
        let limit = match bound {
            Bound::Constant { trips, .. } => format!("{trips}u"),
            Bound::Within(counted) => {
                let wanted = self.count_trips(counted, body, &limit)?;
                emit!(self.out, "let {limit} = {wanted};");
                limit
            }
            Bound::Whole { trips, cost, .. } => {
                emit!(self.out, "fuel = max(fuel - {cost}, -1);\nif fuel >= 0 {{");
                format!("{trips}u")
            }
            Bound::Metered { cost } | Bound::Shared { cost } => {
                each_trip = metered(if matches!(bound, Bound::Shared { .. }) { "*shared_fuel" } else { "fuel" }, cost);
                format!("{FUEL}u")
            }
            Bound::Steering { cost, .. } => {
                let (tank, status) = (format!("tank{}", self.tank_of(body)), self.context.status());
                each_trip = format!("{tank} -= {cost};\nif {tank} < 0 {{ {status}.overrun = 1u; break; }}\n");
                format!("{FUEL}u")
            }
            Bound::Capped(trips) => {
                each_trip = format!("if {trip} > {trips}u {{ {}.overrun = 1u; break; }}\n", self.context.status());
                format!("{FUEL}u")
            }
            Bound::Prepaid { cost, counted, .. } => {
                // One trip more than can be paid for, so that a loop that makes them all is left in debt.
                let mut most = format!("u32(max(fuel, 0)) / {cost}u + 1u");
                if let Some(counted) = counted {
                    most = format!("min({most}, {})", self.count_trips(counted, body, &limit)?);
                }
                emit!(self.out, "let {limit} = {most};\nfuel -= i32({limit} * {cost}u);");
                refund = format!("fuel += i32(({limit} - 1u - {trip}) * {cost}u);\n");
                limit
            }
        };

        let (counted, copies) = match bound {
            Bound::Prepaid { counted, copies, .. } => (counted, copies),
            Bound::Constant { counted, .. } | Bound::Whole { counted, .. } => (counted, 1),
            Bound::Within(counted) => (Some(counted), 1),
            _ => (None, 1),
        };
        let parts = Parts { body, continuing, break_if, counted, refund };
        // NVIDIA's compiler would keep two counters, which costs a short loop up to a sixth of its speed.
        if let Some(Counted { counter, .. }) = counted
            && let Expression::Load { pointer } = self.function.expressions[counter]
        {
            let (counter, ty) = (self.place(pointer)?.reference, self.type_of(counter)?);
            emit!(self.out, "let {trip}_from = {counter};");
            each_trip += &format!("{counter} = {trip}_from + {ty}({trip});\n");
        }

        // A `for` has no `continuing` block, so that is copied to each end of the body where it can be.
        if !has_continue(body) || (break_if.is_none() && is_short(continuing)) {
            emit!(self.out, "for (var {trip} = 0u; {trip} < {limit}; {trip}++) {{\n{each_trip}");
            for _ in 0..copies {
                self.print_trip(&parts)?;
            }
        } else {
            emit!(self.out, "var {trip} = 0u;\nloop {{\nif {trip} >= {limit} {{ break; }}\n{each_trip}");
            self.print_body(&parts, &[])?;
            emit!(self.out, "continuing {{");
            self.block(continuing)?;
            let is_done = break_if.map_or(Ok("false".to_owned()), |condition| self.value(condition))?;
            emit!(self.out, "if {is_done} {{\n{}}}\n{trip}++;\nbreak if {is_done};\n}}", parts.refund);
        }
        emit!(self.out, "}}{}", if matches!(bound, Bound::Whole { .. }) { "}" } else { "" });
        Ok(())
    }

    /// Fills the tanks of the function's steering loops, unless the workgroup has given up.
    pub fn declare_tanks(&mut self) {
        walk(&self.function.body, &mut |statement, _| {
            if let Statement::Loop { body, .. } = statement
                && let Bound::Steering { tank, .. } = self.context.kernel.loops.bound(statement)
            {
                emit!(self.out, "var tank{} = min(*shared_fuel, {tank});", self.tanks.len());
                self.tanks.push(body);
            }
        });
    }

    fn tank_of(&self, body: &Block) -> usize {
        self.tanks.iter().position(|&other| std::ptr::eq(other, body)).unwrap_or_default()
    }

    fn print_trip(&mut self, parts: &Parts<'a>) -> Printed {
        emit!(self.out, "{{");
        if self.print_body(parts, parts.continuing)? {
            self.block(parts.continuing)?;
            if let Some(condition) = parts.break_if {
                let is_done = self.value(condition)?;
                emit!(self.out, "if {is_done} {{\n{}break;\n}}", parts.refund);
            }
        }
        emit!(self.out, "}}");
        Ok(())
    }

    /// Says whether the body's end can be reached. A counted loop's limit stands in for its test.
    fn print_body(&mut self, parts: &Parts<'a>, continuing: &'a [Statement]) -> Printed<bool> {
        let Parts { body, counted, .. } = *parts;
        self.exits.push(Exit::Loop { refund: parts.refund.clone(), continuing, counted });
        let (test, rest) = match counted {
            Some(Counted { test_position, .. }) => (&body[..test_position], &body[test_position + 1..]),
            None => (&[][..], &body[..]),
        };
        self.block(test)?;
        let goes_on = self.block(rest)?;
        self.exits.pop();
        Ok(goes_on)
    }

    /// Whether `index` is the counter of an enclosing loop that stops at the length of the array at `array`.
    pub fn counts_within(&self, index: Expr, array: Expr) -> bool {
        let expressions = &self.function.expressions;
        let loaded = |handle: Expr| match expressions[handle] {
            Expression::Load { pointer } => Some(&expressions[pointer]),
            _ => None,
        };
        self.exits.iter().any(|exit| match *exit {
            Exit::Loop { counted: Some(Counted { counter, bound, is_inclusive: false, .. }), .. } => {
                let is_same_array = |measured| root(self.function, measured) == root(self.function, array);
                matches!(expressions[bound], Expression::ArrayLength(measured) if is_same_array(measured))
                    && index >= counter
                    && loaded(index) == loaded(counter)
            }
            _ => false,
        })
    }

    /// Works out the loop's test once, ahead of it, and gives a variable with the trips that the test allows.
    fn count_trips(&mut self, counted: Counted, body: &'a Block, limit: &str) -> Printed<String> {
        emit!(self.out, "var {limit}_wanted = 0u;\n{{");
        self.block(&body[..counted.test_position])?;
        let (from, to) = (self.value(counted.counter)?, self.value(counted.bound)?);
        let (comparison, last) = if counted.is_inclusive { ("<=", 1) } else { ("<", 0) };
        emit!(
            self.out,
            "if {from} {comparison} {to} {{ {limit}_wanted = min(u32({to} - {from}), {FUEL}u) + {last}u; }}\n}}"
        );
        Ok(format!("{limit}_wanted"))
    }

    pub fn print_break(&mut self) {
        if let Some(Exit::Loop { refund, .. }) = self.exits.last() {
            self.out.push_str(refund);
        }
        emit!(self.out, "break;");
    }

    pub fn print_continue(&mut self) -> Printed {
        let continuing = self.exits.iter().rev().find_map(|exit| match exit {
            Exit::Loop { continuing, .. } => Some(*continuing),
            Exit::Switch => None,
        });
        self.block(continuing.unwrap_or_default())?;
        emit!(self.out, "continue;");
        Ok(())
    }

    pub fn refund_before_return(&mut self) {
        for exit in &self.exits {
            if let Exit::Loop { refund, .. } = exit {
                self.out.push_str(refund);
            }
        }
    }
}

/// Whether a loop with this body has a `continue` of its own.
fn has_continue(body: &Block) -> bool {
    body.iter().any(|statement| match statement {
        Statement::Continue => true,
        Statement::Loop { .. } => false,
        _ => blocks(statement).into_iter().any(has_continue),
    })
}

fn is_short(continuing: &Block) -> bool {
    let lengths = continuing.iter().map(|statement| match statement {
        Statement::Emit(range) => Some(range.index_range().len()),
        Statement::Store { .. } => Some(1),
        _ => None,
    });
    lengths.sum::<Option<usize>>().is_some_and(|length| length <= MAX_REPEATED_EXPRESSIONS)
}
