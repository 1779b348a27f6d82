//! What can be bound to a shader's variables. Every front end reads the options here, and adds only where bytes come from.

use std::convert::Infallible;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use tabswarm_data::Tolerance;
use tabswarm_protocol::{AddressMode, Compare, FilterMode, ReduceOp};
use ts_rs::TS;

use crate::NumberType;

/// What a WGSL variable is bound to, with its bytes in an `S`. Lengths count elements of the WGSL array.
#[derive(Debug, Clone)]
pub enum Bind<S = Data> {
    /// Laid out by WGSL's rules: numbers, arrays for vectors, matrices and arrays, and objects for structs.
    Value(serde_json::Value),
    /// Sent whole, once to each peer, unless it is large and the shader shows that each item reads only its own part.
    Whole(S),
    /// A piece gets only its items' elements.
    Split(S, SplitOptions),
    /// A storage buffer that the kernel writes.
    Output(Start<S>, OutputOptions),
    /// An array of records, whose slots the kernel takes with `atomicAdd`. One piece has this many.
    Append(u64, AppendOptions),
    /// Its texels, or those that it starts with if the kernel writes it: tightly packed, and in rows from the top.
    Texture(Option<S>, TextureOptions),
    Sampler(SamplerOptions),
}

impl<S> Bind<S> {
    pub fn source(&self) -> Option<&S> {
        match self {
            Self::Whole(source) | Self::Split(source, _) | Self::Output(Start::From(source), _) => Some(source),
            Self::Texture(texels, _) => texels.as_ref(),
            Self::Value(_) | Self::Output(..) | Self::Append(..) | Self::Sampler(_) => None,
        }
    }

    /// The same binding, with its source turned into another kind.
    pub fn try_map<T, E>(self, convert: impl FnOnce(S) -> Result<T, E>) -> Result<Bind<T>, E> {
        Ok(match self {
            Self::Value(value) => Bind::Value(value),
            Self::Whole(source) => Bind::Whole(convert(source)?),
            Self::Split(source, options) => Bind::Split(convert(source)?, options),
            Self::Output(Start::Fixed, options) => Bind::Output(Start::Fixed, options),
            Self::Output(Start::Len(len), options) => Bind::Output(Start::Len(len), options),
            Self::Output(Start::From(source), options) => Bind::Output(Start::From(convert(source)?), options),
            Self::Append(capacity, options) => Bind::Append(capacity, options),
            Self::Texture(texels, options) => Bind::Texture(texels.map(convert).transpose()?, options),
            Self::Sampler(options) => Bind::Sampler(options),
        })
    }

    pub fn map<T>(self, convert: impl FnOnce(S) -> T) -> Bind<T> {
        let Ok(bind) = self.try_map(|source| Ok::<_, Infallible>(convert(source)));
        bind
    }

    /// Only an output or a texture can be.
    pub fn set_kept(&mut self, is_kept: bool) {
        if let Self::Output(_, OutputOptions { keep, .. }) | Self::Texture(_, TextureOptions { keep, .. }) = self {
            *keep = is_kept;
        }
    }

    pub fn is_kept(&self) -> bool {
        matches!(
            self,
            Self::Output(_, OutputOptions { keep: true, .. }) | Self::Texture(_, TextureOptions { keep: true, .. })
        )
    }

    pub fn tolerance(&self) -> Option<Tolerance> {
        match self {
            Self::Output(_, options) => options.tolerance,
            Self::Append(_, options) => options.tolerance,
            Self::Texture(_, options) => options.tolerance,
            Self::Value(_) | Self::Whole(_) | Self::Split(..) | Self::Sampler(_) => None,
        }
    }
}

/// Bytes, or the size of bytes that the caller will supply.
#[derive(Debug, Clone)]
pub enum Data {
    /// Bound as they are.
    Bytes(Bytes),
    /// Numbers, which must be of the variable's type or convert to it exactly.
    Typed(Bytes, NumberType),
    /// Bytes that peers may hold already, and that are cut only on request.
    Stored(Bytes),
    /// As `Stored`, for an input buffer whose bytes are on a device.
    OnDevice { len_bytes: u64 },
    /// A split array of `len` elements, whose parts the caller makes when they are needed.
    OnDemand { len: u64 },
}

impl Data {
    pub(crate) fn bytes(&self) -> Option<&Bytes> {
        match self {
            Self::Bytes(bytes) | Self::Typed(bytes, _) | Self::Stored(bytes) => Some(bytes),
            Self::OnDevice { .. } | Self::OnDemand { .. } => None,
        }
    }
}

