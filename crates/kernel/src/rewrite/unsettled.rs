//! Carries computed floats to the next arithmetic as they are, through local variables and vectors.
//!
//! Giving a NaN its one form costs more than a sum or a product does. So a local has a twin that holds the same values
//! [unsettled](super::portable), and the compiler drops whatever settled values nothing else takes.

use naga::{Expression, Function, Module, Scalar, Statement};

use super::{Printed, Printer};
use crate::analysis::{Expr, operands, root, walk};

/// For each local, whether it has a twin: it is of f32, and no other function gets to write it.
pub(super) fn twinned_locals(module: &Module, function: &Function) -> Vec<bool> {
    let locals = function.local_variables.iter();
    let mut twinned: Vec<_> = locals.map(|(_, it)| module.types[it.ty].inner.scalar() == Some(Scalar::F32)).collect();
    walk(&function.body, &mut |statement, _| {
        let Statement::Call { arguments, .. } = statement else { return };
        for &argument in arguments {
            if let Expression::LocalVariable(local) = root(function, argument) {
                twinned[local.index()] = false;
            }
        }
    });
    twinned
}

impl Printer<'_> {
    /// Gives `handle` its unsettled name too, if it only moves values that have one.
    pub fn carry_unsettled(&mut self, handle: Expr) -> Printed {
        use Expression as E;
        let expression = &self.function.expressions[handle];
        let text = match *expression {
            _ if self.inner(handle).scalar() != Some(Scalar::F32) => return Ok(()),
            E::Load { pointer } if self.is_twinned(pointer) => format!("q{}", self.place(pointer)?.reference),
            E::Compose { .. }
            | E::Splat { .. }
            | E::Swizzle { .. }
            | E::Access { .. }
            | E::AccessIndex { .. }
            | E::Select { .. }
                if operands(expression).iter().any(|operand| self.is_computed[operand.index()]) =>
            {
                self.formula_of(handle, &|operand| self.unsettled(operand))?
            }
            _ => return Ok(()),
        };
        emit!(self.out, "let q{} = {text};", handle.index());
        self.is_computed[handle.index()] = true;
        Ok(())
    }

    /// Repeats a store to the local at `reference` in its twin, if it has one.
    pub fn store_unsettled(&mut self, pointer: Expr, reference: &str, value: Expr) -> Printed {
        if self.is_twinned(pointer) {
            emit!(self.out, "q{reference} = {};", self.unsettled(value)?);
        }
        Ok(())
    }

    /// How arithmetic refers to `handle`.
    pub fn unsettled(&self, handle: Expr) -> Printed<String> {
        if self.is_computed[handle.index()] { Ok(format!("q{}", handle.index())) } else { self.value(handle) }
    }

    fn is_twinned(&self, pointer: Expr) -> bool {
        matches!(root(self.function, pointer), Expression::LocalVariable(local) if self.has_twin(local.index()))
    }

    pub fn has_twin(&self, local: usize) -> bool {
        self.twinned.get(local) == Some(&true)
    }
}
