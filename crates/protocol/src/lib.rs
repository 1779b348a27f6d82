//! What tabswarm's peers and server say to each other, and the bounds on it.
//!
//! Nothing here does I/O. Every decoder treats its input as hostile: it returns an error, and allocates no more than
//! the [`limits`] allow.

mod array;
mod device;
mod error;
pub mod frame;
mod grid;
pub mod handshake;
mod id;
pub mod limits;
mod matmul;
pub mod message;
pub mod session;
mod shader;
pub mod signal;
mod task;

pub use array::{ArrayRef, ChunkRef};
pub use device::{DeviceInfo, Features, Limits, Needs};
pub use error::{ErrorCode, SwarmError};
pub use grid::Grid;
pub use id::{Hash, JobId, ParseIdError, PeerId};
pub use matmul::{MatmulTask, Tile};
pub use message::{LeaseId, Message};
pub use shader::{
    AddressMode, Binding, FilterMode, OutputKind, OutputSpec, ReduceOp, Role, SamplerSpec, Scalar, ShaderTask, Source,
    TextureSpec,
};
pub use task::{PieceError, Task, Work};

/// The version of everything in this crate. Peers exchange it first, and part if they differ.
pub const PROTOCOL_VERSION: u16 = 1;
