//! The kinds of work, and all that a scheduler knows of any of them.

mod matmul;
mod program;
mod shader;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::{
    matmul::{MatmulTask, Tile},
    program::{
        Cursor, First, KernelSpec, Loop, Product, ProgramTask, Purpose, Schedule, Step, StepAction, StepOperand,
        StepSize, Variable,
    },
    shader::{
        AddressMode, Binding, Compare, FilterMode, OutputKind, OutputSpec, Placing, ReduceOp, Role, SamplerSpec,
        Scalar, ShaderTask, Share, Source, Staying, TextureSpec,
    },
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Shader(ShaderTask),
    Matmul(MatmulTask),
    Program(ProgramTask),
}

impl Work {
    pub fn geometry(&self) -> &(dyn Geometry + 'static) {
        match self {
            Self::Shader(shader) => shader,
            Self::Matmul(matmul) => matmul,
            Self::Program(program) => program,
        }
    }
}

/// How some work is numbered in *units*, and what a range of them needs and gives.
pub trait Geometry {
    /// Whether the other methods can be used.
    fn is_valid(&self) -> bool;

    /// The user's WGSL, if it runs any.
    fn shaders(&self) -> &[String];

    /// What messages call its units.
    fn unit_name(&self) -> &'static str;

    fn units(&self) -> u64;

    /// What reports count, over all units.
    fn items(&self) -> u64;

    /// The same for the piece `units`.
    fn items_in(&self, units: Range<u64>) -> u64;

    /// The floating-point operations in one unit, where they are known beforehand.
    fn flops_per_unit(&self) -> Option<f64>;

    /// Whether cutting it could change its result.
    fn is_one_piece(&self) -> bool;

    /// Whether it is so small that its time goes on round trips. Many such tasks are sent, and submitted, together.
    fn is_tiny(&self) -> bool {
        const MOST_UNITS: u64 = 4;
        self.units() <= MOST_UNITS
    }

    /// Where a unit takes several pieces, which are its *legs*: the most bytes that it carries from one to the next.
    /// They are each piece's last part, which may be shorter than its span.
    fn state_bytes(&self) -> Option<u64> {
        None
    }

    /// The longest piece at the start of `wanted`: one unit at least.
    fn fit(&self, wanted: Range<u64>) -> Range<u64>;

    /// For each split source, in order, the bytes that the piece `units` needs.
    fn part_spans(&self, units: Range<u64>) -> Vec<Range<u64>>;

    /// Whether later units always need later bytes of the split sources.
    fn are_parts_in_order(&self) -> bool;

    /// No honest result of the piece `units` is longer than this.
    fn max_result_bytes(&self, units: Range<u64>) -> u64;

    /// The size of the largest buffer that grows with the piece `units`.
    fn widest_window_bytes(&self, units: Range<u64>) -> u64;
}

/// The longest start of `wanted` whose windows stay within `usual_bytes`, or within those of its first unit.
fn fit_windows(work: &impl Geometry, wanted: Range<u64>, usual_bytes: u64) -> Range<u64> {
    // A workgroup of a 2D or 3D grid spans many rows, so even one may need more than the usual bound.
    let allowed_bytes = usual_bytes.max(work.widest_window_bytes(wanted.start..wanted.start + 1));
    let fits = |end: u64| work.widest_window_bytes(wanted.start..end) <= allowed_bytes;
    if fits(wanted.end) {
        return wanted;
    }
    let (mut fitting, mut most) = (wanted.start + 1, wanted.end);
    while fitting < most {
        let middle = most - (most - fitting) / 2;
        if fits(middle) {
            fitting = middle;
        } else {
            most = middle - 1;
        }
    }
    wanted.start..fitting
}
