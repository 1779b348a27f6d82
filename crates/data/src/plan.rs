//! What the coordinator knows of an output beyond what workers are told.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tabswarm_protocol::Scalar;

/// One for each of a task's outputs, in the same order.
#[derive(Debug, Clone, Default)]
pub struct OutputPlan {
    /// The whole initial contents. A reduction's are merged in once, and are of the result's word size.
    pub initial: Option<Bytes>,
    pub lanes: Lanes,
    /// How an append output's records are ordered. Ties, and all records if this is empty, go by their bytes.
    pub order: Vec<SortKey>,
    /// How many of an append output's first records are kept.
    pub limit: Option<usize>,
    /// `None` where every device must give the same bits.
    pub tolerance: Option<Tolerance>,
}

/// The scalars of an output, packed from byte 0: those of `head`, then those of `repeat` over and over.
///
/// Padding counts as integers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lanes {
    pub head: Vec<Scalar>,
    pub repeat: Vec<Scalar>,
}

/// A field of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SortKey {
    pub offset_bytes: usize,
    pub scalar: Scalar,
    pub is_descending: bool,
}

/// How far an honest result may lie from a trusted one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tolerance {
    /// A value is close if it differs from the trusted `t` by at most `abs + rel × |t|`.
    pub abs: f64,
    pub rel: f64,
    /// The fraction of a piece's written values that need not be close. From 32 values on it is rounded up.
    pub outliers: f64,
}

impl Default for Tolerance {
    /// WGSL bounds `sin` and `cos` only to 2^-11, and a rounding can flip a branch in a few items.
    fn default() -> Self {
        Self { abs: 1e-4, rel: 1e-3, outliers: 0.01 }
    }
}
