//! Makes a WGSL kernel that was written for one GPU run as pieces on many. Nothing here does I/O or touches a GPU.
//!
//! On the coordinator, [`prepare`] checks a job's bindings against its shader and refuses what cannot be split. On
//! each worker, [`Rewritten`] checks the resulting task again, believing none of it, and rewrites the shader so that:
//!
//! - its builtins describe the whole grid, whichever workgroups a submit runs;
//! - its array indices stay global, though a buffer may hold only the piece's part;
//! - an index past an array reads zero and writes nothing, alike on every device, and a real item's write there is told;
//! - a search has one winner, which is the same on every device;
//! - every loop ends;
//! - an output that one workgroup reads and another writes is noticed;
//! - where that is asked for, its floats have the same bits on every device.
//!
//! [`prepare_program`] and [`Stages`] do the same for the many steps of a [`Program`].
//!
//! The text is first lowered to what naga takes, and the rest works on naga's IR. The rewritten WGSL is printed from
//! that IR, so nothing that naga did not understand is ever run.

mod analysis;
mod bind;
mod kernel;
mod layout;
mod lower;
mod messages;
mod parse;
mod piece;
mod portable;
mod prepare;
mod program;
mod races;
mod reflect;
mod rewrite;
mod rewritten;
mod shader;
mod specialise;
mod status;
mod texture;
mod types;
mod warm_up;

pub use bind::{
    AppendOptions, Bind, Data, OutputOptions, SamplerOptions, SplitOptions, Start, TextureOptions, Words, one_or_more,
};
pub use layout::{Contents, Resource, Slot};
pub use piece::{Dispatch, PiecePlan, ReadBack};
pub use portable::Trial;
pub use prepare::{Cutting, Form, NumberType, Prepared, PreparedOutput, Supply, prepare};
pub use program::*;
pub use reflect::{EntryPoint, Override, Reflection, Variable, VariableKind, reflect};
pub use rewritten::{Rewritten, Subnormals, Target};
pub use shader::{Extent, GridOptions, Shader};
pub use tabswarm_data::{Member, Type};
pub use texture::{Dimension, Format, Texel, TextureShape};
pub use warm_up::warm_up;

use tabswarm_data::binding_error;

/// Philox random numbers, 64-bit integers and `instance_index()`, for shaders that [opt in](Shader::uses_library).
pub const LIBRARY: &str = include_str!("library.wgsl");
