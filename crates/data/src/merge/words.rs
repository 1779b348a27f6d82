//! Sets of an output's words.

use std::ops::Range;

use roaring::RoaringBitmap;

/// A roaring bitmap keeps each block of this many apart.
const BLOCK_WORDS: u32 = 1 << 16;
/// With more spans in a block, as the padding of `vec3`s makes, setting plain bits is many times quicker.
const FEW_SPANS: usize = 64;
/// roaring 0.11 makes a block of exactly this many plain bits into one that it cannot store and read again.
const MISHANDLED_WORDS: usize = 4096;

/// Of `spans` that are in order and not empty.
pub(super) fn word_set(spans: impl Iterator<Item = Range<u64>>) -> RoaringBitmap {
    let (mut words, mut spans, mut inside) = (RoaringBitmap::new(), spans.map(narrow).peekable(), Vec::new());
    while let Some(first) = spans.next() {
        words.insert_range(first.clone());
        let block = (first.end - 1) / BLOCK_WORDS;
        inside.extend(std::iter::from_fn(|| spans.next_if(|span| (span.end - 1) / BLOCK_WORDS == block)));
        if inside.len() <= FEW_SPANS || inside.iter().map(Range::len).sum::<usize>() == MISHANDLED_WORDS {
            inside.drain(..).for_each(|span| _ = words.insert_range(span));
            continue;
        }
        let mut bits = [0u8; BLOCK_WORDS as usize / 8];
        for span in inside.drain(..) {
            let (mut word, end) = (span.start % BLOCK_WORDS, (span.end - 1) % BLOCK_WORDS + 1);
            while word < end {
                let count = (8 - word % 8).min(end - word);
                bits[word as usize / 8] |= (((1u32 << count) - 1) << (word % 8)) as u8;
                word += count;
            }
        }
        words |= RoaringBitmap::from_lsb0_bytes(block * BLOCK_WORDS, &bits);
    }
    words
}

pub(super) fn narrow(words: Range<u64>) -> Range<u32> {
    words.start as u32..words.end as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_of_any_length_and_spacing_give_their_words_and_can_be_stored() {
        for (len, step, count) in [(3, 4, 40_000), (1, 2, 4097), (1, 2, 4096), (700, 701, 300), (70_000, 70_001, 3)] {
            for start in [0, 65_533, u64::from(u32::MAX) - 300_000] {
                let spans = (0..count).map(|index| start + index * step..start + index * step + len);
                let stored = postcard::to_stdvec(&word_set(spans.clone())).unwrap();
                let words: RoaringBitmap = postcard::from_bytes(&stored).unwrap();
                assert!(words.iter().map(u64::from).eq(spans.flatten()), "{len} of every {step} from {start}");
            }
        }
    }
}