/// An output's size and first contents.
#[derive(Debug, Clone)]
pub enum Start<S = Data> {
    /// As large as its type, which must have a fixed size. Zeros, or the merge's identity.
    Fixed,
    /// This many elements. Zeros, or the merge's identity.
    Len(u64),
    /// These contents. For `sum64` they are 64-bit words, as the result is.
    From(S),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, TS)]
#[serde(default, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct SplitOptions {
    /// How many elements belong to each item. Defaults to what the shader shows, or else to 1.
    pub per_item: Option<u32>,
    /// How many belong to each workgroup, in place of `perItem`.
    pub per_workgroup: Option<u32>,
}

impl SplitOptions {
    pub fn per_item(elements: u32) -> Self {
        Self { per_item: Some(elements), per_workgroup: None }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, TS)]
#[serde(default, rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct OutputOptions {
    /// Each item touches only its own this many elements, so that a peer holds only its piece's part. It is needed
    /// only where the shader does not show it.
    pub per_item: Option<u32>,
    /// The same for each workgroup.
    pub per_workgroup: Option<u32>,
    /// How the pieces' atomics combine. Defaults to what the shader does with each.
    pub merge: Option<ReduceOp>,
    /// What the atomic words hold, if not integers.
    #[serde(rename = "as")]
    pub words: Option<Words>,
    /// It stays in the swarm, as a `StoredArray`.
    #[ts(optional = nullable)]
    pub keep: bool,
    /// Takes the place of the job's.
    pub tolerance: Option<Tolerance>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Words {
    F32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct AppendOptions {
    /// The `atomic<u32>` that hands out the slots: a member of this variable, or another variable, which needs no binding,
    /// or a part of one such as `"counts.hits"` or `"counts[0]"`.
    pub counter: String,
    /// Fields such as `"score"`, `"pos.x"` or `"key[1]"`, with a leading `-` for descending. `""` is a scalar record.
    #[serde(default, deserialize_with = "one_or_more")]
    #[ts(optional, type = "readonly string[]")]
    pub order_by: Vec<String>,
    /// Keeps only this many of the first records.
    pub limit: Option<usize>,
    /// Ends the job once it has the first this many records in the grid. It may have found more by then.
    pub stop_after: Option<std::num::NonZeroU64>,
    pub tolerance: Option<Tolerance>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct TextureOptions {
    pub width: u32,
    /// Only a 1D texture needs none.
    pub height: Option<u32>,
    /// The depth of a 3D texture, the layers of an array, or the samples of a multisampled one. A cube has 6 layers.
    pub depth: Option<u32>,
    /// How many levels the data holds, largest first. Defaults to 1.
    pub mip_levels: Option<u32>,
    /// WebGPU's name. If absent: a storage texture's own, or "rgba8unorm", "rgba8uint", "rgba8sint" or "depth32float".
    pub format: Option<String>,
    /// A storage texture's texels stay in the swarm, as a `StoredArray`.
    #[serde(default)]
    #[ts(optional = nullable)]
    pub keep: bool,
    pub tolerance: Option<Tolerance>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, TS)]
#[serde(default, rename_all = "camelCase")]
pub struct SamplerOptions {
    #[ts(optional = nullable)]
    pub filter: FilterMode,
    #[ts(optional = nullable)]
    pub mipmap_filter: FilterMode,
    /// For all axes, or for u, v and perhaps w.
    #[serde(deserialize_with = "all_axes")]
    #[ts(optional, type = "AddressMode | readonly [AddressMode, AddressMode, AddressMode?]")]
    pub address_mode: [AddressMode; 3],
    /// For a `sampler_comparison`.
    #[ts(optional)]
    pub compare: Option<Compare>,
}

/// Reads a list, or a lone value as a list of one.
pub fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(given: D) -> Result<Vec<T>, D::Error> {
    let given = serde_json::Value::deserialize(given)?;
    Vec::deserialize(if given.is_array() { given } else { vec![given].into() }).map_err(D::Error::custom)
}

fn all_axes<'de, D: Deserializer<'de>>(given: D) -> Result<[AddressMode; 3], D::Error> {
    match one_or_more(given)?[..] {
        [all] => Ok([all; 3]),
        [u, v] => Ok([u, v, AddressMode::default()]),
        [u, v, w] => Ok([u, v, w]),
        _ => Err(D::Error::custom("give one mode, or one for each axis")),
    }
}
