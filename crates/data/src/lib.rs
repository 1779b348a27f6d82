//! The bulk bytes of a job: hashed chunks, deltas, merges and comparison. Nothing here does I/O.

mod array;
pub mod delta;
mod plan;

pub use array::{ArrayData, ChunkStore, chunks_of};
pub use plan::{Lanes, OutputPlan, SortKey, Tolerance};
