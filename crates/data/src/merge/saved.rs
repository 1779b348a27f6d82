//! A merger's state as bytes. The format is part of a checkpoint's, and changes with its version.
//!
//! It is the postcard encoding of a list of [`Saved`]. A plain output can be hundreds of megabytes, so its contents are
//! only ever borrowed here, and copied in steps.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ErrorCode, Placing, SwarmError};

use super::{Atomics, Merged, Merger, Records, Reduction, Winners, plain::WordsByAccumulator};
use crate::steps;

#[derive(Deserialize)]
enum Saved<'a> {
    /// As the first version of a checkpoint has it, with no readers.
    FirstPlain(&'a [u8], WordsByAccumulator),
    Reduction(Reduction),
    Records(Records),
    Plain(&'a [u8], WordsByAccumulator, WordsByAccumulator),
    Mixed(&'a [u8], WordsByAccumulator, WordsByAccumulator, Atomics),
    Winner(Winners),
}

/// The numbers that postcard gives [`Saved`]'s variants.
const REDUCTION: u32 = 1;
const RECORDS: u32 = 2;
const PLAIN: u32 = 3;
const MIXED: u32 = 4;
const WINNER: u32 = 5;

impl Merger {
    /// The state, in parts that are to be joined.
    pub fn saved(&self) -> Vec<Cow<'_, [u8]>> {
        let mut parts = vec![encoded(&self.merged_outputs.len())];
        for (merged, output) in self.merged_outputs.iter().zip(&self.outputs.list) {
            match merged {
                Merged::Plain(plain, atomics) => {
                    let atomics = output.plan.merges.as_ref().map(|_| encoded(atomics));
                    parts.push(encoded(&(if atomics.is_some() { MIXED } else { PLAIN }, plain.contents.len_bytes())));
                    parts.extend(plain.contents.parts());
                    parts.push(encoded(&(&plain.writers, &plain.readers)));
                    parts.extend(atomics);
                }
                Merged::Winner(winners) => parts.push(encoded(&(WINNER, winners))),
                Merged::Reduction(reduction) => parts.push(encoded(&(REDUCTION, reduction))),
                Merged::Records(records) => parts.push(encoded(&(RECORDS, records))),
            }
        }
        parts
    }

    /// Takes over the state that a merger of the same outputs saved. After an error this merger is of no use.
    pub async fn restore(&mut self, saved: &[u8], pause: &impl AsyncFn()) -> Result<(), SwarmError> {
        let saved = postcard::from_bytes::<Vec<Saved<'_>>>(saved).ok();
        let saved = saved.filter(|saved| saved.len() == self.merged_outputs.len()).ok_or_else(misfit)?;
        let each = self.merged_outputs.iter_mut().zip(&mut self.hits).zip(&self.outputs.list);
        for (saved, ((merged, hits), output)) in saved.into_iter().zip(each) {
            let saved = match (saved, &*merged) {
                (Saved::FirstPlain(contents, writers), Merged::Winner(_)) => {
                    Saved::Winner(as_winners(contents, &writers))
                }
                (Saved::FirstPlain(contents, writers), _) => {
                    Saved::Mixed(contents, writers, Default::default(), Default::default())
                }
                (Saved::Plain(contents, writers, readers), _) => {
                    Saved::Mixed(contents, writers, readers, Default::default())
                }
                (saved, _) => saved,
            };
            match (saved, merged) {
                (Saved::Mixed(contents, writers, readers, saved), Merged::Plain(plain, atomics))
                    if contents.len() == plain.contents.len_bytes()
                        && writers.fit(output)
                        && readers.fit(output)
                        && saved.fits(output) =>
                {
                    steps::copy(contents, plain.contents.whole_mut(), pause).await;
                    (plain.writers, plain.readers, *atomics) = (writers, readers, saved);
                }
                (Saved::Winner(saved), Merged::Winner(winners)) if saved.fits(output) => {
                    saved
                        .places()
                        .for_each(|(accumulator, workgroup)| hits.note(accumulator, workgroup.saturating_add(1), 1));
                    *winners = saved;
                }
                (Saved::Reduction(saved), Merged::Reduction(reduction)) if saved.fits(output) => *reduction = saved,
                (Saved::Records(saved), Merged::Records(records)) if saved.fits(output) => {
                    // Where they lie is not saved, so they count as the first.
                    saved.counts(output).for_each(|(accumulator, count)| hits.note(accumulator, 0, count));
                    *records = saved;
                }
                _ => return Err(misfit()),
            }
        }
        Ok(())
    }
}

/// The first version took a found flag and its record for plain outputs, which at most one hit had written.
fn as_winners(contents: &[u8], writers: &WordsByAccumulator) -> Winners {
    let record = [contents, &Placing { rank: 1, workgroup: 0, invocation: 0, hits: 0 }.to_bytes()].concat();
    let mut winners = Winners::default();
    writers.in_use().for_each(|accumulator| winners.merge(accumulator, &record));
    winners
}

fn encoded(value: &impl Serialize) -> Cow<'static, [u8]> {
    postcard::to_stdvec(value).expect("merged_outputs have known lengths").into()
}

pub(crate) fn misfit() -> SwarmError {
    SwarmError::new(
        ErrorCode::InvalidCheckpoint,
        "the saved outputs do not fit this job; delete the checkpoint to start afresh",
    )
}
