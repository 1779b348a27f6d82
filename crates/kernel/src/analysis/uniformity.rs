//! Which loops have a say in whether a barrier is reached.
//!
//! WGSL compiles a barrier only where it can prove that a whole workgroup arrives together. A loop that stops when its
//! own invocation runs out of fuel spoils that proof for whatever depends on it, so such loops need another bound.
//! This follows the specification's uniformity graph, with one node for all the values of a variable. That can only
//! find more dependencies than a browser does.

use std::collections::{BTreeMap, BTreeSet};

use naga::{Block, Expression, Function, Module, Statement, TypeInner, valid::ModuleInfo};

use super::{Expr, LoopId, functions, operands, root, walk};

/// The first number of a pair is the function's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    /// Depends on all that must be uniform.
    Barriers,
    Value(usize, usize),
    Local(usize, usize),
    Argument(usize, usize),
    /// What a function returns, or writes through its pointers.
    Outcome(usize),
    /// Whether some statement is reached.
    Control(usize),
    Loop(LoopId),
}

pub(super) struct Uniformity {
    /// For each function, whether it or one that it calls has a barrier.
    pub has_barrier: Vec<bool>,
    /// The loops that some barrier depends on.
    pub steering: BTreeSet<LoopId>,
}

impl Uniformity {
    pub fn new(module: &Module, info: &ModuleInfo) -> Self {
        let mut graph = Graph::default();
        for (index, (function, _)) in functions(module, info).enumerate() {
            let mut walker =
                Walker { graph: &mut graph, module, function, index, exits: Vec::new(), returns: Vec::new() };
            walker.visit_function();
            let mut has_barrier = false;
            walk(&function.body, &mut |statement, _| has_barrier |= is_barrier(statement, &graph.has_barrier));
            graph.has_barrier.push(has_barrier);
        }
        let mut steering = BTreeSet::new();
        let mut pending = vec![Node::Barriers];
        while let Some(node) = pending.pop() {
            if let Node::Loop(id) = node {
                steering.insert(id);
            }
            pending.extend(graph.edges.remove(&node).unwrap_or_default());
        }
        Self { has_barrier: graph.has_barrier, steering }
    }
}

/// Whether `statement` itself must be reached by the whole workgroup.
pub(super) fn is_barrier(statement: &Statement, has_barrier: &[bool]) -> bool {
    match statement {
        Statement::ControlBarrier(_) | Statement::MemoryBarrier(_) | Statement::WorkGroupUniformLoad { .. } => true,
        Statement::Call { function, .. } => has_barrier[function.index()],
        _ => false,
    }
}

#[derive(Default)]
struct Graph {
    /// From a node to those that it depends on.
    edges: BTreeMap<Node, Vec<Node>>,
    controls: usize,
    has_barrier: Vec<bool>,
}

struct Walker<'a> {
    graph: &'a mut Graph,
    module: &'a Module,
    function: &'a Function,
    index: usize,
    /// The enclosing loops and switches.
    exits: Vec<Node>,
    /// The control of each `return` so far.
    returns: Vec<Node>,
}

