//! The bulk bytes of a job: hashed chunks, deltas, merges and comparison. Nothing here does I/O.
//!
//! The scheduler decides with handles, and asks for the work here by name: [`Outputs`] reads and compares one piece's
//! result, [`Merger`] joins accepted ones in a way that can be undone, and [`Product`] does both for a matrix product.

mod array;
mod compare;
pub mod delta;
mod lanes;
mod merge;
mod outputs;
mod plan;
mod product;

pub use array::{ArrayData, ChunkStore, chunks_of};
pub use merge::{Lot, MergeError, Merger};
pub use outputs::Outputs;
pub use plan::{Lanes, OutputPlan, SortKey, Tolerance};
pub use product::{Product, TileCheck, pack_panel, widen};

use tabswarm_protocol::{ErrorCode, SwarmError};

/// `len` zeros, or an error that names `what` where memory is short.
pub fn try_zeroed<T: bytemuck::Zeroable>(len: u64, what: &str) -> Result<Vec<T>, SwarmError> {
    usize::try_from(len).ok().and_then(|len| bytemuck::allocation::try_zeroed_vec(len).ok()).ok_or_else(|| {
        let bytes = u128::from(len) * size_of::<T>() as u128;
        let message = format!("{what} needs {bytes} bytes, more memory than there is here; run it as smaller jobs");
        SwarmError::new(ErrorCode::LimitExceeded, message)
    })
}
