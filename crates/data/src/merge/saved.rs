//! A merger's state as bytes. The format is part of a checkpoint's, and changes with its version.
//!
//! It is the postcard encoding of a list of [`Saved`]. A plain output can be hundreds of megabytes, so its contents are
//! only ever borrowed here, and copied in steps.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tabswarm_protocol::{ErrorCode, SwarmError};

use super::{Accumulator, Merger, Records, Reduction, plain::Writers};
use crate::steps;

#[derive(Deserialize)]
enum Saved<'a> {
    Plain(&'a [u8], Writers),
    Reduction(Reduction),
    Records(Records),
}

/// The numbers that postcard gives [`Saved`]'s variants.
const PLAIN: u32 = 0;
const REDUCTION: u32 = 1;
const RECORDS: u32 = 2;

impl Merger {
    /// The state, in parts that are to be joined.
    pub fn saved(&self) -> Vec<Cow<'_, [u8]>> {
        let mut parts = vec![encoded(&self.accumulators.len())];
        for accumulator in &self.accumulators {
            match accumulator {
                Accumulator::Plain(plain) => parts.extend([
                    encoded(&(PLAIN, plain.contents.len())),
                    Cow::Borrowed(&plain.contents[..]),
                    encoded(&plain.writers),
                ]),
                Accumulator::Reduction(reduction) => parts.push(encoded(&(REDUCTION, reduction))),
                Accumulator::Records(records) => parts.push(encoded(&(RECORDS, records))),
            }
        }
        parts
    }

    /// Takes over the state that a merger of the same outputs saved. After an error this merger is of no use.
    pub async fn restore(&mut self, saved: &[u8], pause: &impl AsyncFn()) -> Result<(), SwarmError> {
        let saved = postcard::from_bytes::<Vec<Saved<'_>>>(saved).ok();
        let saved = saved.filter(|saved| saved.len() == self.accumulators.len()).ok_or_else(misfit)?;
        for ((saved, accumulator), output) in saved.into_iter().zip(&mut self.accumulators).zip(&self.outputs.list) {
            match (saved, accumulator) {
                (Saved::Plain(contents, writers), Accumulator::Plain(plain))
                    if contents.len() == plain.contents.len() && writers.fit(output) =>
                {
                    steps::copy(contents, &mut plain.contents, pause).await;
                    plain.writers = writers;
                }
                (Saved::Reduction(saved), Accumulator::Reduction(reduction)) if saved.fits(output) => {
                    *reduction = saved
                }
                (Saved::Records(saved), Accumulator::Records(records)) if saved.fits(output) => *records = saved,
                _ => return Err(misfit()),
            }
        }
        Ok(())
    }
}

fn encoded(value: &impl Serialize) -> Cow<'static, [u8]> {
    postcard::to_stdvec(value).expect("accumulators have known lengths").into()
}

pub(crate) fn misfit() -> SwarmError {
    SwarmError::new(
        ErrorCode::InvalidCheckpoint,
        "the saved outputs do not fit this job; delete the checkpoint to start afresh",
    )
}
