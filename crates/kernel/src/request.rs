//! A job as its author states it.

use std::collections::BTreeMap;

use bytes::Bytes;
use tabswarm_protocol::{ReduceOp, SamplerSpec};

/// A WGSL module, and the choices that make one kernel of it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shader {
    pub wgsl: String,
    /// May be left out where there is one compute entry point, or one is named `main`.
    pub entry: Option<String>,
    /// Values of `override` declarations, by name or id.
    pub constants: Vec<(String, f64)>,
    /// Whether the shader may call the functions of [`LIBRARY`](crate::LIBRARY).
    pub uses_library: bool,
}

impl Shader {
    pub fn new(wgsl: impl Into<String>) -> Self {
        Self { wgsl: wgsl.into(), ..Self::default() }
    }

    /// The text that workers are sent. The library comes last, so that the author's lines keep their numbers.
    pub fn source(&self) -> String {
        if self.uses_library { format!("{}\n{}", self.wgsl, crate::LIBRARY) } else { self.wgsl.clone() }
    }
}

/// Everything that decides a job's result.
#[derive(Debug, Clone)]
pub struct Request {
    pub shader: Shader,
    pub extent: Extent,
    /// By WGSL variable name. An append output's counter needs none.
    pub bindings: BTreeMap<String, Bind>,
    /// Set where the job will run as one piece, so that it need not be splittable.
    pub is_one_piece: bool,
}

/// The size of the dispatch. Unused sides are 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Invocations, rounded up to whole workgroups.
    Items([u32; 3]),
    Workgroups([u32; 3]),
}

/// What a WGSL variable is bound to. Lengths count elements of the WGSL array.
#[derive(Debug, Clone)]
pub enum Bind {
    /// Laid out by WGSL's rules: numbers, arrays for vectors, matrices and arrays, and objects for structs.
    Value(serde_json::Value),
    /// Raw bytes, sent whole, once to each peer.
    Whole(Data),
    /// Raw bytes, of which a piece gets the `per_item` elements of each of its items.
    Split {
        data: Data,
        per_item: u32,
    },
    Output(Output),
    Append(Append),
    Texture(Texture),
    Sampler(SamplerSpec),
}

/// Bytes, or the size of bytes that the caller will supply.
#[derive(Debug, Clone)]
pub enum Data {
    Bytes(Bytes),
    /// An array of `len` elements, whose parts the caller makes when they are needed.
    OnDemand {
        len: u64,
    },
}

/// A storage buffer that the kernel writes.
#[derive(Debug, Clone, Default)]
pub struct Output {
    pub start: Start,
    /// Set where each item touches only this many elements, its own.
    pub per_item: Option<u32>,
    /// How the atomics of different pieces combine.
    pub merge: Option<ReduceOp>,
    /// Whether the atomic words hold the bits of an `f32`.
    pub is_f32: bool,
}

/// An output's size and first contents.
#[derive(Debug, Clone, Default)]
pub enum Start {
    /// As large as its type, which must have a fixed size. Zeros, or the merge's identity.
    #[default]
    Fixed,
    /// This many elements. Zeros, or the merge's identity.
    Len(u64),
    /// These contents. For `sum64` they are 64-bit words, as the result is.
    Data(Data),
}

/// An array of records, whose slots the kernel takes with `atomicAdd`.
#[derive(Debug, Clone, Default)]
pub struct Append {
    /// The slots that one piece has.
    pub capacity: u64,
    /// The atomic: another variable, or a member of this one.
    pub counter: String,
    /// Fields such as `"score"`, `"pos.x"` or `"key[1]"`, with a leading `-` for descending. `""` is a scalar record.
    pub order_by: Vec<String>,
    pub limit: Option<usize>,
}

/// A 2D texture: sampled if it has `texels`, and otherwise a storage texture that the kernel writes.
#[derive(Debug, Clone, Default)]
pub struct Texture {
    pub size: [u32; 2],
    /// WebGPU's name. If absent: a storage texture's own, or "rgba8unorm", "rgba8uint" or "rgba8sint".
    pub format: Option<String>,
    /// Rows from the top, tightly packed.
    pub texels: Option<Bytes>,
}
