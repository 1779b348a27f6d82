//! Hugging Face's safetensors: a JSON index, then the tensors end to end.
//!
//! The format's own crate wants the whole file in memory, which would double the cost of reading it.

use std::io::{self, Read};

use serde::Deserialize;

use crate::{
    Array, DType, FileError,
    error::{invalid, quote},
    packed::{Packed, Stored},
    reading::Reading,
    source::expect_end,
};

/// The format's own bound.
const MAX_HEADER_BYTES: u64 = 100_000_000;

#[derive(Deserialize)]
struct Tensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

pub(crate) fn read(input: &mut dyn Read, most_bytes: u64, reading: &mut Reading) -> Result<Vec<Array>, FileError> {
    let tensors = read_index(input)?;
    reading.expect_wanted_among(tensors.iter().map(|(name, _)| name.as_str()))?;
    let (mut arrays, mut position) = (Vec::new(), 0);
    for (name, Tensor { dtype, shape, data_offsets: (start, end) }) in tensors {
        let at_tensor = |error: FileError| error.at(format_args!("tensor {}", quote(&name)));
        let misplaced = || at_tensor(invalid!("its offsets {start} to {end} fit neither its shape nor its neighbours"));
        if start != position || end < start {
            return Err(misplaced());
        }
        position = end;
        if !reading.wants(&name) {
            if io::copy(&mut input.take(end - start), &mut io::sink())? < end - start {
                return Err(at_tensor(io::Error::from(io::ErrorKind::UnexpectedEof).into()));
            }
            continue;
        }
        let stored = parse_type(&dtype).map_err(at_tensor)?;
        let packed = Packed { shape, stored, is_big_endian: false, is_column_major: false };
        if packed.len_bytes() != u128::from(end - start) {
            return Err(misplaced());
        }
        arrays.push(packed.read(input, most_bytes.saturating_sub(start), &name, reading).map_err(at_tensor)?);
    }
    expect_end(input)?;
    Ok(arrays)
}

/// The tensors, in the order of their data.
fn read_index(input: &mut dyn Read) -> Result<Vec<(String, Tensor)>, FileError> {
    let mut len = [0; 8];
    input.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    if len > MAX_HEADER_BYTES {
        return Err(FileError::TooLarge(format!(
            "its header claims {len} bytes, over the limit of {MAX_HEADER_BYTES}"
        )));
    }
    let mut header = Vec::new();
    if input.take(len).read_to_end(&mut header)? < len as usize {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    let damaged = |error: serde_json::Error| invalid!("its header is damaged ({error}); copy or export it again");
    let index: serde_json::Map<_, _> = serde_json::from_slice(&header).map_err(damaged)?;
    let mut tensors = Vec::new();
    for (name, entry) in index.into_iter().filter(|(name, _)| name != "__metadata__") {
        tensors.push((name, Tensor::deserialize(entry).map_err(damaged)?));
    }
    if tensors.is_empty() {
        return Err(invalid!("it holds no tensors"));
    }
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
    Ok(tensors)
}

fn parse_type(name: &str) -> Result<Stored, FileError> {
    match name {
        "BF16" => Ok(Stored::Bf16),
        "F8_E4M3" => Ok(Stored::F8E4M3),
        "F8_E5M2" => Ok(Stored::F8E5M2),
        "C64" => Err(invalid!("it holds complex numbers; save the real and imaginary parts as separate tensors")),
        _ => (name.to_ascii_lowercase().parse::<DType>().map(Stored::Plain))
            .map_err(|_| invalid!("its type {} cannot be read; save it as F32", quote(name))),
    }
}
