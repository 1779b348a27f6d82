//! A texture's texels as an array of height x width x channels.

use tabswarm::kernel::{Format, Texture};
use tabswarm_formats::{Array, DType};

use crate::failure::{Result, invalid};

pub struct Texels {
    pub dtype: DType,
    pub channels: usize,
}

impl Texels {
    /// From WebGPU's name for the format, such as "rgba16float".
    pub fn of(format: &str) -> Result<Self> {
        let texel_bytes = Format::named(format).map(|format| format.texel_bytes as usize).ok_or_else(|| {
            let names: Vec<_> = Format::all().map(|format| format.name).collect();
            invalid(format_args!("`{format}` is not a texture format; use one of {}", names.join(", ")))
        })?;
        let channels = format.chars().take_while(char::is_ascii_alphabetic).count();
        let is_signed = format.ends_with("sint") || format.ends_with("snorm");
        let kind = if format.ends_with("float") {
            'f'
        } else if is_signed {
            'i'
        } else {
            'u'
        };
        let dtype = format!("{kind}{}", texel_bytes / channels * 8).parse().map_err(invalid)?;
        Ok(Self { dtype, channels })
    }

    /// A sampled texture from `image`, which is of this dtype. Grey and RGB fill out to four 8-bit channels.
    pub fn texture(&self, image: Array, format: Option<String>) -> Result<Texture> {
        let unfit = || {
            let (shape, channels) = (&image.shape, self.channels);
            invalid(format_args!("the file's shape is {shape:?}, not height x width x {channels}; set its `format`"))
        };
        let (height, width, channels) = match image.shape[..] {
            [height, width] => (height, width, 1),
            [height, width, channels @ 1..=4] => (height, width, channels),
            _ => return Err(unfit()),
        };
        let size = [width.try_into().map_err(|_| unfit())?, height.try_into().map_err(|_| unfit())?];
        let texels = match (self.dtype, self.channels) {
            _ if channels == self.channels => image.bytes,
            (DType::U8, 4) => image.bytes.chunks_exact(channels).flat_map(rgba).collect(),
            _ => return Err(unfit()),
        };
        Ok(Texture { size, format, texels: Some(texels.into()) })
    }
}

fn rgba(pixel: &[u8]) -> [u8; 4] {
    match *pixel {
        [red, green, blue] => [red, green, blue, u8::MAX],
        [grey, alpha] => [grey, grey, grey, alpha],
        _ => [pixel[0], pixel[0], pixel[0], u8::MAX],
    }
}
