//! Reading the numbers in an output's bytes.

use tabswarm_protocol::Scalar;

use crate::Lanes;

impl Lanes {
    /// The scalars that start at or after `offset`, each with its own offset. It never ends.
    pub(crate) fn starting_at(&self, offset: usize) -> impl Iterator<Item = (usize, Scalar)> {
        let size = |scalars: &[Scalar]| scalars.iter().map(|scalar| scalar.size_bytes()).sum::<usize>();
        let repeat = if self.repeat.is_empty() { &[Scalar::U32][..] } else { &self.repeat };
        let (head, start) = match offset.checked_sub(size(&self.head)) {
            Some(past_head) => (&[][..], offset - past_head % size(repeat)),
            None => (&self.head[..], 0),
        };
        head.iter()
            .chain(repeat.iter().cycle())
            .scan(start, |next, &scalar| Some((std::mem::replace(next, *next + scalar.size_bytes()), scalar)))
            .skip_while(move |&(at, _)| at < offset)
    }
}

/// The number at the start of `bytes`. An f64 holds every scalar exactly.
pub(crate) fn number(scalar: Scalar, bytes: &[u8]) -> f64 {
    let bits = word(&bytes[..scalar.size_bytes()]);
    match scalar {
        Scalar::U32 | Scalar::U8 => bits as f64,
        Scalar::I32 => (bits as i32).into(),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F16 => half::f16::from_bits(bits as u16).into(),
    }
}

/// Up to eight little-endian bytes.
pub(crate) fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

pub(crate) fn is_float(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F32 | Scalar::F16)
}
