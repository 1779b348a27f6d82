//! A user's kernel and what is bound to it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Grid;

/// A unit of this task is one workgroup. Each worker rewrites `wgsl` itself and trusts no one else's rewrite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShaderTask {
    pub wgsl: String,
    pub entry: String,
    /// Values of `override` declarations, by name or id.
    pub constants: Vec<(String, f64)>,
    pub grid: Grid,
    pub bindings: Vec<Binding>,
}

impl ShaderTask {
    /// The outputs, in the order of a result's deltas.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &OutputSpec)> {
        self.bindings.iter().filter_map(|binding| match &binding.role {
            Role::Output(output) => Some((binding.name.as_str(), output)),
            _ => None,
        })
    }

    /// The sources that each piece gets a part of, as (bytes per item, whole length), in the order of its parts.
    pub fn split_sources(&self) -> impl Iterator<Item = (u64, u64)> {
        self.bindings.iter().filter_map(|binding| match &binding.role {
            Role::Input(source) | Role::Output(OutputSpec { initial: Some(source), .. }) => match *source {
                Source::Split { item_bytes, len_bytes } => Some((item_bytes, len_bytes)),
                Source::Whole { .. } => None,
            },
            _ => None,
        })
    }

    /// The bytes that the items of `workgroups` own, in an array of `len_bytes` with `item_bytes` for each.
    pub fn window(&self, workgroups: Range<u64>, item_bytes: u64, len_bytes: u64) -> Range<u64> {
        let items = self.grid.item_span(workgroups);
        let offset = |item: u64| item.saturating_mul(item_bytes).min(len_bytes);
        offset(items.start)..offset(items.end)
    }

    /// The bytes of `output` that `workgroups` may write.
    pub fn output_window(&self, workgroups: Range<u64>, output: &OutputSpec) -> Range<u64> {
        match output.item_bytes {
            Some(item_bytes) => self.window(workgroups, item_bytes, output.len_bytes),
            None => 0..output.len_bytes,
        }
    }
}

/// One WGSL variable, by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// A uniform or storage buffer that is only read.
    Input(Source),
    /// A sampled texture, with its tightly packed texels in [`Task::arrays`](crate::Task::arrays).
    Texture {
        array: u32,
        spec: TextureSpec,
    },
    Sampler(SamplerSpec),
    Output(OutputSpec),
    /// The atomic that hands out the slots of an append output. Each piece starts it at zero.
    Counter,
}

/// Where a binding's bytes come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// An index into [`Task::arrays`](crate::Task::arrays).
    Whole { array: u32 },
    /// The piece's next part: its [window](ShaderTask::window) on an array of `len_bytes`.
    Split { item_bytes: u64, len_bytes: u64 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutputSpec {
    /// The size of the whole variable, as the shader sees it.
    pub len_bytes: u64,
    /// Set where each item writes only its own bytes, so that a piece holds only its window.
    pub item_bytes: Option<u64>,
    /// The contents that a plain output starts from; zeros if absent.
    pub initial: Option<Source>,
    pub kind: OutputKind,
}

/// How an output is written, and so what its delta holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum OutputKind {
    /// Stores. The delta holds the words that changed: of 4 bytes, or 2 where the type has an f16.
    Plain { word_bytes: u8 },
    /// Stores to a texture. The delta holds the 4-byte words of its tightly packed texels that are not zero.
    Texture(TextureSpec),
    /// Atomics, which each piece starts at the identity. The delta holds the words that are no longer that.
    Reduce { op: ReduceOp, scalar: Scalar },
    /// Records in slots that `counter` hands out. The delta holds the records, sorted as bytes.
    Append { record_bytes: u32, counter: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReduceOp {
    Sum,
    /// Exact. Its delta has an 8-byte word for each atomic.
    Sum64,
    Min,
    Max,
    And,
    Or,
    Xor,
}

impl ReduceOp {
    /// The bits that an atomic starts from.
    pub fn identity(self, scalar: Scalar) -> u32 {
        match (self, scalar) {
            (Self::Min, Scalar::I32) => i32::MAX as u32,
            (Self::Max, Scalar::I32) => i32::MIN as u32,
            (Self::Min, Scalar::F32) => f32::MAX.to_bits(),
            (Self::Max, Scalar::F32) => f32::MIN.to_bits(),
            (Self::Min | Self::And, _) => u32::MAX,
            _ => 0,
        }
    }

    /// The size of one word of the delta and of the merged result.
    pub fn word_bytes(self) -> usize {
        if self == Self::Sum64 { 8 } else { 4 }
    }
}

/// What some bytes hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    U32,
    I32,
    F32,
    F16,
    /// A channel of an 8-bit texel.
    U8,
}

impl Scalar {
    pub fn size_bytes(self) -> usize {
        match self {
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::F16 => 2,
            Self::U8 => 1,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextureSpec {
    pub size: [u32; 2],
    /// WebGPU's name for it, such as "rgba8unorm".
    pub format: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SamplerSpec {
    pub filter: FilterMode,
    pub address_mode: [AddressMode; 2],
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FilterMode {
    #[default]
    Nearest,
    Linear,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AddressMode {
    #[default]
    ClampToEdge,
    Repeat,
    MirrorRepeat,
}
