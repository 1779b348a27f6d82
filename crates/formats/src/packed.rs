//! Elements packed side by side, as the binary formats store them.

use std::io::Read;

use crate::{
    Array, DType, FileError,
    array::{element_count, place},
    dtype::Number,
    error::invalid,
    reading::{Reading, zeroed},
};

/// Elements that need converting pass through a buffer of this size, so the file is never held beside its array.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stored {
    Plain(DType),
    /// This and the 8-bit floats widen exactly to f32.
    Bf16,
    F8E4M3,
    F8E5M2,
}

pub(crate) struct Packed {
    pub shape: Vec<usize>,
    pub stored: Stored,
    pub is_big_endian: bool,
    pub is_column_major: bool,
}

impl Packed {
    pub fn len_bytes(&self) -> u128 {
        element_count(&self.shape).saturating_mul(self.stored.size_bytes() as u128)
    }

    /// Reads the elements from `input`, which holds `most_bytes` at most.
    pub fn read(
        self,
        input: &mut dyn Read,
        most_bytes: u64,
        name: &str,
        reading: &mut Reading,
    ) -> Result<Array, FileError> {
        let dtype = reading.options.dtype.unwrap_or(self.stored.dtype());
        let array_bytes = element_count(&self.shape).saturating_mul(dtype.size_bytes() as u128);
        reading.claim(array_bytes).map_err(|error| error.at(format_args!("shape {:?}", self.shape)))?;
        let truncated = || {
            invalid!(
                "it is truncated: the shape {:?} needs {} bytes of data; copy or export it again",
                self.shape,
                self.len_bytes()
            )
        };
        if self.len_bytes() > most_bytes.into() {
            return Err(truncated());
        }
        let mut bytes = zeroed(array_bytes)?;
        let mut fill = |buffer: &mut [u8]| match input.read_exact(buffer) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(truncated()),
            result => Ok(result?),
        };
        if self.stored == Stored::Plain(dtype) && !self.is_big_endian && !self.is_column_major {
            fill(&mut bytes)?;
        } else if !bytes.is_empty() {
            self.convert(&mut fill, dtype, &mut bytes, reading)?;
        }
        Ok(Array::new(name, self.shape, dtype, bytes))
    }

    fn convert(
        &self,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<(), FileError>,
        dtype: DType,
        bytes: &mut [u8],
        reading: &mut Reading,
    ) -> Result<(), FileError> {
        let (stored_size, size) = (self.stored.size_bytes(), dtype.size_bytes());
        let mut left = bytes.len() / size;
        let mut order = Order::new(&self.shape, self.is_column_major);
        let mut buffer = vec![0; left.min(CHUNK_BYTES / stored_size) * stored_size];
        while left > 0 {
            let count = left.min(CHUNK_BYTES / stored_size);
            let chunk = &mut buffer[..count * stored_size];
            fill(chunk)?;
            for element in chunk.chunks_exact_mut(stored_size) {
                if self.is_big_endian {
                    element.reverse();
                }
                let index = order.next_index();
                (reading.store(dtype, self.stored.decode(element), &mut bytes[index * size..][..size]))
                    .map_err(|error| error.at(place(index, &self.shape)))?;
            }
            left -= count;
        }
        Ok(())
    }
}

impl Stored {
    fn size_bytes(self) -> usize {
        match self {
            Self::Plain(dtype) => dtype.size_bytes(),
            Self::Bf16 => 2,
            Self::F8E4M3 | Self::F8E5M2 => 1,
        }
    }

    fn dtype(self) -> DType {
        if let Self::Plain(dtype) = self { dtype } else { DType::F32 }
    }

    fn decode(self, bytes: &[u8]) -> Number {
        match self {
            Self::Plain(dtype) => dtype.decode(bytes),
            // These two are the upper halves of wider floats.
            Self::Bf16 => DType::F32.decode(&[0, 0, bytes[0], bytes[1]]),
            Self::F8E5M2 => DType::F16.decode(&[0, bytes[0]]),
            Self::F8E4M3 => {
                let (exponent, fraction) = (i32::from(bytes[0] >> 3 & 15), f64::from(bytes[0] & 7) / 8.0);
                let magnitude = match exponent {
                    _ if bytes[0] & 0x7f == 0x7f => f64::NAN,
                    0 => fraction * 2f64.powi(-6),
                    _ => (1.0 + fraction) * 2f64.powi(exponent - 7),
                };
                Number::Float(if bytes[0] & 0x80 == 0 { magnitude } else { -magnitude })
            }
        }
    }
}

/// The row-major index of each element, in the order that the file has them.
struct Order {
    /// Fastest first. Empty for a row-major file.
    axes: Vec<Axis>,
    index: usize,
}

struct Axis {
    len: usize,
    stride: usize,
    position: usize,
}

impl Order {
    /// `shape` has no zero.
    fn new(shape: &[usize], is_column_major: bool) -> Self {
        let axis = |(axis, &len)| Axis { len, stride: shape[axis + 1..].iter().product(), position: 0 };
        Self { axes: if is_column_major { shape.iter().enumerate().map(axis).collect() } else { Vec::new() }, index: 0 }
    }

    fn next_index(&mut self) -> usize {
        let index = self.index;
        for axis in &mut self.axes {
            axis.position += 1;
            if axis.position < axis.len {
                self.index += axis.stride;
                return index;
            }
            axis.position = 0;
            self.index -= (axis.len - 1) * axis.stride;
        }
        self.index += 1;
        index
    }
}
