//! The texture formats that every WebGPU device has and a kernel may use.

use tabswarm_protocol::{Scalar, TextureSpec};

/// What a shader reads from a format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Texel {
    Float,
    /// 32-bit floats, which only some devices can filter.
    UnfilterableFloat,
    Uint,
    Sint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// WebGPU's name.
    pub name: &'static str,
    pub texel_bytes: u32,
    pub texel: Texel,
    /// The words that a result comes in. Signed bytes and 16-bit integers are left as raw bits.
    pub scalar: Scalar,
    /// Whether a kernel can write it.
    pub is_storable: bool,
}

const fn format(name: &'static str, texel_bytes: u32, texel: Texel, scalar: Scalar, is_storable: bool) -> Format {
    Format { name, texel_bytes, texel, scalar, is_storable }
}

const FORMATS: [Format; 24] = [
    format("rgba8unorm", 4, Texel::Float, Scalar::U8, true),
    format("rgba8snorm", 4, Texel::Float, Scalar::U8, true),
    format("rgba8uint", 4, Texel::Uint, Scalar::U8, true),
    format("rgba8sint", 4, Texel::Sint, Scalar::U8, true),
    format("rgba16float", 8, Texel::Float, Scalar::F16, true),
    format("rgba16uint", 8, Texel::Uint, Scalar::U32, true),
    format("rgba16sint", 8, Texel::Sint, Scalar::U32, true),
    format("r32float", 4, Texel::UnfilterableFloat, Scalar::F32, true),
    format("r32uint", 4, Texel::Uint, Scalar::U32, true),
    format("r32sint", 4, Texel::Sint, Scalar::I32, true),
    format("rg32float", 8, Texel::UnfilterableFloat, Scalar::F32, true),
    format("rg32uint", 8, Texel::Uint, Scalar::U32, true),
    format("rg32sint", 8, Texel::Sint, Scalar::I32, true),
    format("rgba32float", 16, Texel::UnfilterableFloat, Scalar::F32, true),
    format("rgba32uint", 16, Texel::Uint, Scalar::U32, true),
    format("rgba32sint", 16, Texel::Sint, Scalar::I32, true),
    format("rgba8unorm-srgb", 4, Texel::Float, Scalar::U8, false),
    format("bgra8unorm", 4, Texel::Float, Scalar::U8, false),
    format("r8unorm", 1, Texel::Float, Scalar::U8, false),
    format("r8uint", 1, Texel::Uint, Scalar::U8, false),
    format("rg8unorm", 2, Texel::Float, Scalar::U8, false),
    format("r16uint", 2, Texel::Uint, Scalar::U32, false),
    format("r16float", 2, Texel::Float, Scalar::F16, false),
    format("rg16float", 4, Texel::Float, Scalar::F16, false),
];

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|format| format.name == name)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        FORMATS.into_iter()
    }

    /// The size of the tightly packed texels of `spec`.
    pub fn len_bytes(&self, spec: &TextureSpec) -> u64 {
        (u64::from(spec.size[0]) * u64::from(spec.size[1])).saturating_mul(self.texel_bytes.into())
    }

    /// The `T` of the `texture_2d<T>` that reads it.
    pub(crate) fn sampled_as(&self) -> Scalar {
        match self.texel {
            Texel::Float | Texel::UnfilterableFloat => Scalar::F32,
            Texel::Uint => Scalar::U32,
            Texel::Sint => Scalar::I32,
        }
    }
}
