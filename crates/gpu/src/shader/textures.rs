//! Textures and samplers.

use tabswarm_data::ArrayData;
use tabswarm_kernel::{Format, Texel};
use tabswarm_platform::breathe;
use tabswarm_protocol::{AddressMode, FilterMode, PieceError, SamplerSpec};
use wgpu::{BindingType, TexelCopyBufferLayout, TextureFormat, TextureUsages, TextureViewDimension};

use crate::{
    memory::{Buffer, Reservation},
    run::Run,
};

/// About how much of a texture is written between turns of other tasks.
const BAND_BYTES: u32 = 1 << 20;

pub(super) struct Texture {
    raw: wgpu::Texture,
    pub view: wgpu::TextureView,
    row_bytes: u32,
    memory: Reservation,
}

impl Texture {
    /// For a kernel to write.
    pub fn blank(run: &Run, size: [u32; 2], format: Format) -> Result<Self, PieceError> {
        Self::new(run, size, format, TextureUsages::STORAGE_BINDING | TextureUsages::COPY_SRC)
    }

    /// For a kernel to read.
    pub async fn upload(run: &Run, size: [u32; 2], format: Format, texels: &ArrayData) -> Result<Self, PieceError> {
        let texture = Self::new(run, size, format, TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_DST)?;
        let (row_bytes, band_rows) = (texture.row_bytes, BAND_BYTES.div_ceil(texture.row_bytes));
        let layout = TexelCopyBufferLayout { offset: 0, bytes_per_row: Some(row_bytes), rows_per_image: None };
        for (band, bytes) in (0..).zip(texels.joined().chunks((band_rows * row_bytes) as usize)) {
            let origin = wgpu::Origin3d { x: 0, y: band * band_rows, z: 0 };
            let target = wgpu::TexelCopyTextureInfo { origin, ..texture.raw.as_image_copy() };
            let extent = wgpu::Extent3d { height: bytes.len() as u32 / row_bytes, ..texture.raw.size() };
            run.checked(|_, queue| queue.write_texture(target, bytes, layout, extent));
            breathe().await;
        }
        Ok(texture)
    }

    fn new(run: &Run, [width, height]: [u32; 2], format: Format, usage: TextureUsages) -> Result<Self, PieceError> {
        let row_bytes = width * format.texel_bytes;
        let memory = run.gpu.memory.reserve(u64::from(row_bytes) * u64::from(height))?;
        Ok(run.checked(|device, _| {
            let raw = device.create_texture(&wgpu::TextureDescriptor {
                label: None,
                size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
                mip_level_count: 1,
                sample_count: 1,
                dimension: wgpu::TextureDimension::D2,
                format: texture_format(format),
                usage,
                view_formats: &[],
                texture_binding_view_dimension: None,
            });
            Self { view: raw.create_view(&Default::default()), raw, row_bytes, memory }
        }))
    }

    /// A copy of the texels, with rows padded as WebGPU requires.
    pub async fn copy_out(&self, run: &Run) -> Result<Buffer, PieceError> {
        let buffer = run.buffer(u64::from(self.padded_row_bytes()) * u64::from(self.raw.height())).await?;
        let layout =
            TexelCopyBufferLayout { offset: 0, bytes_per_row: Some(self.padded_row_bytes()), rows_per_image: None };
        let target = wgpu::TexelCopyBufferInfo { buffer: &buffer.raw, layout };
        run.submit(|encoder| encoder.copy_texture_to_buffer(self.raw.as_image_copy(), target, self.raw.size()));
        Ok(buffer)
    }

    /// Takes the padding out of what [`copy_out`](Self::copy_out) made.
    pub fn pack_rows(&self, bytes: &mut Vec<u8>) {
        let (row_bytes, padded_bytes) = (self.row_bytes as usize, self.padded_row_bytes() as usize);
        let rows = self.raw.height() as usize;
        (1..rows)
            .for_each(|row| bytes.copy_within(row * padded_bytes..row * padded_bytes + row_bytes, row * row_bytes));
        bytes.truncate(rows * row_bytes);
    }

