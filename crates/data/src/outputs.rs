//! Reading one piece's result against the task that it answers.

use std::ops::Range;

use tabswarm_protocol::{OutputKind, OutputSpec, ReduceOp, ShaderTask};

use crate::{
    OutputPlan, compare,
    delta::{self, Malformed, Run},
};

/// A shader job's outputs.
#[derive(Debug)]
pub struct Outputs {
    shader: ShaderTask,
    pub(crate) list: Vec<Output>,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub name: String,
    pub spec: OutputSpec,
    pub plan: OutputPlan,
}

/// One output's part of a result, checked to be well formed and within the piece's window.
pub(crate) struct Section<'a> {
    pub bytes: &'a [u8],
    word_bytes: usize,
    words: Range<u64>,
}

impl Outputs {
    /// `plans` has one entry for each of the shader's outputs.
    pub fn new(shader: &ShaderTask, plans: Vec<OutputPlan>) -> Self {
        let list = (shader.outputs().zip(plans))
            .map(|((name, spec), plan)| Output { name: name.to_owned(), spec: spec.clone(), plan })
            .collect();
        Self { shader: shader.clone(), list }
    }

    /// Whether `claimed` is within each output's tolerance of `trusted`, both being results of `workgroups`.
    pub async fn agree(&self, workgroups: Range<u64>, trusted: &[u8], claimed: &[u8], pause: &impl AsyncFn()) -> bool {
        let (Ok(trusted), Ok(claimed)) = (self.read(workgroups.clone(), trusted), self.read(workgroups, claimed))
        else {
            return false;
        };
        for ((output, trusted), claimed) in self.list.iter().zip(trusted).zip(claimed) {
            if !compare::agree(output, &trusted, &claimed, pause).await {
                return false;
            }
        }
        true
    }

    /// Each output as `workgroups` alone left it: its window, or its records.
    pub fn expand(&self, workgroups: Range<u64>, result: &[u8]) -> Result<Vec<Vec<u8>>, Malformed> {
        let expand = |(output, section): (&Output, Section<'_>)| match output.spec.kind {
            OutputKind::Append { .. } => section.bytes.to_vec(),
            _ => section.laid_over(output.pristine(section.words.clone()), section.words.start),
        };
        Ok(self.list.iter().zip(self.read(workgroups, result)?).map(expand).collect())
    }

    pub(crate) fn read<'a>(&self, workgroups: Range<u64>, result: &'a [u8]) -> Result<Vec<Section<'a>>, Malformed> {
        let read = |(output, bytes): (&Output, &'a [u8])| {
            let window = self.shader.output_window(workgroups.clone(), &output.spec);
            let stride = output.shader_word_bytes() as u64;
            let section =
                Section { bytes, word_bytes: output.word_bytes(), words: window.start / stride..window.end / stride };
            if let OutputKind::Append { .. } = output.spec.kind {
                let is_whole = bytes.len().is_multiple_of(section.word_bytes) && bytes.len() as u64 <= window.end;
                return if is_whole { Ok(section) } else { Err(Malformed("the records are cut short or too many")) };
            }
            delta::runs(bytes, section.word_bytes, section.words.clone()).try_for_each(|run| run.map(drop))?;
            Ok(section)
        };
        self.list.iter().zip(delta::sections(result, self.list.len())?).map(read).collect()
    }
}

impl Output {
    /// The size of a word of the delta, or of a record.
    pub fn word_bytes(&self) -> usize {
        match self.spec.kind {
            OutputKind::Plain { word_bytes } => word_bytes.into(),
            OutputKind::Texture(_) => 4,
            OutputKind::Reduce { op, .. } => op.word_bytes(),
            OutputKind::Append { record_bytes, .. } => record_bytes as usize,
        }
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

    fn shader_word_bytes(&self) -> usize {
        if let OutputKind::Reduce { op: ReduceOp::Sum64, .. } = self.spec.kind { 4 } else { self.word_bytes() }
    }
}

impl<'a> Section<'a> {
    pub fn runs(&self) -> impl Iterator<Item = Run<'a>> + use<'a> {
        delta::runs(self.bytes, self.word_bytes, self.words.clone()).flatten()
    }

    pub fn words_of(&self, run: &Run<'_>) -> Range<u64> {
        run.first_word..run.first_word + (run.bytes.len() / self.word_bytes) as u64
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
