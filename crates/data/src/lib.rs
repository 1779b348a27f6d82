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
pub mod steps;

pub use array::{ArrayData, ChunkStore, chunks_of};
pub use merge::{Lot, MergeError, Merger};
pub use outputs::Outputs;
pub use plan::{Lanes, OutputPlan, SortKey, Tolerance};
pub use product::{Product, TileCheck, pack_panel, widen};
