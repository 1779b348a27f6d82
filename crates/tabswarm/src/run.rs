//! The work that a swarm can be given.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use futures::future::{BoxFuture, Shared};
use tabswarm_core::{Verify, VerifyMode};
use tabswarm_data::Tolerance;
use tabswarm_kernel::{Bind, Data, Extent, Output, Reflection, Shader, Start};
use tabswarm_protocol::{ReduceOp, SwarmError};

use crate::{JobOptions, Outputs, StoredArray};

/// Makes a range of a split input's elements. It must give the same bytes each time. An error fails the job.
pub type MakePart = Arc<dyn Fn(Range<u64>) -> BoxFuture<'static, Result<Bytes, SwarmError>> + Send + Sync>;

/// An input that is not at hand at the call. The job waits for it, and an error fails the job.
pub type LateBytes = Shared<BoxFuture<'static, Result<Bytes, SwarmError>>>;

/// Accepts or rejects a piece before it is merged. An error fails the job.
pub type CheckPiece = Arc<dyn Fn(PieceOutputs) -> BoxFuture<'static, Result<bool, SwarmError>> + Send + Sync>;

/// One dispatch of a shader. Start from [`Run::new`], and set fields for what the methods do not cover.
#[derive(Clone)]
#[non_exhaustive]
pub struct Run {
    pub shader: Shader,
    pub extent: Extent,
    /// By WGSL variable name.
    pub bindings: BTreeMap<String, Bind>,
    /// One for each binding that is split from [`Data::OnDemand`].
    pub part_makers: BTreeMap<String, MakePart>,
    /// Each takes the place of the bytes of the binding with its name. The job waits until they have been made.
    pub stored: BTreeMap<String, StoredArray>,
    /// Each takes the place of the bytes of the binding with its name.
    pub late: BTreeMap<String, LateBytes>,
    /// The outputs that stay in the swarm.
    pub kept: BTreeSet<String>,
    pub verify: VerifyMode,
    /// The fraction of pieces that is audited.
    pub audit_rate: f64,
    pub check: Option<CheckPiece>,
    /// For every output. Without one, a kernel with floats gets the default and any other must be exact.
    pub tolerance: Option<Tolerance>,
    /// For single outputs, by name.
    pub tolerances: BTreeMap<String, Tolerance>,
    pub max_piece_workgroups: Option<u64>,
    pub options: JobOptions,
}

impl Run {
    /// `items` is the grid in invocations, which is rounded up to whole workgroups.
    pub fn new(wgsl: impl Into<String>, items: [u32; 3]) -> Self {
        let Verify { mode, rate, .. } = Verify::default();
        Self {
            shader: Shader::new(wgsl),
            extent: Extent::Items(items),
            bindings: BTreeMap::new(),
            part_makers: BTreeMap::new(),
            stored: BTreeMap::new(),
            late: BTreeMap::new(),
            kept: BTreeSet::new(),
            verify: mode,
            audit_rate: rate,
            check: None,
            tolerance: None,
            tolerances: BTreeMap::new(),
            max_piece_workgroups: None,
            options: JobOptions::default(),
        }
    }

    pub fn bind(mut self, name: impl Into<String>, bind: Bind) -> Self {
        self.bindings.insert(name.into(), bind);
        self
    }

    /// Binds a value, which is laid out by WGSL's rules.
    pub fn value(self, name: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.bind(name, Bind::Value(value.into()))
    }

    /// Binds a copy of `values`, which each peer gets whole.
    pub fn input<T: bytemuck::Pod>(self, name: impl Into<String>, values: &[T]) -> Self {
        self.bind(name, Bind::Whole(Data::Bytes(copy_of(values))))
    }

    /// Binds a copy of `values`, of which a peer gets the `per_item` elements of each of its items.
    pub fn split<T: bytemuck::Pod>(self, name: impl Into<String>, values: &[T], per_item: u32) -> Self {
        self.bind(name, Bind::Split { data: Data::Bytes(copy_of(values)), per_item })
    }

