//! Reading one piece's result against the task that it answers.

use std::ops::Range;

use tabswarm_protocol::{Difference, Grid, OutputKind, OutputSpec, Placing, ReduceOp, ShaderTask};

use crate::{
    Lanes, OutputPlan, Sizes, compare,
    delta::{self, Malformed, Stretch},
};

/// A job's outputs.
#[derive(Debug)]
pub struct Outputs {
    grid: Grid,
    pub(crate) list: Vec<Output>,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub name: String,
    pub spec: OutputSpec,
    pub plan: OutputPlan,
    pub is_watched: bool,
}

/// One output's part of a result, checked to be well formed and within the piece's window.
pub(crate) struct Section<'a> {
    pub bytes: &'a [u8],
    reads: &'a [u8],
    word_bytes: usize,
    words: Range<u64>,
}

impl Outputs {
    /// `plans` has one entry for each of the shader's outputs.
    pub fn new(shader: &ShaderTask, plans: Vec<OutputPlan>) -> Self {
        let list = (shader.outputs().zip(plans))
            .map(|((name, spec), plan)| Output {
                name: name.to_owned(),
                spec: spec.clone(),
                plan,
                is_watched: shader.is_watched(name),
            })
            .collect();
        Self { grid: shader.grid, list }
    }

    /// Outputs of `grid`, by name, that no piece reads.
    pub(crate) fn unwatched(grid: Grid, outputs: impl Iterator<Item = (String, OutputSpec, OutputPlan)>) -> Self {
        Self { grid, list: outputs.map(|(name, spec, plan)| Output { name, spec, plan, is_watched: false }).collect() }
    }

    /// Where two results of `workgroups` part by more than rounding, or an output's own tolerance, explains.
    ///
    /// `merged` is from [`Merger::sizes`](crate::Merger::sizes). Without it, any difference counts.
    pub async fn difference(
        &self,
        workgroups: Range<u64>,
        results: [&[u8]; 2],
        merged: Option<&[Sizes]>,
        pause: &impl AsyncFn(),
    ) -> Result<Option<Difference>, Malformed> {
        Ok(self.locate(workgroups, results, merged, pause).await?.map(|(_, difference)| difference))
    }

    /// The same, with the number of the output.
    pub(crate) async fn locate(
        &self,
        workgroups: Range<u64>,
        [reference, other]: [&[u8]; 2],
        merged: Option<&[Sizes]>,
        pause: &impl AsyncFn(),
    ) -> Result<Option<(usize, Difference)>, Malformed> {
        let items = self.grid.items_in(workgroups.clone());
        let (reference, other) = (self.read(workgroups.clone(), reference)?, self.read(workgroups, other)?);
        for (index, output) in self.list.iter().enumerate() {
            let sides = [&reference[index], &other[index]];
            if let Some(difference) =
                compare::difference(output, sides, items, merged.map(|sizes| &sizes[index]), pause).await
            {
                return Ok(Some((index, difference)));
            }
        }
        Ok(None)
    }

    /// Whether the output numbered `index` holds only what stores put there, and no atomics.
    pub fn is_stored_plainly(&self, index: usize) -> bool {
        matches!(self.list[index].spec.kind, OutputKind::Plain { .. }) && self.list[index].plan.merges.is_none()
    }

    /// The layout of each output's scalars.
    pub fn lanes(&self) -> impl Iterator<Item = &Lanes> {
        self.list.iter().map(|output| &output.plan.lanes)
    }

    /// Each output as `workgroups` alone left it: its window, or its records.
    pub fn expand(&self, workgroups: Range<u64>, result: &[u8]) -> Result<Vec<Vec<u8>>, Malformed> {
        let expand = |(output, section): (&Output, Section<'_>)| match output.spec.kind {
            OutputKind::Append { .. } => section.bytes.to_vec(),
            OutputKind::Winner => output.won(section.bytes),
            _ => section.laid_over(output.pristine(section.words.clone()), section.words.start),
        };
        Ok(self.list.iter().zip(self.read(workgroups, result)?).map(expand).collect())
    }