impl Walker<'_> {
    fn visit_function(&mut self) {
        for (handle, expression) in self.function.expressions.iter() {
            let inputs: Vec<_> = operands(expression).into_iter().map(|operand| self.value(operand)).collect();
            self.depend(self.value(handle), inputs.into_iter().chain(self.variable(expression)));
        }
        for (position, argument) in self.function.arguments.iter().enumerate() {
            if matches!(self.module.types[argument.ty].inner, TypeInner::Pointer { .. }) {
                self.depend(Node::Outcome(self.index), [Node::Argument(self.index, position)]);
            }
        }
        let start = self.control([]);
        self.visit_block(&self.function.body, start);
    }

    fn visit_block(&mut self, block: &Block, mut control: Node) {
        for statement in block {
            let earlier_returns = self.returns.len();
            self.visit(statement, control);
            // Invocations meet again after a statement, unless some of them may have returned.
            if self.returns.len() > earlier_returns {
                let returns = self.returns.split_off(earlier_returns);
                control = self.control(returns.into_iter().chain([control]));
                self.returns.push(control);
            }
        }
    }

    fn visit(&mut self, statement: &Statement, control: Node) {
        if is_barrier(statement, &self.graph.has_barrier) {
            self.depend(Node::Barriers, [control]);
        }
        match *statement {
            Statement::Block(ref block) => self.visit_block(block, control),
            Statement::If { condition, ref accept, ref reject } => {
                let inner = self.control([control, self.value(condition)]);
                self.visit_block(accept, inner);
                self.visit_block(reject, inner);
            }
            Statement::Switch { selector, ref cases } => {
                let inner = self.control([control, self.value(selector)]);
                self.visit_exitable(inner, cases.iter().map(|case| &case.body));
            }
            Statement::Loop { ref body, ref continuing, break_if } => {
                let inner = Node::Loop(LoopId::of(statement));
                self.depend(inner, break_if.map(|condition| self.value(condition)).into_iter().chain([control]));
                self.visit_exitable(inner, [body, continuing]);
            }
            Statement::Break => self.leave(control, self.exits.len().saturating_sub(1)),
            Statement::Continue => {
                self.leave(control, self.exits.iter().rposition(|exit| matches!(exit, Node::Loop(_))).unwrap_or(0));
            }
            Statement::Return { value } => {
                self.leave(control, 0);
                self.returns.push(control);
                self.depend(
                    Node::Outcome(self.index),
                    value.map(|value| self.value(value)).into_iter().chain([control]),
                );
            }
            Statement::Store { pointer, value } => self.write(pointer, [control, self.value(value)]),
            Statement::WorkGroupUniformLoad { pointer, .. } => self.depend(Node::Barriers, [self.value(pointer)]),
            Statement::Call { function, ref arguments, result } => {
                let callee = function.index();
                let inputs: Vec<_> = arguments.iter().map(|&argument| self.value(argument)).collect();
                let outcome = self.control(inputs.iter().copied().chain([control, Node::Outcome(callee)]));
                for (position, (&argument, input)) in arguments.iter().zip(inputs).enumerate() {
                    if self.graph.has_barrier[callee] {
                        self.depend(Node::Argument(callee, position), [input]);
                    }
                    let parameter = &self.module.types[self.module.functions[function].arguments[position].ty];
                    if matches!(parameter.inner, TypeInner::Pointer { .. }) {
                        self.write(argument, [outcome]);
                    }
                }
                if let Some(result) = result {
                    self.depend(self.value(result), [outcome]);
                }
            }
            _ => {}
        }
    }

    fn visit_exitable<'b>(&mut self, control: Node, blocks: impl IntoIterator<Item = &'b Block>) {
        self.exits.push(control);
        blocks.into_iter().for_each(|block| self.visit_block(block, control));
        self.exits.pop();
    }

    /// A jump out of the enclosing constructs from `outermost` inwards decides whether the rest of each runs.
    fn leave(&mut self, control: Node, outermost: usize) {
        for position in outermost..self.exits.len() {
            self.depend(self.exits[position], [control]);
        }
    }

    fn write(&mut self, pointer: Expr, inputs: impl IntoIterator<Item = Node>) {
        if let Some(variable) = self.variable(root(self.function, pointer)) {
            self.depend(variable, inputs.into_iter().chain([self.value(pointer)]));
        }
    }

    /// Module-scope variables that can be written are never uniform, so they need no node.
    fn variable(&self, expression: &Expression) -> Option<Node> {
        match *expression {
            Expression::LocalVariable(local) => Some(Node::Local(self.index, local.index())),
            Expression::FunctionArgument(position) => Some(Node::Argument(self.index, position as usize)),
            _ => None,
        }
    }

    fn value(&self, handle: Expr) -> Node {
        Node::Value(self.index, handle.index())
    }

    fn control(&mut self, inputs: impl IntoIterator<Item = Node>) -> Node {
        self.graph.controls += 1;
        let node = Node::Control(self.graph.controls);
        self.depend(node, inputs);
        node
    }

    fn depend(&mut self, node: Node, inputs: impl IntoIterator<Item = Node>) {
        self.graph.edges.entry(node).or_default().extend(inputs);
    }
}
