//! The bulk bytes of a job: their types, hashed chunks, deltas, merges and comparison. Nothing here does I/O.
//!
//! The scheduler decides with handles, and asks for the work here by name: [`Outputs`] reads and compares one piece's
//! result, [`Merger`] joins accepted ones in a way that can be undone. [`matmul`] does the same for a
//! matrix product, and [`program`] for the instances of a program.

mod array;
mod compare;
mod contents;
pub mod delta;
mod lanes;
pub mod matmul;
mod merge;
mod name;
mod outputs;
mod plan;
pub mod program;
pub mod steps;
mod types;
mod value;

pub use array::{ArrayData, ChunkStore, chunks_of};
pub use compare::Sizes;
pub use lanes::are_finite;
pub use merge::{Accumulator, MergeError, Merger, race_error};
pub use name::Name;
pub use outputs::Outputs;
pub use plan::{ElementGrid, Lanes, OutputPlan, SortKey, Tolerance, WordMerges};
pub use types::{Elements, Member, Type, scalar_name, uniform_lanes};
pub use value::binding_error;
