//! Functions and their statements.

use naga::{
    Barrier, CollectiveOperation, Direction, Expression, GatherMode, Statement, SubgroupOperation, SwitchCase,
    SwitchValue,
};

use super::{Printed, Printer, loops::Exit, unsupported};
use crate::{LIBRARY, analysis::Expr};

impl<'a> Printer<'a> {
    /// Prints the function as `fun{index}`.
    pub fn print(mut self, index: usize) -> Printed {
        let (context, function) = (self.context, self.function);
        let mut parameters = Vec::new();
        for (position, argument) in function.arguments.iter().enumerate() {
            parameters.push(format!("a{position}: {}", context.type_name(argument.ty)?));
        }
        // As a private variable it would not count as uniform, and nor would anything of the instance's own.
        parameters.extend(context.layout.batch.map(|_| "seat: u32".to_owned()));
        if context.kernel.loops.summary(index).uses_shared_fuel {
            parameters.push("shared_fuel: ptr<function, i32>".to_owned());
        }
        let result = self.result_type()?.map(|ty| format!(" -> {ty}")).unwrap_or_default();
        emit!(self.out, "fn fun{index}({}){result} {{", parameters.join(", "));
        let is_from_library = || context.kernel.source.text.ends_with(LIBRARY);
        if context.layout.batch.is_some() && function.name.as_deref() == Some("instance_index") && is_from_library() {
            emit!(self.out, "return seats[seat].instance;\n}}");
            return Ok(());
        }

        for (handle, local) in function.local_variables.iter() {
            let init = local.init.map(|init| context.constant(&function.expressions, init)).transpose()?;
            let init = init.map(|init| format!(" = {init}")).unwrap_or_default();
            emit!(self.out, "var v{}: {}{init};", handle.index(), context.type_name(local.ty)?);
            if self.has_twin(handle.index()) {
                emit!(self.out, "var qv{0} = v{0};", handle.index());
            }
            super::within_bounds(self.out)?;
        }
        self.declare_tanks();
        // Arithmetic on the author's `let` may overflow, which must not become an error at compile time.
        for (&handle, _) in &function.named_expressions {
            if matches!(
                function.expressions[handle],
                Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_)
            ) {
                self.evaluate(handle)?;
            }
        }
        // A bounded loop can end where the author's could not.
        if self.block(&function.body)? {
            self.print_return(None)?;
        }
        emit!(self.out, "}}");
        Ok(())
    }

    /// Says whether the last statement can be passed.
    pub fn block(&mut self, statements: &'a [Statement]) -> Printed<bool> {
        for statement in statements {
            self.statement(statement)?;
            if statement.is_terminator() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn braced(&mut self, head: &str, statements: &'a [Statement]) -> Printed {
        emit!(self.out, "{head}{{");
        self.block(statements)?;
        emit!(self.out, "}}");
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Printed {
        match *statement {
            Statement::Emit(ref range) => range.clone().try_for_each(|handle| self.evaluate(handle))?,
            Statement::Block(ref block) => self.braced("", block)?,
            Statement::If { condition, ref accept, ref reject } => {
                self.braced(&format!("if {} ", self.value(condition)?), accept)?;
                if !reject.is_empty() {
                    self.braced("else ", reject)?;
                }
            }
            Statement::Switch { selector, ref cases } => self.switch(selector, cases)?,
            Statement::Loop { ref body, ref continuing, break_if } => {
                self.print_loop(self.context.kernel.loops.bound(statement), body, continuing, break_if)?;
            }
            Statement::Break => self.print_break(),
            Statement::Continue => self.print_continue()?,
            Statement::Return { value } => self.print_return(value)?,
            Statement::Store { pointer, value } => self.store(pointer, value)?,
            Statement::Atomic { pointer, fun, value, result } => self.atomic(pointer, fun, value, result)?,
            Statement::ImageStore { image, coordinate, array_index, value } => {
                self.store_texel(image, coordinate, array_index, value)?
            }
            Statement::ControlBarrier(barrier) => {
                for kind in barrier {
                    let name = match kind {
                        // A texture that is read as well as written is kept in a buffer.
                        Barrier::STORAGE | Barrier::TEXTURE => "storage",
                        Barrier::WORK_GROUP => "workgroup",
                        _ => return Err(unsupported("a barrier")),
                    };
                    emit!(self.out, "{name}Barrier();");
                    if kind == Barrier::WORK_GROUP {
                        self.pass_barrier();
                    }
                }
            }
            Statement::WorkGroupUniformLoad { pointer, result } => {
                self.call(result, "workgroupUniformLoad", pointer, None)?;
                self.pass_barrier();
            }
            Statement::Call { function, ref arguments, result } => {
                let shares_fuel = self.context.kernel.loops.summary(function.index()).uses_shared_fuel;
                let more =
                    self.context.layout.batch.map(|_| "seat").into_iter().chain(shares_fuel.then_some("shared_fuel"));
                let arguments =
                    arguments.iter().map(|&argument| self.value(argument)).chain(more.map(|it| Ok(it.into())));
                let call = format!("fun{}({})", function.index(), arguments.collect::<Printed<Vec<_>>>()?.join(", "));
                match result {
                    Some(result) => self.name(result, &call)?,
                    None => emit!(self.out, "{call};"),
                }
            }
            Statement::SubgroupBallot { result, predicate: Some(predicate) } => {
                self.call(result, "subgroupBallot", predicate, None)?;
            }
            Statement::SubgroupBallot { result, predicate: None } => self.name(result, "subgroupBallot(true)")?,
            Statement::SubgroupGather { mode, argument, result } => self.gather(mode, argument, result)?,
            Statement::SubgroupCollectiveOperation { op, collective_op, argument, result } => {
                self.call(result, &collective_name(op, collective_op), argument, None)?;
            }
            _ => return Err(unsupported("a statement")),
        }
        Ok(())
    }

    fn result_type(&self) -> Printed<Option<String>> {
        self.function.result.as_ref().map(|result| self.context.type_name(result.ty)).transpose()
    }

    fn print_return(&mut self, value: Option<Expr>) -> Printed {
        self.refund_before_return();
        let value = match value {
            Some(value) => self.value(value)?,
            None => self.result_type()?.map(|ty| ty + "()").unwrap_or_default(),
        };
        emit!(self.out, "return {value};");
        Ok(())
    }

    /// naga gives `case 1, 2` as an empty case that falls through to the next.
    fn switch(&mut self, selector: Expr, cases: &'a [SwitchCase]) -> Printed {
        emit!(self.out, "switch {} {{", self.value(selector)?);
        self.exits.push(Exit::Switch);
        let mut selectors = Vec::new();
        for case in cases {
            selectors.push(match case.value {
                SwitchValue::I32(value) => value.to_string(),
                SwitchValue::U32(value) => format!("{value}u"),
                SwitchValue::Default => "default".to_owned(),
            });
            if !case.fall_through {
                self.braced(&format!("case {} ", std::mem::take(&mut selectors).join(", ")), &case.body)?;
            }
        }
        self.exits.pop();
        emit!(self.out, "}}");
        Ok(())
    }

    fn gather(&mut self, mode: GatherMode, argument: Expr, result: Expr) -> Printed {
        let constant = |lane| self.context.constant(&self.function.expressions, lane).map(Some);
        let (name, lane) = match mode {
            GatherMode::BroadcastFirst => ("subgroupBroadcastFirst", None),
            GatherMode::Broadcast(lane) => ("subgroupBroadcast", constant(lane)?),
            GatherMode::QuadBroadcast(lane) => ("quadBroadcast", constant(lane)?),
            GatherMode::Shuffle(lane) => ("subgroupShuffle", Some(self.value(lane)?)),
            GatherMode::ShuffleDown(lane) => ("subgroupShuffleDown", Some(self.value(lane)?)),
            GatherMode::ShuffleUp(lane) => ("subgroupShuffleUp", Some(self.value(lane)?)),
            GatherMode::ShuffleXor(lane) => ("subgroupShuffleXor", Some(self.value(lane)?)),
            GatherMode::QuadSwap(Direction::X) => ("quadSwapX", None),
            GatherMode::QuadSwap(Direction::Y) => ("quadSwapY", None),
            GatherMode::QuadSwap(Direction::Diagonal) => ("quadSwapDiagonal", None),
        };
        self.call(result, name, argument, lane)
    }

    fn call(&mut self, result: Expr, builtin: &str, argument: Expr, second: Option<String>) -> Printed {
        let second = second.map(|second| format!(", {second}")).unwrap_or_default();
        self.name(result, &format!("{builtin}({}{second})", self.value(argument)?))
    }
}

fn collective_name(op: SubgroupOperation, collective: CollectiveOperation) -> String {
    let scan = match collective {
        CollectiveOperation::Reduce => "",
        CollectiveOperation::InclusiveScan => "Inclusive",
        CollectiveOperation::ExclusiveScan => "Exclusive",
    };
    format!("subgroup{scan}{op:?}")
}
