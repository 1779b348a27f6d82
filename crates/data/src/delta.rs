//! A piece's result: for each output, the words that the piece changed.
//!
//! A result is one section per output, each a little-endian u32 length and that many bytes. An append output's section
//! is its records, sorted as bytes, and a winner's is one record or none. Any other is a list of runs: the number of words skipped since the last run (at
//! first, since the start of the whole output), the number of words, both as LEB128, and the words. Runs are as long
//! as they can be, so equal changes give equal bytes and digests can stand for results. A private result has no digest,
//! and may hold words that did not change.
//!
//! After the outputs comes one section for each [watched](tabswarm_protocol::ShaderTask::watched) output: the runs of
//! words that the piece read, without the words.
//!
//! A private result of a whole job with [staying](tabswarm_protocol::ShaderTask::staying) outputs starts with those
//! that [`Stayed`], in postcard. Their sections are empty.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};
use tabswarm_protocol::NonFinite;

/// The outputs that were left on the device, by number.
pub type Stayed = BTreeMap<usize, Left>;

/// What is known of one without its bytes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Left {
    pub len_bytes: usize,
    /// If it holds floats.
    pub non_finite: Option<NonFinite>,
}

/// What a piece's output held before it ran.
#[derive(Debug, Clone, Copy)]
pub enum Pristine<'a> {
    /// Every word had these bits: the low ones, for a shorter word.
    Fill(u32),
    /// As many bytes as are compared.
    Bytes(&'a [u8]),
}

/// Builds a result, output by output.
#[derive(Debug, Default)]
pub struct ResultWriter {
    bytes: Vec<u8>,
}

impl ResultWriter {
    pub fn after(stayed: &Stayed) -> Self {
        Self { bytes: postcard::to_stdvec(stayed).expect("a vector has room") }
    }

    /// Adds an output that stayed.
    pub fn push_nothing(&mut self) {
        self.push_section(|_| {});
    }

    /// Adds the words of `after` that differ from `pristine`. Both start at word `first_word` of the whole output.
    ///
    /// # Panics
    /// Unless `word_bytes` is 1, 2, 4 or 8.
    pub fn push_changes(&mut self, word_bytes: usize, first_word: u64, pristine: Pristine<'_>, after: &[u8]) {
        self.push_section(|section| match word_bytes {
            1 => write_runs::<1>(section, first_word, pristine, after),
            2 => write_runs::<2>(section, first_word, pristine, after),
            4 => write_runs::<4>(section, first_word, pristine, after),
            8 => write_runs::<8>(section, first_word, pristine, after),
            other => panic!("no output has words of {other} bytes"),
        });
    }

    /// Adds all of `after` as one run, changed or not. That suits a private result, which needs no digest, for words
    /// that no other piece can touch.
    pub fn push_whole(&mut self, word_bytes: usize, first_word: u64, after: &[u8]) {
        self.begin_whole(word_bytes, first_word, after.len()).extend_from_slice(after);
    }

    /// The same for `len_bytes` that the caller must then add to the vector.
    pub fn begin_whole(&mut self, word_bytes: usize, first_word: u64, len_bytes: usize) -> &mut Vec<u8> {
        let mut head = Vec::new();
        if len_bytes > 0 {
            write_number(&mut head, first_word);
            write_number(&mut head, (len_bytes / word_bytes) as u64);
        }
        self.bytes.extend(((head.len() + len_bytes) as u32).to_le_bytes().into_iter().chain(head));
        &mut self.bytes
    }

    /// Adds the records that the piece appended, given in any order.
    pub fn push_records(&mut self, record_bytes: usize, records: &[u8]) {
        let mut sorted: Vec<_> = records.chunks_exact(record_bytes).collect();
        sorted.sort_unstable();
        self.push_section(|section| sorted.iter().for_each(|record| section.extend_from_slice(record)));
    }

    /// Adds the words that the piece read, given for each of its words from `first_word` on.
    pub fn push_reads(&mut self, first_word: u64, words: usize, is_read: impl Fn(usize) -> bool) {
        self.push_section(|section| {
            write_changed(section, first_word, &vec![[0; 0]; words], |span| span.filter(|&word| is_read(word)).count());
        });
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    fn push_section(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let header = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 4]);
        write(&mut self.bytes);
        let len = (self.bytes.len() - header - 4) as u32;
        self.bytes[header..header + 4].copy_from_slice(&len.to_le_bytes());
    }
}

/// A result that no honest worker could have made for its piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the result is malformed: {0}")]
pub struct Malformed(pub &'static str);

/// Neighbouring words that a piece changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch<'a> {
    /// Counted from the start of the whole output.
    pub first_word: u64,
    pub words: u64,
    pub bytes: &'a [u8],
}

impl Stretch<'_> {
    pub fn span(&self) -> Range<u64> {
        self.first_word..self.first_word + self.words
    }
}

