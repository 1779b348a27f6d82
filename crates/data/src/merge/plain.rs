//! An output written by stores: one copy of its contents, and which accumulators wrote and read which words.

use std::collections::BTreeMap;

use roaring::{MultiOps, RoaringBitmap};
use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ErrorCode, Scalar, SwarmError};

use super::{
    Accumulator, MergeError,
    words::{narrow, word_set},
};
use crate::{
    Sizes,
    contents::Contents,
    lanes::{is_float, number},
    outputs::{Output, Section},
    steps,
};

#[derive(Debug)]
pub(super) struct Plain {
    pub contents: Contents,
    pub writers: WordsByAccumulator,
    /// Empty unless the output is watched.
    pub readers: WordsByAccumulator,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct WordsByAccumulator {
    /// Several accumulators may hold one word, if they agree on it.
    accumulators: BTreeMap<Accumulator, RoaringBitmap>,
    all: RoaringBitmap,
}

impl Plain {
    pub async fn new(output: &Output, pause: &impl AsyncFn()) -> Result<Self, SwarmError> {
        let what = format!("the output `{}`", output.name);
        if output.words() > u32::MAX.into() {
            let message =
                format!("{what} has {} words, and the most is {}; run it as smaller jobs", output.words(), u32::MAX);
            return Err(SwarmError::new(ErrorCode::LimitExceeded, message));
        }
        let contents = match &output.plan.initial {
            Some(initial) => steps::joined(&[initial], &what, pause).await?.into(),
            None => {
                let has_floats = output.plan.lanes.has(Scalar::F32) && !output.plan.lanes.has(Scalar::F16);
                Contents::zeroed(output.spec.len_bytes, has_floats, &what, pause).await?
            }
        };
        Ok(Self { contents, writers: WordsByAccumulator::default(), readers: WordsByAccumulator::default() })
    }

    /// Refuses a piece that, with one merged earlier, makes the result depend on their order. Gives the words that it wrote.
    pub fn find_conflict(&self, output: &Output, section: &Section<'_>) -> Result<RoaringBitmap, MergeError> {
        let word_bytes = output.word_bytes();
        let race = |word: u32, accumulators: &WordsByAccumulator| {
            let element = output.plan.elements.containing(u64::from(word) * word_bytes as u64);
            MergeError::Conflict { accumulators: accumulators.holding(word), error: race_error(&output.name, element) }
        };
        let written = word_set(section.runs().map(|run| run.span()));
        let is_apart = written.is_disjoint(&self.readers.all) && written.is_disjoint(&self.writers.all);
        for run in section.runs().take_while(|_| !is_apart) {
            if let Some(word) = self.readers.all.range(narrow(run.span())).next() {
                return Err(race(word, &self.readers));
            }
            let differs = |&word: &u32| {
                let new = &run.bytes[(u64::from(word) - run.first_word) as usize * word_bytes..][..word_bytes];
                *new != self.contents.written()[word as usize * word_bytes..][..word_bytes]
            };
            if let Some(word) = self.writers.all.range(narrow(run.span())).find(differs) {
                let message = format!(
                    "two pieces wrote different values to byte {} of `{}`, so the result depends on their order; \
                     give each item its own elements, use an atomic, or set a found flag beside a search's result",
                    word as usize * word_bytes,
                    output.name
                );
                let error = SwarmError::new(ErrorCode::NotSplittable, message);
                return Err(MergeError::Conflict { accumulators: self.writers.holding(word), error });
            }
        }
        let mut seen_written = section.read_words().filter_map(|words| self.writers.all.range(narrow(words)).next());
        seen_written.next().map_or(Ok(written), |word| Err(race(word, &self.writers)))
    }

    pub fn merge(&mut self, output: &Output, accumulator: Accumulator, section: &Section<'_>, written: RoaringBitmap) {
        for run in section.runs() {
            self.contents.write(run.first_word as usize * output.word_bytes(), run.bytes);
        }
        self.writers.add(accumulator, written);
        if output.is_watched {
            self.readers.add(accumulator, word_set(section.read_words()));
        }
    }

    pub fn drop_accumulator(&mut self, output: &Output, accumulator: Accumulator) {
        self.readers.remove(accumulator);
        let word_bytes = output.word_bytes();
        let mut freed = self.writers.remove(accumulator).into_iter();
        while let Some(run) = freed.next_range() {
            let at = *run.start() as usize * word_bytes..(*run.end() as usize + 1) * word_bytes;
            match &output.plan.initial {
                Some(initial) => self.contents.write(at.start, &initial[at]),
                None => self.contents.whole_mut()[at].fill(0),
            }
        }
    }

    /// From stretches spread evenly over what has been written.
    pub fn sizes(&self, output: &Output) -> Sizes {
        const STRETCHES: u64 = 32;
        const STRETCH_VALUES: usize = 32;
        let (written, bytes, mut sizes) = (&self.writers.all, self.contents.written(), Sizes::default());
        let starts = (0..STRETCHES).filter_map(|nth| written.select((nth * written.len() / STRETCHES) as u32));
        for word in starts {
            let lanes = output.plan.lanes.starting_at(word as usize * output.word_bytes()).take(STRETCH_VALUES);
            for lane in lanes.filter(|lane| is_float(lane.scalar) && lane.end() <= bytes.len()) {
                sizes.note(lane.field, number(lane.scalar, &bytes[lane.offset..]));
            }
        }
        sizes
    }
}

impl WordsByAccumulator {
    pub fn fit(&self, output: &Output) -> bool {
        self.accumulators.values().all(|words| words.max().is_none_or(|last| u64::from(last) < output.words()))
    }

    /// The accumulators that hold any word.
    pub fn in_use(&self) -> impl Iterator<Item = Accumulator> {
        self.accumulators.iter().filter(|(_, words)| !words.is_empty()).map(|(&accumulator, _)| accumulator)
    }

    fn add(&mut self, accumulator: Accumulator, words: RoaringBitmap) {
        self.all |= &words;
        *self.accumulators.entry(accumulator).or_default() |= words;
    }

    /// Gives the words that no other accumulator holds.
    fn remove(&mut self, accumulator: Accumulator) -> RoaringBitmap {
        let Some(words) = self.accumulators.remove(&accumulator) else { return RoaringBitmap::new() };
        self.all = self.accumulators.values().union();
        words - &self.all
    }

    fn holding(&self, word: u32) -> Vec<Accumulator> {
        self.accumulators
            .iter()
            .filter(|(_, words)| words.contains(word))
            .map(|(&accumulator, _)| accumulator)
            .collect()
    }
}

/// The error for a workgroup that reads what another writes, at an `element` of the WGSL variable `name`.
pub fn race_error(name: &str, element: u64) -> SwarmError {
    let message = format!(
        "one workgroup reads `{name}[{element}]` and another writes it, so the result depends on their order; read \
         from a second array that the kernel does not write, or use an atomic"
    );
    SwarmError::new(ErrorCode::NotSplittable, message)
}
