//! One piece of a [`Rewritten`]: the sizes of its buffers, its dispatches, and its result.

use std::ops::Range;

use tabswarm_data::delta::{Pristine, ResultWriter};
use tabswarm_protocol::{ErrorCode, OutputKind, OutputSpec, PieceError, Role, ShaderTask, SwarmError};

use crate::{
    Rewritten, Slot,
    layout::append::{counter, records},
    status::{append_end, word_at},
};

/// The most workgroups in one dispatch, which numbers them in a u32.
const MAX_DISPATCH_WORKGROUPS: u64 = 1 << 30;

/// What every WebGPU device allows.
const MAX_DISPATCH_SIDE: u64 = 65_535;

/// The buffers and dispatches that run some of a task's workgroups.
pub struct PiecePlan<'a> {
    pub(crate) rewritten: &'a Rewritten,
    task: &'a ShaderTask,
    pub(crate) workgroups: Range<u64>,
    /// Odd, so that no two counts of workgroups leave the same mark.
    pub(crate) nonce: u32,
}

/// What a piece left on its device.
pub struct ReadBack {
    pub status: Vec<u8>,
    pub shadow: Vec<u8>,
    /// For each slot, from its `offset_bytes` on: nothing, for one that is not written.
    pub after: Vec<Vec<u8>>,
}

/// One call of `dispatch_workgroups`.
pub struct Dispatch {
    /// The workgroup after its last.
    pub end: u64,
    pub size: [u32; 3],
    /// For the kernel's uniform buffer. Every dispatch has as many.
    pub parameters: Vec<u8>,
}

impl<'a> PiecePlan<'a> {
    /// `rewritten` was made from `task`, and `workgroups` are some of its grid's.
    ///
    /// `nonce` must be fresh. The kernel leaves a mark made from it, which no earlier piece's bytes can pass for.
    pub fn new(rewritten: &'a Rewritten, task: &'a ShaderTask, workgroups: Range<u64>, nonce: u32) -> Self {
        Self { rewritten, task, workgroups, nonce: nonce | 1 }
    }

    /// The size of the buffer to bind for `slot`, which may be more than its contents.
    pub fn buffer_bytes(&self, slot: &Slot) -> u64 {
        let window = self.window(slot);
        slot.buffer_bytes(&self.rewritten.kernel, window.end - window.start)
    }

    /// Runs as many of `workgroups`, which are some of the piece's, as one dispatch can.
    pub fn dispatch(&self, workgroups: Range<u64>) -> Dispatch {
        let most = self.shadowed_workgroups().map_or(MAX_DISPATCH_WORKGROUPS, |(most, _)| most);
        let count = (workgroups.end - workgroups.start).min(most);
        let rows = count.div_ceil(MAX_DISPATCH_SIDE);
        let columns = count.div_ceil(rows);
        let [x, y, z] = self.task.grid.workgroup_id(workgroups.start);
        let [width, height, depth] = self.task.grid.workgroups().map(u64::from);
        let spans = self.rewritten.slots().iter().enumerate().flat_map(|(position, slot)| {
            let elements = self.elements(slot, self.window(slot));
            [
                elements.start,
                elements.end - elements.start,
                self.elements(slot, 0..slot.len_bytes).end,
                self.shadow_start(position),
            ]
        });
        let (before, shadow) = (workgroups.start - self.workgroups.start, self.output_shadow_bytes() / 4);
        let words = [x, y, z, count, width, height, depth, columns, 0, self.nonce.into(), before, shadow]
            .into_iter()
            .chain(self.task.grid.items.map(u64::from))
            .chain([0])
            .chain(spans);
        let parameters = words.flat_map(|word| (word as u32).to_le_bytes()).collect();
        Dispatch { end: workgroups.start + count, size: [columns as u32, rows as u32, 1], parameters }
    }

    /// Mends what portable arithmetic cannot reach in `after`: the forms that devices give some floats in a texture.
    pub fn settle_textures(&self, after: &mut [Vec<u8>]) {
        for (slot, texels) in self.rewritten.slots().iter().zip(after) {
            if let Some(texture) = slot.texture {
                texture.format.settle(texels);
            }
        }
    }

