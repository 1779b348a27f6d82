//! Judges and gathers the pieces of a program.

use std::{borrow::Cow, collections::BTreeMap, future::ready, ops::Range};

use futures::{FutureExt, TryFutureExt, future::LocalBoxFuture};
use tabswarm_core::{Accumulator, Finding, MergeOutcome};
use tabswarm_data::{ArrayData, MergeError, program::Gathered, steps};
use tabswarm_kernel::ProgramSupply;
use tabswarm_platform::yield_if_due;
use tabswarm_protocol::SwarmError;

use crate::{
    CheckPiece, Finished, Listener, MakeInstance, Output, PieceOutputs,
    output::present,
    work::{Judging, Making, OutputForm, Results},
};

pub(super) struct ProgramResults {
    pub gathered: Gathered,
    /// By the index of their split. Any other split that is made on demand is that of the instances' states.
    pub makers: BTreeMap<usize, (MakeInstance, ProgramSupply)>,
    pub forms: Vec<OutputForm>,
    pub check: Option<CheckPiece>,
    pub on_finished: Option<Listener<Finished>>,
}

impl ProgramResults {
    fn announce(&self, instances: Range<u64>) {
        let Some(listener) = &self.on_finished else { return };
        let outputs = self.forms.iter().enumerate().filter_map(|(number, output)| {
            Some((output.name.clone(), Output::new(&output.form, self.gathered.stacked(number, instances.clone())?)))
        });
        listener(Finished { outputs: outputs.collect(), instances });
    }
}

impl Results for ProgramResults {
    fn max_accumulators(&self) -> Accumulator {
        self.gathered.max_accumulators()
    }

    fn prefers_one_segment(&self) -> bool {
        true
    }

    fn make_part(&self, split: usize, units: Range<u64>, _: Range<u64>) -> Making {
        let Some((make, supply)) = self.makers.get(&split).cloned() else {
            return ready(Ok(self.gathered.part(units).into())).boxed();
        };
        Box::pin(async move {
            let mut bytes =
                steps::with_room((units.end - units.start) * supply.len_bytes, &format!("`{}`", supply.name))?;
            for instance in units {
                bytes.extend_from_slice(&supply.encoder.instance(instance, make(instance).await?, supply.len_bytes)?);
                yield_if_due().await;
            }
            Ok(bytes.into())
        })
    }

    fn is_users(&self, split: usize) -> bool {
        self.makers.contains_key(&split)
    }

    /// A leg that does not finish its instances has no outputs to check yet.
    fn check(&self, units: Range<u64>, result: ArrayData) -> Judging {
        let finding = |has_passed| if has_passed { Finding::Passed } else { Finding::Failed(None) };
        match (&self.check, self.gathered.outputs_after(units.clone(), &result.joined())) {
            (Some(check), Ok(Some(outputs))) => {
                let piece =
                    PieceOutputs { workgroups: units.clone(), items: units, outputs: present(&self.forms, outputs) };
                check(piece).map_ok(finding).boxed()
            }
            (_, outputs) => ready(Ok(finding(outputs.is_ok()))).boxed(),
        }
    }

    fn compare(&self, units: Range<u64>, results: [ArrayData; 2], needs_bits: bool) -> Judging {
        let judge = self.gathered.judge(units);
        Box::pin(async move {
            let [reference, other] = results.map(|result| result.joined());
            Ok(match judge.difference([&reference, &other], needs_bits, &yield_if_due).await {
                Ok(None) => Finding::Passed,
                difference => Finding::Failed(difference.unwrap_or_default()),
            })
        })
    }

    fn merge(
        &mut self,
        accumulator: Accumulator,
        units: Range<u64>,
        result: &ArrayData,
    ) -> Result<MergeOutcome, MergeError> {
        if !self.gathered.merge(accumulator, units.clone(), &result.joined())? {
            return Ok(MergeOutcome::Leg);
        }
        self.announce(units);
        Ok(MergeOutcome::Merged)
    }

    fn drop_accumulator(&mut self, accumulator: Accumulator) {
        self.gathered.drop_accumulator(accumulator);
    }

    fn restart(&mut self, units: Range<u64>) {
        self.gathered.restart(units);
    }

    fn fraction(&self) -> Option<f64> {
        Some(self.gathered.fraction())
    }

    fn read(&self, output: usize) -> Cow<'_, [u8]> {
        self.gathered.read(output)
    }

    fn is_finite(&self, output: usize) -> bool {
        self.gathered.is_finite(output)
    }

    fn saved(&self) -> Vec<Cow<'_, [u8]>> {
        self.gathered.saved()
    }

    fn restore<'a>(&'a mut self, saved: &'a [u8]) -> LocalBoxFuture<'a, Result<(), SwarmError>> {
        Box::pin(async move {
            self.gathered.restore(saved, &yield_if_due).await?;
            for instances in self.gathered.finished() {
                self.announce(instances);
                yield_if_due().await;
            }
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Vec<Vec<u8>> {
        self.gathered.finish()
    }
}
