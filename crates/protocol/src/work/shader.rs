//! A user's kernel and what is bound to it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Geometry, fit_windows};
use crate::{
    Grid,
    limits::{MAX_PIECE_WINDOW_BYTES, MAX_WGSL_BYTES},
};

/// A unit of this task is one workgroup. Each worker rewrites `wgsl` itself and trusts no one else's rewrite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShaderTask {
    pub wgsl: String,
    pub entry: String,
    /// Values of `override` declarations, by name or id.
    pub constants: Vec<(String, f64)>,
    pub grid: Grid,
    /// Whether the author counted the grid in items, so that invocations past it are surplus and those within it real.
    pub counts_items: bool,
    pub bindings: Vec<Binding>,
    /// The plain outputs of which a workgroup might read what another writes. A result lists the words that it read.
    pub watched: Vec<String>,
    /// The bits of the shader's f32 constants as the coordinator worked them out, where maths libraries may differ on
    /// one. Portable arithmetic uses these.
    pub folded: Vec<u32>,
    /// It runs as one dispatch on one device, so it need not be splittable, and its windows have no bound.
    pub is_one_piece: bool,
    /// The outputs that may stay on the coordinator's own device, unread, if one private piece makes them.
    #[serde(skip)]
    pub staying: Vec<Staying>,
}

/// One of [`ShaderTask::staying`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Staying {
    /// Its number among the outputs.
    pub output: usize,
    /// Whether all its words are f32. If not, none is a float.
    pub has_floats: bool,
}

impl ShaderTask {
    pub fn is_watched(&self, output: &str) -> bool {
        self.watched.iter().any(|name| name == output)
    }

    /// The outputs, in the order of a result's deltas.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &OutputSpec)> {
        self.bindings.iter().filter_map(|binding| match &binding.role {
            Role::Output(output) => Some((binding.name.as_str(), output)),
            _ => None,
        })
    }

    /// The sources that each piece gets a part of, with their whole lengths, in the order of its parts.
    pub fn split_sources(&self) -> impl Iterator<Item = (Share, u64)> {
        self.bindings.iter().filter_map(|binding| match &binding.role {
            Role::Input(source) | Role::Output(OutputSpec { initial: Some(source), .. }) => match *source {
                Source::Split { share, len_bytes } => Some((share, len_bytes)),
                Source::Whole { .. } => None,
            },
            _ => None,
        })
    }
}

impl Geometry for ShaderTask {
    fn is_valid(&self) -> bool {
        self.grid.is_valid() && self.wgsl.len() <= MAX_WGSL_BYTES
    }

    fn shaders(&self) -> &[String] {
        std::slice::from_ref(&self.wgsl)
    }

    fn unit_name(&self) -> &'static str {
        "workgroups"
    }

    fn units(&self) -> u64 {
        self.grid.workgroup_count()
    }

    fn items(&self) -> u64 {
        self.grid.item_count()
    }

    fn items_in(&self, units: Range<u64>) -> u64 {
        self.grid.items_in(units)
    }

    fn flops_per_unit(&self) -> Option<f64> {
        None
    }

    fn is_one_piece(&self) -> bool {
        self.is_one_piece
    }

    fn fit(&self, wanted: Range<u64>) -> Range<u64> {
        if self.is_one_piece { wanted } else { fit_windows(self, wanted, MAX_PIECE_WINDOW_BYTES) }
    }

    fn part_spans(&self, units: Range<u64>) -> Vec<Range<u64>> {
        self.split_sources().map(|(share, len_bytes)| self.grid.window(units.clone(), share, len_bytes)).collect()
    }

    fn are_parts_in_order(&self) -> bool {
        true
    }

    fn max_result_bytes(&self, units: Range<u64>) -> u64 {
        /// Covers a delta's length and its first stretch's header.
        const HEADER_BYTES: u64 = 32;
        self.outputs().fold(0, |total: u64, (name, output)| {
            let window = self.grid.output_window(units.clone(), output);
            // Headers can add half to the words, and exact sums double them. The list of the words that were read is
            // no longer than they are, and only plain outputs have one.
            let growth = if matches!(output.kind, OutputKind::Append { .. }) { 1 } else { 3 };
            let headers = HEADER_BYTES << u8::from(self.is_watched(name));
            total.saturating_add((window.end - window.start).saturating_mul(growth)).saturating_add(headers)
        })
    }

    fn widest_window_bytes(&self, units: Range<u64>) -> u64 {
        let windowed = self.outputs().filter(|(_, output)| output.share.is_some());
        let outputs = windowed.map(|(_, output)| self.grid.output_window(units.clone(), output));
        self.part_spans(units.clone()).into_iter().chain(outputs).map(|span| span.end - span.start).max().unwrap_or(0)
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
    /// The piece's next part: its [window](Grid::window) on an array of `len_bytes`.
    Split { share: Share, len_bytes: u64 },
}