    pub(crate) fn read<'a>(&self, workgroups: Range<u64>, result: &'a [u8]) -> Result<Vec<Section<'a>>, Malformed> {
        let watched = self.list.iter().filter(|output| output.is_watched).count();
        let mut changes = delta::sections(result, self.list.len() + watched)?;
        let mut reads = changes.split_off(self.list.len()).into_iter();
        let read = |(output, bytes): (&Output, &'a [u8])| {
            let window = self.grid.output_window(workgroups.clone(), &output.spec);
            let stride = output.shader_word_bytes() as u64;
            let reads = output.is_watched.then(|| reads.next()).flatten().unwrap_or_default();
            let words = window.start / stride..window.end / stride;
            let section = Section { bytes, reads, word_bytes: output.word_bytes(), words };
            if let OutputKind::Append { .. } = output.spec.kind {
                let is_whole = bytes.len().is_multiple_of(section.word_bytes) && bytes.len() as u64 <= window.end;
                return if is_whole { Ok(section) } else { Err(Malformed("the records are cut short or too many")) };
            }
            if output.spec.kind == OutputKind::Winner {
                let is_its_own = Placing::of(bytes).is_some_and(|placing| workgroups.contains(&placing.workgroup));
                let is_whole = bytes.is_empty() || (bytes.len() == section.word_bytes && is_its_own);
                return if is_whole {
                    Ok(section)
                } else {
                    Err(Malformed("the winner is cut short or not the piece's"))
                };
            }
            let runs = |bytes, word_bytes| delta::runs(bytes, word_bytes, section.words.clone());
            runs(bytes, section.word_bytes).chain(runs(reads, 0)).try_for_each(|run| run.map(drop))?;
            Ok(section)
        };
        self.list.iter().zip(changes).map(read).collect()
    }
}

impl Output {
    /// The size of a word of the delta, or of a record.
    pub fn word_bytes(&self) -> usize {
        match self.spec.kind {
            OutputKind::Plain { word_bytes } => word_bytes.into(),
            OutputKind::Texture(ref texture) => texture.word_bytes(self.spec.len_bytes),
            OutputKind::Winner => self.spec.len_bytes as usize + Placing::BYTES,
            OutputKind::Reduce { op, .. } => op.word_bytes(),
            OutputKind::Append { record_bytes, .. } => record_bytes as usize,
        }
    }

    /// The size of an element of the array that the job returns. A type that mixes scalars comes as 4-byte words.
    pub fn element_bytes(&self) -> usize {
        let Lanes { head, repeat } = &self.plan.lanes;
        head.iter().chain(repeat).map(|scalar| scalar.size_bytes()).max().unwrap_or(4)
    }

    pub fn words(&self) -> u64 {
        self.spec.len_bytes / self.shader_word_bytes() as u64
    }

    /// What `words` hold before a piece runs.
    pub fn pristine(&self, words: Range<u64>) -> Vec<u8> {
        let (word_bytes, count) = (self.word_bytes(), (words.end - words.start) as usize);
        match (&self.spec.kind, &self.plan.initial) {
            (OutputKind::Reduce { op, scalar }, _) => {
                u64::from(op.identity(*scalar)).to_le_bytes()[..word_bytes].repeat(count)
            }
            (_, Some(initial)) => initial[words.start as usize * word_bytes..][..count * word_bytes].to_vec(),
            (_, None) => vec![0; count * word_bytes],
        }
    }

    /// The variable, given a winner's `record` or none.
    pub fn won(&self, record: &[u8]) -> Vec<u8> {
        let len_bytes = self.spec.len_bytes as usize;
        record.get(..len_bytes).or(self.plan.initial.as_deref()).map_or_else(|| vec![0; len_bytes], <[u8]>::to_vec)
    }

    fn shader_word_bytes(&self) -> usize {
        if let OutputKind::Reduce { op: ReduceOp::Sum64, .. } = self.spec.kind { 4 } else { self.word_bytes() }
    }
}

impl<'a> Section<'a> {
    pub fn runs(&self) -> impl Iterator<Item = Stretch<'a>> + use<'a> {
        delta::runs(self.bytes, self.word_bytes, self.words.clone()).flatten()
    }

    /// Each word of 4 bytes that changed, with its number.
    pub fn changed_words(&self) -> impl Iterator<Item = (u64, [u8; 4])> + use<'a> {
        self.runs().flat_map(|run| run.span().zip(run.bytes.as_chunks().0.iter().copied()))
    }

    /// The same reads, with other changes.
    pub fn with_changes<'b>(&'b self, bytes: &'b [u8]) -> Section<'b> {
        Section { bytes, words: self.words.clone(), ..*self }
    }

    /// The words that the piece read, if the output is watched.
    pub fn read_words(&self) -> impl Iterator<Item = Range<u64>> + use<'a> {
        delta::runs(self.reads, 0, self.words.clone()).flatten().map(|run| run.span())
    }

    /// `bytes`, which start at `first_word` and cover every run, with the runs written in.
    pub fn laid_over(&self, mut bytes: Vec<u8>, first_word: u64) -> Vec<u8> {
        for run in self.runs() {
            bytes[(run.first_word - first_word) as usize * self.word_bytes..][..run.bytes.len()]
                .copy_from_slice(run.bytes);
        }
        bytes
    }
}
