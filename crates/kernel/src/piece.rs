//! One piece of a [`Program`]: the sizes of its buffers, its dispatches, and its result.

use std::ops::Range;

use tabswarm_data::delta::{Pristine, ResultWriter};
use tabswarm_protocol::{ErrorCode, OutputKind, PieceError, Role, ShaderTask, SwarmError};

use crate::{
    Program, Slot,
    analysis::{FUEL, MAX_STEERING_TRIPS},
    layout::records,
};

/// The size of the `Status` struct in the rewritten shader.
pub const STATUS_BYTES: u64 = 24;

/// The most workgroups in one dispatch, which numbers them in a u32.
pub const MAX_DISPATCH_WORKGROUPS: u64 = 1 << 30;

/// What every WebGPU device allows.
const MAX_DISPATCH_SIDE: u64 = 65_535;

pub struct Piece<'a> {
    program: &'a Program,
    task: &'a ShaderTask,
    workgroups: Range<u64>,
}

/// One call of `dispatch_workgroups`.
pub struct Dispatch {
    pub size: [u32; 3],
    /// For the program's uniform buffer. Every dispatch of a program has as many.
    pub parameters: Vec<u8>,
}

impl<'a> Piece<'a> {
    /// `program` was made from `task`, and `workgroups` are some of its grid's.
    pub fn new(program: &'a Program, task: &'a ShaderTask, workgroups: Range<u64>) -> Self {
        Self { program, task, workgroups }
    }

    /// The size of the buffer to bind for `slot`, which may be more than its contents.
    pub fn buffer_bytes(&self, slot: &Slot) -> u64 {
        let window = self.window(slot);
        slot.buffer_bytes(&self.program.kernel, window.end - window.start)
    }

    /// Runs `workgroups`: some of the piece's, and at most [`MAX_DISPATCH_WORKGROUPS`].
    pub fn dispatch(&self, workgroups: Range<u64>) -> Dispatch {
        let count = workgroups.end - workgroups.start;
        let rows = count.div_ceil(MAX_DISPATCH_SIDE);
        let columns = count.div_ceil(rows);
        let [x, y, z] = self.task.grid.workgroup_id(workgroups.start);
        let [width, height, depth] = self.task.grid.workgroups().map(u64::from);
        let spans = self.program.slots().iter().flat_map(|slot| {
            let elements = self.elements(slot, self.window(slot));
            [elements.start, elements.end - elements.start, self.elements(slot, 0..slot.len_bytes).end, 0]
        });
        let words = [x, y, z, count, width, height, depth, columns].into_iter().chain(spans);
        let parameters = words.flat_map(|word| (word as u32).to_le_bytes()).collect();
        Dispatch { size: [columns as u32, rows as u32, 1], parameters }
    }

    /// Reads the status that the whole piece left, and says whether every dispatch left its mark there.
    pub fn check_status(&self, status: &[u8]) -> Result<bool, PieceError> {
        let [done, overrun, stray_slot, stray_index, was_cut_short] = [0, 4, 8, 12, 16].map(|at| word_at(status, at));
        if was_cut_short != 0 {
            let message = "a loop in the kernel did not end before this device's driver stopped it: Mesa's software \
                driver allows an invocation 65,535 trips. Check the loop's exit, or run the job on a GPU";
            return Err(PieceError::Refused(SwarmError::new(ErrorCode::KernelOverrun, message)));
        }
        if overrun != 0 {
            return Err(PieceError::Kernel(self.overrun()));
        }
        if let Some(slot) = stray_slot.checked_sub(1).and_then(|slot| self.program.slots().get(slot as usize)) {
            let Range { start, end } = self.elements(slot, self.window(slot));
            let message = format!(
                "the kernel touched `{}[{stray_index}]`, but the items of that piece own only elements {start}..{end}; \
                 check `perItem` and the kernel's bounds test, or bind the array whole",
                slot.name
            );
            return Err(PieceError::Kernel(SwarmError::new(ErrorCode::OutOfPart, message)));
        }
        Ok(done == (self.workgroups.end - self.workgroups.start) as u32)
    }

    /// Adds the slot at `position` to the piece's result, if it is an output.
    ///
    /// `after` holds what was read back from each slot, from its `offset_bytes` on, and `before` what this one started
    /// from.
    pub fn write_output(
        &self,
        result: &mut ResultWriter,
        position: usize,
        before: Pristine<'_>,
        after: &[Vec<u8>],
    ) -> Result<(), PieceError> {
        let Role::Output(output) = &self.task.bindings[position].role else { return Ok(()) };
        let slot = &self.program.slots()[position];
        let window = self.window(slot);
        let bytes = &after[position][..((window.end - window.start) << u8::from(slot.is_wide)) as usize];
        match &output.kind {
            &OutputKind::Plain { word_bytes } => {
                result.push_changes(word_bytes.into(), window.start / u64::from(word_bytes), before, bytes);
            }
            OutputKind::Texture(_) => result.push_changes(4, 0, before, bytes),
            OutputKind::Reduce { op, .. } => result.push_changes(op.word_bytes(), window.start / 4, before, bytes),
            OutputKind::Append { record_bytes, counter } => {
                let ty = self.program.kernel.globals[slot.global].ty();
                let offset_bytes = ty.and_then(records).map_or(0, |records| records.offset_bytes as usize);
                let separate = self.program.slots().iter().position(|slot| offset_bytes == 0 && slot.name == *counter);
                let count = u64::from(word_at(&after[separate.unwrap_or(position)], 0));
                let capacity = output.len_bytes / u64::from(*record_bytes);
                if count > capacity {
                    let message = format!(
                        "`{}` has {capacity} slots, but {} workgroup(s) appended {count} records; raise its capacity",
                        slot.name,
                        self.workgroups.end - self.workgroups.start
                    );
                    return Err(PieceError::Overflow(SwarmError::new(ErrorCode::LimitExceeded, message)));
                }
                let record_bytes = *record_bytes as usize;
                result.push_records(record_bytes, &bytes[offset_bytes..][..count as usize * record_bytes]);
            }
        }
        Ok(())
    }

    /// The bytes of the variable that the piece holds.
    fn window(&self, slot: &Slot) -> Range<u64> {
        let part = |item_bytes| self.task.window(self.workgroups.clone(), item_bytes, slot.len_bytes);
        slot.item_bytes.map_or(0..slot.len_bytes, part)
    }

    /// The elements of the slot's runtime-sized array in `bytes`.
    fn elements(&self, slot: &Slot, bytes: Range<u64>) -> Range<u64> {
        let tail = self.program.kernel.globals[slot.global].ty().and_then(|ty| ty.tail());
        let element = |offset: u64| tail.map_or(0, |tail| offset.saturating_sub(tail.offset_bytes) / tail.stride_bytes);
        element(bytes.start)..element(bytes.end)
    }

    fn overrun(&self) -> SwarmError {
        let steering = if self.program.kernel.loops.has_steering {
            format!(", or a loop that decides whether a barrier is reached passed {MAX_STEERING_TRIPS} trips")
        } else {
            String::new()
        };
        let message = format!(
            "a loop in the kernel did not end: one invocation passed the bound of {FUEL} instructions{steering}. Check \
             the loop's exit, or give each invocation less work and the grid more items"
        );
        SwarmError::new(ErrorCode::KernelOverrun, message)
    }
}

fn word_at(bytes: &[u8], offset: usize) -> u32 {
    bytes.get(offset..).and_then(|rest| rest.first_chunk()).map_or(0, |word| u32::from_le_bytes(*word))
}