    fn padded_row_bytes(&self) -> u32 {
        self.row_bytes.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT)
    }
}

impl Drop for Texture {
    /// Dropping a texture frees nothing in a browser.
    fn drop(&mut self) {
        self.memory.destroy(&self.raw);
    }
}

pub(super) fn sampler(run: &Run, spec: SamplerSpec) -> wgpu::Sampler {
    let filter = match spec.filter {
        FilterMode::Nearest => wgpu::FilterMode::Nearest,
        FilterMode::Linear => wgpu::FilterMode::Linear,
    };
    let [address_mode_u, address_mode_v] = spec.address_mode.map(|mode| match mode {
        AddressMode::ClampToEdge => wgpu::AddressMode::ClampToEdge,
        AddressMode::Repeat => wgpu::AddressMode::Repeat,
        AddressMode::MirrorRepeat => wgpu::AddressMode::MirrorRepeat,
    });
    let descriptor = wgpu::SamplerDescriptor {
        address_mode_u,
        address_mode_v,
        mag_filter: filter,
        min_filter: filter,
        ..Default::default()
    };
    run.create(|device| device.create_sampler(&descriptor))
}

pub(super) fn sampler_binding(spec: SamplerSpec) -> BindingType {
    BindingType::Sampler(match spec.filter {
        FilterMode::Nearest => wgpu::SamplerBindingType::NonFiltering,
        FilterMode::Linear => wgpu::SamplerBindingType::Filtering,
    })
}

pub(super) fn sampled_binding(format: Format) -> BindingType {
    let sample_type = match format.texel {
        Texel::Float => wgpu::TextureSampleType::Float { filterable: true },
        Texel::UnfilterableFloat => wgpu::TextureSampleType::Float { filterable: false },
        Texel::Uint => wgpu::TextureSampleType::Uint,
        Texel::Sint => wgpu::TextureSampleType::Sint,
    };
    BindingType::Texture { sample_type, view_dimension: TextureViewDimension::D2, multisampled: false }
}

pub(super) fn storage_binding(format: Format) -> BindingType {
    let access = wgpu::StorageTextureAccess::WriteOnly;
    BindingType::StorageTexture { access, format: texture_format(format), view_dimension: TextureViewDimension::D2 }
}

fn texture_format(format: Format) -> TextureFormat {
    match format.name {
        "rgba8unorm" => TextureFormat::Rgba8Unorm,
        "rgba8snorm" => TextureFormat::Rgba8Snorm,
        "rgba8uint" => TextureFormat::Rgba8Uint,
        "rgba8sint" => TextureFormat::Rgba8Sint,
        "rgba16float" => TextureFormat::Rgba16Float,
        "rgba16uint" => TextureFormat::Rgba16Uint,
        "rgba16sint" => TextureFormat::Rgba16Sint,
        "r32float" => TextureFormat::R32Float,
        "r32uint" => TextureFormat::R32Uint,
        "r32sint" => TextureFormat::R32Sint,
        "rg32float" => TextureFormat::Rg32Float,
        "rg32uint" => TextureFormat::Rg32Uint,
        "rg32sint" => TextureFormat::Rg32Sint,
        "rgba32float" => TextureFormat::Rgba32Float,
        "rgba32uint" => TextureFormat::Rgba32Uint,
        "rgba32sint" => TextureFormat::Rgba32Sint,
        "rgba8unorm-srgb" => TextureFormat::Rgba8UnormSrgb,
        "bgra8unorm" => TextureFormat::Bgra8Unorm,
        "r8unorm" => TextureFormat::R8Unorm,
        "r8uint" => TextureFormat::R8Uint,
        "rg8unorm" => TextureFormat::Rg8Unorm,
        "r16uint" => TextureFormat::R16Uint,
        "r16float" => TextureFormat::R16Float,
        "rg16float" => TextureFormat::Rg16Float,
        other => unreachable!("the kernel crate has no format {other}"),
    }
}