/// Parts a result that was written [`after`](ResultWriter::after) them.
pub fn take_stayed(result: &[u8]) -> Result<(Stayed, &[u8]), Malformed> {
    postcard::take_from_bytes(result).map_err(|_| Malformed("the list of outputs that stayed is cut short"))
}

/// Cuts `result` into its `outputs` sections.
pub fn sections(mut result: &[u8], outputs: usize) -> Result<Vec<&[u8]>, Malformed> {
    const CUT_SHORT: Malformed = Malformed("an output is cut short");
    let mut sections = Vec::with_capacity(outputs);
    for _ in 0..outputs {
        let (len, rest) = result.split_first_chunk().ok_or(CUT_SHORT)?;
        let (section, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize).ok_or(CUT_SHORT)?;
        sections.push(section);
        result = rest;
    }
    if result.is_empty() { Ok(sections) } else { Err(Malformed("bytes follow the last output")) }
}

/// The runs of a section, which must lie within the words `window`. It ends after the first error.
pub fn runs(
    mut section: &[u8],
    word_bytes: usize,
    window: Range<u64>,
) -> impl Iterator<Item = Result<Stretch<'_>, Malformed>> {
    let mut end_word = 0u64;
    std::iter::from_fn(move || {
        let mut rest = std::mem::take(&mut section);
        if rest.is_empty() {
            return None;
        }
        let run = (|| {
            let first_word = end_word.checked_add(read_number(&mut rest)?)?;
            let words = read_number(&mut rest)?;
            end_word = first_word.checked_add(words)?;
            let bytes = rest.split_off(..usize::try_from(words).ok()?.checked_mul(word_bytes)?)?;
            (words > 0 && first_word >= window.start && end_word <= window.end).then_some(Stretch {
                first_word,
                words,
                bytes,
            })
        })();
        if run.is_some() {
            section = rest;
        }
        Some(run.ok_or(Malformed("a run is cut short or lies outside the piece's part of the output")))
    })
}

/// A section of 4-byte `words`, which come with their numbers and in order.
pub(crate) fn section_of(words: impl Iterator<Item = (u64, [u8; 4])>) -> Vec<u8> {
    let (words, mut section, mut last_end) = (Vec::from_iter(words), Vec::new(), 0);
    for run in words.chunk_by(|before, after| before.0 + 1 == after.0) {
        write_number(&mut section, run[0].0 - last_end);
        write_number(&mut section, run.len() as u64);
        section.extend(run.iter().flat_map(|(_, bytes)| bytes));
        last_end = run[0].0 + run.len() as u64;
    }
    section
}

fn write_runs<const WORD: usize>(section: &mut Vec<u8>, first_word: u64, pristine: Pristine<'_>, after: &[u8]) {
    let (words, _) = after.as_chunks::<WORD>();
    match pristine {
        Pristine::Fill(bits) => {
            let bytes = u64::from(bits).to_le_bytes();
            let fill: [u8; WORD] = std::array::from_fn(|index| bytes[index]);
            write_changed(section, first_word, words, |span| count(words[span].iter().map(|word| *word != fill)));
        }
        Pristine::Bytes(before) => {
            let (before, _) = before.as_chunks::<WORD>();
            write_changed(section, first_word, words, |span| {
                let pairs = words[span.clone()].iter().zip(before.get(span.start..).unwrap_or_default());
                span.len() - count(pairs.map(|(word, before)| word == before))
            });
        }
    }
}

/// It has no early exit and narrow sums, so it compiles to SIMD.
fn count(tests: impl Iterator<Item = bool>) -> usize {
    tests.map(u32::from).sum::<u32>() as usize
}

fn write_changed<const WORD: usize>(
    section: &mut Vec<u8>,
    first_word: u64,
    words: &[[u8; WORD]],
    changed_in: impl Fn(Range<usize>) -> usize,
) {
    const BLOCK: usize = 128;
    let first_from = |mut index: usize, is_changed: bool| {
        while index < words.len() {
            let is_block = index.is_multiple_of(BLOCK) && index + BLOCK <= words.len();
            if is_block && changed_in(index..index + BLOCK) == if is_changed { 0 } else { BLOCK } {
                index += BLOCK;
            } else if (changed_in(index..index + 1) == 1) == is_changed {
                return Some(index);
            } else {
                index += 1;
            }
        }
        None
    };
    let (mut end, mut last_end_word) = (0, 0);
    while let Some(start) = first_from(end, true) {
        end = first_from(start, false).unwrap_or(words.len());
        write_number(section, first_word + start as u64 - last_end_word);
        write_number(section, (end - start) as u64);
        section.extend_from_slice(words[start..end].as_flattened());
        last_end_word = first_word + end as u64;
    }
}

fn write_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline]
fn read_number(bytes: &mut &[u8]) -> Option<u64> {
    if let [small @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some((*small).into());
    }
    let (number, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(number)
}
