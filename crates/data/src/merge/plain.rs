//! An output written by stores: one copy of its contents, and which lots wrote which words.

use std::{collections::BTreeMap, ops::Range};

use roaring::{MultiOps, RoaringBitmap};
use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ErrorCode, SwarmError};

use super::{Lot, MergeError};
use crate::{
    outputs::{Output, Section},
    steps,
};

#[derive(Debug)]
pub(super) struct Plain {
    pub contents: Vec<u8>,
    pub writers: Writers,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Writers {
    /// Several lots may hold one word, if they agree on it.
    lots: BTreeMap<Lot, RoaringBitmap>,
    written: RoaringBitmap,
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
            Some(initial) => steps::joined(&[initial], &what, pause).await?,
            None => steps::zeroed(output.spec.len_bytes, &what, pause).await?,
        };
        Ok(Self { contents, writers: Writers::default() })
    }

    pub fn find_conflict(&self, output: &Output, section: &Section<'_>) -> Result<(), MergeError> {
        let word_bytes = output.word_bytes();
        for run in section.runs() {
            let differs = |&word: &u32| {
                let new = &run.bytes[(u64::from(word) - run.first_word) as usize * word_bytes..][..word_bytes];
                *new != self.contents[word as usize * word_bytes..][..word_bytes]
            };
            if let Some(word) = self.writers.written.range(narrow(section.words_of(&run))).find(differs) {
                let lots =
                    self.writers.lots.iter().filter(|(_, words)| words.contains(word)).map(|(&lot, _)| lot).collect();
                let message = format!(
                    "two pieces wrote different values to byte {} of `{}`, so the result depends on their order; \
                     give each item its own elements, or use an atomic with a `merge`",
                    word as usize * word_bytes,
                    output.name
                );
                return Err(MergeError::Conflict { lots, error: SwarmError::new(ErrorCode::NotSplittable, message) });
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, output: &Output, lot: Lot, section: &Section<'_>) {
        let mut words = RoaringBitmap::new();
        for run in section.runs() {
            words.insert_range(narrow(section.words_of(&run)));
            self.contents[run.first_word as usize * output.word_bytes()..][..run.bytes.len()]
                .copy_from_slice(run.bytes);
        }
        self.writers.written |= &words;
        *self.writers.lots.entry(lot).or_default() |= words;
    }

    pub fn drop_lot(&mut self, output: &Output, lot: Lot) {
        let Some(words) = self.writers.lots.remove(&lot) else { return };
        self.writers.written = self.writers.lots.values().union();
        let word_bytes = output.word_bytes();
        let mut freed = (words - &self.writers.written).into_iter();
        while let Some(run) = freed.next_range() {
            let at = *run.start() as usize * word_bytes..(*run.end() as usize + 1) * word_bytes;
            match &output.plan.initial {
                Some(initial) => self.contents[at.clone()].copy_from_slice(&initial[at]),
                None => self.contents[at].fill(0),
            }
        }
    }
}

impl Writers {
    pub fn fit(&self, output: &Output) -> bool {
        self.lots.values().all(|words| words.max().is_none_or(|last| u64::from(last) < output.words()))
    }
}

fn narrow(words: Range<u64>) -> Range<u32> {
    words.start as u32..words.end as u32
}
