//! Reading the numbers in an output's bytes.

use tabswarm_protocol::{NonFinite, Scalar};

use crate::Lanes;

/// The place of one scalar.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lane {
    pub offset: usize,
    pub scalar: Scalar,
    /// The same for the same member of each element.
    pub field: usize,
}

impl Lanes {
    /// The scalars that start at or after `offset`. It never ends.
    pub(crate) fn starting_at(&self, offset: usize) -> impl Iterator<Item = Lane> {
        let size = |scalars: &[Scalar]| scalars.iter().map(|scalar| scalar.size_bytes()).sum::<usize>();
        let repeat = if self.repeat.is_empty() { &[Scalar::U32][..] } else { &self.repeat };
        let (head, start) = match offset.checked_sub(size(&self.head)) {
            Some(past_head) => (&[][..], offset - past_head % size(repeat)),
            None => (&self.head[..], 0),
        };
        ((repeat.len()..).zip(head).chain(repeat.iter().enumerate().cycle()))
            .scan(start, |next, (field, &scalar)| {
                Some(Lane { offset: std::mem::replace(next, *next + scalar.size_bytes()), scalar, field })
            })
            .skip_while(move |lane| lane.offset < offset)
    }

    /// Those of many copies of `len_bytes`, one after the other.
    pub fn stacked(self, len_bytes: u64) -> Self {
        /// A larger copy that does not repeat evenly is taken as integers, which must be equal.
        const MOST_LISTED_BYTES: u64 = 16 << 20;
        let repeat_bytes: u64 = self.repeat.iter().map(|scalar| scalar.size_bytes() as u64).sum();
        if self.head.is_empty() && len_bytes.is_multiple_of(repeat_bytes) {
            return self;
        }
        let lanes =
            self.starting_at(0).take_while(|lane| len_bytes <= MOST_LISTED_BYTES && lane.end() as u64 <= len_bytes);
        Self { head: Vec::new(), repeat: lanes.map(|lane| lane.scalar).collect() }
    }

    /// Whether every scalar is an f32, or none is a float. Gives nothing for any other mix.
    pub fn are_floats(&self) -> Option<bool> {
        let scalars = || self.head.iter().chain(&self.repeat).copied();
        let has_floats = scalars().any(is_float);
        (!has_floats || scalars().all(|scalar| scalar == Scalar::F32)).then_some(has_floats)
    }

    pub(crate) fn has(&self, scalar: Scalar) -> bool {
        self.head.contains(&scalar) || self.repeat.contains(&scalar)
    }

    /// Counts in `bytes`, which are a whole output. Gives nothing if that holds no floats.
    pub async fn count_non_finite(&self, bytes: &[u8], pause: &impl AsyncFn()) -> Option<NonFinite> {
        /// A multiple of every scalar's size, which takes about a millisecond to go through.
        const STEP_BYTES: usize = 1 << 18;
        self.head.iter().chain(&self.repeat).find(|&&scalar| is_float(scalar))?;
        let has_halves = self.has(Scalar::F16);
        let mut counts = NonFinite::default();
        for (start, step) in (0..).step_by(STEP_BYTES).zip(bytes.chunks(STEP_BYTES)) {
            pause().await;
            if !has_halves && are_finite(step) {
                continue;
            }
            for lane in self.starting_at(start).take_while(|lane| lane.end() <= start + step.len()) {
                let value = number(lane.scalar, &bytes[lane.offset..]);
                counts.nan += u64::from(value.is_nan());
                counts.infinite += u64::from(value.is_infinite());
            }
        }
        Some(counts)
    }
}

impl Lane {
    pub fn end(self) -> usize {
        self.offset + self.scalar.size_bytes()
    }
}

/// Whether no word of `bytes` is a NaN or an infinity, as an f32.
pub fn are_finite(bytes: &[u8]) -> bool {
    // Only a full exponent carries into the top bit. A fold has no early exit, so it compiles to SIMD.
    let carry = |&word| (u32::from_le_bytes(word) & 0x7f80_0000) + 0x0080_0000;
    bytes.as_chunks().0.iter().map(carry).fold(0, |all, carried| all | carried) >> 31 == 0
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

/// A [`number`] in the fewest digits that name it.
pub(crate) fn text(scalar: Scalar, number: f64) -> String {
    if is_float(scalar) { format!("{:?}", number as f32) } else { number.to_string() }
}

/// Up to eight little-endian bytes.
pub(crate) fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

pub(crate) fn is_float(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F32 | Scalar::F16)
}
