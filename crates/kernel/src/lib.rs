//! Makes a WGSL kernel that was written for one GPU run as pieces on many. Nothing here does I/O or touches a GPU.
//!
//! On the coordinator, [`prepare`] checks a job's bindings against its shader and refuses what cannot be split. On
//! each worker, [`Program`] checks the resulting task again, believing none of it, and rewrites the shader so that:
//!
//! - its builtins describe the whole grid, whichever workgroups a submit runs;
//! - its array indices stay global, though a buffer may hold only the piece's part;
//! - an index past an array reads zero and writes nothing, alike on every device;
//! - every loop ends.
//!
//! All of it works on naga's IR. The rewritten WGSL is printed from that IR, so nothing that naga did not
//! understand is ever run.

mod analysis;
mod depth;
mod kernel;
mod layout;
mod parse;
mod piece;
mod prepare;
mod program;
mod reflect;
mod request;
mod rewrite;
mod texture;
mod types;
mod value;

pub use layout::{Contents, Resource, Slot};
pub use piece::{Dispatch, MAX_DISPATCH_WORKGROUPS, Piece, STATUS_BYTES};
pub use prepare::{Form, Prepared, PreparedOutput, Supply, prepare};
pub use program::{Program, Target};
pub use reflect::{EntryPoint, Override, Reflection, Variable, VariableKind, reflect};
pub use request::{Append, Bind, Data, Extent, Output, Request, Shader, Start, Texture};
pub use texture::{Format, Texel};
pub use types::{Member, Type};

use tabswarm_protocol::{ErrorCode, SwarmError};

/// Philox random numbers and 64-bit integers, for shaders that [opt in](Shader::uses_library).
pub const LIBRARY: &str = include_str!("library.wgsl");

/// An error about the variable `name`, whose message goes on with `problem`.
fn binding_error(name: &str, problem: impl std::fmt::Display) -> SwarmError {
    SwarmError::new(ErrorCode::InvalidBinding, format!("`{name}` {problem}"))
}