    /// Adds the slot at `position` to the piece's result, if it is an output. `before` is what it started from.
    pub fn write_output(
        &self,
        result: &mut ResultWriter,
        position: usize,
        before: Pristine<'_>,
        left: &ReadBack,
    ) -> Result<(), PieceError> {
        let Role::Output(output) = &self.task.bindings[position].role else { return Ok(()) };
        let slot = &self.rewritten.slots()[position];
        let window = self.window(slot);
        let bytes = || &left.after[position][..((window.end - window.start) << u8::from(slot.is_wide)) as usize];
        match &output.kind {
            &OutputKind::Plain { word_bytes } => {
                result.push_changes(word_bytes.into(), window.start / u64::from(word_bytes), before, bytes());
            }
            OutputKind::Texture(texture) => {
                result.push_changes(texture.word_bytes(output.len_bytes), 0, before, bytes())
            }
            OutputKind::Reduce { op, .. } => result.push_changes(op.word_bytes(), window.start / 4, before, bytes()),
            &OutputKind::Append { record_bytes, .. } => {
                let records = self.appended(position, output, left)?;
                self.check_records(&left.shadow, position, records.clone(), record_bytes.into())?;
                result.push_records(record_bytes as usize, &bytes()[records.start as usize..records.end as usize]);
            }
            OutputKind::Winner => {
                let record = self
                    .winner(&left.status)?
                    .map(|(placing, records)| [self.record(position, records, before), placing.to_bytes()].concat());
                result.push_records(record.as_ref().map_or(1, Vec::len), &record.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// The word size and the window of the slot at `position`, if a private result may hold it
    /// [whole](ResultWriter::push_whole): it is a plain output without atomics, and no other piece reaches in.
    pub fn whole_window(&self, position: usize) -> Option<(u64, Range<u64>)> {
        let Role::Output(output @ OutputSpec { kind: OutputKind::Plain { word_bytes }, .. }) =
            &self.task.bindings[position].role
        else {
            return None;
        };
        let (grid, slot) = (&self.task.grid, &self.rewritten.slots()[position]);
        let window = self.window(slot);
        let reaches_in = |others: Range<u64>| {
            let theirs = (!others.is_empty()).then(|| grid.output_window(others, output));
            theirs.is_some_and(|theirs| theirs.start < window.end && window.start < theirs.end)
        };
        let is_shared = reaches_in(0..self.workgroups.start) || reaches_in(self.workgroups.end..grid.workgroup_count());
        (!is_shared && self.rewritten.kernel.globals[slot.global].atomics.is_empty())
            .then(|| ((*word_bytes).into(), window))
    }

    /// The bytes of the append output at `position` that hold records.
    fn appended(&self, position: usize, output: &OutputSpec, left: &ReadBack) -> Result<Range<u64>, PieceError> {
        let (kernel, slot) = (&self.rewritten.kernel, &self.rewritten.slots()[position]);
        let global = &kernel.globals[slot.global];
        let (OutputKind::Append { count_bytes, counter: path, .. }, Some(records)) =
            (&output.kind, global.ty().and_then(records))
        else {
            return Ok(0..0);
        };
        let (holder, offset_bytes) = counter(kernel, global, path).map_err(PieceError::Refused)?;
        let counted = self.rewritten.layout.slot_of(kernel, holder.handle).map_or(position, |(position, _)| position);
        let len_bytes = u64::from(word_at(&left.after[counted], offset_bytes as usize)) * u64::from(*count_bytes);
        let [count, capacity] = [len_bytes, output.len_bytes].map(|bytes| bytes / records.stride_bytes);
        if count > capacity {
            let (name, workgroups) = (&slot.name, self.workgroups.end - self.workgroups.start);
            let message = format!(
                "`{name}` has {capacity} slots, but {workgroups} workgroup(s) appended {count} records; raise its capacity"
            );
            return Err(PieceError::Overflow(SwarmError::new(ErrorCode::LimitExceeded, message)));
        }
        if let Some(end) = slot.append.map(|number| append_end(&left.status, number)).filter(|&end| end > count) {
            let message = format!(
                "the kernel wrote `{}[{}]` when it had taken only {count} slots; index it by the slot alone, or use \
                 `strategy: \"single\"` with plain outputs",
                slot.name,
                end - 1
            );
            return Err(PieceError::Kernel(SwarmError::new(ErrorCode::NotSplittable, message)));
        }
        Ok(records.offset_bytes..records.offset_bytes + len_bytes)
    }

    /// The variable at `position` as the winner left it, from all its `records`. Room to spare stays as it was.
    fn record(&self, position: usize, records: &[u8], before: Pristine<'_>) -> Vec<u8> {
        let (slots, kernel) = (self.rewritten.slots(), &self.rewritten.kernel);
        let start: u64 =
            slots[..position].iter().filter(|slot| slot.is_record).map(|slot| self.buffer_bytes(slot)).sum();
        let (len_bytes, ty) = (slots[position].len_bytes, kernel.globals[slots[position].global].ty());
        let own_bytes = ty.map_or(0, |ty| match ty.tail() {
            Some(tail) => len_bytes - (len_bytes - tail.offset_bytes) % tail.stride_bytes,
            None => ty.size_bytes(),
        });
        let mut record = if let Pristine::Bytes(bytes) = before { bytes.to_vec() } else { vec![0; len_bytes as usize] };
        record[..own_bytes as usize].copy_from_slice(&records[start as usize..][..own_bytes as usize]);
        record
    }

    /// The bytes of the variable that the piece holds.
    pub(crate) fn window(&self, slot: &Slot) -> Range<u64> {
        slot.share
            .map_or(0..slot.len_bytes, |share| self.task.grid.window(self.workgroups.clone(), share, slot.len_bytes))
    }

    /// The elements of the slot's runtime-sized array in `bytes`.
    pub(crate) fn elements(&self, slot: &Slot, bytes: Range<u64>) -> Range<u64> {
        let tail = self.rewritten.kernel.globals[slot.global].ty().and_then(|ty| ty.tail());
        let element = |offset: u64| tail.map_or(0, |tail| offset.saturating_sub(tail.offset_bytes) / tail.stride_bytes);
        element(bytes.start)..element(bytes.end)
    }
}