    /// Binds a stored array, which each peer gets whole.
    pub fn stored(self, name: impl Into<String>, array: &StoredArray) -> Self {
        self.bind_stored(name.into(), array, Bind::Whole(Data::Bytes(Bytes::new())))
    }

    /// Splits a stored array. Pieces go to the peers that hold their parts.
    pub fn split_stored(self, name: impl Into<String>, array: &StoredArray, per_item: u32) -> Self {
        self.bind_stored(name.into(), array, Bind::Split { data: Data::Bytes(Bytes::new()), per_item })
    }

    /// Binds an output that starts as a copy of a stored array.
    pub fn updated(self, name: impl Into<String>, array: &StoredArray, per_item: Option<u32>) -> Self {
        self.bind_stored(name.into(), array, Bind::Output(Output { per_item, ..Output::default() }))
    }

    /// Makes the output `name` stay in the swarm. [`Job::kept`](crate::Job::kept) gives it to later jobs at once.
    pub fn keep(mut self, name: impl Into<String>) -> Self {
        self.kept.insert(name.into());
        self
    }

    /// Binds an output of `len` elements that starts as zeros.
    pub fn output(self, name: impl Into<String>, len: u64) -> Self {
        self.bind(name, Bind::Output(Output { start: Start::Len(len), ..Output::default() }))
    }

    /// Binds `len` atomics, which the pieces combine with `merge`.
    pub fn merged(self, name: impl Into<String>, len: u64, merge: ReduceOp) -> Self {
        self.bind(name, Bind::Output(Output { start: Start::Len(len), merge: Some(merge), ..Output::default() }))
    }

    fn bind_stored(mut self, name: String, array: &StoredArray, bind: Bind) -> Self {
        self.stored.insert(name.clone(), array.clone());
        self.bind(name, bind)
    }
}

/// A shader that is known to compile, for running many times. From [`Swarm::compile`](crate::Swarm::compile).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kernel {
    pub shader: Shader,
    pub reflection: Reflection,
}

impl Kernel {
    /// A dispatch of this kernel, to be given its bindings.
    pub fn run(&self, items: [u32; 3]) -> Run {
        Run { shader: self.shader.clone(), ..Run::new("", items) }
    }
}

/// What one piece produced.
#[derive(Debug, Clone)]
pub struct PieceOutputs {
    /// Numbered with x fastest.
    pub workgroups: Range<u64>,
    /// The smallest range of item numbers that covers them.
    pub items: Range<u64>,
    /// As this piece alone left them. An output with `per_item` holds only the elements of `items`.
    pub outputs: Outputs,
}

/// Row-major, little-endian f32 or f16.
#[derive(Debug, Clone)]
pub struct Matrix {
    pub bytes: Bytes,
    /// Rows, then columns.
    pub shape: [u32; 2],
    /// Both operands of a product must agree in this. Its sums and result are f32 either way.
    pub is_f16: bool,
}

impl Matrix {
    /// Copies `values`.
    pub fn new(values: &[f32], shape: [u32; 2]) -> Self {
        Self { bytes: copy_of(values), shape, is_f16: false }
    }
}

/// A factor of a matrix product.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Operand {
    Given(Matrix),
    /// Row-major f32, with its rows and columns. Peers that hold it are not sent it again.
    Stored(StoredArray, [u32; 2]),
    /// A [`Matrix`] whose bytes come later.
    Late {
        bytes: LateBytes,
        shape: [u32; 2],
        is_f16: bool,
    },
}

impl From<Matrix> for Operand {
    fn from(matrix: Matrix) -> Self {
        Self::Given(matrix)
    }
}

pub(crate) fn copy_of<T: bytemuck::Pod>(values: &[T]) -> Bytes {
    Bytes::copy_from_slice(bytemuck::cast_slice(values))
}