/// The bytes of an array that belong to each item, or to each workgroup, in the order of their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Share {
    Item(u64),
    Workgroup(u64),
}

impl Share {
    pub fn bytes(self) -> u64 {
        let (Self::Item(bytes) | Self::Workgroup(bytes)) = self;
        bytes
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutputSpec {
    /// The size of the whole variable, as the shader sees it.
    pub len_bytes: u64,
    /// Set where each item or workgroup keeps to its own bytes, so that a piece holds only its window.
    pub share: Option<Share>,
    /// The contents that it starts from, unless it is reduced or appended to; zeros if absent.
    pub initial: Option<Source>,
    pub kind: OutputKind,
}

/// How an output is written, and so what its delta holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum OutputKind {
    /// Stores. The delta holds the words that changed: of 4 bytes, or 2 where the type has an f16.
    Plain { word_bytes: u8 },
    /// Stores to a texture. The delta holds the [words](TextureSpec::word_bytes) of its tightly packed texels that changed.
    Texture(TextureSpec),
    /// Atomics, which each piece starts at the identity. The delta holds the words that are no longer that.
    Reduce { op: ReduceOp, scalar: Scalar },
    /// Records in slots that `counter` hands out, with `count_bytes` for each that it counts. The delta holds the
    /// records, sorted as bytes.
    Append { record_bytes: u32, count_bytes: u32, counter: String },
    /// What a search has found. The delta is empty, or holds the variable as the piece's best invocation left it and
    /// then that one's [`Placing`].
    Winner,
}

/// How an invocation stands in a search.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placing {
    /// Higher is better. Of equals, the first in the grid wins.
    pub rank: u32,
    pub workgroup: u64,
    pub invocation: u32,
    /// What the whole piece added to the flag, where that counts the hits.
    pub hits: u32,
}

impl Placing {
    pub const BYTES: usize = 20;

    /// From the end of `record`.
    pub fn of(record: &[u8]) -> Option<Self> {
        let words = record.last_chunk::<{ Self::BYTES }>()?.as_chunks().0;
        let [rank, low, high, invocation, hits] = std::array::from_fn(|index| u32::from_le_bytes(words[index]));
        Some(Self { rank, workgroup: u64::from(high) << 32 | u64::from(low), invocation, hits })
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let words = [self.rank, self.workgroup as u32, (self.workgroup >> 32) as u32, self.invocation, self.hits];
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    /// The least is the winner's.
    pub fn order(self) -> impl Ord {
        (!self.rank, self.workgroup, self.invocation)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
#[ts(rename = "Merge")]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    U32,
    I32,
    F32,
    F16,
    /// A channel of an 8-bit texel.
    #[ts(skip)]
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
    /// The last is its depth or its layers.
    pub size: [u32; 3],
    pub mip_levels: u32,
    /// WebGPU's name for it, such as "rgba8unorm".
    pub format: String,
}

impl TextureSpec {
    /// The size of a word in the delta of an output of `len_bytes`. No two texels share one.
    pub fn word_bytes(&self, len_bytes: u64) -> usize {
        let texels = self.size.into_iter().fold(1, |texels: u64, side| texels.saturating_mul(side.into()));
        (len_bytes / texels.max(1)).clamp(1, 4).next_power_of_two() as usize
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SamplerSpec {
    pub filter: FilterMode,
    pub mipmap_filter: FilterMode,
    pub address_mode: [AddressMode; 3],
    /// For a `sampler_comparison`.
    pub compare: Option<Compare>,
}

/// How the reference is held against a depth.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum Compare {
    Never,
    Less,
    Equal,
    LessEqual,
    Greater,
    NotEqual,
    GreaterEqual,
    Always,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum FilterMode {
    #[default]
    Nearest,
    Linear,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
pub enum AddressMode {
    #[default]
    ClampToEdge,
    Repeat,
    MirrorRepeat,
}
